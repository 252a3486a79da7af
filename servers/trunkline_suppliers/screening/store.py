"""The tables that hold the current edition of each watchlist."""

import hashlib
import json
from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa

from trunkline_suppliers.screening.entries import Entry, Watchlist

_BATCH = 5000

metadata = sa.MetaData()
_lists = sa.Table(
    "suppliers_watchlists",
    metadata,
    sa.Column("folded", sa.Text, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("edition", sa.Date),
    sa.Column("published", sa.Boolean),
    sa.Column("digest", sa.Text),
)
_entries = sa.Table(
    "suppliers_watchlist_entries",
    metadata,
    sa.Column("list", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("kind", sa.Text),
    sa.Column("aliases", sa.JSON),
    sa.Column("details", sa.Text),
)


@dataclass(frozen=True, slots=True)
class Stored:
    name: str
    edition: date
    published: bool
    digest: str
    """Changes when the entries do."""


def stored(conn: sa.Connection) -> list[Stored]:
    query = sa.select(
        _lists.c.name, _lists.c.edition, _lists.c.published, _lists.c.digest
    ).order_by(_lists.c.folded)
    return [Stored(*row) for row in conn.execute(query)]


def entries(conn: sa.Connection, name: str) -> list[Entry]:
    query = (
        sa.select(_entries.c.name, _entries.c.kind, _entries.c.aliases, _entries.c.details)
        .where(_entries.c.list == name.casefold())
        .order_by(_entries.c.position)
    )
    return [Entry(n, kind, tuple(aliases), text) for n, kind, aliases, text in conn.execute(query)]


def replace(conn: sa.Connection, watchlist: Watchlist, edition: date) -> None:
    folded = watchlist.name.casefold()
    digest = hashlib.sha256()
    for entry in watchlist.entries:
        digest.update(json.dumps([entry.name, entry.kind, entry.aliases, entry.details]).encode())
    delete(conn, watchlist.name)
    conn.execute(
        _lists.insert().values(
            folded=folded,
            name=watchlist.name,
            edition=edition,
            published=watchlist.published,
            digest=digest.hexdigest(),
        )
    )
    for start in range(0, len(watchlist.entries), _BATCH):
        rows = [
            {
                "list": folded,
                "position": position,
                "name": entry.name,
                "kind": entry.kind,
                "aliases": entry.aliases,
                "details": entry.details,
            }
            for position, entry in enumerate(watchlist.entries[start : start + _BATCH], start)
        ]
        conn.execute(_entries.insert(), rows)


def delete(conn: sa.Connection, name: str) -> None:
    conn.execute(_entries.delete().where(_entries.c.list == name.casefold()))
    conn.execute(_lists.delete().where(_lists.c.folded == name.casefold()))
