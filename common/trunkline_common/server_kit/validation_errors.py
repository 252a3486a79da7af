"""A validation error in one line that names each field and quotes no value."""

from pydantic import ValidationError

_MAX_PROBLEMS = 10
_MAX_NAME_CHARS = 100


def describe_validation_error(error: ValidationError) -> str:
    problems: list[str] = []
    for problem in error.errors()[:_MAX_PROBLEMS]:
        field = ".".join(map(str, problem["loc"]))[:_MAX_NAME_CHARS]
        reason = "not a known field" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{field}: {reason}" if field else reason)
    if error.error_count() > _MAX_PROBLEMS:
        problems.append(f"and {error.error_count() - _MAX_PROBLEMS} more")
    return "; ".join(problems) + "."
