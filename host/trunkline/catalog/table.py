"""The table that routes a name to a tool."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from trunkline.catalog.builtin import DEFINITIONS
from trunkline.catalog.composites import Composite, composite_tools, steps_within
from trunkline.catalog.names import could_own, hashed_name, is_valid
from trunkline.catalog.tool import Tool, read_tool, read_tools
from trunkline.registry.loader import Registry
from trunkline.registry.schema import ServerSettings
from trunkline.registry.secrets import Secrets
from trunkline.upstream.faults import CannotStart
from trunkline.upstream.listing import Listing, Notes
from trunkline.upstream.roots import Roots
from trunkline.upstream.server import Server, Surroundings, connection_of

_HOME = ServerSettings(command="trunkline", prefix="")
"""The server that the host's own tools belong to. It is never started."""

_UNKNOWN_NAME_AGE = 2
"""A name that is not in a remote server's list has it listed again, if the list is this old."""
_RETRY_PATIENCE = 3
"""Seconds that a list waits for a server that was down before. Its start goes on regardless."""


@dataclass(frozen=True)
class _Shelf:
    listing: Listing | None
    tools: list[Tool]
    set_aside: dict[str, str]


class Catalog:
    def __init__(self, registry: Registry, notes: Notes, *, lazy: bool = False) -> None:
        """If `lazy`, a server that was listed in an earlier run is not started to list it."""
        self._lazy = lazy
        self.around = Surroundings(notes, self._changed, Secrets(registry))
        self.listeners: list[Callable[[Server, str], None]] = []
        self.servers: dict[str, Server] = {}
        home = Server("trunkline", _HOME, registry.locate("."), None, self.around)
        self.builtins = {d["name"]: read_tool(home, d, builtin=True) for d in DEFINITIONS}
        self._shelves: dict[Server, _Shelf] = {}
        self._table: dict[str, Tool] | None = None
        self._composites: Sequence[Composite] = ()
        self._set_servers(registry)

    def configure(self, registry: Registry) -> list[Server]:
        """Keep each server that is reached as before. Give the others, for the caller to close."""
        self.around.secrets = Secrets(registry, self.around.secrets)
        return self._set_servers(registry)

    def _set_servers(self, registry: Registry) -> list[Server]:
        old, self.servers = dict(self.servers), {}
        for name, settings in registry.settings.servers.items():
            folder, server = registry.locate(settings.cwd or "."), old.get(name)
            disabled = registry.disabled.get(("servers", name))
            if server and not disabled and server.connection == connection_of(settings, folder):
                server.settings, server.disabled = settings, None
                del old[name]
            else:
                roots = _roots(registry, settings)
                server = Server(name, settings, folder, disabled, self.around, roots)
            if self._lazy:
                server.recall()
            self.servers[name] = server
        self._shelves, self._table = {}, None
        return list(old.values())

    def compose(self, composites: Sequence[Composite]) -> None:
        self._composites, self._table = composites, None

    @property
    def tools(self) -> dict[str, Tool]:
        """Every tool that is known so far, by name, in the registry's order."""
        if self._table is None:
            found = [tool for server in self.servers.values() for tool in self._shelf(server).tools]
            uses = Counter([*self.builtins, *(tool.name for tool in found)])
            named = [t if uses[t.name] == 1 and is_valid(t.name) else _renamed(t) for t in found]
            self._table = {tool.name: tool for tool in named}
            if self._composites:
                self._table |= composite_tools(self._composites, self._table, self.around)
        return self._table

    def tools_of(self, server: Server) -> list[Tool]:
        if self.servers.get(server.name) is not server:  # a reload replaced it
            return self._shelf(server).tools
        tools = self.tools
        named = ((t, tools.get(t.name)) for t in self._shelf(server).tools)
        return [t if same is t else tools[_hashed(t)] for t, same in named]

    def present_form(self, tool: Tool) -> Tool | None:
        """A tool as it is after a reload or a new list, or None if it is gone."""
        if tool.builtin:
            return tool
        if tool.parts is not None:
            return self.tools.get(tool.name)
        server = self.servers.get(tool.server.name)
        if server is None or server.disabled:
            return None
        if not tool.served:
            return tool
        if server.listing is None:  # it is reached in a new way, and has not started yet
            return replace(tool, server=server) if server.settings.offers(tool.own_name) else None
        return next((t for t in self.tools_of(server) if t.own_name == tool.own_name), None)

    def set_aside(self, server: Server) -> dict[str, str]:
        return self._shelf(server).set_aside

    def owners(self, name: str) -> list[Server]:
        """The servers that could have a tool of this name."""
        return [server for server in self.servers.values() if could_own(server.prefix, name)]

    async def discover(self, patience: float | None = None, *, retry: bool = True) -> None:
        """Learn the tools of all servers at once. One that is down is tried again if `retry`."""

        async def learn(server: Server) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_PATIENCE if server.error else patience):
                    await start([server])

        unknown = (s for s in self.servers.values() if not s.ready and (retry or not s.error))
        remote = [s for s in self.servers.values() if s.settings.url and s.ready]
        await asyncio.gather(
            *(learn(s) for s in unknown if not (self._lazy and s.resting)),
            *(server.refresh() for server in remote),
        )

    async def find(self, name: str) -> Tool | None:
        """Start only the servers that could own the name, and look it up."""
        if (tool := self.tools.get(name)) and tool.server.settings.url:
            await tool.server.refresh()
            tool = self.tools.get(name)
        if tool and tool.server.ready:
            return tool
        if name in self.builtins:
            return self.builtins[name]
        if tool and tool.parts is not None:  # its effect is known once its steps' are
            steps = steps_within(name, self._composites)
            await start({server for step in steps for server in self.owners(step)})
            return self.tools.get(name)
        if tool:  # known from before: its server lists it again, and the others are left alone
            await start([tool.server])
            if tool := self.tools.get(name):
                return tool
        await start(owners := self.owners(name))
        await asyncio.gather(*(server.refresh(_UNKNOWN_NAME_AGE) for server in owners))
        for server in owners:
            if server.listing is None:  # down: an old listing still lets a write be replayed
                server.recall()
                self._table = None
        if tool := self.tools.get(name):
            return tool
        # A name that was hashed for a clash stays good while the other server is away.
        shelved = (tool for server in owners for tool in self._shelf(server).tools)
        return next((t for t in shelved if _hashed(t) == name), None)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.servers.values()))

    def _changed(self, server: Server, kind: str) -> None:
        shelf = self._shelves.get(server)
        if shelf is None or shelf.listing is not server.listing:
            self._table = None
        for listener in self.listeners:
            listener(server, kind)

    def _shelf(self, server: Server) -> _Shelf:
        shelf = self._shelves.get(server)
        if shelf is None or shelf.listing is not server.listing:
            shelf = self._shelves[server] = _Shelf(server.listing, *read_tools(server))
        return shelf


async def start(servers: Iterable[Server]) -> None:
    """Have these running if they can be. Each that cannot keeps the reason in its `error`."""

    async def attempt(server: Server) -> None:
        with suppress(CannotStart):
            await server.link()

    await asyncio.gather(*map(attempt, servers))


def _roots(registry: Registry, settings: ServerSettings) -> Roots:
    if isinstance(settings.roots, list):
        return Roots(tuple(registry.locate(folder).resolve() for folder in settings.roots))
    return Roots(of_any_client=settings.roots == "client")


def _hashed(tool: Tool) -> str:
    return hashed_name(tool.server.name, tool.server.prefix, tool.own_name)


def _renamed(tool: Tool) -> Tool:
    return replace(tool, name=_hashed(tool))
