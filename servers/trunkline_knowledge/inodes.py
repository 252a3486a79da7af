"""An id for a file or folder that stays the same when it is renamed, moved or edited in place."""

import ctypes
import os
import stat
import struct
import sys
from functools import cache
from pathlib import Path
from typing import Any

# From statx(2). The layout of its result is the same on every architecture.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


def inode_of(path: Path) -> str | None:
    """Return the id, or None if the path is gone.

    A deleted file's inode number is reused, so the id includes the birth time.
    """
    try:
        status = path.stat()
    except OSError:
        return None
    if not status.st_ino:
        return None
    if birth_time := getattr(status, "st_birthtime", None) or _birth_on_linux(path):
        return f"{status.st_ino} born {birth_time}"
    if stat.S_ISDIR(status.st_mode):
        return f"{status.st_ino} on {status.st_dev}"
    return f"{status.st_ino} modified {status.st_mtime_ns}"


def _birth_on_linux(path: Path) -> int | None:
    """Call statx, because `os.stat` does not give the birth time on Linux."""
    result = ctypes.create_string_buffer(_STATX_SIZE)
    statx = _statx()
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, result) != 0:
        return None
    (returned_fields,) = struct.unpack_from("I", result)
    seconds, nanoseconds = struct.unpack_from("qI", result, _BTIME_OFFSET)
    return seconds * 10**9 + nanoseconds if returned_fields & _STATX_BTIME else None


@cache
def _statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None
