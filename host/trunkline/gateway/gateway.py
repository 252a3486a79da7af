"""The MCP methods. They work on plain JSON, as one middleware of the SDK's low-level server."""

import logging
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.metadata import version
from typing import Any, cast

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult
from mcp.types.methods import validate_client_request
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from trunkline.calls.call import Call, Caller, checked_key
from trunkline.calls.resource_lists import PROMPTS, RESOURCES, TEMPLATES, ListKind
from trunkline.catalog.catalog import LIST_WAIT_SECONDS
from trunkline.gateway import questions, replicas, skills_extension
from trunkline.gateway.channels import Context, RequestChannel
from trunkline.gateway.pending_calls import InputRequiredChannel, PendingCalls
from trunkline.gateway.results import as_error, finished, tool_result
from trunkline.gateway.sessions import Session, passed_on
from trunkline.gateway.skills_extension import SkillsExtension
from trunkline.gateway.subscriptions import Subscriptions
from trunkline.gateway.tool_definitions import ToolDefinitions
from trunkline.guard.permissions import Actor
from trunkline.runtime.runtime import Runtime
from trunkline.sources.result import Result
from trunkline_common.errors import Failure, UsageError
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)

Method = Callable[[Context, RequestChannel], Coroutine[Any, Any, Json]]

KEY = "trunkline/key"
# Servers start after the client has been told this, and an edit may add any.
_CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_WITH_ROUNDS = ("tools/call", "prompts/get", "resources/read")


class Gateway:
    def __init__(self, runtime: Runtime, principal: str | None) -> None:
        """`principal` is the one client's, on stdio. Over HTTP, each request brings its own."""
        self._runtime, self._principal = runtime, principal
        self._skills_extension = SkillsExtension(runtime)
        self._definitions = ToolDefinitions()
        self._changes, self._parking = (
            Subscriptions(runtime.changes, runtime.resources),
            PendingCalls(),
        )
        self.sessions: dict[str | None, Session] = {}
        wish = runtime.policy.settings.gateway.replicated
        self.replicated = not principal and (runtime.store.shared if wish is None else wish)
        self._reported: dict[str, str | None] = {}
        self.server = Server[Any](
            "trunkline", version=version("trunkline"), get_tool_input_schema=self._input_schema
        )
        self.server.middleware[:] = [self._handle]
        self._methods: dict[str, Method] = {
            "server/discover": self._discover,
            "tools/list": self._list_tools,
            "tools/call": self._call,
            **{kind.method: partial(self._list, kind) for kind in (PROMPTS, RESOURCES, TEMPLATES)},
            **{kind.read_method: partial(self._read, kind) for kind in (PROMPTS, RESOURCES)},
            "completion/complete": self._complete,
            "logging/setLevel": self._set_level,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
            "subscriptions/listen": self._changes.listen,
            **dict.fromkeys(skills_extension.METHODS, self._skills),
        }

    def end_session(self, id_: str | None) -> None:
        if session := self.sessions.pop(id_, None):
            self._changes.part(session)

    async def close(self) -> None:
        for id_ in list(self.sessions):
            self.end_session(id_)
        await self._parking.close()

    async def _handle(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        principal: str = self._principal or cast(Any, ctx.request).scope["trunkline.principal"]
        modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        if ctx.method == "initialize":
            return as_object(await call_next(ctx)) | self._offer(principal)
        session = None if modern else self._session(ctx, principal)
        if ctx.method == "notifications/roots/list_changed":
            return await self._runtime.roots_changed(principal)
        method = self._methods.get(ctx.method)
        if method is None or ctx.request_id is None:
            return await call_next(ctx)
        try:
            validate_client_request(ctx.method, ctx.protocol_version, ctx.params)
        except KeyError:  # not a method of this era
            if ctx.method not in skills_extension.METHODS:
                return await call_next(ctx)
        if not modern and session is None:
            raise MCPError(types.INVALID_PARAMS, "Send initialize first.")
        channel = (
            RequestChannel(principal, ctx, session)
            if session
            else InputRequiredChannel(principal, ctx)
        )
        if self._principal and ctx.method != "server/discover":
            self._runtime.set_stdio_client(channel)
        try:
            if isinstance(channel, InputRequiredChannel) and ctx.method in _WITH_ROUNDS:
                result = await self._parking.serve(
                    channel, ctx, lambda: method(ctx, channel), self._parked_state(ctx)
                )
            else:
                result = await method(ctx, channel)
            await channel.outbox.flush()
        except Failure as failure:
            raise as_error(failure, ctx, modern=modern) from None
        except UsageError as error:
            raise MCPError(types.INVALID_REQUEST, str(error)) from None
        finally:
            channel.ctx = None
        return finished(result, ctx.method, self.server.server_info_stamp if modern else None)

    def _parked_state(self, ctx: Context) -> str | None:
        state = (ctx.params or {}).get("requestState")
        shared = self.replicated and ctx.method == "tools/call"
        return None if shared and str(state).startswith(replicas.PREFIX) else state

    def _session(self, ctx: Context, principal: str) -> Session | None:
        if self.replicated:  # its `initialize` may have gone to another replica
            return Session(principal, {}, ctx.session)
        id_ = None if self._principal else cast(Any, ctx.request).headers.get("mcp-session-id")
        if id_ not in self.sessions and (client := ctx.session.client_capabilities):
            declared = passed_on(client.model_dump(by_alias=True))
            self.sessions[id_] = Session(principal, declared, ctx.session)
            self._changes.greet(self.sessions[id_])
        return self.sessions.get(id_)

    def _offer(self, principal: str) -> Json:
        extensions = (
            {"extensions": skills_extension.EXTENSION} if self._runtime.skills.skills else {}
        )
        offer: Json = {"capabilities": _CAPABILITIES | extensions}
        instructions = self._runtime.exposure.instructions(self._runtime.actor(principal))
        return offer | {"instructions": instructions} if instructions else offer

    def _actor(self, channel: RequestChannel) -> Actor:
        return self._runtime.actor(channel.principal, channel.client_name)

    def _caller(self, channel: RequestChannel) -> Caller:
        try:
            key = checked_key(channel.meta.get(KEY))
        except UsageError as error:
            raise MCPError(types.INVALID_PARAMS, f"{KEY}: {error}") from None
        approve = repeat = None
        if channel.can_elicit:
            approve = questions.asker(channel, questions.approval)
            repeat = questions.asker(channel, questions.repetition)
        return Caller(
            self._actor(channel), key, approve, repeat, meta=channel.meta, channel=channel
        )

    def _report_down(self) -> None:
        """A client shows only that tools are missing. Its log of our stderr can say why."""
        for name, server in self._runtime.catalog.sources.items():
            if server.error and server.error != self._reported.get(name):
                log.warning(
                    "%s is down: %s. `trunkline doctor` says more.", name, server.error.rstrip(".")
                )
            self._reported[name] = server.error

    async def _discover(self, _: Context, channel: RequestChannel) -> Json:
        return self._offer(channel.principal) | {
            "supportedVersions": list(MODERN_PROTOCOL_VERSIONS)
        }

    async def _list_tools(self, ctx: Context, channel: RequestChannel) -> Json:
        _refuse_cursor(ctx)
        with self._runtime.changes.ignoring_first_listings():
            await self._runtime.catalog.discover(LIST_WAIT_SECONDS)
        exposure, actor = self._runtime.exposure, self._actor(channel)
        tools = await exposure.shown(actor, shortens=False, prepare_search=True)
        self._report_down()
        return {"tools": [self._definitions.of(tool, modern=not channel.session) for tool in tools]}

    def _input_schema(self, name: str) -> Json | None:
        tool = self._runtime.catalog.tools.get(name)
        return tool.input_schema if tool else None

    async def _run_call(self, params: Json, caller: Caller) -> Result:
        responses = params.get("inputResponses")
        call = Call(caller, params["name"], params.get("arguments"), input_responses=responses)
        result = await self._runtime.pipeline.run(call)
        self._runtime.resources.note_links(call, result)
        return result

    async def _call(self, ctx: Context, channel: RequestChannel) -> Json:
        params = dict(ctx.params or {})
        if (tool := self._runtime.catalog.tools.get(params["name"])) and tool.is_write:
            self._parking.abandon_twin(channel.principal, ctx)
        caller, run = self._caller(channel), self._run_call
        if self.replicated and channel.can_elicit:
            result = await replicas.call_in_rounds(params, caller, self._runtime.store, run)
        else:
            result = await run(params, caller)
        return (
            result if isinstance(result, dict) else tool_result(result, modern=not channel.session)
        )

    async def _list(self, kind: ListKind, ctx: Context, channel: RequestChannel) -> Json:
        _refuse_cursor(ctx)
        entries, who = (
            await self._runtime.resources.entries(kind, channel),
            self._actor(channel).principal,
        )
        if kind is PROMPTS:
            entries += self._skills_extension.prompts(who)
        elif kind is RESOURCES:
            entries += await self._skills_extension.resources(who)
        return {kind.key: entries}

    async def _skills(self, ctx: Context, channel: RequestChannel) -> Json:
        return await self._skills_extension.answer(
            ctx.method, dict(ctx.params or {}), self._actor(channel).principal
        )

    async def _read(self, kind: ListKind, ctx: Context, channel: RequestChannel) -> Json:
        params, caller = dict(ctx.params or {}), self._caller(channel)
        if of_a_skill := await self._skills_extension.read(params, caller):
            return of_a_skill
        result = await self._runtime.resources.read(kind, params, caller, channel)
        if result.error:
            raise result.error
        return result.raw

    async def _complete(self, ctx: Context, channel: RequestChannel) -> Json:
        return await self._runtime.resources.complete(dict(ctx.params or {}), channel)

    async def _set_level(self, ctx: Context, channel: RequestChannel) -> Json:
        assert channel.session and ctx.params
        channel.session.log_level = ctx.params["level"]
        return {}

    async def _subscribe(self, ctx: Context, channel: RequestChannel) -> Json:
        assert channel.session and ctx.params
        if self.replicated:
            raise MCPError(types.METHOD_NOT_FOUND, "Replicas keep no sessions to send updates in.")
        await self._changes.subscribe(channel.session, channel, ctx.params["uri"])
        return {}

    async def _unsubscribe(self, ctx: Context, channel: RequestChannel) -> Json:
        assert channel.session and ctx.params
        if watch := channel.session.watches.pop(ctx.params["uri"], None):
            watch.cancel()
        return {}


def _refuse_cursor(ctx: Context) -> None:
    """Lists come whole, because many clients read only the first page."""
    if (ctx.params or {}).get("cursor"):
        raise MCPError(types.INVALID_PARAMS, "This cursor did not come from this gateway.")
