"""The table of long results, by handle."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import LongResult, now, storable
from trunkline.store.tables import results


class ResultTable:
    """The queries on long results, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, handle: str, person: str, text: str, tool: str | None) -> None:
        row = {"handle": handle, "stored": now(), "person": person, "text": storable(text)}
        self._conn.execute(results.insert(), row | {"tool": tool})

    def get(self, handle: str, person: str) -> LongResult | None:
        theirs = (results.c.handle == storable(handle)) & (results.c.person == person)
        row = self._conn.execute(sa.select(results.c.text, results.c.tool).where(theirs)).first()
        return None if row is None else LongResult(row.text, row.tool)

    def purge(self, before: datetime) -> None:
        self._conn.execute(results.delete().where(results.c.stored < before))
