"""One try of a program: it runs, and its calls are made, until it ends or must stop."""

import asyncio
from collections import deque
from dataclasses import dataclass
from datetime import datetime

import anyio
from pydantic_core import from_json

from trunkline.code_mode.call_log import LoggedAnswer, LoggedCall
from trunkline.code_mode.clock import CodeClock
from trunkline.code_mode.code_calls import CodeCalls, InnerCall, must_wait
from trunkline.code_mode.errors import CodeStopped, invalid_code
from trunkline.code_mode.limits import MAX_CONCURRENT_READS, MAX_EXCHANGED_CHARS
from trunkline.code_mode.requests import read_request
from trunkline.code_mode.sandbox import (
    Blocked,
    Event,
    Finished,
    Program,
    SleepRequested,
    ToolRequested,
    UncaughtError,
)
from trunkline_common.errors import Failure


@dataclass(frozen=True)
class _Awaitable:
    """What the code may be waiting for: a call, or the end of a sleep."""

    id: int
    subject: InnerCall | datetime


class Execution:
    """Runs a program, and gives it the answers to its calls in the order in which it made them.

    That order, and not the speed of servers, decides what the code does next. So it does the same
    when it is run again. A write is sent when all earlier calls are answered, and no later call
    starts before it has ended. The reads between two writes run concurrently.
    """

    def __init__(
        self, program: Program, calls: CodeCalls, clock: CodeClock, max_calls: int
    ) -> None:
        self._program, self._calls, self._clock, self._max_calls = program, calls, clock, max_calls
        self.made: list[InnerCall] = []
        """Every call of the code so far, by number."""
        self._unanswered = deque[_Awaitable]()
        self._looked_up = self._next_to_start = 0
        """Numbers of calls."""
        self._reads: dict[int, asyncio.Task[LoggedCall]] = {}
        self._running_reads, self._may_start_reads = 0, True
        self._exchanged_chars = 0
        self._given_failures: dict[str, CodeStopped] = {}
        """By the text of the exception that the code got."""

    async def run(self) -> object:
        """The value of the code's last expression. Raises `CodeStopped`."""
        try:
            value = await self._run_program()
            await self._make_unawaited_calls()
        except CodeStopped as stop:
            if must_wait(stop.failure):
                await self._keep_running_reads()
            raise
        finally:
            await self._cancel_reads()
        return value

    async def _run_program(self) -> object:
        try:
            event = await self._program.start()
            while not isinstance(event, Finished):
                event = await self._handle(event)
        except UncaughtError as error:
            raise self._given_failures.get(error.text, error) from None
        return event.value

    async def _handle(self, event: ToolRequested | SleepRequested | Blocked) -> Event:
        if isinstance(event, ToolRequested):
            self._unanswered.append(_Awaitable(event.id, await self._add_call(event)))
            return await self._program.accept()
        if isinstance(event, SleepRequested):
            end = self._clock.end_of_sleep(event.seconds, event.line)
            self._unanswered.append(_Awaitable(event.id, end))
            return await self._program.accept()
        if not self._unanswered:
            raise invalid_code("It waits for something that never comes.")
        first = self._unanswered.popleft()
        if isinstance(first.subject, datetime):
            await self._clock.sleep_until(first.subject)
            return await self._program.answer(first.id, None)
        answer = await self._answer(first.subject)
        self._clock.move_to(answer.at)
        if stop := _as_stop(first.subject, answer):
            text = f"{stop.failure.code.value}: {stop.failure.message}"
            self._given_failures[text] = stop
            return await self._program.answer(first.id, RuntimeError(text))
        return await self._program.answer(first.id, from_json(answer.value))

    async def _add_call(self, event: ToolRequested) -> InnerCall:
        if len(self.made) == self._max_calls:
            message = f"It makes more than {self._max_calls:,} calls (limits.code_calls)."
            raise invalid_code(message, event.line)
        request = await read_request(event)
        self._exchanged_chars += request.chars
        self._check_exchanged(event.line)
        self.made.append(self._calls.make(len(self.made), request))
        return self.made[-1]

    async def _make_unawaited_calls(self) -> None:
        """The code has ended, so nothing can catch the failure of a write."""
        while self._unanswered:
            if isinstance(inner := self._unanswered.popleft().subject, InnerCall):
                stop = _as_stop(inner, await self._answer(inner))
                if stop and self._calls.is_write(inner):
                    raise stop

    async def _answer(self, inner: InnerCall) -> LoggedAnswer:
        """For the first call that has none."""
        logged, answer = None, self._calls.logged_answer(inner)
        if answer is None:
            await self._look_up_tools()
            if self._calls.is_write(inner):
                logged = await self._calls.write(inner)
            else:
                logged = await self._read(inner)
            answer = logged.answer
            assert answer
        if logged is None or logged.is_write:
            self._exchanged_chars += len(answer.value)
        self._calls.note_answered(inner, logged)
        self._next_to_start = max(self._next_to_start, inner.number + 1)
        self._check_exchanged(inner.request.line)
        return answer

    async def _look_up_tools(self) -> None:
        """All at once, since each may have to start its server."""
        new = [one for one in self.made[self._looked_up :] if not self._calls.logged_answer(one)]
        names = list({one.call.name for one in new})
        tools = dict(
            zip(names, await asyncio.gather(*map(self._calls.find_tool, names)), strict=True)
        )
        for one in new:
            one.tool = tools[one.call.name]
        self._looked_up = len(self.made)

    async def _read(self, inner: InnerCall) -> LoggedCall:
        if inner.number == self._next_to_start:
            self._start_next_read()
        self._start_reads()
        await asyncio.wait([self._reads[inner.number]])
        return self._reads.pop(inner.number).result()

    def _start_reads(self) -> None:
        """Those up to the next write, as far as there is room."""
        while self._may_start_reads and self._running_reads < MAX_CONCURRENT_READS:
            if self._next_to_start >= self._looked_up:
                return
            inner = self.made[self._next_to_start]
            if self._calls.logged_answer(inner):
                self._next_to_start += 1
            elif self._calls.is_write(inner):
                return
            else:
                self._start_next_read()

    def _start_next_read(self) -> None:
        inner = self.made[self._next_to_start]
        self._reads[inner.number] = task = asyncio.create_task(self._calls.read(inner))
        task.add_done_callback(self._on_read_ended)
        self._next_to_start += 1
        self._running_reads += 1

    def _on_read_ended(self, task: asyncio.Task[LoggedCall]) -> None:
        self._running_reads -= 1
        if task.cancelled() or task.exception():
            self._may_start_reads = False
        elif answer := task.result().answer:
            self._exchanged_chars += len(answer.value)
        if self._exchanged_chars <= MAX_EXCHANGED_CHARS:
            self._start_reads()

    async def _keep_running_reads(self) -> None:
        """One may have spent an approval, and would need another if it were made again."""
        self._may_start_reads = False
        for number, task in self._reads.items():
            await asyncio.wait([task])
            if not task.cancelled() and not task.exception() and task.result().is_done:
                self._calls.note_answered(self.made[number], task.result())

    async def _cancel_reads(self) -> None:
        self._may_start_reads = False
        if running := [task for task in self._reads.values() if task.cancel()]:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(running)

    def _check_exchanged(self, line: int | None) -> None:
        if self._exchanged_chars > MAX_EXCHANGED_CHARS:
            size = f"{MAX_EXCHANGED_CHARS >> 20} MB"
            raise invalid_code(f"The arguments and results of its calls exceed {size}.", line)


def _as_stop(inner: InnerCall, answer: LoggedAnswer) -> CodeStopped | None:
    """How the code ends if it does not catch the call's failure."""
    if answer.error is None or (failure := Failure.from_text(answer.error)) is None:
        return None
    if inner.call.name not in failure.message:
        failure.message = f"{inner.call.name[:200]}: {failure.message}"
    return CodeStopped(failure, inner.request.line)
