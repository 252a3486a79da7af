"""The parts of a host, wired together, and wired anew when the registry changes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

import anyio

from trunkline.calls.path import CallPath
from trunkline.catalog.table import Catalog
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import Principals
from trunkline.guard.rules import Rules
from trunkline.registry.loading import Registry, load_registry
from trunkline.store.store import Store
from trunkline.upstream.listing import Notes
from trunkline.upstream.server import Server
from trunkline_common.errors import TrunklineError, UsageError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.3
_MEANING = ("settings", "disabled", "secrets", "sources")


class Parts:
    def __init__(self, registry: Registry, *, lazy: bool) -> None:
        self.registry, self.principals = registry, Principals(registry)
        store = registry.settings.store
        self.folder = (
            registry.locate(".trunkline") if "://" in store else registry.locate(store).parent
        )
        self.store = Store(store if "://" in store else registry.locate(store))
        self._notes = Notes(self.folder / "cache")
        self.catalog = Catalog(registry, self._notes, lazy=lazy)
        self.path = CallPath(registry, self._rules(registry), self.catalog, self.store)
        self._stamps = _stamps(registry)
        self._retired: set[Server] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, registry: str | Path | None, *, lazy: bool = False) -> AsyncGenerator[Self]:
        parts = cls(load_registry(registry), lazy=lazy)
        try:
            yield parts
        finally:
            with anyio.CancelScope(shield=True):
                await parts.path.close()
                retired = (server.close() for server in parts._retired)
                await asyncio.gather(parts.store.close(), parts.catalog.close(), *retired)

    async def follow_edits(
        self, check: Callable[[Registry], object], then: Callable[[], None]
    ) -> None:
        """Reload whenever the registry's files change. `check` may refuse one with UsageError."""
        seen = self._stamps
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, seen = seen, _stamps(self.registry)
            if seen != self._stamps and seen == before:  # else an editor may be half way through
                self._stamps = seen
                try:
                    if await self._reload(check):
                        then()
                except TrunklineError as error:
                    log.warning(
                        "the edit is ignored, and the old registry stays in force: %s", error
                    )
            await self._close_drained()

    async def _reload(self, check: Callable[[Registry], object]) -> bool:
        registry = await asyncio.to_thread(load_registry, self.registry.path)
        if all(getattr(registry, k) == getattr(self.registry, k) for k in _MEANING):
            return False  # some IDEs rewrite their file all the time
        if registry.settings.store != self.registry.settings.store:
            raise UsageError(registry.document.problem(("store",), "a new store needs a restart."))
        rules = await asyncio.to_thread(self._rules, registry)
        mask, principals = Mask(registry), Principals(registry)
        check(registry)
        self.registry, self.principals = registry, principals
        self._retired.update(self.catalog.configure(registry))
        self.path.configure(registry, rules, mask)
        log.info("the registry was reloaded")
        return True

    async def _close_drained(self) -> None:
        """A server that an edit removed or changed first finishes the calls that it has."""
        tools = [trail.tool for trail in self.path.record.under_way.values()]
        drained = self._retired - {tool.server for tool in tools if tool}
        await asyncio.gather(*(server.close() for server in drained))
        self._retired -= drained

    def _rules(self, registry: Registry) -> Rules:
        """CEL is slow to load. Expressions that compiled in an earlier run wait for their use."""
        settings, rules = registry.settings, Rules(registry, lazily=True)
        summaries = [t.summary for s in settings.servers.values() for t in s.tools.values()]
        sources = [rule.model_dump() for rule in settings.rules] + list(filter(None, summaries))
        if sources and not self._notes.get("compiled", sources):
            rules.compile()
            self._notes.put({"well": True}, "compiled", sources)
        return rules


def _stamps(registry: Registry) -> list[object]:
    def stamp(path: Path) -> object:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    return [stamp(path) for path in registry.sources]
