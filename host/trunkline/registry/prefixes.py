"""How the names of a server's tools begin, in the characters that every provider accepts."""

import re

_MAX_PREFIX_CHARS = 30
_INVALID_CHARACTERS = re.compile(r"[^A-Za-z0-9_-]+")


def name_starts(prefix: str) -> tuple[str, str]:
    """The start of the plain names of a server's tools, and that of their hashed names."""
    return f"{prefix}__" if prefix else "", hashed_start(prefix)


def hashed_start(prefix: str) -> str:
    if not prefix:
        return ""
    return with_valid_start(with_valid_characters(prefix))[:_MAX_PREFIX_CHARS] + "__"


def with_valid_characters(text: str) -> str:
    return _INVALID_CHARACTERS.sub("_", text)


def with_valid_start(name: str) -> str:
    return name if re.match(r"[A-Za-z_]", name) else "_" + name
