"""What the lists of calls and of runs share: their order, their pages and their filters."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from trunkline.store.rows import ListFilter


def read_list(
    conn: sa.Connection, table: sa.Table, query: sa.Select[Any], wanted: ListFilter, limit: int
) -> list[sa.RowMapping]:
    """Newest first. With a cursor, the rows that are next to it."""
    c, cursor = table.c, wanted.cursor
    if wanted.since:
        query = query.where(c.started >= wanted.since)
    if wanted.until:
        query = query.where(c.started < wanted.until)
    is_upwards = cursor is not None and cursor.direction == "newer"
    if cursor:
        started = conn.scalar(sa.select(c.started).where(c.id == cursor.id))
        if started is None:
            return []
        if is_upwards:
            query = query.where(c.started >= started, (c.started > started) | (c.id > cursor.id))
        else:
            query = query.where(c.started <= started, (c.started < started) | (c.id < cursor.id))
    # Each part reads its own index in order. With OR, the database would sort all matches.
    parts = [query]
    if wanted.by:
        parts = [query.where(column == wanted.by) for column in c["person", "principal"]]
    elif fits := wanted.by_fits:
        parts = [
            query.where(c.principal == one) for one in _values_that_fit(conn, c.principal, fits)
        ]
        parts.append(query.where(c.person.in_(_values_that_fit(conn, c.person, fits))))
    direction = sa.asc if is_upwards else sa.desc
    found: dict[str, sa.RowMapping] = {}
    for part in parts:
        # No index has the id. Ordering by it too would make the database sort all matches.
        rows = list(conn.execute(part.order_by(direction(c.started)).limit(limit)).mappings())
        if rows and len(rows) == limit:
            tied = part.where(c.started == rows[-1]["started"]).order_by(direction(c.id))
            rows += conn.execute(tied.limit(limit)).mappings()
        found |= {row["id"]: row for row in rows}
    rows = sorted(found.values(), key=lambda row: (row["started"], row["id"]), reverse=True)
    return rows[-limit:] if is_upwards else rows[:limit]


def distinct_values(column: sa.ColumnElement[str]) -> sa.CTE:
    """Its column is `value`, and ends with a null. It skips from value to value in the index."""
    first = sa.select(sa.func.min(column).label("value")).correlate(None)
    values = first.cte("names", recursive=True)
    following = sa.select(sa.func.min(column)).where(column > values.c.value).correlate(values)
    more = sa.select(following.scalar_subquery()).where(values.c.value.is_not(None))
    return values.union_all(more)


def _values_that_fit(
    conn: sa.Connection, column: sa.ColumnElement[str], fits: Callable[[str], bool]
) -> list[str]:
    values = conn.scalars(sa.select(distinct_values(column).c.value))
    return [value for value in values if value is not None and fits(value)]
