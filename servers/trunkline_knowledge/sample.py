"""Recognising the made-up sample by its text, wherever it is and whichever release indexed it."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

import sqlalchemy as sa

from trunkline_knowledge.sample_digests import GLOSSARY_DIGEST, PASSAGE_DIGESTS
from trunkline_knowledge.store import ParsedFile
from trunkline_knowledge.tables import documents, glossaries, passages, sample_removals

MIX_WARNING = (
    "The index has both the made-up sample and documents of your own, so a search may cite either. "
    "Remove the sample with `trunkline-knowledge remove-sample` (and the same --db), "
    "or start a project without it with `trunkline init --empty`."
)


def digest(text: str) -> str:
    return hashlib.sha256("".join(text.split()).encode(errors="replace")).hexdigest()[:12]


def glossary_digest(entries: Mapping[str, Sequence[str]]) -> str:
    return digest(json.dumps(entries, sort_keys=True))


def is_sample_document(title: str, texts: Sequence[str]) -> bool:
    """A document that was edited is still the sample's, until most of its passages are new."""
    if title not in PASSAGE_DIGESTS:
        return False
    return 2 * sum(digest(text) in PASSAGE_DIGESTS[title] for text in texts) >= len(texts)


def is_sample_file(file: ParsedFile) -> bool:
    if file.glossary:
        return glossary_digest(file.glossary) == GLOSSARY_DIGEST
    return bool(file.entries) and all(
        is_sample_document(entry.title, [passage.text for passage in entry.passages])
        for entry in file.entries
    )


def leave_out(file: ParsedFile) -> ParsedFile:
    """Return a file of the sample without its contents, and any other file as it is."""
    if is_sample_file(file):
        return replace(file, entries=[], glossary=None, is_left_out=True)
    return file


def stored_documents(conn: sa.Connection, keys: Collection[str] | None = None) -> set[str]:
    """Return the keys of the sample's documents, among `keys` or in the whole store."""
    query = (
        sa.select(documents.c.key, documents.c.title, passages.c.text)
        .join_from(documents, passages, passages.c.document == documents.c.key)
        .where(documents.c.title.in_(PASSAGE_DIGESTS))
        .order_by(documents.c.key)
    )
    if keys is not None:
        query = query.where(documents.c.key.in_(keys))
    by_document = groupby(conn.execute(query).all(), key=lambda row: (row.key, row.title))
    return {
        key
        for (key, title), rows in by_document
        if is_sample_document(title, [row.text for row in rows])
    }


def stored_glossaries(conn: sa.Connection) -> list[str]:
    """Return the paths of the copies of the sample's glossary."""
    rows = conn.execute(glossaries.select())
    return [row.file for row in rows if glossary_digest(row.entries) == GLOSSARY_DIGEST]


def is_mixed(conn: sa.Connection) -> bool:
    total = conn.execute(sa.select(sa.func.count()).select_from(documents)).scalar_one()
    return 0 < len(stored_documents(conn)) < total


def was_removed(conn: sa.Connection) -> bool:
    return conn.execute(sample_removals.select().limit(1)).first() is not None


def set_removed(conn: sa.Connection, is_removed: bool) -> None:
    conn.execute(sample_removals.delete())
    if is_removed:
        conn.execute(sample_removals.insert().values(removed_at=datetime.now(UTC)))
