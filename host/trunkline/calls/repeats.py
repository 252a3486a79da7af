"""A write that meets an identical one in the journal: it is answered, held, or let through."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from trunkline.calls.call import Cleared
from trunkline.calls.journal import Journal
from trunkline.calls.record import Record
from trunkline.calls.result import Result
from trunkline.calls.settling import held
from trunkline.calls.writes import Write
from trunkline.guard.approvals import Question, ask
from trunkline.store.rows import OK, RUNNING, UNKNOWN, Earlier, Relation
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction


class Repeats:
    """Decides what becomes of a write before it is sent, by what the journal has."""

    def __init__(
        self,
        journal: Journal,
        store: Store,
        record: Record,
        question: Callable[[Cleared], Question],
    ) -> None:
        self._journal, self._store, self._record, self._question = journal, store, record, question

    async def replay_or_hold(self, write: Write) -> Result | None:
        """The result of the write that this one repeats, or None if this one may be sent."""
        write.resumes = None
        if not write.look_first:
            write.look_first = True
            return None
        trail = write.call.trail
        while earlier := await self._store.read(lambda t: t.journal.earlier(write.identity)):
            trail.repeats = earlier.relation is Relation.SAME_KEY and not write.idempotency_value
            if earlier.status == RUNNING:
                await self._wait_for(write, earlier)
            elif earlier.status != UNKNOWN:
                if result := await self._replay(write, earlier):
                    return result
            elif earlier.idempotency_value and write.idempotency_value:
                write.resumes = earlier
                break
            elif result := await self._journal.ask_status(write):
                await self._store.write(self._journal.confirmation(write, earlier.id, result))
                if earlier.relation is not Relation.SEPARATE:
                    write.identity = replace(write.identity, joined=earlier.id)
            else:
                await self._hold_or_release(write, earlier)
        trail.repeats = False
        if write.resumes is None:
            await self._check_former_servers(write)
        return None

    async def _check_former_servers(self, write: Write) -> None:
        """It may be the same server or another, so its writes hold this one and never answer it."""
        for identity in write.former_identities:
            while earlier := await self._store.read(lambda t, i=identity: t.journal.earlier(i)):
                if earlier.status == RUNNING:
                    await self._journal.wait_for(earlier.id)
                elif earlier.status == UNKNOWN:
                    await self._hold_or_release(write, earlier)
                elif earlier.status != OK:
                    break
                else:
                    raise Failure(
                        Code.CONFLICT,
                        f"Not sent: {earlier.id} made this write on a server that "
                        f"{write.call.tool.server.name} may be a renaming of. Tell the user: "
                        "if it is another server, the write needs a new key.",
                    )

    async def _wait_for(self, write: Write, earlier: Earlier) -> None:
        identity = write.identity
        joined = earlier.id if earlier.relation is Relation.RETRY else identity.joined
        seen = identity.seen_running | {earlier.id}
        write.identity = replace(identity, joined=joined, seen_running=seen)
        await self._journal.wait_for(earlier.id)

    async def _replay(self, write: Write, earlier: Earlier) -> Result | None:
        """None if another caller changed the entry first."""
        trail, joined = write.call.trail, earlier.relation is Relation.RETRY
        if joined and earlier.arrived:
            write.call.caller.retried.add(earlier.arrived)
        trail.note = f"joined to {earlier.id}" if joined else f"a replay of {earlier.id}"
        result = Result.from_server(self._record.mask.in_results.answer(earlier.result or {}))
        how = "joined" if joined else "replayed"
        marked = replace(result, spends_key=True).not_run_again(how, earlier.id)
        if earlier.relation is Relation.SAME_KEY and not earlier.holds:
            return marked
        row = self._record.row(trail, RUNNING) | self._record.outcome(trail, result)
        # A late answer waits for the caller who was told "unknown", and answers them once.
        last = earlier.relation in (Relation.SAME_KEY, Relation.REPEAT)

        def job(t: "Transaction") -> bool:
            if unchanged := t.journal.earlier(write.identity) == earlier:
                t.journal.hand_over(earlier.id, row, write.identity, result.raw, last=last)
            return unchanged

        trail.journalled = True  # the job runs even if this call is cancelled
        try:
            trail.journalled = await self._store.write(job)
        except Failure:
            trail.journalled = False
            raise
        if not trail.journalled:
            trail.note = None
            return None
        return marked

    async def _hold_or_release(self, write: Write, earlier: Earlier) -> None:
        """Raises, unless the caller's person says to run it again."""
        caller, trail = write.call.caller, write.call.trail
        who, asker = caller.principal, write.call.checking_again(caller.repeat)
        may_ask = who.settings.self_approve and earlier.relation is not Relation.SAME_KEY
        if asker and may_ask and await ask(asker, self._question(write.call)):
            note = f"{who.name} chose to run it again"
            return await self._store.write(
                lambda t: t.journal.release(earlier.id, note, write.identity)
            )
        trail.note, failure = f"held behind {earlier.id}", held(write.call.tool, earlier.id)
        if write.identity.replay_key and earlier.relation in (Relation.REPEAT, Relation.RETRY):
            row = self._record.row(trail, UNKNOWN)
            row |= self._record.outcome(trail, Result.failed(failure))
            trail.journalled = True
            await self._journal.store_surely(
                lambda t: t.journal.hold_key(row, write.identity, earlier.id)
            )
        raise failure
