"""Listening on a port, and serving an ASGI app on it with uvicorn."""

import asyncio
import socket
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager

import anyio
import uvicorn
from starlette.types import ASGIApp

from trunkline_common.errors import TrunklineError
from trunkline_common.server_kit.http_access import host_for_url
from trunkline_common.server_kit.http_protocol import JoiningHttpProtocol

_SHUTDOWN_SECONDS = 5
_BUSY_SECONDS = 22
_DRAIN_SECONDS = 3

OnListening = Callable[[str], None]
"""Is given the origin, such as `http://127.0.0.1:8000`, as soon as the port is open."""


def print_mcp_address(name: str, origin: str) -> None:
    print(f"{name} is listening at {origin}/mcp", file=sys.stderr)


def run_app(app: ASGIApp, host: str, port: int, on_listening: OnListening) -> None:
    """Serve in a new event loop until a signal comes."""
    config = uvicorn.Config(
        app, log_config=None, ws="none", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    with _listen(host, port, on_listening) as listener:
        uvicorn.Server(config).run([listener])


async def serve_app(
    app: ASGIApp,
    host: str,
    port: int,
    on_listening: OnListening,
    is_busy: Callable[[], bool] = lambda: False,
) -> None:
    """Serve in the running event loop until cancelled.

    After that it accepts no new connection. Open requests get a few seconds to finish, and longer
    while `is_busy` returns True.
    """
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=JoiningHttpProtocol,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="on",
        ws="none",
        timeout_graceful_shutdown=_BUSY_SECONDS + _DRAIN_SECONDS + 1,
    )
    server = _EmbeddedServer(config)
    with _listen(host, port, on_listening) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            with anyio.CancelScope(shield=True):
                with anyio.move_on_after(_BUSY_SECONDS):
                    while is_busy() and not serving.done():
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


def _listen(host: str, port: int, on_listening: OnListening) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TrunklineError(f"Cannot listen on {host_for_url(host)}:{port}: {error}") from None
    # Connections inherit this. Without it each reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    on_listening(f"http://{host_for_url(host)}:{listener.getsockname()[1]}")
    return listener
