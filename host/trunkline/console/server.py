"""The console on a port of its own, or beside the gateway."""

import asyncio
import io
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path

from starlette.responses import RedirectResponse
from starlette.types import Receive, Scope, Send

from trunkline.console.app import Console
from trunkline.guard.permissions import LOCAL
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import PAGES, AccessMiddleware
from trunkline.web.authentication import declares_credentials
from trunkline.web.probes import Readiness
from trunkline_common.server_kit.http import host_for_url, is_loopback, serve_app

Say = Callable[[str], None]


async def serve_console(
    registry: Path | None, principal: str, host: str, port: int, say: Say
) -> None:
    async with Runtime.open(registry) as runtime:
        runtime.actor(principal)
        console = Console(runtime)
        door = AccessMiddleware(console, runtime.current_registry, host, port, console)
        guarded = Readiness(door, runtime)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            answer = RedirectResponse(f"{PAGES}/") if scope.get("path") == "/" else guarded
            await answer(scope, receive, send)

        runtime.listen_to_replicas()
        # `serve_app` tells its address only by printing it, and as an MCP endpoint.
        with redirect_stderr(io.StringIO()) as said:
            serving = asyncio.create_task(serve_app(app, "console", host, port, console.busy))
            await asyncio.sleep(0)
        for address in said.getvalue().split()[-1:]:
            _announce(console, address.removesuffix("/mcp"), is_loopback(host) and principal, say)
        try:
            async with runtime.following_edits(door.check, door.review):
                await serving
        finally:
            await console.close()


def console_factory(host: str, port: int, say: Say) -> Callable[[Runtime], Console]:
    """A gateway's log may be read by many, so it gets a link only if nobody has a token."""

    def mount(runtime: Runtime) -> Console:
        console = Console(runtime)
        is_open = is_loopback(host) and not declares_credentials(runtime.current_registry())
        _announce(
            console, f"http://{host_for_url(host)}:{port}" if port else "", is_open and LOCAL, say
        )
        return console

    return mount


def _announce(console: Console, origin: str, linked: str | bool, say: Say) -> None:
    say(f"The console is at {origin}{PAGES}/")
    if isinstance(linked, str):
        code = console.sessions.invite(linked)
        say(f"This link signs you in as {linked}, once: {origin}{PAGES}/enter?code={code}")
