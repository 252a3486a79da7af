"""The audit log, which users know as the record. Every call is in it, masked.

The journal stores a write's row before the write is sent. Other rows are stored in batches.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar, cast

from trunkline.calls.batch_writer import BatchWriter
from trunkline.calls.call import Call, CallTrace
from trunkline.calls.client_names import stored_client_name
from trunkline.calls.identity import request_digest
from trunkline.calls.telemetry import Telemetry
from trunkline.calls.truncation import cut_text, cut_value
from trunkline.catalog.builtin import READ_RESOURCE
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.failures import FailureDetails
from trunkline.guard.masks import Masks
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.registry.document import format_suggestion
from trunkline.sources.request import CALL
from trunkline.sources.result import Result
from trunkline.store.call_tree import MAX_TREE_CALLS, choose_calls, make_tree
from trunkline.store.locks import NO_LOCKS
from trunkline.store.rows import (
    CANCELLED,
    OK,
    RUNNING,
    STATUSES,
    UNKNOWN,
    ActivityRow,
    CallApproval,
    CallDetailRow,
    CallFilter,
    CallOutcome,
    CallRow,
    CallTree,
    NewCall,
    RunCall,
    now,
    storable,
)
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, digest

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

RowT = TypeVar("RowT", bound=CallRow)

_MAX_ARGUMENT_CHARS, _MAX_ANSWER_CHARS, _MAX_NAME_CHARS = 100_000, 500, 200
_LONG_RESULT_DAYS, _FORM_DAYS = 30, 7
_RETRY_LIFETIME = timedelta(hours=1)
"""How long a result is kept for a retry that is still waiting for a person's answer."""


@dataclass(frozen=True, slots=True)
class CallEnded:
    """An event: a call has ended."""

    server: str
    """Empty if no tool was found."""
    status: str
    seconds: float


class AuditLog:
    """The record of calls: what is stored about each, and reading it back."""

    def __init__(self, policy: CurrentPolicy, store: Store) -> None:
        self._policy, self._store = policy, store
        self._batches = BatchWriter(store, self._purge)
        self._listeners: list[Callable[[CallEnded], None]] = []
        self.telemetry = Telemetry()
        self.running: dict[str, CallTrace] = {}
        """The calls that have begun and not yet ended, by id."""

    def on_call_end(self, listener: Callable[[CallEnded], None]) -> None:
        self._listeners.append(listener)

    def check_can_record(self) -> None:
        """Raises if a new call could never reach the store."""
        self._batches.check_room()

    @contextmanager
    def recording(self, call: Call) -> Generator[CallTrace]:
        """However the block ends, the call is recorded with the trace's `result`."""
        trace = CallTrace(call)
        id_, method = trace.id, call.target.method if call.target else CALL
        self.running[id_] = trace
        with self.telemetry.observe(
            method, call.name, call.actor.person, id_, call.tool_call_id, call.caller.meta
        ) as span:
            try:
                yield trace
            finally:
                del self.running[id_]
                status = _status(trace.result)
                span.ended(status, trace.tool.source.name if trace.tool else None, trace.attempts)
                self._announce_end(trace, status)
                if not trace.is_in_journal:
                    self._batches.add(self.finished_row(trace, trace.result))
                self._batches.flush_later()

    def add(self, call: Call, result: Result) -> None:
        """Record a request that was answered without a tool, such as for a skill's file."""
        with self.recording(call) as trace:
            trace.result = result

    def new_row(self, trace: CallTrace, status: str) -> NewCall:
        call, tool = trace.call, trace.tool
        tool_call_id = call.tool_call_id and self._masked_text(
            trace, call.tool_call_id, _MAX_NAME_CHARS
        )
        return {
            "id": trace.id,
            "started": trace.started,
            "principal": call.actor.principal.name,
            "person": call.actor.person,
            "client": stored_client_name(call.actor.client, self._masks(trace)),
            "tool": tool.name if tool else self._masked_text(trace, call.name, _MAX_NAME_CHARS),
            "tool_call_id": tool_call_id,
            "server": tool.source.name if tool else None,
            "effect": tool.effect if tool else None,
            "arguments": self._masked_arguments(trace),
            "status": status,
            "attempts": trace.attempts,
            "approval_id": trace.approval_id,
            "note": trace.note,
            "run_id": None if trace.is_key_replay else call.caller.run_id,
            "parent": call.caller.parent_id,
            "write": _write_in_run(trace),
            "relation": trace.relation,
            "earlier_call": trace.earlier_call,
        }

    def outcome(self, trace: CallTrace, result: Result | None) -> CallOutcome:
        """How a result is recorded. None is a call that was cancelled."""
        answer, approval_id = None, trace.approval_id
        if result and result.error:
            answer = result.error.message
            if not approval_id and (awaited := FailureDetails.of(result.error).approval_id):
                approval_id = storable(awaited[:100])
        elif result and not _reads_resource(trace):
            answer = result.text
        return {
            "status": _status(result),
            "duration_ms": round(trace.seconds * 1000, 2),
            "attempts": trace.attempts,
            "approval_id": approval_id,
            "note": trace.note,
            "answer": self._masked_text(trace, answer, _MAX_ANSWER_CHARS) if answer else None,
        }

    def finished_row(self, trace: CallTrace, result: Result | None) -> NewCall:
        row: NewCall = {**self.new_row(trace, RUNNING), **self.outcome(trace, result)}
        if result and result.error and row["status"] == UNKNOWN:
            write = FailureDetails.of(result.error).call_id
            row["waits_for"] = trace.earlier_call if trace.relation == "joined" else write
            if write and trace.tool and trace.tool.is_external:  # also if it was to be resent
                row["relation"], row["earlier_call"] = "held", write
        return row

    def stored_result(self, trace: CallTrace, result: Result, *, for_key: bool) -> Json:
        """A write's whole result, as it is stored for a key's replay or only for a retry."""
        masks = self._masks(trace)
        masked = masks.result_for_model(result).raw
        return masked if for_key else masks.for_retry.answer(masked)

    async def find(self, actor: Actor, wanted: CallFilter, limit: int) -> list[CallRow]:
        """Newest first. The status may be in any letter case.

        Among unknown outcomes, someone with `approve` also finds the writes that they may settle.
        """
        status = _known_status(wanted.status) if wanted.status else None
        settles = actor.has("approve") and (wanted.unsettled or status == UNKNOWN)
        owner = actor.owner_filter(None if settles else wanted.by)
        wanted = replace(wanted, status=status, person=owner, with_others_unsettled=settles)
        await self.catch_up()
        return await self._store.read(
            lambda t: [self._shown_to(actor, row) for row in t.calls.newest(wanted, limit)]
        )

    async def get(
        self, actor: Actor, id_: str, max_inner_calls: int = MAX_TREE_CALLS
    ) -> CallDetailRow:
        """Someone who only settles another's write sees none of its inner calls."""

        def tree(t: "Transaction", parent: str | None, person: str) -> CallTree:
            if parent is None or not actor.may_see_records_of(person):
                return make_tree([], {})
            calls = t.calls.inner_calls(parent, person)
            chosen = t.calls.by_id(choose_calls(calls, max_inner_calls))
            return make_tree(calls, {key: self.shown(row) for key, row in chosen.items()})

        def job(t: "Transaction") -> CallDetailRow:
            call = t.calls.get(id_)
            if call is None or not _may_see(t, actor, call):
                raise Failure(Code.NO_DATA, f"There is no call {id_} that {actor.person} may see.")
            approval = t.calls.approvals_of([call]).get(id_)
            continued = call["earlier_call"] if call["relation"] == "continued" else None
            return {
                **self._shown_to(actor, call),
                "decided_by": approval["decided_by"] if approval else None,
                "approval": approval,
                "to_settle": t.calls.to_settle(id_),
                "inner_calls": tree(t, call["id"], call["person"]),
                "earlier_inner_calls": tree(t, continued, call["person"]),
            }

        await self.catch_up()
        return await self._store.read(job)

    async def related(self, actor: Actor, ids: Iterable[str | None]) -> dict[str, CallRow]:
        """By id, those of the calls that are still in the record, and that the actor may see."""

        def job(t: "Transaction") -> dict[str, CallRow]:
            found = t.calls.by_id({*filter(None, ids)}).values()
            return {
                one["id"]: self._shown_to(actor, one) for one in found if _may_see(t, actor, one)
            }

        return await self._store.read(job)

    async def parent_waiting_for(self, actor: Actor, approval_id: str) -> CallRow | None:
        """The outer call that stopped for this approval, if the actor may see it."""

        def job(t: "Transaction") -> CallRow | None:
            id_ = t.calls.parent_waiting_for(approval_id)
            call = t.calls.get(id_) if id_ else None
            return self.shown(call) if call and actor.may_see_records_of(call["person"]) else None

        return await self._store.read(job)

    async def approvals_of(self, calls: Collection[CallRow]) -> dict[str, CallApproval]:
        """By the id of each call that has one."""
        return await self._store.read(lambda t: t.calls.approvals_of(calls))

    async def of_run(self, run_id: str) -> list[RunCall]:
        """Oldest first."""
        await self.catch_up()
        return await self._store.read(
            lambda t: [RunCall(self.shown(one.row), one.write) for one in t.calls.of_run(run_id)]
        )

    async def activity(self, actor: Actor) -> list[ActivityRow]:
        """Calls, errors and latency in each of the last 24 hours."""
        owner, hour = actor.owner_filter(), timedelta(hours=1)
        this_hour = now().replace(minute=0, second=0, microsecond=0)
        starts = [this_hour - hour * back for back in reversed(range(24))]
        return await self._store.read(
            lambda t: [t.calls.activity(owner, start, start + hour) for start in starts]
        )

    async def close(self) -> None:
        await self._batches.close()
        await asyncio.to_thread(self.telemetry.close)

    async def catch_up(self) -> None:
        """Store the calls that still wait for their batch, before the record is read."""

        def has_work(t: "Transaction") -> bool:
            return t.journal.has_expired_lease() or t.calls.has_dependents_to_close()

        def job(t: "Transaction") -> None:
            t.journal.expire_leases()
            t.calls.close_dependents()

        await self._batches.catch_up()
        if await self._store.write(has_work, NO_LOCKS):  # as a write, it follows the queued ones
            await self._store.write(job)

    def shown(self, row: RowT) -> RowT:
        """The row may have been stored before the registry named one of its credentials."""
        mask = self._policy().masks.credentials.value
        masked = {key: mask(row[key]) for key in ("arguments", "answer", "client")}
        return cast(RowT, {**row, **masked})

    def _shown_to(self, actor: Actor, row: CallRow) -> CallRow:
        """Someone who only settles another's write needs no result, and no reason for an outage."""
        shown = self.shown(row)
        return shown if actor.may_see_records_of(row["person"]) else {**shown, "answer": None}

    def _announce_end(self, trace: CallTrace, status: str) -> None:
        tool, actor = trace.tool, trace.call.actor
        event = CallEnded(tool.source.name if tool else "", status, trace.seconds)
        for listener in self._listeners:
            listener(event)
        if log.isEnabledFor(logging.INFO):
            name = tool.name if tool else None
            fields = {
                "call_id": trace.id,
                "principal": actor.principal.name,
                "person": actor.person,
                "client": stored_client_name(actor.client, self._masks(trace)),
                "tool": name,
                "status": status,
                "ms": round(event.seconds * 1000, 1),
            }
            log.info("%s called %s: %s", actor.person, name, status, extra={"fields": fields})

    def _masks(self, trace: CallTrace) -> Masks:
        return self._policy().masks.of(trace.call.actor.person)

    def _masked_text(self, trace: CallTrace, text: str, max_chars: int) -> str:
        return storable(cut_text(text, max_chars, self._masks(trace).for_record.text))

    def _masked_arguments(self, trace: CallTrace) -> object:
        arguments = trace.arguments
        if arguments is None:
            given = trace.call.arguments
            try:
                arguments = parse_arguments(given)
            except Failure:
                if isinstance(given, str):
                    return self._masked_text(trace, given, _MAX_ARGUMENT_CHARS)
                return None
        return cut_value(arguments, _MAX_ARGUMENT_CHARS, self._masks(trace).for_record.value)

    def _purge(self, t: "Transaction") -> bool:
        days, limits = self._policy().settings.record.days, self._policy().settings.limits
        before = now() - timedelta(days) if days else None
        t.results.purge(now() - timedelta(min(days or _LONG_RESULT_DAYS, _LONG_RESULT_DAYS)))
        t.forms.purge(now() - timedelta(min(days or _FORM_DAYS, _FORM_DAYS)))
        t.approvals.purge(before)
        t.credentials.purge_expired()
        t.sessions.purge()
        t.journal.forget_retries(now() - _RETRY_LIFETIME)
        t.progress.purge_finished(now() - _RETRY_LIFETIME)
        t.progress.purge_calls(now() - timedelta(seconds=limits.approval_seconds))
        if before is None:
            return False
        t.runs.purge(before)
        t.searches.purge(before)
        t.progress.purge(before)
        t.calls.close_dependents()  # while the writes that they waited for are still there
        return t.calls.purge(before)


def _may_see(t: "Transaction", actor: Actor, call: CallRow) -> bool:
    """With `approve`, also another's write that they may settle, or have settled."""
    if actor.may_see_records_of(call["person"]):
        return True
    if not actor.has("approve"):
        return False
    if call["status"] == UNKNOWN:
        return t.journal.was_sent(call["id"])
    return any(one["kind"] == "settled" and one["by"] == actor.person for one in call["history"])


def _reads_resource(trace: CallTrace) -> bool:
    """The content of a resource or a prompt is not recorded."""
    tool = trace.tool
    return bool(trace.call.target or (tool and tool.is_builtin and tool.name == READ_RESOURCE))


def _write_in_run(trace: CallTrace) -> str | None:
    """Masked arguments cannot tell two writes apart, and a refused call has no fingerprint."""
    call, arguments = trace.call, trace.requested_arguments
    may_write = trace.tool.is_write if trace.tool else not call.reads_only
    if call.caller.run_id is None or not may_write:
        return None
    if arguments is None:
        try:
            arguments = parse_arguments(call.arguments)
        except Failure:
            arguments = {}
    write = request_digest(call.name, arguments, call.caller.write_slot)
    return f"{write[:16]}/{digest(call.caller.batch)[:8]}"


def _status(result: Result | None) -> str:
    if result is None:
        return CANCELLED
    return result.error.code.value if result.error else OK


def _known_status(given: str) -> str:
    for status in STATUSES:
        if status.lower() == given.lower():
            return status
    raise UsageError(f"There is no status {given!r}. {format_suggestion(given, STATUSES)}")
