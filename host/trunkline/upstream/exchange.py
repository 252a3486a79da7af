"""What a server's HTTP statuses say about a request's fate."""

from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from trunkline.upstream.faults import MAX_MESSAGE_BYTES, TOO_LARGE, Fault, Lost, NotSent, Rejected


@dataclass
class Exchange:
    """What HTTP said to one request. The SDK hides it, so a hook notes it here."""

    status: int = 0
    retry_after: float | None = None
    offers_oauth: bool = False

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    def fault(self, cause: BaseException | None) -> Fault | None:
        if cause is not None:
            reason = str(cause) or type(cause).__name__
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unsent and not self.accepted:
                return NotSent(f"it could not be reached ({reason})")
            return Lost(f"the connection broke ({reason})")
        if self.status in (401, 403):
            hint = "; it offers sign-in, see `oauth: true`" if self.offers_oauth else ""
            return Rejected(f"it refused the credentials (HTTP {self.status}){hint}")
        if self.status == 429:
            return NotSent("it is limiting requests (HTTP 429)", self.retry_after)
        if self.status >= 500 or self.status == 408:
            return Lost(f"it answered HTTP {self.status}", self.retry_after)
        return None


# The SDK posts each request in its sender's context.
exchange: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


async def observe(response: httpx2.Response) -> None:
    if (current := exchange.get()) and response.request.method == "POST":
        current.status = response.status_code
        current.retry_after = _seconds_until(response.headers.get("retry-after"))
        current.offers_oauth = "resource_metadata" in response.headers.get("www-authenticate", "")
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
