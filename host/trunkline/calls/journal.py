"""No write runs twice: each is on disk before it is sent, and a repeat meets that entry."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from mcp import MCPError

from trunkline.calls.call import Call, Cleared
from trunkline.calls.record import Record
from trunkline.calls.result import Result
from trunkline.calls.rounds import WANTS_THE_CLIENT
from trunkline.calls.sending import Delivery, explain
from trunkline.calls.settling import ask_status, held, outcome_unknown
from trunkline.guard.approvals import Question, ask
from trunkline.registry.schema import LimitSettings
from trunkline.store.rows import LEASE, RUNNING, UNKNOWN, Earlier, Identity, new_id
from trunkline.store.store import Store
from trunkline.upstream.faults import Fault
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, digest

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


@dataclass
class Write:
    call: Cleared
    identity: Identity
    idempotency_value: str | None
    look_first: bool
    """Otherwise `begin`, which looks too, is tried at once."""
    resumes: Earlier | None = None
    """The unknown write that this one sends again, under the same idempotency value."""

    @property
    def id(self) -> str:
        return self.call.trail.id

    @property
    def arguments(self) -> Json:
        name = self.call.tool.idempotency_key
        value = self.resumes.idempotency_value if self.resumes else self.idempotency_value
        return self.call.arguments | ({name: value} if name else {})


class Journal:
    def __init__(
        self,
        limits: LimitSettings,
        store: Store,
        record: Record,
        question: Callable[[Cleared], Question],
        run: Callable[[Call], Awaitable[Result]],
    ) -> None:
        self.limits = limits
        self.owns_loop = False
        """Whether the event loop runs nothing but calls, as a gateway's does."""
        self._store, self._record, self._question, self._run = store, record, question, run
        self._under_way: dict[str, asyncio.Event] = {}
        self._owed: list[_Job] = []
        self._listening: set[asyncio.Task[None]] = set()

    def identify(self, call: Cleared, *, look_first: bool) -> Write:
        caller, fingerprint, replay_key = call.caller, call.fingerprint, None
        if caller.key is not None:
            replay_key = digest([fingerprint, caller.key, caller.twins[fingerprint]])
            caller.twins[fingerprint] += 1
        hold = timedelta(seconds=self.limits.hold_seconds)
        value = str(uuid.uuid4()) if call.tool.idempotency_key else None
        return Write(call, Identity(fingerprint, replay_key, hold), value, look_first)

    async def replay_or_hold(self, write: Write) -> Result | None:
        """The result of the write that this one repeats, or None if this one may be sent."""
        write.resumes, look, write.look_first = None, write.look_first, True
        if not look:
            return None
        while earlier := await self._store.read(lambda t: t.journal.earlier(write.identity)):
            write.call.trail.repeats = earlier.same_key and not write.idempotency_value
            if earlier.status == RUNNING:
                await self._wait_for(earlier.id)
            elif earlier.status != UNKNOWN:
                return await self._replay(write, earlier, Result.from_server(earlier.result or {}))
            elif earlier.idempotency_value and write.idempotency_value:
                write.resumes = earlier
                break
            elif result := await self._confirm(write, earlier.id):
                return await self._replay(write, earlier, result)
            else:
                await self._ask_to_repeat(write, earlier)
        write.call.trail.repeats = False
        return None

    async def begin(self, write: Write, approval_id: str | None) -> bool:
        """Sync the entry and spend its approval as one. False if the journal changed meanwhile."""
        trail = write.call.trail
        if write.resumes:
            trail.note = f"{write.resumes.id} sent again, under its idempotency key"
        row = self._record.row(trail, RUNNING)
        value = write.resumes.idempotency_value if write.resumes else write.idempotency_value

        def job(t: "Transaction") -> bool:
            if t.journal.earlier(write.identity) != write.resumes:
                return False
            if approval_id and not t.approvals.spend(approval_id, write.id):
                return False
            t.journal.begin(row, write.identity, value)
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
            try:
                # If the machine dies before the next sync, the outcome is unknown, which is safe.
                await self._write(closing, sync=False)
            except Failure as failure:  # until then the entry reads as unknown, which is safe
                log.warning("the outcome of %s is not stored yet: %s", write.id, failure)
                self._insist(closing)
            if result.error and result.error.code is Code.OUTCOME_UNKNOWN:
                self._listen(write, delivery)
                return await self._confirm(write, write.id) or result
            return result
        finally:
            del self._under_way[write.id]
            ended.set()
            _abandon(delivery.unanswered)

    async def close(self) -> None:
        for task in self._listening:
            task.cancel()
        await asyncio.gather(*self._listening, return_exceptions=True)

    async def _write(self, job: Callable[["Transaction"], T], *, sync: bool) -> T:
        if self.owns_loop and len(self._record.under_way) == 1:
            return await self._store.write_here(job, sync=sync)
        return await self._store.write(job)

    async def _replay(self, write: Write, earlier: Earlier, result: Result) -> Result:
        trail = write.call.trail
        trail.note = f"a replay of {earlier.id}"
        if earlier.holds:
            row = self._record.row(trail, RUNNING) | self._record.outcome(trail, result)
            kept = self._kept(write, result)
            trail.journalled = True
            await self._store.write(
                lambda t: t.journal.hand_over(earlier.id, row, write.identity, kept)
            )
        return result

    def _kept(self, write: Write, result: Result) -> Json:
        return self._record.masked_for_model(write.call.trail.call, result).raw

    async def _send(
        self, write: Write, delivery: Delivery, send: Callable[[Delivery], Awaitable[Result]]
    ) -> tuple[Result, _Job]:
        """The result, and the job that closes the entry."""
        try:
            result = await send(delivery)
        except Fault as fault:
            return self._unanswered(write, delivery, fault)
        except BaseException:
            self._store.write_soon(self._unanswered(write, delivery, Fault("it was cancelled"))[1])
            raise
        error = result.error
        if error and delivery.may_have_run and error.code not in _FINAL:
            lost = Fault(f"its answer was lost, and then the server said: {error.message}")
            return self._unanswered(write, delivery, lost)
        return result, self._answered(write, result)

    def _unanswered(self, write: Write, delivery: Delivery, fault: Fault) -> tuple[Result, _Job]:
        tool, unknown = write.call.tool, delivery.may_have_run
        error = outcome_unknown(tool, write.id, str(fault)) if unknown else explain(fault, tool)
        result = Result.failed(error)
        outcome = self._record.outcome(write.call.trail, result)

        def job(t: "Transaction") -> None:
            if unknown:
                t.journal.doubt(write.id, outcome)
            elif t.journal.void(write.id, outcome):
                self._refund(t, write)

        return result, job

    def _answered(self, write: Write, result: Result, *, late: bool = False) -> _Job:
        outcome, kept = self._record.outcome(write.call.trail, result), self._kept(write, result)

        def job(t: "Transaction") -> None:
            tries = t.journal.tries_of(write.id) if write.idempotency_value else [write.id]
            for id_ in tries:
                theirs = {"status": outcome["status"], "note": f"settled by {write.id}"}
                values = outcome if id_ == write.id else theirs | {"answer": outcome["answer"]}
                if _did_not_run(result.error):
                    t.journal.void(id_, values)
                elif late and id_ == write.id and not result.error:
                    t.journal.answer_late(id_, values, kept, write.identity)
                else:
                    replayable = write.identity.replay_key or id_ != write.id
                    t.journal.answer(id_, values, kept if replayable else None)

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

    async def _wait_for(self, id_: str) -> None:
        if ended := self._under_way.get(id_):
            await ended.wait()
        else:
            await asyncio.sleep(_POLL_SECONDS)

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

    async def _confirm(self, write: Write, id_: str) -> Result | None:
        if result := await ask_status(write.call, write.arguments, self._run):
            note = f"confirmed by {write.call.tool.settings.status_tool}"
            kept = self._kept(write, result)
            with suppress(Failure):
                await self._store.write(lambda t: t.journal.confirm(id_, note, kept))
        return result

    async def _ask_to_repeat(self, write: Write, earlier: Earlier) -> None:
        caller = write.call.caller
        who, question = caller.principal, self._question(write.call)
        may_ask = who.settings.self_approve and not earlier.same_key
        if not (caller.repeat and may_ask and await ask(caller.repeat, question)):
            write.call.trail.note = f"held behind {earlier.id}"
            raise held(write.call.tool, earlier.id)
        note = f"{who.name} chose to run it again"
        await self._store.write(lambda t: t.journal.release(earlier.id, note))


def _did_not_run(error: Failure | None) -> bool:
    if error and isinstance(error.__cause__, MCPError):
        return error.__cause__.code in WANTS_THE_CLIENT or error.code in _NOT_RUN
    return error is not None and error.code in _NOT_RUN


def _abandon(attempts: Sequence[asyncio.Task[Result]]) -> None:
    for task in attempts:
        if not task.cancel() and not task.cancelled():
            task.exception()  # seen, so that asyncio does not report it
