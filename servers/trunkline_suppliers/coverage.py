"""Which days the imported records cover.

A day with no rows may have had none, or not be exported.
"""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import sqlalchemy as sa

from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.tables import (
    belongs_to_tenant,
    coverage,
    covered_days,
    deliveries,
    exports,
    invoices,
)

# An interval without records is a gap in the coverage if it is longer than a holiday, and several
# times the usual interval on both sides of it.
MIN_GAP_DAYS = 25
_UNUSUAL_RATIO = 3
_NEIGHBOURS = 7
_MIN_NEIGHBOURS = 3
_MIN_DAYS_TO_COMPARE = 30
# A month's file also has rows that were entered late, with earlier dates.
LATE_ENTRY_DAYS = 45

# For each kind, the date of the event. A due date next year does not mean that next year is
# covered.
_EVENT_DATE = {"invoices": invoices.c.day, "deliveries": deliveries.c.delivered}


class Span(NamedTuple):
    """A range of days, with both ends included."""

    first: date
    last: date


class ExportCoverage:
    """The date range and the suppliers of one file of invoices or deliveries."""

    def __init__(self, kind: str, tenant: str) -> None:
        self._owner = {"kind": kind, "tenant": tenant}
        self._event_column = _EVENT_DATE[kind].name if kind in _EVENT_DATE else None
        self._suppliers: set[int] = set()
        self._first, self._last, self._last_event = date.max, date.min, date.min

    def add_row(self, row: Mapping[str, Any]) -> None:
        self._suppliers.add(row["supplier"])
        if self._event_column and (event := row[self._event_column]):
            self._first, self._last = min(self._first, row["day"]), max(self._last, row["day"])
            self._last_event = max(self._last_event, event)

    def store(self, conn: sa.Connection) -> None:
        if (last := min(self._last, self._last_event)) == date.min:
            return
        stored = conn.execute(exports.select().filter_by(**self._owner)).all()
        last_days = {row.supplier: row.last_day for row in stored if row.supplier}
        last_days |= {key: max(last, last_days.get(key, last)) for key in self._suppliers}
        files = {(row.first_day, row.last_day) for row in stored if not row.supplier}
        if len(self._suppliers) > 1:
            files.add((self._first, last))
        rows = [(key, None, day) for key, day in last_days.items()] + [
            (None, *span) for span in files
        ]
        names = ("supplier", "first_day", "last_day")
        delete_exports(conn, **self._owner)
        conn.execute(
            exports.insert().values(self._owner),
            [dict(zip(names, row, strict=True)) for row in rows],
        )


def delete_exports(conn: sa.Connection, kind: str, tenant: str) -> None:
    conn.execute(exports.delete().filter_by(tenant=tenant, kind=kind))


def was_imported(conn: sa.Connection, tenant: str, kind: str) -> bool:
    return conn.execute(coverage.select().filter_by(tenant=tenant, kind=kind)).first() is not None


def refresh(conn: sa.Connection, kind: str, tenant: str) -> None:
    """Record that the kind was imported, and list its covered days again."""
    conn.execute(coverage.delete().filter_by(tenant=tenant, kind=kind))
    conn.execute(coverage.insert().values(tenant=tenant, kind=kind))
    if (event_date := _EVENT_DATE.get(kind)) is None:
        return
    row = event_date.table.c
    days = sa.select(sa.literal(tenant), sa.literal(kind), row.day).distinct()
    days = days.where(belongs_to_tenant(event_date.table, tenant), event_date.is_not(None))
    conn.execute(covered_days.delete().filter_by(tenant=tenant, kind=kind))
    conn.execute(covered_days.insert().from_select(covered_days.c.keys(), days))


def find_covered_spans(
    conn: sa.Connection, supplier: SupplierRow, kind: str, newest: date
) -> list[Span]:
    """Return the covered days, oldest first, for a supplier whose last row is dated `newest`.

    A file without the supplier counts only if it starts where the supplier's rows end. If it
    overlaps them, it is an export of other suppliers, and says nothing about this one.
    """
    owner, export = {"tenant": supplier.tenant, "kind": kind}, exports.c
    later = export.first_day >= newest - timedelta(LATE_ENTRY_DAYS)
    last_day = sa.select(sa.func.max(export.last_day)).select_from(exports).filter_by(**owner)
    last = conn.scalar(last_day.where((export.supplier == supplier.key) | later)) or date.min
    query = sa.select(covered_days.c.day).filter_by(**owner).where(covered_days.c.day <= last)
    days = conn.scalars(query.order_by(covered_days.c.day)).all()
    intervals = [(later - earlier).days for earlier, later in pairwise(days)]
    breaks = [
        at
        for at, interval in enumerate(intervals)
        if interval >= MIN_GAP_DAYS and _is_coverage_gap(intervals, at)
    ]
    if not days:
        return []
    edges = pairwise([-1, *breaks, len(days) - 1])
    return [Span(days[before + 1], days[last]) for before, last in edges]


def has_even_coverage(
    conn: sa.Connection, supplier: SupplierRow, kind: str, periods: Sequence[Span]
) -> bool:
    """False if other suppliers have far fewer days with records in one period than in another.

    An export of this year also has last year's open items, which do not cover that year.
    """
    row = _EVENT_DATE[kind].table.c
    own = sa.select(row.key).where(row.supplier == supplier.key, row.day == covered_days.c.day)
    days = sa.select(sa.func.count()).select_from(covered_days)
    days = days.filter_by(tenant=supplier.tenant, kind=kind).where(~own.exists())
    counts = [conn.scalar(days.where(covered_days.c.day.between(*each))) or 0 for each in periods]
    return max(counts) < _MIN_DAYS_TO_COMPARE or max(counts) < _UNUSUAL_RATIO * min(counts)


def _is_coverage_gap(intervals: Sequence[int], at: int) -> bool:
    sides = (intervals[max(0, at - _NEIGHBOURS) : at], intervals[at + 1 : at + 1 + _NEIGHBOURS])
    usual = [median(side) for side in sides if len(side) >= _MIN_NEIGHBOURS]
    return bool(usual) and intervals[at] > _UNUSUAL_RATIO * max(usual)
