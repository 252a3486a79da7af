"""Finding the entry of the journal that a new write would repeat."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from trunkline.store.prepared import PreparedStatement
from trunkline.store.retries import (
    MIN_RETRY_DELAY,
    EarlierWrite,
    Relation,
    WriteIdentity,
    is_timed_like_a_retry,
    was_running_at,
)
from trunkline.store.rows import OK, RUNNING, UNKNOWN, now
from trunkline.store.tables import calls
from trunkline_common.json_values import Json

_Row = sa.Row[Any]

_FIRST_PAGE_ROWS = 8
_OWN = (Relation.SAME_KEY, Relation.HELD_KEY, Relation.RETRY)

_c = calls.c
_HAS_HOLD = _c.holds == sa.bindparam("fingerprint")
_HAS_KEY = _c.replay_key == sa.bindparam("key")
_MAY_BE_RETRIED = (_c.id == sa.bindparam("joined")) | (
    (_c.retry_key == sa.bindparam("retry")) & (_c.ended >= sa.bindparam("arrived"))
)
_MATCHES = _HAS_HOLD | _HAS_KEY | _MAY_BE_RETRIED
# With EXISTS, PostgreSQL may scan the table in the hope of an early match.
_COUNT_MATCHES = PreparedStatement(sa.select(sa.func.count()).where(_MATCHES))

# As expressions, these keep the database from using their indexes, which hold every write's rows.
_STATUS, _FOLLOWS = _c.status.concat(""), _c.follows.concat("")
_IS_CANDIDATE = _MATCHES & (sa.bindparam("of_any_age", type_=sa.Boolean) | _c.predates_persons)
_IN_BATCH = (_c.arrived == sa.bindparam("arrived")) | (_c.batch == sa.bindparam("batch"))
# Of the identical writes of one batch, only one can be the repeat of an earlier write.
_IS_TAKEN = _c.idempotency_value.in_(
    sa.select(_c.idempotency_value)
    .where(_IS_CANDIDATE, _FOLLOWS.is_not(None), _IN_BATCH)
    .correlate(None)
)
_ENTRIES = sa.select(
    *_c["id", "status", "holds", "lease", "replay_key", "idempotency_value", "result"],
    *_c["retry_key", "batch", "follows", "arrived", "ended", "clock"],
)
_CANDIDATES = _ENTRIES.add_columns(_IS_TAKEN.label("is_taken")).where(_IS_CANDIDATE)

# These conditions only save reading rows that `_affects` would refuse. Such rows can be many.
_IS_RECENT = _c.lease > sa.bindparam("held_since")
_IS_UNANSWERED = (_STATUS == UNKNOWN) & _c.lease.is_not(None)
_IS_SEPARATE_TRY = sa.bindparam("idempotent", type_=sa.Boolean) & (_IN_BATCH | _IS_TAKEN)
_OTHERS = _CANDIDATES.where(
    _MAY_BE_RETRIED | (~_IS_UNANSWERED & (_HAS_KEY | (_STATUS == RUNNING) | _IS_RECENT))
)
_UNANSWERED = _CANDIDATES.where(
    _IS_UNANSWERED,
    _HAS_KEY
    | sa.case((_c.idempotency_value.is_(None), _IS_RECENT), else_=_IS_SEPARATE_TRY.is_not(True)),
).order_by(_HAS_KEY.is_not(True), _c.id)
_FIRST_UNANSWERED = _UNANSWERED.limit(_FIRST_PAGE_ROWS)


def has_match(conn: sa.Connection, write: WriteIdentity) -> bool:
    """If not, there is no earlier write. This is the usual case, and is quick."""
    return _COUNT_MATCHES.run(conn, _match_values(write)).fetchall()[0][0] > 0


def find_earlier(conn: sa.Connection, write: WriteIdentity) -> EarlierWrite | None:
    """The entry that decides what becomes of a write, or None if the write may be sent."""
    if not has_match(conn, write):
        return None
    wanted = _match_values(write) | {
        "batch": write.batch,
        "held_since": now() - write.hold,
        "idempotent": write.idempotent,
        "of_any_age": not write.only_before_persons,
    }
    found = [_as_earlier(conn, write, row) for row in conn.execute(_OTHERS, wanted).all()]
    for row in _read_unanswered(conn, wanted):
        found.append(entry := _as_earlier(conn, write, row))
        if entry and entry.relation is not Relation.SEPARATE:  # no later one ranks before it
            break
    return min(filter(None, found), key=_rank, default=None)


def _match_values(write: WriteIdentity) -> Json:
    return {
        "fingerprint": write.fingerprint,
        "key": write.replay_key,
        "joined": write.retry_of,
        "retry": None if write.replay_key else write.retry_key,
        "arrived": write.arrived,
    }


def _read_unanswered(conn: sa.Connection, wanted: Json) -> Iterator[_Row]:
    """Those with the write's own key come first, and then the oldest."""
    first_page = conn.execute(_FIRST_UNANSWERED, wanted).all()
    yield from first_page
    if len(first_page) == _FIRST_PAGE_ROWS:
        yield from conn.execute(_UNANSWERED, wanted).all()


def _as_earlier(conn: sa.Connection, write: WriteIdentity, row: _Row) -> EarlierWrite | None:
    """None if the row has no effect on the write."""
    if row.follows and row.lease is None:  # this key was held, and never sent
        first = conn.execute(_ENTRIES.where(_c.id == row.follows)).first()
        if first and current_status(first) in (OK, UNKNOWN, RUNNING):
            return _earlier_write(first, Relation.HELD_KEY)
        return None
    entry = _earlier_write(row, _relation(write, row))
    return entry if _affects(entry, write, row) else None


def current_status(row: _Row) -> str:
    """A write whose lease has run out is unknown, whether or not its row says so yet."""
    return UNKNOWN if row.status == RUNNING and row.lease < now() else row.status


def _earlier_write(row: _Row, relation: Relation) -> EarlierWrite:
    status, holds = current_status(row), row.holds is not None
    return EarlierWrite(
        row.id, status, relation, holds, row.arrived, row.idempotency_value, row.result
    )


def _relation(write: WriteIdentity, row: _Row) -> Relation:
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
    if _in_one_batch(write, row) or row.is_taken:
        return Relation.SEPARATE
    if row.arrived is None:  # from before the journal noted arrivals
        return Relation.REPEAT
    running = current_status(row) == RUNNING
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
