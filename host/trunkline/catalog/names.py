"""Tool names that every provider accepts. They depend only on the registry and the tool."""

import re

from trunkline.registry.prefixes import (
    hashed_start,
    name_starts,
    with_valid_characters,
    with_valid_start,
)
from trunkline_common.json_values import digest

MAX_NAME_CHARS = 64
_VALID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def plain_name(prefix: str, tool: str) -> str:
    return f"{prefix}__{tool}" if prefix else tool


def is_valid(name: str) -> bool:
    return _VALID.fullmatch(name) is not None


def hashed_name(server: str, prefix: str, tool: str) -> str:
    """For a name that is not valid, or that clashes."""
    readable = hashed_start(prefix) + (with_valid_characters(tool).strip("_") or "tool")
    tail = "_" + digest([server, tool])[:8]
    return with_valid_start(readable)[: MAX_NAME_CHARS - len(tail)] + tail


def could_own(prefix: str, name: str) -> bool:
    """Whether a server with this prefix could have a tool of this name."""
    return name.startswith(name_starts(prefix))
