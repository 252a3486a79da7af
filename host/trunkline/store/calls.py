"""The table of calls: the audit log."""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from trunkline.store import bulk_calls
from trunkline.store.lists import distinct_values, read_list
from trunkline.store.rows import (
    CANCELLED,
    OK,
    RUNNING,
    STATUSES,
    STOPPED,
    UNKNOWN,
    ActivityRow,
    CallApproval,
    CallFilter,
    CallOutline,
    CallRow,
    DecidedCallRow,
    NewCall,
    RunCall,
    iso,
    now,
    storable,
)
from trunkline.store.tables import approvals, calls
from trunkline_common.errors import Code
from trunkline_common.json_values import Json

_SHOWN = calls.c[
    *("id", "started", "tool_call_id", "principal", "person", "client", "tool", "server", "effect"),
    *("arguments", "status", "duration_ms", "attempts", "approval_id", "note", "answer"),
    *("run_id", "parent", "relation", "earlier_call", "history"),
]
_SENT = calls.c.lease.is_not(None)
_BATCH_ROWS = 5000
_ERRORS = [s for s in STATUSES if s not in (OK, RUNNING, Code.APPROVAL_REQUIRED)]
_MAX_TIMED_CALLS = 200
_ADDED_COLUMNS = dict.fromkeys(["relation", "earlier_call", "waits_for", "client"])
"""A row from the spool of a host from before an upgrade lacks them."""

_cause = calls.alias("cause")
_AWAITED = sa.exists().where(_cause.c.id == calls.c.waits_for)
_STEP = sa.exists().where(_cause.c.parent == calls.c.id)
_IS_OPEN = _cause.c.status.in_([UNKNOWN, RUNNING])
_WAS_HELD = "Not sent: an identical call had got no answer. That call has been settled since."
_WAS_STOPPED = "It stopped at a write that had got no answer. That write has been settled since."
_WAS_UNKNOWN = (
    _cause.c.history.is_not(None)
    | (_cause.c.relation == "held")
    | (_cause.c.answer == _WAS_STOPPED)
)
_NO_LONGER_UNKNOWN = sa.select(
    calls.c.id,
    calls.c.relation,
    (_AWAITED.where(_WAS_UNKNOWN) | _STEP.where(_WAS_UNKNOWN)).label("was_settled"),
).where(
    calls.c.status == UNKNOWN,
    ~_SENT,
    ~_AWAITED.where(_IS_OPEN),
    ~_STEP.where(_IS_OPEN),
    _AWAITED | _STEP,
)


class CallTable:
    """The queries on the audit log, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, rows: list[NewCall]) -> None:
        """A row may be there already: from a try that seemed to fail, or from a spool."""
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = {row["id"]: row for row in rows[start : start + _BATCH_ROWS]}
            if self._conn.dialect.name == "postgresql":
                bulk_calls.insert_missing(self._conn, batch.values())
                continue
            for id_ in self._conn.scalars(sa.select(calls.c.id).where(calls.c.id.in_(batch))):
                del batch[id_]
            if batch:
                self._conn.execute(
                    calls.insert(), [{**_ADDED_COLUMNS, **row} for row in batch.values()]
                )

    def get(self, id_: str) -> CallRow | None:
        return next(iter(self._rows(sa.select(*_SHOWN).where(calls.c.id == storable(id_)))), None)

    def newest(self, wanted: CallFilter, limit: int) -> list[CallRow]:
        query = sa.select(*_SHOWN)
        if wanted.person:
            person = calls.c.person
            if wanted.unsettled or wanted.status == UNKNOWN:
                person = person.concat("")  # few are unknown, so use the status index and not this
            is_own = person == wanted.person
            is_unsettled = (calls.c.status == UNKNOWN) & _SENT
            query = query.where(is_own | is_unsettled if wanted.with_others_unsettled else is_own)
        if wanted.tool:
            query = query.where(_tool_matches(wanted.tool))
        if wanted.tool_fits:
            query = query.where(calls.c.tool.in_(self._tools_that_fit(wanted.tool_fits)))
        if wanted.client:
            query = query.where(calls.c.client.ilike(_as_like(wanted.client), escape="/"))
        if wanted.status:
            query = query.where(calls.c.status == wanted.status)
        if wanted.unsettled:
            query = query.where(calls.c.status == UNKNOWN, _SENT)
        return [_call_row(dict(row)) for row in read_list(self._conn, calls, query, wanted, limit)]

    def by_id(self, ids: Collection[str]) -> dict[str, CallRow]:
        listed, found = [*map(storable, ids)], dict[str, CallRow]()
        for start in range(0, len(listed), _BATCH_ROWS):
            query = sa.select(*_SHOWN).where(calls.c.id.in_(listed[start : start + _BATCH_ROWS]))
            found |= {row["id"]: row for row in self._rows(query)}
        return found

    def inner_calls(self, id_: str, person: str) -> list[CallOutline]:
        """The person's calls that a call made, and those that they made, oldest first."""
        inner = sa.select(calls.c.id).where(calls.c.parent == id_).cte("inner_ids", recursive=True)
        inner = inner.union(sa.select(calls.c.id).join(inner, calls.c.parent == inner.c.id))
        query = sa.select(*calls.c["id", "parent", "effect", "status", "history", "person"])
        query = query.where(calls.c.id.in_(sa.select(inner.c.id)))
        return [
            CallOutline(
                id=row.id,
                parent=row.parent,
                effect=row.effect,
                status=row.status,
                history=row.history or [],
            )
            for row in self._conn.execute(query.order_by(calls.c.started, calls.c.id))
            if row.person == person
        ]

    def parent_waiting_for(self, approval_id: str) -> str | None:
        """The id of the last call that made an inner call which asked for this approval."""
        query = sa.select(calls.c.parent).where(
            calls.c.status == Code.APPROVAL_REQUIRED.value,
            calls.c.approval_id == approval_id,
            calls.c.parent.is_not(None),
        )
        return self._conn.scalar(query.order_by(calls.c.started.desc()).limit(1))

    def to_settle(self, id_: str) -> list[str]:
        """The unsettled writes among a call, its steps and the calls that it waits for."""
        columns = sa.select(*calls.c["id", "status", "lease", "waits_for"])
        writes, seen = list[str](), set[str]()
        rows = self._conn.execute(columns.where(calls.c.id == id_)).all()
        while rows := [row for row in rows if row.id not in seen]:
            seen.update(row.id for row in rows)
            writes += [row.id for row in rows if row.status == UNKNOWN and row.lease]
            awaited = calls.c.id.in_([row.waits_for for row in rows if row.waits_for])
            steps = calls.c.parent.in_([row.id for row in rows])
            rows = [
                *self._conn.execute(columns.where(awaited)),
                *self._conn.execute(columns.where(steps, calls.c.status == UNKNOWN)),
            ]
        return sorted(set(writes))

    def has_dependents_to_close(self) -> bool:
        return self._conn.execute(_NO_LONGER_UNKNOWN.limit(1)).first() is not None

    def close_dependents(self) -> None:
        """End the unknown outcome of held repeats and workflows whose writes are all settled.

        Their rows are stored in batches, perhaps after the write was settled. So this is done
        before the record is read, and not as part of settling.
        """
        while rows := self._conn.execute(_NO_LONGER_UNKNOWN.limit(_BATCH_ROWS)).all():
            held = [row.id for row in rows if row.relation == "held"]
            stopped = [row for row in rows if row.relation != "held"]
            for ids, status, answer in (
                (held, CANCELLED, _WAS_HELD),
                ([row.id for row in stopped if row.was_settled], STOPPED, _WAS_STOPPED),
                # It ran out of time before its write was sent, so its own error says why.
                ([row.id for row in stopped if not row.was_settled], STOPPED, calls.c.answer),
            ):
                closed = calls.update().where(calls.c.id.in_(ids))
                self._conn.execute(closed.values(status=status, answer=answer, position=None))

    def approvals_of(self, rows: Collection[CallRow]) -> dict[str, CallApproval]:
        """By the id of each call that has one."""
        ids = {row["approval_id"] for row in rows if row["approval_id"]}
        found = self._conn.execute(approvals.select().where(approvals.c.id.in_(ids)))
        stored = {one.id: _call_approval(one) for one in found}
        by_call: dict[str, CallApproval] = {}
        for row in rows:
            if row["approval_id"] in stored:
                by_call[row["id"]] = stored[row["approval_id"]]
            elif (
                row["approval_id"]
                and row["status"] == Code.APPROVAL_REQUIRED
                and not row["attempts"]
            ):
                # Only a request that nobody decided on is removed before its call.
                removed = dict.fromkeys(CallApproval.__annotations__) | {"status": "expired"}
                by_call[row["id"]] = cast(CallApproval, removed)
        return by_call

    def numbered(
        self, person: str | None, after: int, last: int, limit: int
    ) -> list[tuple[int, DecidedCallRow]]:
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
            (columns.pop("position"), cast(DecidedCallRow, _call_row(columns)))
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

    def _tools_that_fit(self, fits: Callable[[str, str | None], bool]) -> list[str]:
        names = distinct_values(calls.alias("each_call").c.tool)
        server = sa.select(calls.c.server).where(calls.c.tool == names.c.value)
        latest = server.order_by(calls.c.started.desc()).limit(1).scalar_subquery()
        tools = self._conn.execute(sa.select(names.c.value, latest))
        return [name for name, server in tools if name is not None and fits(name, server)]

    def _rows(self, query: sa.Executable) -> list[CallRow]:
        return [_call_row(dict(row)) for row in self._conn.execute(query).mappings()]


def _call_row(columns: Json) -> CallRow:
    converted: Json = {"started": iso(columns["started"]), "history": columns["history"] or []}
    return cast(CallRow, columns | converted)


def _call_approval(row: sa.Row[Any]) -> CallApproval:
    is_expired = row.status in ("pending", "approved") and row.expires <= now()
    return {
        "status": "expired" if is_expired else row.status,
        "decided": iso(row.decided) if row.decided else None,
        "decided_by": row.decided_by,
        "reason": row.reason if row.status == "rejected" else None,
        "withdrawn": iso(row.changed) if row.withdrawn_by and row.changed else None,
        "withdrawn_by": row.withdrawn_by,
        "expires": iso(row.expires),
        "standing_until": iso(row.standing_until) if row.standing_until else None,
        "call_id": row.call_id,
    }


def _tool_matches(glob: str) -> sa.ColumnElement[bool]:
    if not {"*", "?"} & set(glob):
        return calls.c.tool == glob
    names = distinct_values(calls.alias("each_call").c.tool)
    fits = names.c.value.like(_as_like(glob), escape="/")
    return calls.c.tool.in_(sa.select(names.c.value).where(fits))


def _as_like(glob: str) -> str:
    """A pattern for LIKE, whose escape character is a slash."""
    like = {"*": "%", "?": "_", "%": "/%", "_": "/_", "/": "//"}
    return storable(glob).translate(str.maketrans(like))
