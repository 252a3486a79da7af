"""Searching and listing tickets, and reading one, a page at a time."""

import re
from dataclasses import dataclass

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_tickets import access
from trunkline_tickets.results import Comment, Listed, Ticket, TicketPage
from trunkline_tickets.rows import TicketRow, read_comments
from trunkline_tickets.stages import TRANSITIONS, Stage, fold_case, fold_status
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


def search_tickets(
    conn: sa.Connection,
    caller: Caller,
    query: str,
    filters: Filters,
    limit: int,
    cursor: str | None,
) -> TicketPage:
    if not conn.scalar(sa.select(sa.exists(projects.select()))):
        return TicketPage(tickets=[], total=0, next_cursor=None)
    conditions = _filter_conditions(conn, caller, filters)
    allowed = sa.select(tickets.c.id).where(*conditions)
    if not query.strip():
        return _list_newest(conn, caller, allowed, limit, cursor)
    [offset] = _parse_cursor(cursor, 1)
    within = allowed if conditions else None
    hits = index.search(conn, query, within=within, limit=limit, offset=offset)
    next_cursor = str(offset + limit) if offset + limit < hits.total else None
    page = _read_listed(conn, [hit.id for hit in hits.page])
    return TicketPage(tickets=page, total=hits.total, next_cursor=next_cursor)


def read_ticket(
    conn: sa.Connection, caller: Caller, record: TicketRow, cursor: str | None
) -> Ticket:
    """Return one page.

    The description and comments are paged as one text, so a page may end inside one.
    """
    thread = read_comments(conn, record)
    texts: list[str] = [record["description"], *(comment.body for comment in thread)]
    position, start = _parse_cursor(cursor, 2)
    shown: dict[int, str] = {}
    chars_left = PAGE_CHARS
    while position < len(texts) and chars_left and len(shown) < PAGE_COMMENTS:
        shown[position] = texts[position][start : start + chars_left]
        chars_left -= len(shown[position])
        start += len(shown[position])
        if start >= len(texts[position]):
            position, start = position + 1, 0
    page = {
        "description": shown.pop(0, ""),
        "comments": [Comment.from_stored(thread[at - 1], body) for at, body in shown.items()],
        "links": [
            link | {"key": access.resolve_cited_key(conn, caller, record, link["key"])}
            for link in record["links"]
        ],
        "comment_count": len(thread),
        "next_cursor": f"{position}.{start}" if position < len(texts) else None,
    }
    return Ticket.model_validate({**record, **page})


def _list_newest(
    conn: sa.Connection, caller: Caller, allowed: sa.Select[int], limit: int, cursor: str | None
) -> TicketPage:
    """The cursor is the last key shown, so closing a page's tickets does not shift the next."""
    total = conn.execute(allowed.with_only_columns(sa.func.count(tickets.c.id))).scalar_one()
    rest = allowed.where(_older_than(conn, caller, cursor)) if cursor else allowed
    newest = rest.order_by(tickets.c.created.desc().nulls_last(), tickets.c.id.desc())
    ids = list(conn.scalars(newest.limit(limit + 1)))
    page = _read_listed(conn, ids[:limit])
    return TicketPage(tickets=page, total=total, next_cursor=page[-1].key if ids[limit:] else None)


def _older_than(conn: sa.Connection, caller: Caller, key: str) -> sa.ColumnElement[bool]:
    try:
        last = access.get_ticket(conn, caller, key)
    except Failure:
        raise Failure(Code.INVALID_ARGUMENT, _BAD_CURSOR) from None
    created, stored_before = tickets.c.created, tickets.c.id < last["id"]
    if last["created"] is None:
        return created.is_(None) & stored_before
    same_age = created == last["created"]
    return created.is_(None) | (created < last["created"]) | (same_age & stored_before)


def _filter_conditions(conn: sa.Connection, caller: Caller, filters: Filters) -> Conditions:
    conditions = access.visibility_conditions(caller)
    if filters.project:
        conditions.append(tickets.c.project == access.get_project(conn, caller, filters.project))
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
    """Match a status. If the tracker has no status `resolved`, that name means the stage.

    Statuses that were set locally are ignored in this test, so that no write changes what a filter
    means.
    """
    folded = fold_status(status)
    statuses = sa.select(tickets.c.status).where(*among)
    exactly = tickets.c.folded_status == folded
    as_imported = ~sa.cast(tickets.c.edited, sa.Text).contains('"status"')
    if conn.scalar(statuses.where(exactly, as_imported).limit(1)):
        return exactly
    if folded in TRANSITIONS:
        return tickets.c.stage == folded
    if conn.scalar(
        sa.select(tickets.c.id).where(exactly, *access.visibility_conditions(caller)).limit(1)
    ):
        return exactly
    valid = {fold_status(each): each for each in [*conn.scalars(statuses.distinct()), *TRANSITIONS]}
    raise access.unknown_value_error("status", status, list(valid.values()))


def _read_listed(conn: sa.Connection, ids: list[int]) -> list[Listed]:
    rows = conn.execute(tickets.select().where(tickets.c.id.in_(ids))).mappings()
    by_id = {row["id"]: {**row, "excerpt": _excerpt(row["description"])} for row in rows}
    return [Listed.model_validate(by_id[id]) for id in ids]


def _excerpt(description: str) -> str:
    head = " ".join(description[:_EXCERPT_CHARS].split())
    return head + "…" if len(description) > _EXCERPT_CHARS else head


def _parse_cursor(cursor: str | None, size: int) -> list[int]:
    if not cursor:
        return [0] * size
    numbers = cursor.split(".")
    if len(numbers) != size or not all(re.fullmatch("[0-9]{1,9}", n) for n in numbers):
        raise Failure(Code.INVALID_ARGUMENT, _BAD_CURSOR)
    return [int(number) for number in numbers]
