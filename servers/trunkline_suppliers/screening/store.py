"""The tables that hold the current edition of each watchlist."""

import hashlib
import json
from dataclasses import dataclass, fields
from datetime import date

import sqlalchemy as sa

from trunkline_suppliers.screening.entries import Entry, Watchlist

_BATCH_SIZE = 5000

metadata = sa.MetaData()
_lists = sa.Table(
    "suppliers_watchlists",
    metadata,
    sa.Column("folded", sa.Text, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("edition", sa.Date),
    sa.Column("published", sa.Boolean),
    sa.Column("digest", sa.Text),
    sa.Column("age_known", sa.Boolean),
    sa.Column("origin", sa.Text),
    sa.Column("end_mark", sa.Boolean),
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
    sa.Column("weak_aliases", sa.JSON),
)


@dataclass(frozen=True, slots=True)
class StoredWatchlist:
    """A loaded watchlist, without its entries."""

    name: str
    edition: date
    """The list is no newer than this. It may be far older, unless `age_known`."""
    published: bool
    digest: str
    """Changes when the entries do."""
    age_known: bool
    origin: str | None
    end_mark: bool


def read_watchlists(conn: sa.Connection) -> list[StoredWatchlist]:
    query = sa.select(*(_lists.c[each.name] for each in fields(StoredWatchlist))).order_by(
        _lists.c.folded
    )
    return [StoredWatchlist(*row) for row in conn.execute(query)]


def read_entries(conn: sa.Connection, name: str) -> list[Entry]:
    query = _entries.select().filter_by(list=name.casefold()).order_by(_entries.c.position)
    return [
        Entry(row.name, row.kind, tuple(row.aliases), row.details, tuple(row.weak_aliases))
        for row in conn.execute(query)
    ]


def replace(conn: sa.Connection, watchlist: Watchlist) -> None:
    folded = watchlist.name.casefold()
    digest = hashlib.sha256()
    for each in watchlist.entries:
        content = [each.name, each.kind, each.aliases, each.details, each.weak_aliases]
        digest.update(json.dumps(content).encode())
    delete(conn, watchlist.name)
    conn.execute(
        _lists.insert().values(
            folded=folded,
            name=watchlist.name,
            edition=watchlist.edition or date.today(),
            age_known=watchlist.edition is not None,
            origin=watchlist.origin,
            end_mark=watchlist.end_mark,
            published=watchlist.published,
            digest=digest.hexdigest(),
        )
    )
    for start in range(0, len(watchlist.entries), _BATCH_SIZE):
        rows = [
            {
                "list": folded,
                "position": position,
                "name": entry.name,
                "kind": entry.kind,
                "aliases": entry.aliases,
                "details": entry.details,
                "weak_aliases": entry.weak_aliases,
            }
            for position, entry in enumerate(watchlist.entries[start : start + _BATCH_SIZE], start)
        ]
        conn.execute(_entries.insert(), rows)


def delete(conn: sa.Connection, name: str) -> None:
    conn.execute(_entries.delete().where(_entries.c.list == name.casefold()))
    conn.execute(_lists.delete().where(_lists.c.folded == name.casefold()))
