"""The rule for a change in spend: a period against the same days a year before, by currency."""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import product
from typing import NamedTuple

import sqlalchemy as sa

from trunkline_common.tables.units import common_currency
from trunkline_suppliers.coverage import YEAR, Span, SupplierCoverage
from trunkline_suppliers.messages import format_money
from trunkline_suppliers.results import Finding, Numbers, Sum
from trunkline_suppliers.risk.context import MAX_SOURCES, RiskContext
from trunkline_suppliers.rows import sum_by_currency, to_source
from trunkline_suppliers.tables import deliveries, delivery_days, invoices

MIN_DAYS = 90

_ZERO = Decimal("0.00")


class _Basis(NamedTuple):
    """A kind of record that spend can be measured from."""

    rows: sa.Table
    amounts: sa.Table
    """The table to sum."""
    reference_column: str


# Invoices are preferred.
_BASES = {
    "invoices": _Basis(invoices, invoices, "number"),
    "deliveries": _Basis(deliveries, delivery_days, "reference"),
}


def assess_spend_change(context: RiskContext) -> Finding:
    for basis in _BASES:
        if (span := _find_comparable_span(context, basis)) and (
            finding := _compare(context, basis, span)
        ):
            return finding
    return context.finding("spend_change", "unknown", "none")


def _find_comparable_span(context: RiskContext, basis: str) -> Span | None:
    """The latest days, up to a year, that the records cover both then and a year before."""
    table = _BASES[basis].amounts
    priced = (table.c.supplier == context.supplier.key, table.c.amount.is_not(None))
    days = sa.select(table.c.day).where(*priced)
    earliest_two = context.conn.scalars(days.distinct().order_by(table.c.day).limit(2)).all()
    if not earliest_two or earliest_two[0] > context.period.as_of:
        return None
    # A new supplier has no year before. One that bills yearly began a year before its first bill.
    first = earliest_two[0] - max(earliest_two[-1] - earliest_two[0] - timedelta(1), timedelta(0))
    newest = context.conn.scalars(days.order_by(table.c.day.desc()).limit(1)).one()
    covered = SupplierCoverage(context.conn, context.supplier, basis, newest)
    for now, before in product(reversed(covered.spans()), repeat=2):
        end = min(context.period.as_of, now.last, before.last + YEAR)
        earliest = max(now.first, max(first, before.first) + YEAR, context.period.start or date.min)
        while end >= earliest:
            year = Span(max(earliest, end - YEAR + timedelta(1)), end)
            for span in covered.even_parts(year):
                # A short span is compared only if it is the one that was asked for.
                was_requested = span == (context.period.start, context.period.as_of)
                if was_requested or span.days >= MIN_DAYS:
                    return span if covered.is_even(span) else None
            end = year.first - timedelta(1)
    return None


def _compare(context: RiskContext, basis: str, span: Span) -> Finding | None:
    periods = (span, span.year_before())
    (start, end), (earlier_start, earlier_end) = periods
    current, earlier = (_read_spend(context, basis, *period) for period in periods)
    named = {each.currency for each in (*current, *earlier) if each.currency}
    now, before = _by_currency(current, named), _by_currency(earlier, named)
    changes = {
        c: (now.get(c, _ZERO) - earlier_total) / earlier_total * 100
        for c, earlier_total in before.items()
        if earlier_total > 0
    }
    # Amounts of no stated currency in one year only may belong to any of the others.
    if not changes or (named and now and (None in now) != (None in before)):
        return None
    # Spend that falls in one currency may have moved to another, so a fall counts only in the
    # largest.
    largest = max(changes, key=lambda each: before[each])
    if changes[largest] < 0 and not now.keys() <= changes.keys():
        del changes[largest]
    changes = {c: change for c, change in changes.items() if change > 0 or c == largest}
    if not changes:
        return None
    # A fall cannot exceed 100% and does not suggest fraud, so it is medium at most.
    limits = context.thresholds.spend_percent
    weights = {c: float(p) if p > 0 else min(-float(p), limits.medium) for c, p in changes.items()}
    currency = max(weights, key=lambda each: (weights[each], before[each]))
    numbers: Numbers = {
        "basis": basis,
        "currency": currency,
        "current": f"{now.get(currency, _ZERO):f}",
        "previous": f"{before[currency]:f}",
        "change_percent": round(float(changes[currency]), 1),
        "start": str(start),
        "end": str(end),
        "previous_start": str(earlier_start),
        "previous_end": str(earlier_end),
        "spent": format_money(now.get(currency, _ZERO), currency),
        "spent_before": format_money(before[currency], currency),
    }
    rows, _, reference_column = _BASES[basis]
    query = rows.select().filter_by(supplier=context.supplier.key).order_by(rows.c.day.desc())
    latest = context.conn.execute(query.where(rows.c.day <= end).limit(MAX_SOURCES))
    return context.finding(
        "spend_change",
        limits.level(weights[currency]),
        "found",
        numbers,
        [to_source(row, getattr(row, reference_column)) for row in latest],
        current,
        complete=all(before.get(each, _ZERO) > 0 for each in now),
    )


def _by_currency(spent: Sequence[Sum], named: set[str]) -> dict[str | None, Decimal]:
    """A sign such as `$` counts as the supplier's currency, if just one of them has that sign."""
    totals: dict[str | None, Decimal] = {}
    for each in spent:
        sign = each.currency
        meant = [code for code in named - {sign} if sign and common_currency(sign, code) == code]
        currency = meant[0] if len(meant) == 1 else sign
        totals[currency] = totals.get(currency, _ZERO) + each.amount
    return totals


def _read_spend(context: RiskContext, basis: str, start: date, end: date) -> Sequence[Sum]:
    table = _BASES[basis].amounts
    query = sa.select(table.c.currency, sa.func.sum(table.c.amount).label("amount"))
    query = query.where(table.c.supplier == context.supplier.key, table.c.day.between(start, end))
    return sum_by_currency(context.conn.execute(query.group_by(table.c.currency)))
