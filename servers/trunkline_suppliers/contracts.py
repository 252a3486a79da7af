"""Finding a contract, and comparing it with its invoices, breaches and approvals."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_suppliers import access, approvals
from trunkline_suppliers.coverage import was_imported
from trunkline_suppliers.ledger import Ledger, is_paid
from trunkline_suppliers.messages import format_message, format_money, format_sums
from trunkline_suppliers.results import Breach, Contract, Language, Sum
from trunkline_suppliers.rows import (
    ContractRow,
    SupplierRow,
    fetch_rows,
    select_with_supplier,
    sum_by_currency,
)
from trunkline_suppliers.tables import breaches, contracts, fold, suppliers
from trunkline_suppliers.thresholds import Thresholds

MAX_LISTED = 25


def find_contract(
    conn: sa.Connection, supplier_filter: Sequence[sa.ColumnElement[bool]], number: str | None
) -> ContractRow:
    """With no number, the supplier's only contract."""
    query = select_with_supplier(contracts).where(*supplier_filter)
    if number:
        query = query.where(contracts.c.folded_number == fold(number))
    found = fetch_rows(conn, ContractRow, query.order_by(contracts.c.key.desc()).limit(MAX_LISTED))
    if not found:
        which = f"has the number {number!r}" if number else "is on file for this supplier"
        raise Failure(Code.NO_DATA, f"No contract {which}.")
    if len(found) > 1:
        named = ", ".join(f"{each.number} ({each.supplier_id})" for each in found)
        message = f"Several contracts fit: {named}. Give both number and supplier_id."
        raise Failure(Code.INVALID_ARGUMENT, message)
    return found[0]


def audit(
    conn: sa.Connection,
    contract: ContractRow,
    as_of: date,
    thresholds: Thresholds,
    language: Language,
    is_sample: bool,
) -> Contract:
    supplier_filter = [suppliers.c.key == contract.supplier]
    [supplier] = fetch_rows(conn, SupplierRow, suppliers.select().where(*supplier_filter))
    tenant = supplier.tenant
    ledger = Ledger(conn, supplier_filter, as_of, thresholds)
    billed = ledger.invoices_under(contract.number)
    flags = sorted(ledger.flags_for(reversed(billed)), key=lambda flag: flag.level != "high")
    contract_breaches = _read_breaches(conn, contract, as_of)
    has_breach_data = contract.breach_count is not None or was_imported(conn, tenant, "breaches")
    decisions = approvals.read_decisions(conn, supplier_filter, contract.number, as_of)
    has_approval_data = bool(decisions) or was_imported(conn, tenant, "approvals")
    invoiced = sum_by_currency(billed)
    # Invoices that name no contract may be under this one, so "nothing invoiced" needs evidence.
    if ledger.invoices:
        has_contract_links = any(invoice.contract for invoice in ledger.invoices)
    else:
        has_contract_links = was_imported(conn, tenant, "invoices")
    remaining = _remaining_value(contract, invoiced) if has_contract_links else None
    summary = format_message(
        language,
        _summary_key(remaining),
        as_of=as_of,
        number=contract.number,
        invoiced=format_sums(invoiced, language),
        value=format_money(contract.amount or 0, contract.currency),
        difference=format_money(abs(remaining or 0), contract.currency),
    )
    return Contract(
        number=contract.number,
        title=contract.title,
        supplier=access.to_result(supplier),
        as_of=as_of,
        summary=summary,
        status=_status(contract, as_of),
        start=contract.starts,
        end=contract.ends,
        terms=contract.terms,
        value=contract.amount,
        currency=contract.currency,
        invoice_count=len(billed),
        invoiced=invoiced,
        paid=sum_by_currency(invoice for invoice in billed if is_paid(invoice, as_of)),
        remaining=remaining,
        breach_count=max(len(contract_breaches), contract.breach_count or 0)
        if has_breach_data
        else None,
        breaches=contract_breaches[:MAX_LISTED],
        approved=approvals.is_contract_approved(decisions, contract) if has_approval_data else None,
        approvals=[approvals.to_result(row) for row in decisions[:MAX_LISTED]],
        anomaly_counts=ledger.count_anomalies(billed),
        unchecked=ledger.find_skipped_checks(billed if has_contract_links else ledger.invoices),
        anomalies=[flag.to_result(language) for flag in flags[:MAX_LISTED]],
        sample=is_sample,
    )


def _remaining_value(contract: ContractRow, invoiced: Sequence[Sum]) -> Decimal | None:
    if contract.amount is None or any(each.currency != contract.currency for each in invoiced):
        return None
    return contract.amount - sum(each.amount for each in invoiced)


def _summary_key(remaining: Decimal | None) -> str:
    if remaining is None:
        return "contract.unknown"
    return "contract.over" if remaining < 0 else "contract"


def _read_breaches(conn: sa.Connection, contract: ContractRow, as_of: date) -> list[Breach]:
    query = breaches.select().filter_by(supplier=contract.supplier).where(breaches.c.day <= as_of)
    return [
        Breach(occurred=row.day, description=row.description, major=bool(row.major))
        for row in conn.execute(query.order_by(breaches.c.day.desc()))
        if fold(row.contract or "") == contract.folded_number
    ]


def _status(
    contract: ContractRow, as_of: date
) -> Literal["not_started", "active", "ended", "unknown"]:
    if contract.starts and as_of < contract.starts:
        return "not_started"
    if contract.ends and as_of > contract.ends:
        return "ended"
    return "active" if contract.starts or contract.ends else "unknown"
