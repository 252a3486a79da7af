"""The table of rate limits: for each person, when their token bucket is full again."""

import time

import sqlalchemy as sa

from trunkline.store.tables import rates


class RateTable:
    """The queries on rate limits, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def take(self, person: str, per_minute: int) -> float:
        """0 if the call may go ahead, else the seconds until one may."""
        moment, theirs = time.time(), rates.c.person == person
        stored: float | None = self._conn.scalar(sa.select(rates.c.full_at).where(theirs))
        owed = min(max((stored or 0) - moment, 0), 60) + 60 / per_minute
        if owed > 60.001:
            return owed - 60
        change = rates.update().where(theirs) if stored else rates.insert()
        self._conn.execute(change.values(person=person, full_at=moment + owed))
        return 0
