"""Reading a document in pages, and listing the documents."""

import re
from typing import Any

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_knowledge.access import Access
from trunkline_knowledge.results import Listed, Listing, Page, Part
from trunkline_knowledge.tables import documents, passages

PAGE_CHARS, PAGE_PASSAGES = 6000, 60

_URI = re.compile(r"knowledge:///(\w+)(?:/([0-9]{1,9}))?")


def uri_of(key: str, number: int = 1) -> str:
    return f"knowledge:///{key}/{number}"


def read(conn: sa.Connection, access: Access, reference: str) -> Page:
    """From the passage that a URI names, or from the start of a document given by its name."""
    uri = _URI.fullmatch(reference)
    document = _one(
        conn, access, documents.c.key == uri[1] if uri else documents.c.name == reference
    )
    onward = passages.select().where(
        passages.c.document == document.key, passages.c.number >= int((uri and uri[2]) or 1)
    )
    rows = conn.execute(onward.order_by(passages.c.number).limit(PAGE_PASSAGES + 1)).all()
    if not rows:
        message = f"The document is shorter now. Read it from {uri_of(document.key)}."
        raise Failure(Code.NO_DATA, message)
    parts: list[Part] = []
    size, following = 0, None
    for at, row in enumerate(rows):
        if size >= PAGE_CHARS or at == PAGE_PASSAGES:
            following = uri_of(document.key, row.number)
            break
        if parts and row.overlap:
            parts[-1].text += row.text[row.overlap :]
        else:
            parts.append(Part(location=row.location, text=row.text))
        size += len(row.text) + len(row.location)
    return Page(document=document.name, title=document.title, parts=parts, next_uri=following)


def listing(conn: sa.Connection, access: Access, name: str, limit: int, cursor: str) -> Listing:
    if not re.fullmatch("[0-9]{0,9}", cursor):
        raise Failure(Code.INVALID_ARGUMENT, "cursor must be the last result's next_cursor.")
    wanted, start = access.covers(documents), int(cursor or 0)
    if name:
        columns = documents.c.name, documents.c.title
        wanted &= sa.or_(*(column.icontains(name, autoescape=True) for column in columns))
    total = conn.scalar(sa.select(sa.func.count()).select_from(documents).where(wanted)) or 0
    ordered = documents.select().where(wanted).order_by(documents.c.name, documents.c.key)
    listed = [
        Listed(document=row.name, title=row.title, collection=row.collection, uri=uri_of(row.key))
        for row in conn.execute(ordered.offset(start).limit(limit))
    ]
    following = str(start + limit) if start + limit < total else None
    return Listing(documents=listed, total=total, collections=access.names, next_cursor=following)


def _one(conn: sa.Connection, access: Access, wanted: sa.ColumnElement[bool]) -> sa.Row[Any]:
    rows = conn.execute(documents.select().where(wanted, access.covers(documents)).limit(5)).all()
    if not rows:
        message = "There is no such document. Give a uri from search_knowledge or list_documents."
        raise Failure(Code.NO_DATA, message)
    if len(rows) > 1:
        uris = ", ".join(uri_of(row.key) for row in rows)
        raise Failure(
            Code.INVALID_ARGUMENT, f"Several documents have that name. Give one of: {uris}."
        )
    return rows[0]
