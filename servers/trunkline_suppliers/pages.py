"""Pagination. A cursor is the offset of the next page, as text."""

from collections.abc import Sequence
from typing import TypeVar

from trunkline_common.errors import Code, Failure

T = TypeVar("T")


def parse_cursor(cursor: str | None) -> int:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise Failure(Code.INVALID_ARGUMENT, "cursor: give the last result's next_cursor, or none.")
    return int(cursor or 0)


def paginate(items: Sequence[T], limit: int, cursor: str | None) -> tuple[Sequence[T], str | None]:
    end = parse_cursor(cursor) + limit
    return items[end - limit : end], str(end) if end < len(items) else None
