"""Names that every provider takes, and that depend on nothing but the registry and the tool."""

import re

from trunkline_common.json_values import digest

MAX_NAME = 64
_MAX_PREFIX = 30
_VALID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_FOREIGN = re.compile(r"[^A-Za-z0-9_-]+")


def plain_name(prefix: str, tool: str) -> str:
    return f"{prefix}__{tool}" if prefix else tool


def is_valid(name: str) -> bool:
    return _VALID.fullmatch(name) is not None


def hashed_name(server: str, prefix: str, tool: str) -> str:
    """For a name that is not valid, or that clashes."""
    readable = _lead(prefix) + (_FOREIGN.sub("_", tool).strip("_") or "tool")
    tail = "_" + digest([server, tool])[:8]
    return _start_well(readable)[: MAX_NAME - len(tail)] + tail


def could_own(prefix: str, name: str) -> bool:
    """Whether a server with this prefix could have a tool of this name."""
    return name.startswith((plain_name(prefix, ""), _lead(prefix)))


def _lead(prefix: str) -> str:
    return _start_well(_FOREIGN.sub("_", prefix))[:_MAX_PREFIX] + "__" if prefix else ""


def _start_well(name: str) -> str:
    return name if is_valid(name[:1]) else "_" + name
