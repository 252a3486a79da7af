"""Lines of JSON-RPC as the stream of messages that the SDK's dispatcher reads."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from trunkline.sources.mcp.lines import LineBuffer, parse_line


class LineReader:
    """A reader of JSON-RPC lines, with the interface that the SDK's dispatcher expects."""

    def __init__(self, read: Callable[[], Awaitable[bytes]]) -> None:
        self._read, self._lines, self._ready = read, LineBuffer(), deque[bytes]()

    async def aclose(self) -> None:
        """The source belongs to whoever opened it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def receive(self) -> SessionMessage:
        while not self._lines.overflowed:
            while self._ready:
                with suppress(ValidationError):
                    message = parse_line(self._ready.popleft())
                    return SessionMessage(
                        jsonrpc_message_adapter.validate_python(message, by_name=False)
                    )
            self._ready += self._lines.feed(await self._read())
        raise anyio.EndOfStream
