"""The table of servers' ids, so that renaming a server loses no hold, key, approval or pin."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from trunkline.registry.aliases import Alias
from trunkline.store.pins import PinTable
from trunkline.store.rows import ServerEntry, StoredId, new_id
from trunkline.store.tables import servers

_c = servers.c


class ServerTable:
    """The queries on the servers that this store has seen, in one transaction."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn, self._pins = conn, PinTable(conn)

    def identify(
        self, entries: Sequence[ServerEntry], aliases: Mapping[str, Sequence[Alias]] | None = None
    ) -> dict[str, StoredId]:
        """The id of each server of one registry, by its key. A new server's id is its key.

        Each alias has an id too, because it may have been a server, and may become one again.
        """
        aliases, everything = aliases or {}, {entry.name: entry for entry in entries}
        for entry in entries:
            for alias in aliases.get(entry.name, ()):
                everything.setdefault(
                    alias.name, replace(entry, name=alias.name, prefix=alias.prefix)
                )
        ids = self._identify_each(list(everything.values()))
        for name, others in aliases.items():
            self._note_merged({ids[one].id for one in (name, *(other.name for other in others))})
        merged = self._read_merged()
        found: dict[str, StoredId] = {}
        for entry in entries:
            own = ids[entry.name]
            served = [ids[one.name] for one in aliases.get(entry.name, ()) if one.is_served]
            alias_ids = tuple(one.id for one in served)
            formers = {former for one in (own, *served) for former in one.former_ids}
            formers = formers.union(merged.get(own.id, ())).difference(alias_ids)
            self._pins.take_over(own.id, alias_ids)
            self._pins.copy_if_it_has_none(own.id, merged.get(own.id, ()))
            found[entry.name] = StoredId(own.id, tuple(sorted(formers)), alias_ids)
        return found

    def _read_merged(self) -> dict[str, list[str]]:
        rows = self._conn.execute(sa.select(_c.id, _c.merged_with))
        return {row.id: row.merged_with for row in rows if row.merged_with}

    def _note_merged(self, ids: set[str]) -> None:
        """For good: a write that was asked for under one name is stored under the other's id."""
        merged = self._read_merged()
        for id_ in sorted(ids):
            others = sorted(ids.union(*(merged.get(one, ()) for one in ids)) - {id_})
            if others != merged.get(id_):
                self._conn.execute(servers.update().where(_c.id == id_), {"merged_with": others})

    def _identify_each(self, entries: Sequence[ServerEntry]) -> dict[str, StoredId]:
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
                self._pins.copy_if_it_has_none(id_, same[:1])
        present = set(ids.values())
        return {
            name: StoredId(id_, tuple(one for one in formers[id_] if one not in present))
            for name, id_ in ids.items()
        }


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
