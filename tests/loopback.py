"""An ASGI app on a free loopback port, in the test's own loop."""

import asyncio
import io
from contextlib import asynccontextmanager, redirect_stderr, suppress

from trunkline_common.server_kit.http import serve_app


@asynccontextmanager
async def serving(app):
    """Gives the app's origin."""
    with redirect_stderr(io.StringIO()) as said:
        task = asyncio.create_task(serve_app(app, "test", "127.0.0.1", 0))
        await asyncio.sleep(0)
    try:
        yield said.getvalue().split()[-1].removesuffix("/mcp")
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
