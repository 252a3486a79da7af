"""Stdin and stdout that the event loop cannot poll: on Windows, and files or a terminal."""

import math
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

import anyio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from trunkline.sources.mcp.pipes import PipeConnection


@asynccontextmanager
async def open_with_threads() -> AsyncGenerator[PipeConnection]:
    """The SDK reads and writes them in threads, and keeps stray output from among the messages."""
    unsent, to_send = anyio.create_memory_object_stream[bytes](math.inf)

    def write(line: bytes) -> bool:
        unsent.send_nowait(line)
        return True

    pipes = PipeConnection(write)

    async with stdio_server() as (reader, writer), anyio.create_task_group() as tasks:

        async def read_all() -> None:
            async with reader:
                async for item in reader:
                    if isinstance(item, SessionMessage):
                        text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                        pipes.feed(text.encode() + b"\n")
            pipes.end()

        async def write_all() -> None:
            async with writer, to_send:
                async for line in to_send:
                    await writer.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))

        tasks.start_soon(read_all)
        tasks.start_soon(write_all)
        with unsent:
            yield pipes
