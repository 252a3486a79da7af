"""A lasting id for each server, so that renaming its key frees no hold, key, approval or pin."""

from collections.abc import Callable, Sequence, Set

import sqlalchemy as sa

from trunkline.store.rows import ServerEntry, new_id
from trunkline.store.tables import pins, servers

_Match = Callable[[ServerEntry, ServerEntry], bool]

# The best evidence first. Each stored server is matched with one entry of the registry at most.
_MATCHES: tuple[_Match, ...] = (
    lambda old, new: old.name == new.name and old.connection == new.connection,
    lambda old, new: old.connection == new.connection,
    lambda old, new: old.name == new.name,
    lambda old, new: bool(new.prefix) and old.prefix == new.prefix,
    lambda old, new: old.address == new.address,
)


class Servers:
    """The table of the servers that this store has met."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def identify(
        self, entries: Sequence[ServerEntry], name: str, tools: Set[str]
    ) -> dict[str, str]:
        """The ids of a registry's servers, by key: those that are known, and that of `name`.

        A new server's id is its key. `tools` are those that `name` lists.
        """
        rows = self._conn.execute(servers.select().order_by(servers.c.id))
        stored = {r.id: ServerEntry(r.name, r.prefix, r.connection, r.address) for r in rows}
        ids = _match(stored, entries)
        if name not in ids:
            # A row that the migration made has no connection, so only its pins say what it was.
            gone = [i for i, old in stored.items() if not old.connection and i not in ids.values()]
            renamed = (id_ for id_ in gone if self._had_most_of(id_, tools))
            ids[name] = next(renamed, new_id(name) if name in stored else name)
        for entry in entries:
            id_ = ids.get(entry.name)
            if id_ is not None and id_ not in stored:
                self._conn.execute(servers.insert(), vars(entry) | {"id": id_})
            elif id_ is not None and stored[id_] != entry:
                self._conn.execute(servers.update().where(servers.c.id == id_), vars(entry))
        return ids

    def _had_most_of(self, id_: str, tools: Set[str]) -> bool:
        """True too if nothing was pinned: a hold matters more than the guess."""
        pinned = set(self._conn.scalars(sa.select(pins.c.tool).where(pins.c.server == id_)))
        return len(pinned & tools) * 2 >= len(pinned)


def _match(stored: dict[str, ServerEntry], entries: Sequence[ServerEntry]) -> dict[str, str]:
    ids, free = dict[str, str](), dict(stored)
    for matches in _MATCHES:
        for entry in entries:
            id_ = next((id_ for id_, old in free.items() if matches(old, entry)), None)
            if id_ is not None and entry.name not in ids:
                ids[entry.name] = id_
                del free[id_]
    return ids
