"""The table of the console's sessions, and of the forms that were sent after one had ended."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from trunkline.store.rows import now
from trunkline.store.tables import sessions
from trunkline_common.json_values import Json

_c = sessions.c

RowKind = Literal["session", "draft"]


@dataclass(frozen=True)
class SessionRow:
    """A session or a draft. A session that was ended has no `data`."""

    id: str
    """Begins with its kind."""
    person: str
    principal: str
    data: Json
    expires: datetime


class SessionTable:
    """The queries on sessions, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def get(self, id_: str) -> SessionRow | None:
        return next(iter(self._select(_c.id == id_)), None)

    def of_person(self, person: str, kind: RowKind) -> list[SessionRow]:
        """Newest first."""
        return self._select(_owned_by(person, kind))

    def add(self, row: SessionRow, kind: RowKind, *, limit: int) -> None:
        """The person's oldest rows of this kind make room."""
        owned = sa.select(_c.id).where(_owned_by(row.person, kind))
        oldest = owned.order_by(_c.expires.desc()).offset(limit - 1)
        self._conn.execute(sessions.delete().where(_c.id.in_(oldest)))
        self._conn.execute(sessions.insert(), asdict(row))

    def end(self, id_: str) -> None:
        self._conn.execute(sessions.update().where(_c.id == id_).values(data={}))

    def remove(self, id_: str) -> bool:
        return self._conn.execute(sessions.delete().where(_c.id == id_)).rowcount == 1

    def remove_all_of(self, person: str) -> bool:
        return self._conn.execute(sessions.delete().where(_c.person == person)).rowcount > 0

    def end_all_of(self, person: str) -> None:
        """Their drafts are deleted."""
        self._conn.execute(sessions.update().where(_owned_by(person, "session")).values(data={}))
        self._conn.execute(sessions.delete().where(_owned_by(person, "draft")))

    def purge(self) -> None:
        self._conn.execute(sessions.delete().where(_c.expires < now()))

    def _select(self, condition: sa.ColumnElement[bool]) -> list[SessionRow]:
        query = sessions.select().where(condition, _c.expires > now()).order_by(_c.expires.desc())
        return [
            SessionRow(row.id, row.person, row.principal, row.data, row.expires)
            for row in self._conn.execute(query)
        ]


def _owned_by(person: str, kind: RowKind) -> sa.ColumnElement[bool]:
    return (_c.person == person) & _c.id.startswith(kind)
