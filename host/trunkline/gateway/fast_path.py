"""A short way for the commonest HTTP request: a stateless tool call that wants only its result.

The SDK's transport sets up a stream and two task groups for each request, in case it sends
notifications. This leaves them out. Any request that is not plainly in order goes to the SDK.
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
"""A longer call is answered as an event stream, with pings that keep proxies from cutting it."""
_WATCH_AFTER_SECONDS = 0.02
_TRANSPORT = TransportContext(kind="streamable-http", can_send_request=False)
_STREAM = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


@dataclass
class _Exchange:
    """The SDK's `DispatchContext`, with no way back but the result."""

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
        """The request asked for none."""

    progress = notify


class FastCallPath:
    def __init__(self, server: Server[Any], otherwise: ASGIApp) -> None:
        self._server, self._otherwise = server, otherwise
        self._handle = modern_on_request(server, None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in scope["headers"]}
        if headers.get(inbound.MCP_METHOD_HEADER) != "tools/call" or scope["method"] != "POST":
            return await self._otherwise(scope, receive, send)
        first = await receive()
        plain = len(headers) == len(scope["headers"]) and not first.get("more_body")
        if plain and (message := self._plain_call(first.get("body", b""), headers)):
            return await self._answer(message, scope, receive, send)
        unread = [first]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._otherwise(scope, again, send)

    def _plain_call(self, body: bytes, headers: Mapping[str, str]) -> Json | None:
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
        verdict = inbound.classify_inbound_request(message, headers=headers)
        if isinstance(verdict, inbound.InboundLadderRejection):
            return None
        lookup, arguments = self._server.get_tool_input_schema, as_object(params.get("arguments"))
        schema = lookup and lookup(str(params.get("name")))
        if schema and inbound.validate_mcp_param_headers(schema, arguments, headers):
            return None
        return message

    async def _answer(self, message: Json, scope: Scope, receive: Receive, send: Send) -> None:
        call = asyncio.create_task(self._reply(message, Request(scope)))
        streaming, left = False, None
        try:
            await asyncio.wait([call], timeout=_WATCH_AFTER_SECONDS)
            while not call.done():
                left = left or asyncio.ensure_future(receive())  # only a disconnect can come now
                either: list[asyncio.Future[Any]] = [call, left]
                await asyncio.wait(either, timeout=_PING_SECONDS, return_when="FIRST_COMPLETED")
                if left.done():
                    if scope[RESPONSE].ending:  # we hung up, and a write that was sent may go on
                        await asyncio.wait([call])
                    return
                if not call.done():
                    if not streaming:
                        streaming = True
                        await send(
                            {"type": "http.response.start", "status": 200, "headers": _STREAM}
                        )
                    await send(
                        {"type": "http.response.body", "body": b": ping\n\n", "more_body": True}
                    )
        finally:
            call.cancel()
            if left:
                left.cancel()
        status, body = call.result()
        if streaming:
            body = b"event: message\ndata: %s\n\n" % body
        else:
            headers = [
                (b"content-type", b"application/json"),
                (b"content-length", b"%d" % len(body)),
            ]
            await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _reply(self, message: Json, request: Request) -> tuple[int, bytes]:
        head = {"jsonrpc": "2.0", "id": message["id"]}
        exchange = _Exchange(message["id"], ServerMessageMetadata(request_context=request))
        try:
            result = await self._handle(cast(Any, exchange), "tools/call", message["params"])
        except Exception as error:
            data = handler_exception_to_error_data(error)
            if data is None:
                raise
            # A status other than 200 is for what is wrong with the request's envelope.
            ours = isinstance(error, MCPError) and data.code in (
                types.INVALID_PARAMS,
                types.INVALID_REQUEST,
            )
            status = 200 if ours else inbound.ERROR_CODE_HTTP_STATUS.get(data.code, 200)
            return status, to_json(head | {"error": data.model_dump(exclude_none=True)})
        return 200, to_json(head | {"result": result})
