"""The journal of writes: the rows of the audit log that block or answer a repeated write."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from trunkline.store.prepared import PreparedStatement
from trunkline.store.retries import (
    CLOCK,
    MIN_RETRY_DELAY,
    EarlierWrite,
    Relation,
    WriteIdentity,
    is_timed_like_a_retry,
    was_running_at,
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

_Row = sa.Row[Any]

_c = calls.c
_ENTRIES = sa.select(
    *_c["id", "status", "holds", "lease", "replay_key", "idempotency_value", "result"],
    *_c["retry_key", "batch", "follows", "arrived", "ended", "clock", "predates_persons"],
)
_EARLIER = _ENTRIES.where(
    (_c.holds == sa.bindparam("fingerprint"))
    | (_c.replay_key == sa.bindparam("key"))
    | (_c.id == sa.bindparam("joined"))
    | ((_c.retry_key == sa.bindparam("retry")) & (_c.ended >= sa.bindparam("since")))
)
_ANY_EARLIER = PreparedStatement(_EARLIER)
_INSERT = PreparedStatement(calls.insert())
_UPDATE_OPEN = PreparedStatement(
    calls.update().where(
        _c.id == sa.bindparam("which"), (_c.status == RUNNING) | (_c.status == UNKNOWN)
    )
)
_UPDATE_RUNNING = PreparedStatement(
    calls.update().where(_c.id == sa.bindparam("which"), _c.status == RUNNING)
)
_DEAD_HOST = "its host stopped before an answer came"
_CHANGED = {"position": None}
"""Goes with each change that a reader of the record can see, so that the call is exported again."""
_OWN = (Relation.SAME_KEY, Relation.HELD_KEY, Relation.RETRY)


class JournalTable:
    """The queries on the journal, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def find_earlier(self, write: WriteIdentity) -> EarlierWrite | None:
        """The entry that decides what becomes of a write, or None if the write may be sent."""
        wanted = {
            "fingerprint": write.fingerprint,
            "key": write.replay_key,
            "joined": write.retry_of,
            "retry": None if write.replay_key else write.retry_key,
            "since": write.arrived,
        }
        if not _ANY_EARLIER.run(self._conn, wanted).fetchall():
            return None
        found, rows = list[EarlierWrite](), self._conn.execute(_EARLIER, wanted).all()
        if write.only_before_persons:
            rows = [row for row in rows if row.predates_persons]
        # Of the identical writes of one batch, only one can be the repeat of an earlier write.
        taken = {
            row.idempotency_value
            for row in rows
            if row.follows and row.idempotency_value and _in_one_batch(write, row)
        }
        for row in rows:
            if row.follows and row.lease is None:  # this key was held, and never sent
                first = self._conn.execute(_ENTRIES.where(_c.id == row.follows)).first()
                if first and _status(first) in (OK, UNKNOWN, RUNNING):
                    found.append(_earlier_write(first, Relation.HELD_KEY))
            elif _affects(entry := _earlier_write(row, _relation(write, row, taken)), write, row):
                found.append(entry)
        return min(found, key=_rank, default=None)

    def begin(
        self, row: NewCall, write: WriteIdentity, value: str | None, resends: str | None
    ) -> None:
        """`value` is its idempotency value. `resends` is the entry that it sends again."""
        entry = {
            "holds": write.fingerprint,
            "replay_key": write.replay_key,
            "retry_key": write.retry_key,
            "batch": write.batch,
            "arrived": write.arrived,
            "clock": CLOCK,
            "idempotency_value": value,
            "follows": resends,
            "lease": now() + LEASE,
        }
        _INSERT.run(self._conn, {**row, **entry})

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

    def mark_answered_in_time(
        self, id_: str, outcome: CallOutcome, result: Json, ended: datetime
    ) -> bool:
        """`mark_answered` for the usual write. False if its outcome has been unknown."""
        values = {**outcome, "holds": None, "result": result, "ended": ended, "which": id_}
        return _UPDATE_RUNNING.run(self._conn, values | _CHANGED).rowcount == 1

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
        if row.status == RUNNING and _status(row) == UNKNOWN:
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


def _status(row: _Row) -> str:
    """A write whose lease has run out is unknown, whether or not its row says so yet."""
    return UNKNOWN if row.status == RUNNING and row.lease < now() else row.status


def _earlier_write(row: _Row, relation: Relation) -> EarlierWrite:
    status, holds = _status(row), row.holds is not None
    return EarlierWrite(
        row.id, status, relation, holds, row.arrived, row.idempotency_value, row.result
    )


def _relation(write: WriteIdentity, row: _Row, taken: set[str]) -> Relation:
    """The first line that fits decides.

    both have the same key                                          SAME_KEY
    the new write has waited for the earlier one as its retry       RETRY
    both are in one batch, or another write of the batch resent it  SEPARATE
    the earlier one is a running resend of an unknown write         RETRY
    they arrived under a second apart, and ran at the same time     SEPARATE
    the later one has no key, and they ran at the same time         RETRY
    anything else                                                   REPEAT
    """
    if write.replay_key is not None and row.replay_key == write.replay_key:
        return Relation.SAME_KEY
    # One that was never sent, or that a person chose to run again, has no result to give.
    if row.id == write.retry_of and (row.holds or row.result is not None):
        return Relation.RETRY
    if _in_one_batch(write, row) or row.idempotency_value in taken:
        return Relation.SEPARATE
    if row.arrived is None:  # from before the journal noted arrivals
        return Relation.REPEAT
    running = _status(row) == RUNNING
    if running and row.follows:
        return Relation.RETRY
    was_seen = row.id in write.seen_running or row.arrived in write.original_arrivals
    overlapped = was_running_at(
        write.arrived, ended=row.ended, clock=row.clock, was_seen_running=was_seen
    )
    if abs(write.arrived - row.arrived) < MIN_RETRY_DELAY:
        return Relation.SEPARATE if overlapped else Relation.REPEAT
    may_join = write.replay_key is None and write.may_be_retry and row.retry_key == write.retry_key
    has_key = row.replay_key is not None
    is_retry = may_join and is_timed_like_a_retry(write.arrived, row.arrived, other_has_key=has_key)
    return Relation.RETRY if is_retry and (overlapped or running) else Relation.REPEAT


def _in_one_batch(write: WriteIdentity, row: _Row) -> bool:
    return row.arrived == write.arrived or (write.batch is not None and row.batch == write.batch)


def _affects(entry: EarlierWrite, write: WriteIdentity, row: _Row) -> bool:
    """Whether the entry answers the write, holds it back, or must be waited for."""
    if entry.relation in _OWN or entry.status == RUNNING:
        return True
    if not entry.holds:
        return False
    unsettled_value = entry.status == UNKNOWN and entry.idempotency_value is not None
    if entry.relation is Relation.SEPARATE and (
        entry.status != UNKNOWN or (unsettled_value and write.idempotent)
    ):
        return False
    # Once an outcome is unknown, the lease says since when.
    return unsettled_value or row.lease + write.hold > now()


def _rank(entry: EarlierWrite) -> tuple[int, int, str]:
    """Order: its own result, running writes, its own unknown try, others' results, the rest."""
    own, answered = entry.relation in _OWN, entry.status != UNKNOWN
    if entry.status == RUNNING:
        stage = 1
    elif own:
        stage = 0 if answered else 2
    else:
        stage = 3 if answered else 4
    return stage, entry.relation.value, entry.id
