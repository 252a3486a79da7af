"""`trunkline serve`: a gateway over the parts of a host, which follows edits to the registry."""

import asyncio
import gc
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Protocol

from starlette.types import Receive, Scope, Send

from trunkline.gateway.gateway import Gateway
from trunkline.guard.permissions import Principals
from trunkline.parts import Parts
from trunkline.registry.loading import Registry
from trunkline.relay.relay import Relay

_Serving = tuple[Coroutine[Any, Any, None], Callable[[Registry], object]]
"""What serves, and what refuses an edit to the registry that it could not serve under."""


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
        if port is None:
            serving, check = _on_stdio(gateway, parts, principal)
        else:
            serving, check = _on_http(gateway, parts, host, port, pages)
        following = asyncio.create_task(parts.follow_edits(check, relay.reloaded))
        parts.store.listen(relay.hear)
        gc.freeze()  # the SDK's many classes need not be walked again in the middle of a call
        gc.enable()
        try:
            await serving
        finally:
            following.cancel()
            if pages:
                await pages.close()
            await gateway.close()


def _on_stdio(gateway: Gateway, parts: Parts, principal: str) -> _Serving:
    from trunkline.gateway.stdio import serve_stdio

    parts.principals.named(principal)
    return serve_stdio(gateway.server), lambda edited: Principals(edited).named(principal)


def _on_http(gateway: Gateway, parts: Parts, host: str, port: int, pages: Pages | None) -> _Serving:
    from trunkline.gateway.door import Door
    from trunkline.gateway.http import Endpoint
    from trunkline.gateway.operations import Metrics, Readiness
    from trunkline_common.serving.http import serve_app

    door = Door(Metrics(Endpoint(gateway), parts), lambda: parts.registry, host, port, pages)

    def busy() -> bool:
        return bool(parts.path.record.under_way or (pages and pages.busy()))

    return serve_app(Readiness(door, parts), "trunkline", host, port, busy), door.check
