"""JSON-RPC messages, one a line, over a pair of byte streams: what the SDK's dispatcher runs on."""

import json
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Self

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, jsonrpc_message_adapter
from pydantic import ValidationError

from trunkline.upstream.faults import MAX_MESSAGE_BYTES, NotSent

log = logging.getLogger(__name__)


class _Stream:
    async def aclose(self) -> None:
        """The pipes belong to whoever opened them."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None


class LineReader(_Stream):
    """Lines that are no message, such as a server's logging, are skipped."""

    def __init__(self, read: Callable[[], Awaitable[bytes]]) -> None:
        self._read = read
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self.overflowed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def receive(self) -> SessionMessage:
        while True:
            while self._lines:
                if message := _parse(self._lines.popleft()):
                    return message
            first, *rest = (await self._read()).split(b"\n")
            self._partial += first
            if len(self._partial) > MAX_MESSAGE_BYTES:
                self.overflowed = True
                raise anyio.EndOfStream
            if rest:
                self._lines.extend([bytes(self._partial), *rest[:-1]])
                self._partial = bytearray(rest[-1])


class LineWriter(_Stream):
    def __init__(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._write = write

    async def send(self, item: SessionMessage, /) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        try:
            await self._write(line.encode() + b"\n")
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            if isinstance(item.message, JSONRPCRequest):
                raise NotSent("its input was closed") from None
            raise


def _parse(line: bytes) -> SessionMessage | None:
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
    except ValidationError:
        pass
    try:
        # An answer is worth more than its few broken characters: JavaScript cuts text in the
        # middle of a surrogate pair, and a progress bar may leave its last state before it.
        text = line[line.index(b'{"') :].decode(errors="replace")
        mended = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return SessionMessage(jsonrpc_message_adapter.validate_json(mended, by_name=False))
    except (ValueError, RecursionError):
        log.debug("skipped a line that is no JSON-RPC message: %r", line[:200])
        return None
