"""Who approved which invoice or contract, and what an approval covers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from itertools import takewhile

import sqlalchemy as sa

from trunkline_common.tables.units import common_currency
from trunkline_suppliers.results import Approval
from trunkline_suppliers.rows import (
    ApprovalRow,
    ContractRow,
    InvoiceRow,
    fetch_rows,
    select_with_supplier,
    sum_by_currency,
)
from trunkline_suppliers.tables import (
    DocumentKey,
    approvals,
    document_key,
)


def read_decisions(
    conn: sa.Connection,
    supplier_filter: Iterable[sa.ColumnElement[bool]],
    reference: str | None = None,
    as_of: date = date.max,
) -> list[ApprovalRow]:
    """Newest first. Those with no date count as the oldest."""
    day = approvals.c.day
    query = select_with_supplier(approvals).where(*supplier_filter, day.is_(None) | (day <= as_of))
    rows = fetch_rows(
        conn, ApprovalRow, query.order_by(day.desc().nulls_last(), approvals.c.key.desc())
    )
    wanted = document_key(reference)
    return [row for row in rows if reference is None or document_key(row.reference) == wanted]


def group_in_force(newest_first: Iterable[ApprovalRow]) -> dict[DocumentKey, list[ApprovalRow]]:
    """For each document, the approvals since its last decision of another kind, newest first."""
    decisions: defaultdict[DocumentKey, list[ApprovalRow]] = defaultdict(list)
    for row in newest_first:
        decisions[row.supplier, document_key(row.reference)].append(row)
    return {
        document: list(takewhile(lambda row: row.decision == "approved", rows))
        for document, rows in decisions.items()
    }


def is_contract_approved(decisions: Sequence[ApprovalRow], contract: ContractRow) -> bool:
    in_force = group_in_force(decisions).get((contract.supplier, document_key(contract.number)), [])
    return bool(in_force) and _covers(
        _effective_approval(in_force), contract.amount, contract.currency
    )


def find_covered_lines(in_force: Sequence[ApprovalRow], lines: Sequence[InvoiceRow]) -> set[int]:
    """The keys of the rows under one invoice number that its approvals in force cover.

    Approvals are never added up, since two people may have approved the same money. Either the
    last covers all rows, or one names exactly the amount of a part, such as an instalment.
    """
    if not in_force:
        return set()
    totals = sum_by_currency(lines)
    if all(_covers(_effective_approval(in_force), each.amount, each.currency) for each in totals):
        return {line.key for line in lines}
    covered: set[int] = set()
    unused = [row for row in in_force if row.amount is not None]
    for part in split_into_parts(lines):
        amount, currency = total_amount(part), part[0].currency
        exact = (r for r in unused if r.amount == amount and _covers(r, amount, currency))
        if len(part) < len(lines) and (approval := next(exact, None)):
            unused.remove(approval)
            covered.update(line.key for line in part)
    return covered


def split_into_parts(lines: Sequence[InvoiceRow]) -> list[list[InvoiceRow]]:
    """Group the rows of one invoice number into parts that are paid together, oldest first.

    Rows of different days are different invoices. A credit of another day is deducted from an
    invoice if that is the only one paid with it.
    """
    by_payment: defaultdict[object, dict[date, list[InvoiceRow]]] = defaultdict(dict)
    for line in lines:
        by_payment[line.paid, line.currency].setdefault(line.day, []).append(line)
    found: list[list[InvoiceRow]] = []
    for days in by_payment.values():
        charges = [rows for rows in days.values() if total_amount(rows) > 0]
        credits = [row for rows in days.values() if total_amount(rows) <= 0 for row in rows]
        if len(charges) == 1:
            found.append(charges[0] + credits)
        else:
            found += charges
    return sorted(found, key=lambda part: (part[0].day, part[0].key))


def total_amount(lines: Iterable[InvoiceRow]) -> Decimal:
    return sum((line.amount for line in lines), Decimal(0))


def last_with_amount(in_force: Sequence[ApprovalRow]) -> ApprovalRow | None:
    return next((row for row in in_force if row.amount is not None), None)


def _effective_approval(in_force: Sequence[ApprovalRow]) -> ApprovalRow:
    """A later approval that names no amount does not raise the amount of an earlier one."""
    return last_with_amount(in_force) or in_force[0]


def _covers(approval: ApprovalRow, amount: Decimal | None, currency: str | None) -> bool:
    if approval.amount is None or amount is None:
        return True
    agreed = common_currency(approval.currency or "", currency or "") is not None
    # A ledger with negative invoices also has negative approvals.
    return agreed and abs(approval.amount) >= amount


def to_result(row: ApprovalRow) -> Approval:
    return Approval.model_validate({**row._asdict(), "decided": row.day})
