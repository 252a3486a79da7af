"""A lasting id for each server, so that renaming its key frees no hold, key, approval or pin."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from trunkline.store.rows import ServerEntry, new_id
from trunkline.store.tables import servers

_Match = Callable[[ServerEntry, ServerEntry], bool]

# The best evidence first. Each stored server is matched with one entry of the registry at most.
_MATCHES: tuple[_Match, ...] = (
    lambda old, new: old.name == new.name and old.connection == new.connection,
    lambda old, new: old.connection == new.connection,
    lambda old, new: old.name == new.name,
    lambda old, new: bool(new.prefix) and old.prefix == new.prefix,
)


class Servers:
    """The table of the servers that this store has met."""

    def __init__(self, conn: sa.Connection) -> None:
        self._conn = conn

    def identify(self, entries: Sequence[ServerEntry]) -> dict[str, str]:
        """The id of each server of one registry, by its key. A new server's id is its key."""
        rows = self._conn.execute(servers.select().order_by(servers.c.id))
        stored = {row.id: ServerEntry(row.name, row.prefix, row.connection) for row in rows}
        ids = _match(stored, entries)
        for entry in entries:
            id_ = ids.get(entry.name)
            if id_ is None:
                id_ = ids[entry.name] = new_id(entry.name) if entry.name in stored else entry.name
                self._conn.execute(servers.insert(), vars(entry) | {"id": id_})
            elif stored[id_] != entry:
                self._conn.execute(servers.update().where(servers.c.id == id_), vars(entry))
        return ids


def _match(stored: dict[str, ServerEntry], entries: Sequence[ServerEntry]) -> dict[str, str]:
    ids, free = dict[str, str](), dict(stored)
    for matches in _MATCHES:
        for entry in entries:
            id_ = next((id_ for id_, old in free.items() if matches(old, entry)), None)
            if id_ is not None and entry.name not in ids:
                ids[entry.name] = id_
                del free[id_]
    # A row that a migration made has no connection. If one key went and one came, it was renamed.
    gone = [id_ for id_, old in free.items() if old.connection is None]
    came = [entry.name for entry in entries if entry.name not in ids]
    if len(gone) == len(came) == 1:
        ids[came[0]] = gone[0]
    return ids
