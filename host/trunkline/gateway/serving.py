"""`trunkline serve`: a gateway over the parts of a host, which follows edits to the registry."""

import asyncio
import gc
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from starlette.types import Receive, Scope, Send

from trunkline.gateway.gateway import Gateway
from trunkline.gateway.revocation import Revocation
from trunkline.parts import Parts
from trunkline.relay.relay import Relay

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
    mount: Callable[[Parts], Pages] | None = None,
) -> None:
    async with Parts.open(registry, lazy=True) as parts:
        pages = mount and mount(parts)
        parts.path.journal.owns_loop = pages is None
        relay = Relay(parts)
        gateway = Gateway(relay, principal if port is None else None)
        parts.store.listen(relay.hear)
        try:
            if port is None:
                await _on_stdio(gateway, relay, principal)
            else:
                await _on_http(gateway, relay, host, port, pages)
        finally:
            if pages:
                await pages.close()
            await gateway.close()


async def _on_stdio(gateway: Gateway, relay: Relay, principal: str) -> None:
    from trunkline.gateway.stdio import serve_stdio

    parts = relay.parts
    parts.principals.named(principal)
    revocation = Revocation(gateway, parts, principal)
    parts.path.record.on_end = revocation.call_ended

    def reloaded() -> None:
        revocation.review()
        relay.reloaded()

    async with parts.following_edits(then=reloaded):
        _collect_garbage_again()
        await serve_stdio(gateway.server)


async def _on_http(
    gateway: Gateway, relay: Relay, host: str, port: int, pages: Pages | None
) -> None:
    from trunkline.gateway.door import Door
    from trunkline.gateway.http import Endpoint
    from trunkline.gateway.operations import Metrics, Readiness
    from trunkline_common.server_kit.http import serve_app

    parts, endpoint = relay.parts, Endpoint(gateway)
    metrics, revocation = Metrics(endpoint, parts), Revocation(gateway, parts, None)
    door = Door(metrics, lambda: parts.registry, host, port, pages)

    def call_ended(server: str, status: str, seconds: float) -> None:
        metrics.count(server, status, seconds)
        revocation.call_ended()

    def review() -> None:
        door.review()
        revocation.review()  # before sessions end, which would cancel the writes that were sent
        endpoint.review()

    def review_regularly() -> None:
        nonlocal timer
        timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, review_regularly)
        review()

    def reloaded() -> None:
        review()
        relay.reloaded()

    def busy() -> bool:
        return bool(parts.path.record.under_way or (pages and pages.busy()))

    parts.path.record.on_end = call_ended
    timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, review_regularly)
    try:
        async with parts.following_edits(door.check, reloaded):
            _collect_garbage_again()
            await serve_app(Readiness(door, parts), "trunkline", host, port, busy)
    finally:
        timer.cancel()


def _collect_garbage_again() -> None:
    gc.freeze()  # the SDK's many classes need not be walked again in the middle of a call
    gc.enable()
