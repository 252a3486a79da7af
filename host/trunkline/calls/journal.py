"""No write runs twice: each is on disk before it is sent, and a repeat meets that entry."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from mcp import MCPError

from trunkline.calls.call import Call
from trunkline.calls.record import Record
from trunkline.calls.result import Result
from trunkline.calls.rounds import WANTS_THE_CLIENT
from trunkline.calls.sending import Delivery, explain
from trunkline.calls.settling import ask_status, outcome_unknown
from trunkline.calls.writes import Write
from trunkline.store.rows import LEASE, RUNNING, new_id, now
from trunkline.store.store import Store
from trunkline.upstream.faults import Fault
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

T = TypeVar("T")
_Job = Callable[["Transaction"], object]

_LATE_SECONDS = 600
"""How long a write that timed out stays open for its answer."""
_POLL_SECONDS = 0.05

# After a lost attempt, any other failure may be about the retry, and not about the write.
_FINAL = (Code.INVALID_ARGUMENT, Code.NO_DATA)
# By these a server says that it changed nothing, and that the same call may work later.
_NOT_RUN = (Code.UNAVAILABLE, Code.APPROVAL_REQUIRED)


class Journal:
    """Enters a write before it is sent, and closes the entry with its outcome."""

    def __init__(
        self, store: Store, record: Record, run: Callable[[Call], Awaitable[Result]]
    ) -> None:
        self.owns_loop = False
        """Whether the event loop runs nothing but calls, as a gateway's does."""
        self._store, self._record, self._run = store, record, run
        self._under_way: dict[str, asyncio.Event] = {}
        self._owed: list[_Job] = []
        self._listening: set[asyncio.Task[None]] = set()

    async def begin(self, write: Write, approval_id: str | None) -> bool:
        """Sync the entry and spend its approval as one. False if the journal changed meanwhile."""
        trail = write.call.trail
        if write.resumes:
            trail.note = f"{write.resumes.id} sent again, under its idempotency key"
        row, resends = self._record.row(trail, RUNNING), write.resumes.id if write.resumes else None

        def job(t: "Transaction") -> bool:
            if t.journal.earlier(write.identity) != write.resumes:
                return False
            if approval_id and not t.approvals.spend(approval_id, write.id):
                return False
            t.journal.begin(row, write.identity, write.sent_value, resends)
            return True

        try:
            trail.journalled = await self._write(job, sync=True)
        except asyncio.CancelledError:  # the job runs all the same
            self._store.write_soon(lambda t: t.journal.withdraw(write.id))
            self._store.write_soon(lambda t: self._refund(t, write))
            raise
        except Failure as failure:
            if failure.details.get("in_doubt"):  # a commit that broke off may have been saved
                trail.id, id_ = new_id("call"), trail.id
                self._insist(
                    lambda t: (t.journal.withdraw(id_), t.approvals.refund(approval_id or "", id_))
                )
            raise
        return trail.journalled

    async def carry_out(
        self, write: Write, send: Callable[[Delivery], Awaitable[Result]]
    ) -> Result:
        """Send a write that `begin` let through, and close its entry."""
        delivery = Delivery(write.call, write.arguments, doubts=int(write.resumes is not None))
        ended = self._under_way[write.id] = asyncio.Event()
        self._renew_later(write.id)
        try:
            result, closing = await self._send(write, delivery, send)
            # Until it is stored and synced, the entry reads as unknown, which is safe.
            await self.store_surely(closing, sync=False)
            if result.error and result.error.code is Code.OUTCOME_UNKNOWN:
                self._listen(write, delivery)
                if confirmed := await self.ask_status(write):
                    await self.store_surely(self.confirmation(write, write.id, confirmed))
                    return confirmed
            return result
        finally:
            del self._under_way[write.id]
            ended.set()
            _abandon(delivery.unanswered)

    async def wait_for(self, id_: str) -> None:
        """Until a write of this host's has ended, or a short while for another host's."""
        if ended := self._under_way.get(id_):
            await ended.wait()
        else:
            await asyncio.sleep(_POLL_SECONDS)

    async def ask_status(self, write: Write) -> Result | None:
        return await ask_status(write.call, write.arguments, self._run)

    def confirmation(self, write: Write, id_: str, result: Result) -> _Job:
        """The job that settles an entry by what the write's status tool said."""
        note = f"confirmed by {write.call.tool.settings.status_tool}"
        kept = self._kept(result)
        return lambda t: t.journal.confirm(id_, note, kept)

    async def store_surely(self, job: _Job, *, sync: bool = True) -> None:
        """Run the job now, or else as soon as the store is back."""
        try:
            await self._write(job, sync=sync)
        except Failure as failure:
            log.warning("the outcome of a write is not stored yet: %s", failure)
            self._insist(job)

    async def close(self) -> None:
        for task in self._listening:
            task.cancel()
        await asyncio.gather(*self._listening, return_exceptions=True)
        if self._owed:
            with suppress(Failure):
                await self._store.write(lambda t: [job(t) for job in self._owed])

    async def _write(self, job: Callable[["Transaction"], T], *, sync: bool) -> T:
        if self.owns_loop and len(self._record.under_way) == 1:
            return await self._store.write_here(job, sync=sync)
        return await self._store.write(job)

    def _kept(self, result: Result, *, for_key: bool = True) -> Json:
        """What only a retry could ask for is masked like the rest of the record."""
        if for_key:
            return self._record.masked_for_model(result).raw
        return self._record.mask_for_retry.answer(result.raw)

    async def _send(
        self, write: Write, delivery: Delivery, send: Callable[[Delivery], Awaitable[Result]]
    ) -> tuple[Result, _Job]:
        """The result, and the job that closes the entry."""
        try:
            result = await send(delivery)
        except Fault as fault:
            return self._unanswered(write, delivery, fault, now())
        except BaseException:
            delivery.doubts += delivery.answered  # it was stopped while its answer was checked
            _, closing = self._unanswered(write, delivery, Fault("it was cancelled"), None)
            self._store.write_soon(closing)
            raise
        error = result.error
        if error and delivery.may_have_run and error.code not in _FINAL:
            lost = Fault(f"its answer was lost, and then the server said: {error.message}")
            return self._unanswered(write, delivery, lost, now())
        return replace(result, spends_key=not _did_not_run(error)), self._answered(write, result)

    def _unanswered(
        self, write: Write, delivery: Delivery, fault: Fault, told: datetime | None
    ) -> tuple[Result, _Job]:
        tool, unknown = write.call.tool, delivery.may_have_run
        error = outcome_unknown(tool, write.id, str(fault)) if unknown else explain(fault, tool)
        result = Result.failed(error)
        outcome = self._record.outcome(write.call.trail, result)

        def job(t: "Transaction") -> None:
            if unknown:
                t.journal.doubt(write.id, outcome, told)
            elif t.journal.void(write.id, outcome):
                self._refund(t, write)

        return result, job

    def _answered(self, write: Write, result: Result, *, late: bool = False) -> _Job:
        outcome, ended = self._record.outcome(write.call.trail, result), now()
        for_key = bool(write.identity.replay_key or write.resumes or late)
        kept = self._kept(result, for_key=for_key)

        def job(t: "Transaction") -> None:
            tries = t.journal.tries_of(write.id) if write.idempotency_value else [write.id]
            for id_ in tries:
                theirs = {"status": outcome["status"], "note": f"settled by {write.id}"}
                values = outcome if id_ == write.id else theirs | {"answer": outcome["answer"]}
                if _did_not_run(result.error):
                    t.journal.void(id_, values)
                elif late and id_ == write.id and not result.error:
                    t.journal.answer_late(id_, values, kept, write.identity)
                elif not t.journal.answer(id_, values, kept, ended) and not result.error:
                    # This host was taken for dead, and a person guessed that it was not applied.
                    t.journal.answer_late(id_, values, kept, write.identity)

        return job

    def _refund(self, t: "Transaction", write: Write) -> None:
        if approval_id := write.call.trail.approval_id:
            t.approvals.refund(approval_id, write.id)

    def _insist(self, job: _Job) -> None:
        """Keep trying while the store is away."""
        self._owed.append(job)

        async def insist() -> None:
            while self._owed:
                await asyncio.sleep(1)
                with suppress(Failure):
                    jobs = self._owed[:1000]
                    await self._store.write(lambda t, jobs=jobs: [one(t) for one in jobs])
                    del self._owed[: len(jobs)]

        if len(self._owed) == 1:
            self._listening.add(task := asyncio.create_task(insist()))
            task.add_done_callback(self._listening.discard)

    def _renew_later(self, id_: str) -> None:
        def renew() -> None:
            if id_ in self._under_way:
                self._store.write_soon(lambda t: t.journal.renew(id_))
                self._renew_later(id_)

        asyncio.get_running_loop().call_later(LEASE.total_seconds() / 5, renew)

    def _listen(self, write: Write, delivery: Delivery) -> None:
        """An answer that comes late settles the call."""
        attempts, delivery.unanswered = delivery.unanswered, []

        async def listen() -> None:
            with suppress(TimeoutError):
                for late in asyncio.as_completed(attempts, timeout=_LATE_SECONDS):
                    with suppress(Fault):
                        result = await late
                        if not result.error or not delivery.doubts:
                            write.call.trail.note = "its answer came late"
                            return self._store.write_soon(self._answered(write, result, late=True))
            return None

        if attempts:
            self._listening.add(task := asyncio.create_task(listen()))
            task.add_done_callback(self._listening.discard)
            task.add_done_callback(lambda _: _abandon(attempts))


def _did_not_run(error: Failure | None) -> bool:
    if error and isinstance(error.__cause__, MCPError):
        return error.__cause__.code in WANTS_THE_CLIENT or error.code in _NOT_RUN
    return error is not None and error.code in _NOT_RUN


def _abandon(attempts: Sequence[asyncio.Task[Result]]) -> None:
    for task in attempts:
        if not task.cancel() and not task.cancelled():
            task.exception()  # seen, so that asyncio does not report it
