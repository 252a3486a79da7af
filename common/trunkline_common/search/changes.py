"""Which documents of a stored collection changed, in order, so that vectors can follow."""

from collections.abc import Collection

import sqlalchemy as sa

from trunkline_common.search.fts5 import Ids


class ChangeLog:
    """One row for each document, with the serial of its last change. Cheap to import and write."""

    def __init__(self, name: str) -> None:
        """`name` is the table's."""
        self.name = name
        self._table = sa.Table(
            name,
            sa.MetaData(),
            sa.Column("serial", sa.Integer, primary_key=True),
            sa.Column("id", sa.Integer, nullable=False, unique=True),
            sqlite_autoincrement=True,
        )

    def create(self, conn: sa.Connection, existing: Ids | None = None) -> None:
        """For a store's migration. `existing` selects the documents that it already has."""
        self._table.create(conn)
        if existing is not None:
            conn.execute(self._table.insert().from_select(["id"], existing))

    def note(self, conn: sa.Connection, ids: Collection[int]) -> None:
        """Call this in the transaction that adds, changes or deletes these documents."""
        if rows := [{"id": id} for id in dict.fromkeys(ids)]:
            conn.execute(self._table.delete().where(self._table.c.id == sa.bindparam("id")), rows)
            conn.execute(self._table.insert(), rows)

    def after(self, conn: sa.Connection, serial: int, limit: int) -> dict[int, int]:
        """The next changes, as serials by id."""
        log = self._table.c
        later = sa.select(log.id, log.serial).where(log.serial > serial).order_by(log.serial)
        return {row.id: row.serial for row in conn.execute(later.limit(limit))}

    def count_after(self, conn: sa.Connection, serial: int) -> int:
        later = sa.select(sa.func.count()).where(self._table.c.serial > serial)
        return conn.execute(later).scalar_one()

    def serials(self, conn: sa.Connection, ids: Collection[int]) -> dict[int, int]:
        log = self._table.c
        rows = conn.execute(sa.select(log.id, log.serial).where(log.id.in_(ids)))
        return {row.id: row.serial for row in rows}
