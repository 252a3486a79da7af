"""Noticing that the registry's files have changed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

_POLL_SECONDS = 0.3
_MAX_UNSETTLED_POLLS = 3


async def changes(paths: Callable[[], Sequence[Path]]) -> AsyncIterator[None]:
    """Yields when the files should be read again.

    It also yields once at the start, because they may have changed since they were first read.
    """
    read, seen, unsettled = None, _stamps(paths()), 0
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        before, seen = seen, _stamps(paths())
        if seen == read:
            continue
        # An editor may be half way through. But a file that never rests must not hide the others.
        if seen != before and unsettled < _MAX_UNSETTLED_POLLS:
            unsettled += 1
            continue
        read, unsettled = seen, 0
        yield


def _stamps(paths: Sequence[Path]) -> list[object]:
    def stamp(path: Path) -> object:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino

    return [stamp(path) for path in paths]
