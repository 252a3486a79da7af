"""The figures that suppliers are ranked by. Each is read for all suppliers at once."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from math import sqrt
from typing import NamedTuple

import sqlalchemy as sa

from trunkline_suppliers import overdue
from trunkline_suppliers.overdue import Conditions
from trunkline_suppliers.period import Period
from trunkline_suppliers.results import Sum
from trunkline_suppliers.rows import InvoiceRow, sum_by_currency
from trunkline_suppliers.tables import StoredRow, delivery_days, invoices, suppliers

MIN_DELIVERIES = 5
"""A late rate from fewer deliveries says little."""


class Lateness(NamedTuple):
    """A supplier's late deliveries, among those that have arrived or are past due."""

    late: int
    judged: int

    @property
    def percent(self) -> float:
        return round(100 * self.late / self.judged, 1)

    @property
    def lowest_likely_rate(self) -> float:
        """The lower end of Wilson's 95% interval, by which 9 of 23 is worse than 1 of 1."""
        spread = 1.96 * sqrt(self.late * (self.judged - self.late) / self.judged + 0.9604)
        return (self.late + 1.9208 - spread) / (self.judged + 3.8416)


class Amounts(NamedTuple):
    """A supplier's totals, and the records that they come from."""

    sums: list[Sum]
    rows: int
    basis: str
    """The key of a `ranking` message."""

    @property
    def largest(self) -> Sum:
        return max(self.sums, key=lambda s: s.amount, default=Sum(amount=Decimal(), currency=None))


def read_lateness(conn: sa.Connection, visible: Conditions, period: Period) -> dict[int, Lateness]:
    day = delivery_days.c
    missing = sa.case((day.day < period.as_of, day.pending), else_=0)
    sums = (sa.func.sum(day.late + missing), sa.func.sum(day.judged + missing))
    query = sa.select(day.supplier, *sums).join(suppliers, suppliers.c.key == day.supplier)
    rows = conn.execute(query.where(*visible, period.contains(day.day)).group_by(day.supplier))
    return {key: Lateness(late, judged) for key, late, judged in rows if judged}


def read_spend(conn: sa.Connection, visible: Conditions, period: Period) -> dict[int, Amounts]:
    """Invoices minus credit notes. For a supplier with none in the period, its deliveries."""
    found: dict[int, Amounts] = {}
    bases = (
        ("delivered", delivery_days, sa.func.sum(delivery_days.c.lines)),
        ("invoiced", invoices, sa.func.count()),
    )
    for basis, table, count in bases:
        row = table.c
        totals = (sa.func.sum(row.amount).label("amount"), count.label("lines"))
        query = sa.select(row.supplier, row.currency, *totals)
        query = query.join(suppliers, suppliers.c.key == row.supplier).where(*visible)
        query = query.where(period.contains(row.day), row.amount.is_not(None))
        by_supplier: defaultdict[int, list[StoredRow]] = defaultdict(list)
        for each in conn.execute(query.group_by(row.supplier, row.currency)):
            by_supplier[each.supplier].append(each)
        for key, rows in by_supplier.items():
            found[key] = Amounts(sum_by_currency(rows), sum(each.lines for each in rows), basis)
    return found


def read_overdue(conn: sa.Connection, visible: Conditions, as_of: date) -> dict[int, Amounts]:
    """What is overdue, for each supplier that has an invoice with a due date to judge."""
    judged = (overdue.is_owed(as_of), invoices.c.tracked, invoices.c.due.is_not(None))
    query = sa.select(invoices.c.supplier).join_from(invoices, suppliers).where(*visible, *judged)
    by_supplier: dict[int, list[InvoiceRow]] = {key: [] for key in conn.scalars(query.distinct())}
    for row in overdue.read_overdue(conn, visible, as_of):
        by_supplier[row.supplier].append(row)
    return {
        key: Amounts(
            sum_by_currency(rows, unpaid=True), len(rows), "overdue" if rows else "settled"
        )
        for key, rows in by_supplier.items()
    }
