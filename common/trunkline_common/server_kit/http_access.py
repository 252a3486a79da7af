"""The access checks that our MCP servers, the gateway and the console share on HTTP."""

import ipaddress
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.responses import JSONResponse, Response
from starlette.types import Scope

from trunkline_common.errors import Code, Failure

LOOPBACK_NAMES = frozenset({"127.0.0.1", "localhost", "[::1]"})
_PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"})

StoreCheck = Callable[[], Awaitable[bool]]
"""Returns whether the store can be reached."""


@dataclass(frozen=True)
class EarlyChecks:
    """What comes before authentication: the probes, and the refusal of a proxy without tokens."""

    is_store_up: StoreCheck | None
    proxy_message: str
    """Tells an operator how to set up tokens."""

    async def find_response(self, scope: Scope, *, needs_token: bool) -> Response | None:
        """The response to a request that goes no further. None for any other."""
        # A probe has no token, so it learns nothing but yes or no.
        if scope["path"] in ("/health", "/ready"):
            if scope["path"] == "/ready" and self.is_store_up and not await self.is_store_up():
                return JSONResponse({"status": "the store is down"}, 503)
            return JSONResponse({"status": "ok"})
        # Without tokens a caller is trusted for being on this machine, which a proxy would hide.
        if not needs_token and was_forwarded(scope):
            return error_response(403, self.proxy_message)
        return None


def unauthorized(message: str, challenge: str = "Bearer") -> Response:
    return error_response(401, message, {"WWW-Authenticate": challenge})


def was_forwarded(scope: Scope) -> bool:
    return any(name in _PROXY_HEADERS for name, _ in scope["headers"])


def bearer_token(authorization: str) -> str:
    """Return the token in an Authorization header, or an empty string."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def error_response(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    text = Failure(Code.PERMISSION_DENIED, message).as_text()
    return Response(text, status, headers, media_type="application/json")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def host_for_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host
