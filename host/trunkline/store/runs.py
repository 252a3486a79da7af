"""Runs and their moves. Only the driver that holds a run's lease can change it."""

from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import LEASE, now
from trunkline.store.tables import moves, runs
from trunkline_common.json_values import Json

_c = runs.c
_LISTED = _c["id", "conversation", "principal", "goal", "state", "started", "updated"]


class Runs:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, row: Json) -> None:
        self._conn.execute(runs.insert(), row | {"started": now(), "updated": now()})

    def get(self, id_: str) -> Json | None:
        return self._first(runs.select().where(_c.id == id_))

    def children(self, id_: str) -> list[str]:
        """The data of a run's sub-agents."""
        return list(self._conn.scalars(sa.select(_c.data).where(_c.parent == id_)))

    def last_of(self, conversation: str) -> Json | None:
        turns = runs.select().where(_c.conversation == conversation, _c.parent.is_(None))
        return self._first(turns.order_by(_c.started.desc()).limit(1))

    def newest(self, wanted: Json, until: datetime | None, limit: int) -> list[Json]:
        """`wanted` gives a value, or None for any, by column."""
        query = sa.select(*_LISTED).where(_c.parent.is_(None))
        query = query.where(*(_c[name] == value for name, value in wanted.items() if value))
        if until:
            query = query.where(_c.started < until)
        rows = self._conn.execute(query.order_by(_c.started.desc()).limit(limit))
        return [dict(row) for row in rows.mappings()]

    def claim(self, id_: str, driver: str) -> bool:
        """Take the lease, or renew it."""
        free = _c.driver.is_(None) | (_c.driver == driver) | (_c.lease < now())
        taken = runs.update().where(_c.id == id_, free).values(driver=driver, lease=now() + LEASE)
        return self._conn.execute(taken).rowcount == 1

    def release(self, id_: str, driver: str) -> None:
        mine = runs.update().where(_c.id == id_, _c.driver == driver)
        self._conn.execute(mine.values(driver=None, lease=None))

    def save(self, id_: str, driver: str, state: str, data: str, move: Json | None) -> bool:
        """False if another driver has taken the run."""
        mine = runs.update().where(_c.id == id_, _c.driver == driver)
        if not self._conn.execute(mine.values(state=state, data=data, updated=now())).rowcount:
            return False
        if move:
            self._conn.execute(moves.insert(), move | {"run_id": id_, "at": now()})
        return True

    def moves(self, id_: str) -> list[Json]:
        shown = (
            moves.c.source.label("from"),
            moves.c.target.label("to"),
            *moves.c["why", "at", "ms", "tokens"],
        )
        query = sa.select(*shown).where(moves.c.run_id == id_).order_by(moves.c.number)
        return [dict(row) for row in self._conn.execute(query).mappings()]

    def purge(self, before: datetime) -> None:
        old = sa.select(_c.id).where(_c.started < before, _c.state.in_(["FINISHED", "FAILED"]))
        self._conn.execute(moves.delete().where(moves.c.run_id.in_(old)))
        self._conn.execute(runs.delete().where(_c.id.in_(old)))

    def _first(self, query: sa.Executable) -> Json | None:
        row = self._conn.execute(query).mappings().first()
        return None if row is None else dict(row)
