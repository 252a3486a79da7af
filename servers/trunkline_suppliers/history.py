"""A supplier's deliveries and spend, quarter by quarter."""

from datetime import date, timedelta

import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from trunkline_suppliers.deliveries import read_totals
from trunkline_suppliers.period import Period
from trunkline_suppliers.results import Quarter, Sum
from trunkline_suppliers.rows import sum_by_currency
from trunkline_suppliers.tables import delivery_days, invoices

_MAX_QUARTERS = 8
_QUARTER = relativedelta(months=3)


def read_history(conn: sa.Connection, supplier: int, period: Period) -> list[Quarter]:
    """The last quarters up to its newest record in the period, oldest first.

    Spend is what was invoiced. For a supplier with no invoices, it is the value of the deliveries.
    """
    known = Period(period.start, period.as_of, period.as_of)
    invoiced, delivered = (
        _find_days(conn, one, supplier, known) for one in (invoices, delivery_days)
    )
    if not (days := invoiced + delivered):
        return []
    quarters: list[Quarter] = []
    start = max(days).replace(month=(max(days).month - 1) // 3 * 3 + 1, day=1)
    while len(quarters) < _MAX_QUARTERS and start + _QUARTER > min(days):
        end = min(start + _QUARTER - timedelta(1), period.as_of)
        part = Period(max(start, period.start or start), end, period.as_of)
        totals = read_totals(conn, supplier, part)
        quarters.append(
            Quarter(
                start=start,
                on_time=totals.judged - totals.late,
                late=totals.late,
                spend=_read_invoiced(conn, supplier, part) if invoiced else totals.values,
            )
        )
        start -= _QUARTER
    return quarters[::-1]


def _find_days(conn: sa.Connection, table: sa.Table, supplier: int, period: Period) -> list[date]:
    """The first and the last day with a record, or neither."""
    query = sa.select(sa.func.min(table.c.day), sa.func.max(table.c.day))
    found = conn.execute(query.where(table.c.supplier == supplier, period.contains(table.c.day)))
    return [day for day in found.one() if day]


def _read_invoiced(conn: sa.Connection, supplier: int, period: Period) -> list[Sum]:
    query = sa.select(invoices.c.currency, sa.func.sum(invoices.c.amount).label("amount"))
    query = query.where(invoices.c.supplier == supplier, period.contains(invoices.c.day))
    return sum_by_currency(conn.execute(query.group_by(invoices.c.currency)))
