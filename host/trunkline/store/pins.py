"""The table of tool definitions as they were accepted."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypedDict

import sqlalchemy as sa

from trunkline.store.rows import now, storable
from trunkline.store.tables import pins
from trunkline_common.json_values import Json, digest

_c = pins.c
_NAMES_ROW = ""
"""In place of a tool's name, for the row that holds a server's `ToolNames`. So a server that first
listed nothing has a row too, and what it adds later counts as new."""


class ToolNames(TypedDict):
    """The tools that a server offers to every client."""

    accepted: list[str]
    """When it was first listed, or when a person last accepted its tools."""
    listed: list[str]
    """When it was last listed."""


class PinTable:
    """The queries on pins, in one transaction. A server is named by its stored id."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def compare(
        self,
        server: str,
        definitions: list[Json],
        mask: Callable[[Json], Json],
        *,
        hold_new: bool,
        is_current: bool,
    ) -> dict[str, Json | None]:
        """The pinned definition of each tool that differs from it, and None for each that is held.

        A server's first list is pinned as it is. So is a tool that comes later, unless `hold_new`.
        Only a list that `is_current` replaces the definition of a tool that is held.
        """
        listed = sa.select(_c.tool, _c.digest, _c.pending).where(_c.server == server)
        rows = {row.tool: row for row in self._conn.execute(listed)}
        hold_new = hold_new and bool(rows)
        new: dict[str, Json] = {} if rows else {_NAMES_ROW: _row(server, {"name": _NAMES_ROW})}
        unaccepted: dict[str, Json | None] = {}
        for definition in definitions:
            name = storable(definition["name"])
            row = rows.get(name)
            if row is None or row.pending:
                if hold_new:
                    unaccepted[definition["name"]] = None
                if row is None:
                    new[name] = _row(server, definition, pending=hold_new)
                elif not hold_new or (is_current and row.digest != _digest(definition)):
                    self._replace(_row(server, definition, pending=hold_new))
            elif row.digest != _digest(definition):
                pinned = mask(self.definition(server, name) or {})
                if _digest(pinned) != _digest(definition):
                    unaccepted[definition["name"]] = pinned
                else:  # it was pinned with a secret in it
                    self._replace(_row(server, definition))
        if new:
            self._conn.execute(pins.insert(), list(new.values()))
        return unaccepted

    def pending(self, server: str) -> list[Json]:
        """The new tools that wait for a person, whichever process saw them."""
        waiting = sa.select(_c.definition).where(_c.server == server, _c.pending.is_(True))
        return list(self._conn.scalars(waiting.order_by(_c.tool)))

    def definition(self, server: str, tool: str) -> Json | None:
        return self._conn.scalar(
            sa.select(_c.definition).where(_c.server == server, _c.tool == tool)
        )

    def names(self, server: str) -> ToolNames | None:
        return (self.definition(server, _NAMES_ROW) or {}).get("names")

    def note_listed(self, server: str, tools: list[str]) -> None:
        """These are now offered to every client. A held tool that was withdrawn is forgotten."""
        listed, known = sorted(map(storable, tools)), self.names(server)
        if known is None:
            self._save_names(server, {"accepted": listed, "listed": listed})
        elif known["listed"] != listed:
            self._save_names(server, {"accepted": known["accepted"], "listed": listed})
            for tool in set(known["listed"]).difference(listed):
                same = (_c.server == server) & (_c.tool == tool)
                self._conn.execute(pins.delete().where(same, _c.pending.is_(True)))

    def last_accepted(self, server: str) -> datetime | None:
        """When a person last accepted any of the server's tools."""
        by_a_person = (_c.server == server) & _c.accepted_by.is_not(None)
        return self._conn.scalar(sa.select(sa.func.max(_c.accepted)).where(by_a_person))

    def accept(self, server: str, definition: Json, by: str) -> None:
        self._replace(_row(server, definition) | {"accepted_by": by})

    def accept_names(self, server: str, tools: list[str], by: str) -> None:
        """The pin of a tool that is gone stays, in case it comes back changed."""
        listed = sorted(map(storable, tools))
        names: ToolNames = {"accepted": listed, "listed": listed}
        self.accept(server, {"name": _NAMES_ROW, "names": names}, by)

    def take_over(self, server: str, others: Sequence[str]) -> None:
        """Make the pins of a server's aliases its own."""
        if others and self._rows_of(others):
            rows = self._rows_of([server, *others])
            self._conn.execute(pins.delete().where(_c.server.in_([server, *others])))
            self._add_best(server, rows)

    def copy_if_it_has_none(self, server: str, others: Sequence[str]) -> None:
        if others and not self._rows_of([server]):
            self._add_best(server, self._rows_of(others))

    def _rows_of(self, servers: Sequence[str]) -> list[Json]:
        found = self._conn.execute(pins.select().where(_c.server.in_(servers))).mappings()
        return [dict(row) for row in found]

    def _add_best(self, server: str, rows: list[Json]) -> None:
        best = {row["tool"]: row | {"server": server} for row in sorted(rows, key=_authority)}
        if best:
            self._conn.execute(pins.insert(), list(best.values()))

    def _save_names(self, server: str, names: ToolNames) -> None:
        definition = {"name": _NAMES_ROW, "names": names}
        if self.definition(server, _NAMES_ROW) is None:
            self._conn.execute(pins.insert(), _row(server, definition))
        else:
            same = (_c.server == server) & (_c.tool == _NAMES_ROW)
            self._conn.execute(pins.update().where(same), {"definition": definition})

    def _replace(self, row: Json) -> None:
        same = (_c.server == row["server"]) & (_c.tool == row["tool"])
        self._conn.execute(pins.update().where(same), row)


def _authority(row: Json) -> tuple[int, float]:
    """Among pins of one tool: what a person accepted last, then a held tool, then the oldest."""
    time = row["accepted"].timestamp() if row["accepted"] else 0
    if row["accepted_by"]:
        return 2, time
    return (1 if row["pending"] else 0), -time


def _digest(definition: Json) -> str:
    """`_meta` is left out: no model reads it, and servers put changing values there."""
    return digest({key: value for key, value in definition.items() if key != "_meta"})


def _row(server: str, definition: Json, *, pending: bool = False) -> Json:
    return {
        "server": server,
        "tool": storable(definition["name"]),
        "digest": _digest(definition),
        "definition": definition,
        "accepted": now(),
        "accepted_by": None,
        "pending": pending,
    }
