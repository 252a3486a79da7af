"""Whether a payment may be approved, and which rows of its invoice it pays."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_suppliers import access, approvals
from trunkline_suppliers.ledger import Ledger
from trunkline_suppliers.messages import format_message, format_sums, join_sentences
from trunkline_suppliers.results import Language
from trunkline_suppliers.rows import InvoiceRow, SupplierRow, sum_by_currency
from trunkline_suppliers.tables import document_key, suppliers
from trunkline_suppliers.thresholds import Thresholds


@dataclass(frozen=True)
class PaymentRequest:
    """A payment that someone wants to approve."""

    supplier: SupplierRow
    invoice: str
    amount: Decimal
    currency: str | None
    language: Language = "en"
    """Of a refusal."""

    def text(self, key: str, **values: object) -> str:
        names = {"name": self.supplier.name, "invoice": self.invoice}
        return format_message(self.language, f"refused.{key}", **names, **values)

    def conflict(self, why: str, field: str = "invoice") -> Failure:
        message = join_sentences([why, self.text("nothing_changed")], self.language)
        return Failure(Code.CONFLICT, message, fields=[field])


def find_payable_lines(
    conn: sa.Connection, caller: Caller, payment: PaymentRequest, thresholds: Thresholds
) -> list[InvoiceRow]:
    """Raises `Failure` if it may not be approved.

    The amount must be the invoice's own. Otherwise a smaller one could bypass an approval limit.
    """
    supplier, number = payment.supplier, document_key(payment.invoice)
    ledger = Ledger(conn, [suppliers.c.key == supplier.key], date.max, thresholds)
    lines = [each for each in ledger.invoices if number and document_key(each.number) == number]
    if not lines:
        raise Failure(Code.NO_DATA, payment.text("no_invoice"), fields=["invoice"])
    matching = _find_payable_parts(lines, payment)
    access.check_approval_limit(conn, caller, payment.amount, matching[0][0].currency)
    if supplier.status != "active":
        raise payment.conflict(payment.text("stopped", status=supplier.status), "supplier_id")
    in_force = ledger.approvals.get((supplier.key, number), [])
    covered = approvals.find_covered_lines(in_force, lines)
    unpaid = next((part for part in matching if part[0].key not in covered), None)
    # If an invoice was corrected downwards after its approval, the new amount may be approved.
    whole = approvals.total_amount(lines)
    if not unpaid and any(row.amount is None or row.amount <= whole for row in in_force):
        raise payment.conflict(payment.text("approved"))
    unpaid = unpaid or matching[0]
    for flag in ledger.flags_for(ledger.invoices):
        # Of two copies only the first may be approved, and not if the second was paid instead.
        if (flag.type, flag.level) != ("duplicate", "high") or not flag.original:
            continue
        is_paid = flag.invoice.paid is not None or flag.invoice.outstanding == 0
        paid_instead = is_paid and flag.original.number == lines[0].number
        if flag.invoice in unpaid or paid_instead:
            raise payment.conflict(flag.to_result(payment.language).summary)
    # An invoice is known by the spelling of its first row.
    return [line._replace(number=lines[0].number) for line in unpaid]


def _find_payable_parts(lines: list[InvoiceRow], payment: PaymentRequest) -> list[list[InvoiceRow]]:
    """Return the unpaid parts of an invoice that total this amount. Usually there is one."""
    if all(line.paid for line in lines):
        raise payment.conflict(payment.text("paid_on", day=lines[-1].paid))
    unpaid = [line for line in lines if not line.paid and line.outstanding != 0]
    if not unpaid:
        raise payment.conflict(payment.text("paid"))
    if not (parts := approvals.split_into_parts(unpaid)):
        raise payment.conflict(payment.text("nothing_owed"))
    stated = payment.currency.upper() if payment.currency else None
    same_amount = [part for part in parts if approvals.total_amount(part) == payment.amount]
    if not (matching := [part for part in same_amount if part[0].currency in (stated, None)]):
        sums = (format_sums(sum_by_currency(part), payment.language) for part in parts[:10])
        why = payment.text("amount", owed=format_message(payment.language, "or").join(sums))
        raise payment.conflict(why, "currency" if same_amount else "amount")
    if not (whole := [part for part in matching if not any(line.outstanding for line in part)]):
        raise payment.conflict(payment.text("partly_paid"))
    return whole
