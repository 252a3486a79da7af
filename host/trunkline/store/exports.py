"""The order in which calls are exported.

A call that is new or has changed has no position. An export gives it the next one. So calls take
no shared counter when they are stored, and the order does not depend on any machine's clock.
One export at a time gives positions, so they are committed in their order, however the calls were.
"""

import secrets
from dataclasses import dataclass

import sqlalchemy as sa

from trunkline.store.rows import ExportCursor
from trunkline.store.tables import calls, exports

_BATCH_ROWS = 2000
_UNNUMBERED = sa.select(calls.c.id).where(calls.c.position.is_(None))


@dataclass(frozen=True)
class Numbering:
    """The result of giving positions to one batch of calls."""

    end: ExportCursor
    has_more: bool
    skipped: frozenset[str]
    """The ids of the calls that got no position, because another host was changing them."""


class ExportTable:
    """The queries on the positions of calls, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def end(self) -> ExportCursor | None:
        """The last position that was given. None before the first export."""
        row = self._conn.execute(exports.select()).first()
        return None if row is None else ExportCursor(row.id, row.last_position)

    def number_calls(self) -> Numbering:
        """Give positions to some calls that have none, oldest first."""
        if (end := self.end()) is None:
            end = ExportCursor(secrets.token_hex(4), 0)
            self._conn.execute(exports.insert(), {"id": end.store, "last_position": 0})
        oldest = _UNNUMBERED.order_by(calls.c.position, calls.c.started).limit(_BATCH_ROWS)
        waiting = self._conn.scalars(oldest).all()
        # To wait for a call that another host is changing could deadlock.
        locking = sa.select(calls.c.id).where(calls.c.id.in_(waiting))
        free = set(self._conn.scalars(locking.with_for_update(skip_locked=True)))
        numbered = [
            {"which": id_, "position": position}
            for position, id_ in enumerate(filter(free.__contains__, waiting), end.position + 1)
        ]
        if numbered:
            self._conn.execute(calls.update().where(calls.c.id == sa.bindparam("which")), numbered)
            end = ExportCursor(end.store, end.position + len(numbered))
            self._conn.execute(exports.update().values(last_position=end.position))
        return Numbering(end, len(waiting) == _BATCH_ROWS, frozenset(waiting) - free)
