"""The table of what the agent remembers about each person."""

from typing import cast

import sqlalchemy as sa

from trunkline.store.rows import MemoryRow, iso, new_id, now, storable
from trunkline.store.tables import memories

MAX_MEMORIES = 1024
_c = memories.c


class MemoryTable:
    """The queries on memories, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def of(self, person: str) -> list[MemoryRow]:
        query = memories.select().where(_c.person == person).order_by(_c.time.desc())
        return [
            cast(MemoryRow, {**row, "time": iso(row["time"]), "used": iso(row["used"])})
            for row in self._conn.execute(query).mappings()
        ]

    def add(self, principal: str, person: str, project: str | None, text: str, source: str) -> str:
        """The same text is kept once. Past the limit, the least recently used go."""
        theirs, text = _c.person == person, storable(text)
        same = sa.select(_c.id).where(theirs, _c.text == text, _c.project == project)
        if id_ := self._conn.scalar(same):
            self.touch([id_])
            return id_
        row = {"id": new_id("mem"), "principal": principal, "person": person, "text": text}
        stamps = {"project": project, "source": source, "time": now(), "used": now(), "version": 1}
        self._conn.execute(memories.insert(), row | stamps)
        surplus = sa.select(_c.id).where(theirs).order_by(_c.used.desc()).offset(MAX_MEMORIES)
        self._conn.execute(memories.delete().where(_c.id.in_(surplus)))
        return str(row["id"])

    def revise(self, id_: str, version: int, text: str, source: str) -> bool:
        """Compare and swap: False if it was changed or forgotten since it was read."""
        as_read = memories.update().where(_c.id == id_, _c.version == version)
        new = {"text": storable(text), "source": source, "time": now(), "version": version + 1}
        return self._conn.execute(as_read.values(new)).rowcount == 1

    def touch(self, ids: list[str]) -> None:
        self._conn.execute(memories.update().where(_c.id.in_(ids)).values(used=now()))

    def forget(self, person: str, id_: str) -> bool:
        theirs = memories.delete().where(_c.person == person, _c.id == storable(id_))
        return self._conn.execute(theirs).rowcount == 1
