"""The tables that hold the current edition of each watchlist."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime

import sqlalchemy as sa

from trunkline_common.database import UtcDateTime
from trunkline_suppliers.sample import sample_list_names
from trunkline_suppliers.screening.entries import MAX_DATE_AHEAD, Entry, Watchlist

MAX_PUBLISHED_AGE_DAYS = 30
MAX_OWN_AGE_DAYS = 365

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
    sa.Column("files", sa.Text),
    sa.Column("imported", UtcDateTime),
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
    files: str | None
    imported: datetime | None
    """None, like `files`, if an earlier release imported it."""

    @property
    def has_trusted_date(self) -> bool:
        return self.age_known and self.edition <= date.today() + MAX_DATE_AHEAD

    @property
    def is_stale(self) -> bool:
        days = MAX_PUBLISHED_AGE_DAYS if self.published else MAX_OWN_AGE_DAYS
        return not self.has_trusted_date or (date.today() - self.edition).days > days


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


def count_entries(conn: sa.Connection, name: str) -> int:
    query = sa.select(sa.func.count()).where(_entries.c.list == name.casefold())
    return conn.scalar(query) or 0


def is_sample(conn: sa.Connection, stored: StoredWatchlist) -> bool:
    """Whether the list has exactly the names of the made-up sample list."""
    if stored.published:
        return False
    query = sa.select(_entries.c.name).where(_entries.c.list == stored.name.casefold())
    names = conn.scalars(query.limit(len(sample_list_names()) + 1)).all()
    return sorted(names) == sorted(sample_list_names())


def replace(conn: sa.Connection, watchlist: Watchlist, files: Sequence[str]) -> None:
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
            files=", ".join(files) or None,
            imported=datetime.now(UTC),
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
