"""The Python in the arguments of `run_code`, for a person to read."""

import re

from trunkline.catalog.builtin import RUN_CODE
from trunkline_common.json_values import is_object
from trunkline_common.terminal import printable

_LINE_END = re.compile(r"\r\n|\r|\n")


def split_code(tool: str, arguments: object) -> tuple[list[str], object]:
    """The lines of the code, if the call has code, and the other arguments.

    A line ends where it does for Python, so that no statement can hide behind a comment.
    """
    if tool != RUN_CODE or not is_object(arguments):
        return [], arguments
    if not isinstance(code := arguments.get("code"), str) or not code.strip():
        return [], arguments
    others = {key: value for key, value in arguments.items() if key != "code"}
    return [printable(line) for line in _LINE_END.split(code.rstrip("\r\n"))], others or None
