"""Records of restricted files and folders. They are kept after the files leave the index.

A record lets us recognise a restricted file by its path, its inode or its text. So it stays
restricted when it is renamed, moved, copied or indexed again.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Set
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from trunkline_knowledge import store
from trunkline_knowledge.fingerprints import Fingerprint, hashes_of
from trunkline_knowledge.inodes import inode_of
from trunkline_knowledge.tables import (
    collections,
    documents,
    glossaries,
    restriction_records,
    sources,
)

PUBLIC_SCOPE = "read"
"""The scope that every reader has."""
EXPLICIT_REASON = "it was indexed with that scope"
"""The stored reason for a restriction that a user set with `--scope`."""


@dataclass(frozen=True, slots=True, order=True)
class Restriction:
    """A collection, and the scope that it had when something was put in it."""

    collection: str
    scope: str


class RecordKind(StrEnum):
    """What a `RestrictionRecord` recognises a file or folder by."""

    PATH = "path"
    """A restriction starts at this path, and covers everything below. The value is the reason."""
    INODE = "inode"
    """The value is from `inode_of`."""
    TEXT = "text"
    """The value is a `Fingerprint`."""


@dataclass(frozen=True, slots=True)
class RestrictionRecord:
    """One way to recognise a restricted file or folder."""

    kind: RecordKind
    value: str
    path: str
    collection: str
    scope: str

    @classmethod
    def of(cls, kind: RecordKind, value: str, path: Path, restriction: Restriction) -> Self:
        return cls(kind, value, str(path), restriction.collection, restriction.scope)

    @property
    def restriction(self) -> Restriction:
        return Restriction(self.collection, self.scope)

    @property
    def key(self) -> str:
        """The primary key. It leaves out a path's reason, so that the first reason is kept."""
        value = "" if self.kind is RecordKind.PATH else self.value
        parts = json.dumps([self.kind, value, self.path, self.collection, self.scope])
        return hashlib.sha256(parts.encode()).hexdigest()[:32]


def load(
    conn: sa.Connection, *kinds: RecordKind, except_scope: str = PUBLIC_SCOPE
) -> list[RestrictionRecord]:
    query = restriction_records.select().where(
        restriction_records.c.kind.in_(kinds), restriction_records.c.scope != except_scope
    )
    rows = conn.execute(query.order_by(restriction_records.c.path))
    return [
        RestrictionRecord(RecordKind(row.kind), row.value, row.path, row.collection, row.scope)
        for row in rows
    ]


def any_exist(conn: sa.Connection) -> bool:
    return conn.scalar(sa.select(restriction_records.c.key).limit(1)) is not None


def save(conn: sa.Connection, new: Iterable[RestrictionRecord]) -> None:
    by_key = {record.key: record for record in new}
    for keys in store.batches(list(by_key)):
        known = set(
            conn.scalars(
                sa.select(restriction_records.c.key).where(restriction_records.c.key.in_(keys))
            )
        )
        if rows := [{"key": key, **asdict(by_key[key])} for key in keys if key not in known]:
            conn.execute(restriction_records.insert(), rows)


def delete(conn: sa.Connection, old: Iterable[RestrictionRecord]) -> None:
    for keys in store.batches([record.key for record in old]):
        conn.execute(restriction_records.delete().where(restriction_records.c.key.in_(keys)))


def scopes(conn: sa.Connection) -> dict[str, str]:
    """Return each collection's scope."""
    return {row.name: row.scope for row in conn.execute(collections.select())}


def inode_records(paths: Iterable[Path], restriction: Restriction) -> Iterator[RestrictionRecord]:
    for path in paths:
        if inode := inode_of(path):
            yield RestrictionRecord.of(RecordKind.INODE, inode, path, restriction)


def text_record(path: Path, hashes: Set[int], restriction: Restriction) -> RestrictionRecord:
    return RestrictionRecord.of(RecordKind.TEXT, str(Fingerprint.of(hashes)), path, restriction)


def save_missing(conn: sa.Connection) -> None:
    save(conn, find_missing(conn))


def find_missing(conn: sa.Connection) -> list[RestrictionRecord]:
    """Return records for what was stored before it was restricted, or by an earlier release."""
    scope_of = {name: scope for name, scope in scopes(conn).items() if scope != PUBLIC_SCOPE}
    source_restrictions: dict[Path, Restriction] = {}
    for row in conn.execute(sources.select().where(sources.c.collection.in_(scope_of))):
        source_restrictions[Path(row.path)] = Restriction(row.collection, scope_of[row.collection])
    unrecorded = {
        row.file: Restriction(row.collection, scope_of[row.collection])
        for table in (documents, glossaries)
        for row in conn.execute(_unrecorded_files(table))
    }
    recorded = {(record.path, record.restriction) for record in load(conn, RecordKind.PATH)}
    new: list[RestrictionRecord] = []
    for source_path, restriction in source_restrictions.items():
        if (str(source_path), restriction) not in recorded:
            new += [
                RestrictionRecord.of(RecordKind.PATH, EXPLICIT_REASON, source_path, restriction),
                *inode_records([source_path], restriction),
            ]
    for files in store.batches(list(unrecorded)):
        for file, texts in store.texts_by_file(conn, files):
            path, restriction = Path(file), unrecorded[file]
            folders = [
                each for each in path.parents if _is_below(each, source_restrictions, restriction)
            ]
            new.append(text_record(path, hashes_of(texts), restriction))
            new += inode_records([path, *folders], restriction)
    return new


def _is_below(
    folder: Path, source_restrictions: dict[Path, Restriction], restriction: Restriction
) -> bool:
    nearest = next(
        (
            source_restrictions[each]
            for each in (folder, *folder.parents)
            if each in source_restrictions
        ),
        None,
    )
    return nearest == restriction


def _unrecorded_files(table: sa.Table) -> sa.Select[str, str]:
    is_recorded = sa.exists().where(
        restriction_records.c.path == table.c.file,
        restriction_records.c.kind == RecordKind.TEXT.value,
        restriction_records.c.scope == collections.c.scope,
    )
    restricted = sa.select(table.c.file, table.c.collection).join_from(
        table, collections, table.c.collection == collections.c.name
    )
    return restricted.where(collections.c.scope != PUBLIC_SCOPE, ~is_recorded).distinct()
