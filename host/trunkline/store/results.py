"""Long results, by handle."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import now, storable
from trunkline.store.tables import results


class Results:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, handle: str, principal: str, text: str, tool: str | None) -> None:
        row = {"handle": handle, "stored": now(), "principal": principal, "text": storable(text)}
        self._conn.execute(results.insert(), row | {"tool": tool})

    def get(self, handle: str, principal: str) -> tuple[str, str | None] | None:
        """The text, and the tool that gave it, if one did."""
        theirs = (results.c.handle == storable(handle)) & (results.c.principal == principal)
        row = self._conn.execute(sa.select(results.c.text, results.c.tool).where(theirs)).first()
        return None if row is None else (row.text, row.tool)

    def purge(self, before: datetime) -> None:
        self._conn.execute(results.delete().where(results.c.stored < before))
