"""`trunkline serve`: a gateway over the runtime of a host, which follows edits to the registry."""

import asyncio
import gc
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from starlette.types import Receive, Scope, Send

from trunkline.gateway.gateway import Gateway
from trunkline.gateway.revocation import Revocation
from trunkline.runtime.runtime import Runtime

_REVIEW_SECONDS = 0.5
"""How often open requests are checked for a JWT that has expired."""


class Pages(Protocol):
    """The console, which is handed in from above."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...
    def busy(self) -> bool: ...
    async def close(self) -> None: ...


async def serve(
    registry: Path | None,
    principal: str,
    host: str,
    port: int | None,
    mount: Callable[[Runtime], Pages] | None = None,
) -> None:
    async with Runtime.open(registry, lazy=True, owns_loop=mount is None) as runtime:
        pages = mount and mount(runtime)
        gateway = Gateway(runtime, principal if port is None else None)
        runtime.listen_to_replicas()
        try:
            if port is None:
                await _on_stdio(gateway, runtime, principal)
            else:
                await _on_http(gateway, runtime, host, port, pages)
        finally:
            if pages:
                await pages.close()
            await gateway.close()


async def _on_stdio(gateway: Gateway, runtime: Runtime, principal: str) -> None:
    from trunkline.gateway.stdio import serve_stdio

    runtime.actor(principal)
    revocation = Revocation(gateway, runtime, principal)

    async with runtime.following_edits(on_reload=revocation.review):
        _collect_garbage_again()
        await serve_stdio(gateway.server)


async def _on_http(
    gateway: Gateway, runtime: Runtime, host: str, port: int, pages: Pages | None
) -> None:
    from trunkline.gateway.http import Endpoint
    from trunkline.web.access import AccessMiddleware
    from trunkline.web.probes import Metrics, Readiness
    from trunkline_common.server_kit.http import serve_app

    endpoint = Endpoint(gateway)
    metrics, revocation = Metrics(endpoint, runtime), Revocation(gateway, runtime, None)
    door = AccessMiddleware(metrics, runtime.current_registry, host, port, pages)

    def review() -> None:
        door.review()
        revocation.review()  # before sessions end, which would cancel the writes that were sent
        endpoint.review()

    def review_regularly() -> None:
        nonlocal timer
        timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, review_regularly)
        review()

    def busy() -> bool:
        return bool(runtime.audit_log.running or (pages and pages.busy()))

    timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, review_regularly)
    try:
        async with runtime.following_edits(door.check, review):
            _collect_garbage_again()
            await serve_app(Readiness(door, runtime), "trunkline", host, port, busy)
    finally:
        timer.cancel()


def _collect_garbage_again() -> None:
    gc.freeze()  # the SDK's many classes need not be walked again in the middle of a call
    gc.enable()
