"""Limits on the load that one source gets: a circuit breaker, and a cap on concurrent calls."""

import math
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import anyio

from trunkline.registry.source_settings import BreakerSettings
from trunkline.sources.errors import NotSent


class CircuitBreaker:
    """After several calls in a row get no answer, it fails calls at once for a while."""

    def __init__(
        self, settings: BreakerSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._settings, self._clock = settings, clock
        self._failures_in_a_row = 0
        self._failures_in_all = 0
        self._open_until = 0.0
        self._is_testing = False
        self._recoveries = 0

    def note_recoveries(self, count: int) -> None:
        """It closes if a check has found the end of an outage since the last call."""
        if count != self._recoveries:
            self._recoveries, self._failures_in_a_row = count, 0

    @property
    def opens_at_next_failure(self) -> bool:
        return self._failures_in_a_row + 1 >= self._settings.failures

    @contextmanager
    def guard(self) -> Generator["BreakerReport"]:
        """Surrounds a whole call, with its retries. Raises `NotSent` while the breaker is open."""
        is_test = self._failures_in_a_row >= self._settings.failures
        if is_test:
            self._begin_test()
        report, failures_before = BreakerReport(), self._failures_in_all
        try:
            yield report
        finally:
            if is_test:
                self._is_testing = False
            if report.was_answered:
                self._failures_in_a_row = 0
            # Calls that were running at the same time failed in one outage, so they count once.
            elif report.was_answered is False and failures_before == self._failures_in_all:
                self._failures_in_all += 1
                self._failures_in_a_row += 1
                self._open_until = self._clock() + self._settings.seconds

    def _begin_test(self) -> None:
        wait = self._open_until - self._clock()
        if wait <= 0 and not self._is_testing:
            self._is_testing = True
            return
        reason = "its last call got no answer"
        if self._failures_in_a_row > 1:
            reason = f"its last {self._failures_in_a_row} calls got no answer"
        if self._is_testing:
            raise NotSent(f"{reason}, and another call is now testing it", self._settings.seconds)
        raise NotSent(f"{reason}, so no call is sent to it for {math.ceil(wait)} s", wait)


@dataclass(slots=True)
class BreakerReport:
    """What one call tells the circuit breaker."""

    was_answered: bool | None = None
    """None if the call shows nothing about the source's health."""


class NoFreeSlot(NotSent):
    """The source had its maximum of calls for too long. That does not mean that it is down."""


class ConcurrencyLimit:
    """A cap on the calls that one source has at a time. Those that wait keep their order."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._slots = anyio.Semaphore(limit, fast_acquire=True)

    @asynccontextmanager
    async def slot(self, timeout: float) -> AsyncGenerator[None]:
        """Surrounds one attempt."""
        try:
            self._slots.acquire_nowait()
        except anyio.WouldBlock:
            await self._wait(timeout)
        try:
            yield
        finally:
            self._slots.release()

    async def _wait(self, timeout: float) -> None:
        with anyio.move_on_after(timeout):
            await self._slots.acquire()
            return
        raise NoFreeSlot(
            f"it takes {self._limit} calls at a time, and this one's turn "
            f"did not come within {timeout:.3g} s"
        )
