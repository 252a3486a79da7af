"""The catalog: the tools of all sources, by the names that callers use."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from trunkline.catalog.builtin import READ_RESOURCE
from trunkline.catalog.names import could_own, is_valid
from trunkline.catalog.tool import Tool, read_tools
from trunkline.catalog.workflow_tools import WorkflowTools
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import CannotStart
from trunkline.sources.listings import Listing
from trunkline.sources.request import CALL
from trunkline.sources.source import ToolSource

_UNKNOWN_NAME_MAX_AGE = 2
"""A name that is not in a source's list has it listed again, if the list is this old."""
_RESTART_WAIT_SECONDS = 3
"""How long a list waits for a source that was down, or whose old list can stand in for a new one.
Its start continues afterwards."""
_SESSION_WAIT_SECONDS = 5
_BRIEF_RESTART_WAIT_SECONDS = 0.5
LIST_WAIT_SECONDS = 25
"""How long a list waits for a source that was never listed. Clients give up at 30 or 60."""


@dataclass(frozen=True)
class SourceTools:
    """The tools that were read from one listing of a source."""

    listing: Listing | None
    tools: list[Tool]
    set_aside: dict[str, str]


class Catalog(ABC):
    """The sources of a registry, and the table that maps a name to one of their tools."""

    def __init__(
        self, builtins: dict[str, Tool], sources: dict[str, ToolSource], *, lazy: bool
    ) -> None:
        """If `lazy`, a source that was listed in an earlier run is not started to list it."""
        self.builtins, self.is_lazy = builtins, lazy
        self.sources = sources
        """Those that the registry names under `servers`. A reload makes a new dict."""
        self.left_out: dict[str, ToolSource] = {}
        """Those that `serve --only` leaves no tool of. They are never started."""
        self.known_from_cache: set[ToolSource] = set()
        """Those that are not started to list them, although the catalog is not lazy."""
        self._by_source: dict[ToolSource, SourceTools] = {}

    @property
    def all_sources(self) -> dict[str, ToolSource]:
        return self.sources | self.left_out

    @property
    @abstractmethod
    def tools(self) -> Mapping[str, Tool]:
        """Every tool that is known so far, by name, in the registry's order."""

    @property
    def own_tools(self) -> Mapping[str, Tool]:
        """Those of `tools` that come from one person's own credentials."""
        return {}

    @property
    @abstractmethod
    def workflows(self) -> WorkflowTools | None: ...

    @abstractmethod
    def forget_table(self) -> None:
        """`tools` is built again when it is next read."""

    def tools_of(self, source: ToolSource) -> list[Tool]:
        own = self.read(source).tools
        if self.sources.get(source.name) is not source:  # a reload replaced it
            return own
        table = self.tools
        return [tool if table.get(tool.name) is tool else table[tool.hashed_name] for tool in own]

    def current_version(self, tool: Tool) -> Tool | None:
        """A tool as it is after a reload or a new list, or None if it is gone."""
        if tool.is_builtin:
            return self.builtins.get(tool.name)
        if tool.is_workflow:
            return self.tools.get(tool.name)
        source = self.sources.get(tool.source.name)
        if source is None or source.disabled_reason:
            return None
        if tool.method != CALL:
            return tool
        if source.listing is None:  # its connection settings changed, and it has not started yet
            if not source.settings.offers(tool.own_name):
                return None
            return replace(tool, source=source, source_settings=source.settings)
        return next((t for t in self.tools_of(source) if t.own_name == tool.own_name), None)

    def set_aside(self, source: ToolSource) -> dict[str, str]:
        """The source's tools that cannot be used, each with the reason."""
        return self.read(source).set_aside

    def possible_owners(self, name: str) -> list[ToolSource]:
        """The sources that could have a tool of this name."""
        return [source for source in self.sources.values() if could_have(source, name)]

    def is_left_out(self, name: str) -> bool:
        """Whether only sources that are left out could have a tool of this name."""
        is_theirs = any(could_have(source, name) for source in self.left_out.values())
        return is_theirs and not any(source.prefix for source in self.possible_owners(name))

    async def discover(
        self, timeout: float | None = None, *, retry: bool = True, client_asks: bool = False
    ) -> None:
        """Learn the tools of all sources at once. One that is down is tried again if `retry`."""

        async def learn(source: ToolSource) -> None:
            can_go_without = source.error or (self.is_lazy and source.is_idle)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RESTART_WAIT_SECONDS if can_go_without else timeout):
                    await start([source])

        sources = self.sources.values()
        unknown = [s for s in sources if not s.is_ready and (retry or not s.error)]
        await asyncio.gather(
            *map(learn, filter(self._must_start_to_list, unknown)),
            *(source.refresh(client_asks=client_asks) for source in sources if source.is_ready),
        )

    async def discover_briefly(self, sources: Iterable[ToolSource], seconds: float) -> None:
        """Learn the tools of those sources that answer within `seconds`. The others continue."""

        async def learn(source: ToolSource) -> None:
            if source.is_ready:
                await source.refresh()
            elif self._must_start_to_list(source):
                await start([source])

        await wait_briefly(sources, learn, seconds)

    def _must_start_to_list(self, source: ToolSource) -> bool:
        may_stay_idle = self.is_lazy or source in self.known_from_cache
        return not (may_stay_idle and source.is_idle) or source.has_expired_listing

    async def discover_for(self, channel: ClientChannel, sources: Iterable[ToolSource]) -> None:
        """Learn the tools that these sources offer only to a client with such capabilities."""

        async def learn(source: ToolSource) -> None:
            with suppress(TimeoutError, CannotStart):
                await asyncio.wait_for(source.list_tools_for(channel), _SESSION_WAIT_SECONDS)

        await asyncio.gather(*(learn(source) for source in sources if not source.error))

    def find_known(self, name: str) -> Tool | None:
        """Among the built-in tools and those listed by now. It starts no source."""
        return self.tools.get(name) or self.builtins.get(name)

    async def find(self, name: str, channel: ClientChannel | None = None) -> Tool | None:
        """Start only the sources that could own the name, and look it up."""
        if tool := self.tools.get(name):
            await tool.source.refresh()
            tool = self.tools.get(name)
        if tool and tool.is_workflow and self.workflows:  # its effect depends on its steps' tools
            steps = self.workflows.tools_used_by(name)
            await start({source for step in steps for source in self.possible_owners(step)})
            return self.tools.get(name)
        if tool and tool.source.is_ready:
            return tool
        if name in self.builtins and name != READ_RESOURCE:
            return self.builtins[name]
        if tool:  # it is known from an earlier run, so only its own source needs to start
            await start([tool.source])
            if tool := self.tools.get(name):
                return tool
        return await self._find_unknown(name, channel) or self.builtins.get(name)

    async def _find_unknown(self, name: str, channel: ClientChannel | None) -> Tool | None:
        owners = self.possible_owners(name)
        await start(owners)
        await asyncio.gather(*(source.refresh(_UNKNOWN_NAME_MAX_AGE) for source in owners))
        if channel:
            await self.discover_for(channel, owners)
        for source in owners:
            if source.listing is None:  # it is down, but an old listing lets a write be replayed
                source.use_cached_listing()
                self.forget_table()
        if tool := self.tools.get(name):
            return tool
        # A name that was hashed because of a clash still works while the other source is down.
        listed = (tool for source in owners for tool in self.read(source).tools)
        if tool := next((tool for tool in listed if tool.hashed_name == name), None):
            return tool
        named = (tool for source in owners for tool in self.tools_of(source))
        return next((tool for tool in named if name in tool.alias_names), None)

    def read(self, source: ToolSource) -> SourceTools:
        known = self._by_source.get(source)
        if known is None or known.listing is not source.listing:
            known = self._by_source[source] = self._read_listing(source)
        return known

    def _read_listing(self, source: ToolSource) -> SourceTools:
        return SourceTools(source.listing, *read_tools(source))

    def _by_unique_name(self, found: list[Tool], taken: Container[str] = ()) -> dict[str, Tool]:
        """A tool whose name is invalid, or is also another's, gets its hashed name."""
        reserved = self.builtins.keys() - {READ_RESOURCE}
        uses, table = Counter([*reserved, *(tool.name for tool in found)]), dict[str, Tool]()
        for tool in found:
            if uses[tool.name] > 1 or tool.name in taken or not is_valid(tool.name):
                tool = replace(tool, name=tool.hashed_name)
            table[tool.name] = tool
        return table


def could_have(source: ToolSource, name: str) -> bool:
    return any(could_own(prefix, name) for prefix in source.served_prefixes)


def with_alias_names(tools: Mapping[str, Tool]) -> Mapping[str, Tool]:
    """For the steps of workflows, which may name a tool under an alias of its server."""
    aliased = (tool for tool in tools.values() if tool.source.base.aliases)
    return {name: tool for tool in aliased for name in tool.alias_names} | dict(tools)


async def start(sources: Iterable[ToolSource]) -> None:
    """Start these and list their tools. Each that cannot start keeps the reason in its `error`."""

    async def try_to_start(source: ToolSource) -> None:
        with suppress(CannotStart):
            await source.list_tools()

    await asyncio.gather(*(try_to_start(one) for one in sources if not one.disabled_reason))


async def wait_briefly(
    sources: Iterable[ToolSource], work: Callable[[ToolSource], Awaitable[None]], seconds: float
) -> None:
    """Start or list each source with `work`, and stop waiting for those that are slow.

    The time that a source has already taken counts, so one that hangs delays only the first caller.
    """

    async def wait_for(source: ToolSource) -> None:
        limit = min(seconds, _BRIEF_RESTART_WAIT_SECONDS) if source.error else seconds
        with suppress(TimeoutError):
            async with asyncio.timeout(limit - (source.pending_seconds or 0)):
                await work(source)

    await asyncio.gather(*map(wait_for, sources))
