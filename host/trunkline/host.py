"""`Host` is the public face of the parts: the command and other programs call this."""

import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Self, get_args

from trunkline import checkup
from trunkline.agent.data import Mode
from trunkline.agent.drive import Hooks
from trunkline.agent.memory import MOST_CHARS
from trunkline.agent.runs import Run, Task
from trunkline.agent.states import State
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

log = logging.getLogger(__name__)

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
        calls = [
            Call(caller, one.name, one.arguments, one.id, one.cut_off, one.objection)
            for one in asked
        ]
        results = await self._path.run_all(calls)
        for one, result in zip(asked, results, strict=True):
            if result.earlier_call:  # a provider's message has no field for it
                log.warning(
                    "%s was not run again: it has the result of %s.", one.id, result.earlier_call
                )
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

    async def ask(
        self,
        text: str,
        *,
        principal: str = LOCAL,
        mode: Mode = "auto",
        conversation: str | None = None,
        constraints: Sequence[str] = (),
        require: Sequence[str] = (),
        expect: Sequence[str] = (),
        document: str | None = None,
        project: str | None = None,
        approve: Asker | None = None,
        on_event: Callable[[Json], None] | None = None,
    ) -> Run:
        """Have the agent do a task, until it has an answer, fails, or must wait for a person."""
        who = self._principals.named(principal)
        task = Task(text, mode, conversation, constraints, require, expect, project, document)
        id_, reply = await self._parts.runs.begin(who, task)
        if on_event:
            on_event({"type": "start", "run": id_})
        return await self._parts.runs.resume(who, id_, Hooks(approve, on_event), reply)

    async def detach(
        self,
        text: str,
        *,
        principal: str = LOCAL,
        mode: Mode = "auto",
        conversation: str | None = None,
        constraints: Sequence[str] = (),
        require: Sequence[str] = (),
        expect: Sequence[str] = (),
        document: str | None = None,
        project: str | None = None,
    ) -> Run:
        """Hand a task to the workers, and return at once."""
        from trunkline.cluster.workers import detach

        task = Task(text, mode, conversation, constraints, require, expect, project, document)
        return await detach(self._parts, principal, replace(task, detached=True))

    async def resume(
        self,
        id: str,
        reply: str | None = None,
        *,
        principal: str = LOCAL,
        approve: Asker | None = None,
        on_event: Callable[[Json], None] | None = None,
    ) -> Run:
        """Go on with a run that waits, or whose process died."""
        who = self._principals.named(principal)
        return await self._parts.runs.resume(who, id, Hooks(approve, on_event), reply)

    async def runs(
        self,
        *,
        principal: str = LOCAL,
        by: str | None = None,
        state: str | None = None,
        conversation: str | None = None,
        until: datetime | None = None,
        limit: int = 100,
    ) -> list[Json]:
        """A row for each run, newest first. Runs `by` others need the scope `audit`."""
        if state and state.upper() not in State.__members__:
            raise UsageError(f"There is no state {state!r}. {suggestion(state, State.__members__)}")
        wanted = {"principal": self._whose(principal, by), "conversation": conversation}
        return await self._parts.runs.newest(
            wanted | {"state": state and state.upper()}, until, limit
        )

    async def run_record(self, id: str, *, principal: str = LOCAL) -> Run:
        return await self._parts.runs.show(self._principals.named(principal), id)

    async def memories(self, *, principal: str = LOCAL) -> list[Json]:
        who = self._principals.named(principal).name
        rows = await self._parts.store.read(lambda t: t.memories.of(who))
        mask = self._path.record.mask_for_model
        return [as_json(row) | {"text": mask.text(row["text"])} for row in rows]

    async def remember(
        self, text: str, *, project: str | None = None, principal: str = LOCAL
    ) -> str:
        """The id of the memory."""
        who, kept = self._principals.named(principal).name, text.strip()
        if not 0 < len(kept) <= MOST_CHARS:
            raise UsageError(f"A memory has 1 to {MOST_CHARS} characters.")
        kept = self._path.record.mask_for_model.text(kept)
        return await self._parts.store.write(lambda t: t.memories.add(who, project, kept, "user"))

    async def forget(self, id: str, *, principal: str = LOCAL) -> None:
        who = self._principals.named(principal).name
        if not await self._parts.store.write(lambda t: t.memories.forget(who, id)):
            raise Failure(Code.NO_DATA, f"{who} has no memory {id}.")

    async def skills(self, *, principal: str = LOCAL) -> list[Json]:
        """A row for each skill. `tool` is None for one that is only guidance."""
        who = self._principals.named(principal)
        return [
            {
                "name": skill.name,
                "description": skill.description,
                "tool": skill.workflow and skill.tool,
                "examples": skill.workflow.examples if skill.workflow else [],
            }
            for skill in self._parts.skills.visible(who)
        ]

    async def calls(
        self,
        *,
        principal: str = LOCAL,
        by: str | None = None,
        tool: str | None = None,
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        unsettled: bool = False,
        limit: int = 100,
    ) -> list[Json]:
        """The record, newest first. Calls `by` others need the scope `audit`.

        With `unsettled`, only the writes that `settle` is for.
        """
        by = self._whose(principal, by)
        spelt = next((known for known in STATUSES if known.lower() == str(status).lower()), None)
        if status and not spelt:
            raise UsageError(f"There is no status {status!r}. {suggestion(status, STATUSES)}")
        rows = await self._path.record.find(
            CallFilter(by, tool, spelt, since, until, unsettled), limit
        )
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
        idle = checkup.idle_settings(self._parts.registry, self._catalog)
        faults = checkup.skill_faults(self._parts.skills, self._catalog)
        return [*await checkup.store_faults(self._parts.store), *idle, *faults]

    def _whose(self, principal: str, by: str | None) -> str | None:
        if self._principals.named(principal).has("audit"):
            return by
        if by not in (None, principal):
            said = f"{principal} needs the scope `audit` to see the records of others."
            raise Failure(Code.PERMISSION_DENIED, said)
        return principal


def _checked(key: str | None) -> str | None:
    """An empty key is most likely an unset variable, and would make unrelated writes one."""
    if key is not None and not 0 < len(key) <= 1000:
        raise UsageError("A key must have 1 to 1,000 characters.")
    return key
