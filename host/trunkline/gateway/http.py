"""The gateway over HTTP, at /mcp."""

import asyncio
import time

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from trunkline.gateway.fast_path import FastCallPath
from trunkline.gateway.gateway import Gateway
from trunkline.sources.mcp.lines import MAX_MESSAGE_BYTES
from trunkline.web.authentication import GRANT, Grant

_IDLE_SECONDS = 1800


class McpEndpoint:
    """An ASGI app around the SDK's transport.

    The transport does not report the end of a session, so this class detects it.
    """

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._next_sweep = 0.0
        self._last_requests: dict[str, Scope] = {}
        """By session id. Each has the grant that the session now depends on."""
        self._deleting: set[asyncio.Task[None]] = set()
        self._transport = StreamableHTTPSessionManager(
            gateway.server,
            # `AccessMiddleware` has checked Host and Origin.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            stateless=gateway.is_replicated,
            session_idle_timeout=None if gateway.is_replicated else _IDLE_SECONDS,
            max_request_body_size=MAX_MESSAGE_BYTES,
        )
        self._fast_path = FastCallPath(gateway.server, self._transport.asgi_app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            async with self._transport.run():
                await send({"type": "lifespan.startup.complete"})
                await receive()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["path"].rstrip("/") != "/mcp":
            await PlainTextResponse("MCP is served at /mcp.", 404)(scope, receive, send)
        elif id_ := Headers(scope=scope).get("mcp-session-id"):
            await self._serve_in_session(id_, scope, receive, send)
        else:
            await self._fast_path(scope, receive, send)

    def review(self) -> None:
        """End the sessions whose access was revoked. A session outlives a JWT that is renewed."""
        for id_, scope in list(self._last_requests.items()):
            grant: Grant = scope[GRANT]
            if (loss := grant.access_loss()) and not loss.is_renewable:
                self._end_session(id_)
                self._deleting.add(task := asyncio.create_task(self._delete(id_, scope)))
                task.add_done_callback(self._deleting.discard)

    async def _delete(self, id_: str, scope: Scope) -> None:
        """The SDK ends a session only for a DELETE request of its user."""

        async def receive() -> Message:
            return {"type": "http.request"}

        async def send(_: Message) -> None:
            pass

        request = {**scope, "method": "DELETE", "headers": [(b"mcp-session-id", id_.encode())]}
        await self._transport.asgi_app(request, receive, send)

    def _end_session(self, id_: str | None) -> None:
        self._gateway.end_session(id_)
        self._last_requests.pop(id_ or "", None)

    async def _serve_in_session(self, id_: str, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_detect_delete(message: Message) -> None:
            if scope["method"] == "DELETE" and message.get("status") == 200:
                self._end_session(id_)
            await send(message)

        self._end_idle_sessions()
        session = self._gateway.sessions.get(id_)
        if session:
            session.open_requests += 1
            self._remember_request(id_, scope)
        try:
            await self._transport.asgi_app(scope, receive, send_and_detect_delete)
        finally:
            if session:
                session.open_requests -= 1
                session.last_seen = time.monotonic()
            else:  # this request may have begun the session
                self._remember_request(id_, scope)

    def _remember_request(self, id_: str, scope: Scope) -> None:
        session = self._gateway.sessions.get(id_)
        if session and session.who == scope[GRANT].who:
            self._last_requests[id_] = scope

    def _end_idle_sessions(self) -> None:
        if (now := time.monotonic()) > self._next_sweep:
            self._next_sweep = now + 60
            for id_, session in list(self._gateway.sessions.items()):
                if not session.open_requests and now - session.last_seen > _IDLE_SECONDS + 60:
                    self._end_session(id_)
