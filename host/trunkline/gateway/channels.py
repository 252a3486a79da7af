"""Sending notifications and questions to a client, during one of the client's requests."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from pydantic import RootModel, ValidationError
from starlette.requests import Request

from trunkline.gateway.sessions import GatewaySession, make_notification, relayable_capabilities
from trunkline.guard.permissions import Identity
from trunkline.registry.time_limits import ANSWER_TIMEOUT_SECONDS
from trunkline.sources.channel import LOG_LEVELS, PROGRESS, QUESTIONS
from trunkline_common.json_values import Json, as_object
from trunkline_common.server_kit.http_access import is_loopback, was_forwarded

HandlerContext = ServerRequestContext[Any, Any]

_MAX_UNSENT = 1000
_IMPLIED_DETAILS = ("form",)
"""What a capability means when it is declared with no details."""


class SendQueue:
    """A queue that sends in order and never blocks. If it is full, the oldest is dropped."""

    def __init__(self) -> None:
        self._unsent = deque[Callable[[], Awaitable[None]]](maxlen=_MAX_UNSENT)
        self._sending: asyncio.Task[None] | None = None

    def put(self, send: Callable[[], Awaitable[None]]) -> None:
        self._unsent.append(send)
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())

    async def flush(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending])

    async def _send(self) -> None:
        try:
            while self._unsent:
                with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await self._unsent.popleft()()
        finally:
            self._sending = None


class RequestChannel:
    """The `ClientChannel` of one request. It sends each question as a request to the client.

    That needs a session. For a stateless client, see `InputRequiredChannel`.
    """

    def __init__(self, who: Identity, ctx: HandlerContext, session: GatewaySession | None) -> None:
        self.principal, self.person = who
        self.session, self.send_queue = session, SendQueue()
        self.ctx: HandlerContext | None = ctx
        """The open request, if there is one."""
        self.on_stdio, self.revoked = ctx.request is None, False
        self._scope = None if ctx.request is None else cast(Request, ctx.request).scope
        self.meta = as_object((ctx.params or {}).get("_meta"))
        declared = as_object(self.meta.get(types.CLIENT_CAPABILITIES_META_KEY))
        self.capabilities = session.capabilities if session else relayable_capabilities(declared)

    @property
    def is_local(self) -> bool:
        if (scope := self._scope) is None:
            return True
        return is_loopback((scope.get("client") or [""])[0]) and not was_forwarded(scope)

    @property
    def client_name(self) -> str | None:
        if self.session:
            return self.session.client_name
        name = as_object(self.meta.get(types.CLIENT_INFO_META_KEY)).get("name")
        return name if isinstance(name, str) else None

    @property
    def log_level(self) -> str | None:
        if self.session:
            return self.session.log_level or "info"
        level = self.meta.get(types.LOG_LEVEL_META_KEY)
        return level if level in LOG_LEVELS else None

    @property
    def can_elicit(self) -> bool:
        return "form" in self.capabilities.get("elicitation", {})

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        self.check_capabilities(questions)
        answers = await asyncio.gather(*map(self._ask, questions.values()))
        return dict(zip(questions, answers, strict=True))

    def revoke(self) -> None:
        """Send nothing more, because the client has lost access."""
        self.ctx, self.session, self.capabilities, self.revoked = None, None, {}, True

    def check_capabilities(self, questions: dict[str, Json]) -> None:
        missing: dict[str, Json] = {}
        for name, detail in map(_capability_for, questions.values()):
            if name not in self.capabilities:
                missing.setdefault(name, {})
            if detail and detail not in self.capabilities.get(name, _IMPLIED_DETAILS):
                missing.setdefault(name, {})[detail] = {}
        if missing:
            names = (".".join([name, *details]) for name, details in missing.items())
            message = f"it needs a client that supports {' and '.join(names)}"
            data = {"requiredCapabilities": missing}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, message, data)

    def notify(self, method: str, params: Json) -> None:
        if method == "notifications/message":
            level, minimum = params.get("level"), self.log_level
            if not minimum or level not in LOG_LEVELS[LOG_LEVELS.index(minimum) :]:
                return
        ctx, message = self.ctx, make_notification(method, params)
        if ctx and method == PROGRESS:
            self.send_queue.put(lambda: ctx.session.report_progress(**params))
        elif ctx:
            self.send_queue.put(lambda: ctx.session.send_notification(message, ctx.request_id))
        elif (session := self.session) and method != PROGRESS:
            self.send_queue.put(lambda: session.peer.send_notification(message))

    async def _ask(self, question: Json) -> Json:
        if self.session is None:
            raise MCPError(
                types.INTERNAL_ERROR, "The client cannot be asked: it has no open request."
            )
        params = as_object(question.get("params"))
        if params.get("mode") == "url":  # 2025-11-25 requires this, and the next revision has none
            params = {"elicitationId": secrets.token_hex(8)} | params
        request: Any = types.Request[Json | None, str](
            method=question["method"], params=params or None
        )
        peer, related = self.session.peer, None
        if self.ctx:
            peer, related = self.ctx.session, ServerMessageMetadata(self.ctx.request_id)
        try:
            answer = await peer.send_request(
                request, RootModel[Json], ANSWER_TIMEOUT_SECONDS, related
            )
        except ValidationError:
            raise MCPError(types.INVALID_PARAMS, "The client's answer is malformed.") from None
        return answer.root


def _capability_for(question: object) -> tuple[str, str | None]:
    """What a client must declare to be asked this, such as elicitation with the mode url."""
    name = QUESTIONS.get(str(as_object(question).get("method")))
    params = as_object(as_object(question).get("params"))
    if name is None:
        raise MCPError(types.INTERNAL_ERROR, "it asked for input of an unknown kind")
    if name == "elicitation":
        return name, str(params.get("mode") or "form")
    uses_tools = name == "sampling" and (params.get("tools") or params.get("toolChoice"))
    return name, "tools" if uses_tools else None
