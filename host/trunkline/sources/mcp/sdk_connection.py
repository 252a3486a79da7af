"""The SDK's dispatcher as an `RpcConnection`, for a server at a URL."""

from collections.abc import Mapping
from typing import Any

from anyio.abc import TaskStatus
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions, DispatchContext
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from trunkline.protocol.messages import CANCELLED
from trunkline.sources.channel import NOTICES, PROGRESS
from trunkline.sources.mcp.rpc_connection import InboundHandlers, RequestOptions
from trunkline_common.json_values import Json
from trunkline_common.protocol.errors import ConnectionEnded, RpcError, UnknownSession
from trunkline_common.protocol.revisions import STATELESS_REVISIONS

_Params = Mapping[str, Any] | None


class SdkConnection:
    """An `RpcConnection` on the streams of one of the SDK's transports."""

    def __init__(self, reader: Any, writer: Any) -> None:
        self._dispatcher = JSONRPCDispatcher[Any](reader, writer)

    async def run(self, handlers: InboundHandlers, *, task_status: TaskStatus[None]) -> None:
        async def on_request(ctx: DispatchContext[Any], method: str, params: _Params) -> Json:
            assert ctx.request_id is not None
            try:
                return await handlers.on_request(ctx.request_id, method, dict(params or {}))
            except RpcError as error:
                raise MCPError(error.code, error.message, error.data) from None

        def take_at_once(method: str, params: _Params) -> bool:
            if method not in (*NOTICES, CANCELLED, PROGRESS):
                handlers.on_notification(method, dict(params or {}))
            return method not in NOTICES

        async def take_notice(_: object, method: str, params: _Params) -> None:
            """It runs in the context of the request on whose stream it came, which shows whose."""
            handlers.on_notification(method, dict(params or {}))

        await self._dispatcher.run(on_request, take_notice, take_at_once, task_status=task_status)

    async def request(self, method: str, params: Json, options: RequestOptions) -> Json:
        try:
            message = await self._dispatcher.send_raw_request(
                method, params, _call_options(method, params, options)
            )
        except MCPError as error:
            raise _as_rpc_error(error) from error.__cause__
        # The SDK keeps each connection's last message, which may be large, until the next comes.
        result = dict(message)
        message.clear()
        return result

    async def notify(self, method: str, revision: str | None) -> None:
        await self._dispatcher.notify(method, None, {"headers": _headers(method, {}, revision)})


def _call_options(method: str, params: Json, options: RequestOptions) -> CallOptions:
    converted: CallOptions = {
        "headers": _headers(method, params, options.get("revision")) | options.get("headers", {}),
        "cancel_on_abandon": options.get("cancel_on_abandon", True),
    }
    if "request_id" in options:
        converted["request_id"] = options["request_id"]
    if on_progress := options.get("on_progress"):

        async def report(progress: float, total: float | None, message: str | None) -> None:
            on_progress(progress, total, message)

        converted["on_progress"] = report
    return converted


def _headers(method: str, params: Json, revision: str | None) -> dict[str, str]:
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: revision} if revision else {}
    if revision in STATELESS_REVISIONS:
        headers[inbound.MCP_METHOD_HEADER] = method
        if key := inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
    return headers


def _as_rpc_error(error: MCPError) -> RpcError:
    kind = RpcError
    if isinstance(error, SessionNotFoundError):
        kind = UnknownSession
    elif isinstance(error, ConnectionClosedError):
        kind = ConnectionEnded
    return kind(error.code, error.message, error.data)
