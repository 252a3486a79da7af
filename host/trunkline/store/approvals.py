"""The table of requests for approval."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from trunkline.store.rows import Approval, ApprovalSubject, now, storable
from trunkline.store.tables import approvals, calls
from trunkline_common.errors import Code

_c = approvals.c
_SELECT = sa.select(*(one for one in _c if one.name not in ("fingerprint", "tool_key", "changed")))


class ApprovalTable:
    """The queries on approvals, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def find_current(self, subject: ApprovalSubject) -> Approval | None:
        """The request for this call that still waits, or whose decision still applies."""
        current = _SELECT.where(
            _c.fingerprint == subject.fingerprint,
            _c.status.in_(["pending", "approved", "rejected"]),
            _c.expires > now(),
            # A person's other role may have other approvers. A rejection applies in every role.
            (_c.principal == subject.principal) | (_c.status == "rejected"),
        )
        return next(iter(self._all(current.order_by(_c.status != "rejected", _c.status))), None)

    def fingerprint_of(self, id_: str) -> str | None:
        return self._conn.scalar(sa.select(_c.fingerprint).where(_c.id == id_))

    def find_standing(self, subject: ApprovalSubject) -> list[Approval]:
        """The standing approvals of this call's tool. The one that lasts longest is first."""
        standing = _SELECT.where(_c.tool_key == subject.tool_key, _is_standing())
        return self._all(standing.order_by(_c.standing_until.desc()))

    def get(self, id_: str) -> Approval | None:
        return next(iter(self._all(_SELECT.where(_c.id == storable(id_)))), None)

    def newest(self, person: str | None, *, pending: bool, limit: int) -> list[Approval]:
        query = _SELECT.order_by(_c.asked.desc()).limit(limit)
        if person:
            query = query.where(_c.person == person)
        if pending:
            query = query.where(_is_pending())
        return self._all(query)

    def unused(self, person: str | None, limit: int) -> list[Approval]:
        """Those that are approved, and whose call has not been made. The oldest is first."""
        query = _SELECT.where(_c.status == "approved", _c.expires > now())
        query = query.order_by(_c.asked).limit(limit)
        return self._all(query.where(_c.person == person) if person else query)

    def decided(self, person: str | None, *, skip: int, limit: int) -> list[Approval]:
        """Those that were decided or withdrawn, the latest first."""
        changed = sa.func.coalesce(_c.changed, _c.decided, _c.asked)
        query = _SELECT.where(_c.status != "pending").order_by(changed.desc(), _c.id)
        query = query.offset(skip).limit(limit)
        return self._all(query.where(_c.person == person) if person else query)

    def is_for_a_step(self, approval: Approval) -> bool:
        """Whether a skill or a run asked for it. Then only that may make the call."""
        asking = sa.select(calls.c.id).where(
            calls.c.status == Code.APPROVAL_REQUIRED.value,
            calls.c.started > approval.asked - timedelta(days=1),
            calls.c.approval_id.in_(sa.select(_c.id).where(_is_copy_of(approval.id))),
            calls.c.parent.is_not(None) | calls.c.run_id.is_not(None),
        )
        return self._conn.scalar(asking.limit(1)) is not None

    def standing(self, person: str | None) -> list[Approval]:
        query = _SELECT.where(_is_standing()).order_by(_c.asked.desc())
        return self._all(query.where(_c.person == person) if person else query)

    def waiting_for_same_tool(self, id_: str) -> list[Approval] | None:
        """The same person's other requests for its tool. None if its tool is not known."""
        if (tool_key := self._conn.scalar(sa.select(_c.tool_key).where(_c.id == id_))) is None:
            return None
        return self._all(_SELECT.where(_c.tool_key == tool_key, _c.id != id_, _is_pending()))

    def changed_since(self, time: datetime) -> set[tuple[str, datetime]]:
        """The id of each request that was decided or withdrawn since then, with the time."""
        query = sa.select(_c.id, _c.changed).where(_c.changed >= time)
        return {(row.id, row.changed) for row in self._conn.execute(query)}

    def add(self, approval: Approval, subject: ApprovalSubject) -> None:
        keys = {"fingerprint": subject.fingerprint, "tool_key": subject.tool_key}
        self._conn.execute(approvals.insert(), vars(approval) | keys)

    def add_copy(self, copy: Approval, original_id: str) -> None:
        keys = sa.select(_c.fingerprint, _c.tool_key).where(_c.id == original_id)
        self._conn.execute(
            approvals.insert(), {**vars(copy), **self._conn.execute(keys).mappings().one()}
        )

    def latest_copy(self, id_: str) -> Approval | None:
        """It may be that request itself."""
        query = _SELECT.where(_is_copy_of(id_)).order_by(_c.id.desc()).limit(1)
        return next(iter(self._all(query)), None)

    def set_tool(self, id_: str, subject: ApprovalSubject) -> None:
        """For a request from a release that did not store its tool's identity."""
        unknown = approvals.update().where(_c.id == id_, _c.tool_key.is_(None))
        self._conn.execute(unknown.values(tool_key=subject.tool_key))

    def update(self, approval: Approval) -> None:
        values = vars(approval) | {"changed": now()}
        self._conn.execute(approvals.update().where(_c.id == approval.id).values(values))

    def spend(self, id_: str, fingerprint: str, call_id: str) -> bool:
        """Use it for a call. False if it no longer allows that. A standing one is not used up."""
        valid = approvals.update().where(
            _c.id == id_, _c.fingerprint == fingerprint, _c.status == "approved", _c.expires > now()
        )
        if self._conn.execute(valid.values(status="spent", call_id=call_id)).rowcount == 1:
            return True
        return self._conn.scalar(sa.select(_c.id).where(_c.id == id_, _is_standing())) is not None

    def mark_used(self, id_: str) -> None:
        """For a call that ran without it, because by then it needed no approval."""
        unused = approvals.update().where(_c.id == id_, _c.status == "approved")
        self._conn.execute(unused.values(status="spent"))

    def refund(self, id_: str, call_id: str) -> None:
        spent = approvals.update().where(_c.id == id_, _c.call_id == call_id, _c.status == "spent")
        self._conn.execute(spent.values(status="approved", call_id=None))

    def purge(self, before: datetime | None) -> None:
        """Remove requests that expired unanswered, and decisions from before a time."""
        old = (_c.status == "pending") & (_c.expires < now())
        if before:
            old |= (_c.expires < before) & (sa.func.coalesce(_c.standing_until, _c.asked) < before)
        self._conn.execute(approvals.delete().where(old))

    def _all(self, query: sa.Executable) -> list[Approval]:
        return [Approval(**row) for row in self._conn.execute(query).mappings()]


def _is_copy_of(id_: str) -> sa.ColumnElement[bool]:
    """A request and its copies are for the same call, and were asked at the same time."""
    original = approvals.alias("original")
    values = sa.select(original.c.fingerprint, original.c.asked).where(original.c.id == id_)
    return sa.tuple_(_c.fingerprint, _c.asked).in_(values)


def _is_pending() -> sa.ColumnElement[bool]:
    return (_c.status == "pending") & (_c.expires > now())


def _is_standing() -> sa.ColumnElement[bool]:
    return _c.status.in_(["approved", "spent"]) & (_c.standing_until > now())
