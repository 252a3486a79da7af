"""Storing the audit log's rows in batches, with those that a stopped host left behind."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from trunkline.store.locks import NO_LOCKS
from trunkline.store.rows import NewCall
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.25
_MAX_WAITING = 100_000
"""Rows kept in memory while the store cannot be written."""
_PURGE_SECONDS, _WARNING_SECONDS = 3600, 60


class BatchWriter:
    """A queue of rows for the store. It also runs `purge` hourly, until that returns False."""

    def __init__(self, store: Store, purge: Callable[["Transaction"], bool]) -> None:
        self._store, self._purge = store, purge
        self._waiting: list[NewCall] = []
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._flushing = asyncio.Lock()
        self._next_purge = self._next_warning = 0.0

    def check_room(self) -> None:
        """Reads continue while the store is down, unless they could never reach the record."""
        self._store.check_present()
        if len(self._waiting) >= _MAX_WAITING:
            message = f"{_MAX_WAITING:,} calls wait for the store to record them."
            raise Failure(Code.UNAVAILABLE, f"{message} Nothing was run. Tell the user.")

    def add(self, row: NewCall) -> None:
        # Past the limit no call runs, so only refusals are left out.
        if row["attempts"] or len(self._waiting) < _MAX_WAITING:
            self._waiting.append(row)
            self._store.spool.add(row)

    def flush_later(self) -> None:
        def start() -> None:
            self._tasks.add(task := asyncio.create_task(self._flush()))
            task.add_done_callback(self._tasks.discard)

        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, start)

    async def catch_up(self) -> None:
        """Before the record is read."""
        await self._flush()
        await self._recover()

    async def close(self) -> None:
        if self._timer:
            await self._flush()
        await asyncio.gather(*self._tasks)
        if self._timer:
            self._timer.cancel()
            log.warning("%d calls are not on record until the store is back.", len(self._waiting))

    async def _flush(self) -> None:
        async with self._flushing:
            if self._timer:
                self._timer.cancel()
            self._timer, rows, files = None, list(self._waiting), self._store.spool.end_batch()
            try:
                if rows:
                    await self._store.write(lambda t: t.calls.add(rows), NO_LOCKS)
            except Failure as failure:
                self.flush_later()
                return self._warn(failure)
            del self._waiting[: len(rows)]
            self._store.spool.remove(files)
        if time.monotonic() > self._next_purge:
            self._next_purge = time.monotonic() + _PURGE_SECONDS
            with suppress(Failure):
                await self._recover()
                while await self._store.write(self._purge):
                    pass
        return None

    async def _recover(self) -> None:
        rows, abandoned = await asyncio.to_thread(self._store.spool.of_other_hosts)
        if rows:  # with the whole store locked, since their own host may be storing them too
            await self._store.write(lambda t: t.calls.add(rows))
        self._store.spool.remove(abandoned)

    def _warn(self, failure: Failure) -> None:
        if time.monotonic() > self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_SECONDS
            log.warning("calls are not being recorded: %s", failure)
