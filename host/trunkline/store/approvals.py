"""Requests for approval. Each is pending, then approved or rejected; an approval is then spent."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import now
from trunkline.store.tables import approvals
from trunkline_common.json_values import Json

_c = approvals.c
_SHOWN = sa.select(*(column for column in _c if column.name != "fingerprint"))


class Approvals:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def standing(self, fingerprint: str) -> Json | None:
        """The request that still counts for this principal, tool and arguments."""
        live = (_c.fingerprint == fingerprint) & (_c.status != "spent") & (_c.expires > now())
        return next(iter(self._rows(_SHOWN.where(live).order_by(_c.status))), None)

    def get(self, id_: str) -> Json | None:
        return next(iter(self._rows(_SHOWN.where(_c.id == id_))), None)

    def newest(self, principal: str | None, *, pending: bool, limit: int) -> list[Json]:
        query = _SHOWN.order_by(_c.asked.desc()).limit(limit)
        if principal:
            query = query.where(_c.principal == principal)
        if pending:
            query = query.where(_c.status == "pending", _c.expires > now())
        return self._rows(query)

    def add(self, row: Json) -> None:
        self._conn.execute(approvals.insert(), row)

    def change(self, id_: str, values: Json) -> None:
        self._conn.execute(approvals.update().where(_c.id == id_).values(values))

    def spend(self, id_: str, call_id: str) -> bool:
        good = approvals.update().where(_c.id == id_, _c.status == "approved", _c.expires > now())
        return self._conn.execute(good.values(status="spent", call_id=call_id)).rowcount == 1

    def refund(self, id_: str, call_id: str) -> None:
        spent = approvals.update().where(_c.id == id_, _c.call_id == call_id)
        self._conn.execute(spent.values(status="approved", call_id=None))

    def purge(self, before: datetime | None) -> None:
        """Remove requests that expired unanswered, and decisions from before a time."""
        stale = (_c.status == "pending") & (_c.expires < now())
        self._conn.execute(
            approvals.delete().where(stale | (_c.expires < before) if before else stale)
        )

    def _rows(self, query: sa.Executable) -> list[Json]:
        return [dict(row) for row in self._conn.execute(query).mappings()]
