"""`trunkline serve`: a gateway over the parts of a host, which follows edits to the registry."""

import asyncio
import gc
from pathlib import Path

from trunkline.gateway.gateway import Gateway
from trunkline.guard.permissions import Principals
from trunkline.parts import Parts
from trunkline.registry.loading import Registry
from trunkline.relay.relay import Relay


async def serve(registry: Path | None, principal: str, host: str, port: int | None) -> None:
    async with Parts.open(registry, lazy=True) as parts:
        parts.path.journal.owns_loop = True
        relay = Relay(parts)
        gateway = Gateway(relay, principal if port is None else None)
        if port is None:
            from trunkline.gateway.stdio import serve_stdio

            def check(edited: Registry) -> object:
                return Principals(edited).named(principal)

            check(parts.registry)
            serving = serve_stdio(gateway.server)
        else:
            from trunkline.gateway.door import Door
            from trunkline.gateway.http import Endpoint
            from trunkline_common.serving.http import serve_app

            door = Door(Endpoint(gateway), lambda: parts.registry, host, port)

            def check(edited: Registry) -> object:
                return door.check(edited)

            serving = serve_app(door, "trunkline", host, port)
        following = asyncio.create_task(parts.follow_edits(check, relay.reloaded))
        gc.freeze()  # the SDK's many classes need not be walked again in the middle of a call
        gc.enable()
        try:
            await serving
        finally:
            following.cancel()
            await gateway.close()
