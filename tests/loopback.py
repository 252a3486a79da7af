"""An ASGI app on a free loopback port, in the test's own loop."""

import asyncio
from contextlib import asynccontextmanager, suppress

from trunkline_common.server_kit.http_server import serve_app


@asynccontextmanager
async def serving(app):
    """Gives the app's origin."""
    origin = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(serve_app(app, "127.0.0.1", 0, origin.set_result))
    try:
        yield await asyncio.wait_for(origin, 30)
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
