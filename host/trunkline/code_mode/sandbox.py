"""Running Python on pydantic-monty, in a process of its own. No other module uses that library."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic_monty as monty

from trunkline.catalog.signatures import is_function_name
from trunkline.code_mode.clock import CodeClock
from trunkline.code_mode.errors import CodeStopped, invalid_code
from trunkline.code_mode.hints import with_hint
from trunkline.code_mode.limits import MAX_MEMORY_BYTES, MAX_PRINTED_CHARS, MAX_PROGRAMS
from trunkline.code_mode.source import FINISH_FUNCTION, Source
from trunkline_common.errors import Code, Failure

CALL_FUNCTION = "call"

_SCRIPT = "code.py"
_NICENESS = 10
_MAX_ERROR_CHARS = 2000
_QUICK_TURNS, _PAUSE_SECONDS = 5000, 0.001
"""After this many questions that are no calls, each waits a little, to leave the host free."""


@dataclass(frozen=True)
class ToolRequested:
    """The code has called `call`, or a tool's own function."""

    id: int
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: int | None


@dataclass(frozen=True)
class SleepRequested:
    """The code has called `asyncio.sleep`."""

    id: int
    seconds: float
    line: int | None


@dataclass(frozen=True)
class FinishRequested:
    """The code has its value, and waits for its other tasks and calls to end."""

    id: int


@dataclass(frozen=True)
class Blocked:
    """The code cannot go on until one of its requests is answered."""


@dataclass(frozen=True)
class Finished:
    """The code has run to its end."""

    value: object


Event = ToolRequested | SleepRequested | FinishRequested | Blocked | Finished


class UncaughtError(CodeStopped):
    """An exception that the code raised, or was given, and did not catch."""

    def __init__(self, kind: str, text: str, line: int | None) -> None:
        message = f"{kind}: {text[:_MAX_ERROR_CHARS]}" if text else kind
        super().__init__(Failure(Code.INVALID_ARGUMENT, with_hint(message)), line)
        self.text = text


class Sandbox:
    """The worker processes. Each runs one program, so nothing passes from one to the next."""

    def __init__(self) -> None:
        self._pool: monty.AsyncMonty | None = None
        self._opening, self._resources = asyncio.Lock(), AsyncExitStack()

    @asynccontextmanager
    async def load(
        self, source: Source, *, seconds: float, clock: CodeClock, seed: str, printed: list[str]
    ) -> AsyncGenerator["Program"]:
        """What the program prints is added to `printed`. Its process ends with the block."""
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": seconds,
            "max_memory": MAX_MEMORY_BYTES,
            "max_suspensions": sys.maxsize,  # calls and time have limits with clearer errors
        }
        policy: monty.OSPolicy = {
            "datetime": "call_host",
            "sleep": "call_host",
            "timezone": {"offset_seconds": int(clock.zone.utcoffset(None).total_seconds())},
            "random_start": {"seed": seed},
        }
        async with AsyncExitStack() as stack:
            try:
                pool = await self._open()
                checkout = pool.checkout(script_name=_SCRIPT, limits=limits, os_policy=policy)
                session = await stack.enter_async_context(checkout)
            except (monty.MontyError, OSError, RuntimeError) as error:
                raise SandboxUnavailable(str(error)) from None
            _lower_priority(session.worker_pid)
            yield Program(session, source, seconds, clock, printed)

    async def close(self) -> None:
        await self._resources.aclose()

    async def _open(self) -> monty.AsyncMonty:
        async with self._opening:
            if self._pool is None:
                pool = monty.AsyncMonty(
                    min_processes=0, max_processes=MAX_PROGRAMS, max_checkouts_per_worker=1
                )
                self._pool = await self._resources.enter_async_context(pool)
            return self._pool


class SandboxUnavailable(Exception):
    """No worker could be started. The message may name a path."""


class Program:
    """Code in a worker. Each method runs it to its next `Event`, or raises `CodeStopped`."""

    def __init__(
        self,
        session: monty.AsyncMontySession,
        source: Source,
        seconds: float,
        clock: CodeClock,
        printed: list[str],
    ) -> None:
        self._session, self._clock = session, clock
        self.source, self._prelude = source.text, source.prelude
        self._encoded = source.text.encode()
        self._seconds, self._printed, self._printed_chars = seconds, printed, 0
        self._snapshot: monty.AsyncSnapshot | None = None
        self._turn: asyncio.Timeout | None = None
        self._loop = asyncio.get_running_loop()
        self._other_turns, self._other_seconds = 0, 0.0

    async def start(self) -> Event:
        if self._prelude:
            await self._run(self._session.feed_start(self._prelude))
        return await self._run(self._session.feed_start(self.source, print_callback=self._print))

    async def accept(self) -> Event:
        """After a request: the code gets an awaitable, and goes on."""
        assert isinstance(self._snapshot, monty.AsyncFunctionSnapshot)
        return await self._run(self._snapshot.resume({"future": ...}))

    async def answer(self, id_: int, value: object) -> Event:
        """After `Blocked`: the request's awaitable gives this value, or raises this exception."""
        assert isinstance(self._snapshot, monty.AsyncFutureSnapshot)
        settled: monty.ExternalSettledResult = {"return_value": value}
        if isinstance(value, Exception):
            settled = {"exception": value}
        return await self._run(self._snapshot.resume({id_: settled}))

    async def _run(self, turn: Awaitable[monty.AsyncSnapshot]) -> Event:
        try:
            async with asyncio.timeout(None) as self._turn:
                self._snapshot = await turn
                while (event := await self._as_event(self._snapshot)) is None:
                    self._snapshot = await self._answer_other(self._snapshot)
        except monty.MontyError as error:
            raise self._as_stop(error) from None
        except TimeoutError:  # set off by `_print`
            event = Blocked()
        finally:
            self._turn = None
        if self._printed_chars > MAX_PRINTED_CHARS:
            raise invalid_code(f"It printed more than {MAX_PRINTED_CHARS:,} characters.")
        return event

    async def _as_event(self, snapshot: monty.AsyncSnapshot) -> Event | None:
        """None for a question that this class answers by itself."""
        if isinstance(snapshot, monty.MontyComplete):
            return Finished(snapshot.output)
        if isinstance(snapshot, monty.AsyncFutureSnapshot):
            return Blocked()
        if isinstance(snapshot, monty.AsyncNameLookupSnapshot):
            return None
        name = snapshot.function_name
        if snapshot.is_os_function and name == "asyncio.sleep":
            await self._count_other_turn(time.perf_counter())
            return SleepRequested(snapshot.call_id, snapshot.args[0], self._line_of(snapshot))
        if name == FINISH_FUNCTION:
            await self._count_other_turn(time.perf_counter())
            return FinishRequested(snapshot.call_id)
        if not snapshot.is_os_function and _is_tool_function(name):
            line = self._line_of(snapshot)
            return ToolRequested(snapshot.call_id, name, snapshot.args, snapshot.kwargs, line)
        return None

    async def _answer_other(self, snapshot: monty.AsyncSnapshot) -> monty.AsyncSnapshot:
        """The time, or a name. Files, the environment and other modules are refused."""
        if isinstance(snapshot, monty.AsyncNameLookupSnapshot):
            name = snapshot.variable_name
            is_known = _is_tool_function(name)
            turn = snapshot.resume(value=_function_named(name)) if is_known else snapshot.resume()
        else:
            assert isinstance(snapshot, monty.AsyncFunctionSnapshot)
            if snapshot.function_name == "time.sleep":
                end = self._clock.end_of_sleep(snapshot.args[0], self._line_of(snapshot))
                await self._clock.sleep_until(end)
                turn = snapshot.resume({"return_value": None})
            elif snapshot.is_os_function and (now := self._read_clock(snapshot)) is not None:
                turn = snapshot.resume({"return_value": now})
            else:
                turn = snapshot.resume_auto()  # it was given no files and no functions
        started = time.perf_counter()
        following = await turn
        await self._count_other_turn(started)
        return following

    async def _count_other_turn(self, started: float) -> None:
        """The worker's own clock stands still while it waits for the host."""
        self._other_turns += 1
        if self._other_turns > _QUICK_TURNS:
            await asyncio.sleep(_PAUSE_SECONDS)
        self._other_seconds += time.perf_counter() - started
        if self._other_seconds > self._seconds:
            raise self._out_of_time()

    def _read_clock(self, snapshot: monty.AsyncFunctionSnapshot) -> object:
        local = self._clock.time.astimezone(self._clock.zone)
        match snapshot.function_name, snapshot.args:
            case "time.time", _:
                return local.timestamp()
            case "date.today", _:
                return local.date()
            case "datetime.now", (None,):
                return local.replace(tzinfo=None)
            case "datetime.now", (zone,):
                return local.astimezone(zone)
            case _:
                return None

    def _print(self, _stream: str, text: str) -> None:
        if self._printed_chars > MAX_PRINTED_CHARS:
            return
        self._printed.append(text)
        self._printed_chars += len(text)
        if self._printed_chars > MAX_PRINTED_CHARS:  # an error here would wait for the turn's end
            self._loop.call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        if self._turn and not self._turn.expired():
            self._turn.reschedule(0)

    def _line_of(self, snapshot: monty.AsyncFunctionSnapshot) -> int | None:
        position = snapshot.position
        if position.filename == "<string>":  # in eval or exec
            return None
        return self._encoded.count(b"\n", 0, position.start) + 1

    def _as_stop(self, error: monty.MontyError) -> CodeStopped:
        if isinstance(error, monty.MontyCrashedError):
            if error.timed_out:
                return self._out_of_time()
            return CodeStopped(Failure(Code.UNAVAILABLE, "The process that ran it has ended."))
        cause, line = error.exception(), None
        if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
            lines = [frame.line for frame in error.traceback() if frame.filename != "<string>"]
            line = lines[-1] if lines else None
        text = str(cause)
        if isinstance(cause, TimeoutError) and text.startswith("feed time limit exceeded"):
            return self._out_of_time(line)
        if isinstance(cause, MemoryError):
            return invalid_code(f"It needs more than {MAX_MEMORY_BYTES >> 20} MB of memory.", line)
        return UncaughtError(type(cause).__name__, text, line)

    def _out_of_time(self, line: int | None = None) -> CodeStopped:
        message = f"It computed for more than {self._seconds:g} s (limits.code_seconds)."
        return CodeStopped(Failure(Code.TIMEOUT, message), line)


def _is_tool_function(name: str) -> bool:
    """By the name alone, so that code takes the same path whichever servers are up."""
    return name == CALL_FUNCTION or is_function_name(name)


def _function_named(name: str) -> Callable[[], None]:
    """For code that uses a function as a value. The worker takes only its name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _lower_priority(pid: int | None) -> None:
    """Code that computes must not take the processor from the host and its servers."""
    if pid is None or sys.platform == "win32":
        return
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, _NICENESS)
        for thread in Path(f"/proc/{pid}/task").iterdir():  # on Linux, each has its own
            os.setpriority(os.PRIO_PROCESS, int(thread.name), _NICENESS)
