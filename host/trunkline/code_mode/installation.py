"""Whether the interpreter is installed. It is an extra, since it takes 46 MB."""

from importlib.util import find_spec


def why_code_cannot_run() -> str | None:
    if find_spec("pydantic_monty") is None:
        return "`expose: code` needs an extra: install trunkline[code]."
    return None
