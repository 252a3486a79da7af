"""JSON-RPC over a pair of pipes, one message a line.

The SDK passes each message through several streams and tasks, which is half the cost of a relayed
call. This acts on a line in the callback that reads it.
"""

import asyncio
import logging
from collections.abc import Callable
from weakref import WeakSet

import anyio
from anyio.abc import TaskStatus
from pydantic_core import to_json

from trunkline.protocol.messages import (
    CANCELLED,
    RequestId,
    answer_to,
    encode_answer,
    find_request_id,
    notification,
)
from trunkline.sources.channel import PROGRESS
from trunkline.sources.mcp.lines import LineBuffer, parse_line
from trunkline.sources.mcp.open_requests import OpenRequests
from trunkline.sources.mcp.rpc_connection import InboundHandlers, RequestOptions
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.protocol.errors import INVALID_REQUEST, RpcError

log = logging.getLogger(__name__)

_UNREADABLE = 'A request must have "jsonrpc": "2.0", and at most 200 levels of nesting.'


class PipeConnection:
    """An `RpcConnection` on a pair of pipes, towards a server or a client."""

    def __init__(self, write: Callable[[bytes], bool], *, is_to_client: bool = False) -> None:
        """`write` returns False if the other end has closed, and so has not got the line.

        A line that is no message is refused if it is a client's. A server's may be its logging.
        """
        self._is_to_client = is_to_client
        self._write, self.lines, self.open_requests = write, LineBuffer(), OpenRequests()
        self._handlers: InboundHandlers | None = None
        self._early: list[bytes] = []
        self._serving: dict[RequestId, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._cancelled = WeakSet[asyncio.Task[None]]()
        """To cancel one again would end its wait for a write that was sent."""
        self._ended = asyncio.Event()

    def feed(self, data: bytes) -> None:
        if self._handlers is None:
            return self._early.append(data)
        for line in self.lines.feed(data):
            if message := parse_line(line):
                self._dispatch(self._handlers, message)
            elif self._is_to_client and (id_ := find_request_id(line)) is not None:
                self.post(RpcError(INVALID_REQUEST, _UNREADABLE).as_answer(id_))
        return self.end() if self.lines.overflowed else None

    def end(self) -> None:
        self._ended.set()
        self.open_requests.fail_all()

    async def run(
        self,
        handlers: InboundHandlers,
        *,
        task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        self._handlers = handlers
        self.feed(b"".join(self._early))
        task_status.started()
        try:
            await self._ended.wait()
        finally:
            self.end()
            for task in self._tasks.difference(self._cancelled):
                task.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def request(self, method: str, params: Json, options: RequestOptions) -> Json:
        return await self.open_requests.send(self.post, method, params, options)

    async def notify(self, method: str, revision: str | None) -> None:
        self.post(notification(method))

    def post(self, message: Json) -> bool:
        return self._write_line(to_json(message))

    def _write_line(self, text: bytes) -> bool:
        return not self._ended.is_set() and self._write(text + b"\n")

    def _dispatch(self, handlers: InboundHandlers, message: Json) -> None:
        method, id_, params = message.get("method"), message.get("id"), message.get("params")
        if not isinstance(method, str):
            self.open_requests.take_answer(message)
        elif not (params is None or is_object(params)):
            if id_ is not None:
                self.post(RpcError(INVALID_REQUEST, "params must be an object").as_answer(id_))
        elif isinstance(id_, str | int):
            if self._ended.is_set():  # it could not be answered, so it must not run
                return
            task = asyncio.create_task(self._serve(handlers, id_, method, as_object(params)))
            self._serving[id_] = task
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        else:
            try:
                self._take_notification(handlers, method, as_object(params))
            except Exception:
                log.exception("a notification could not be handled")

    def _take_notification(self, handlers: InboundHandlers, method: str, params: Json) -> None:
        if method == CANCELLED:
            which = params.get("requestId")
            if isinstance(which, str | int) and (task := self._serving.pop(which, None)):
                self._cancelled.add(task)
                task.cancel()
        elif method == PROGRESS:
            self.open_requests.take_progress(params)
        else:
            handlers.on_notification(method, params)

    async def _serve(
        self, handlers: InboundHandlers, id_: RequestId, method: str, params: Json
    ) -> None:
        try:
            answer = await answer_to(id_, handlers.on_request(id_, method, params))
            self._write_line(encode_answer(answer))
        finally:
            self._serving.pop(id_, None)
