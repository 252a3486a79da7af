"""Tool names that every provider accepts. They depend only on the registry and the tool."""

import re

from trunkline_common.json_values import digest

MAX_NAME_CHARS = 64
_MAX_PREFIX_CHARS = 30
_VALID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_INVALID_CHARACTERS = re.compile(r"[^A-Za-z0-9_-]+")


def plain_name(prefix: str, tool: str) -> str:
    return f"{prefix}__{tool}" if prefix else tool


def is_valid(name: str) -> bool:
    return _VALID.fullmatch(name) is not None


def hashed_name(server: str, prefix: str, tool: str) -> str:
    """For a name that is not valid, or that clashes."""
    readable = _valid_prefix(prefix) + (_INVALID_CHARACTERS.sub("_", tool).strip("_") or "tool")
    tail = "_" + digest([server, tool])[:8]
    return _with_valid_start(readable)[: MAX_NAME_CHARS - len(tail)] + tail


def could_own(prefix: str, name: str) -> bool:
    """Whether a server with this prefix could have a tool of this name."""
    return name.startswith((plain_name(prefix, ""), _valid_prefix(prefix)))


def _valid_prefix(prefix: str) -> str:
    return (
        _with_valid_start(_INVALID_CHARACTERS.sub("_", prefix))[:_MAX_PREFIX_CHARS] + "__"
        if prefix
        else ""
    )


def _with_valid_start(name: str) -> str:
    return name if is_valid(name[:1]) else "_" + name
