"""A server over streamable HTTP: who gets in, and from where."""

import ipaddress
import socket
import sys
from typing import Any

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.serving.caller import LOCAL, Caller
from trunkline_common.serving.tokens import Tokens

MAX_REQUEST_BYTES = 32 * 1024 * 1024
_SHUTDOWN_SECONDS = 5
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def serve_http(server: MCPServer[Any], host: str, port: int, tokens: Tokens | None) -> None:
    config = uvicorn.Config(
        http_app(server, host, tokens),
        log_config=None,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    with _listen(host, port) as listener:
        url = f"http://{_in_url(host)}:{listener.getsockname()[1]}/mcp"
        print(f"{server.name} is listening at {url}", file=sys.stderr)
        uvicorn.Server(config).run([listener])


def http_app(server: MCPServer[Any], host: str, tokens: Tokens | None) -> ASGIApp:
    if tokens is None and not _is_loopback(host):
        raise UsageError(f"Other machines can reach {host!r}, so it needs --tokens FILE.")
    # With no sessions, any replica can answer any request, and a restart loses nothing.
    app = server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        transport_security=_security(host),
    )
    return _Door(app, tokens)


class _Door:
    """Answers /health. Any other request gets in only with a caller, who becomes its `user`."""

    def __init__(self, app: ASGIApp, tokens: Tokens | None) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["path"] == "/health":
            await JSONResponse({"status": "ok"})(scope, receive, send)
        elif isinstance(admitted := self._admit(Headers(scope=scope)), Caller):
            await self._app({**scope, "user": admitted}, receive, send)
        else:
            await admitted(scope, receive, send)

    def _admit(self, headers: Headers) -> Caller | Response:
        if self._tokens is None:
            if any(name in headers for name in _PROXY_HEADERS):
                return _refusal(403, "Behind a proxy, this server needs --tokens FILE.")
            return LOCAL
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (caller := self._tokens.caller(token.strip())):
            return caller
        message = "Send a token from this server's token file as 'Authorization: Bearer TOKEN'."
        return _refusal(401, message, {"WWW-Authenticate": "Bearer"})


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    text = Failure(Code.PERMISSION_DENIED, message).as_text()
    return Response(text, status, headers, media_type="application/json")


def _security(host: str) -> TransportSecuritySettings:
    names = {"127.0.0.1", "localhost", "[::1]"}
    if _is_loopback(host):
        names.add(_in_url(host))
    hosts = [name + port for name in names for port in ("", ":*")]
    return TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{name}" for name in hosts],
        # Beyond loopback we cannot know our own names; there the token stops a rebound page.
        validate_host=_is_loopback(host),
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TrunklineError(f"Cannot listen on {_in_url(host)}:{port}: {error}") from None
    # Connections inherit this. Without it each reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
