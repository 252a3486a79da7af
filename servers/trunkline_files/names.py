"""File names as disks hold them, and as a model can read and type them."""

import os
import re
import unicodedata
from pathlib import Path

# Controls, bytes that are not UTF-8, and a backslash that would pass for one of our escapes.
_AWKWARD = re.compile(r"[\x00-\x1f\x7f\udc80-\udcff]|\\(?=x[0-9a-f]{2})")
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
# macOS puts a narrow space in the name of each screenshot. A model types a plain one.
_SPACES = str.maketrans("\u00a0\u202f", "  ")


def shown(name: str | Path) -> str:
    """The name as valid text on one line, with each awkward byte as `\\xNN`."""
    return _AWKWARD.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", str(name))


def on_disk(folder: Path, typed: str) -> str:
    """The entry of `folder` that `typed` means; `typed` itself if there is not exactly one."""
    for name in (_unescaped(typed), typed):
        if os.path.lexists(folder / name):
            return name
    try:
        wanted = folded(typed)
        with os.scandir(folder) as entries:
            alike = [entry.name for entry in entries if folded(shown(entry.name)) == wanted]
    except OSError:
        return typed
    return alike[0] if len(alike) == 1 else typed


def folded(name: str) -> str:
    """One spelling for names that look the same."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).translate(_SPACES)


def _unescaped(typed: str) -> str:
    name = os.fsdecode(_ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), os.fsencode(typed)))
    # Only what `shown` writes is undone, so no escape turns into a slash or a dot.
    return name if shown(name) == typed else typed
