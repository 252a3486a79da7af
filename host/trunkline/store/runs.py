"""The tables of runs and their transitions. Only the holder of a run's lease can change it."""

from datetime import datetime
from typing import TypedDict, cast

import sqlalchemy as sa

from trunkline.store.lists import read_list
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
_ENDED = ("FINISHED", "FAILED")
_LISTED = _c["id", "conversation", "principal", "person", "goal", "state", "started", "updated"]
_STORED = sa.select(
    *_c["id", "conversation", "principal", "person", "goal", "state", "parent", "data"]
)


class ConversationRow(TypedDict):
    """A conversation in a list."""

    id: str
    title: str
    """The start of its first request."""
    state: str
    """That of its last run, like `updated`."""
    updated: str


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
        if wanted.state:
            query = query.where(_c.state == wanted.state)
        if wanted.conversation:
            query = query.where(_c.conversation == wanted.conversation)
        for word in wanted.words:
            query = query.where(_c.goal.icontains(word, autoescape=True))
        return [
            cast(RunRow, {**row, "started": iso(row["started"]), "updated": iso(row["updated"])})
            for row in read_list(self._conn, runs, query, wanted, limit)
        ]

    def conversations(
        self,
        person: str,
        *,
        containing: str | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[ConversationRow]:
        """By their last runs, newest first. `containing` is a text in some run's stored data."""
        other = runs.alias().c
        is_same = sa.and_(other.conversation == _c.conversation, other.parent.is_(None))
        title = sa.select(other.goal).where(is_same).order_by(other.started).limit(1)
        is_last = ~sa.exists().where(is_same, other.started > _c.started)
        query = sa.select(_c.conversation, title.scalar_subquery(), _c.state, _c.updated).where(
            _c.person == person, _c.parent.is_(None), is_last
        )
        if containing:
            has_text = other.data.icontains(containing, autoescape=True)
            query = query.where(sa.exists().where(is_same, has_text))
        rows = self._conn.execute(query.order_by(_c.started.desc()).offset(offset).limit(limit))
        return [
            ConversationRow(id=id_, title=goal, state=state, updated=iso(updated))
            for id_, goal, state, updated in rows
        ]

    def data_of(self, conversation: str) -> list[str]:
        turns = sa.select(_c.data).where(_c.conversation == conversation, _c.parent.is_(None))
        return list(self._conn.scalars(turns))

    def request_stop(self, id_: str) -> bool:
        """False if the run has ended."""
        unfinished = runs.update().where(_c.id == id_, _c.state.not_in(_ENDED))
        return self._conn.execute(unfinished.values(stop_requested=now())).rowcount == 1

    def is_stop_requested(self, id_: str) -> bool:
        return self._conn.scalar(sa.select(_c.stop_requested).where(_c.id == id_)) is not None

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
        old = sa.select(_c.id).where(_c.started < before, _c.state.in_(_ENDED))
        self._conn.execute(moves.delete().where(moves.c.run_id.in_(old)))
        self._conn.execute(runs.delete().where(_c.id.in_(old)))

    def _first(self, query: sa.Executable) -> StoredRun | None:
        row = self._conn.execute(query).mappings().first()
        return None if row is None else StoredRun(**row)
