"""The SDK's `Dispatcher` protocol over a pair of pipes, one message a line.

The SDK's dispatcher passes each message through several streams and tasks, which is half the cost
of a relayed call. This one acts on a line in the callback that reads it.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskStatus
from mcp import ConnectionClosedError, MCPError, types
from mcp.shared.dispatcher import CallOptions, OnNotify, OnNotifyIntercept, OnRequest, ProgressFnT
from mcp.shared.jsonrpc_dispatcher import (
    handler_exception_to_error_data,
    progress_token_from_params,
)
from mcp.shared.transport_context import TransportContext
from pydantic_core import to_json

from trunkline.sources.channel import PROGRESS
from trunkline.sources.errors import Lost, NotSent
from trunkline.sources.mcp.answers import with_finite_numbers
from trunkline.sources.mcp.lines import LineBuffer, parse_line
from trunkline_common.json_values import Json, as_object, is_object

log = logging.getLogger(__name__)

_CANCELLED = "notifications/cancelled"
_Params = Mapping[str, Any] | None
_TRANSPORT = TransportContext(kind="stdio", can_send_request=True)


class PipeDispatcher:
    """A JSON-RPC peer on a pair of pipes, towards a server or a client."""

    def __init__(self, write: Callable[[bytes], bool]) -> None:
        """`write` returns False if the other end has closed, and so has not got the line."""
        self._write, self.lines = write, LineBuffer()
        self._handlers: tuple[OnRequest, OnNotify, OnNotifyIntercept | None] | None = None
        self._early: list[bytes] = []
        self._pending: dict[str, tuple[asyncio.Future[Json], ProgressFnT | None]] = {}
        self._serving: dict[object, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._next_id = 0
        self._ended = asyncio.Event()

    def feed(self, data: bytes) -> None:
        if self._handlers is None:
            return self._early.append(data)
        for line in self.lines.feed(data):
            if message := parse_line(line):
                self._dispatch(message)
        return self.end() if self.lines.overflowed else None

    def end(self) -> None:
        self._ended.set()
        for answer, _ in self._pending.values():
            if not answer.done():
                answer.set_exception(
                    ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed")
                )

    async def run(
        self,
        on_request: OnRequest,
        on_notify: OnNotify,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        self._handlers = (on_request, on_notify, on_notify_intercept)
        self.feed(b"".join(self._early))
        task_status.started()
        try:
            await self._ended.wait()
        finally:
            self.end()
            for task in self._tasks:
                task.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def send_raw_request(
        self, method: str, params: _Params, opts: CallOptions | None = None
    ) -> Json:
        opts, sent = opts or {}, dict(params or {})
        self._next_id += 1
        id_, meta = opts.get("request_id") or self._next_id, sent.pop("_meta", None)
        if on_progress := opts.get("on_progress"):
            meta = as_object(meta) | {"progressToken": id_}
        if meta:
            sent["_meta"] = meta
        if not self.post({"id": id_, "method": method} | ({"params": sent} if sent else {})):
            raise NotSent("its input was closed")
        answer = asyncio.get_running_loop().create_future()
        self._pending[str(id_)] = (answer, on_progress)
        try:
            if seconds := opts.get("timeout"):
                return await asyncio.wait_for(answer, seconds)
            return await answer
        except TimeoutError:
            raise MCPError(types.REQUEST_TIMEOUT, f"Request {method!r} timed out") from None
        finally:
            del self._pending[str(id_)]
            if answer.cancelled() and opts.get("cancel_on_abandon", True):
                self.post({"method": _CANCELLED, "params": {"requestId": id_}})

    async def notify(self, method: str, params: _Params, opts: CallOptions | None = None) -> None:
        self.post({"method": method} | ({} if params is None else {"params": params}))

    def post(self, message: Json) -> bool:
        return not self._ended.is_set() and self._write(
            to_json({"jsonrpc": "2.0", **message}) + b"\n"
        )

    def _dispatch(self, message: Json) -> None:
        assert self._handlers
        on_request, on_notify, intercept = self._handlers
        method, id_, params = message.get("method"), message.get("id"), message.get("params")
        if not isinstance(method, str):
            self._resolve(message)
        elif not (params is None or is_object(params)):
            self._send_error(id_, MCPError(types.INVALID_REQUEST, "params must be an object"))
        elif isinstance(id_, str | int):
            request = PipeRequestContext(self, id_, progress_token_from_params(params))
            self._serving[id_] = self._spawn(self._serve(on_request, request, method, params))
        elif method == _CANCELLED:
            which = as_object(params).get("requestId")
            if isinstance(which, str | int) and (task := self._serving.pop(which, None)):
                task.cancel()
        elif method == PROGRESS:
            self._progressed(with_finite_numbers(as_object(params)))
        elif not (intercept and intercept(method, params)):
            self._spawn(
                _log_errors(on_notify(PipeRequestContext(self, None, None), method, params))
            )

    def _resolve(self, message: Json) -> None:
        answer, _ = self._pending.get(str(message.get("id")), (None, None))
        result, error = message.get("result"), as_object(message.get("error"))
        if answer is None or answer.done():
            return
        if is_object(result) and not message.get("error"):
            answer.set_result(result)
        elif not result and isinstance(error.get("code"), int):
            answer.set_exception(
                MCPError(
                    error["code"], str(error.get("message")), with_finite_numbers(error).get("data")
                )
            )
        elif message.keys() & {"result", "error"}:
            answer.set_exception(Lost("its answer was neither a result nor an error of JSON-RPC"))

    def _progressed(self, params: Json) -> None:
        _, on_progress = self._pending.get(str(params.get("progressToken")), (None, None))
        done, total, text = params.get("progress"), params.get("total"), params.get("message")
        if on_progress and isinstance(done, int | float):
            total = total if isinstance(total, int | float) else None
            self._spawn(
                _log_errors(on_progress(done, total, text if isinstance(text, str) else None))
            )

    async def _serve(
        self, handle: OnRequest, request: "PipeRequestContext", method: str, params: _Params
    ) -> None:
        try:
            self.post({"id": request.request_id, "result": await handle(request, method, params)})
        except Exception as error:
            self._send_error(request.request_id, error)
        finally:
            self._serving.pop(request.request_id, None)

    def _send_error(self, id_: object, error: Exception) -> None:
        data = handler_exception_to_error_data(error)
        if data is None:
            log.error("a request failed", exc_info=error)
            data = types.ErrorData(code=types.INTERNAL_ERROR, message="Internal server error")
        if id_ is not None:
            self.post({"id": id_, "error": data.model_dump(exclude_none=True)})

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


@dataclass
class PipeRequestContext:
    """The SDK's `DispatchContext` for a request that came on a pipe."""

    pipes: PipeDispatcher
    request_id: str | int | None
    progress_token: str | int | None
    transport: TransportContext = _TRANSPORT
    can_send_request: bool = True
    message_metadata: None = None

    @property
    def cancel_requested(self) -> anyio.Event:
        """Never set: a cancelled request's task is cancelled."""
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: _Params, opts: CallOptions | None = None
    ) -> Json:
        try:
            return await self.pipes.send_raw_request(method, params, opts)
        except NotSent:
            raise ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed") from None
        except Lost:
            raise MCPError(types.INVALID_PARAMS, "The client's answer is malformed.") from None

    async def notify(self, method: str, params: _Params, opts: CallOptions | None = None) -> None:
        await self.pipes.notify(method, params)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        if self.progress_token is not None:
            values = {"progress": progress, "total": total, "message": message}
            params = {key: value for key, value in values.items() if value is not None}
            await self.notify(PROGRESS, params | {"progressToken": self.progress_token})


async def _log_errors(work: Any) -> None:
    try:
        await work
    except Exception:
        log.exception("a notification could not be handled")
