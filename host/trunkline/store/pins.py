"""The table of tool definitions as they were accepted."""

from collections.abc import Callable

import sqlalchemy as sa

from trunkline.store.rows import now, storable
from trunkline.store.tables import pins
from trunkline_common.json_values import Json, digest

_c = pins.c
_NO_TOOLS: Json = {"name": ""}
"""Pinned for a server that first listed nothing, so that what it adds later counts as new."""


class PinTable:
    """The queries on pins, in one transaction. A server is named by its stored id."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def compare(
        self, server: str, definitions: list[Json], mask: Callable[[Json], Json], *, hold_new: bool
    ) -> dict[str, Json | None]:
        """The pinned definition of each tool that differs from it, and None for each that is held.

        A server's first list is pinned as it is. So is a tool that comes later, unless `hold_new`.
        """
        listed = sa.select(_c.tool, _c.digest, _c.pending).where(_c.server == server)
        rows = {row.tool: row for row in self._conn.execute(listed)}
        hold_new = hold_new and bool(rows)
        new: dict[str, Json] = {} if rows or definitions else {"": _row(server, _NO_TOOLS)}
        unaccepted: dict[str, Json | None] = {}
        for definition in definitions:
            name = storable(definition["name"])
            row = rows.get(name)
            if row is None or row.pending:
                if hold_new:
                    unaccepted[definition["name"]] = None
                if row is None:
                    new[name] = _row(server, definition, pending=hold_new)
                elif not hold_new or row.digest != _digest(definition):
                    self._replace(_row(server, definition, pending=hold_new))
            elif row.digest != _digest(definition):
                old = sa.select(_c.definition).where(_c.server == server, _c.tool == name)
                pinned = mask(self._conn.execute(old).scalar_one())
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

    def accept(self, server: str, definition: Json, by: str) -> None:
        self._replace(_row(server, definition) | {"accepted_by": by})

    def _replace(self, row: Json) -> None:
        same = (_c.server == row["server"]) & (_c.tool == row["tool"])
        self._conn.execute(pins.update().where(same), row)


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
