"""The journal of writes: the rows of the audit log that block or answer a repeated write."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store import bulk_calls
from trunkline.store.earlier_writes import current_status, find_earlier, has_match
from trunkline.store.prepared import PreparedStatement
from trunkline.store.retries import (
    CLOCK,
    EarlierWrite,
    NewEntry,
    WriteAnswer,
    WriteIdentity,
)
from trunkline.store.rows import (
    LEASE,
    OK,
    RUNNING,
    UNKNOWN,
    CallEvent,
    CallOutcome,
    NewCall,
    new_event,
    now,
)
from trunkline.store.tables import approvals, calls
from trunkline_common.json_values import Json

_c = calls.c
_INSERT = PreparedStatement(calls.insert())
_UPDATE_OPEN = PreparedStatement(
    calls.update().where(
        _c.id == sa.bindparam("which"), (_c.status == RUNNING) | (_c.status == UNKNOWN)
    )
)
_UPDATE_RUNNING = PreparedStatement(
    calls.update().where(_c.id == sa.bindparam("which"), _c.status == RUNNING)
)
_other = calls.alias("other").c
_UPDATE_ONLY_TRY = PreparedStatement(
    calls.update().where(
        _c.id == sa.bindparam("which"),
        _c.status == RUNNING,
        _c.position.is_(None),  # to set it again would rewrite a page of its index
        _c.idempotency_value.is_(None)
        | ~sa.exists().where(
            _other.holds == _c.holds,
            _other.idempotency_value == _c.idempotency_value,
            _other.id != _c.id,
        ),
    )
)
_DEAD_HOST = "its host stopped before an answer came"
_CHANGED = {"position": None}
"""Goes with each change that a reader of the record can see, so that the call is exported again."""


class JournalTable:
    """The queries on the journal, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def find_earlier(self, write: WriteIdentity) -> EarlierWrite | None:
        return find_earlier(self._conn, write)

    def begin(self, entry: NewEntry) -> None:
        _INSERT.run(self._conn, _entry_columns(entry))

    def begin_unmatched(self, entries: list[NewEntry]) -> set[str]:
        """`begin` those for which there is surely no earlier write, and return their ids.

        No two of them may be identical, and none may be known as a retry.
        """
        if self._conn.dialect.name == "postgresql":
            return bulk_calls.insert_unmatched(self._conn, map(_entry_columns, entries))
        unmatched = [entry for entry in entries if not has_match(self._conn, entry.write)]
        for entry in unmatched:
            self.begin(entry)
        return {entry.row["id"] for entry in unmatched}

    def hold_key(self, row: NewCall, write: WriteIdentity, behind: str) -> None:
        """Record a write that was held. From now on its key belongs to the entry that held it."""
        if self._conn.scalar(sa.select(_c.id).where(_c.id == row["id"])):  # a second try
            return
        siblings = sa.select(_c.id).where(
            _c.follows == behind, _c.batch == write.batch, _c.replay_key != write.replay_key
        )
        key: Json = {}
        if self._conn.scalar(siblings.limit(1)) is None:  # else this one is a separate write
            key = {"replay_key": write.replay_key, "batch": write.batch, "follows": behind}
        _INSERT.run(self._conn, {**row, **key})

    def was_sent(self, id_: str) -> bool:
        """False for a call that is only in the audit log, such as one that was held."""
        return self._conn.scalar(sa.select(_c.lease).where(_c.id == id_)) is not None

    def is_holding(self, id_: str) -> bool:
        return self._conn.scalar(sa.select(_c.holds).where(_c.id == id_)) is not None

    def principals_before_persons(self) -> frozenset[str]:
        """Those that have a hold or a key from before persons were told apart."""
        is_open = _c.holds.is_not(None) | _c.replay_key.is_not(None)
        query = sa.select(_c.principal).where(_c.predates_persons.is_not(None), is_open)
        return frozenset(self._conn.scalars(query.distinct()))

    def approver_of(self, id_: str) -> str | None:
        """Who approved this write, or the first try of it."""
        query = sa.select(approvals.c.decided_by).where(_c.id.in_(self.tries_of(id_)))
        return self._conn.scalar(query.where(approvals.c.id == _c.approval_id).limit(1))

    def withdraw(self, id_: str) -> None:
        """Undo `begin`, for a caller who left before it returned."""
        self._conn.execute(calls.delete().where(_c.id == id_, _c.holds.is_not(None)))

    def renew(self, id_: str) -> None:
        running = calls.update().where(_c.id == id_, _c.status == RUNNING)
        self._conn.execute(running.values(lease=now() + LEASE))

    def mark_unknown(self, id_: str, outcome: CallOutcome, reported: datetime | None) -> None:
        """`reported` is when its caller learnt of it, if they were still there."""
        if self._update(id_, {**outcome, "status": UNKNOWN, "lease": now(), "ended": reported}):
            self.add_event(id_, new_event("no_answer"))

    def mark_answered_in_time(self, answer: WriteAnswer) -> bool:
        """As `mark_answered`, but False if its outcome has been unknown."""
        values = _answer_columns(answer) | _CHANGED | {"which": answer.id}
        return _UPDATE_RUNNING.run(self._conn, values).rowcount == 1

    def mark_only_tries_answered(self, answers: list[WriteAnswer]) -> set[str]:
        """`mark_answered_in_time` for those that are their write's only try, and need no more.

        It may leave out any of them. Return the ids that it closed.
        """
        if self._conn.dialect.name == "postgresql":
            rows = [_answer_columns(one) | {"id": one.id} for one in answers]
            return bulk_calls.update_only_tries(self._conn, rows)
        return {
            one.id
            for one in answers
            if _UPDATE_ONLY_TRY.run(self._conn, _answer_columns(one) | {"which": one.id}).rowcount
        }

    def mark_answered(self, id_: str, outcome: CallOutcome, result: Json, ended: datetime) -> bool:
        """Close an open entry, with the result for its key and for a retry that waits."""
        return self._update(id_, {**outcome, "holds": None, "result": result, "ended": ended})

    def mark_answered_late(
        self, id_: str, outcome: CallOutcome, result: Json, write: WriteIdentity
    ) -> None:
        """Its caller was told "unknown" and may try again, so it keeps the result for them.

        The server's answer overrides a person's guess that it was not applied.
        """
        kept = {"holds": write.fingerprint, "replay_key": write.replay_key, "result": result}
        unconfirmed = calls.update().where(_c.id == id_, _c.status != OK)
        self._conn.execute(unconfirmed, {**outcome, **kept, **_CHANGED, "lease": now()})

    def add_replay(
        self, id_: str, row: NewCall, write: WriteIdentity, result: Json, *, release_hold: bool
    ) -> None:
        """A repeat took an earlier write's result. Its own key now replays that too.

        With `release_hold`, the earlier entry no longer blocks identical writes.
        """
        taken = calls.update().where(_c.id == id_)
        if release_hold:
            self._conn.execute(taken.values(holds=None))
        # A retry can overtake the write that it repeats. It is then the retry of that write only.
        self._conn.execute(taken.where(_c.arrived > write.arrived).values(arrived=write.arrived))
        kept = {"replay_key": write.replay_key, "result": result} if write.replay_key else {}
        _INSERT.run(self._conn, {**row, **kept})

    def mark_not_applied(self, id_: str, outcome: CallOutcome) -> bool:
        """Close an entry whose write did not happen, so that its key is free again."""
        return self._update(id_, {**outcome, "holds": None, "replay_key": None, "retry_key": None})

    def add_event(self, id_: str, event: CallEvent) -> list[CallEvent]:
        """Add to the history of an entry that is open, or was once unknown. Return earlier events.

        An event that is there already is left out. So is a late answer to an entry that still runs.
        """
        row = self._conn.execute(
            sa.select(*_c["status", "lease", "history"]).where(_c.id == id_)
        ).first()
        if row is None or (row.status not in (RUNNING, UNKNOWN) and row.history is None):
            return []
        history: list[CallEvent] = row.history or []
        if row.status == RUNNING and event["kind"] == "late_answer":  # it was in time
            return history
        if row.status == RUNNING and current_status(row) == UNKNOWN:
            history = [*history, new_event("host_stopped", at=row.lease)]
        # A job may run again after a commit that seemed to fail.
        if not any({**one, "at": None} == {**event, "at": None} for one in history):
            added = calls.update().where(_c.id == id_)
            self._conn.execute(added.values(history=[*history, event], **_CHANGED))
        return history

    def describe(self, id_: str, note: str, answer: str | None) -> None:
        """Change what the record says, and nothing that decides on a repeat."""
        described = calls.update().where(_c.id == id_)
        self._conn.execute(described.values(note=note, answer=answer, **_CHANGED))

    def release(self, id_: str, note: str, event: CallEvent, write: WriteIdentity) -> None:
        """Leave the outcome unknown, but let an identical write through."""
        self.add_event(id_, event)
        self._update(id_, {"holds": None, "retry_key": None, "note": note})
        held = calls.update().where(_c.follows == id_, _c.replay_key == write.replay_key)
        self._conn.execute(held.values(replay_key=None))

    def tries_of(self, id_: str) -> list[str]:
        """The open entries that sent one write, under one idempotency value."""
        row = self._conn.execute(
            sa.select(_c.holds, _c.idempotency_value).where(_c.id == id_)
        ).first()
        if row is None or row.holds is None or row.idempotency_value is None:
            return [id_]
        same = (_c.holds == row.holds) & (_c.idempotency_value == row.idempotency_value)
        return list(self._conn.scalars(sa.select(_c.id).where(same)))

    def mark_applied(self, id_: str, note: str, event: CallEvent, result: Json) -> None:
        """The write happened, which settles every try of it."""
        for one in self.tries_of(id_):
            self.add_event(one, event)
            self.mark_answered(one, {"status": OK, "note": note, "answer": None}, result, now())

    def has_expired_lease(self) -> bool:
        expired = sa.select(_c.id).where(_c.status == RUNNING, _c.lease < now())
        return self._conn.scalar(expired.limit(1)) is not None

    def expire_leases(self) -> None:
        expired = sa.select(_c.id, _c.lease).where(_c.status == RUNNING, _c.lease < now())
        for id_, lease in self._conn.execute(expired).all():
            if _UPDATE_RUNNING.run(
                self._conn, {"status": UNKNOWN, "note": _DEAD_HOST, "which": id_} | _CHANGED
            ).rowcount:
                self.add_event(id_, new_event("host_stopped", at=lease))

    def forget_retries(self, before: datetime) -> None:
        """No retry of these can still be waiting. A result stays only where a key may replay it."""
        old = calls.update().where(_c.retry_key.is_not(None), _c.ended < before, _c.holds.is_(None))
        followed = sa.select(_c.follows).where(_c.follows.is_not(None)).correlate(None)
        unwanted = old.where(_c.replay_key.is_(None), _c.id.not_in(followed))
        self._conn.execute(unwanted.values(result=None))
        self._conn.execute(old.values(retry_key=None))

    def _update(self, id_: str, values: Json) -> bool:
        return _UPDATE_OPEN.run(self._conn, values | _CHANGED | {"which": id_}).rowcount == 1


def _entry_columns(entry: NewEntry) -> Json:
    write = entry.write
    return {
        **entry.row,
        "holds": write.fingerprint,
        "replay_key": write.replay_key,
        "retry_key": write.retry_key,
        "batch": write.batch,
        "arrived": write.arrived,
        "clock": CLOCK,
        "idempotency_value": entry.idempotency_value,
        "follows": entry.resends,
        "lease": now() + LEASE,
    }


def _answer_columns(answer: WriteAnswer) -> Json:
    return {**answer.outcome, "holds": None, "result": answer.result, "ended": answer.ended}
