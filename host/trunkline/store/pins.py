"""Each tool's definition as it was accepted."""

import sqlalchemy as sa

from trunkline.store.rows import now, storable
from trunkline.store.tables import pins
from trunkline_common.json_values import Json, digest

_c = pins.c


class Pins:
    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def changed(self, server: str, definitions: list[Json]) -> dict[str, Json]:
        """Pin the tools that are new. Give the pinned definition of each that differs from it."""
        rows = self._conn.execute(sa.select(_c.tool, _c.digest).where(_c.server == server))
        pinned: dict[str, str] = {row.tool: row.digest for row in rows}
        new: dict[str, Json] = {}
        changed: dict[str, Json] = {}
        for definition in definitions:
            name = storable(definition["name"])
            if name not in pinned:
                new[name] = _row(server, definition, None)
            elif pinned[name] != _digest(definition):
                old = sa.select(_c.definition).where(_c.server == server, _c.tool == name)
                changed[definition["name"]] = self._conn.execute(old).scalar_one()
        if new:
            self._conn.execute(pins.insert(), list(new.values()))
        return changed

    def accept(self, server: str, definition: Json, by: str) -> None:
        row = _row(server, definition, by)
        self._conn.execute(pins.update().where(_c.server == server, _c.tool == row["tool"]), row)


def _digest(definition: Json) -> str:
    """`_meta` is left out: no model reads it, and servers put changing values there."""
    return digest({key: value for key, value in definition.items() if key != "_meta"})


def _row(server: str, definition: Json, by: str | None) -> Json:
    return {
        "server": server,
        "tool": storable(definition["name"]),
        "digest": _digest(definition),
        "definition": definition,
        "accepted": now(),
        "accepted_by": by,
    }
