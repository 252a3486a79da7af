"""Serving the console, on a port of its own or beside the gateway."""

from collections.abc import Callable
from pathlib import Path

from starlette.responses import RedirectResponse
from starlette.types import Receive, Scope, Send

from trunkline.console.app import Console
from trunkline.guard.permissions import LOCAL, Identity
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import CONSOLE_PATH, AccessMiddleware
from trunkline.web.authentication import declares_credentials
from trunkline_common.server_kit.http_access import host_for_url, is_loopback
from trunkline_common.server_kit.http_server import serve_app

_Print = Callable[[str], None]


async def serve_console(
    registry: Path | None,
    principal: str,
    person: str | None,
    host: str,
    port: int,
    print_message: _Print,
) -> None:
    """On a loopback address, it prints a link that signs in as `principal`."""
    async with Runtime.open(registry) as runtime:
        who = runtime.actor(principal, person).identity
        console = Console(runtime)
        access = AccessMiddleware.for_runtime(console, runtime, host, port, console)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            target = RedirectResponse(f"{CONSOLE_PATH}/") if scope.get("path") == "/" else access
            await target(scope, receive, send)

        def on_listening(origin: str) -> None:
            _print_address(console, origin, who if is_loopback(host) else None, print_message)

        runtime.listen_to_replicas()
        try:
            async with runtime.following_edits(access.check, access.review):
                await serve_app(app, host, port, on_listening, console.is_busy)
        finally:
            await console.close()


def console_factory(host: str, port: int, print_message: _Print) -> Callable[[Runtime], Console]:
    """For `serve --console`.

    Many people may read a gateway's log, so a sign-in link is printed only if nobody has a token.
    """

    def make_console(runtime: Runtime) -> Console:
        console = Console(runtime)
        is_open = is_loopback(host) and not declares_credentials(runtime.current_registry())
        origin = f"http://{host_for_url(host)}:{port}" if port else ""
        _print_address(console, origin, Identity(LOCAL, LOCAL) if is_open else None, print_message)
        return console

    return make_console


def _print_address(
    console: Console, origin: str, link_for: Identity | None, print_message: _Print
) -> None:
    address = f"{origin}{CONSOLE_PATH}"
    print_message(f"The console is at {address}/")
    if link_for is not None:
        code = console.create_link_code(link_for)
        print_message(
            f"This link signs you in as {link_for.person}, once: {address}/enter?code={code}"
        )
