"""The parts of a host, wired together, and wired anew when the registry changes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import anyio

from trunkline.calls.call import Caller
from trunkline.calls.path import CallPath
from trunkline.catalog.builtin import LOAD_SKILL
from trunkline.catalog.table import Catalog
from trunkline.guard.masking import Mask
from trunkline.guard.narrowing import lock_out, narrow
from trunkline.guard.permissions import Principals
from trunkline.guard.rules import Rules
from trunkline.registry.loader import Registry, load_registry
from trunkline.registry.salvage import content_of, salvage
from trunkline.registry.watcher import changes
from trunkline.skills.shelf import Shelf
from trunkline.skills.steps import Outcome
from trunkline.skills.workflows import Workflows
from trunkline.store.store import Store
from trunkline.upstream.listing import Notes
from trunkline.upstream.server import Server
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import as_object

if TYPE_CHECKING:
    from trunkline.agent.drive import Tools
    from trunkline.agent.models import Models
    from trunkline.agent.runs import Runs

log = logging.getLogger(__name__)

_DRAIN_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class _Loaded:
    """A registry with all that is slow to build from it, or can fail."""

    registry: Registry
    rules: Rules
    mask: Mask
    shelf: Shelf


class Parts:
    def __init__(self, registry: Registry, *, lazy: bool) -> None:
        self.registry, self.principals = registry, Principals(registry)
        store = registry.settings.store
        self.folder = (
            registry.locate(".trunkline") if "://" in store else registry.locate(store).parent
        )
        self.store = Store(store if "://" in store else registry.locate(store), self.folder)
        self._notes = Notes(self.folder / "cache")
        self.catalog = Catalog(registry, self._notes, lazy=lazy)
        rules = self._rules(registry)
        self.path = CallPath(registry, self.principals, rules, self.catalog, self.store)
        self._models: list[Models] = []
        self._shelve(Shelf(registry))
        self._accepted_content = content_of(registry.path)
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

    @asynccontextmanager
    async def following_edits(
        self,
        check: Callable[[Registry], object] = lambda _: None,
        then: Callable[[], None] = lambda: None,
    ) -> AsyncGenerator[None]:
        """Within the block, reload whenever the registry's files change, and call `then`.

        `check` may refuse an edit with UsageError. What a refused edit takes away still applies.
        """
        tasks = [asyncio.create_task(self._follow(check, then)), asyncio.create_task(self._drain())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _follow(self, check: Callable[[Registry], object], then: Callable[[], None]) -> None:
        async for _ in changes(lambda: [*self.registry.sources, *self.skills.sources]):
            try:
                loaded = await asyncio.to_thread(self._load, check)
                if loaded:
                    try:
                        self._configure(loaded)
                    finally:
                        then()
            except Exception:  # later edits must still be followed
                log.exception("the registry could not be reloaded")

    def _load(self, check: Callable[[Registry], object]) -> _Loaded | None:
        """What the files now put in force, or None if that is no change. It blocks."""
        edited = None
        try:
            content = content_of(self.registry.path)
            edited = load_registry(self.registry.path)
            if edited.settings.store != self.registry.settings.store:
                raise UsageError(
                    edited.document.problem(("store",), "a new store needs a restart.")
                )
            check(edited)
            loaded = self._prepare(edited)
        except Exception as error:
            log.warning(
                "the edit is refused, and only what it takes away applies: %s",
                error,
                exc_info=not isinstance(error, TrunklineError),
            )
            return self._load_narrowed(edited)
        self._accepted_content = content
        return loaded

    def _load_narrowed(self, edited: Registry | None) -> _Loaded | None:
        try:
            narrowed = narrow(
                self.registry, edited or salvage(self.registry, self._accepted_content)
            )
            try:
                shelf = Shelf(narrowed)
            except OSError:
                shelf = self.skills
            if _meaning(narrowed, shelf) == _meaning(self.registry, self.skills):
                return None
            return _Loaded(narrowed, Rules(narrowed, lazily=True), Mask(narrowed), shelf)
        except Exception:
            reason = "Every call is refused until the registry is valid: the edit cannot be read."
            log.exception(reason)
            locked = lock_out(self.registry, reason)
            return _Loaded(locked, self.path.rules, Mask(locked), self.skills)

    def _prepare(self, registry: Registry) -> _Loaded | None:
        shelf = Shelf(registry)
        same = _meaning(registry, shelf) == _meaning(self.registry, self.skills)
        if same and type(registry) is type(self.registry):
            return None  # some IDEs rewrite their file all the time
        return _Loaded(registry, self._rules(registry), Mask(registry), shelf)

    def _configure(self, loaded: _Loaded) -> None:
        self.registry, self.principals = loaded.registry, Principals(loaded.registry)
        self._retired.update(self.catalog.configure(loaded.registry))
        self.path.configure(loaded.registry, self.principals, loaded.rules, loaded.mask)
        self._shelve(loaded.shelf)
        log.info("the registry was reloaded")

    def _shelve(self, shelf: Shelf) -> None:
        self.skills = shelf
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

    async def _drain(self) -> None:
        """A server that an edit removed or changed first finishes the calls that it has."""
        while True:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
            tools = [trail.tool for trail in self.path.record.under_way.values()]
            drained = self._retired - {tool.server for tool in tools if tool}
            await asyncio.gather(*(server.close() for server in drained), return_exceptions=True)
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


def _meaning(registry: Registry, shelf: Shelf) -> list[object]:
    """Equal for two registries that behave alike."""
    written = as_object(as_object(registry.document.data).get("principals"))
    return [
        registry.settings,
        list(registry.settings.principals),  # their order decides whom a JWT names
        # The settings of a disabled principal lack the values that name an unset variable.
        [entry for name, entry in written.items() if ("principals", name) in registry.disabled],
        registry.disabled,
        registry.secrets,
        registry.sources,
        [replace(skill, document=None) for skill in shelf.skills.values()],
        shelf.set_aside,
        shelf.sources,
    ]
