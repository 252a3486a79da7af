"""One try of a program: it runs, and its calls are made, until it ends or must stop."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime

from pydantic_core import from_json

from trunkline.code_mode.call_log import LoggedAnswer
from trunkline.code_mode.clock import CodeClock
from trunkline.code_mode.code_calls import CodeCalls, InnerCall
from trunkline.code_mode.errors import CodeStopped, invalid_code
from trunkline.code_mode.limits import MAX_EXCHANGED_CHARS
from trunkline.code_mode.read_scheduler import ReadScheduler
from trunkline.code_mode.requests import read_request
from trunkline.code_mode.sandbox import (
    Blocked,
    Event,
    Finished,
    FinishRequested,
    Program,
    SleepRequested,
    ToolRequested,
    UncaughtError,
)
from trunkline.guard.failures import must_wait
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
        self._reads, self._unanswered = ReadScheduler(calls), deque[_Awaitable]()
        self._finish_id: int | None = None
        """Set once the code has its value, and only its other tasks may be left."""
        self._late_failure: CodeStopped | None = None
        """A write that failed after that. The value would not show it."""
        self._exchanged_chars = 0
        self._given_failures: dict[str, CodeStopped] = {}
        """By the text of the exception that the code got."""

    async def run(self) -> object:
        """The value of the code's last expression. Raises `CodeStopped`."""
        try:
            event = await self._program.start()
            while not isinstance(event, Finished):
                event = await self._handle(event)
        except UncaughtError as error:
            raise self._given_failures.get(error.text, error) from None
        except CodeStopped as stop:
            if must_wait(stop.failure):
                await self._reads.keep_results()
            raise
        finally:
            await self._reads.cancel()
        if self._late_failure:
            raise self._late_failure
        if left := [one.subject for one in self._unanswered if isinstance(one.subject, InnerCall)]:
            message = f"It ended before {left[0].call.name[:200]} had answered. Await every call."
            raise invalid_code(message, left[0].request.line)
        return event.value

    async def _handle(
        self, event: ToolRequested | SleepRequested | FinishRequested | Blocked
    ) -> Event:
        match event:
            case ToolRequested():
                self._unanswered.append(_Awaitable(event.id, await self._add_call(event)))
            case SleepRequested():
                end = self._clock.end_of_sleep(event.seconds, event.line)
                self._unanswered.append(_Awaitable(event.id, end))
            case FinishRequested():
                self._finish_id = event.id
            case Blocked():
                return await self._answer_first()
        return await self._program.accept()

    async def _add_call(self, event: ToolRequested) -> InnerCall:
        if len(self.made) == self._max_calls:
            message = f"It makes more than {self._max_calls:,} calls (limits.code_calls)."
            raise invalid_code(message, event.line)
        request = await read_request(event, self._program.source)
        self._count_exchanged(request.chars, event.line)
        self.made.append(self._calls.make(len(self.made), request))
        return self.made[-1]

    async def _answer_first(self) -> Event:
        if not self._unanswered:
            finish_id, self._finish_id = self._finish_id, None
            if finish_id is None:
                raise invalid_code("It waits for something that never comes.")
            return await self._program.answer(finish_id, None)
        first = self._unanswered.popleft()
        if isinstance(first.subject, datetime):
            await self._clock.sleep_until(first.subject)
            return await self._program.answer(first.id, None)
        answer = await self._get_answer(first.subject)
        self._clock.move_to(answer.at)
        if (stop := _stop_if_uncaught(first.subject, answer)) is None:
            return await self._program.answer(first.id, from_json(answer.value))
        if self._finish_id is not None and self._calls.is_write(first.subject):
            self._late_failure = self._late_failure or stop
        text = f"{stop.failure.code.value}: {stop.failure.message}"
        self._given_failures[text] = stop
        return await self._program.answer(first.id, RuntimeError(text))

    async def _get_answer(self, inner: InnerCall) -> LoggedAnswer:
        logged, answer = None, self._calls.logged_answer(inner)
        if answer is None:
            await self._reads.add_new(self.made)
            is_write = self._calls.is_write(inner)
            logged = await (self._calls.write(inner) if is_write else self._reads.take(inner))
            answer = logged.answer
            assert answer
        self._calls.note_answered(inner, logged)
        self._count_exchanged(len(answer.value), inner.request.line)
        return answer

    def _count_exchanged(self, chars: int, line: int | None) -> None:
        self._exchanged_chars += chars
        if self._exchanged_chars > MAX_EXCHANGED_CHARS:
            size = f"{MAX_EXCHANGED_CHARS >> 20} MB"
            raise invalid_code(f"The arguments and results of its calls exceed {size}.", line)


def _stop_if_uncaught(inner: InnerCall, answer: LoggedAnswer) -> CodeStopped | None:
    """How the code ends if it does not catch the call's failure. None if the call succeeded."""
    if answer.error is None or (failure := Failure.from_text(answer.error)) is None:
        return None
    if inner.call.name not in failure.message:
        failure.message = f"{inner.call.name[:200]}: {failure.message}"
    return CodeStopped(failure, inner.request.line)
