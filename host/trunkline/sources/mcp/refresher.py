"""Fetching a server's tools again when the list is too old, although no change was announced."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import cached_property

from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.errors import DeliveryError, Lost, RateLimited
from trunkline.sources.health import Health, Outage
from trunkline.sources.mcp.connection import ServerConnection
from trunkline_common.protocol.errors import RpcError

log = logging.getLogger(__name__)

POLL_SECONDS = 30
_WAIT_SECONDS = 5
_BUSY_WAIT_SECONDS = 0.25
"""Many a child process answers one request at a time, and its old list will do until then."""
_MIN_AGE = 1


class ToolListRefresher:
    """The age of one server's tool list. It sends one request for a new list at a time."""

    def __init__(
        self,
        name: str,
        cache: DiskCache,
        list_tools: Callable[[ServerConnection], Awaitable[None]],
        health: Health,
    ) -> None:
        self._health = health
        self.has_failed = False
        """Whether the last request brought no list."""
        self._name, self._cache, self._list_tools = name, cache, list_tools
        self._listed_at, self._call_failed = 0.0, False
        self._task: asyncio.Task[None] | None = None
        self._wait_seconds = _WAIT_SECONDS
        self._asked_at = 0.0

    @property
    def pending_seconds(self) -> float | None:
        """How long the request that is under way has taken so far."""
        return time.monotonic() - self._asked_at if self._task else None

    @property
    def has_expired(self) -> bool:
        """Whether the list is past a `ttlMs` above 0, also if it is from an earlier run."""
        return self._expiry is not None and self._expiry < time.time()

    @property
    def is_in_doubt(self) -> bool:
        """Whether something other than its age suggests that the list has changed."""
        return self._call_failed or self.has_expired

    def max_age(self, main: ServerConnection, *, client_asks: bool) -> float:
        """For a list with no `ttlMs` above 0. A notice of a change ends any list."""
        if self._expiry is not None:
            return math.inf
        announces = main.offers("tools", "listChanged")
        if client_asks and (main.is_stateless or not announces):
            return _MIN_AGE
        may_rely_on_ttl = main.is_stateless or main.chose_session
        return POLL_SECONDS if may_rely_on_ttl and not announces else math.inf

    async def note_listed(self, ttl: float | None) -> None:
        self.has_failed = False
        await self._reset_age(ttl)

    def note_failed_call(self) -> None:
        """A redeployment would explain it, so the list is soon too old."""
        self._call_failed = True

    async def refresh(self, connection: ServerConnection, max_age: float, timeout: float) -> None:
        """Wait a while for a new list, if the last has expired or is older than `max_age`."""
        if self.is_in_doubt:
            max_age = min(max_age, _MIN_AGE)
        if time.monotonic() - self._listed_at > max_age:
            self.start(connection, timeout)
        if self._task:
            await asyncio.wait([self._task], timeout=self._wait_seconds)

    async def check(self, connection: ServerConnection, max_age: float, timeout: float) -> None:
        """Wait for the outcome of a request that was sent at most `max_age` seconds ago."""
        oldest = time.monotonic() - max_age
        if self._task:
            await asyncio.wait([self._task])
            if self.has_failed or self._asked_at >= oldest:
                return
        elif self._listed_at >= oldest:
            return
        await asyncio.wait([self.start(connection, timeout)])

    def start(self, connection: ServerConnection, timeout: float) -> asyncio.Task[None]:
        """Send a request, unless one is under way."""
        if self._task is None:
            is_queued = connection.child is not None and connection.has_open_call
            self._wait_seconds = _BUSY_WAIT_SECONDS if is_queued else _WAIT_SECONDS
            self._asked_at = time.monotonic()
            self._task = asyncio.create_task(self._fetch(connection, timeout))
        return self._task

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    @cached_property
    def _expiry(self) -> float | None:
        return self._cache.get("expiry").get("at")

    async def _reset_age(self, ttl: float | None) -> None:
        self._listed_at, self._call_failed = time.monotonic(), False
        if ttl or self._expiry:
            self._expiry = ttl and time.time() + ttl
            await asyncio.to_thread(self._cache.put, {"at": self._expiry}, "expiry")

    async def _fetch(self, connection: ServerConnection, timeout: float) -> None:
        was_busy = connection.may_queue_requests
        try:
            async with asyncio.timeout(timeout):
                try:
                    await self._list_tools(connection)
                except (Lost, RpcError):  # one fault is no outage
                    await self._list_tools(connection)
        except (DeliveryError, RpcError, TimeoutError) as error:
            log.debug("%s did not list its tools again: %s", self._name, error)
            self.has_failed = True
            is_busy = was_busy or connection.may_queue_requests
            was_queued = isinstance(error, TimeoutError) and is_busy
            # If the connection has ended, the next start shows whether the server is down.
            if connection.is_usable and not was_queued and not isinstance(error, RateLimited):
                self._health.list_failed(Outage.of(_explain(error, timeout), error))
            await self._reset_age(POLL_SECONDS if self._expiry else None)
        finally:
            self._task = None


def _explain(error: Exception, timeout: float) -> str:
    if isinstance(error, TimeoutError):
        return f"it did not list its tools within {timeout:g} s"
    if isinstance(error, RpcError):
        return f"it refused to list its tools: {error.message[:500]}"
    return str(error)
