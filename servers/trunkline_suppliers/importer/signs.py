"""Giving each amount of an invoice file its sign, and leaving out payments and orders."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path

from trunkline_common.phrases import format_list
from trunkline_common.tables import Row, Table
from trunkline_suppliers.importer.document_types import DocumentTypes
from trunkline_suppliers.importer.options import BadRow, ImportOptions, NotARecord
from trunkline_suppliers.importer.sides import OPPOSITE, Side, SideReader
from trunkline_suppliers.importer.sign_detection import SignDetector


class InvoiceSigns:
    """The sign convention of one file. It makes invoices positive and credit notes negative."""

    def __init__(
        self,
        path: Path,
        table: Table,
        options: ImportOptions,
        value_of: Callable[[Row, str], Decimal],
    ) -> None:
        """`value_of` reads one of a row's money fields, and returns zero if it is empty."""
        self._types = DocumentTypes(table)
        self.sides = SideReader(path, table, options, value_of)
        detector, given = SignDetector(path, self.sides, self._types), options.invoices_are
        self._invoice_side: Side | None = None
        self._is_negated = False
        if not detector.has_sides:
            if given:
                self._is_negated = given in ("negative", "credit")
            else:
                self._is_negated = detector.are_invoices_negative()
        elif given in ("debit", "credit"):
            self._invoice_side = given
        else:
            mapped = self.sides.amount_side if "amount" in options.mapping else None
            self._invoice_side = mapped or detector.detect_invoice_side()
            detector.check_opposite_side(self._invoice_side)
        # Some ledgers also give every amount of one side a minus sign, which adds no information.
        self._negative_sides = {s for s in OPPOSITE if not detector.count(s, negative=False)}
        # A file with only payments is the record of what was paid to each supplier.
        has_only_payments = detector.count(type="payment") == detector.count()
        self._skips_payments = detector.is_ledger or not has_only_payments
        # In a file with no other invoices, "Purchase order" says where an invoice came from.
        self._skips_orders = detector.count(type="invoice") > 0

    def remarks(self) -> Iterator[str]:
        if side := self._invoice_side:
            yield f"{side.title()}s were read as invoices, and {OPPOSITE[side]}s as credit notes."
        elif self._is_negated:
            yield "Amounts below zero were read as invoices."
        if unknown := self._types.unknown_names():
            names = format_list([repr(name) for name in unknown], 10)
            yield f"Rows of these types were read as invoices or credits by their sign: {names}."

    def apply(self, row: Row, value: Decimal) -> Decimal:
        """Return the signed amount. Raise NotARecord for a payment or an order."""
        document = self._types.stated_type(row)
        side = self.sides.side_of(row) if value else None
        if self._invoice_side and value:
            if side is None:
                raise BadRow("it does not say whether it is a debit or a credit", "side")
            if side in self._negative_sides:
                value = abs(value)
            if side != self._invoice_side:
                value, document = -value, self._types.likely_type(row)
        elif self._is_negated:
            value = -value
        # On the side of the invoices, a refund is money that came back, and not a credit note.
        is_ledger = self._invoice_side is not None or self._is_negated
        if is_ledger and value > 0 and "refund" in row.get("type").lower():
            document = "payment"
        if document == "order" and self._skips_orders:
            raise NotARecord("an order, not an invoice")
        if document == "payment" and self._skips_payments:
            raise NotARecord("a payment, not an invoice")
        return -abs(value) if document == "credit note" else value
