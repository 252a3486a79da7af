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

_EXTENSION_SCHEMA = sa.text(
    "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname='vector'"
)
"""The extension's schema, which need not be on the search path."""


class _VectorType(sa.types.UserDefinedType[str]):
    cache_ok = True

    def __init__(self, schema: str) -> None:
        self.schema = schema

    def get_col_spec(self, **_: object) -> str:
        return f"{self.schema}.vector"


def open_shared_vectors(database: Database, name: str, model: str) -> "SharedVectors | None":
    """Open or create the vector table. Return None if pgvector cannot be used."""
    with database.read() as conn:
        if sa.inspect(conn).has_table(name) and (schema := conn.scalar(_EXTENSION_SCHEMA)):
            return SharedVectors(database, name, model, schema)
        available_sql = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
        reason = None if conn.exec_driver_sql(available_sql).first() else "it is not installed"
    try:
        if reason is None:
            with database.write() as conn:
                conn.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('pgvector'))")
                conn.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
                vectors = SharedVectors(
                    database, name, model, conn.execute(_EXTENSION_SCHEMA).scalar_one()
                )
                vectors.create(conn)
            return vectors
    except Failure as failure:
        reason = failure.message
    log.warning(
        "Vectors stay in this process's memory, because pgvector cannot be used: %s", reason
    )
    return None


class SharedVectors:
    """A pgvector table. Vectors can be computed again, so it is not in the store's schema."""

    def __init__(self, database: Database, name: str, model: str, schema: str) -> None:
        self._database, self._model, self._type = database, model, _VectorType(schema)
        self._table = sa.Table(
            name,
            sa.MetaData(),
            sa.Column("model", sa.Text, primary_key=True),
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("serial", sa.Integer, nullable=False),
            sa.Column("vector", self._type),
            sa.Index(f"{name}_serial", "model", "serial"),
        )

    def create(self, conn: sa.Connection) -> None:
        self._table.create(conn, checkfirst=True)

    def last_serial(self, conn: sa.Connection) -> int:
        c = self._table.c
        return conn.scalar(sa.select(sa.func.max(c.serial)).where(c.model == self._model)) or 0

    def without_vector(self, conn: sa.Connection, after: int) -> dict[int, int]:
        """Return the serials, by id, of later changes that were stored with no vector."""
        c = self._table.c
        later = sa.select(c.id, c.serial).where(c.model == self._model, c.serial > after)
        return {row.id: row.serial for row in conn.execute(later.where(c.vector.is_(None)))}

    def set(self, changes: Iterable[tuple[int, int, Vector | None]]) -> None:
        from sqlalchemy.dialects.postgresql import insert

        rows = [
            {"model": self._model, "id": id_, "serial": serial, "vector": _vector_literal(vector)}
            for id_, serial, vector in changes
        ]
        upsert = insert(self._table)
        newer = {"serial": upsert.excluded.serial, "vector": upsert.excluded.vector}
        c = self._table.c
        fills_gap = (c.serial == upsert.excluded.serial) & upsert.excluded.vector.is_not(None)
        later = (c.serial < upsert.excluded.serial) | (fills_gap & c.vector.is_(None))
        with self._database.write() as conn:
            conn.execute(
                upsert.on_conflict_do_update(
                    index_elements=["model", "id"], set_=newer, where=later
                ),
                rows,
            )

    def cosines(
        self,
        conn: sa.Connection,
        query: Vector,
        within: Ids | None,
        depth: int,
        extra_ids: Collection[int],
    ) -> Cosines | None:
        """Return exact cosines for the `depth` nearest permitted ids, and for `extra_ids`."""
        c = self._table.c
        distance = c.vector.op(f"OPERATOR({self._type.schema}.<#>)", return_type=sa.Float[float]())(
            sa.cast(_vector_literal(query), self._type)
        )
        with_vector = sa.select(c.id, c.serial, -distance).where(
            c.model == self._model, c.vector.is_not(None)
        )
        permitted = with_vector if within is None else with_vector.where(c.id.in_(within))
        nearest = permitted.order_by(distance)
        rows = conn.execute(
            sa.union(nearest.limit(depth), with_vector.where(c.id.in_(extra_ids)))
        ).all()
        if not rows:
            return None
        ids, serials, scores = zip(*rows, strict=True)
        return Cosines(
            np.array(ids, np.int64), np.array(serials, np.int64), np.array(scores, np.float32)
        )


def _vector_literal(vector: Vector | None) -> str | None:
    return None if vector is None else "[" + ",".join(f"{x:.6g}" for x in vector.tolist()) + "]"
