"""How a call relates to an earlier one, and what became of a write that got no answer.

Earlier releases said these things only in a call's note, which is read here once.
"""

import json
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
    tries = _load_tries(conn)
    # Newest first, so that a skill takes its steps before the skill that called it.
    for row in conn.execute(unlinked.order_by(_c.started.desc())).all():
        if row.server == "skills":
            values = {"waits_for": _link_steps(conn, row)}
        elif first := _find_first_try(tries, row):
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


def _link_steps(conn: sa.Connection, skill: sa.Row[Any]) -> str | None:
    """The first release did not name a step's parent. Its steps started while the skill ran.

    Return the step to wait for. A row can name only one, so several get the skill as their parent.
    """
    if conn.scalar(sa.select(_c.id).where(_c.parent == skill.id).limit(1)):
        return None
    query = sa.select(*_c["id", "server", "status", "parent", "started", "duration_ms"]).where(
        _c.person == skill.person,
        _c.started.between(skill.started, _end_of(skill)),
        _c.id != skill.id,
        _c.history.is_not(None) | (_c.status == _UNKNOWN),
    )
    rows = conn.execute(query.order_by(_c.status != _UNKNOWN, _c.started.desc())).all()
    steps = [row for row in rows if row.server != "skills"]
    if len([row for row in steps if row.status == _UNKNOWN]) > 1:
        inner = [row for row in rows if row.server == "skills" and _end_of(row) <= _end_of(skill)]
        orphans = [row.id for row in steps + inner if row.parent is None]
        linked = _calls.update().where(_c.id.in_(orphans))
        conn.execute(linked.values(parent=skill.id, position=None))
    return steps[0].id if steps else None


def _end_of(call: sa.Row[Any]) -> datetime:
    return call.started + timedelta(milliseconds=call.duration_ms or 0)


def _load_tries(conn: sa.Connection) -> dict[str, list[sa.Row[Any]]]:
    """The writes that got no answer, newest first, by `_identity_of`."""
    query = sa.select(*_c["id", "person", "tool", "arguments", "started"])
    tries: dict[str, list[sa.Row[Any]]] = {}
    for row in conn.execute(query.where(_c.history.is_not(None)).order_by(_c.started.desc())):
        tries.setdefault(_identity_of(row), []).append(row)
    return tries


def _identity_of(call: sa.Row[Any]) -> str:
    return json.dumps([call.person, call.tool, call.arguments], sort_keys=True)


def _find_first_try(tries: dict[str, list[sa.Row[Any]]], repeat: sa.Row[Any]) -> str | None:
    """For a repeat that could not be sent again because its server was down."""
    identical = tries.get(_identity_of(repeat), [])
    return next((row.id for row in identical if row.started <= repeat.started), None)
