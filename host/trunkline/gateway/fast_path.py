"""A fast path for the most common HTTP request: a stateless tool call that wants only its result.

The SDK's transport sets up a stream and two task groups for each request, in case it sends
notifications. This leaves them out. Any unusual or invalid request goes to the SDK.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.runner import modern_on_request
from mcp.shared import inbound
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import handler_exception_to_error_data
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trunkline.web.revocable_response import RESPONSE
from trunkline_common.json_values import Json, as_object

_PING_SECONDS = 15
"""A longer call is answered as an event stream, with pings so that proxies do not close it."""
_WATCH_DISCONNECT_AFTER_SECONDS = 0.02
_TRANSPORT = TransportContext(kind="streamable-http", can_send_request=False)
_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


@dataclass
class _ResultOnlyContext:
    """The SDK's `DispatchContext`, for a request that gets nothing but its result."""

    request_id: str | int
    message_metadata: ServerMessageMetadata
    transport = _TRANSPORT
    can_send_request = False
    progress_token = None

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    async def send_raw_request(self, method: str, *_: object) -> Json:
        raise NoBackChannelError(method)

    async def notify(self, *_: object) -> None:
        """The request asked for no notifications."""

    progress = notify


class FastCallPath:
    """An ASGI app that answers simple tool calls, and passes all else to `fallback`."""

    def __init__(self, server: Server[Any], fallback: ASGIApp) -> None:
        self._server, self._fallback = server, fallback
        self._handle = modern_on_request(server, None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in scope["headers"]}
        if headers.get(inbound.MCP_METHOD_HEADER) != "tools/call" or scope["method"] != "POST":
            return await self._fallback(scope, receive, send)
        first = await receive()
        is_simple = len(headers) == len(scope["headers"]) and not first.get("more_body")
        if is_simple and (message := self._parse_simple_call(first.get("body", b""), headers)):
            return await self._respond(message, scope, receive, send)
        unread = [first]

        async def receive_from_start() -> Message:
            return unread.pop() if unread else await receive()

        return await self._fallback(scope, receive_from_start, send)

    def _parse_simple_call(self, body: bytes, headers: Mapping[str, str]) -> Json | None:
        accepted = headers.get("accept", "")
        if "application/json" not in accepted or "text/event-stream" not in accepted:
            return None
        if not headers.get("content-type", "").startswith("application/json"):
            return None
        try:
            message = as_object(from_json(body))
        except ValueError:
            return None
        params = as_object(message.get("params"))
        if message.get("jsonrpc") != "2.0" or type(message.get("id")) not in (int, str):
            return None
        if as_object(params.get("_meta")).keys() & {"progressToken", types.LOG_LEVEL_META_KEY}:
            return None
        classification = inbound.classify_inbound_request(message, headers=headers)
        if isinstance(classification, inbound.InboundLadderRejection):
            return None
        lookup, arguments = self._server.get_tool_input_schema, as_object(params.get("arguments"))
        schema = lookup(str(params.get("name"))) if lookup else None
        if schema and inbound.validate_mcp_param_headers(schema, arguments, headers):
            return None
        return message

    async def _respond(self, message: Json, scope: Scope, receive: Receive, send: Send) -> None:
        call = asyncio.create_task(self._run_call(message, Request(scope)))
        is_streaming, disconnect = False, None
        try:
            await asyncio.wait([call], timeout=_WATCH_DISCONNECT_AFTER_SECONDS)
            while not call.done():
                if disconnect is None:  # the body is read, so no other message can come
                    disconnect = asyncio.ensure_future(receive())
                either: list[asyncio.Future[Any]] = [call, disconnect]
                await asyncio.wait(either, timeout=_PING_SECONDS, return_when="FIRST_COMPLETED")
                if disconnect.done():
                    # If we ended the response ourselves, a write that was sent may finish.
                    if scope[RESPONSE].closing:
                        await asyncio.wait([call])
                    return
                if not call.done():
                    if not is_streaming:
                        is_streaming = True
                        await send(_response_start(200, _STREAM_HEADERS))
                    await send(
                        {"type": "http.response.body", "body": b": ping\n\n", "more_body": True}
                    )
        finally:
            call.cancel()
            if disconnect:
                disconnect.cancel()
        status, body = call.result()
        if is_streaming:
            body = b"event: message\ndata: %s\n\n" % body
        else:
            headers = [
                (b"content-type", b"application/json"),
                (b"content-length", b"%d" % len(body)),
            ]
            await send(_response_start(status, headers))
        await send({"type": "http.response.body", "body": body})

    async def _run_call(self, message: Json, request: Request) -> tuple[int, bytes]:
        head = {"jsonrpc": "2.0", "id": message["id"]}
        context = _ResultOnlyContext(message["id"], ServerMessageMetadata(request_context=request))
        try:
            result = await self._handle(cast(Any, context), "tools/call", message["params"])
        except Exception as error:
            data = handler_exception_to_error_data(error)
            if data is None:
                raise
            # A status other than 200 is for what is wrong with the request's envelope.
            is_about_the_call = isinstance(error, MCPError) and data.code in (
                types.INVALID_PARAMS,
                types.INVALID_REQUEST,
            )
            status = (
                200 if is_about_the_call else inbound.ERROR_CODE_HTTP_STATUS.get(data.code, 200)
            )
            return status, to_json(head | {"error": data.model_dump(exclude_none=True)})
        return 200, to_json(head | {"result": result})


def _response_start(status: int, headers: list[tuple[bytes, bytes]]) -> Message:
    return {"type": "http.response.start", "status": status, "headers": headers}
