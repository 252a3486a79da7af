"""How far each workflow that has not ended got."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import now
from trunkline.store.tables import workflows

_c = workflows.c


class Workflows:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def open(self, id_: str, fresh: str, since: datetime) -> str:
        """What was stored since then, else `fresh`, which is stored."""
        if kept := self._conn.scalar(sa.select(_c.data).where(_c.id == id_, _c.updated > since)):
            return kept
        self.close(id_)
        self._conn.execute(workflows.insert(), {"id": id_, "data": fresh, "updated": now()})
        return fresh

    def save(self, id_: str, data: str) -> None:
        self._conn.execute(workflows.update().where(_c.id == id_).values(data=data, updated=now()))

    def close(self, id_: str) -> None:
        self._conn.execute(workflows.delete().where(_c.id == id_))

    def purge(self, before: datetime) -> None:
        self._conn.execute(workflows.delete().where(_c.updated < before))
