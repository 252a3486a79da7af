"""The vectors of a collection in PostgreSQL, which its replicas share."""

import logging
from collections.abc import Collection, Iterable

import numpy as np
import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import Failure
from trunkline_common.search.fts5 import Ids
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import Cosines

log = logging.getLogger(__name__)


class _VectorType(sa.types.UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "vector"


class SharedVectors:
    """They can be worked out again, so their table is no part of the store's schema."""

    def __init__(self, database: Database, name: str, model: str) -> None:
        self._database, self._model = database, model
        self._table = sa.Table(
            name,
            sa.MetaData(),
            sa.Column("model", sa.Text, primary_key=True),
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("serial", sa.Integer, nullable=False),
            sa.Column("vector", _VectorType()),
            sa.Index(f"{name}_serial", "model", "serial"),
        )

    def prepare(self) -> bool:
        """False if the database has no pgvector for us."""
        with self._database.read() as conn:
            if sa.inspect(conn).has_table(self._table.name):
                return True
            offered = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
            why = None if conn.exec_driver_sql(offered).first() else "it is not installed"
        try:
            if why is None:
                with self._database.write() as conn:
                    conn.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('pgvector'))")
                    conn.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
                    self._table.create(conn, checkfirst=True)
                return True
        except Failure as failure:
            why = failure.message
        log.warning("Vectors stay in this process's memory, for want of pgvector: %s", why)
        return False

    def last_serial(self, conn: sa.Connection) -> int:
        c = self._table.c
        return conn.scalar(sa.select(sa.func.max(c.serial)).where(c.model == self._model)) or 0

    def set(self, changes: Iterable[tuple[int, int, Vector | None]]) -> None:
        from sqlalchemy.dialects.postgresql import insert

        rows = [
            {"model": self._model, "id": id_, "serial": serial, "vector": _text(vector)}
            for id_, serial, vector in changes
        ]
        put = insert(self._table)
        newer = {"serial": put.excluded.serial, "vector": put.excluded.vector}
        later = self._table.c.serial < put.excluded.serial
        with self._database.write() as conn:
            conn.execute(
                put.on_conflict_do_update(index_elements=["model", "id"], set_=newer, where=later),
                rows,
            )

    def cosines(
        self,
        conn: sa.Connection,
        query: Vector,
        within: Ids | None,
        depth: int,
        also: Collection[int],
    ) -> Cosines | None:
        """Exact, for the nearest of those permitted, and for `also`."""
        c = self._table.c
        apart = c.vector.op("<#>", return_type=sa.Float[float]())(
            sa.cast(_text(query), _VectorType())
        )
        ours = sa.select(c.id, c.serial, -apart).where(
            c.model == self._model, c.vector.is_not(None)
        )
        nearest = (ours if within is None else ours.where(c.id.in_(within))).order_by(apart)
        rows = conn.execute(sa.union(nearest.limit(depth), ours.where(c.id.in_(also)))).all()
        if not rows:
            return None
        ids, serials, scores = zip(*rows, strict=True)
        return Cosines(
            np.array(ids, np.int64), np.array(serials, np.int64), np.array(scores, np.float32)
        )


def _text(vector: Vector | None) -> str | None:
    return None if vector is None else "[" + ",".join(f"{x:.6g}" for x in vector.tolist()) + "]"
