"""Serving over streamable HTTP, with authentication and health probes."""

import asyncio
import ipaddress
import socket
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.tokens import TokenFile

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.transport_security import TransportSecuritySettings

MAX_REQUEST_BYTES = 32 * 1024 * 1024
LOOPBACK_NAMES = frozenset({"127.0.0.1", "localhost", "[::1]"})
_SHUTDOWN_SECONDS = 5
_BUSY_SECONDS = 22
_DRAIN_SECONDS = 3
_PROBE_SECONDS = 5
_PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"})


Ping = Callable[[], None]
"""A blocking check that raises a `Failure` while the server's store is unavailable."""


def serve_http(
    server: "MCPServer[Any]",
    host: str,
    port: int,
    tokens: TokenFile | None,
    ping: Ping | None = None,
) -> None:
    config = uvicorn.Config(
        http_app(server, host, tokens, ping),
        log_config=None,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    with _listen(server.name, host, port) as listener:
        uvicorn.Server(config).run([listener])


async def serve_app(
    app: ASGIApp, name: str, host: str, port: int, busy: Callable[[], bool] = bool
) -> None:
    """Serve in the running event loop until cancelled.

    After that it accepts no new connection. Open requests get a few seconds to finish, and longer
    while `busy` returns True.
    """
    config = uvicorn.Config(
        app,
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="on",
        ws="none",
        timeout_graceful_shutdown=_BUSY_SECONDS + _DRAIN_SECONDS + 1,
    )
    server = _EmbeddedServer(config)
    with _listen(name, host, port) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            with anyio.CancelScope(shield=True):
                with anyio.move_on_after(_BUSY_SECONDS):
                    while busy() and not serving.done():
                        await asyncio.wait([serving], timeout=0.1)
                await asyncio.wait([serving], timeout=_DRAIN_SECONDS)
                server.abort_connections()  # a stream of notifications never ends by itself
                await asyncio.wait([serving], timeout=_SHUTDOWN_SECONDS - _DRAIN_SECONDS)
                serving.cancel()


class _EmbeddedServer(uvicorn.Server):
    """A uvicorn server that leaves signals and the process's exit to the main program."""

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await super().startup(sockets)
        except SystemExit:
            raise TrunklineError("The HTTP server could not start.") from None

    def abort_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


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
        self._app, self._tokens, self._ping = app, tokens, ping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["path"] == "/health":
            await JSONResponse({"status": "ok"})(scope, receive, send)
        elif scope["path"] == "/ready":
            await (await self._readiness())(scope, receive, send)
        elif isinstance(outcome := await self._authenticate(scope), Caller):
            await self._app({**scope, "user": outcome}, receive, send)
        else:
            await outcome(scope, receive, send)

    async def _readiness(self) -> Response:
        try:
            if self._ping:
                with anyio.fail_after(_PROBE_SECONDS):
                    await anyio.to_thread.run_sync(self._ping, abandon_on_cancel=True)
        except (Failure, TimeoutError):
            return JSONResponse({"status": "the store is away"}, 503)
        return JSONResponse({"status": "ok"})

    async def _authenticate(self, scope: Scope) -> Caller | Response:
        if self._tokens is None:
            if was_forwarded(scope):
                return error_response(403, "Behind a proxy, this server needs --tokens FILE.")
            return LOCAL
        token = bearer_token(Headers(scope=scope).get("authorization", ""))
        if token and (caller := await asyncio.to_thread(self._tokens.find_caller, token)):
            return caller
        message = "Send a token from this server's token file as 'Authorization: Bearer TOKEN'."
        return error_response(401, message, {"WWW-Authenticate": "Bearer"})


def was_forwarded(scope: Scope) -> bool:
    return any(name in _PROXY_HEADERS for name, _ in scope["headers"])


def bearer_token(authorization: str) -> str:
    """Return the token in an Authorization header, or an empty string."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def error_response(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    text = Failure(Code.PERMISSION_DENIED, message).as_text()
    return Response(text, status, headers, media_type="application/json")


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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def host_for_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listen(name: str, host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TrunklineError(f"Cannot listen on {host_for_url(host)}:{port}: {error}") from None
    # Connections inherit this. Without it each reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://{host_for_url(host)}:{listener.getsockname()[1]}/mcp"
    print(f"{name} is listening at {url}", file=sys.stderr)
    return listener
