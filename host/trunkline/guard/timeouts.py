"""Timeouts that pause while a person is being asked."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar

_active: ContextVar["tuple[PausableTimeout, ...]"] = ContextVar("timeouts", default=())


class PausableTimeout:
    """A timeout that starts when it is created, and that several tasks may run under."""

    def __init__(self, seconds: float | None, within: "PausableTimeout | None" = None) -> None:
        """None is no limit. It never ends later than the timeout that it is `within`."""
        self._seconds, self._within = seconds, within
        self._time = asyncio.get_running_loop().time
        self._started = self._time()
        self._scopes: set[asyncio.Timeout] = set()
        self._pauses, self._paused_at = 0, 0.0
        self.paused_seconds = 0.0

    @property
    def deadline(self) -> float | None:
        """By the event loop's clock. None while it is paused."""
        if self._pauses or self._seconds is None:
            return None
        own = self._started + self._seconds + self.paused_seconds
        outer = self._within.deadline if self._within else None
        return own if outer is None else min(own, outer)

    def expires_within(self, seconds: float) -> bool:
        deadline = self.deadline
        return deadline is not None and self._time() + seconds >= deadline

    @property
    def is_expired(self) -> bool:
        return self.expires_within(0)

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        """Cancels the block and raises `TimeoutError` at the deadline."""
        async with asyncio.timeout_at(self.deadline) as scope:
            self._scopes.add(scope)
            token = _active.set((*_active.get(), self))
            try:
                yield
            finally:
                _active.reset(token)
                self._scopes.discard(scope)

    @contextmanager
    def paused(self) -> Generator[None]:
        if not self._pauses:
            self._paused_at = self._time()
        self._pauses += 1
        self._reschedule()
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.paused_seconds += self._time() - self._paused_at
            self._reschedule()

    def restart(self) -> None:
        """Give it its full time from now. Earlier pauses no longer extend the deadline."""
        self._started = self._time() - self.paused_seconds
        self._reschedule()

    def _reschedule(self) -> None:
        for scope in self._scopes:
            if not scope.expired():
                scope.reschedule(self.deadline)


@contextmanager
def timeouts_paused() -> Generator[None]:
    """Pause all that the current task runs under."""
    with ExitStack() as stack:
        for timeout in _active.get():
            stack.enter_context(timeout.paused())
        yield


def has_timed_out() -> bool:
    """Whether one that the current task runs under has expired."""
    return any(timeout.is_expired for timeout in _active.get())
