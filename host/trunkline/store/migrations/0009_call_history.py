"""How a call relates to an earlier one, and what became of a write that got no answer.

Earlier releases said these things only in a call's note, which is read here once.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_UNKNOWN = "OUTCOME_UNKNOWN"
_calls = sa.table(
    "host_calls",
    *(sa.column(name, sa.Text) for name in ("id", "person", "tool", "server", "status", "note")),
    *(sa.column(name, sa.Text) for name in ("answer", "parent", "relation", "earlier_call")),
    *(sa.column(name, sa.DateTime) for name in ("started", "lease", "ended")),
    *(sa.column(name, sa.JSON) for name in ("arguments", "history")),
    sa.column("waits_for", sa.Text),
    sa.column("duration_ms", sa.Float),
    sa.column("position", sa.BigInteger),
)
_c = _calls.c
_RELATIONS = {
    "replayed": r"a replay of (\S+)",
    "joined": r"joined to (\S+)",
    "held": r"held behind (\S+)",
    "continued": r"(?:continued|went on) from (\S+)",
    "resent": r"(\S+) sent again, under its idempotency key",
}
_EVENTS = {
    "settled": r"(?P<by>.+) settled it as (?:not )?applied",
    "run_again": r"(?P<by>.+) chose to run it again",
    "confirmed": r"confirmed by (?P<by>.+)",
    "other_try_answered": r"settled by (?P<call_id>\S+)",
    "late_answer": r"its answer came late",
}


def upgrade() -> None:
    for name in ("relation", "earlier_call", "waits_for"):
        op.add_column("host_calls", sa.Column(name, sa.Text))
    op.add_column("host_calls", sa.Column("history", sa.JSON))
    given = sa.column("parent").is_not(None)
    op.create_index(
        "host_calls_parent",
        "host_calls",
        ["parent", "status"],
        sqlite_where=given,
        postgresql_where=given,
    )

    conn = op.get_bind()
    is_cached = _c.note == "from the cache"
    conn.execute(_calls.update().where(is_cached).values(relation="cached"))
    noted = sa.select(*_c["id", "status", "note", "lease", "ended"])
    for row in conn.execute(noted.where(~is_cached | (_c.status == _UNKNOWN))).all():
        if values := _read_relation(row) | _read_history(row):
            conn.execute(_calls.update().where(_c.id == row.id).values(values))
    unlinked = sa.select(_calls).where(
        _c.status == _UNKNOWN, _c.lease.is_(None), _c.waits_for.is_(None)
    )
    for row in conn.execute(unlinked).all():
        if row.server == "skills":
            values = {"waits_for": _find_step(conn, row)}
        elif first := _find_first_try(conn, row):
            values = {"relation": "held", "earlier_call": first, "waits_for": first}
        else:
            continue
        conn.execute(_calls.update().where(_c.id == row.id).values(values))


def _read_relation(row: sa.Row[Any]) -> dict[str, object]:
    for relation, pattern in _RELATIONS.items():
        if found := re.fullmatch(pattern, row.note or ""):
            waits = relation in ("held", "joined") and row.status == _UNKNOWN
            waits_for = found[1] if waits else None
            return {"relation": relation, "earlier_call": found[1], "waits_for": waits_for}
    return {}


def _read_history(row: sa.Row[Any]) -> dict[str, object]:
    if row.lease is None:
        return {}
    for kind, pattern in _EVENTS.items():
        if found := re.fullmatch(pattern, row.note or ""):
            is_timed = kind in ("settled", "confirmed") and row.status == "ok"
            event = _event(kind, row.ended if is_timed else None) | found.groupdict()
            event["status"] = None if kind == "run_again" else row.status
            values: dict[str, object] = {"history": [_event("no_answer", None), event]}
            if kind == "settled" and row.status != "ok":
                answer = f"It got no answer, and {found['by']} confirmed that it was not applied."
                values |= {"answer": answer, "position": None}
            return values
    if row.status != _UNKNOWN:
        return {}
    has_stopped = row.note == "its host stopped before an answer came"
    return {"history": [_event("host_stopped" if has_stopped else "no_answer", row.lease)]}


def _event(kind: str, at: datetime | None) -> dict[str, str | None]:
    time = at.replace(tzinfo=UTC).isoformat(timespec="milliseconds") if at else None
    return {"kind": kind, "at": time, "by": None, "call_id": None, "status": None}


def _find_step(conn: sa.Connection, skill: sa.Row[Any]) -> str | None:
    """The first release did not name a step's parent. Its steps started while the skill ran."""
    if conn.scalar(sa.select(_c.id).where(_c.parent == skill.id).limit(1)):
        return None
    ended = skill.started + timedelta(milliseconds=skill.duration_ms or 0)
    steps = sa.select(_c.id).where(
        _c.person == skill.person,
        _c.started.between(skill.started, ended),
        _c.server != "skills",
        _c.history.is_not(None) | (_c.status == _UNKNOWN),
    )
    return conn.scalar(steps.order_by(_c.status != _UNKNOWN, _c.started.desc()).limit(1))


def _find_first_try(conn: sa.Connection, repeat: sa.Row[Any]) -> str | None:
    """For a repeat that could not be sent again because its server was down."""
    tries = sa.select(_c.id, _c.arguments).where(
        _c.person == repeat.person,
        _c.tool == repeat.tool,
        _c.started <= repeat.started,
        _c.history.is_not(None),
    )
    rows = conn.execute(tries.order_by(_c.started.desc())).all()
    return next((row.id for row in rows if row.arguments == repeat.arguments), None)
