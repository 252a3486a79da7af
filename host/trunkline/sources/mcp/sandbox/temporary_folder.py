"""The private temporary folder of a sandboxed server."""

import asyncio
import subprocess
import tempfile
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

# With no line, the host was killed, and the server has 2 s until it is killed too.
_SCRIPT = """
read -r line || sleep 3
chmod -R u+rwx -- "$1"
rm -rf -- "$1"
"""


@asynccontextmanager
async def temporary_folder() -> AsyncGenerator[Path]:
    """A shell removes it, so that it is also removed if the host is killed."""
    folder = tempfile.mkdtemp(prefix="trunkline-sandbox-")
    remover = subprocess.Popen(  # noqa: ASYNC220 (asyncio would kill it when the loop closes)
        ["/bin/sh", "-c", _SCRIPT, "sh", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield Path(folder)
    finally:
        with anyio.CancelScope(shield=True):
            await asyncio.to_thread(remover.communicate, b"\n")
