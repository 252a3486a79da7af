"""The gateway on stdin and stdout, read and written by the event loop itself."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import BinaryIO

from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.gateway import Gateway
from trunkline.gateway.methods import check_stateless_meta
from trunkline.gateway.sessions import GatewaySession
from trunkline.guard.permissions import Identity
from trunkline.protocol.messages import RequestId
from trunkline.sources.mcp.pipes import PipeConnection
from trunkline.sources.mcp.rpc_connection import InboundHandlers
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json
from trunkline_common.protocol.revisions import PROTOCOL_VERSION_META_KEY
from trunkline_common.standard_streams import take_stdio


async def serve_stdio(gateway: Gateway, who: Identity) -> None:
    descriptors = take_stdio()
    # uvloop closes a descriptor and then its file. By then the number may be the store's.
    stdin = os.fdopen(descriptors[0], "rb", 0, closefd=False)
    stdout = os.fdopen(descriptors[1], "wb", 0, closefd=False)
    if all(map(_can_poll, descriptors)):
        opening = _open_pipes(stdin, stdout)
    else:
        from trunkline.gateway.threaded_stdio import open_with_threads

        opening = open_with_threads(stdin, stdout)
    async with opening as pipes:
        await _serve_client(gateway, who, pipes)
    if pipes.lines.overflowed:
        raise TrunklineError("The client sent a message of more than 64 MB.")


async def _serve_client(gateway: Gateway, who: Identity, pipes: PipeConnection) -> None:
    """The revision is found for each request, so a client may probe and then send `initialize`."""
    session = GatewaySession(who, pipes.post, pipes.open_requests)

    async def on_request(id_: RequestId, method: str, params: Json) -> Json:
        request = ClientRequest(id_, method, params, who, session, pipes.post)
        if method != "initialize" and PROTOCOL_VERSION_META_KEY in request.meta:
            check_stateless_meta(params)
            request.session = None
        return await gateway.handle(request)

    def on_notification(method: str, _: Json) -> None:
        gateway.take_notification(session, method)

    await pipes.run(InboundHandlers(on_request, on_notification))


@asynccontextmanager
async def _open_pipes(stdin: BinaryIO, stdout: BinaryIO) -> AsyncGenerator[PipeConnection]:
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

    loop, pipes = asyncio.get_running_loop(), PipeConnection(write, is_to_client=True)
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, stdout)
    reader, _ = await loop.connect_read_pipe(_StdinProtocol, stdin)
    try:
        yield pipes
    finally:
        reader.close()
        writer.close()


def _can_poll(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
