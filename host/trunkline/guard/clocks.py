"""Time limits that stand still while a person is being asked."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

_running: ContextVar["tuple[Clock, ...]"] = ContextVar("clocks", default=())


class Clock:
    """It starts when it is made. Several tasks may run under one."""

    def __init__(self, seconds: float | None) -> None:
        self._time = asyncio.get_running_loop().time
        self._ends = None if seconds is None else self._time() + seconds
        self._limits: set[asyncio.Timeout] = set()
        self._questions, self._since = 0, 0.0
        self.stood = 0.0
        """Seconds for which it was stopped."""

    @property
    def deadline(self) -> float | None:
        return None if self._questions or self._ends is None else self._ends + self.stood

    @property
    def is_up(self) -> bool:
        return self.deadline is not None and self._time() >= self.deadline

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        """Raises TimeoutError."""
        async with asyncio.timeout_at(self.deadline) as limit:
            self._limits.add(limit)
            token = _running.set((*_running.get(), self))
            try:
                yield
            finally:
                _running.reset(token)
                self._limits.discard(limit)

    def count_question(self, change: int) -> None:
        if not self._questions:
            self._since = self._time()
        self._questions += change
        if not self._questions:
            self.stood += self._time() - self._since
        for limit in self._limits:
            if not limit.expired():
                limit.reschedule(self.deadline)


@contextmanager
def clocks_stopped() -> Generator[None]:
    """All that the current task runs under."""
    clocks = _running.get()
    for clock in clocks:
        clock.count_question(+1)
    try:
        yield
    finally:
        for clock in clocks:
            clock.count_question(-1)
