"""The time that code sees."""

import asyncio
from datetime import datetime, timedelta, timezone

from trunkline.code_mode.errors import CodeStopped
from trunkline.store.rows import now
from trunkline_common.errors import Code, Failure


class CodeClock:
    """A clock that moves only when a call or a sleep ends.

    So code that is run again with the same results reads the same times, and makes the same writes.
    """

    def __init__(self, began: datetime, utc_offset: timedelta, max_sleep_seconds: float) -> None:
        self.time, self.zone = began, timezone(utc_offset)
        self._max_sleep, self._slept = max_sleep_seconds, 0.0

    def move_to(self, time: datetime) -> None:
        self.time = max(self.time, time)

    def end_of_sleep(self, seconds: float, line: int | None) -> datetime:
        """Raises at once if the code would sleep for too long in all."""
        if not self._slept + seconds <= self._max_sleep:
            message = f"It would sleep for more than {self._max_sleep:g} s (limits.code_seconds)."
            raise CodeStopped(Failure(Code.TIMEOUT, message), line)
        return self.time + timedelta(seconds=seconds)

    async def sleep_until(self, end: datetime) -> None:
        """Code that is run again does not wait, since the end is then in the past."""
        seconds = max((end - self.time).total_seconds(), 0)
        self._slept += seconds
        await asyncio.sleep(min((end - now()).total_seconds(), seconds))
        self.move_to(end)
