"""The response to an MCP request over HTTP: one JSON message, or a stream of events."""

import asyncio
from collections import deque
from collections.abc import Sequence

from pydantic_core import to_json
from starlette.types import Receive, Send

from trunkline.protocol.messages import as_event, encode_answer
from trunkline_common.json_values import Json

Headers = Sequence[tuple[bytes, bytes]]

PING_SECONDS = 15
"""Proxies close a response that is silent for long."""
QUICK_SECONDS = 0.02
"""Most answers come sooner, and so need no task that watches for a disconnection."""
_MAX_UNSENT = 1000
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


async def send_json(send: Send, status: int, answer: Json | None, headers: Headers = ()) -> None:
    body = b"" if answer is None else encode_answer(answer)
    described = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": [*described, *headers]})
    await send({"type": "http.response.body", "body": body})


class McpResponse:
    """A response that becomes an event stream only if it must: to send more, or to stay open."""

    def __init__(self, receive: Receive, send: Send, stream_after: float) -> None:
        """With no message for `stream_after` seconds, the stream begins."""
        self._receive, self._send, self._stream_after = receive, send, stream_after
        self._unsent = deque[Json]()
        self._answer: Json | None = None
        self._status = 200
        self._is_closed = self._is_streaming = False
        self._wakeup: asyncio.Future[None] | None = None
        self._disconnection: asyncio.Task[None] | None = None

    def post(self, message: Json) -> bool:
        """If the client reads too slowly, its oldest notification is dropped. No question is."""
        if self._is_closed:
            return False
        if len(self._unsent) >= _MAX_UNSENT:
            oldest = next((one for one in self._unsent if "id" not in one), None)
            if oldest is None:
                return False
            self._unsent.remove(oldest)
        self._unsent.append(message)
        self._wake()
        return True

    def end(self, answer: Json | None = None, status: int = 200) -> None:
        """`status` counts only if the stream has not begun."""
        if not self._is_closed:
            self._answer, self._status, self._is_closed = answer, status, True
            self._wake()

    async def run(self) -> bool:
        """Send until the end. False if the client disconnected before it."""
        try:
            await self._wait(min(QUICK_SECONDS, self._stream_after))
            if not self._is_closed:
                self._disconnection = asyncio.create_task(self._wait_for_disconnection())
                self._disconnection.add_done_callback(self._wake)
                await self._wait(self._stream_after - QUICK_SECONDS)
            while not self._has_disconnected:
                if self._is_closed and not self._unsent:
                    await self._send_last()
                    return True
                await self._send_events()
                await self._wait(PING_SECONDS)
            return False
        finally:
            self._is_closed = True
            if self._disconnection:
                self._disconnection.cancel()

    @property
    def _has_disconnected(self) -> bool:
        return self._disconnection is not None and self._disconnection.done()

    async def _wait_for_disconnection(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _wait(self, seconds: float) -> None:
        if seconds <= 0 or self._unsent or self._is_closed or self._has_disconnected:
            return
        loop = asyncio.get_running_loop()
        self._wakeup, timer = loop.create_future(), loop.call_later(seconds, self._wake)
        try:
            await self._wakeup
        finally:
            timer.cancel()

    def _wake(self, _: object = None) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    async def _send_events(self) -> None:
        events = b"".join(as_event(to_json(one)) for one in self._unsent) or b": ping\n\n"
        self._unsent.clear()
        if not self._is_streaming:
            self._is_streaming = True
            headers = list(_STREAM_HEADERS)
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": events, "more_body": True})

    async def _send_last(self) -> None:
        if self._is_streaming:
            body = as_event(encode_answer(self._answer)) if self._answer else b""
            await self._send({"type": "http.response.body", "body": body})
        else:
            await send_json(self._send, self._status, self._answer)
