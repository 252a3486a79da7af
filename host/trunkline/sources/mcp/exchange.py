"""What the HTTP status of a response says about whether the request ran."""

import re
from contextvars import ContextVar
from dataclasses import dataclass

from trunkline.sources.errors import (
    CredentialsRejected,
    DeliveryError,
    Forbidden,
    Lost,
    RateLimited,
    Unreachable,
)
from trunkline_common.protocol.errors import CONNECTION_CLOSED, PARSE_ERROR, RpcError

OVER_SSE = "trunkline.sse"
"""Marks the requests of HTTP+SSE, which stay on the server's origin but not at its URL."""

# By these statuses a server, or a proxy before it, says that it did not act on the request.
_REFUSALS = {400, 402, *range(404, 408), *range(410, 418), 421, 422, 426, 428, 431, 451}
_LOST_SESSION_STATUSES = {400, 410, 422, 500}
_ABOUT_A_SESSION = re.compile(r"session|initiali[sz]|Invalid request parameters$", re.IGNORECASE)
"""The last is what version 1 of the Python SDK answers before `initialize`."""


@dataclass
class HttpExchange:
    """The HTTP response to one request. The SDK hides it, so `ResponseHook` notes it here."""

    status: int = 0
    is_write: bool = False
    """The request may change something, so a redirect must not have it sent a second time."""
    is_tool_call: bool = False
    content_type: str = ""
    over_sse: bool = False
    retry_after: float | None = None
    offers_oauth: bool = False
    has_session_id: bool = False
    error_text: str = ""
    """The start of the body of an error status, unless it is a JSON-RPC message."""

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def proves_a_refusal(self) -> bool:
        return self.status in _REFUSALS or self.status in (401, 403)

    def blames_session(self, error: RpcError) -> bool:
        return _ABOUT_A_SESSION.search(f"{self.error_text} {error.message}") is not None

    def may_mean_a_lost_session(self, error: RpcError) -> bool:
        """MCP says that a server answers 404 for a session that it lacks. Many answer otherwise."""
        if error.__cause__ is not None or self.status in (0, 404, 429):
            return False
        if self.accepted:
            return self.blames_session(error) and self.proves_an_answer(error.code)
        return self.status in _LOST_SESSION_STATUSES or self.blames_session(error)

    def delivery_error(self, cause: BaseException | None) -> DeliveryError | None:
        """None if the request was accepted, or if its JSON-RPC error explains the refusal."""
        if cause is not None:
            import httpx2

            reason = str(cause) or type(cause).__name__
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unsent and not self.accepted:
                return Unreachable(f"it could not be reached ({reason})")
            return Lost(f"the connection broke ({reason})")
        if self.status in (401, 403):
            hint = "; it offers sign-in, see `oauth: true`" if self.offers_oauth else ""
            kind = CredentialsRejected if self.status == 401 else Forbidden
            return kind(f"it refused the credentials (HTTP {self.status}){hint}")
        if self.status == 429:
            return RateLimited("it is limiting requests (HTTP 429)", self.retry_after)
        if 300 <= self.status < 400:
            return Lost(f"it answered with a redirect (HTTP {self.status}); check its `url`")
        if self.status >= 400 and self.status not in _REFUSALS:
            return Lost(f"it answered HTTP {self.status}", self.retry_after)
        return None

    def proves_an_answer(self, code: int) -> bool:
        """Whether an error of this code can only be the server's own.

        The SDK makes up errors for answers that are missing or unreadable, with these codes.
        """
        if not self.accepted or self.over_sse:
            return True
        if self.status == 202 or code == PARSE_ERROR:
            return False
        if self.content_type.startswith("text/event-stream"):
            return code != CONNECTION_CLOSED
        return self.content_type.startswith("application/json")


# The SDK posts each request in its sender's context.
current_exchange: ContextVar[HttpExchange | None] = ContextVar("exchange", default=None)
