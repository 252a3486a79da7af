"""Starting the reads of code before it waits for them, so that they run concurrently."""

import asyncio

import anyio

from trunkline.code_mode.call_log import LoggedCall
from trunkline.code_mode.code_calls import CodeCalls, InnerCall
from trunkline.code_mode.limits import MAX_CONCURRENT_READS, MAX_EXCHANGED_CHARS


class ReadScheduler:
    """Starts reads in the order of the calls, up to the next write that has no answer yet."""

    def __init__(self, calls: CodeCalls) -> None:
        self._calls = calls
        self._queue: list[InnerCall] = []
        """Every call whose tool has been looked up, by number."""
        self._next = 0
        """The number of the first call that has neither started nor been answered."""
        self._tasks: dict[int, asyncio.Task[LoggedCall]] = {}
        self._running, self._is_open = 0, True
        self._untaken_chars = 0

    async def add_new(self, made: list[InnerCall]) -> None:
        """Look up the tools of the new calls all at once, since each may have to start a server."""
        new = made[len(self._queue) :]
        names = list({one.call.name for one in new if not self._calls.logged_answer(one)})
        tools = await asyncio.gather(*map(self._calls.find_tool, names))
        by_name = dict(zip(names, tools, strict=True))
        for one in new:
            one.tool = by_name.get(one.call.name)
        self._queue += new

    async def take(self, inner: InnerCall) -> LoggedCall:
        """Wait for a read, once all calls before it are answered. Raises `CodeStopped`."""
        if inner.number not in self._tasks:
            self._next = inner.number
            self._start_next()
        self._start_more()
        await asyncio.wait([self._tasks[inner.number]])
        logged = self._tasks.pop(inner.number).result()
        self._untaken_chars -= _chars_of(logged)
        return logged

    async def keep_results(self) -> None:
        """For code that must wait. A read that spent an approval would need another."""
        self._is_open = False
        for number, task in self._tasks.items():
            await asyncio.wait([task])
            if not task.cancelled() and not task.exception() and task.result().is_done:
                self._calls.note_answered(self._queue[number], task.result())

    async def cancel(self) -> None:
        self._is_open = False
        if running := [task for task in self._tasks.values() if task.cancel()]:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(running)

    def _start_more(self) -> None:
        while self._is_open and self._next < len(self._queue):
            if self._running >= MAX_CONCURRENT_READS or self._untaken_chars > MAX_EXCHANGED_CHARS:
                return
            inner = self._queue[self._next]
            if self._calls.logged_answer(inner):
                self._next += 1
            elif self._calls.is_write(inner):
                return
            else:
                self._start_next()

    def _start_next(self) -> None:
        inner = self._queue[self._next]
        self._tasks[inner.number] = task = asyncio.create_task(self._calls.read(inner))
        task.add_done_callback(self._on_ended)
        self._next += 1
        self._running += 1

    def _on_ended(self, task: asyncio.Task[LoggedCall]) -> None:
        self._running -= 1
        if task.cancelled() or task.exception():
            self._is_open = False
        else:
            self._untaken_chars += _chars_of(task.result())
            self._start_more()


def _chars_of(logged: LoggedCall) -> int:
    return len(logged.answer.value) if logged.answer else 0
