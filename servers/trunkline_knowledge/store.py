"""Writing parsed files to the store. A document that did not change is not written again."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Self, TypedDict, TypeVar

import sqlalchemy as sa

from trunkline_common.progress import track
from trunkline_knowledge.cleanup import clean_label
from trunkline_knowledge.documents import Contents, Document
from trunkline_knowledge.passages import Passage, split_document
from trunkline_knowledge.tables import changes, documents, files, glossaries, index, passages

T = TypeVar("T")
FileTexts = tuple[str, list[str]]
"""A file's path, and the texts of its passages."""

_BATCH_SIZE = 500
_MIN_PASSAGES_FOR_PROGRESS = 10_000


@dataclass(frozen=True, slots=True)
class Source:
    """A folder or file that a user named to `index`, and its collection."""

    path: Path
    collection: str


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    """A document that is split into passages and ready to store."""

    key: str
    name: str
    title: str
    passages: Sequence[Passage]

    @classmethod
    def of(cls, source: Source, path: Path, document: Document) -> Self:
        name = document.id or path.relative_to(source.path.parent).as_posix()
        title = clean_label(document.title) or ("" if document.id else path.stem)
        return cls(_digest([str(path), document.id]), name, title, split_document(document))


@dataclass(frozen=True, slots=True)
class ParsedFile:
    """A file that has been read and is ready to store."""

    path: str
    stamp: str
    collection: str
    entries: Sequence[ParsedDocument]
    glossary: dict[str, list[str]] | None
    problems: Sequence[str]
    is_left_out: bool = False
    """Whether it was read, but its contents are not wanted."""

    @property
    def is_readable(self) -> bool:
        return bool(self.entries) or self.glossary is not None or self.is_left_out

    @property
    def texts(self) -> list[str]:
        """The texts that `texts_by_file` returns for this file once it is stored."""
        if self.glossary:
            return _glossary_texts(self.glossary)
        return [passage.text for entry in self.entries for passage in entry.passages]

    @classmethod
    def of(cls, source: Source, path: Path, stamp: str, contents: Contents) -> Self:
        entries = (ParsedDocument.of(source, path, document) for document in contents.documents)
        filled = [entry for entry in entries if entry.passages]
        glossary = None if contents.glossary is None else dict(contents.glossary)
        is_blank = not (filled or contents.problems) and glossary is None
        problems = ["has no text"] if is_blank else list(contents.problems)
        return cls(str(path), stamp, source.collection, filled, glossary, problems)


class _FileRow(TypedDict):
    path: str
    source: str
    stamp: str
    is_readable: bool
    problems: Sequence[str]
    read_at: datetime


class _GlossaryRow(TypedDict):
    file: str
    collection: str
    digest: str
    entries: dict[str, list[str]] | None


def save(conn: sa.Connection, source: Source, parsed: Sequence[ParsedFile]) -> None:
    paths = [file.path for file in parsed]
    _drop_files(conn, paths)
    _insert(conn, files, [_file_row(source, file) for file in parsed])
    _insert(conn, glossaries, [_glossary_row(file) for file in parsed if file.glossary])
    stored = sa.select(documents.c.key, documents.c.digest).where(documents.c.file.in_(paths))
    stale = {row.key: row.digest for row in conn.execute(stored)}
    fresh: list[tuple[dict[str, str], ParsedDocument]] = []
    for file in parsed:
        for entry in file.entries:
            row = _document_row(file, entry)
            if stale.get(entry.key) == row["digest"]:
                del stale[entry.key]
            else:
                fresh.append((row, entry))
    drop_documents(conn, list(stale))
    _insert(conn, documents, [row for row, _ in fresh])
    _add_passages(
        conn, [entry for _, entry in fresh], {row["key"]: row["collection"] for row, _ in fresh}
    )


def drop(conn: sa.Connection, paths: Sequence[str]) -> None:
    for batch in batches(paths):
        _drop_files(conn, batch)
        keys = conn.scalars(sa.select(documents.c.key).where(documents.c.file.in_(batch)))
        drop_documents(conn, keys.all())


def texts_by_file(
    conn: sa.Connection, paths: Sequence[str] | None, collections: Sequence[str] | None = None
) -> Iterator[FileTexts]:
    """Yield the stored texts of these files in these collections. None means all."""

    def conditions(table: sa.Table) -> Iterator[sa.ColumnElement[bool]]:
        if paths is not None:
            yield table.c.file.in_(paths)
        if collections is not None:
            yield table.c.collection.in_(collections)

    for row in conn.execute(glossaries.select().where(*conditions(glossaries))).all():
        yield row.file, _glossary_texts(row.entries)
    joined = sa.select(documents.c.file, passages.c.text).join_from(
        documents, passages, passages.c.document == documents.c.key
    )
    query = joined.where(*conditions(documents)).order_by(documents.c.file)
    with conn.execute(query, execution_options={"yield_per": _BATCH_SIZE}) as rows:
        for file, file_rows in groupby(rows, key=lambda row: row.file):
            yield file, [row.text for row in file_rows]


def _glossary_texts(glossary: dict[str, list[str]]) -> list[str]:
    return [" ".join([term, *others]) for term, others in glossary.items()]


def _add_passages(
    conn: sa.Connection, entries: Sequence[ParsedDocument], collection_of: dict[str, str]
) -> None:
    last: int = conn.scalar(sa.select(sa.func.max(passages.c.id))) or 0
    numbered = ((entry, *each) for entry in entries for each in enumerate(entry.passages, 1))
    listed = list(enumerate(numbered, last + 1))
    pending = (
        track(listed, "Storing", len(listed))
        if len(listed) > _MIN_PASSAGES_FOR_PROGRESS
        else iter(listed)
    )
    while batch := list(islice(pending, _BATCH_SIZE)):
        rows = [
            {
                "id": id,
                "document": entry.key,
                "number": number,
                "collection": collection_of[entry.key],
                "location": passage.location,
                "heading": passage.heading,
                "overlap": passage.overlap,
                "text": passage.text,
            }
            for id, (entry, number, passage) in batch
        ]
        fields = {
            id: {"title": entry.title, "heading": passage.heading, "text": passage.text}
            for id, (entry, _, passage) in batch
        }
        _insert(conn, passages, rows)
        index.put(conn, fields)
        changes.record(conn, fields)


def _drop_files(conn: sa.Connection, paths: Sequence[str]) -> None:
    conn.execute(files.delete().where(files.c.path.in_(paths)))
    conn.execute(glossaries.delete().where(glossaries.c.file.in_(paths)))


def drop_documents(conn: sa.Connection, keys: Sequence[str]) -> None:
    for batch in batches(keys):
        of_batch = passages.c.document.in_(batch)
        for ids in batches(conn.scalars(sa.select(passages.c.id).where(of_batch)).all()):
            index.remove(conn, ids)
            changes.record(conn, ids)
        conn.execute(passages.delete().where(of_batch))
        conn.execute(documents.delete().where(documents.c.key.in_(batch)))


def _file_row(source: Source, file: ParsedFile) -> _FileRow:
    return {
        "path": file.path,
        "source": str(source.path),
        "stamp": file.stamp,
        "is_readable": file.is_readable,
        "problems": file.problems,
        "read_at": datetime.now(UTC),
    }


def _glossary_row(file: ParsedFile) -> _GlossaryRow:
    return {
        "file": file.path,
        "collection": file.collection,
        "digest": _digest(file.glossary),
        "entries": file.glossary,
    }


def _document_row(file: ParsedFile, entry: ParsedDocument) -> dict[str, str]:
    row = {"collection": file.collection, "name": entry.name, "title": entry.title}
    texts = [(passage.location, passage.heading, passage.text) for passage in entry.passages]
    return {**row, "key": entry.key, "file": file.path, "digest": _digest([row, texts])}


def _insert(conn: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, object]]) -> None:
    if rows:
        conn.execute(table.insert(), rows)


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _BATCH_SIZE] for at in range(0, len(items), _BATCH_SIZE))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
