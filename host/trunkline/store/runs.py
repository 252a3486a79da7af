"""The tables of runs and their transitions. Only the holder of a run's lease can change it."""

from datetime import datetime
from typing import cast

import sqlalchemy as sa

from trunkline.store.rows import (
    LEASE,
    NewTransition,
    RunFilter,
    RunRow,
    StoredRun,
    TransitionRow,
    iso,
    now,
    storable,
)
from trunkline.store.tables import moves, runs

_c = runs.c
_LISTED = _c["id", "conversation", "principal", "person", "goal", "state", "started", "updated"]
_STORED = sa.select(
    *_c["id", "conversation", "principal", "person", "goal", "state", "parent", "data"]
)


class RunTable:
    """The queries on runs, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, run: StoredRun) -> None:
        self._conn.execute(runs.insert(), vars(run) | {"started": now(), "updated": now()})

    def get(self, id_: str) -> StoredRun | None:
        return self._first(_STORED.where(_c.id == storable(id_)))

    def children(self, id_: str) -> list[str]:
        """The data of a run's sub-agents."""
        return list(self._conn.scalars(sa.select(_c.data).where(_c.parent == id_)))

    def last_of(self, conversation: str) -> StoredRun | None:
        turns = _STORED.where(_c.conversation == conversation, _c.parent.is_(None))
        return self._first(turns.order_by(_c.started.desc()).limit(1))

    def newest(self, wanted: RunFilter, limit: int) -> list[RunRow]:
        query = sa.select(*_LISTED).where(_c.parent.is_(None))
        if wanted.person:
            query = query.where(_c.person == wanted.person)
        if wanted.by:
            query = query.where((_c.person == wanted.by) | (_c.principal == wanted.by))
        if wanted.state:
            query = query.where(_c.state == wanted.state)
        if wanted.conversation:
            query = query.where(_c.conversation == wanted.conversation)
        if wanted.until:
            query = query.where(_c.started < wanted.until)
        rows = self._conn.execute(query.order_by(_c.started.desc()).limit(limit))
        return [
            cast(RunRow, {**row, "started": iso(row["started"]), "updated": iso(row["updated"])})
            for row in rows.mappings()
        ]

    def claim(self, id_: str, driver: str) -> bool:
        """Take the lease, or renew it."""
        free = _c.driver.is_(None) | (_c.driver == driver) | (_c.lease < now())
        taken = runs.update().where(_c.id == id_, free).values(driver=driver, lease=now() + LEASE)
        return self._conn.execute(taken).rowcount == 1

    def release(self, id_: str, driver: str) -> None:
        mine = runs.update().where(_c.id == id_, _c.driver == driver)
        self._conn.execute(mine.values(driver=None, lease=None))

    def save(
        self, id_: str, driver: str, state: str, data: str, transition: NewTransition | None
    ) -> bool:
        """False if another driver has taken the run."""
        mine = runs.update().where(_c.id == id_, _c.driver == driver)
        if not self._conn.execute(mine.values(state=state, data=data, updated=now())).rowcount:
            return False
        if transition:
            self._conn.execute(moves.insert(), vars(transition) | {"run_id": id_, "at": now()})
        return True

    def transitions(self, id_: str) -> list[TransitionRow]:
        shown = (
            moves.c.source.label("from"),
            moves.c.target.label("to"),
            *moves.c["why", "at", "ms", "tokens"],
        )
        query = sa.select(*shown).where(moves.c.run_id == id_).order_by(moves.c.number)
        return [
            cast(TransitionRow, {**row, "at": iso(row["at"])})
            for row in self._conn.execute(query).mappings()
        ]

    def purge(self, before: datetime) -> None:
        old = sa.select(_c.id).where(_c.started < before, _c.state.in_(["FINISHED", "FAILED"]))
        self._conn.execute(moves.delete().where(moves.c.run_id.in_(old)))
        self._conn.execute(runs.delete().where(_c.id.in_(old)))

    def _first(self, query: sa.Executable) -> StoredRun | None:
        row = self._conn.execute(query).mappings().first()
        return None if row is None else StoredRun(**row)
