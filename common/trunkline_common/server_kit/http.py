"""One of our MCP servers over streamable HTTP, with authentication and health probes."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline_common.errors import Failure, UsageError
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.http_access import (
    LOOPBACK_NAMES,
    EarlyChecks,
    bearer_token,
    host_for_url,
    is_loopback,
    unauthorized,
)
from trunkline_common.server_kit.http_server import print_mcp_address, run_app
from trunkline_common.server_kit.tokens import TokenFile

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.transport_security import TransportSecuritySettings

MAX_REQUEST_BYTES = 32 * 1024 * 1024
_PROBE_SECONDS = 5


Ping = Callable[[], None]
"""A blocking check that raises a `Failure` while the server's store is unavailable."""


def serve_http(
    server: "MCPServer[Any]",
    host: str,
    port: int,
    tokens: TokenFile | None,
    ping: Ping | None = None,
) -> None:
    app = http_app(server, host, tokens, ping)
    run_app(app, host, port, partial(print_mcp_address, server.name))


def http_app(
    server: "MCPServer[Any]", host: str, tokens: TokenFile | None, ping: Ping | None = None
) -> ASGIApp:
    if tokens is None and not is_loopback(host):
        raise UsageError(f"Other machines can reach {host!r}, so it needs --tokens FILE.")
    # With no sessions, any replica can answer any request, and a restart loses nothing.
    app = server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        transport_security=_transport_security(host),
    )
    return _AuthMiddleware(app, tokens, ping)


class _AuthMiddleware:
    """Answers the health probes, and passes other requests on with their `Caller` as `user`."""

    def __init__(self, app: ASGIApp, tokens: TokenFile | None, ping: Ping | None) -> None:
        self._app, self._tokens = app, tokens
        self._early_checks = EarlyChecks(
            partial(_is_store_up, ping) if ping else None,
            "Behind a proxy, this server needs --tokens FILE.",
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        needs_token = self._tokens is not None
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif response := await self._early_checks.find_response(scope, needs_token=needs_token):
            await response(scope, receive, send)
        elif caller := await self._find_caller(scope):
            await self._app({**scope, "user": caller}, receive, send)
        else:
            message = "Send a token from this server's token file as 'Authorization: Bearer TOKEN'."
            await unauthorized(message)(scope, receive, send)

    async def _find_caller(self, scope: Scope) -> Caller | None:
        if self._tokens is None:
            return LOCAL
        token = bearer_token(Headers(scope=scope).get("authorization", ""))
        return await asyncio.to_thread(self._tokens.find_caller, token) if token else None


async def _is_store_up(ping: Ping) -> bool:
    try:
        with anyio.fail_after(_PROBE_SECONDS):
            await anyio.to_thread.run_sync(ping, abandon_on_cancel=True)
    except (Failure, TimeoutError):
        return False
    return True


def _transport_security(host: str) -> "TransportSecuritySettings":
    from mcp.server.transport_security import TransportSecuritySettings

    names = set(LOOPBACK_NAMES)
    if is_loopback(host):
        names.add(host_for_url(host))
    hosts = [name + port for name in names for port in ("", ":*")]
    return TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{name}" for name in hosts],
        # On other addresses we do not know our host names. There the token prevents DNS rebinding.
        validate_host=is_loopback(host),
    )
