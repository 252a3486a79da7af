"""Reading a document in pages, and listing the documents."""

import re
from typing import Any

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_knowledge.access import Access
from trunkline_knowledge.results import DocumentList, DocumentPage, Listed, Part
from trunkline_knowledge.tables import documents, passages

PAGE_CHARS, PAGE_PASSAGES = 6000, 60

_URI = re.compile(r"knowledge:///(\w+)(?:/([0-9]{1,9}))?")


def uri_of(key: str, number: int = 1) -> str:
    return f"knowledge:///{key}/{number}"


def read_page(conn: sa.Connection, access: Access, reference: str) -> DocumentPage:
    """Read from the passage that a URI names, or from the start of a named document."""
    uri = _URI.fullmatch(reference)
    document = _find_document(
        conn, access, documents.c.key == uri[1] if uri else documents.c.name == reference
    )
    first = int(uri[2]) if uri and uri[2] else 1
    remaining = passages.select().where(
        passages.c.document == document.key, passages.c.number >= first
    )
    rows = conn.execute(remaining.order_by(passages.c.number).limit(PAGE_PASSAGES + 1)).all()
    if not rows:
        message = f"The document is shorter now. Read it from {uri_of(document.key)}."
        raise Failure(Code.NO_DATA, message)
    parts: list[Part] = []
    size, next_uri = 0, None
    for at, row in enumerate(rows):
        if size >= PAGE_CHARS or at == PAGE_PASSAGES:
            next_uri = uri_of(document.key, row.number)
            break
        if parts and row.overlap:
            parts[-1].text += row.text[row.overlap :]
        else:
            parts.append(Part(location=row.location, text=row.text))
        size += len(row.text) + len(row.location)
    return DocumentPage(
        document=document.name, title=document.title, parts=parts, next_uri=next_uri
    )


def list_documents(
    conn: sa.Connection, access: Access, name: str, limit: int, cursor: str
) -> DocumentList:
    if not re.fullmatch("[0-9]{0,9}", cursor):
        raise Failure(Code.INVALID_ARGUMENT, "cursor must be the last result's next_cursor.")
    condition, start = access.covers(documents), int(cursor or 0)
    if name:
        columns = documents.c.name, documents.c.title
        condition &= sa.or_(*(column.icontains(name, autoescape=True) for column in columns))
    total = conn.scalar(sa.select(sa.func.count()).select_from(documents).where(condition)) or 0
    ordered = documents.select().where(condition).order_by(documents.c.name, documents.c.key)
    listed = [
        Listed(document=row.name, title=row.title, collection=row.collection, uri=uri_of(row.key))
        for row in conn.execute(ordered.offset(start).limit(limit))
    ]
    next_cursor = str(start + limit) if start + limit < total else None
    return DocumentList(
        documents=listed, total=total, collections=access.names, next_cursor=next_cursor
    )


def _find_document(
    conn: sa.Connection, access: Access, condition: sa.ColumnElement[bool]
) -> sa.Row[Any]:
    rows = conn.execute(
        documents.select().where(condition, access.covers(documents)).limit(5)
    ).all()
    if not rows:
        message = "There is no such document. Give a uri from search_knowledge or list_documents."
        raise Failure(Code.NO_DATA, message)
    if len(rows) > 1:
        uris = ", ".join(uri_of(row.key) for row in rows)
        raise Failure(
            Code.INVALID_ARGUMENT, f"Several documents have that name. Give one of: {uris}."
        )
    return rows[0]
