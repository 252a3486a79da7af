"""Deliveries: how many, how late, and worth how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa

from trunkline_suppliers.pages import parse_cursor
from trunkline_suppliers.period import Period
from trunkline_suppliers.results import Deliveries, Delivery, Sum
from trunkline_suppliers.rows import sum_by_currency
from trunkline_suppliers.tables import (
    StoredRow,
    as_dict,
    belongs_to_tenant,
    deliveries,
    delivery_days,
)

_row, _day = deliveries.c, delivery_days.c


@dataclass(frozen=True, slots=True)
class DeliveryTotals:
    """The counts and value of a supplier's deliveries in a period."""

    count: int
    judged: int
    """Those that have a due date, and have arrived or are past it."""
    late: int
    values: list[Sum]
    first: date | None
    last: date | None


def sum_by_day(conn: sa.Connection, tenant: str) -> None:
    groups = (_row.supplier, _row.day, _row.currency)
    query = sa.select(
        *groups,
        sa.func.count(),
        sa.func.count().filter(_row.due.is_not(None), _row.delivered.is_not(None)),
        sa.func.count().filter(_row.delivered > _row.due),
        sa.func.count().filter(_row.delivered.is_(None), _row.due.is_not(None)),
        sa.func.sum(_row.amount),
    )
    names = ["supplier", "day", "currency", "lines", "judged", "late", "pending", "amount"]
    conn.execute(delivery_days.delete().where(belongs_to_tenant(delivery_days, tenant)))
    query = query.where(belongs_to_tenant(deliveries, tenant)).group_by(*groups)
    conn.execute(delivery_days.insert().from_select(names, query))


def read_totals(conn: sa.Connection, supplier: int, period: Period) -> DeliveryTotals:
    missing = sa.case((_day.day < period.as_of, _day.pending), else_=0)
    query = sa.select(
        _day.currency,
        sa.func.sum(_day.amount).label("amount"),
        sa.func.sum(_day.lines).label("lines"),
        sa.func.sum(_day.judged + missing).label("judged"),
        sa.func.sum(_day.late + missing).label("late"),
        sa.func.min(_day.day).label("first"),
        sa.func.max(_day.day).label("last"),
    )
    query = query.where(_day.supplier == supplier, period.contains(_day.day)).group_by(
        _day.currency
    )
    rows = conn.execute(query).all()
    return DeliveryTotals(
        count=sum(row.lines for row in rows),
        judged=sum(row.judged for row in rows),
        late=sum(row.late for row in rows),
        values=sum_by_currency(rows),
        first=min((row.first for row in rows), default=None),
        last=max((row.last for row in rows), default=None),
    )


def read_newest(
    conn: sa.Connection, supplier: int, period: Period, late_only: bool, limit: int, skip: int = 0
) -> Sequence[StoredRow]:
    query = deliveries.select().where(_row.supplier == supplier)
    if late_only:
        days = sa.select(_day.day).where(_day.supplier == supplier, period.contains(_day.day))
        days = days.where((_day.late > 0) | ((_day.pending > 0) & (_day.day < period.as_of)))
        late = (_row.delivered > _row.due) | _row.delivered.is_(None)
        query = query.where(_row.day.in_(days.order_by(_day.day.desc()).limit(skip + limit)), late)
    else:
        query = query.where(period.contains(_row.day))
    query = query.order_by(_row.day.desc(), _row.key.desc())
    return conn.execute(query.limit(limit).offset(skip)).all()


def list_deliveries(
    conn: sa.Connection,
    supplier: int,
    period: Period,
    late_only: bool,
    limit: int,
    cursor: str | None,
) -> Deliveries:
    totals, skip = read_totals(conn, supplier, period), parse_cursor(cursor)
    has_more = skip + limit < (totals.late if late_only else totals.count)
    rows = read_newest(conn, supplier, period, late_only, limit, skip)
    return Deliveries(
        as_of=period.as_of,
        count=totals.count,
        late=totals.late,
        value=totals.values[0].amount if len(totals.values) == 1 else None,
        values=totals.values,
        deliveries=[_to_result(row, period.as_of) for row in rows],
        next_cursor=str(skip + limit) if has_more else None,
    )


def _to_result(row: StoredRow, as_of: date) -> Delivery:
    days_late = max(0, ((row.delivered or as_of) - row.due).days) if row.due else None
    return Delivery.model_validate({**as_dict(row), "days_late": days_late})
