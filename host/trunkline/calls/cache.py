"""The cache of results of reads, for the tools that have `cache` in the registry."""

import copy
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass

from cachetools import TLRUCache

from trunkline.calls.call import AuthorizedCall
from trunkline.sources.result import Result
from trunkline.sources.source import ToolSource
from trunkline.store.events import StoreEvent, StoreEventKind
from trunkline.store.store import Store
from trunkline_common.json_values import compact_json, digest

_MAX_ENTRIES_PER_SOURCE = 500
_MAX_RESULT_CHARS = 200_000


@dataclass(frozen=True)
class _CachedResult:
    result: Result
    expires: float


_Entries = TLRUCache[tuple[str, ToolSource, str], _CachedResult]


class ReadCache:
    """Results by fingerprint, so nobody gets another's. A write drops those of its source."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_source = defaultdict[ToolSource, _Entries](
            lambda: TLRUCache(_MAX_ENTRIES_PER_SOURCE, lambda _key, entry, _now: entry.expires)
        )

    async def read_through(
        self, call: AuthorizedCall, read: Callable[[AuthorizedCall], Awaitable[Result]]
    ) -> Result:
        seconds = call.tool.settings.cache
        if not seconds:
            return await read(call)
        # A write discards `entries`, so the result of a read that overlapped it is never found.
        entries, expires = self._by_source[call.tool.source.base], time.monotonic() + seconds
        # A server may answer each role, and each of a person's credentials, in its own way.
        request = call.fingerprint
        if call.arguments is not call.requested_arguments:  # a hook changed them
            request += digest(call.arguments)
        key = call.actor.principal.name, call.tool.source, request
        if cached := entries.get(key):
            call.trace.relate("cached")
            return copy.deepcopy(cached.result)
        result = await read(call)
        if not result.error and len(compact_json(result.raw)) <= _MAX_RESULT_CHARS:
            entries[key] = _CachedResult(copy.deepcopy(result), expires)
        return result

    def drop(self, source_name: str | None) -> None:
        """None is every source."""
        for source in [one for one in self._by_source if source_name in (None, one.name)]:
            del self._by_source[source]

    @contextmanager
    def invalidating(self, source: ToolSource) -> Generator[None]:
        """Surrounds a write. Other replicas are told to drop their results too."""
        self._by_source.pop(source.base, None)
        try:
            yield
        finally:
            self._by_source.pop(source.base, None)
            if self._store.shared and any(tool.cache for tool in source.settings.tools.values()):
                self._store.announce(StoreEvent(StoreEventKind.WRITE_SENT, source.name))
