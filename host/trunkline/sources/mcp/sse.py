"""The HTTP+SSE transport of revision 2024-11-05, and falling back to it.

The SDK's client for it drops the cause of a failed POST, which says whether a write may have run.
"""

import logging
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Self, cast

import anyio
import httpx2
from mcp import MCPError, types
from mcp.shared.message import SessionMessage

from trunkline.sources.errors import (
    CannotStart,
    CredentialsRejected,
    DeliveryError,
    NotSent,
    SessionExpired,
)
from trunkline.sources.mcp.exchange import OVER_SSE, HttpExchange, current_exchange
from trunkline.sources.mcp.line_reader import LineReader
from trunkline.sources.mcp.lines import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_MAX_REDIRECTS = 5
_FALLBACK_SECONDS = 10
_NOTICE_SECONDS = 10


class SseTransport:
    """The HTTP+SSE transport: messages come on one long GET, and each of ours is a POST."""

    def __init__(self, client: httpx2.AsyncClient, url: str) -> None:
        self.reader = LineReader(self._read)
        self._client, self._url = client, url
        self._stream: httpx2.Response | None = None
        self._events: AsyncGenerator[httpx2.ServerSentEvent] | None = None
        self._endpoint: httpx2.URL | None = None

    async def connect(self) -> None:
        try:
            stream = self._stream = await self._request("GET", self._url, "text/event-stream")
            if not stream.is_success:
                delivery_error = HttpExchange(stream.status_code).delivery_error(None)
                raise delivery_error or CannotStart(f"it answered HTTP {stream.status_code}")
            events = aiter(httpx2.EventSource(stream, MAX_MESSAGE_BYTES))
            self._events = cast(AsyncGenerator[httpx2.ServerSentEvent], events)
            async for event in self._events:
                if event.event == "endpoint":
                    endpoint = stream.url.join(event.data.strip())
                    if not _same_origin(endpoint, stream.url):
                        raise CredentialsRejected("it wants its messages sent to another origin")
                    self._endpoint = endpoint
                    return
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            why = str(error) or type(error).__name__
            raise CannotStart(f"its event stream could not be opened ({why})") from None
        raise CannotStart("its event stream ended before it named an endpoint")

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        body = message.model_dump_json(by_alias=True, exclude_unset=True).encode()
        if not isinstance(message, types.JSONRPCRequest):
            # Nobody waits for it, and its status must not be taken for that of a request.
            token = current_exchange.set(None)
            try:
                with anyio.move_on_after(_NOTICE_SECONDS):
                    await self._post(body)
            except (DeliveryError, MCPError) as error:
                log.debug("a notification or an answer was not delivered: %s", error)
            finally:
                current_exchange.reset(token)
        elif (
            message.method == "server/discover"
        ):  # newer than this transport; some servers fail on it
            raise MCPError(types.METHOD_NOT_FOUND, "HTTP+SSE has no server/discover.")
        else:
            await self._post(body)

    async def aclose(self) -> None:
        self._endpoint = None
        with anyio.move_on_after(1, shield=True):
            if self._events:
                await self._events.aclose()
            if self._stream:
                await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._endpoint = None

    async def _read(self) -> bytes:
        assert self._events
        with suppress(httpx2.HTTPError):
            async for event in self._events:
                if event.event == "message":
                    return event.data.replace("\n", " ").encode() + b"\n"
        self._endpoint = None
        raise anyio.EndOfStream

    async def _post(self, body: bytes) -> None:
        if self._endpoint is None:
            raise SessionExpired("its event stream had ended")
        try:
            response = await self._request("POST", self._endpoint, "*/*", body)
        except httpx2.HTTPError as error:
            raise HttpExchange().delivery_error(error) or error from None
        try:
            with suppress(httpx2.HTTPError):  # only the status matters
                await response.aread()
        finally:
            await response.aclose()
        if response.is_success:
            return
        status = response.status_code
        if status in (404, 410):
            raise SessionExpired("it no longer knows our session")
        if status in (301, 302, 303):  # it may follow the work, so only the stream can tell
            return
        if HttpExchange(status).delivery_error(
            None
        ):  # the connection works it out from the exchange, and stays up
            raise MCPError(types.INTERNAL_ERROR, f"it answered HTTP {status}")
        raise NotSent(f"it did not take the message (HTTP {status})")

    async def _request(
        self, method: str, url: httpx2.URL | str, accept: str, body: bytes | None = None
    ) -> httpx2.Response:
        headers = {"Accept": accept} | ({"Content-Type": "application/json"} if body else {})
        request = self._client.build_request(
            method, url, content=body, headers=headers, extensions={OVER_SSE: True}
        )
        response = await self._client.send(request, stream=True)
        for _ in range(_MAX_REDIRECTS):
            onward = response.next_request
            if not onward or onward.method != method or not _same_origin(onward.url, request.url):
                break
            await response.aclose()
            response = await self._client.send(onward, stream=True)
        return response


class FallbackTransport:
    """Streamable HTTP, which switches to HTTP+SSE if the server refuses `initialize`."""

    def __init__(self, streams: tuple[Any, Any], sse: SseTransport) -> None:
        self._reader, self._writer = streams
        self._sse = sse
        self._handshake: tuple[types.JSONRPCRequest, HttpExchange] | None = None

    @property
    def last_context(self) -> object:
        """The dispatcher handles a message in the context of the request that it came with."""
        return getattr(self._reader, "last_context", None)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        if isinstance(message, types.JSONRPCRequest) and message.method == "initialize":
            self._handshake = message, current_exchange.get() or HttpExchange()
        await self._writer.send(item)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage | Exception:
        item: SessionMessage | Exception = await anext(self._reader)
        if self._handshake is None or isinstance(item, Exception):
            return item
        (request, http), answer = self._handshake, item.message
        if not isinstance(answer, types.JSONRPCError) or answer.id != request.id:
            return item
        self._handshake = None
        is_newer = answer.error.code == types.UNSUPPORTED_PROTOCOL_VERSION
        if is_newer or http.status not in (400, 404, 405):
            return item
        try:
            with anyio.fail_after(_FALLBACK_SECONDS):
                await self._sse.connect()
                await self._sse.send(SessionMessage(request))
        except (DeliveryError, MCPError, TimeoutError) as error:
            why = str(error) or "it did not answer"
            message = f"{answer.error.message} (HTTP {http.status}). Over HTTP+SSE, {why}"
            answer.error.message = message
            return item
        self._reader, self._writer = self._sse.reader, self._sse
        return await anext(self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Each transport is closed by whoever opened it."""


def _same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)
