"""Looking up the stored tickets that a batch of imported ones may match."""

from collections import defaultdict

import sqlalchemy as sa

from trunkline_tickets.rows import TicketRow, as_ticket_row
from trunkline_tickets.tables import tickets

_KEY_COLUMNS = ("folded_key", "folded_tracker_key")
_LOOKUP_COLUMNS = (*_KEY_COLUMNS, "tracker_id")


class Candidates:
    """The stored tickets that share a key or a tracker id with a row of the batch."""

    def __init__(self, conn: sa.Connection, batch: list[TicketRow]) -> None:
        wanted = [lookup_values(row) for row in batch]
        conditions = (
            tickets.c[name].in_({values[name] for values in wanted if name in values})
            for name in _LOOKUP_COLUMNS
        )
        result = conn.execute(tickets.select().where(sa.or_(*conditions)))
        rows = [as_ticket_row(row) for row in result.mappings()]
        self.ids = [row["id"] for row in rows]
        self._by_value: dict[tuple[str, str], list[TicketRow]] = defaultdict(list)
        for row in rows:
            for name in _LOOKUP_COLUMNS:
                if value := row[name]:
                    self._by_value[name, value].append(row)

    def find_all(self, new: TicketRow) -> list[TicketRow]:
        lookups = lookup_values(new).items()
        rows = {row["id"]: row for lookup in lookups for row in self._by_value[lookup]}
        return [rows[id] for id in sorted(rows)]

    def find_key_holder(self, new: TicketRow) -> TicketRow | None:
        """Return the stored ticket that has the key of `new`."""
        return next(iter(self._by_value["folded_key", new["folded_key"]]), None)


def lookup_values(row: TicketRow) -> dict[str, str]:
    """The column values to search by. A tracker id shows a move only if the origin is known."""
    names = _LOOKUP_COLUMNS if row["origin"] else _KEY_COLUMNS
    return {name: value for name in names if (value := row[name])}
