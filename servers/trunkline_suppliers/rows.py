"""Typed rows of the tables that the tools read. `tables.py` explains the columns."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from trunkline_suppliers.results import Decision, Source, Status, Sum
from trunkline_suppliers.tables import StoredRow, suppliers


class SupplierRow(NamedTuple):
    """A supplier. `key` is the internal key, and `id` is the id that users see."""

    key: int
    id: str
    folded_id: str
    tenant: str
    name: str
    alias: str | None
    country: str | None
    category: str | None
    bank_account: str | None
    status: Status
    status_reason: str | None
    status_by: str | None
    status_asked_by: str | None
    coded: bool

    @property
    def own_id(self) -> str:
        """The id without its tenant."""
        return self.id.removeprefix(f"{self.tenant}/") if self.tenant else self.id


class InvoiceRow(NamedTuple):
    """One line of an invoice or credit note, with the id, name and tenant of its supplier."""

    key: int
    supplier: int
    supplier_id: str
    supplier_name: str
    tenant: str
    file: str
    line: int
    day: date
    number: str | None
    contract: str | None
    issued: date | None
    due: date | None
    paid: date | None
    tracked: bool
    unconfirmed: bool
    outstanding: Decimal | None
    amount: Decimal
    currency: str | None


class ContractRow(NamedTuple):
    """A contract, with the id of its supplier."""

    key: int
    supplier: int
    supplier_id: str
    file: str
    line: int
    number: str
    folded_number: str
    title: str | None
    terms: str | None
    starts: date | None
    ends: date | None
    breach_count: int | None
    amount: Decimal | None
    currency: str | None


class ApprovalRow(NamedTuple):
    """A decision on an invoice or contract, with the id of its supplier."""

    supplier: int
    supplier_id: str
    day: date | None
    reference: str
    decision: Decision
    approver: str | None
    asked_by: str | None
    comment: str | None
    amount: Decimal | None
    currency: str | None


_Row = TypeVar("_Row", SupplierRow, InvoiceRow, ContractRow, ApprovalRow)


def select_with_supplier(table: sa.Table) -> sa.Select[*tuple[Any, ...]]:
    """Select a table's columns, and each row's `supplier_id`, `supplier_name` and `tenant`."""
    names = (suppliers.c.id.label("supplier_id"), suppliers.c.name.label("supplier_name"))
    query = sa.select(table, *names, suppliers.c.tenant)
    return query.join_from(table, suppliers)


def fetch_rows(
    conn: sa.Connection, row_type: type[_Row], query: sa.Select[*tuple[Any, ...]]
) -> list[_Row]:
    """Run a query that selects at least the fields of `row_type`, in any order."""
    columns = (query.selected_columns[name] for name in row_type._fields)
    return [row_type._make(row) for row in conn.execute(query.with_only_columns(*columns))]


def sum_by_currency(rows: Iterable[InvoiceRow | StoredRow], *, unpaid: bool = False) -> list[Sum]:
    """Return one total for each currency. With `unpaid`, add up what is left to pay."""
    totals: dict[str, Decimal] = {}
    for row in rows:
        if row.amount is not None:
            amount = row.outstanding if unpaid and row.outstanding else row.amount
            currency = row.currency or ""
            totals[currency] = totals.get(currency, 0) + amount
    return [Sum(amount=total, currency=each or None) for each, total in sorted(totals.items())]


def to_source(row: ContractRow | InvoiceRow | StoredRow, reference: str | None) -> Source:
    return Source(file=row.file, line=row.line, reference=reference)
