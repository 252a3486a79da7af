"""An HTTP response that the gateway can end while the app is still writing it."""

import asyncio

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from trunkline.protocol.messages import as_event
from trunkline_common.json_values import Json

RESPONSE = "trunkline.response"
"""The key of the ASGI scope that holds an admitted request's `RevocableResponse`."""


class RevocableResponse:
    """A wrapper of `send`. Once it is ended, the app sees a client that has disconnected."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._start: Message | None = None
        self._is_complete = False
        self.has_handler = False
        """An MCP handler took the request, so only it knows the outcome of the call."""
        self.closing: asyncio.Task[None] | None = None
        """Set once it is ended: the task that sends the last bytes."""

    async def send(self, message: Message) -> None:
        if self.closing:
            return
        if message["type"] == "http.response.start":
            self._start = message
        elif not message.get("more_body"):
            self._is_complete = True
        await self._send(message)

    def end(self, fallback: Response, last_event: bytes = b"") -> None:
        """Close the event stream. If nothing was sent yet, answer with `fallback`."""
        if self.closing or self._is_complete:
            return
        if self._start is None:
            self.closing = asyncio.create_task(fallback(self._scope, self._receive, self._send))
        elif any(value.startswith(b"text/event-stream") for _, value in self._start["headers"]):
            self.closing = asyncio.create_task(self._close_stream(last_event))

    def end_with_message(self, message: Json) -> None:
        """The status is 200, because a client that gets 401 sends its request again."""
        body = to_json(message)
        self.end(Response(body, media_type="application/json"), as_event(body))

    async def _close_stream(self, last_event: bytes) -> None:
        await self._send({"type": "http.response.body", "body": last_event})
