"""The table of the console's sessions."""

import sqlalchemy as sa

from trunkline.store.rows import now
from trunkline.store.tables import sessions


class SessionTable:
    """The queries on sessions, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def purge(self) -> None:
        self._conn.execute(sessions.delete().where(sessions.c.expires < now()))
