"""Polls the registry's files for changes."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

_POLL_SECONDS = 0.3
_MAX_POSTPONED_POLLS = 3


async def watch_files(paths: Callable[[], Sequence[Path]]) -> AsyncIterator[None]:
    """Yields when the files should be read again.

    It also yields once at the start, because they may have changed since they were first read.
    """
    reported = None
    current = _file_versions(paths())
    postponed = 0
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        previous, current = current, _file_versions(paths())
        if current == reported:
            continue
        # Wait while an editor may still be saving. The wait is limited, because a file that
        # changes all the time must not hide changes to the others.
        if current != previous and postponed < _MAX_POSTPONED_POLLS:
            postponed += 1
            continue
        reported, postponed = current, 0
        yield


def file_version(path: str | Path) -> object:
    """A value that changes when the file does. None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _file_versions(paths: Sequence[Path]) -> list[object]:
    return list(map(file_version, paths))
