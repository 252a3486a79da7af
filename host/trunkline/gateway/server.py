"""`trunkline serve`: runs the gateway on stdio or HTTP, and follows edits to the registry."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import anyio

from trunkline.gateway.gateway import Gateway
from trunkline.guard.permissions import Identity
from trunkline.registry.globs import Globs
from trunkline.runtime.runtime import Runtime
from trunkline_common.garbage import end_start

if TYPE_CHECKING:
    from starlette.types import Receive, Scope, Send

_REVIEW_SECONDS = 0.5
"""How often open requests are checked for a JWT that has expired."""
_OPEN_FILES = 65_536


class MountedConsole(Protocol):
    """The console as the gateway sees it. It is passed in, so that neither imports the other."""

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None: ...
    def is_busy(self) -> bool: ...
    async def close(self) -> None: ...


async def serve(
    registry: Path | None,
    principal: str,
    person: str | None,
    host: str,
    port: int | None,
    make_console: Callable[[Runtime], MountedConsole] | None = None,
    only: Sequence[str] | None = None,
) -> None:
    globs, owns_loop = None if only is None else Globs(only), make_console is None
    async with Runtime.open(registry, lazy=True, owns_loop=owns_loop, only=globs) as runtime:
        console = make_console(runtime) if make_console else None
        on_stdio = runtime.actor(principal, person).identity if port is None else None
        is_replicated = port is not None and _is_replicated(runtime)
        gateway = Gateway(runtime, on_stdio, is_replicated=is_replicated)
        gateway.unmatched_globs.report()
        runtime.listen_to_replicas()
        try:
            if on_stdio:
                await _serve_on_stdio(gateway, runtime, on_stdio)
            elif port is not None:
                await _serve_on_http(gateway, runtime, host, port, console)
        finally:
            if console:
                await console.close()
            await gateway.close()


def _is_replicated(runtime: Runtime) -> bool:
    setting = runtime.current_registry().settings.gateway.replicated
    return runtime.store.shared if setting is None else setting


async def _serve_on_stdio(gateway: Gateway, runtime: Runtime, who: Identity) -> None:
    from trunkline.gateway.stdio import serve_stdio

    async with runtime.following_edits(on_reload=gateway.review):
        end_start()
        await serve_stdio(gateway, who)


async def _serve_on_http(
    gateway: Gateway, runtime: Runtime, host: str, port: int, console: MountedConsole | None
) -> None:
    from trunkline.gateway.http import McpEndpoint
    from trunkline.gateway.metrics import MetricsMiddleware
    from trunkline.gateway.sign_in_page import SignInPage
    from trunkline.web.access import AccessMiddleware
    from trunkline_common.server_kit.http_server import print_mcp_address, serve_app

    _raise_open_file_limit()
    endpoint = McpEndpoint(gateway)
    metrics = MetricsMiddleware(endpoint, runtime)
    sign_in_page = SignInPage(runtime.credentials)
    access = AccessMiddleware.for_runtime(metrics, runtime, host, port, console, sign_in_page)

    def review() -> None:
        access.review()
        gateway.review()  # before sessions end, which would cancel the writes that were sent
        endpoint.review()

    def review_regularly() -> None:
        nonlocal timer
        timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, review_regularly)
        review()

    def is_busy() -> bool:
        return bool(runtime.audit_log.running or (console and console.is_busy()))

    timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, review_regularly)
    try:
        async with runtime.following_edits(access.check, review):
            end_start()
            await serve_app(access, host, port, partial(print_mcp_address, "trunkline"), is_busy)
    finally:
        timer.cancel()
        with anyio.CancelScope(shield=True):
            await endpoint.close()


def _raise_open_file_limit() -> None:
    """Each person may hold a socket to us and one to each server. The usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 < soft < wanted:
            with suppress(OSError, ValueError):  # macOS has a lower limit than it reports
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
