"""The gateway over HTTP, at /mcp: MCP's Streamable HTTP transport, for all revisions.

The SDK's transport sets up several streams and task groups for each request, which takes longer
than the rest of a call.
"""

import asyncio

from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.gateway import Gateway
from trunkline.gateway.http_requests import (
    EVENT_STREAM,
    HttpRefusal,
    check_accepts,
    check_stateless_request,
    read_headers,
    read_message,
)
from trunkline.gateway.http_response import PING_SECONDS, QUICK_SECONDS, McpResponse, send_json
from trunkline.gateway.http_sessions import NO_SESSION_ID, HttpSession, HttpSessions
from trunkline.gateway.methods import check_stateless_revision
from trunkline.gateway.sessions import GatewaySession
from trunkline.protocol.messages import CANCELLED, PostMessage, answer_to
from trunkline.web.admitted_request import AdmittedRequest
from trunkline.web.authentication import GRANT
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol import errors
from trunkline_common.protocol.errors import RpcError
from trunkline_common.protocol.revisions import SESSION_REVISIONS

_SESSION_HEADER, _REVISION_HEADER = "mcp-session-id", "mcp-protocol-version"
_ERRORS_OF_THE_METHOD = (errors.PARSE_ERROR, errors.INVALID_REQUEST, errors.INVALID_PARAMS)
"""From the gateway, these are about the call and not about the message, so their status is 200."""


class McpEndpoint:
    """An ASGI app that turns HTTP requests into requests to the gateway.

    It must be inside `AccessMiddleware`, which checks Host, Origin and the token.
    """

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, HttpSessions(gateway.end_session)
        self._running: dict[asyncio.Task[None], ClientRequest] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._run_lifespan(receive, send)
        if scope["path"].rstrip("/") != "/mcp":
            return await PlainTextResponse("MCP is served at /mcp.", 404)(scope, receive, send)
        try:
            await self._serve(scope, receive, send)
        except HttpRefusal as refusal:
            await send_json(send, refusal.status, refusal.answer)
        return None

    def review(self) -> None:
        """End the sessions that are idle, or whose access was revoked."""
        self._sessions.end_those_over()

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await send({"type": "lifespan.shutdown.complete"})

    async def close(self) -> None:
        for request in self._running.values():
            request.stop()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, verb = read_headers(scope), scope["method"]
        is_stateless = headers.get(_REVISION_HEADER) not in (None, *SESSION_REVISIONS)
        has_sessions = not is_stateless and not self._gateway.is_replicated
        allowed = ("GET", "POST", "DELETE") if has_sessions else ("POST",)
        if verb not in allowed:
            answer = RpcError(errors.INVALID_REQUEST, "Method Not Allowed").as_answer(None)
            await send_json(send, 405, answer, [(b"allow", ", ".join(allowed).encode())])
        elif is_stateless:
            await self._post_stateless(scope, headers, receive, send)
        elif not has_sessions:
            await self._post_to_replica(scope, headers, receive, send)
        elif verb == "POST" and _SESSION_HEADER not in headers:
            await self._begin_session(scope, await read_message(headers, receive), send)
        else:
            await self._serve_in_session(scope, headers, receive, send)

    async def _post_stateless(
        self, scope: Scope, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        message = await read_message(headers, receive)
        try:
            if not _is_request(message):
                check_stateless_revision(headers[_REVISION_HEADER])
                return await send_json(send, 202, None)
            check_stateless_request(message, scope, headers, self._gateway.find_header_schema)
        except RpcError as error:
            raise HttpRefusal(400, error, message.get("id")) from None
        # The status of an error must come first, so the stream begins as late as it can.
        response = McpResponse(receive, send, PING_SECONDS)
        request = self._start(message, scope, None, response)
        if not await response.run():
            request.cancel()
        return None

    async def _post_to_replica(
        self, scope: Scope, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        """The client's `initialize` may have gone to another replica, so it gets no session id."""
        message = await read_message(headers, receive)
        if not _is_request(message):
            return await send_json(send, 202, None)
        session = GatewaySession(
            scope[GRANT].who, _drop, is_initialized=True, client_name=headers.get("user-agent")
        )
        response = McpResponse(receive, send, QUICK_SECONDS)
        request = self._start(message, scope, session, response)
        if not await response.run():
            request.cancel()
        return None

    async def _begin_session(self, scope: Scope, message: Json, send: Send) -> None:
        if not _is_request(message) or message["method"] != "initialize":
            raise HttpRefusal(400, NO_SESSION_ID, message.get("id"))
        session = HttpSession(scope[GRANT])
        request = _client_request(message, scope, session.state, _drop)
        answer = await answer_to(request.id, self._gateway.handle(request))
        if "error" in answer:
            return await send_json(send, 200, answer)
        self._sessions.add(session)
        return await send_json(send, 200, answer, [(_SESSION_HEADER.encode(), session.id.encode())])

    async def _serve_in_session(
        self, scope: Scope, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        message = await read_message(headers, receive) if scope["method"] == "POST" else None
        session = self._sessions.find(headers.get(_SESSION_HEADER), scope[GRANT])
        with session.in_use():
            if message and _is_request(message):
                # Some clients send nothing more until a response has begun.
                response = McpResponse(receive, send, QUICK_SECONDS)
                session.track(self._start(message, scope, session.state, response))
                await response.run()  # in a session, a disconnection cancels nothing
            elif message:
                self._take_message(session, message)
                await send_json(send, 202, None)
            elif scope["method"] == "GET":
                await _stream_to(session, headers, receive, send)
            else:
                self._sessions.end(session)
                await send_json(send, 200, None)

    def _take_message(self, session: HttpSession, message: Json) -> None:
        if "method" not in message:
            session.state.questions.take_answer(message)
        elif message["method"] == CANCELLED:
            session.cancel(as_object(message.get("params")).get("requestId"))
        else:
            self._gateway.take_notification(session.state, message["method"])

    def _start(
        self, message: Json, scope: Scope, session: GatewaySession | None, response: McpResponse
    ) -> ClientRequest:
        request = _client_request(message, scope, session, response.post)

        async def answer() -> None:
            answer = await answer_to(request.id, self._gateway.handle(request))
            response.end(answer, 200 if session else _stateless_status(answer))

        def on_done(task: asyncio.Task[None]) -> None:
            del self._running[task]
            if task.cancelled():
                error = RpcError(errors.REQUEST_CANCELLED, "Request cancelled")
                response.end(error.as_answer(request.id))

        request.task = asyncio.create_task(answer())
        request.task.add_done_callback(on_done)
        self._running[request.task] = request
        return request


async def _stream_to(
    session: HttpSession, headers: dict[str, str], receive: Receive, send: Send
) -> None:
    check_accepts(headers, EVENT_STREAM)
    if session.stream:
        raise HttpRefusal(409, "This session has an open stream already.")
    session.stream = McpResponse(receive, send, stream_after=0)
    try:
        await session.stream.run()
    finally:
        session.stream = None


def _client_request(
    message: Json, scope: Scope, session: GatewaySession | None, post: PostMessage
) -> ClientRequest:
    params = as_object(message.get("params"))
    http = AdmittedRequest(scope)
    return ClientRequest(
        message["id"], message["method"], params, http.grant.who, session, post, http
    )


def _is_request(message: Json) -> bool:
    return "id" in message and "method" in message


def _stateless_status(answer: Json) -> int:
    code = answer["error"]["code"] if "error" in answer else None
    if code is None or code in _ERRORS_OF_THE_METHOD:
        return 200
    return ERROR_CODE_HTTP_STATUS.get(code, 200)


def _drop(_: Json) -> bool:
    return False
