"""Stdin and stdout that the event loop cannot poll: on Windows, and files or a terminal."""

import asyncio
import queue
import threading
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import BinaryIO

from trunkline.sources.mcp.pipes import PipeConnection
from trunkline_common.standard_streams import read_until_end

_READ_BYTES = 1 << 16
_LAST_WRITE_SECONDS = 5
"""How long an exit waits for a client that does not read its answers."""


@asynccontextmanager
async def open_with_threads(stdin: BinaryIO, stdout: BinaryIO) -> AsyncGenerator[PipeConnection]:
    """Each of the two unbuffered files gets a daemon thread."""
    unsent = queue.SimpleQueue[bytes]()

    def write_all() -> None:
        with suppress(OSError):  # the client has closed its end
            while line := unsent.get():
                while line:
                    line = line[stdout.write(line) :]

    def write(line: bytes) -> bool:
        if not writing.is_alive():
            return False
        unsent.put(line)
        return True

    async def read_all() -> None:
        async for data in read_until_end(partial(stdin.read, _READ_BYTES)):
            pipes.feed(data)
        pipes.end()

    pipes = PipeConnection(write, is_to_client=True)
    writing = threading.Thread(target=write_all, name="stdout", daemon=True)
    writing.start()
    reading = asyncio.create_task(read_all())
    try:
        yield pipes
    finally:
        reading.cancel()
        unsent.put(b"")
        await asyncio.to_thread(writing.join, _LAST_WRITE_SECONDS)
