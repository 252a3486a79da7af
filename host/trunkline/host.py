"""`Host` wires the parts together. Every face calls this, and nothing deeper."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self, get_args

import anyio

from trunkline import checkup
from trunkline.calls.call import Call
from trunkline.calls.path import CallPath
from trunkline.calls.result import Result
from trunkline.catalog.table import Catalog, start
from trunkline.dialects.reading import Dialect, read_calls
from trunkline.dialects.writing import Format, write_results, write_tool
from trunkline.guard.permissions import LOCAL, Principals
from trunkline.registry.document import suggestion
from trunkline.registry.loading import Registry, load_registry
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

_FORMATS = (*get_args(Dialect), "mcp")


class Host:
    """All the servers of a registry, behind one guarded path. Get one from `Host.open`."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._principals = Principals(registry)
        self._catalog = Catalog(registry)
        self._path = CallPath(self._catalog)

    @classmethod
    @asynccontextmanager
    async def open(cls, registry: str | Path | None = None) -> AsyncGenerator[Self]:
        """Servers start when they are first needed, and all have stopped when the block ends."""
        host = cls(load_registry(registry))
        try:
            yield host
        finally:
            with anyio.CancelScope(shield=True):
                await host._catalog.close()

    async def tools(self, *, principal: str = LOCAL, format: Format | None = None) -> list[Json]:
        """The tools that a principal may use: a row each, or in the format that an API takes."""
        who = self._principals.named(principal)
        if format is not None and format not in _FORMATS:
            raise UsageError(f"There is no format {format!r}. {suggestion(format, _FORMATS)}")
        await self._catalog.discover()
        tools = [tool for tool in self._catalog.tools.values() if who.may_use(tool)]
        if format:
            return [write_tool(tool, format) for tool in tools]
        return [
            {
                "name": tool.name,
                "server": tool.server.name,
                "tool": tool.own_name,
                "effect": tool.effect,
                "scope": tool.scope,
                "description": tool.description,
            }
            for tool in tools
        ]

    async def route(self, reply: object, *, principal: str = LOCAL) -> list[Json]:
        """Run the tool calls of a model's reply, and return what to append to the conversation.

        The reply is a message or a whole response: a dict, or the provider SDK's own object.
        """
        who = self._principals.named(principal)
        dialect, asked = read_calls(reply)
        calls = [Call(who, one.name, one.arguments, one.id, one.cut_off) for one in asked]
        results = await self._path.run_all(calls)
        return write_results(dialect, [(a.id, r) for a, r in zip(asked, results, strict=True)])

    async def call(
        self, tool: str, arguments: Json | str | None = None, *, principal: str = LOCAL
    ) -> Result:
        """Run one call. A failure is a `Result` with an `error`, and is not raised."""
        return await self._path.run(Call(self._principals.named(principal), tool, arguments))

    async def servers(self) -> list[Json]:
        """Start every server, and give a row for each: up or down, and why."""
        servers = self._catalog.servers.values()
        await start(servers)
        return [checkup.server_row(self._catalog, server) for server in servers]

    async def warnings(self) -> list[str]:
        """Settings of the registry that have no effect, such as a glob that matches no tool."""
        await self._catalog.discover()
        return list(checkup.idle_settings(self._registry, self._catalog))
