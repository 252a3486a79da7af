"""A validation error in one line that names each field and quotes no value."""

from pydantic import ValidationError

_MOST_PROBLEMS = 10
_LONGEST_NAME = 100


def describe_validation_error(error: ValidationError) -> str:
    problems: list[str] = []
    for problem in error.errors()[:_MOST_PROBLEMS]:
        field = ".".join(map(str, problem["loc"]))[:_LONGEST_NAME]
        needs = "not a known field" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{field}: {needs}" if field else needs)
    if error.error_count() > _MOST_PROBLEMS:
        problems.append(f"and {error.error_count() - _MOST_PROBLEMS} more")
    return "; ".join(problems) + "."
