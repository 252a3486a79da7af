"""The order in which stored documents changed, which is used to keep their vectors current."""

from collections.abc import Collection

import sqlalchemy as sa

from trunkline_common.search.fts5 import Ids


class ChangeLog:
    """A table with one row for each document, and the serial number of its last change.

    Importing and writing it needs neither numpy nor a model.
    """

    def __init__(self, name: str) -> None:
        """`name` is the name of the table."""
        self.name = name
        self._table = sa.Table(
            name,
            sa.MetaData(),
            sa.Column("serial", sa.Integer, primary_key=True),
            sa.Column("id", sa.Integer, nullable=False, unique=True),
            sqlite_autoincrement=True,
        )

    def create(self, conn: sa.Connection, existing: Ids | None = None) -> None:
        """Create the table in a migration. `existing` selects the documents already stored."""
        self._table.create(conn)
        if existing is not None:
            conn.execute(self._table.insert().from_select(["id"], existing))

    def record(self, conn: sa.Connection, ids: Collection[int]) -> None:
        """Record a change. Call it in the transaction that adds, edits or deletes them."""
        if rows := [{"id": id} for id in dict.fromkeys(ids)]:
            conn.execute(self._table.delete().where(self._table.c.id == sa.bindparam("id")), rows)
            conn.execute(self._table.insert(), rows)

    def after(self, conn: sa.Connection, serial: int, limit: int) -> dict[int, int]:
        """Return the next changes after `serial`, as a serial for each document id."""
        log = self._table.c
        later = sa.select(log.id, log.serial).where(log.serial > serial).order_by(log.serial)
        return {row.id: row.serial for row in conn.execute(later.limit(limit))}

    def count_after(self, conn: sa.Connection, serial: int) -> int:
        later = sa.select(sa.func.count()).where(self._table.c.serial > serial)
        return conn.execute(later).scalar_one()

    def ids_after(self, serial: int) -> Ids:
        return sa.select(self._table.c.id).where(self._table.c.serial > serial)

    def last_serial(self, conn: sa.Connection) -> int | None:
        return conn.scalar(sa.select(sa.func.max(self._table.c.serial)))

    def serials(self, conn: sa.Connection, ids: Collection[int]) -> dict[int, int]:
        log = self._table.c
        rows = conn.execute(sa.select(log.id, log.serial).where(log.id.in_(ids)))
        return {row.id: row.serial for row in rows}
