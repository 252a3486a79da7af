"""The date range of a query."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure


@dataclass(frozen=True, slots=True)
class Period:
    """A date range with both ends included. None leaves that end open."""

    start: date | None
    end: date | None
    as_of: date
    """The day on which something counts as late, overdue or expired."""

    @classmethod
    def between(cls, start: date | None = None, end: date | None = None) -> Self:
        if start and end and start > end:
            raise Failure(Code.INVALID_ARGUMENT, f"start_date: {start} is after {end}.")
        return cls(start, end, min(end or date.max, date.today()))

    def contains(self, day: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return day.between(self.start or date.min, self.end or date.max)
