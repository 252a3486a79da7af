"""The rules for qualifications, deliveries, overdue payments and breaches."""

from datetime import date, timedelta

import sqlalchemy as sa

from trunkline_suppliers import deliveries, overdue
from trunkline_suppliers.coverage import was_imported
from trunkline_suppliers.messages import join_items
from trunkline_suppliers.results import Finding, Level, Numbers
from trunkline_suppliers.risk.context import MAX_SOURCES, RiskContext
from trunkline_suppliers.rows import (
    ContractRow,
    fetch_rows,
    select_with_supplier,
    sum_by_currency,
    to_source,
)
from trunkline_suppliers.tables import (
    breaches,
    contracts,
    fold,
    invoices,
    qualifications,
)


def assess_qualification(context: RiskContext) -> Finding:
    as_of = context.period.as_of
    rows = context.conn.execute(
        qualifications.select().filter_by(supplier=context.supplier.key)
    ).all()
    rows = [
        row for row in rows if (row.tracked or row.withdrawn) and (row.issued or as_of) <= as_of
    ]
    # A renewal replaces the certificate before it.
    rows.sort(
        key=lambda row: (row.expires or date.max, row.issued or date.min, bool(row.withdrawn))
    )
    held = list({fold(row.name): row for row in rows}.values())
    if not held:
        return context.finding("qualification", "unknown", "none")
    soon = as_of + timedelta(context.thresholds.expiring_days)
    lapsed = [row for row in held if row.withdrawn or (row.expires or date.max) < as_of]
    expiring = [row for row in held if row not in lapsed and (row.expires or date.max) <= soon]
    level: Level
    if lapsed:
        level, relevant = "high", lapsed
    elif expiring:
        level, relevant = "medium", expiring
    else:
        level, relevant = "low", held
    names = [f"{row.name} ({row.expires})" if row.expires else row.name for row in relevant]
    numbers: Numbers = {"held": len(held), "lapsed": len(lapsed), "expiring": len(expiring)}
    numbers["names"] = join_items(names[:MAX_SOURCES], context.language)
    return context.finding(
        "qualification", level, level, numbers, (to_source(r, r.name) for r in relevant)
    )


def assess_delivery(context: RiskContext) -> Finding:
    totals = deliveries.read_totals(context.conn, context.supplier.key, context.period)
    if not totals.judged:
        return context.finding("delivery", "unknown", "none")
    percent = 100 * totals.late / totals.judged
    numbers: Numbers = {
        "count": totals.count,
        "judged": totals.judged,
        "late": totals.late,
        "late_percent": round(percent, 1),
        "first": str(totals.first),
        "last": str(totals.last),
    }
    rows = deliveries.read_newest(
        context.conn, context.supplier.key, context.period, totals.late > 0, MAX_SOURCES
    )
    level = context.thresholds.late_percent.level(percent)
    sources = (to_source(row, row.reference) for row in rows)
    return context.finding("delivery", level, "found", numbers, sources, totals.values)


def assess_overdue_payment(context: RiskContext) -> Finding:
    """What is still unpaid counts, even if it was invoiced before the period."""
    as_of, is_own = context.period.as_of, invoices.c.supplier == context.supplier.key
    counts = sa.select(sa.func.count(), sa.func.count().filter(overdue.can_be_judged(as_of)))
    count, judged = context.conn.execute(counts.where(is_own, overdue.is_owed(as_of))).one()
    if not judged:
        return context.finding("overdue_payment", "unknown", "none")
    rows = overdue.read_overdue(context.conn, [is_own], as_of)
    days = max(((as_of - each.due).days for each in rows if each.due), default=0)
    return context.finding(
        "overdue_payment",
        context.thresholds.overdue_days.level(days),
        "found" if rows else "clear",
        {"invoices": judged, "overdue": len(rows), "longest_days": days},
        (to_source(each, each.number) for each in rows),
        sum_by_currency(rows, unpaid=True),
        complete=judged == count,
    )


def assess_contract_breach(context: RiskContext) -> Finding:
    conn, period, key = context.conn, context.period, context.supplier.key
    query = breaches.select().filter_by(supplier=key).where(period.contains(breaches.c.day))
    rows = conn.execute(query.order_by(breaches.c.day.desc())).all()
    all_contracts = select_with_supplier(contracts).where(contracts.c.supplier == key)
    in_period = [
        each
        for each in fetch_rows(conn, ContractRow, all_contracts)
        if (each.starts or date.min) <= period.as_of
        and (each.ends or date.max) >= (period.start or date.min)
    ]
    counted = [each for each in in_period if each.breach_count is not None]
    has_breach_log = was_imported(conn, context.supplier.tenant, "breaches")
    if not (rows or counted or (in_period and has_breach_log)):
        return context.finding("contract_breach", "unknown", "none")
    undated = _count_undated_breaches(context, counted)
    count = len(rows) + sum(undated.values())
    major = sum(1 for row in rows if row.major)
    sources = [to_source(row, row.contract) for row in rows]
    sources += [
        to_source(each, each.number) for each in in_period if undated.get(each.key) or not count
    ]
    return context.finding(
        "contract_breach",
        "high" if major else context.thresholds.breaches.level(count),
        "found" if count else "clear",
        {"contracts": len(in_period), "breaches": count, "major": major},
        sources,
        complete=has_breach_log or len(counted) == len(in_period),
    )


def _count_undated_breaches(context: RiskContext, counted: list[ContractRow]) -> dict[int, int]:
    """For each contract, how far its `breach_count` exceeds its rows in the breaches table."""
    query = sa.select(breaches.c.contract).filter_by(supplier=context.supplier.key)
    numbers = [fold(number or "") for number in context.conn.scalars(query)]
    return {c.key: max(0, (c.breach_count or 0) - numbers.count(c.folded_number)) for c in counted}
