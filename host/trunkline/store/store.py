"""The host's database. One thread writes, so that jobs which wait together share one sync."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from trunkline.store.events import StoreEvent
from trunkline.store.jobs import QueuedJob, locks_of, report_answers, report_error, run_jobs
from trunkline.store.locks import NO_LOCKS, Locks
from trunkline.store.spool import Spool
from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.json_values import digest
from trunkline_common.postgres_url import is_postgres_url

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction
    from trunkline_common.database import Database
    from trunkline_common.sqlite import NonBlockingWriter

T = TypeVar("T")
_MAX_JOBS_PER_COMMIT = 200
# Under load the event loop needs about this long for each answer. If the writer pauses meanwhile,
# more jobs share the round trips of its next transaction.
_PAUSE_SECONDS_PER_JOB, _MAX_PAUSE_SECONDS, _MIN_JOBS_FOR_PAUSE = 0.0002, 0.005, 4


# Threads of their own, since an async Python tool can fill the event loop's.
_readers = ThreadPoolExecutor(thread_name_prefix="store reads")


class StoreFailure(Failure):
    """The store cannot be used. The message may name its path or URL."""


class CommitUnknown(StoreFailure):
    """The connection broke during a commit, so the transaction may have been saved."""


class Store:
    """The database, opened on first use. A job may run twice if its first try is rolled back."""

    def __init__(self, target: str | Path, folder: Path) -> None:
        """`folder` is for this machine's own files."""
        self._target = target
        # A folder may serve several stores. The name leaves out a URL's user and password.
        name = target.name if isinstance(target, Path) else target.rpartition("@")[2]
        self.spool = Spool(folder / f"spool-{digest(name)[:8]}")
        self.shared = is_postgres_url(str(target))
        """Whether it is a database server, which replicas on other machines may use too."""
        self._stop, self._listeners = threading.Event(), list[threading.Thread]()
        self._database: Database | None = None
        self._opening = threading.Lock()
        self._jobs = queue.SimpleQueue[QueuedJob | None]()
        self._writer: threading.Thread | None = None
        self._closed = False
        self._last_queued: QueuedJob | None = None
        self._last_run: QueuedJob | None = None
        self._inline: tuple[NonBlockingWriter, Transaction] | None = None

    async def read(self, job: Callable[["Transaction"], T]) -> T:
        def run() -> T:
            from trunkline.store.transaction import Transaction

            with self._open().read() as conn:
                return job(Transaction(conn))

        with _store_failures():
            # With the context: a job may test names in the language of a console's reader.
            return await asyncio.wrap_future(_readers.submit(copy_context().run, run))

    async def write(self, job: Callable[["Transaction"], T], locks: Locks | None = None) -> T:
        """On disk when this returns. Jobs run in order, even if their callers stop waiting.

        With no `locks`, no other process writes while it runs.
        """
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._submit(QueuedJob(job, locks, answer))
        return await answer

    async def write_inline(
        self, job: Callable[["Transaction"], T], locks: Locks | None, *, sync: bool
    ) -> T:
        """For a caller who knows that the event loop has nothing else to do.

        Two hops to a thread cost more than the write. So it runs in this thread, unless it would
        have to wait for anything but the disk.
        """
        if (
            self._inline is None
            and self._database
            and (writer := self._database.non_blocking_writer())
        ):
            from trunkline.store.transaction import Transaction

            self._inline = writer, Transaction(writer.conn)
        if self._inline and not self._closed and self._last_run is self._last_queued:
            writer, transaction = self._inline
            with _store_failures():
                answer = writer.write(lambda: job(transaction), sync=sync)
            if answer:
                return answer[0]
        return await self.write(job, locks)

    def write_soon(
        self, job: Callable[["Transaction"], object], locks: Locks | None = None
    ) -> None:
        """For a caller that cannot wait, such as one being cancelled."""
        self._submit(QueuedJob(job, locks, None))

    def check_present(self) -> None:
        """Raises if the store's file was deleted or replaced since it was opened."""
        if self._database:
            with _store_failures():
                self._database.check_present()

    def announce(self, event: StoreEvent) -> None:
        """Send it to every process that listens to a shared store, this one included."""
        if self.shared:
            self.write_soon(lambda t: self._open().announce(t.conn, event.encode()), NO_LOCKS)

    def listen(self, listener: Callable[[StoreEvent], None]) -> None:
        """The listener is called in this event loop."""
        loop = asyncio.get_running_loop()

        def received(payload: str | None) -> None:
            if event := StoreEvent.decode(payload):
                loop.call_soon_threadsafe(listener, event)

        def keep_listening() -> None:
            while not self._stop.is_set():
                with suppress(Failure):
                    self._open().listen(received, self._stop)
                self._stop.wait(1)

        if self.shared:
            self._listeners.append(threading.Thread(target=keep_listening, daemon=True))
            self._listeners[-1].start()

    async def close(self) -> None:
        self._closed = True
        self.spool.end_batch()
        self._stop.set()
        for listener in self._listeners:
            await asyncio.to_thread(listener.join)
        if self._writer:
            self._jobs.put(None)
            await asyncio.to_thread(self._writer.join)
        if self._inline:
            self._inline[0].close()
        if self._database:
            self._database.close()

    def _submit(self, queued: QueuedJob) -> None:
        if self._closed:
            report_error([queued], Failure(Code.UNAVAILABLE, "The host has stopped."))
            return
        if self._writer is None:
            self._writer = threading.Thread(target=self._work, name="store", daemon=True)
            self._writer.start()
        self._last_queued = queued
        self._jobs.put(queued)

    def _open(self) -> "Database":
        from trunkline_common.database import Database

        with self._opening:
            if self._database is None:
                migrations = Path(__file__).with_name("migrations")
                try:
                    self._database = Database.open(self._target, name="host", migrations=migrations)
                except TrunklineError as error:
                    raise StoreFailure(Code.UNAVAILABLE, str(error)) from error
            return self._database

    def _work(self) -> None:
        while True:
            waiting = [self._jobs.get()]
            while len(waiting) < _MAX_JOBS_PER_COMMIT and not self._jobs.empty():
                waiting.append(self._jobs.get())
            if jobs := [job for job in waiting if job]:
                self._commit(jobs)
            if waiting[-1] is None:
                return
            if self.shared and len(jobs) >= _MIN_JOBS_FOR_PAUSE:
                time.sleep(min(len(jobs) * _PAUSE_SECONDS_PER_JOB, _MAX_PAUSE_SECONDS))

    def _commit(self, jobs: list[QueuedJob]) -> None:
        in_a_job = False
        try:  # any error that ended this thread would leave the callers waiting for ever
            from trunkline.store.transaction import Transaction

            with self._open().write(locks_of(jobs)) as conn:
                in_a_job = True
                answers = run_jobs(Transaction(conn), jobs)
                in_a_job = False
        except Exception as error:
            if isinstance(error, Failure):
                error = _as_store_failure(error)
            if in_a_job and len(jobs) > 1:  # one job's failure is not the others'
                for one in jobs:
                    self._commit([one])
            else:
                self._last_run = jobs[-1]
                report_error(jobs, error)
        else:
            self._last_run = jobs[-1]
            report_answers(answers)


def _as_store_failure(failure: Failure) -> Failure:
    """An unknown commit called no tool, so it must not be reported as a tool's unknown outcome."""
    if failure.code is Code.OUTCOME_UNKNOWN:
        return CommitUnknown(Code.UNAVAILABLE, failure.message)
    if failure.code is Code.UNAVAILABLE and type(failure) is Failure:
        return StoreFailure(failure.code, failure.message, **failure.details)
    return failure


@contextmanager
def _store_failures() -> Generator[None]:
    try:
        yield
    except Failure as failure:
        raise _as_store_failure(failure) from None
