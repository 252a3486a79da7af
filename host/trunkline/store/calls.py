"""The record of calls."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import OK, RUNNING, STATUSES, UNKNOWN, CallFilter
from trunkline.store.tables import calls
from trunkline_common.errors import Code
from trunkline_common.json_values import Json

_SHOWN = calls.c[
    *("id", "started", "tool_call_id", "principal", "tool", "server", "effect", "arguments"),
    *("status", "duration_ms", "attempts", "approval_id", "note", "answer", "run_id"),
]
_SENT = calls.c.lease.is_not(None)
_PURGE_BATCH = 5000
_ERRORS = [s for s in STATUSES if s not in (OK, RUNNING, Code.APPROVAL_REQUIRED)]
_TIMED = 200


class Calls:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, rows: list[Json]) -> None:
        """A row may be there already: from a try that seemed to fail, or from a spool."""
        for start in range(0, len(rows), _PURGE_BATCH):
            batch = {row["id"]: row for row in rows[start : start + _PURGE_BATCH]}
            for id_ in self._conn.scalars(sa.select(calls.c.id).where(calls.c.id.in_(batch))):
                del batch[id_]
            if batch:
                self._conn.execute(calls.insert(), list(batch.values()))

    def get(self, id_: str) -> Json | None:
        row = self._conn.execute(sa.select(*_SHOWN).where(calls.c.id == id_)).mappings().first()
        return None if row is None else dict(row)

    def newest(self, wanted: CallFilter, limit: int) -> list[Json]:
        query = sa.select(*_SHOWN).order_by(calls.c.started.desc()).limit(limit)
        if wanted.principal:
            query = query.where(calls.c.principal == wanted.principal)
        if wanted.tool:
            query = query.where(_tool_matches(wanted.tool))
        if wanted.status:
            query = query.where(calls.c.status == wanted.status)
        if wanted.unsettled:
            query = query.where(calls.c.status == UNKNOWN, _SENT)
        if wanted.since:
            query = query.where(calls.c.started >= wanted.since)
        if wanted.until:
            query = query.where(calls.c.started < wanted.until)
        return [dict(row) for row in self._conn.execute(query).mappings()]

    def of_run(self, run_id: str) -> list[Json]:
        """With `write`, which is for the agent alone."""
        query = sa.select(*_SHOWN, calls.c.write).where(calls.c.run_id == run_id)
        query = query.order_by(calls.c.started)
        return [dict(row) for row in self._conn.execute(query).mappings()]

    def unsettled(self, ids: list[str]) -> list[Json]:
        """Those of the calls that are writes which were sent, and whose outcome is unknown."""
        query = sa.select(*_SHOWN).where(calls.c.id.in_(ids), calls.c.status == UNKNOWN, _SENT)
        return [dict(row) for row in self._conn.execute(query.order_by(calls.c.started)).mappings()]

    def activity(self, principal: str | None, start: datetime, end: datetime) -> Json:
        """The counts are exact. The times are those of the period's newest calls."""
        within = [calls.c.started >= start, calls.c.started < end]
        within += [calls.c.principal == principal] if principal else []
        count = sa.select(sa.func.count()).select_from(calls).where(*within)
        newest = sa.select(calls.c.duration_ms).where(*within).order_by(calls.c.started.desc())
        times = sorted(ms for ms in self._conn.scalars(newest.limit(_TIMED)) if ms is not None)
        return {
            "start": start,
            "calls": self._conn.scalar(count),
            "errors": self._conn.scalar(count.where(calls.c.status.in_(_ERRORS))),
            "median_ms": times[len(times) // 2] if times else None,
            "p95_ms": times[len(times) * 95 // 100] if times else None,
        }

    def purge(self, before: datetime) -> bool:
        """Remove some old calls, but never an open outcome. True if more may be left."""
        old = sa.select(calls.c.id).limit(_PURGE_BATCH)
        closed = calls.c.status.not_in([RUNNING, UNKNOWN]) | calls.c.lease.is_(None)
        old = old.where(calls.c.started < before, closed)
        removed = self._conn.execute(calls.delete().where(calls.c.id.in_(old)))
        return removed.rowcount == _PURGE_BATCH


def _tool_matches(glob: str) -> sa.ColumnElement[bool]:
    if not {"*", "?"} & set(glob):
        return calls.c.tool == glob
    like = {"*": "%", "?": "_", "%": "/%", "_": "/_", "/": "//"}
    # Hopping from name to name in the index spares reading every call for a glob that few match.
    each = calls.alias("each_call")
    names = sa.select(sa.func.min(each.c.tool).label("tool")).cte("names", recursive=True)
    following = sa.select(sa.func.min(each.c.tool)).where(each.c.tool > names.c.tool)
    names = names.union_all(sa.select(following.scalar_subquery()).where(names.c.tool.is_not(None)))
    fits = names.c.tool.like(glob.translate(str.maketrans(like)), escape="/")
    return calls.c.tool.in_(sa.select(names.c.tool).where(fits))
