"""One attempt at a call of a Python function, and what its end says about a write."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from typing import cast

from trunkline.sources.errors import FailedWhileRunning, RateLimited
from trunkline.sources.python.functions import FunctionTool
from trunkline.sources.python.return_values import UnfinishedWork, UnusableValue, to_result
from trunkline.sources.python.running import UserCodeError, run_user_code
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result, text_block
from trunkline.sources.server_log import ServerLog
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 5


class FunctionCaller:
    """Calls the functions of one source. A write that has begun is not stopped halfway."""

    def __init__(self, server_log: ServerLog, mask: Callable[[str], str]) -> None:
        self._server_log, self._mask = server_log, mask
        self._in_threads: set[object] = set()
        """A token for each sync function that runs, also if nobody waits for it any more."""
        self._writes: dict[asyncio.Task[Result], FunctionTool] = {}

    async def call(self, tool: FunctionTool, request: ToolRequest, concurrency: int) -> Result:
        """Raises as `ToolSource.call` does."""
        async_writes = sum(1 for one in self._writes.values() if one.is_async)
        if len(self._in_threads) + async_writes >= concurrency:
            raise RateLimited("calls that timed out or were cancelled still run")
        if not request.is_write:
            return await self._read(tool, request.arguments)
        task = asyncio.create_task(self._write(tool, request.arguments))
        self._writes[task] = tool
        task.add_done_callback(self._forget)
        await asyncio.wait([task])  # unlike `await`, it passes no cancellation on
        return task.result()

    async def close(self) -> None:
        if self._writes and (
            unfinished := (await asyncio.wait(self._writes, timeout=_CLOSE_SECONDS))[1]
        ):
            names = sorted({self._writes[task].definition["name"] for task in unfinished})
            log.warning("the host is closing while %s still writes.", ", ".join(names))
            for task in unfinished:
                task.cancel()

    async def _read(self, tool: FunctionTool, arguments: Json) -> Result:
        if tool.is_async:
            # It may never wait. A loop of such calls would then keep the record from being stored.
            await asyncio.sleep(0)
        try:
            return to_result(await self._run(tool, arguments))
        except UserCodeError as error:
            raise Failure(Code.DOWNSTREAM_ERROR, f"The tool failed: {self._note(error)}.") from None
        except (UnusableValue, UnfinishedWork) as error:
            raise Failure(Code.DOWNSTREAM_ERROR, f"The tool returned {error}.") from None

    async def _write(self, tool: FunctionTool, arguments: Json) -> Result:
        try:
            return to_result(await self._run(tool, arguments))
        except Failure as failure:
            if failure.code in (Code.TIMEOUT, Code.OUTCOME_UNKNOWN):
                raise FailedWhileRunning(f"it reported: {failure.message}") from None
            raise
        except UserCodeError as error:
            raise FailedWhileRunning(f"it raised {self._note(error)}") from None
        except UnfinishedWork as error:
            raise FailedWhileRunning(f"it returned {self._mask(str(error))}") from None
        except UnusableValue as error:
            text = f"The write succeeded. Its result cannot be shown: it returned {error}."
            return Result({"content": [text_block(text)]})

    async def _run(self, tool: FunctionTool, arguments: Json) -> object:
        token = object()

        def run_sync() -> object:
            self._in_threads.add(token)
            try:
                return _finished(tool.bind(arguments)())
            finally:
                self._in_threads.discard(token)

        async def run_async() -> object:
            return _finished(await tool.bind(arguments)())

        return await run_user_code(run_async if tool.is_async else run_sync, is_async=tool.is_async)

    def _note(self, error: UserCodeError) -> str:
        self._server_log.append(error.traceback)
        return self._mask(str(error))

    def _forget(self, task: asyncio.Task[Result]) -> None:
        del self._writes[task]
        if not task.cancelled():
            task.exception()  # retrieved, so that asyncio does not log it if nobody waits


def _finished(value: object) -> object:
    """A generator has done none of its work yet. A `Failure` was surely meant to be raised."""
    if isinstance(value, Failure):
        raise value
    return list(cast(Iterator[object], value)) if isinstance(value, Iterator) else value
