"""Keeping one connection to a server: opened when it is needed, and again after it ends."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any

import anyio

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.errors import CannotStart, DeliveryError
from trunkline.sources.mcp.connection import ServerConnection
from trunkline.sources.mcp.negotiation import Opening, WrongOpening, explain_refusal, negotiate
from trunkline_common.errors import first_error
from trunkline_common.protocol.errors import RpcError

log = logging.getLogger(__name__)

_STDERR_CHARS = 2000
_STOP_SECONDS = 8
_RETRY_DELAY_SECONDS = 5
"""How long a server that hung while starting is not started again. Its calls fail at once."""


@dataclass(frozen=True)
class ConnectionRecipe:
    """The steps by which a `Reconnector` opens its connection."""

    settings: Callable[[], ServerSettings]
    open: Callable[[], AbstractAsyncContextManager[ServerConnection]]
    opening: Callable[[], Opening]
    prepare: Callable[[ServerConnection], Coroutine[Any, Any, None]]
    """Runs after negotiation, before any caller gets the connection."""
    listen: Callable[[ServerConnection], Coroutine[Any, Any, None]]
    """Runs for as long as the connection lives."""
    mask: Callable[[str], str]
    idle_seconds: Callable[[], float | None]
    on_start: Callable[[str | None, BaseException | None], None] | None
    """Takes why a start failed, with the cause. Both are None if it succeeded."""


class Reconnector:
    """The holder of one connection, which it opens on demand and stops when it is idle."""

    def __init__(self, recipe: ConnectionRecipe) -> None:
        self._recipe = recipe
        self.error: str | None = None
        """Why it last failed to start."""
        self._cause: BaseException | None = None
        self.stderr_tail = ""
        """The end of its stderr at that time, which is for a person."""
        self._connection: ServerConnection | None = None
        self._connection_task: asyncio.Task[None] | None = None
        self._starting: asyncio.Future[ServerConnection | None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._connections: set[ServerConnection] = set()
        self._no_start_until = 0.0
        self._is_retired = False
        self._start_began = 0.0
        self._failed_at = float("-inf")

    @property
    def starting_seconds(self) -> float | None:
        """How long the start that is under way has taken so far."""
        if self._starting is None or self._starting.done():
            return None
        return time.monotonic() - self._start_began

    def failed_within(self, seconds: float) -> bool:
        return self.error is not None and time.monotonic() - self._failed_at < seconds

    @property
    def live(self) -> ServerConnection | None:
        return self._connection if self._connection and self._connection.is_usable else None

    async def connection(self) -> ServerConnection:
        if connection := self.live:
            return connection
        if time.monotonic() < self._no_start_until:
            raise CannotStart(self.error or "the host has stopped")
        if self._starting is None or self._starting.done():
            self._starting = asyncio.get_running_loop().create_future()
            self._start_began = time.monotonic()
            # A task of its own owns the connection from start to end, so no caller can cancel it.
            self._tasks.add(task := asyncio.create_task(self._run(self._starting)))
            task.add_done_callback(self._tasks.discard)
        if connection := await asyncio.shield(self._starting):
            return connection
        raise CannotStart(self.error or "the host is stopping") from self._cause

    def retire(self) -> None:
        """End the connection when its requests have ended, and open no other."""
        self._no_start_until, self._is_retired = float("inf"), True
        for connection in self._connections:
            connection.retire()

    async def close(self) -> None:
        self._no_start_until = float("inf")
        for connection in self._connections:
            connection.ended.set()
        if self._tasks:
            starting = self._starting is not None and not self._starting.done()
            await asyncio.wait(self._tasks, timeout=0 if starting else _STOP_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, started: asyncio.Future[ServerConnection | None]) -> None:
        try:
            await self._wait_for_old_process()
            deadline = anyio.current_time() + self._recipe.settings().start_timeout
            try:
                await self._connect_and_keep(started, deadline, self._recipe.opening())
            except* WrongOpening as refusals:
                alternative = first_error(refusals).alternative
                await self._connect_and_keep(started, deadline, alternative)
        except Exception as error:
            if started.done():
                log.debug("a connection ended with an error", exc_info=True)
            else:
                self._cause, self._failed_at = first_error(error), time.monotonic()
                self.error = self._recipe.mask(self._explain(self._cause))
                self._report_start()
        finally:
            if not started.done():
                started.set_result(None)

    async def _wait_for_old_process(self) -> None:
        """It may hold a lock or a port that the new one needs."""
        old, task = self._connection, self._connection_task
        if old and old.child and not old.has_open_call and task and not task.done():
            await asyncio.wait([task], timeout=_STOP_SECONDS)

    async def _connect_and_keep(
        self, started: asyncio.Future[ServerConnection | None], deadline: float, opening: Opening
    ) -> None:
        async with self._recipe.open() as connection:
            try:
                with anyio.fail_after(deadline - anyio.current_time()):
                    await negotiate(connection, opening, self._recipe.settings().protocol)
                    await self._recipe.prepare(connection)
            finally:
                # Masked before it is cut, so that the cut leaves no part of a secret.
                tail = self._recipe.mask(connection.child.stderr_tail) if connection.child else ""
                self.stderr_tail = tail[-_STDERR_CHARS:]
            self._connection, self.error, self._cause = connection, None, None
            self._connection_task = asyncio.current_task()
            self._report_start()
            self._connections.add(connection)
            if self._is_retired:  # while it was starting
                connection.retire()
            started.set_result(connection)
            listening = asyncio.create_task(self._recipe.listen(connection))
            try:
                await self._until_ended(connection)
            finally:
                listening.cancel()
                self._connections.discard(connection)

    async def _until_ended(self, connection: ServerConnection) -> None:
        while not connection.ended.is_set():
            idle = self._recipe.idle_seconds()
            if idle and connection.idle_seconds >= idle:
                connection.retire()
            with suppress(TimeoutError):
                async with asyncio.timeout(idle and max(idle - connection.idle_seconds, 0.01)):
                    await connection.ended.wait()

    def _report_start(self) -> None:
        if self._recipe.on_start:
            self._recipe.on_start(self.error, self._cause)

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            self._no_start_until = max(
                self._no_start_until, time.monotonic() + _RETRY_DELAY_SECONDS
            )
            seconds = self._recipe.settings().start_timeout
            return f"it was not ready within {seconds:g} s (start_timeout)"
        if isinstance(error, RpcError):
            return explain_refusal(error)
        return (
            str(error) if isinstance(error, DeliveryError) else f"{type(error).__name__}: {error}"
        )
