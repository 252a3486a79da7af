"""What happens to a write that is identical to one in the journal."""

from dataclasses import replace
from typing import TYPE_CHECKING

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.journal import Journal
from trunkline.calls.unknown_outcomes import describe_decision, held
from trunkline.calls.writes import Write
from trunkline.guard.questions import ask
from trunkline.sources.result import Result
from trunkline.store.retries import EarlierWrite, Relation, WriteIdentity
from trunkline.store.rows import OK, RUNNING, UNKNOWN, new_event
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction


class DuplicateCheck:
    """The step that answers a repeated write with the first result, holds it, or lets it pass."""

    def __init__(self, journal: Journal, store: Store, audit_log: AuditLog) -> None:
        self._journal, self._store, self._audit_log = journal, store, audit_log

    async def replay_or_hold(self, write: Write) -> Result | None:
        """The result of the write that this one repeats, or None if this one may be sent."""
        result = await self._check_identity(write)
        for alias in write.alias_identities:
            if result or write.resends:
                break
            under_alias = replace(write, identity=alias)
            result = await self._check_identity(under_alias)
            if under_alias.resends:  # the new try must be stored where the journal has the first
                write.alias_identities += (write.identity,)
                write.identity, write.resends = under_alias.identity, under_alias.resends
        if result is None and write.resends is None:
            await self._check_former_identities(write)
        return result

    async def _check_identity(self, write: Write) -> Result | None:
        trace, write.resends = write.call.trace, None
        while earlier := await self._find_earlier(write.identity):
            has_same_key = earlier.relation is Relation.SAME_KEY
            trace.is_key_replay = has_same_key and not write.idempotency_value
            if earlier.status == RUNNING:
                await self._wait_for(write, earlier)
            elif earlier.status != UNKNOWN:
                if result := await self._replay(write, earlier):
                    return result
            elif earlier.idempotency_value and write.idempotency_value:
                write.resends = earlier
                break
            elif result := await self._journal.ask_status_tool(write):
                await self._store.write(self._journal.confirmation_job(write, earlier.id, result))
                if earlier.relation is not Relation.SEPARATE:
                    write.identity = replace(write.identity, retry_of=earlier.id)
            else:
                await self._hold_or_release(write, earlier)
        trace.is_key_replay = False
        return None

    async def _find_earlier(self, identity: WriteIdentity) -> EarlierWrite | None:
        return await self._store.read(lambda t: t.journal.find_earlier(identity))

    async def _check_former_identities(self, write: Write) -> None:
        """A write under one of them may not be this caller's. So it blocks, and never replays."""
        for identity in write.former_identities:
            while earlier := await self._find_earlier(identity):
                if earlier.status == RUNNING:
                    await self._journal.wait_for(earlier.id)
                elif earlier.status == UNKNOWN:
                    await self._hold_or_release(write, earlier)
                elif earlier.status != OK:
                    break
                else:
                    raise _made_under_former_identity(write, identity, earlier)

    async def _wait_for(self, write: Write, earlier: EarlierWrite) -> None:
        identity = write.identity
        joined = earlier.id if earlier.relation is Relation.RETRY else identity.retry_of
        seen = identity.seen_running | {earlier.id}
        write.identity = replace(identity, retry_of=joined, seen_running=seen)
        await self._journal.wait_for(earlier.id)

    async def _replay(self, write: Write, earlier: EarlierWrite) -> Result | None:
        """None if another caller changed the entry first."""
        trace, joined = write.call.trace, earlier.relation is Relation.RETRY
        if joined and earlier.arrived:
            write.call.caller.original_arrivals.add(earlier.arrived)
        result = Result.from_server(write.call.masks.credentials.answer(earlier.result or {}))
        how = "joined" if joined else "replayed"
        trace.relate(how, earlier.id)
        marked = replace(result, is_stored_for_key=True).not_run_again(how, earlier.id)
        if earlier.relation is Relation.SAME_KEY and not earlier.holds:
            return marked
        row = self._audit_log.finished_row(trace, result)
        # A late answer is kept for the caller who was told "unknown", and is given to them once.
        release_hold = earlier.relation in (Relation.SAME_KEY, Relation.REPEAT)

        def job(t: "Transaction") -> bool:
            if is_unchanged := t.journal.find_earlier(write.identity) == earlier:
                t.journal.add_replay(
                    earlier.id, row, write.identity, result.raw, release_hold=release_hold
                )
            return is_unchanged

        # A key may have been held behind a write with a former fingerprint.
        locks = None if earlier.relation is Relation.HELD_KEY else write.lock
        trace.is_in_journal = True  # the job runs even if this call is cancelled
        try:
            trace.is_in_journal = await self._store.write(job, locks)
        except Failure:
            trace.is_in_journal = False
            raise
        if not trace.is_in_journal:
            trace.unrelate()
            return None
        return marked

    async def _hold_or_release(self, write: Write, earlier: EarlierWrite) -> None:
        """Raises, unless the person who makes the call says to run it again."""
        call, trace = write.call, write.call.trace
        approver = call.with_check_again(call.caller.repeat)
        may_decide = call.actor.principal.settings.self_approve
        may_ask = may_decide and earlier.relation is not Relation.SAME_KEY
        if approver and may_ask and await ask(approver, replace(call.question(), id=earlier.id)):
            event = new_event("run_again", by=call.actor.person)
            note = describe_decision(event)
            await self._store.write(
                lambda t: t.journal.release(earlier.id, note, event, write.identity)
            )
            trace.relate("run_again", earlier.id)
            return
        trace.relate("held", earlier.id)
        failure = held(call.tool, earlier.id)
        if write.identity.replay_key and earlier.relation in (Relation.REPEAT, Relation.RETRY):
            row = self._audit_log.finished_row(trace, Result.failed(failure))
            trace.is_in_journal = True
            await self._journal.store_or_retry(
                lambda t: t.journal.hold_key(row, write.identity, earlier.id), write.lock
            )
        raise failure


def _made_under_former_identity(
    write: Write, identity: WriteIdentity, earlier: EarlierWrite
) -> Failure:
    call = write.call
    how = f"on a server that {call.tool.source.name} may be a renaming of"
    doubt = "it is another server"
    if call.tool.shared_name:
        how = f"with a tool that {call.tool.name} may be a renaming of"
        doubt = "it is another tool"
    if identity.only_before_persons:
        how = f"as {call.actor.principal.name}, before persons were told apart"
        doubt = "that was someone else"
    return Failure(
        Code.CONFLICT,
        f"Not sent: {earlier.id} made this write {how}. Tell the user: if {doubt}, the write "
        "needs a new key.",
    )
