"""`Host` is the public face of the parts: the command and other programs call this."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Self, get_args

from trunkline import checkup
from trunkline.calls.call import Call, Caller
from trunkline.calls.result import Result
from trunkline.calls.settling import settle
from trunkline.catalog.table import start
from trunkline.dialects.reading import Dialect, read_calls
from trunkline.dialects.writing import Format, write_results, write_tool
from trunkline.guard.approvals import Asker
from trunkline.guard.permissions import LOCAL, Principals
from trunkline.parts import Parts
from trunkline.registry.document import suggestion
from trunkline.store.rows import STATUSES, CallFilter, as_json
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json

_FORMATS = (*get_args(Dialect), "mcp")


class Host:
    """All the servers of a registry, behind one guarded path. Get one from `Host.open`."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._catalog, self._path = parts, parts.catalog, parts.path

    @property
    def _principals(self) -> Principals:
        return self._parts.principals

    @classmethod
    @asynccontextmanager
    async def open(cls, registry: str | Path | None = None) -> AsyncGenerator[Self]:
        """Servers start when they are first needed, and all have stopped when the block ends."""
        async with Parts.open(registry) as parts:
            yield cls(parts)

    async def tools(self, *, principal: str = LOCAL, format: Format | None = None) -> list[Json]:
        """The tools that a principal may use: a row each.

        With a `format`, those that `expose` shows a model, as that API takes them.
        """
        who = self._principals.named(principal)
        if format is not None and format not in _FORMATS:
            raise UsageError(f"There is no format {format!r}. {suggestion(format, _FORMATS)}")
        await self._catalog.discover()
        if format:
            shown = await self._path.offer.shown(who, shortens=format != "mcp")
            return [write_tool(tool, format) for tool in shown]
        tools = await self._path.offer.permitted(who)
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

    async def search(self, query: str, *, limit: int = 5, principal: str = LOCAL) -> Json:
        """The `tools` that best fit a task, and whether it is `confident` that any does."""
        who = self._principals.named(principal)
        if not 0 < len(query.strip()) <= 20_000 or limit < 1:
            raise UsageError("A query has 1 to 20,000 characters, and a limit is at least 1.")
        return await self._path.offer.search(who, query, limit, wait=True)

    async def route(
        self,
        reply: object,
        *,
        principal: str = LOCAL,
        key: str | None = None,
        approve: Asker | None = None,
    ) -> list[Json]:
        """Run the tool calls of a model's reply, and return what to append to the conversation.

        The reply is a message or a whole response: a dict, or the provider SDK's own object.
        Routed again with the same `key`, its writes return their first results.
        """
        caller = Caller(self._principals.named(principal), _checked(key), approve, shorten=True)
        dialect, asked = read_calls(reply)
        calls = [Call(caller, one.name, one.arguments, one.id, one.cut_off) for one in asked]
        results = await self._path.run_all(calls)
        return write_results(dialect, [(a.id, r) for a, r in zip(asked, results, strict=True)])

    async def call(
        self,
        tool: str,
        arguments: Json | str | None = None,
        *,
        principal: str = LOCAL,
        key: str | None = None,
        approve: Asker | None = None,
        repeat: Asker | None = None,
    ) -> Result:
        """Run one call. A failure is a `Result` with an `error`, and is not raised."""
        caller = Caller(self._principals.named(principal), _checked(key), approve, repeat)
        return await self._path.run(Call(caller, tool, arguments))

    async def calls(
        self,
        *,
        principal: str = LOCAL,
        by: str | None = None,
        tool: str | None = None,
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
    ) -> list[Json]:
        """The record, newest first. Calls `by` others need the scope `audit`."""
        if not self._principals.named(principal).has("audit"):
            if by not in (None, principal):
                said = f"{principal} needs the scope `audit` to see the calls of others."
                raise Failure(Code.PERMISSION_DENIED, said)
            by = principal
        spelt = next((known for known in STATUSES if known.lower() == str(status).lower()), None)
        if status and not spelt:
            raise UsageError(f"There is no status {status!r}. {suggestion(status, STATUSES)}")
        rows = await self._path.record.find(CallFilter(by, tool, spelt, since, until), limit)
        return [as_json(row) for row in rows]

    async def call_record(self, id: str, *, principal: str = LOCAL) -> Json:
        return as_json(await self._path.record.get(self._principals.named(principal), id))

    async def settle(self, id: str, *, applied: bool, principal: str = LOCAL) -> None:
        """Say what became of a write whose outcome is unknown."""
        await settle(self._parts.store, id, self._principals.named(principal), applied=applied)

    async def approvals(self, *, principal: str = LOCAL, all: bool = False) -> list[Json]:
        """The calls that wait for a person, newest first; with `all`, those decided too."""
        who = self._principals.named(principal)
        return list(map(as_json, await self._path.approvals.visible_to(who, pending=not all)))

    async def approve(self, id: str, *, principal: str = LOCAL) -> Json:
        who = self._principals.named(principal)
        return as_json(await self._path.approvals.decide(id, who, approved=True))

    async def reject(self, id: str, *, reason: str = "", principal: str = LOCAL) -> Json:
        who = self._principals.named(principal)
        return as_json(await self._path.approvals.decide(id, who, approved=False, reason=reason))

    async def pins(self, *, principal: str = LOCAL) -> list[Json]:
        """The tools whose definitions changed since they were accepted, each with a diff."""
        await self._catalog.discover()
        return await self._path.pins.changes(self._principals.named(principal))

    async def accept_pins(self, server: str, *, principal: str = LOCAL) -> list[Json]:
        """Accept a server's tools as they are now, and give those that had changed."""
        servers = self._catalog.servers
        if server not in servers:
            raise UsageError(f"There is no server {server!r}. {suggestion(server, servers)}")
        await start([servers[server]])
        if error := servers[server].error:
            raise Failure(Code.UNAVAILABLE, f"{server} is down: {error}.")
        return await self._path.pins.accept(servers[server], self._principals.named(principal))

    async def servers(self) -> list[Json]:
        """Start every server, and give a row for each: up or down, and why."""
        servers = self._catalog.servers.values()
        await start(servers)
        return [checkup.server_row(self._catalog, server) for server in servers]

    async def warnings(self) -> list[str]:
        """Settings of the registry that have no effect, such as a glob that matches no tool."""
        await self._catalog.discover()
        return list(checkup.idle_settings(self._parts.registry, self._catalog))


def _checked(key: str | None) -> str | None:
    """An empty key is most likely an unset variable, and would make unrelated writes one."""
    if key is not None and not 0 < len(key) <= 1000:
        raise UsageError("A key must have 1 to 1,000 characters.")
    return key
