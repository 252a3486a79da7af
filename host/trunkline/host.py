"""`Host`: the public Python API. It is a thin layer over the runtime."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self, cast, get_args, overload

from trunkline.calls.call import Call, Caller, checked_key
from trunkline.guard.permissions import LOCAL, Actor
from trunkline.guard.questions import Approver
from trunkline.registry.document import format_suggestion
from trunkline.registry.in_code import RegistrySource, build_registry
from trunkline.registry.loader import Functions
from trunkline.runtime.runtime import Runtime
from trunkline.sources.credentials import SecretRow
from trunkline.sources.result import Result
from trunkline.store.rows import (
    ApprovalRow,
    CallDetailRow,
    CallFilter,
    CallRow,
    ExportedCallRow,
    MemoryRow,
    RunFilter,
    RunRow,
)
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

# Each command uses a few methods, so a method imports what only it needs.
if TYPE_CHECKING:
    from trunkline.agent.data import Mode
    from trunkline.agent.events import EventListener
    from trunkline.agent.runs import Run
    from trunkline.calls.exposure import SearchResult, ToolRow
    from trunkline.calls.resource_rows import (
        PromptResult,
        PromptRow,
        ResourceRow,
        ResourceTemplateRow,
    )
    from trunkline.dialects.writer import Format
    from trunkline.guard.tool_changes import PinChangeRow
    from trunkline.runtime.health import ServerRow
    from trunkline.skills.skill_set import SkillRow

log = logging.getLogger(__name__)


class Host:
    """All the servers of a registry, with their guards and the record. Get one from `Host.open`.

    `principal` names the role whose permissions apply. `person` names who acts in it, and owns
    the approvals, keys, runs, memories and credentials. Its default is the principal's name.
    """

    def __init__(self, runtime: Runtime, client: str = "python") -> None:
        """`client` is the name that the record gives its calls."""
        self._runtime, self._client = runtime, client

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        registry: RegistrySource = None,
        *,
        tools: Mapping[str, Functions] | None = None,
        hooks: Sequence[object] | None = None,
    ) -> AsyncGenerator[Self]:
        """Servers start when they are first needed, and all have stopped when the block ends.

        `registry` is a file, or a dict with the same keys. `tools` adds a server for each list of
        functions. Each of `hooks` is anything with a `before_call` or an `after_call`.
        """
        async with Runtime.open(build_registry(registry, tools or {}, hooks or ())) as runtime:
            yield cls(runtime)

    @overload
    async def tools(
        self, *, principal: str = LOCAL, person: str | None = None, format: None = None
    ) -> list[ToolRow]: ...

    @overload
    async def tools(
        self, *, principal: str = LOCAL, person: str | None = None, format: Format
    ) -> list[Json]: ...

    async def tools(
        self, *, principal: str = LOCAL, person: str | None = None, format: Format | None = None
    ) -> list[ToolRow] | list[Json]:
        """The tools that a principal may use, with a row for each.

        With a `format`, those that `expose` shows a model, in the form that this API takes.
        """
        from trunkline.calls.exposure import tool_row
        from trunkline.dialects.reader import Dialect
        from trunkline.dialects.writer import write_tools

        actor, exposure = self._runtime.actor(principal, person), self._runtime.exposure
        formats = (*get_args(Dialect), "mcp")
        if format is not None and format not in formats:
            raise UsageError(f"There is no format {format!r}. {format_suggestion(format, formats)}")
        await (await self._runtime.catalogs.of(actor.person)).discover()
        if format is None:
            return list(map(tool_row, await exposure.permitted(actor)))
        shown = await exposure.shown(actor, shortens=format != "mcp")
        return write_tools(shown, format)

    async def search(
        self,
        query: str,
        *,
        limit: int = 5,
        principal: str = LOCAL,
        person: str | None = None,
        learn: bool = True,
    ) -> SearchResult:
        """The `tools` that best fit a task, and whether it is `confident` that any does.

        With `learn`, a successful call that follows teaches later searches.
        """
        from trunkline.calls.exposure import MAX_QUERY_CHARS

        actor, exposure = self._actor(principal, person), self._runtime.exposure
        if not 0 < len(query.strip()) <= MAX_QUERY_CHARS or limit < 1:
            raise UsageError(
                f"A query has 1 to {MAX_QUERY_CHARS:,} characters, and a limit is at least 1."
            )
        await exposure.check_examples()
        return await exposure.search(actor, query, limit, wait=True, learn=learn)

    async def route(
        self,
        reply: object,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        key: str | None = None,
        approve: Approver | None = None,
    ) -> list[Json]:
        """Run the tool calls of a model's reply, and return what to append to the conversation.

        The reply is a message or a whole response: a dict, or the provider SDK's own object.
        Routed again with the same `key`, its writes return their first results.
        """
        from trunkline.dialects.reader import read_calls
        from trunkline.dialects.writer import write_results

        caller = Caller(self._actor(principal, person), checked_key(key), approve, shorten=True)
        dialect, requested = read_calls(reply)
        calls = [
            Call(caller, one.name, one.arguments, one.id, one.cut_off, one.refusal)
            for one in requested
        ]
        results = list(zip(requested, await self._runtime.pipeline.run_all(calls), strict=True))
        for call, result in results:
            if result.earlier_call:  # a provider's message has no field for it
                log.warning(
                    "%s was not run again: it has the result of %s.", call.id, result.earlier_call
                )
        return write_results(dialect, results)

    async def call(
        self,
        tool: str,
        arguments: Json | str | None = None,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        key: str | None = None,
        approve: Approver | None = None,
        repeat: Approver | None = None,
    ) -> Result:
        """Run one call. A failure is a `Result` with an `error`, and is not raised."""
        caller = Caller(self._actor(principal, person), checked_key(key), approve, repeat)
        return await self._runtime.pipeline.run(Call(caller, tool, arguments))

    async def resources(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> list[ResourceRow]:
        """The resources that servers list and that a principal may read, and each skill's file."""
        from trunkline.calls.resource_lists import RESOURCES

        actor = self._runtime.actor(principal, person)
        rows = await self._runtime.resource_reader.entries(RESOURCES, actor)
        return cast("list[ResourceRow]", rows)

    async def resource_templates(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> list[ResourceTemplateRow]:
        """The URI patterns of resources that are not listed one by one."""
        from trunkline.calls.resource_lists import TEMPLATES

        actor = self._runtime.actor(principal, person)
        rows = await self._runtime.resource_reader.entries(TEMPLATES, actor)
        return cast("list[ResourceTemplateRow]", rows)

    async def read_resource(
        self,
        uri: str,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        approve: Approver | None = None,
    ) -> Result:
        """Read one resource. A failure is a `Result` with an `error`, and is not raised."""
        caller = Caller(self._actor(principal, person), approve=approve)
        return await self._runtime.resource_reader.read_uri(caller, uri)

    async def prompts(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> list[PromptRow]:
        """The prompts of servers and of skills that a principal may get."""
        from trunkline.calls.resource_lists import PROMPTS

        actor = self._runtime.actor(principal, person)
        return cast("list[PromptRow]", await self._runtime.resource_reader.entries(PROMPTS, actor))

    async def get_prompt(
        self,
        name: str,
        arguments: Json | str | None = None,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        approve: Approver | None = None,
    ) -> PromptResult:
        """Get one prompt, as a `Result` that also has `messages`. A failure is not raised."""
        caller = Caller(self._actor(principal, person), approve=approve)
        return await self._runtime.resource_reader.get_prompt(caller, name, arguments)

    async def ask(
        self,
        text: str,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        mode: Mode = "auto",
        conversation: str | None = None,
        constraints: Sequence[str] = (),
        require: Sequence[str] = (),
        expect: Sequence[str] = (),
        document: str | None = None,
        project: str | None = None,
        model: str | None = None,
        approve: Approver | None = None,
        on_event: EventListener | None = None,
    ) -> Run:
        """Have the agent do a task, until it has an answer, fails, or must wait for a person.

        `model` is a PROVIDER:NAME, which this conversation uses in place of `models.main`.
        """
        from trunkline.agent.active_run import RunCallbacks
        from trunkline.agent.runs import RunRequest

        request = RunRequest(
            text, mode, conversation, constraints, require, expect, project, document, model
        )
        callbacks = RunCallbacks(approve, on_event)
        return await self._runtime.agent.ask(self._actor(principal, person), request, callbacks)

    async def detach(
        self,
        text: str,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        mode: Mode = "auto",
        conversation: str | None = None,
        constraints: Sequence[str] = (),
        require: Sequence[str] = (),
        expect: Sequence[str] = (),
        document: str | None = None,
        project: str | None = None,
        model: str | None = None,
    ) -> Run:
        """Hand a task to the workers, and return at once."""
        from trunkline.agent.runs import RunRequest
        from trunkline.runtime.workers import detach

        request = RunRequest(
            text, mode, conversation, constraints, require, expect, project, document, model
        )
        return await detach(
            self._runtime, self._actor(principal, person), replace(request, detached=True)
        )

    async def resume(
        self,
        id: str,
        reply: str | None = None,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        model: str | None = None,
        approve: Approver | None = None,
        on_event: EventListener | None = None,
    ) -> Run:
        """Continue a run that waits, whose process died, or whose model was unavailable."""
        from trunkline.agent.active_run import RunCallbacks

        actor, callbacks = self._runtime.actor(principal, person), RunCallbacks(approve, on_event)
        return await self._runtime.agent.resume(actor, id, callbacks, reply, model)

    async def runs(
        self,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        by: str | None = None,
        state: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
    ) -> list[RunRow]:
        """A row for each run, newest first. Runs `by` others need the scope `audit`."""
        from trunkline.agent.run_list import list_runs

        wanted = RunFilter(by=by, state=state, conversation=conversation, since=since, until=until)
        return await list_runs(
            self._runtime.store, self._runtime.actor(principal, person), wanted, limit
        )

    async def run_record(
        self, id: str, *, principal: str = LOCAL, person: str | None = None
    ) -> Run:
        """One run, with its transitions and calls."""
        return await self._runtime.agent.show(self._runtime.actor(principal, person), id)

    async def memories(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> list[MemoryRow]:
        """What the agent remembers about a person, newest first."""
        return await self._runtime.memories.of(self._runtime.actor(principal, person))

    async def remember(
        self,
        text: str,
        *,
        project: str | None = None,
        principal: str = LOCAL,
        person: str | None = None,
    ) -> str:
        """Store a preference or a convention, and return its id."""
        return await self._runtime.memories.add(
            self._runtime.actor(principal, person), text, project
        )

    async def forget(self, id: str, *, principal: str = LOCAL, person: str | None = None) -> None:
        """Delete a memory."""
        await self._runtime.memories.forget(self._runtime.actor(principal, person), id)

    async def skills(self, *, principal: str = LOCAL, person: str | None = None) -> list[SkillRow]:
        """A row for each skill. `tool` is None for one that is only guidance."""
        visible = self._runtime.skills.visible(self._runtime.actor(principal, person).principal)
        return [skill.as_row() for skill in visible]

    async def calls(
        self,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        by: str | None = None,
        tool: str | None = None,
        client: str | None = None,
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        unsettled: bool = False,
        limit: int = 100,
    ) -> list[CallRow]:
        """The record, newest first. Calls `by` others need the scope `audit`.

        With `unsettled`, only the writes that `settle` is for. For those, `approve` is enough.
        """
        wanted = CallFilter(
            by=by,
            tool=tool,
            client=client,
            status=status,
            since=since,
            until=until,
            unsettled=unsettled,
        )
        return await self._runtime.audit_log.find(
            self._runtime.actor(principal, person), wanted, limit
        )

    async def call_record(
        self, id: str, *, principal: str = LOCAL, person: str | None = None
    ) -> CallDetailRow:
        """One call in the record, with what became of its approval."""
        return await self._runtime.audit_log.get(self._runtime.actor(principal, person), id)

    async def settle(
        self, id: str, *, applied: bool, principal: str = LOCAL, person: str | None = None
    ) -> None:
        """Say what became of a write whose outcome is unknown."""
        from trunkline.calls.unknown_outcomes import settle

        await settle(
            self._runtime.store,
            self._runtime.policy,
            self._runtime.actor(principal, person),
            id,
            applied=applied,
        )

    async def export_calls(
        self,
        *,
        after: str | None = None,
        follow: bool = False,
        principal: str = LOCAL,
        person: str | None = None,
    ) -> AsyncGenerator[ExportedCallRow]:
        """The record, oldest first, or what came or changed `after` a row's `cursor`.

        With `follow`, it waits for more calls and never ends.
        """
        actor = self._runtime.actor(principal, person)
        async with aclosing(self._runtime.export.rows(actor, after, follow=follow)) as rows:
            async for row in rows:
                yield row

    async def approvals(
        self,
        *,
        principal: str = LOCAL,
        person: str | None = None,
        all: bool = False,
        standing: bool = False,
    ) -> list[ApprovalRow]:
        """The calls that wait for a person, newest first; with `all`, those decided too.

        With `standing`, the standing approvals that are in force instead.
        """
        actor, approvals = self._runtime.actor(principal, person), self._runtime.approvals
        found = approvals.standing(actor) if standing else approvals.newest(actor, pending=not all)
        return [approval.as_row() for approval in await found]

    async def approve(
        self,
        id: str,
        *,
        duration: timedelta | None = None,
        principal: str = LOCAL,
        person: str | None = None,
    ) -> ApprovalRow:
        """Let a waiting call run once, when it is made again.

        With a `duration`, its person may also call its tool for that long, with any arguments.
        """
        actor = self._runtime.actor(principal, person)
        return (await self._runtime.approvals.approve(actor, id, duration)).as_row()

    async def reject(
        self, id: str, *, reason: str = "", principal: str = LOCAL, person: str | None = None
    ) -> ApprovalRow:
        """Refuse a waiting call. The model is told the reason."""
        actor = self._runtime.actor(principal, person)
        return (await self._runtime.approvals.reject(actor, id, reason)).as_row()

    async def withdraw(
        self, id: str, *, principal: str = LOCAL, person: str | None = None
    ) -> ApprovalRow:
        """Take back a request or a decision, such as a standing approval. It blocks nothing."""
        actor = self._runtime.actor(principal, person)
        return (await self._runtime.approvals.withdraw(actor, id)).as_row()

    async def pins(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> list[PinChangeRow]:
        """The tools whose definitions changed since they were accepted, each with a diff."""
        return await self._runtime.pins.changes(self._runtime.actor(principal, person))

    async def accept_pins(
        self, server: str, *, principal: str = LOCAL, person: str | None = None
    ) -> list[PinChangeRow]:
        """Accept a server's tools as they are now, and give those that had changed."""
        return await self._runtime.pins.accept(self._runtime.actor(principal, person), server)

    async def secrets(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> list[SecretRow]:
        """A row for each secret that the person has set, or that a server needs. No values."""
        actor = self._runtime.actor(principal, person)
        return await self._runtime.credentials.secrets_of(actor.person)

    async def set_secret(
        self, name: str, value: str, *, principal: str = LOCAL, person: str | None = None
    ) -> None:
        """Store the person's own value of `${{ secrets.NAME }}`, encrypted."""
        actor = self._runtime.actor(principal, person)
        await self._runtime.credentials.set_secret(actor.person, name, value)

    async def forget_secret(
        self, name: str, *, principal: str = LOCAL, person: str | None = None
    ) -> None:
        """Delete one of the person's secrets."""
        actor = self._runtime.actor(principal, person)
        await self._runtime.credentials.forget_secret(actor.person, name)

    async def forget_credentials(
        self, *, principal: str = LOCAL, person: str | None = None
    ) -> None:
        """Delete all the person's secrets and sign-ins."""
        await self._runtime.credentials.forget_all(self._runtime.actor(principal, person).person)

    async def servers(self, name: str | None = None, *, person: str = LOCAL) -> list[ServerRow]:
        """Start every server, or only the named one, and give a row for each: up or down, and why.

        One that needs a person's own credentials is tried with those of `person`.
        """
        from trunkline.runtime.health import check_server, check_servers

        catalog = await self._runtime.catalogs.of(person)
        if name is None:
            return await check_servers(catalog)
        report = await check_server(self._runtime.current_registry(), catalog, name)
        return [report.row] if report else []

    async def hook_error(self) -> str | None:
        """Why a hook cannot be loaded, if one cannot. Every call is then refused."""
        return await self._runtime.policy.hooks.find_error()

    async def warnings(self, name: str | None = None, *, person: str = LOCAL) -> list[str]:
        """Settings of the registry that have no effect, such as a glob that matches no tool."""
        from trunkline.runtime.warnings import find_server_warnings, find_warnings

        catalog = await self._runtime.catalogs.of(person)
        if name is None:
            return await find_warnings(self._runtime, catalog)
        return await find_server_warnings(self._runtime, catalog, name)

    def _actor(self, principal: str, person: str | None) -> Actor:
        """For what makes calls, whose rows name the client."""
        return self._runtime.actor(principal, person, self._client)
