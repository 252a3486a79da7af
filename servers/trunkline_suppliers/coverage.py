"""Which days the imported records cover.

A day with no rows may have had none, or not be exported.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.tables import (
    StoredRow,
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
_WINDOW_DAYS = 28
_MIN_DAYS_IN_WINDOW = 8
YEAR = relativedelta(years=1)
# A month's file also has rows that were entered late, with earlier dates.
LATE_ENTRY_DAYS = 45

# For each kind, the date of the event. A due date next year does not mean that next year is
# covered.
_EVENT_DATE = {"invoices": invoices.c.day, "deliveries": deliveries.c.delivered}


class Span(NamedTuple):
    """A range of days, with both ends included."""

    first: date
    last: date

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def year_before(self) -> "Span":
        return Span(self.first - YEAR, self.last + timedelta(1) - YEAR - timedelta(1))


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
    only = sa.case(
        (sa.func.min(row.supplier) == sa.func.max(row.supplier), sa.func.min(row.supplier))
    )
    days = sa.select(sa.literal(tenant), sa.literal(kind), row.day, row.file, only)
    days = days.where(belongs_to_tenant(event_date.table, tenant), event_date.is_not(None))
    days = days.group_by(row.day, row.file)
    conn.execute(covered_days.delete().filter_by(tenant=tenant, kind=kind))
    conn.execute(covered_days.insert().from_select(covered_days.c.keys(), days))


def forget(conn: sa.Connection, kind: str, tenant: str) -> None:
    """Record that the kind has no imported rows any more."""
    for table in (coverage, covered_days, exports):
        conn.execute(table.delete().filter_by(tenant=tenant, kind=kind))


def remove_export(conn: sa.Connection, kind: str, tenant: str, rows: Sequence[StoredRow]) -> None:
    """Take back the coverage that one file gave, after these rows of it were deleted."""
    if (event_date := _EVENT_DATE.get(kind)) is None:
        return
    row, owner = event_date.table.c, {"tenant": tenant, "kind": kind}
    first_day = min(each.day for each in rows)
    conn.execute(exports.delete().filter_by(**owner, supplier=None, first_day=first_day))
    own_last = sa.select(sa.func.max(row.day)).where(
        row.supplier == exports.c.supplier, event_date.is_not(None)
    )
    named = exports.c.supplier.in_({each.supplier for each in rows})
    change = exports.update().filter_by(**owner).where(named)
    conn.execute(change.values(last_day=own_last.scalar_subquery()))
    conn.execute(exports.delete().filter_by(**owner, last_day=None))


class SupplierCoverage:
    """The days that the files of one kind cover for a supplier whose last row is dated `newest`.

    A file without the supplier counts only if it starts where the supplier's rows end. If it
    overlaps them, it is an export of other suppliers, and says nothing about this one.
    """

    def __init__(self, conn: sa.Connection, supplier: SupplierRow, kind: str, newest: date) -> None:
        owner, export, day = {"tenant": supplier.tenant, "kind": kind}, exports.c, covered_days.c
        later = export.first_day >= newest - timedelta(LATE_ENTRY_DAYS)
        last_day = sa.select(sa.func.max(export.last_day)).select_from(exports).filter_by(**owner)
        last = conn.scalar(last_day.where((export.supplier == supplier.key) | later)) or date.min
        query = sa.select(day.day, day.only_supplier).filter_by(**owner).where(day.day <= last)
        if unrelated := _find_unrelated_files(conn, supplier, kind):
            query = query.where(day.file.not_in(unrelated))
        rows = conn.execute(query.order_by(day.day)).all()
        self._days: list[date] = list(dict.fromkeys(each for each, _ in rows))
        self._days_of_others: list[date] = list(
            dict.fromkeys(each for each, only in rows if only != supplier.key)
        )

    def spans(self) -> list[Span]:
        """The covered days, oldest first."""
        if not (days := self._days):
            return []
        intervals = [(later - earlier).days for earlier, later in pairwise(days)]
        breaks = [
            at
            for at, interval in enumerate(intervals)
            if interval >= MIN_GAP_DAYS and _is_coverage_gap(intervals, at)
        ]
        edges = pairwise([-1, *breaks, len(days) - 1])
        return [Span(days[before + 1], days[last]) for before, last in edges]

    def is_even(self, span: Span, min_days: int = _MIN_DAYS_TO_COMPARE) -> bool:
        """False if other suppliers have records on far more, or far fewer, days than a year before.

        An export of this year also has last year's open items, which do not cover that year.
        """
        days = self._days_of_others
        counts = [
            bisect_right(days, each.last) - bisect_left(days, each.first)
            for each in (span, span.year_before())
        ]
        return max(counts) < min_days or max(counts) < _UNUSUAL_RATIO * min(counts)

    def even_parts(self, span: Span) -> list[Span]:
        """The span without the weeks that only stray rows cover in either year. Latest first."""
        windows = [
            Span(max(span.first, last - timedelta(_WINDOW_DAYS - 1)), last)
            for back in range(0, span.days, _WINDOW_DAYS)
            for last in [span.last - timedelta(back)]
        ]
        # The earliest window may be too short to tell by itself.
        full = (Span(each.first, each.first + timedelta(_WINDOW_DAYS - 1)) for each in windows)
        uneven = [not self.is_even(each, _MIN_DAYS_IN_WINDOW) for each in full]
        # One uneven window inside the span may be a holiday, or chance.
        padded = [True, *uneven, True]
        thin = {at for at, each in enumerate(uneven) if each and (padded[at] or padded[at + 2])}
        # The records end somewhere in the window beside a thin one.
        left_out = {at + step for at in thin for step in (-1, 0, 1)}
        runs = groupby(range(len(windows)), lambda at: at in left_out)
        kept = (list(run) for is_left_out, run in runs if not is_left_out)
        return [Span(windows[run[-1]].first, windows[run[0]].last) for run in kept]


def _find_unrelated_files(conn: sa.Connection, supplier: SupplierRow, kind: str) -> list[str]:
    """The files that lack the supplier during a time in which other files have its records."""
    day, row = covered_days.c, _EVENT_DATE[kind].table.c
    first, last = sa.func.min(day.day).label("first"), sa.func.max(day.day).label("last")
    query = sa.select(day.file, first, last).filter_by(tenant=supplier.tenant, kind=kind)
    files = query.group_by(day.file).subquery()
    own = sa.select(row.day).where(
        row.supplier == supplier.key, row.day.between(files.c.first, files.c.last)
    )
    ends = [own.order_by(each).limit(1).scalar_subquery() for each in (row.day, row.day.desc())]
    lacking = sa.select(files.c.file, ends[0], ends[1])
    lacking = lacking.where(~own.where(row.file == files.c.file).exists())
    return [
        file
        for file, earliest, latest in conn.execute(lacking)
        if earliest and (latest - earliest).days > LATE_ENTRY_DAYS
    ]


def _is_coverage_gap(intervals: Sequence[int], at: int) -> bool:
    sides = (intervals[max(0, at - _NEIGHBOURS) : at], intervals[at + 1 : at + 1 + _NEIGHBOURS])
    usual = [median(side) for side in sides if len(side) >= _MIN_NEIGHBOURS]
    return bool(usual) and intervals[at] > _UNUSUAL_RATIO * max(usual)
