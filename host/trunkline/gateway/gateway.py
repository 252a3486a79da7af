"""The MCP methods. They work on plain JSON, as one middleware of the SDK's low-level server."""

import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, cast

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerMiddleware
from mcp.types.methods import validate_client_request
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from trunkline.calls.call import Call, Caller, checked_key
from trunkline.calls.resource_lists import PROMPTS, RESOURCES, TEMPLATES, ListKind
from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.catalog import LIST_WAIT_SECONDS
from trunkline.catalog.personal_catalog import PersonalCatalog
from trunkline.catalog.tool import Tool
from trunkline.gateway import questions, replicas, skills_extension
from trunkline.gateway.channels import HandlerContext, RequestChannel
from trunkline.gateway.pending_calls import InputRequiredChannel, PendingCalls
from trunkline.gateway.results import (
    finalize_result,
    flag_if_it_breaks_schema,
    to_protocol_error,
    tool_result_for_client,
)
from trunkline.gateway.sessions import GatewaySession, relayable_capabilities
from trunkline.gateway.skills_extension import SkillsExtension
from trunkline.gateway.subscriptions import Subscriptions
from trunkline.gateway.tool_definitions import ToolDefinitions
from trunkline.gateway.unmatched_globs import UnmatchedGlobs
from trunkline.guard.permissions import Actor, Identity
from trunkline.runtime.runtime import Runtime
from trunkline.sources.mcp.sign_in_tool import can_open_links
from trunkline.sources.refusals import SIGN_IN_DETAIL
from trunkline.sources.result import Result
from trunkline.web.authentication import GRANT
from trunkline_common.errors import Failure, UsageError
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)

_MethodHandler = Callable[[HandlerContext, RequestChannel], Coroutine[Any, Any, Json]]

_CALLER_KEY = "trunkline/key"
# All are declared, because servers start after the client has read this, and edits add more.
_CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_METHODS_THAT_MAY_ASK = ("tools/call", "prompts/get", "resources/read")


class Gateway:
    """The MCP server that clients see. It turns their requests into calls on the runtime."""

    def __init__(self, runtime: Runtime, on_stdio: Identity | None, *, is_replicated: bool) -> None:
        """`on_stdio` is the one client there. Over HTTP, each request names its own caller.

        A gateway that `is_replicated` keeps no state that a client's next request would need.
        """
        self._runtime, self._on_stdio, self.is_replicated = runtime, on_stdio, is_replicated
        self._catalogs, self._exposure = runtime.catalogs, runtime.exposure
        self._pipeline, self._resources = runtime.pipeline, runtime.resources
        self._changes, self._resource_reader = runtime.changes, runtime.resource_reader
        self._skills_extension = SkillsExtension(runtime.skill_resources)
        self._definitions = ToolDefinitions()
        self._subscriptions = Subscriptions(runtime.changes, runtime.resources)
        self._pending_calls = PendingCalls()
        self._replicated_questions = replicas.ReplicatedQuestions(
            runtime.approvals, runtime.pipeline
        )
        self.sessions: dict[str | None, GatewaySession] = {}
        """By session id. The session on stdio has the id None."""
        self._logged_errors: dict[str, str | None] = {}
        self.unmatched_globs = UnmatchedGlobs(runtime)
        self.server = Server[Any](
            "trunkline", version=version("trunkline"), get_tool_input_schema=self._input_schema
        )
        self.server.middleware[:] = [self._handle]
        self._methods: dict[str, _MethodHandler] = {
            "server/discover": self._discover,
            "tools/list": self._list_tools,
            "tools/call": self._call_tool,
            **{kind.method: partial(self._list, kind) for kind in (PROMPTS, RESOURCES, TEMPLATES)},
            **{kind.read_method: partial(self._read, kind) for kind in (PROMPTS, RESOURCES)},
            "completion/complete": self._complete,
            "logging/setLevel": self._set_level,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
            "subscriptions/listen": self._subscriptions.listen,
            **dict.fromkeys(skills_extension.METHODS, self._handle_skills_method),
        }

    def add_middleware(self, middleware: ServerMiddleware[Any]) -> None:
        """It runs before the gateway's own handling of each message."""
        self.server.middleware.insert(0, middleware)

    def end_session(self, id_: str | None) -> None:
        if session := self.sessions.pop(id_, None):
            self._subscriptions.remove_session(session)

    async def close(self) -> None:
        for id_ in list(self.sessions):
            self.end_session(id_)
        await self._pending_calls.close()

    async def _handle(self, ctx: HandlerContext, call_next: CallNext) -> HandlerResult:
        who: Identity = self._on_stdio or cast(Any, ctx.request).scope[GRANT].who
        is_stateless = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        if ctx.method == "initialize":
            return as_object(await call_next(ctx)) | self._describe_server(
                self._runtime.actor(*who)
            )
        session = None if is_stateless else self._find_or_add_session(ctx, who)
        if ctx.method == "notifications/roots/list_changed":
            return await self._runtime.roots_changed(who.person)
        method = self._methods.get(ctx.method)
        if method is None or ctx.request_id is None:
            return await call_next(ctx)
        try:
            validate_client_request(ctx.method, ctx.protocol_version, ctx.params)
        except KeyError:  # not a method of this revision
            if ctx.method not in skills_extension.METHODS:
                return await call_next(ctx)
        if not is_stateless and session is None:
            raise MCPError(types.INVALID_PARAMS, "Send initialize first.")
        channel = RequestChannel(who, ctx, session) if session else InputRequiredChannel(who, ctx)
        if self._on_stdio and ctx.method != "server/discover":
            self._runtime.set_stdio_client(channel)
        try:
            if isinstance(channel, InputRequiredChannel) and ctx.method in _METHODS_THAT_MAY_ASK:
                result = await self._pending_calls.serve(
                    channel, ctx, lambda: method(ctx, channel), self._pending_state(ctx)
                )
            else:
                result = await method(ctx, channel)
            await channel.send_queue.flush()
        except Failure as failure:
            raise to_protocol_error(failure, ctx, is_stateless=is_stateless) from None
        except UsageError as error:
            raise MCPError(types.INVALID_REQUEST, str(error)) from None
        finally:
            channel.ctx = None
        return finalize_result(
            result, ctx.method, self.server.server_info_stamp if is_stateless else None
        )

    def _pending_state(self, ctx: HandlerContext) -> str | None:
        """The `requestState`, if it names a call that waits in this process."""
        state = (ctx.params or {}).get("requestState")
        is_in_store = self.is_replicated and ctx.method == "tools/call"
        return None if is_in_store and str(state).startswith(replicas.STATE_PREFIX) else state

    def _find_or_add_session(self, ctx: HandlerContext, who: Identity) -> GatewaySession | None:
        if self.is_replicated:  # its `initialize` may have gone to another replica
            user_agent = cast(Any, ctx.request).headers.get("user-agent")
            return GatewaySession(who, {}, ctx.session, user_agent=user_agent)
        id_ = None if self._on_stdio else cast(Any, ctx.request).headers.get("mcp-session-id")
        if id_ not in self.sessions and (client := ctx.session.client_capabilities):
            declared = relayable_capabilities(client.model_dump(by_alias=True))
            self.sessions[id_] = GatewaySession(who, declared, ctx.session)
            self._subscriptions.add_session(self.sessions[id_])
        return self.sessions.get(id_)

    def _describe_server(self, actor: Actor) -> Json:
        description: Json = {"capabilities": _CAPABILITIES | self._skills_extension.capabilities()}
        instructions = self._exposure.instructions(actor)
        return description | {"instructions": instructions} if instructions else description

    def _actor(self, channel: RequestChannel) -> Actor:
        return self._runtime.actor(channel.principal, channel.person, channel.client_name)

    def _caller(self, channel: RequestChannel) -> Caller:
        try:
            key = checked_key(channel.meta.get(_CALLER_KEY))
        except UsageError as error:
            raise MCPError(types.INVALID_PARAMS, f"{_CALLER_KEY}: {error}") from None
        approve = repeat = None
        if channel.can_elicit:
            approve = questions.make_approver(channel, questions.approval_form)
            repeat = questions.make_approver(channel, questions.repeat_form)
        return Caller(
            self._actor(channel), key, approve, repeat, meta=channel.meta, channel=channel
        )

    def _log_down_sources(self) -> None:
        """A client shows only that tools are missing. Its log of our stderr can say why."""
        for name, source in self._catalogs.shared.sources.items():
            error = source.start_error
            if error and error != self._logged_errors.get(name):
                log.warning(
                    "%s is down: %s. `trunkline doctor` says more.", name, error.rstrip(".")
                )
            self._logged_errors[name] = error

    async def _discover(self, _: HandlerContext, channel: RequestChannel) -> Json:
        return self._describe_server(self._actor(channel)) | {
            "supportedVersions": list(MODERN_PROTOCOL_VERSIONS)
        }

    async def _list_tools(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        _refuse_cursor(ctx)
        catalog = await self._catalogs.of(channel.person)
        with self._changes.ignoring_first_listings(catalog):
            await catalog.discover(LIST_WAIT_SECONDS, client_asks=True)
        await catalog.discover_for(channel, self._exposure.sources_of(self._actor(channel)))
        tools = await self._exposure.shown(
            self._actor(channel), shortens=False, prepare_search=True
        )
        self._log_down_sources()
        self.unmatched_globs.report()
        return {"tools": [self._definition(tool, channel) for tool in tools]}

    def _definition(self, tool: Tool, channel: RequestChannel) -> Json:
        policy = self._runtime.policy
        alters_results = policy.masks.masks_results or policy.hooks.are_set
        is_stateless = channel.session is None
        return self._definitions.get(tool, is_stateless=is_stateless, alters_results=alters_results)

    def _input_schema(self, name: str) -> Json | None:
        tool = self._catalogs.shared.tools.get(name)
        return tool.input_schema if tool else None

    async def _run_call(self, params: Json, caller: Caller) -> Result:
        responses = params.get("inputResponses")
        if self._is_code(params["name"]):
            caller = replace(caller, shorten=True)
        call = Call(caller, params["name"], params.get("arguments"), input_responses=responses)
        return await self._pipeline.run(call)

    def _is_code(self, name: str) -> bool:
        return name == RUN_CODE and name in self._catalogs.shared.builtins

    def _known_tool(self, name: str, channel: RequestChannel) -> Tool | None:
        return self._catalogs.known(channel.person).tools.get(name)

    async def _answer_call(self, params: Json, channel: RequestChannel) -> Result | Json:
        caller = self._caller(channel)
        if self.is_replicated and channel.can_elicit:
            return await self._replicated_questions.call(params, caller, self._run_call)
        return await self._run_call(params, caller)

    async def _sign_in(self, refusal: Failure | None, channel: RequestChannel) -> bool:
        """Whether the call lacked a sign-in, and the client has now made one."""
        server = refusal and refusal.details.get(SIGN_IN_DETAIL)
        if not (isinstance(server, str) and can_open_links(channel)):
            return False
        catalog = await self._catalogs.of(channel.person)
        if not isinstance(catalog, PersonalCatalog):
            return False
        tool = catalog.sign_in_to(server, self._actor(channel).may_use)
        return tool is not None and await tool.sign_in_client(channel)

    async def _call_tool(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        params = dict(ctx.params or {})
        tool = self._known_tool(params["name"], channel)
        if (tool and tool.is_write) or self._is_code(params["name"]):
            self._pending_calls.cancel_identical(channel, ctx)
        result = await self._answer_call(params, channel)
        try:
            if isinstance(result, Result) and await self._sign_in(result.error, channel):
                result = await self._answer_call(params, channel)
        except Failure as failure:
            result = Result.failed(failure)
        if isinstance(result, dict):  # a question for the client
            return result
        tool = self._known_tool(params["name"], channel)
        if tool and tool.is_write and "outputSchema" in self._definition(tool, channel):
            result = await flag_if_it_breaks_schema(tool, result)
        return tool_result_for_client(result, is_stateless=not channel.session)

    async def _list(self, kind: ListKind, ctx: HandlerContext, channel: RequestChannel) -> Json:
        _refuse_cursor(ctx)
        return {kind.key: await self._resource_reader.entries(kind, self._actor(channel), channel)}

    async def _handle_skills_method(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        return await self._skills_extension.handle(
            ctx.method, dict(ctx.params or {}), self._actor(channel).principal
        )

    async def _read(self, kind: ListKind, ctx: HandlerContext, channel: RequestChannel) -> Json:
        result = await self._resource_reader.read(
            kind, dict(ctx.params or {}), self._caller(channel)
        )
        if result.error:
            raise result.error
        return result.raw

    async def _complete(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        return await self._resources.complete(dict(ctx.params or {}), channel)

    async def _set_level(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        assert channel.session and ctx.params
        channel.session.log_level = ctx.params["level"]
        return {}

    async def _subscribe(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        assert channel.session and ctx.params
        if self.is_replicated:
            raise MCPError(
                types.METHOD_NOT_FOUND, "A replicated gateway has no sessions for updates."
            )
        await self._subscriptions.subscribe(channel.session, channel, ctx.params["uri"])
        return {}

    async def _unsubscribe(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        assert channel.session and ctx.params
        if watch := channel.session.watches.pop(ctx.params["uri"], None):
            watch.cancel()
        return {}


def _refuse_cursor(ctx: HandlerContext) -> None:
    """Lists have only one page, because many clients read only the first."""
    if (ctx.params or {}).get("cursor"):
        raise MCPError(types.INVALID_PARAMS, "This cursor did not come from this gateway.")
