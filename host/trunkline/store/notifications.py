"""The table of notifications. There is a row for each event and each place that gets it."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from trunkline.store.rows import UNKNOWN, Event, Notification, new_id, now
from trunkline.store.tables import calls, notifications

_c = notifications.c


class NotificationTable:
    """The queries on notifications, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def add(self, event: Event, destinations: Collection[str], once: str | None) -> None:
        """Nothing is added if an event with the same `once` was, by any process."""
        if once and self._has(once):
            return
        values = {"once": once, "event": event, "created": now(), "attempts": 0, "due": now()}
        rows = [{"id": new_id("msg"), "destination": one, **values} for one in destinations]
        self._conn.execute(notifications.insert(), rows)

    def mark_change(self, subject: str, before: str, after: str) -> bool:
        """False if it was marked already. Changes from another `before` are then out of date.

        A mark is a row with no destination. None of the three texts may hold `%` or `_`.
        """
        once = f"{subject} {before} {after}"
        if self._has(once):
            return False
        outdated = _c.once.startswith(subject) & ~_c.once.startswith(f"{subject} {before}")
        self._conn.execute(notifications.delete().where(_c.destination == "", outdated))
        mark = {"destination": "", "once": once, "created": now(), "attempts": 0}
        self._conn.execute(notifications.insert().values(id=new_id("msg"), event={}, **mark))
        return True

    def allow_again(self, once: str) -> None:
        self._conn.execute(notifications.update().where(_c.once == once).values(once=None))

    def unannounced_unknown_writes(self, since: datetime, limit: int) -> list[str]:
        """The ids of writes whose outcome has become unknown. Each is its own event's `once`."""
        announced = sa.select(_c.id).where(_c.once == calls.c.id).exists()
        unknown = (calls.c.status == UNKNOWN) & (calls.c.lease > since)
        query = sa.select(calls.c.id).where(unknown, ~announced).order_by(calls.c.started)
        return list(self._conn.scalars(query.limit(limit)))

    def with_work(self, destinations: Collection[str]) -> list[str]:
        due = sa.select(_c.destination).where(_c.destination.in_(destinations), _c.due <= now())
        return list(self._conn.scalars(due.distinct()))

    def claim(self, destination: str, until: datetime) -> Notification | None:
        """The one that has been due longest. No other process takes it `until` then."""
        due = notifications.select().where(_c.destination == destination, _c.due <= now())
        if (row := self._conn.execute(due.order_by(_c.due).limit(1)).first()) is None:
            return None
        claimed = notifications.update().where(_c.id == row.id)
        self._conn.execute(claimed.values(due=until, attempts=row.attempts + 1))
        return Notification(row.id, row.event, row.created, row.attempts + 1)

    def set_due(self, id_: str, due: datetime | None) -> None:
        """None for one that was sent, or given up."""
        waiting = notifications.update().where(_c.id == id_, _c.due.is_not(None))
        self._conn.execute(waiting.values(due=due))

    def purge(self, before: datetime) -> None:
        self._conn.execute(notifications.delete().where(_c.created < before))

    def _has(self, once: str) -> bool:
        return self._conn.scalar(sa.select(_c.id).where(_c.once == once).limit(1)) is not None
