"""The table of servers' ids, so that renaming a server loses no hold, key, approval or pin."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from trunkline.store.rows import ServerEntry, StoredId, new_id
from trunkline.store.tables import pins, servers

_c = servers.c


class ServerTable:
    """The queries on the servers that this store has seen, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def identify(self, entries: Sequence[ServerEntry]) -> dict[str, StoredId]:
        """The id of each server of one registry, by its key. A new server's id is its key."""
        rows = self._conn.execute(servers.select().order_by(_c.id)).all()
        stored = {r.id: ServerEntry(r.name, r.prefix, r.connection, r.address) for r in rows}
        formers: dict[str, list[str]] = {row.id: row.formers or [] for row in rows}
        ids = _match(stored, entries)
        gone = {id_: old for id_, old in stored.items() if id_ not in ids.values()}
        for entry in entries:
            id_ = ids.setdefault(
                entry.name, new_id(entry.name) if entry.name in stored else entry.name
            )
            if stored.get(id_) == entry:
                continue
            alike = [
                other for other, old in gone.items() if _may_have_been(old, entry, id_ in stored)
            ]
            inherited = (former for other in alike for former in formers[other])
            formers[id_] = sorted({*formers.get(id_, []), *alike, *inherited})
            values = vars(entry) | {"formers": formers[id_]}
            if id_ in stored:
                self._conn.execute(servers.update().where(_c.id == id_), values)
                continue
            self._conn.execute(servers.insert(), values | {"id": id_})
            if same := [other for other in alike if gone[other].address]:
                self._copy_pins(same[0], id_)
        present = set(ids.values())
        return {
            name: StoredId(id_, tuple(one for one in formers[id_] if one not in present))
            for name, id_ in ids.items()
        }

    def _copy_pins(self, source: str, target: str) -> None:
        query = pins.select().where(pins.c.server == source)
        if rows := self._conn.execute(query).mappings().all():
            self._conn.execute(pins.insert(), [dict(row) | {"server": target} for row in rows])


def _match(stored: dict[str, ServerEntry], entries: Sequence[ServerEntry]) -> dict[str, str]:
    """The entries that are surely stored servers. Each of those is matched once at most."""
    names = {entry.name for entry in entries}
    best_first: list[Callable[[ServerEntry, ServerEntry], bool]] = [
        lambda old, new: old.name == new.name and old.connection == new.connection,
        lambda old, new: old.name in names and old.connection == new.connection,  # keys swapped
        lambda old, new: old.name == new.name,
        lambda old, new: bool(new.prefix) and old.prefix == new.prefix,
        lambda old, new: old.connection == new.connection,
    ]
    ids, free = dict[str, str](), dict(stored)
    for matches in best_first:
        for entry in entries:
            id_ = next((id_ for id_, old in free.items() if matches(old, entry)), None)
            if id_ is not None and entry.name not in ids:
                ids[entry.name] = id_
                del free[id_]
    return ids


def _may_have_been(old: ServerEntry, new: ServerEntry, is_known: bool) -> bool:
    """A row that the migration made has no address, so any new server may be that one."""
    return old.address == new.address if old.address else not is_known
