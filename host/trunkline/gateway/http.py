"""The gateway at /mcp."""

import time

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from trunkline.gateway.express import Express
from trunkline.gateway.gateway import Gateway
from trunkline.upstream.faults import MAX_MESSAGE_BYTES

_IDLE_SECONDS = 1800


class Endpoint:
    """The SDK's transport. It does not say when a session ends, so that is watched for here."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._next_sweep = 0.0
        self._transport = StreamableHTTPSessionManager(
            gateway.server,
            # The door has checked Host and Origin.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            stateless=gateway.replicated,
            session_idle_timeout=None if gateway.replicated else _IDLE_SECONDS,
            max_request_body_size=MAX_MESSAGE_BYTES,
        )
        self._express = Express(gateway.server, self._transport.asgi_app)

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
            await self._in_session(id_, scope, receive, send)
        else:
            await self._express(scope, receive, send)

    async def _in_session(self, id_: str, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_notice(message: Message) -> None:
            if scope["method"] == "DELETE" and message.get("status") == 200:
                self._gateway.end_session(id_)
            await send(message)

        self._sweep()
        session = self._gateway.sessions.get(id_)
        if session:
            session.open_requests += 1
        try:
            await self._transport.asgi_app(scope, receive, send_and_notice)
        finally:
            if session:
                session.open_requests -= 1
                session.last_seen = time.monotonic()

    def _sweep(self) -> None:
        if (now := time.monotonic()) > self._next_sweep:
            self._next_sweep = now + 60
            for id_, session in list(self._gateway.sessions.items()):
                if not session.open_requests and now - session.last_seen > _IDLE_SECONDS + 60:
                    self._gateway.end_session(id_)
