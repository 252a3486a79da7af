"""Searching and listing tickets, and reading one, a page at a time."""

import re
from dataclasses import dataclass

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets import access
from trunkline_tickets.records import Record, comments_of
from trunkline_tickets.results import Comment, Found, Listed, Ticket
from trunkline_tickets.stages import MOVES, Stage, fold_case, fold_status
from trunkline_tickets.tables import index, projects, tickets

PAGE_CHARS = 40_000
PAGE_COMMENTS = 100
_EXCERPT_CHARS = 200
_BAD_CURSOR = "cursor: pass the next_cursor of this tool's last result, or leave it out."

Conditions = list[sa.ColumnElement[bool]]


@dataclass(frozen=True, slots=True)
class Filters:
    """What a search is limited to."""

    project: str | None = None
    status: str | None = None
    stage: Stage | None = None
    assignee: str | None = None


def search(
    conn: sa.Connection,
    caller: Caller,
    query: str,
    filters: Filters,
    limit: int,
    cursor: str | None,
) -> Found:
    if not conn.scalar(sa.select(sa.exists(projects.select()))):
        return Found(tickets=[], total=0, next_cursor=None)
    conditions = _conditions(conn, caller, filters)
    allowed = sa.select(tickets.c.id).where(*conditions)
    if not query.strip():
        return _newest(conn, caller, allowed, limit, cursor)
    [offset] = _position(cursor, 1)
    within = allowed if conditions else None
    hits = index.search(conn, query, within=within, limit=limit, offset=offset)
    following = str(offset + limit) if offset + limit < hits.total else None
    page = _listed(conn, [hit.id for hit in hits.page])
    return Found(tickets=page, total=hits.total, next_cursor=following)


def read(conn: sa.Connection, caller: Caller, record: Record, cursor: str | None) -> Ticket:
    """The description and then the comments are one run of text, which a page may end inside."""
    thread = comments_of(conn, record)
    texts: list[str] = [record["description"], *(comment.body for comment in thread)]
    place, start = _position(cursor, 2)
    shown: dict[int, str] = {}
    room = PAGE_CHARS
    while place < len(texts) and room and len(shown) < PAGE_COMMENTS:
        shown[place] = texts[place][start : start + room]
        room -= len(shown[place])
        start += len(shown[place])
        if start >= len(texts[place]):
            place, start = place + 1, 0
    page = {
        "description": shown.pop(0, ""),
        "comments": [Comment.of(thread[at - 1], body) for at, body in shown.items()],
        "links": [
            link | {"key": access.cited_key(conn, caller, record, link["key"])}
            for link in record["links"]
        ],
        "comment_count": len(thread),
        "next_cursor": f"{place}.{start}" if place < len(texts) else None,
    }
    return Ticket.model_validate(record | page)


def _newest(
    conn: sa.Connection, caller: Caller, allowed: sa.Select[int], limit: int, cursor: str | None
) -> Found:
    """The cursor is the last key shown, so closing one page's tickets hides none of the next."""
    total = conn.execute(allowed.with_only_columns(sa.func.count(tickets.c.id))).scalar_one()
    rest = allowed.where(_older_than(conn, caller, cursor)) if cursor else allowed
    newest = rest.order_by(tickets.c.created.desc().nulls_last(), tickets.c.id.desc())
    ids = list(conn.scalars(newest.limit(limit + 1)))
    page = _listed(conn, ids[:limit])
    return Found(tickets=page, total=total, next_cursor=page[-1].key if ids[limit:] else None)


def _older_than(conn: sa.Connection, caller: Caller, key: str) -> sa.ColumnElement[bool]:
    try:
        last = access.ticket(conn, caller, key)
    except Failure:
        raise Failure(Code.INVALID_ARGUMENT, _BAD_CURSOR) from None
    created, stored_before = tickets.c.created, tickets.c.id < last["id"]
    if last["created"] is None:
        return created.is_(None) & stored_before
    same_age = created == last["created"]
    return created.is_(None) | (created < last["created"]) | (same_age & stored_before)


def _conditions(conn: sa.Connection, caller: Caller, filters: Filters) -> Conditions:
    conditions = access.limits(caller)
    if filters.project:
        conditions.append(tickets.c.project == access.project(conn, caller, filters.project))
    if filters.status:
        conditions.append(_has_status(conn, caller, conditions, filters.status))
    if filters.stage:
        conditions.append(tickets.c.stage == filters.stage)
    if filters.assignee:
        conditions.append(_has_assignee(conn, filters.assignee))
    return conditions


def _has_assignee(conn: sa.Connection, name: str) -> sa.ColumnElement[bool]:
    """SQL's `lower` knows only ASCII in SQLite, and depends on the locale in PostgreSQL."""
    known = conn.scalars(sa.select(tickets.c.assignee).distinct())
    wanted = fold_case(name)
    return tickets.c.assignee.in_([each for each in known if each and fold_case(each) == wanted])


def _has_status(
    conn: sa.Connection, caller: Caller, among: Conditions, status: str
) -> sa.ColumnElement[bool]:
    """Where the tracker says "Done" and never "resolved", `resolved` means the stage.

    A status that was set on the desk is not the tracker's word, so no write changes the meaning.
    """
    folded = fold_status(status)
    statuses = sa.select(tickets.c.status).where(*among)
    exactly = tickets.c.folded_status == folded
    as_imported = ~sa.cast(tickets.c.edited, sa.Text).contains('"status"')
    if conn.scalar(statuses.where(exactly, as_imported).limit(1)):
        return exactly
    if folded in MOVES:
        return tickets.c.stage == folded
    if conn.scalar(sa.select(tickets.c.id).where(exactly, *access.limits(caller)).limit(1)):
        return exactly
    valid = {fold_status(each): each for each in [*conn.scalars(statuses.distinct()), *MOVES]}
    raise access.unknown("status", status, list(valid.values()))


def _listed(conn: sa.Connection, ids: list[int]) -> list[Listed]:
    rows = conn.execute(tickets.select().where(tickets.c.id.in_(ids))).mappings()
    by_id = {row["id"]: {**row, "excerpt": _excerpt(row["description"])} for row in rows}
    return [Listed.model_validate(by_id[id]) for id in ids]


def _excerpt(description: str) -> str:
    head = " ".join(description[:_EXCERPT_CHARS].split())
    return head + "…" if len(description) > _EXCERPT_CHARS else head


def _position(cursor: str | None, size: int) -> list[int]:
    if not cursor:
        return [0] * size
    numbers = cursor.split(".")
    if len(numbers) != size or not all(re.fullmatch("[0-9]{1,9}", n) for n in numbers):
        raise Failure(Code.INVALID_ARGUMENT, _BAD_CURSOR)
    return [int(number) for number in numbers]
