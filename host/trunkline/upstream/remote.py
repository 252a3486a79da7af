"""A server at a URL, and what its HTTP statuses say about a request's fate."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from trunkline.registry.schema import ServerSettings
from trunkline.upstream.faults import MAX_MESSAGE_BYTES, TOO_LARGE, Fault, Lost, NotSent, Rejected


@dataclass
class Exchange:
    """What HTTP said to one request. The SDK hides it, so a hook notes it here."""

    status: int = 0
    retry_after: float | None = None

    def fault(self, cause: BaseException | None) -> Fault | None:
        if cause is not None:
            reason = str(cause) or type(cause).__name__
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unsent and not 200 <= self.status < 300:
                return NotSent(f"it could not be reached ({reason})")
            return Lost(f"the connection broke ({reason})")
        if self.status in (401, 403):
            return Rejected(f"it refused the credentials (HTTP {self.status})")
        if self.status == 429:
            return NotSent("it is limiting requests (HTTP 429)", self.retry_after)
        if self.status >= 500 or self.status == 408:
            return Lost(f"it answered HTTP {self.status}", self.retry_after)
        return None


# The SDK posts each request in its sender's context.
exchange: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@asynccontextmanager
async def open_remote(
    settings: ServerSettings, name: str = "NAME"
) -> AsyncGenerator[tuple[Any, Any]]:
    async with (
        httpx2.AsyncClient(
            headers=settings.headers,
            verify=trust(),
            timeout=httpx2.Timeout(None, connect=10),  # a call keeps its own clock
            # Servers drop idle connections after 5 s or so. A write sent on one just as it
            # closes would have an unknown outcome, so we let go first.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={"response": [_observe]},
        ) as client,
        streamable_http_client(
            settings.url or "",
            http_client=client,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


@cache
def trust() -> ssl.SSLContext:
    """Loading the system's certificates takes tens of milliseconds: once, not once a server."""
    return httpx2.create_ssl_context()


async def _observe(response: httpx2.Response) -> None:
    if (current := exchange.get()) and response.request.method == "POST":
        current.status = response.status_code
        current.retry_after = _seconds_until(response.headers.get("retry-after"))
    if "event-stream" not in response.headers.get("content-type", ""):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Capped(response.stream)


def _seconds_until(retry_after: str | None) -> float | None:
    if retry_after is None:
        return None
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
