"""The MCP methods, for any transport. They work on plain JSON."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from trunkline.calls.call import Call, Caller, checked_key
from trunkline.calls.resource_lists import PROMPTS, RESOURCES, TEMPLATES, ListKind
from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.catalog import LIST_WAIT_SECONDS
from trunkline.catalog.personal_catalog import PersonalCatalog
from trunkline.catalog.tool import Tool
from trunkline.gateway import questions, replicas, skills_extension
from trunkline.gateway.channels import RequestChannel
from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.methods import check_request
from trunkline.gateway.pending_calls import InputRequiredChannel, PendingCalls
from trunkline.gateway.results import (
    finalize_result,
    flag_if_it_breaks_schema,
    to_protocol_error,
    tool_result_for_client,
)
from trunkline.gateway.revocation import Revocations
from trunkline.gateway.sessions import GatewaySession, relayable_capabilities
from trunkline.gateway.skills_extension import SkillsExtension
from trunkline.gateway.subscriptions import Subscriptions
from trunkline.gateway.tool_definitions import ToolDefinitions
from trunkline.gateway.unmatched_globs import UnmatchedGlobs
from trunkline.guard.permissions import Actor, Identity
from trunkline.runtime.runtime import Runtime
from trunkline.sources.mcp.connection import HOST_INFO
from trunkline.sources.mcp.sign_in_tool import can_open_links
from trunkline.sources.refusals import SIGN_IN_DETAIL
from trunkline.sources.result import Result
from trunkline_common.errors import Failure, UsageError
from trunkline_common.json_values import Json
from trunkline_common.protocol.errors import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    RpcError,
)
from trunkline_common.protocol.revisions import (
    LATEST_SESSION_REVISION,
    SESSION_REVISIONS,
    STATELESS_REVISIONS,
)

log = logging.getLogger(__name__)

_MethodHandler = Callable[[ClientRequest, RequestChannel], Coroutine[Any, Any, Json]]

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
_METHODS_WITH_NO_SERVER = ("initialize", "ping", "server/discover")


class Gateway:
    """The MCP server that clients see. It turns their requests into calls on the runtime."""

    def __init__(self, runtime: Runtime, on_stdio: Identity | None, *, is_replicated: bool) -> None:
        """`on_stdio` is the one client there. Over HTTP, each request names its own caller.

        A gateway that `is_replicated` keeps no state that a client's next request would need.
        """
        self._runtime, self._on_stdio, self.is_replicated = runtime, on_stdio, is_replicated
        self._catalogs, self._exposure = runtime.catalogs, runtime.exposure
        self._changes = runtime.changes
        self._skills_extension = SkillsExtension(runtime.skill_resources)
        self._definitions = ToolDefinitions()
        self._subscriptions = Subscriptions(runtime.changes, lambda: runtime.resources)
        self._pending_calls = PendingCalls()
        self._revocations = Revocations(runtime, on_stdio.principal if on_stdio else None)
        self._notices: set[asyncio.Task[None]] = set()
        self._logged_errors: dict[str, str | None] = {}
        self.unmatched_globs = UnmatchedGlobs(runtime)
        self._methods: dict[str, _MethodHandler] = {
            "initialize": self._initialize,
            "ping": self._ping,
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

    @cached_property
    def _replicated_questions(self) -> replicas.ReplicatedQuestions:
        """Like all that makes calls, it is built on first use: the first list must not wait."""
        return replicas.ReplicatedQuestions(self._runtime.approvals, self._runtime.pipeline)

    async def handle(self, request: ClientRequest) -> Json:
        """The result of a request. Raises `RpcError`."""
        return await self._revocations.run(request, self._dispatch)

    def take_notification(self, session: GatewaySession, method: str) -> None:
        if self._revocations.stdio_access_loss():
            return
        self._follow(session)
        if method == "notifications/roots/list_changed":
            task = asyncio.create_task(self._runtime.roots_changed(session.who.person))
            self._notices.add(task)
            task.add_done_callback(self._notices.discard)

    def find_header_schema(self, name: str) -> Json | None:
        """The tool's schema, if it may mark arguments to be repeated in HTTP headers."""
        tool = self._catalogs.shared.tools.get(name)
        return tool.input_schema if tool and tool.marks_headers else None

    def review(self) -> None:
        """Stop each request, pending call and subscription that is no longer allowed."""
        self._revocations.review()
        if self._revocations.stdio_access_loss():
            for session in self._subscriptions.sessions:
                session.cancel_watches()  # the session stays, because its principal may come back

    def end_session(self, session: GatewaySession) -> None:
        self._subscriptions.remove_session(session)

    async def close(self) -> None:
        for session in self._subscriptions.sessions:
            self.end_session(session)
        for task in self._notices:
            task.cancel()
        await self._pending_calls.close()

    def _follow(self, session: GatewaySession) -> None:
        """From a session's first message after `initialize`, it is told of changed lists."""
        if session.is_initialized and not self.is_replicated:
            self._subscriptions.add_session(session)

    async def _dispatch(self, request: ClientRequest) -> Json:
        check_request(request)
        method, session = self._methods[request.method], request.session
        if session:
            self._follow(session)
        channel = RequestChannel(request) if session else InputRequiredChannel(request)
        if self._on_stdio and request.method not in _METHODS_WITH_NO_SERVER:
            self._runtime.set_stdio_client(channel)
        try:
            if (
                isinstance(channel, InputRequiredChannel)
                and request.method in _METHODS_THAT_MAY_ASK
            ):
                result = await self._pending_calls.serve(
                    channel, request, lambda: method(request, channel), self._pending_state(request)
                )
            else:
                result = await method(request, channel)
        except Failure as failure:
            raise to_protocol_error(failure, request) from None
        except UsageError as error:
            raise RpcError(INVALID_REQUEST, str(error)) from None
        finally:
            channel.request = None
        return finalize_result(result, request.method, None if session else HOST_INFO)

    def _pending_state(self, request: ClientRequest) -> str | None:
        """The `requestState`, if it names a call that waits in this process."""
        state = request.params.get("requestState")
        is_in_store = self.is_replicated and request.method == "tools/call"
        return None if is_in_store and str(state).startswith(replicas.STATE_PREFIX) else state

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
            raise RpcError(INVALID_PARAMS, f"{_CALLER_KEY}: {error}") from None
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

    async def _initialize(self, request: ClientRequest, channel: RequestChannel) -> Json:
        session, params = request.session, request.params
        assert session
        session.capabilities = relayable_capabilities(params["capabilities"])
        session.client_name, session.is_initialized = params["clientInfo"]["name"], True
        asked = params["protocolVersion"]
        return self._describe_server(self._actor(channel)) | {
            "protocolVersion": asked if asked in SESSION_REVISIONS else LATEST_SESSION_REVISION,
            "serverInfo": HOST_INFO,
        }

    async def _ping(self, *_: object) -> Json:
        return {}

    async def _discover(self, _: ClientRequest, channel: RequestChannel) -> Json:
        return self._describe_server(self._actor(channel)) | {
            "supportedVersions": list(STATELESS_REVISIONS)
        }

    async def _list_tools(self, request: ClientRequest, channel: RequestChannel) -> Json:
        _refuse_cursor(request)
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

    async def _run_call(self, params: Json, caller: Caller) -> Result:
        responses = params.get("inputResponses")
        if self._is_code(params["name"]):
            caller = replace(caller, shorten=True)
        call = Call(caller, params["name"], params.get("arguments"), input_responses=responses)
        return await self._runtime.pipeline.run(call)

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

    async def _call_tool(self, request: ClientRequest, channel: RequestChannel) -> Json:
        params = request.params
        tool = self._known_tool(params["name"], channel)
        if (tool and tool.is_write) or self._is_code(params["name"]):
            self._pending_calls.cancel_identical(channel, request)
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

    async def _list(self, kind: ListKind, request: ClientRequest, channel: RequestChannel) -> Json:
        _refuse_cursor(request)
        return {
            kind.key: await self._runtime.resource_reader.entries(
                kind, self._actor(channel), channel
            )
        }

    async def _handle_skills_method(self, request: ClientRequest, channel: RequestChannel) -> Json:
        return await self._skills_extension.handle(
            request.method, request.params, self._actor(channel).principal
        )

    async def _read(self, kind: ListKind, request: ClientRequest, channel: RequestChannel) -> Json:
        result = await self._runtime.resource_reader.read(
            kind, request.params, self._caller(channel)
        )
        if result.error:
            raise result.error
        return result.raw

    async def _complete(self, request: ClientRequest, channel: RequestChannel) -> Json:
        return await self._runtime.resources.complete(request.params, channel)

    async def _set_level(self, request: ClientRequest, channel: RequestChannel) -> Json:
        assert channel.session
        channel.session.log_level = request.params["level"]
        return {}

    async def _subscribe(self, request: ClientRequest, channel: RequestChannel) -> Json:
        assert channel.session
        if self.is_replicated:
            raise RpcError(METHOD_NOT_FOUND, "A replicated gateway has no sessions for updates.")
        await self._subscriptions.subscribe(channel.session, channel, request.params["uri"])
        return {}

    async def _unsubscribe(self, request: ClientRequest, channel: RequestChannel) -> Json:
        assert channel.session
        if watch := channel.session.watches.pop(request.params["uri"], None):
            watch.cancel()
        return {}


def _refuse_cursor(request: ClientRequest) -> None:
    """Lists have only one page, because many clients read only the first."""
    if request.params.get("cursor"):
        raise RpcError(INVALID_PARAMS, "This cursor did not come from this gateway.")
