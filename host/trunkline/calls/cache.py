"""Results of reads, kept for the seconds that the registry allows, for each principal apart."""

import copy
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager

from trunkline.calls.call import Cleared
from trunkline.calls.result import Result
from trunkline.upstream.server import Server
from trunkline_common.json_values import compact_json

_MOST_ENTRIES = 500
_LARGEST_CHARS = 200_000


class Cache:
    def __init__(self) -> None:
        self._shelves = defaultdict[Server, dict[str, tuple[float, Result]]](dict)

    async def read_through(
        self, call: Cleared, read: Callable[[Cleared], Awaitable[Result]]
    ) -> Result:
        seconds = call.tool.settings.cache
        if not seconds:
            return await read(call)
        # A write replaces the shelf, so a read that it overlapped is put where nobody looks.
        shelf, asked = self._shelves[call.tool.server], time.monotonic()
        if (kept := shelf.get(call.fingerprint)) and kept[0] > asked:
            call.trail.note = "from the cache"
            return copy.deepcopy(kept[1])
        result = await read(call)
        if not result.error and len(compact_json(result.raw)) <= _LARGEST_CHARS:
            shelf.pop(call.fingerprint, None)
            shelf[call.fingerprint] = (asked + seconds, copy.deepcopy(result))
            if len(shelf) > _MOST_ENTRIES:
                del shelf[next(iter(shelf))]
        return result

    def drop(self, server: str | None) -> None:
        """For a write that another replica made. None is every server."""
        for known in [s for s in self._shelves if server in (None, s.name)]:
            del self._shelves[known]

    @contextmanager
    def dropped(self, server: Server) -> Generator[None]:
        self._shelves.pop(server, None)
        try:
            yield
        finally:
            self._shelves.pop(server, None)
