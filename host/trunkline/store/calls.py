"""The table of calls: the audit log."""

from datetime import datetime
from typing import cast

import sqlalchemy as sa

from trunkline.store.rows import (
    OK,
    RUNNING,
    STATUSES,
    UNKNOWN,
    ActivityRow,
    CallDetailRow,
    CallFilter,
    CallRow,
    NewCall,
    RunCall,
    iso,
    storable,
)
from trunkline.store.tables import approvals, calls
from trunkline_common.errors import Code
from trunkline_common.json_values import Json

_SHOWN = calls.c[
    *("id", "started", "tool_call_id", "principal", "person", "tool", "server", "effect"),
    *("arguments", "status", "duration_ms", "attempts", "approval_id", "note", "answer"),
    *("run_id", "parent"),
]
_SENT = calls.c.lease.is_not(None)
_BATCH_ROWS = 5000
_ERRORS = [s for s in STATUSES if s not in (OK, RUNNING, Code.APPROVAL_REQUIRED)]
_MAX_TIMED_CALLS = 200


class CallTable:
    """The queries on the audit log, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, rows: list[NewCall]) -> None:
        """A row may be there already: from a try that seemed to fail, or from a spool."""
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = {row["id"]: row for row in rows[start : start + _BATCH_ROWS]}
            for id_ in self._conn.scalars(sa.select(calls.c.id).where(calls.c.id.in_(batch))):
                del batch[id_]
            if batch:
                self._conn.execute(calls.insert(), list(batch.values()))

    def get(self, id_: str) -> CallRow | None:
        return next(iter(self._rows(sa.select(*_SHOWN).where(calls.c.id == storable(id_)))), None)

    def newest(self, wanted: CallFilter, limit: int) -> list[CallRow]:
        query = sa.select(*_SHOWN).order_by(calls.c.started.desc()).limit(limit)
        if wanted.person:
            query = query.where(calls.c.person == wanted.person)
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
        if not wanted.by:
            return self._rows(query)
        # Each half reads its own index in order. With OR, the database would sort all matches.
        halves = (query.where(column == wanted.by) for column in calls.c["person", "principal"])
        found = {row["id"]: row for half in halves for row in self._rows(half)}
        return sorted(found.values(), key=lambda row: row["started"], reverse=True)[:limit]

    def numbered(
        self, person: str | None, after: int, last: int, limit: int
    ) -> list[tuple[int, CallDetailRow]]:
        """The calls at these positions of the export, in order, each with its position."""
        # A decision on a call that only asked for it comes later, and would change the row.
        used = (approvals.c.id == calls.c.approval_id) & (calls.c.status != Code.APPROVAL_REQUIRED)
        query = sa.select(*_SHOWN, approvals.c.decided_by, calls.c.position)
        query = query.outerjoin_from(calls, approvals, used)
        query = query.where(calls.c.position > after, calls.c.position <= last)
        if person:
            query = query.where(calls.c.person == person)
        rows = self._conn.execute(query.order_by(calls.c.position).limit(limit)).mappings()
        return [
            (columns.pop("position"), cast(CallDetailRow, _call_row(columns)))
            for columns in map(dict, rows)
        ]

    def of_run(self, run_id: str) -> list[RunCall]:
        query = sa.select(*_SHOWN, calls.c.write).where(calls.c.run_id == run_id)
        found: list[RunCall] = []
        for row in self._conn.execute(query.order_by(calls.c.started)).mappings():
            columns = dict(row)
            write = columns.pop("write")
            found.append(RunCall(_call_row(columns), write))
        return found

    def unsettled(self, ids: list[str]) -> list[CallRow]:
        """Those of the calls that are writes which were sent, and whose outcome is unknown."""
        query = sa.select(*_SHOWN).where(calls.c.id.in_(ids), calls.c.status == UNKNOWN, _SENT)
        return self._rows(query.order_by(calls.c.started))

    def activity(self, person: str | None, start: datetime, end: datetime) -> ActivityRow:
        """The counts are exact. The times are those of the period's newest calls."""
        within = [calls.c.started >= start, calls.c.started < end]
        if person:
            within.append(calls.c.person == person)
        count = sa.select(sa.func.count()).select_from(calls).where(*within)
        newest = sa.select(calls.c.duration_ms).where(*within).order_by(calls.c.started.desc())
        times = sorted(
            ms for ms in self._conn.scalars(newest.limit(_MAX_TIMED_CALLS)) if ms is not None
        )
        return {
            "start": iso(start),
            "calls": self._conn.scalar(count) or 0,
            "errors": self._conn.scalar(count.where(calls.c.status.in_(_ERRORS))) or 0,
            "median_ms": times[len(times) // 2] if times else None,
            "p95_ms": times[len(times) * 95 // 100] if times else None,
        }

    def purge(self, before: datetime) -> bool:
        """Remove some old calls, but never an open outcome. True if more may be left."""
        old = sa.select(calls.c.id).limit(_BATCH_ROWS)
        closed = calls.c.status.not_in([RUNNING, UNKNOWN]) | calls.c.lease.is_(None)
        old = old.where(calls.c.started < before, closed)
        removed = self._conn.execute(calls.delete().where(calls.c.id.in_(old)))
        return removed.rowcount == _BATCH_ROWS

    def _rows(self, query: sa.Executable) -> list[CallRow]:
        return [_call_row(dict(row)) for row in self._conn.execute(query).mappings()]


def _call_row(columns: Json) -> CallRow:
    return cast(CallRow, columns | {"started": iso(columns["started"])})


def _tool_matches(glob: str) -> sa.ColumnElement[bool]:
    if not {"*", "?"} & set(glob):
        return calls.c.tool == glob
    like = {"*": "%", "?": "_", "%": "/%", "_": "/_", "/": "//"}
    # This skips from name to name in the index, and so avoids reading every call for a rare glob.
    each = calls.alias("each_call")
    names = sa.select(sa.func.min(each.c.tool).label("tool")).cte("names", recursive=True)
    following = sa.select(sa.func.min(each.c.tool)).where(each.c.tool > names.c.tool)
    names = names.union_all(sa.select(following.scalar_subquery()).where(names.c.tool.is_not(None)))
    fits = names.c.tool.like(glob.translate(str.maketrans(like)), escape="/")
    return calls.c.tool.in_(sa.select(names.c.tool).where(fits))
