"""Whether the interpreter is installed. It is an extra, since it takes 46 MB."""

from importlib.util import find_spec

from trunkline_common.errors import describe_missing_extra


def why_code_cannot_run() -> str | None:
    if find_spec("pydantic_monty") is None:
        return describe_missing_extra("`expose: code`", "code")
    return None
