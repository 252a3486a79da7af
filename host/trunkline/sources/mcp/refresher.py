"""Fetching a remote server's tools again, since it can be redeployed without notice."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from mcp import MCPError

from trunkline.sources.errors import DeliveryError
from trunkline.sources.mcp.connection import ServerConnection

log = logging.getLogger(__name__)

POLL_SECONDS = 30
_WAIT_SECONDS = 5
_SECONDS_AFTER_A_FAILURE = 1


class ToolListRefresher:
    """The age of one server's tool list. It sends one request for a new list at a time."""

    def __init__(
        self, name: str, list_tools: Callable[[ServerConnection], Awaitable[None]]
    ) -> None:
        self._name, self._list_tools = name, list_tools
        self._listed_at, self._call_failed = 0.0, False
        self._task: asyncio.Task[None] | None = None

    def note_listed(self) -> None:
        self._listed_at, self._call_failed = time.monotonic(), False

    def note_failed_call(self) -> None:
        """A redeployment would explain it, so the list is soon too old."""
        self._call_failed = True

    async def refresh(self, connection: ServerConnection, max_age: float, timeout: float) -> None:
        """Wait a while for a new list, if the last one is older than `max_age` seconds."""
        if self._call_failed:
            max_age = min(max_age, _SECONDS_AFTER_A_FAILURE)
        if self._task is None and time.monotonic() - self._listed_at > max_age:
            self._task = asyncio.create_task(self._fetch(connection, timeout))
        if self._task:
            await asyncio.wait([self._task], timeout=_WAIT_SECONDS)

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _fetch(self, connection: ServerConnection, timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout):
                await self._list_tools(connection)
        except (DeliveryError, MCPError, TimeoutError) as error:  # its calls will say what is wrong
            log.debug("%s did not list its tools again: %s", self._name, error)
            self.note_listed()
        finally:
            self._task = None
