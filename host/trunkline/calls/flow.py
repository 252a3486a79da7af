"""How much is sent to one server: a circuit breaker, and a cap on calls under way."""

import math
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import anyio

from trunkline.registry.schema import ServerSettings
from trunkline.upstream.faults import NotSent


class Crowded(NotSent):
    """No slot came free. That says nothing of the server's health."""


@dataclass(slots=True)
class Verdict:
    """How a call went. The last word counts; with none, the breaker learns nothing."""

    was_answered: bool | None = None

    def answered(self) -> None:
        self.was_answered = True

    def failed(self) -> None:
        self.was_answered = False


class Flow:
    def __init__(
        self, name: str, settings: ServerSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.name = name
        self._limits, self._concurrency, self._clock = settings.breaker, settings.concurrency, clock
        self._slots = anyio.Semaphore(settings.concurrency, fast_acquire=True)
        self._in_a_row = 0
        self._ever = 0
        self._open_until = 0.0
        self._on_trial = False

    @contextmanager
    def breaker(self) -> Generator[Verdict]:
        """Surrounds a whole call, with its retries. Raises `NotSent` while the breaker is open."""
        trial = self._in_a_row >= self._limits.failures
        if trial:
            self._begin_trial()
        verdict, ever = Verdict(), self._ever
        try:
            yield verdict
        finally:
            if trial:
                self._on_trial = False
            if verdict.was_answered:
                self._in_a_row = 0
            # A call that was under way when a failure was counted fell to the same blow.
            elif verdict.was_answered is False and ever == self._ever:
                self._ever += 1
                self._in_a_row += 1
                self._open_until = self._clock() + self._limits.seconds

    def _begin_trial(self) -> None:
        wait = self._open_until - self._clock()
        if wait <= 0 and not self._on_trial:
            self._on_trial = True
            return
        said = "its last call got no answer"
        if self._in_a_row > 1:
            said = f"its last {self._in_a_row} calls got no answer"
        if self._on_trial:
            raise NotSent(f"{said}, and one is now trying it", self._limits.seconds)
        raise NotSent(f"{said}, so it is left alone for {math.ceil(wait)} s", wait)

    @asynccontextmanager
    async def slot(self, timeout: float) -> AsyncGenerator[None]:
        """Surrounds one attempt. Those who wait are served in the order in which they came."""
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
        raise Crowded(
            f"it takes {self._concurrency} calls at a time, and this one's turn "
            f"did not come within {timeout:.3g} s"
        )
