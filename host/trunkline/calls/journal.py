"""The journal of writes. Each is on disk before it is sent, so that a repeat can find it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from trunkline.calls.after_hooks import run_after_hooks
from trunkline.calls.attempt import Delivery, failure_for
from trunkline.calls.audit_log import AuditLog
from trunkline.calls.call import Call
from trunkline.calls.result_check import check_result
from trunkline.calls.sender import Sender
from trunkline.calls.unknown_outcomes import ask_status_tool, describe_late_answer, outcome_unknown
from trunkline.calls.writes import Write
from trunkline.sources.errors import DeliveryError, Lost, ProtocolFailure
from trunkline.sources.result import Result
from trunkline.store.jobs import BulkJob
from trunkline.store.locks import Locks, approval_lock
from trunkline.store.retries import NewEntry, WriteAnswer
from trunkline.store.rows import (
    LEASE_RENEWAL_SECONDS,
    OK,
    RUNNING,
    CallOutcome,
    new_event,
    new_id,
    now,
)
from trunkline.store.store import CommitUnknown, Store
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

T = TypeVar("T")
_Job = Callable[["Transaction"], object]

_LATE_ANSWER_SECONDS = 600
"""How long a write that timed out stays open for its answer."""
_POLL_SECONDS = 0.05
_MAX_JOBS_PER_RETRY = 1000
# After a lost attempt, only these errors can settle a write. Any other leaves it unknown.
_FINAL_CODES = (Code.INVALID_ARGUMENT, Code.NO_DATA)
# By these a server says that it changed nothing, and that the same call may work later.
_NOT_RUN_CODES = (Code.UNAVAILABLE, Code.APPROVAL_REQUIRED)


@dataclass(frozen=True, slots=True)
class _Beginning:
    """A write that is to enter the journal."""

    entry: NewEntry
    begin_alone: Callable[["Transaction"], bool]
    """For a write that matches an earlier entry."""


@dataclass(frozen=True, slots=True)
class _Ending:
    """A write that got its answer in time."""

    answer: WriteAnswer
    end_alone: _Job
    """For a write that has other tries, or whose outcome has been unknown."""


class Journal:
    """The step that stores a write's entry, sends the write, and stores its outcome."""

    def __init__(
        self,
        store: Store,
        audit_log: AuditLog,
        sender: Sender,
        run_call: Callable[[Call], Awaitable[Result]],
        *,
        owns_loop: bool,
    ) -> None:
        """`run_call` is the pipeline, for the call of a write's `status_tool`."""
        self._store, self._audit_log, self._sender = store, audit_log, sender
        self._run_call, self._owns_loop = run_call, owns_loop
        self._running: dict[str, asyncio.Event] = {}
        self._unstored: list[_Job] = []
        self._background: set[asyncio.Task[None]] = set()

    async def begin(self, write: Write, approval_id: str | None) -> bool:
        """Sync the entry and spend its approval in one transaction.

        False if the approval is gone, or if there is an earlier write that was not yet considered.
        """
        trace, resends = write.call.trace, write.resends.id if write.resends else None
        if resends:
            trace.relate("resent", resends)
        row, approved = self._audit_log.new_row(trace, RUNNING), write.call.approval_fingerprint
        entry, locks = NewEntry(row, write.identity, write.sent_value, resends), _locks_of(write)

        def job(t: "Transaction") -> bool:
            if t.journal.find_earlier(write.identity) != write.resends:
                return False
            if approval_id and not t.approvals.spend(approval_id, approved, write.id):
                return False
            t.journal.begin(entry)
            return True

        def undo(t: "Transaction") -> None:
            t.journal.withdraw(row["id"])
            if approval_id:
                t.approvals.refund(approval_id, row["id"])

        is_plain = not (approval_id or resends or write.identity.retry_of)
        chosen = BulkJob(_begin_all, _Beginning(entry, job)) if is_plain else job
        try:
            trace.is_in_journal = await self._write(chosen, locks, sync=True)
        except asyncio.CancelledError:  # the job still runs
            self._store.write_soon(undo, locks)
            raise
        except CommitUnknown:
            trace.id = new_id("call")  # the audit log's own row must not clash with the entry
            self._retry_store_write(undo)
            raise
        return trace.is_in_journal

    async def send(self, write: Write) -> Result:
        """Send a write that `begin` accepted, and store its outcome."""
        delivery = Delivery(write.call, write.arguments)
        if write.resends:
            delivery.unconfirmed = 1
        ended = self._running[write.id] = asyncio.Event()
        self._renew_lease_later(write.id, write.lock)
        try:
            result, store_outcome = await self._deliver(write, delivery)
            # Until the outcome is stored and synced, the entry reads as unknown, which is safe.
            await self.store_or_retry(store_outcome, _locks_of(write), sync=False)
            if result.error and result.error.code is Code.OUTCOME_UNKNOWN:
                self._wait_for_late_answer(write, delivery)
                if confirmed := await self.ask_status_tool(write):
                    await self.store_or_retry(self.confirmation_job(write, write.id, confirmed))
                    return confirmed
            return result
        finally:
            del self._running[write.id]
            ended.set()
            _cancel(delivery.open_attempts)

    async def wait_for(self, id_: str) -> None:
        """Until a write of this host's has ended, or for a short time if it is another host's."""
        if ended := self._running.get(id_):
            await ended.wait()
        else:
            await asyncio.sleep(_POLL_SECONDS)

    async def is_holding(self, id_: str) -> bool:
        return await self._store.read(lambda t: t.journal.is_holding(id_))

    async def ask_status_tool(self, write: Write) -> Result | None:
        return await ask_status_tool(write.call, write.arguments, self._run_call)

    def confirmation_job(self, write: Write, id_: str, result: Result) -> _Job:
        """The job that settles an entry by what the write's status tool said."""
        status_tool = write.call.tool.settings.status_tool
        note, event = f"confirmed by {status_tool}", new_event("confirmed", OK, by=status_tool)
        stored = self._audit_log.stored_result(write.call.trace, result, for_key=True)
        return lambda t: t.journal.mark_applied(id_, note, event, stored)

    async def store_or_retry(
        self, job: _Job, locks: Locks | None = None, *, sync: bool = True
    ) -> None:
        """Run the job now, or else as soon as the store is back."""
        try:
            await self._write(job, locks, sync=sync)
        except Failure as failure:
            log.warning("the outcome of a write is not stored yet: %s", failure)
            self._retry_store_write(job)

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        if self._unstored:
            with suppress(Failure):
                await self._store.write(lambda t: [job(t) for job in self._unstored])

    async def _write(
        self, job: Callable[["Transaction"], T], locks: Locks | None, *, sync: bool
    ) -> T:
        if self._owns_loop and len(self._audit_log.running) == 1:
            return await self._store.write_inline(job, locks, sync=sync)
        return await self._store.write(job, locks)

    async def _deliver(self, write: Write, delivery: Delivery) -> tuple[Result, _Job]:
        """The result, and the job that stores it."""
        try:
            result = await self._sender.send(delivery)
        except DeliveryError as error:
            return self._without_answer(write, delivery, error, now())
        except BaseException:
            if delivery.was_answered:  # it was stopped while its answer was being checked
                delivery.unconfirmed += 1
            _, job = self._without_answer(write, delivery, Lost("it was cancelled"), None)
            self._store.write_soon(job, _locks_of(write))
            raise
        failure = result.error
        if failure and delivery.may_have_run and not _settles_repeat(write, failure):
            lost = Lost(f"its answer was lost, and then the server said: {failure.message}")
            return self._without_answer(write, delivery, lost, now())
        return replace(result, is_stored_for_key=not _did_not_run(failure)), self._answer_job(
            write, result
        )

    def _without_answer(
        self, write: Write, delivery: Delivery, error: DeliveryError, reported: datetime | None
    ) -> tuple[Result, _Job]:
        tool, trace, is_unknown = write.call.tool, write.call.trace, delivery.may_have_run
        if is_unknown:
            result = Result.failed(outcome_unknown(tool, write.id, str(error)))
        else:
            result = Result.failed(failure_for(error, tool))
        outcome = self._audit_log.outcome(trace, result)

        def job(t: "Transaction") -> None:
            if is_unknown:
                t.journal.mark_unknown(write.id, outcome, reported)
            elif t.journal.mark_not_applied(write.id, outcome) and trace.approval_id:
                t.approvals.refund(trace.approval_id, write.id)

        return result, job

    def _answer_job(self, write: Write, result: Result, *, late: bool = False) -> _Job:
        """The job that stores a source's answer, for this write and for its earlier tries."""
        own_outcome, ended = self._audit_log.outcome(write.call.trace, result), now()
        earlier_outcome: CallOutcome = {
            "status": own_outcome["status"],
            "note": f"settled by {write.id}",
            "answer": own_outcome.get("answer"),
        }
        for_key = bool(write.identity.replay_key or write.resends or late)
        stored = self._audit_log.stored_result(write.call.trace, result, for_key=for_key)

        status, did_not_run = own_outcome["status"], _did_not_run(result.error)
        answer = WriteAnswer(write.id, own_outcome, stored, ended)
        is_plain = not late and not did_not_run

        def close(t: "Transaction", id_: str, outcome: CallOutcome) -> None:
            if did_not_run:
                t.journal.mark_not_applied(id_, outcome)
            elif late and id_ == write.id and not result.error:
                t.journal.mark_answered_late(id_, outcome, stored, write.identity)
            elif not t.journal.mark_answered(id_, outcome, stored, ended) and not result.error:
                # Our lease expired, and a person marked it as not applied. The answer wins.
                t.journal.mark_answered_late(id_, outcome, stored, write.identity)

        def close_own(t: "Transaction") -> None:
            if is_plain and t.journal.mark_answered_in_time(answer):
                return
            event = new_event("late_answer", status, at=ended)
            history = t.journal.add_event(write.id, event)
            close(t, write.id, own_outcome)
            if note := describe_late_answer(history, event):
                t.journal.describe(write.id, note, own_outcome.get("answer"))

        def job(t: "Transaction") -> None:
            tries = t.journal.tries_of(write.id) if write.idempotency_value else [write.id]
            for id_ in tries:
                if id_ == write.id:
                    close_own(t)
                else:
                    event = new_event("other_try_answered", status, call_id=write.id, at=ended)
                    t.journal.add_event(id_, event)
                    close(t, id_, earlier_outcome)

        return BulkJob(_end_all, _Ending(answer, job)) if is_plain else job

    def _retry_store_write(self, job: _Job) -> None:
        """Try it every second while the store is down."""
        self._unstored.append(job)

        async def retry() -> None:
            while self._unstored:
                await asyncio.sleep(1)
                with suppress(Failure):
                    jobs = self._unstored[:_MAX_JOBS_PER_RETRY]
                    await self._store.write(lambda t, jobs=jobs: [one(t) for one in jobs])
                    del self._unstored[: len(jobs)]

        if len(self._unstored) == 1:
            self._start(retry())

    def _renew_lease_later(self, id_: str, lock: Locks) -> None:
        def renew() -> None:
            if id_ in self._running:
                self._store.write_soon(lambda t: t.journal.renew(id_), lock)
                self._renew_lease_later(id_, lock)

        asyncio.get_running_loop().call_later(LEASE_RENEWAL_SECONDS, renew)

    def _wait_for_late_answer(self, write: Write, delivery: Delivery) -> None:
        """An answer that comes after the timeout settles the call."""
        attempts, delivery.open_attempts = delivery.open_attempts, []

        async def wait() -> None:
            with suppress(TimeoutError):
                for attempt in asyncio.as_completed(attempts, timeout=_LATE_ANSWER_SECONDS):
                    with suppress(DeliveryError):
                        result = await check_result(write.call.tool, await attempt)
                        if not result.error or not delivery.unconfirmed:
                            result = await run_after_hooks(write.call, result)
                            write.call.trace.note = "its answer came late"
                            job = self._answer_job(write, result, late=True)
                            self._store.write_soon(job, write.lock)
                            return

        if attempts:
            self._start(wait()).add_done_callback(lambda _: _cancel(attempts))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task


def _locks_of(write: Write) -> Locks:
    """For a job that may also spend or refund its approval."""
    if write.call.trace.approval_id:
        return write.lock + approval_lock(write.call.approval_fingerprint)
    return write.lock


def _begin_all(t: "Transaction", writes: list[_Beginning]) -> list[bool]:
    begun = t.journal.begin_unmatched([one.entry for one in writes])
    return [one.entry.row["id"] in begun or one.begin_alone(t) for one in writes]


def _end_all(t: "Transaction", writes: list[_Ending]) -> list[object]:
    closed = t.journal.mark_only_tries_answered([one.answer for one in writes])
    return [one.answer.id in closed or one.end_alone(t) for one in writes]


def _settles_repeat(write: Write, failure: Failure) -> bool:
    return write.call.tool.source.errors_settle_repeats and failure.code in _FINAL_CODES


def _did_not_run(failure: Failure | None) -> bool:
    if isinstance(failure, ProtocolFailure) and failure.needs_client:
        return True
    return failure is not None and failure.code in _NOT_RUN_CODES


def _cancel(attempts: Sequence[asyncio.Task[Result]]) -> None:
    for task in attempts:
        if not task.cancel() and not task.cancelled():
            task.exception()  # retrieved, so that asyncio does not log it
