"""Running the user's code, so that it neither blocks the event loop nor ends the process."""

import asyncio
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from pydantic_core import from_json, to_json

from trunkline.sources.python.stdout import owns_stdout
from trunkline_common.errors import Code, Failure
from trunkline_common.yaml_values import without_surrogates

_IDLE_SECONDS = 60
_MAX_MESSAGE_CHARS = 2000

_Job = Callable[[], Callable[[], object]]
"""It returns the function that reports its end."""
_idle_threads: list[SimpleQueue[_Job]] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle_threads.clear)


class UserCodeError(Exception):
    """The user's code raised something other than `Failure`. The message is its type and text."""

    def __init__(self, error: BaseException) -> None:
        summary = "".join(traceback.format_exception_only(error)).strip()
        if isinstance(error, SyntaxError):
            summary = f"{type(error).__name__}: {error.msg}"
        super().__init__(without_surrogates(summary[:_MAX_MESSAGE_CHARS]).rstrip("."))
        self.error = error

    def place_in(self, file: Path | None) -> str | None:
        """Such as `shop.py:12`: the last line of that file that ran, or has a syntax error."""
        error = self.error
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            return f"{error.filename}:{error.lineno}"
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if Path(frame.f_code.co_filename) == file:
                return f"{file}:{line}"
        return None

    @property
    def traceback(self) -> str:
        return without_surrogates("".join(traceback.format_exception(self.error)))


async def run_user_code(function: Callable[[], Any], *, is_async: bool) -> Any:
    """Raises `Failure` if the function does, and `UserCodeError` for all else that it raises.

    Unless it `is_async`, it runs in a thread, which continues if the caller is cancelled.
    """
    token = owns_stdout.set(False)
    try:
        value = function() if is_async else await _run_in_thread(function)
        while inspect.isawaitable(value):  # also one that the function forgot to await
            value = await value
        return value
    except Failure as failure:
        raise _as_plain_failure(failure) from None
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise UserCodeError(error) from None  # it awaited something that was cancelled
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # `sys.exit` included
        raise UserCodeError(error) from None
    finally:
        owns_stdout.reset(token)


def _as_plain_failure(failure: Failure) -> Failure | UserCodeError:
    """Its code may be text, and its details may be anything."""
    try:
        plain = Failure(Code(failure.code), without_surrogates(str(failure.message)))
        plain.details = from_json(to_json(failure.details, inf_nan_mode="strings", fallback=str))
    except Exception as error:
        return UserCodeError(error.with_traceback(failure.__traceback__))
    return plain


async def _run_in_thread(function: Callable[[], Any]) -> Any:
    """Unlike those of an executor, these threads are not waited for when the process exits.

    A function that hangs would also keep one of the few threads that the rest of the host shares.
    """
    loop, context = asyncio.get_running_loop(), copy_context()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def finish(value: object, error: BaseException | None) -> None:
        if not future.done():
            future.set_result((value, error))

    def job() -> Callable[[], object]:
        try:
            outcome = context.run(function), None
        except BaseException as error:
            outcome = None, error
        return lambda: loop.call_soon_threadsafe(finish, *outcome)

    try:
        jobs = _idle_threads.pop()
    except IndexError:
        jobs = SimpleQueue[_Job]()
        threading.Thread(target=_work, args=(jobs,), name="user code", daemon=True).start()
    jobs.put(job)
    value, error = await future
    if isinstance(error, KeyboardInterrupt):  # no signal raises it in a thread
        raise RuntimeError("KeyboardInterrupt") from error
    if error is not None:
        raise error
    return value


def _work(jobs: SimpleQueue[_Job]) -> None:
    while True:
        try:
            report = jobs.get(timeout=_IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):  # it was just taken, so a job is about to come
                return _idle_threads.remove(jobs)
            continue
        _idle_threads.append(jobs)  # before the report, so that the next call finds this thread
        with suppress(RuntimeError):  # the loop has closed
            report()
