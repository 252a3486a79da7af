"""The gateway on stdin and stdout, read and written by the event loop itself."""

import asyncio
import os
import stat
import sys
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp.server.stdio import stdio_server

from trunkline.gateway.gateway import Gateway
from trunkline.upstream.lines import LineReader, LineWriter
from trunkline_common.errors import TrunklineError


async def serve_stdio(gateway: Gateway) -> None:
    server, options = gateway.server, gateway.server.create_initialization_options()
    if not all(map(_can_poll, (0, 1))):
        async with stdio_server() as streams:  # slower: it uses threads
            return await server.run(*streams, options)
    loop, incoming = asyncio.get_running_loop(), asyncio.StreamReader(limit=1 << 20)
    # Copies, so that a stray print goes to stderr and not among the messages.
    stdin, stdout = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)
    reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(incoming), stdin)
    writing, _ = await loop.connect_write_pipe(asyncio.Protocol, stdout)

    async def read() -> bytes:
        with suppress(ConnectionError):
            if data := await incoming.read(1 << 20):
                return data
        raise anyio.EndOfStream

    async def write(data: bytes) -> None:
        while writing.get_write_buffer_size() > 1 << 20 and not writing.is_closing():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        if writing.is_closing():
            raise anyio.BrokenResourceError
        writing.write(data)

    reader = LineReader(read)
    try:
        await server.run(cast(Any, reader), cast(Any, LineWriter(write)), options)
    finally:
        reading.close()
        writing.close()
    if reader.overflowed:
        raise TrunklineError("The client sent a message of more than 64 MB.")
    return None


def _can_poll(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
