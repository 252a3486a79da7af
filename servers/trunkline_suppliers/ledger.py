"""The invoices as of one day, and the checks that find their anomalies."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import get_args

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_suppliers import approvals
from trunkline_suppliers.messages import format_message, format_money
from trunkline_suppliers.results import Anomaly, AnomalyType, Language, Level, Numbers
from trunkline_suppliers.rows import ContractRow, InvoiceRow, fetch_rows, select_with_supplier
from trunkline_suppliers.tables import (
    DocumentKey,
    contracts,
    coverage,
    document_key,
    fold,
    invoices,
)
from trunkline_suppliers.thresholds import Thresholds

MAX_INVOICES = 250_000


@dataclass(frozen=True, slots=True)
class Flag:
    """One anomaly of one invoice."""

    invoice: InvoiceRow
    type: AnomalyType
    level: Level
    numbers: Numbers
    message_key: str = ""
    """The message to use, if not the usual one of the type."""
    original: InvoiceRow | None = None
    """For a duplicate, the earlier invoice."""

    def to_result(self, language: Language) -> Anomaly:
        invoice = self.invoice
        figures = {"amount": f"{invoice.amount:f}", "currency": invoice.currency} | self.numbers
        formatted = {
            name: format_money(Decimal(str(figures[name])), invoice.currency)
            for name in ("amount", "excess")
            if name in figures
        }
        if "approved" in figures:
            currency = figures["approved_currency"]
            formatted["approved"] = format_money(
                Decimal(str(figures["approved"])), str(currency or "")
            )
        key = f"anomaly.{self.message_key or self.type}"
        summary = format_message(
            language, key, **figures | formatted, invoice=invoice_label(invoice)
        )
        return Anomaly(
            type=self.type,
            level=self.level,
            invoice=invoice.number,
            summary=summary,
            numbers=figures,
        )


def invoice_label(invoice: InvoiceRow) -> str:
    return invoice.number or f"{invoice.file}:{invoice.line}"


def is_paid(invoice: InvoiceRow, as_of: date) -> bool:
    return invoice.paid is not None and invoice.paid <= as_of


class Ledger:
    """The invoices of the suppliers that meet `supplier_filter`, oldest first, with their
    anomalies.
    """

    def __init__(
        self,
        conn: sa.Connection,
        supplier_filter: Sequence[sa.ColumnElement[bool]],
        as_of: date,
        thresholds: Thresholds,
    ) -> None:
        self.as_of, self._thresholds = as_of, thresholds
        query = select_with_supplier(invoices).where(*supplier_filter, invoices.c.day <= as_of)
        if (conn.scalar(query.with_only_columns(sa.func.count())) or 0) > MAX_INVOICES:
            message = f"At most {MAX_INVOICES:,} invoices are checked at once. Give a supplier_id."
            raise Failure(Code.INVALID_ARGUMENT, message)
        self.invoices = fetch_rows(conn, InvoiceRow, query.order_by(invoices.c.day, invoices.c.key))
        contract_query = select_with_supplier(contracts).where(*supplier_filter)
        self._contracts = {
            (each.supplier, each.folded_number): each
            for each in fetch_rows(conn, ContractRow, contract_query)
        }
        self.approvals = approvals.group_in_force(
            approvals.read_decisions(conn, supplier_filter, as_of=as_of)
        )
        self._tenants_with_approvals = set(
            conn.scalars(sa.select(coverage.c.tenant).filter_by(kind="approvals"))
        )
        self.flags: defaultdict[int, list[Flag]] = defaultdict(list)
        for check in (
            self._find_duplicates,
            self._find_conflicting_versions,
            self._find_overdue,
            self._find_above_contract,
            self._find_outside_contract_dates,
            self._find_unapproved,
        ):
            for flag in check():
                self.flags[flag.invoice.key].append(flag)

    def invoices_under(self, contract: str) -> list[InvoiceRow]:
        return [each for each in self.invoices if fold(each.contract or "") == fold(contract)]

    def with_duplicates(self, selected: Sequence[InvoiceRow]) -> list[InvoiceRow]:
        """Only the later of two is flagged, so the first alone would seem to be in order."""
        keys = {each.key for each in selected}
        flags = self.flags_for(self.invoices)
        keys |= {flag.invoice.key for flag in flags if flag.original and flag.original.key in keys}
        return [each for each in self.invoices if each.key in keys]

    def flags_for(self, selected: Iterable[InvoiceRow]) -> list[Flag]:
        return [flag for invoice in selected for flag in self.flags.get(invoice.key, ())]

    def count_anomalies(self, selected: Iterable[InvoiceRow]) -> dict[AnomalyType, int]:
        counts = Counter(flag.type for flag in self.flags_for(selected))
        return {each: counts[each] for each in get_args(AnomalyType)}

    def find_skipped_checks(self, selected: Sequence[InvoiceRow]) -> list[AnomalyType]:
        """The checks that some of these invoices lack the data for."""
        linked = [(each, self._contract_of(each)) for each in selected if each.contract]
        none_is_linked = bool(selected) and not linked
        skipped: list[AnomalyType] = []
        if not all(
            each.tracked and (each.due or each.paid) for each in selected if each.amount > 0
        ):
            skipped.append("overdue")
        if none_is_linked or not all(
            contract and contract.amount is not None and invoice.currency == contract.currency
            for invoice, contract in linked
        ):
            skipped.append("above_contract")
        if none_is_linked or not all(
            contract and (contract.starts or contract.ends) for _, contract in linked
        ):
            skipped.append("outside_contract_dates")
        if not all(
            each.tenant in self._tenants_with_approvals and each.number and each.tracked
            for each in selected
        ):
            skipped.append("no_approval")
        return skipped

    def _contract_of(self, invoice: InvoiceRow) -> ContractRow | None:
        if not invoice.contract:
            return None
        return self._contracts.get((invoice.supplier, fold(invoice.contract)))

    def _find_duplicates(self) -> Iterator[Flag]:
        """The same amount again: under the same number (high), or on the same day (medium)."""
        seen: dict[tuple[object, ...], InvoiceRow] = {}
        for invoice in self.invoices:
            if invoice.amount <= 0:
                continue
            owed = (invoice.supplier, invoice.amount, invoice.currency)
            number = re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", fold(invoice.number or ""))
            by_number = seen.setdefault((*owed, number), invoice) if number else invoice
            by_day = seen.setdefault((*owed, invoice.day), invoice)
            if by_number is not invoice:
                yield _flag_duplicate(invoice, by_number, "high")
            elif by_day is not invoice:
                yield _flag_duplicate(invoice, by_day, "medium")

    def _find_conflicting_versions(self) -> Iterator[Flag]:
        """Two imports that gave one invoice different amounts, of which only one may be owed."""
        first: dict[tuple[object, ...], InvoiceRow] = {}
        for invoice in (each for each in self.invoices if each.amount > 0 and each.number):
            other = first.setdefault((invoice.supplier, invoice.number, invoice.day), invoice)
            is_unconfirmed = invoice.unconfirmed or other.unconfirmed
            if is_unconfirmed and other is not invoice and invoice.key not in self.flags:
                yield _flag_duplicate(invoice, other, "high", "version")

    def _find_overdue(self) -> Iterator[Flag]:
        for invoice in self.invoices:
            owed = invoice.tracked and invoice.amount > 0 and not is_paid(invoice, self.as_of)
            if owed and invoice.due and (days := (self.as_of - invoice.due).days) > 0:
                level = self._thresholds.overdue_days.level(days)
                yield Flag(invoice, "overdue", level, {"days": days, "due": str(invoice.due)})

    def _find_above_contract(self) -> Iterator[Flag]:
        """The invoices that took a contract past its value, unless credits brought it back."""
        running: defaultdict[int, Decimal] = defaultdict(Decimal)
        above_value: defaultdict[int, list[Flag]] = defaultdict(list)
        for invoice in self.invoices:
            contract = self._contract_of(invoice)
            if not contract or contract.amount is None or invoice.currency != contract.currency:
                continue
            running[contract.key] += invoice.amount
            if (excess := running[contract.key] - contract.amount) <= 0:
                above_value.pop(contract.key, None)
            elif invoice.amount > 0:
                numbers: Numbers = {"contract": contract.number, "excess": f"{excess:f}"}
                above_value[contract.key].append(Flag(invoice, "above_contract", "high", numbers))
        return (flag for flags in above_value.values() for flag in flags)

    def _find_outside_contract_dates(self) -> Iterator[Flag]:
        for invoice in self.invoices:
            if not (contract := self._contract_of(invoice)) or not invoice.issued:
                continue
            early = (contract.starts - invoice.issued).days if contract.starts else 0
            late = (invoice.issued - contract.ends).days if contract.ends else 0
            if invoice.amount > 0 and (early > 0 or late > self._thresholds.final_invoice_days):
                numbers: Numbers = {"contract": contract.number, "days": max(early, late)}
                yield Flag(invoice, "outside_contract_dates", "medium", numbers)

    def _find_unapproved(self) -> Iterator[Flag]:
        """An approval given through a tool is checked even if the tenant imported no approvals."""
        if not (self._tenants_with_approvals or self.approvals):
            return
        documents: defaultdict[DocumentKey, list[InvoiceRow]] = defaultdict(list)
        for invoice in self.invoices:
            document = (invoice.supplier, document_key(invoice.number))
            if invoice.number and (
                invoice.tenant in self._tenants_with_approvals or document in self.approvals
            ):
                documents[document].append(invoice)
        for document, lines in documents.items():
            in_force = self.approvals.get(document, [])
            covered = approvals.find_covered_lines(in_force, lines)
            with_amount = approvals.last_with_amount(in_force)
            for line in lines:
                if line.amount <= 0 or line.key in covered or not is_paid(line, self.as_of):
                    continue
                numbers: Numbers = {"paid": str(line.paid)}
                if with_amount:
                    numbers["approved"] = f"{with_amount.amount:f}"
                    numbers["approved_currency"] = with_amount.currency
                yield Flag(
                    line, "no_approval", "high", numbers, "above_approval" if with_amount else ""
                )


def _flag_duplicate(
    invoice: InvoiceRow, original: InvoiceRow, level: Level, message_key: str = ""
) -> Flag:
    numbers: Numbers = {"original": invoice_label(original)}
    return Flag(invoice, "duplicate", level, numbers, message_key, original)
