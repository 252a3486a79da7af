"""Long results, by handle."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import now, storable
from trunkline.store.tables import results


class Results:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, handle: str, principal: str, text: str) -> None:
        row = {"handle": handle, "stored": now(), "principal": principal, "text": storable(text)}
        self._conn.execute(results.insert(), row)

    def get(self, handle: str, principal: str) -> str | None:
        theirs = (results.c.handle == storable(handle)) & (results.c.principal == principal)
        return self._conn.scalar(sa.select(results.c.text).where(theirs))

    def purge(self, before: datetime) -> None:
        self._conn.execute(results.delete().where(results.c.stored < before))
