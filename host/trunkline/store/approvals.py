"""The table of requests for approval."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import Approval, now, storable
from trunkline.store.tables import approvals

_c = approvals.c
_SELECT = sa.select(*(column for column in _c if column.name != "fingerprint"))


class ApprovalTable:
    """The queries on approvals, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def find_current(self, fingerprint: str) -> Approval | None:
        """The request for this call that is neither spent nor expired."""
        current = (_c.fingerprint == fingerprint) & (_c.status != "spent") & (_c.expires > now())
        return next(iter(self._all(_SELECT.where(current).order_by(_c.status))), None)

    def get(self, id_: str) -> Approval | None:
        return next(iter(self._all(_SELECT.where(_c.id == storable(id_)))), None)

    def newest(self, principal: str | None, *, pending: bool, limit: int) -> list[Approval]:
        query = _SELECT.order_by(_c.asked.desc()).limit(limit)
        if principal:
            query = query.where(_c.principal == principal)
        if pending:
            query = query.where(_c.status == "pending", _c.expires > now())
        return self._all(query)

    def add(self, approval: Approval, fingerprint: str) -> None:
        self._conn.execute(approvals.insert(), vars(approval) | {"fingerprint": fingerprint})

    def update(self, approval: Approval) -> None:
        self._conn.execute(approvals.update().where(_c.id == approval.id).values(vars(approval)))

    def spend(self, id_: str, call_id: str) -> bool:
        valid = approvals.update().where(_c.id == id_, _c.status == "approved", _c.expires > now())
        return self._conn.execute(valid.values(status="spent", call_id=call_id)).rowcount == 1

    def refund(self, id_: str, call_id: str) -> None:
        spent = approvals.update().where(_c.id == id_, _c.call_id == call_id)
        self._conn.execute(spent.values(status="approved", call_id=None))

    def purge(self, before: datetime | None) -> None:
        """Remove requests that expired unanswered, and decisions from before a time."""
        old = (_c.status == "pending") & (_c.expires < now())
        if before:
            old |= _c.expires < before
        self._conn.execute(approvals.delete().where(old))

    def _all(self, query: sa.Executable) -> list[Approval]:
        return [Approval(**row) for row in self._conn.execute(query).mappings()]
