"""The gateway on stdin and stdout, read and written by the event loop itself."""

import asyncio
import os
import stat
import sys
from collections.abc import Mapping
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner, modern_on_request
from mcp.server.stdio import stdio_server
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request

from trunkline.sources.mcp.pipes import PipeDispatcher
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json, as_object

_Params = Mapping[str, Any] | None


async def serve_stdio(server: Server[Any]) -> None:
    if not all(map(_can_poll, (0, 1))):
        async with stdio_server() as streams:  # slower: it uses threads
            return await server.run(*streams, server.create_initialization_options())
    # Copies, so that a stray print goes to stderr and not among the messages.
    # uvloop closes a descriptor and then its file. By then the number may be the store's.
    stdin = os.fdopen(os.dup(0), "rb", 0, closefd=False)
    stdout = os.fdopen(os.dup(1), "wb", 0, closefd=False)
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:  # noqa: ASYNC230, PTH123
        os.dup2(nothing.fileno(), 0)  # a process that a Python tool starts must read no message

    def write(data: bytes) -> bool:
        if writer.is_closing():
            return False
        writer.write(data)
        return True

    class _StdinProtocol(asyncio.Protocol):
        def data_received(self, data: bytes) -> None:
            pipes.feed(data)

        def connection_lost(self, exc: Exception | None) -> None:
            pipes.end()

    loop, pipes = asyncio.get_running_loop(), PipeDispatcher(write)
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, stdout)
    reader, _ = await loop.connect_read_pipe(_StdinProtocol, stdin)
    try:
        await _serve_all_revisions(server, pipes)
    finally:
        reader.close()
        writer.close()
    if pipes.lines.overflowed:
        raise TrunklineError("The client sent a message of more than 64 MB.")
    return None


async def _serve_all_revisions(server: Server[Any], pipes: PipeDispatcher) -> None:
    """The revision is found for each request, so a client may probe and then send `initialize`."""
    with_session = ServerRunner(server, Connection.for_loop(pipes), None)
    stateless = modern_on_request(server, None)

    async def on_request(ctx: DispatchContext[Any], method: str, params: _Params) -> Json:
        meta = as_object((params or {}).get("_meta"))
        if method == "initialize" or types.PROTOCOL_VERSION_META_KEY not in meta:
            return await with_session.on_request(ctx, method, params)
        classification = classify_inbound_request({"method": method, "params": params})
        if isinstance(classification, InboundLadderRejection):
            raise MCPError(classification.code, classification.message, classification.data)
        return await stateless(ctx, method, params)

    await pipes.run(on_request, with_session.on_notify)


def _can_poll(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
