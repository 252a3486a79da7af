"""The parts of a host, wired together, and wired anew when the registry changes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import anyio

from trunkline.calls.call import Caller
from trunkline.calls.path import CallPath
from trunkline.catalog.builtin import LOAD_SKILL
from trunkline.catalog.table import Catalog
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import Principals
from trunkline.guard.rules import Rules
from trunkline.registry.loading import Registry, load_registry
from trunkline.skills.shelf import Shelf
from trunkline.skills.steps import Outcome
from trunkline.skills.workflows import Workflows
from trunkline.store.store import Store
from trunkline.upstream.listing import Notes
from trunkline.upstream.server import Server
from trunkline_common.errors import TrunklineError, UsageError

if TYPE_CHECKING:
    from trunkline.agent.drive import Tools
    from trunkline.agent.models import Models
    from trunkline.agent.runs import Runs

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
        rules = self._rules(registry)
        self.path = CallPath(registry, self.principals, rules, self.catalog, self.store)
        self._models: list[Models] = []
        self._shelve(Shelf(registry))
        self._stamps = self._stamps_now()
        self._retired: set[Server] = set()

    @cached_property
    def runs(self) -> "Runs":
        """The agent loads when it is first used."""
        from trunkline.agent.runs import Runs

        return Runs(self._agent_tools, lambda name: self.principals.named(name))

    @classmethod
    @asynccontextmanager
    async def open(cls, registry: str | Path | None, *, lazy: bool = False) -> AsyncGenerator[Self]:
        parts = cls(load_registry(registry), lazy=lazy)
        try:
            yield parts
        finally:
            with anyio.CancelScope(shield=True):
                await parts.path.close()
                for models in parts._models:
                    await models.close()
                retired = (server.close() for server in parts._retired)
                await asyncio.gather(parts.store.close(), parts.catalog.close(), *retired)

    async def follow_edits(
        self, check: Callable[[Registry], object], then: Callable[[], None]
    ) -> None:
        """Reload whenever the registry's files change. `check` may refuse one with UsageError."""
        seen = self._stamps
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, seen = seen, self._stamps_now()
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
        shelf = await asyncio.to_thread(Shelf, registry)
        same = all(getattr(registry, k) == getattr(self.registry, k) for k in _MEANING)
        if same and _stamps(shelf.sources) == self._shelf_stamps:
            return False  # some IDEs rewrite their file all the time
        if registry.settings.store != self.registry.settings.store:
            raise UsageError(registry.document.problem(("store",), "a new store needs a restart."))
        rules = await asyncio.to_thread(self._rules, registry)
        mask, principals = Mask(registry), Principals(registry)
        check(registry)
        self.registry, self.principals = registry, principals
        self._retired.update(self.catalog.configure(registry))
        self.path.configure(registry, principals, rules, mask)
        self._shelve(shelf)
        log.info("the registry was reloaded")
        return True

    def _shelve(self, shelf: Shelf) -> None:
        self.skills, self._shelf_stamps = shelf, _stamps(shelf.sources)
        self.catalog.compose(shelf.composites())
        workflows = Workflows(shelf, self.catalog, self.path, self.store, self._delegate)
        self.path.run_workflow = workflows.run
        self.path.sender.builtins[LOAD_SKILL] = workflows.load_skill

    def _agent_tools(self) -> "Tools":
        from trunkline.agent.drive import Tools
        from trunkline.agent.models import Models

        if not self._models or self._models[-1].registry is not self.registry:
            self._models.append(Models(self.registry))  # a run under way keeps the old ones
        return Tools(
            self.registry, self.catalog, self.path, self.store, self._models[-1], self.skills
        )

    async def _delegate(self, caller: Caller, name: str, goal: str) -> Outcome:
        from trunkline.agent.goals import delegate_for

        return await delegate_for(self.runs, self._agent_tools(), caller, name, goal)

    def _stamps_now(self) -> list[object]:
        return _stamps([*self.registry.sources, *self.skills.sources])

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


def _stamps(paths: Sequence[Path]) -> list[object]:
    def stamp(path: Path) -> object:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    return [stamp(path) for path in paths]
