"""Detecting how a file shows an invoice: as a debit or a credit, or with which sign.

On a buyer's ledger an invoice is a credit, and on a supplier's statement it is a debit. The whole
file is read first, to see which it is.
"""

import re
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from trunkline_common.errors import UsageError
from trunkline_common.tables import plain_name
from trunkline_suppliers.importer.document_types import DocumentType, DocumentTypes
from trunkline_suppliers.importer.options import BadRow
from trunkline_suppliers.importer.sides import OPPOSITE, Side, SideReader

# From this many negative amounts, a mostly negative file is no longer read as credit notes.
MANY_CREDITS = 10

_LEDGER_HEADER = re.compile(
    r"^doc(ument)?\W*(n|date)|posting|clearing|journal|local cur|beleg|凭证|记账", re.IGNORECASE
)


class _RowGroup(NamedTuple):
    side: Side | None
    type: DocumentType
    negative: bool


class SignDetector:
    """Counts a file's rows by side, document type and sign, and infers its convention from that."""

    def __init__(self, path: Path, sides: SideReader, types: DocumentTypes) -> None:
        self._path, self._table, self._sides = path, sides.table, sides
        self.is_ledger = any(map(_LEDGER_HEADER.search, sides.table.header))
        self._counts: Counter[_RowGroup] = Counter()
        self._sums: defaultdict[_RowGroup, Decimal] = defaultdict(Decimal)
        self._indicators: set[str] = set()
        self._with_cr_suffix = 0
        for row in sides.dated_rows():
            try:
                side, field = sides.side_of(row), sides.amount_field(row)
                value = sides.value_of(row, field)
            except BadRow:  # It is reported when the row is imported.
                continue
            if value:
                document = types.likely_type(row) if side else types.stated_type(row)
                group = _RowGroup(side, document, value < 0)
                self._counts[group] += 1
                self._sums[group] += abs(value)
            if value < 0 and "cr" in row.get(field).lower():
                self._with_cr_suffix += 1
            if side and sides.indicator_column is not None:
                self._indicators.add(plain_name(row.cells[sides.indicator_column]))

    @property
    def has_sides(self) -> bool:
        return any(group.side for group in self._counts)

    def count(
        self,
        side: Side | None = None,
        type: DocumentType | None = None,
        negative: bool | None = None,
    ) -> int:
        """Count the rows that have an amount and match every argument that is given."""
        return sum(
            count
            for group, count in self._counts.items()
            if side in (None, group.side)
            and type in (None, group.type)
            and negative in (None, group.negative)
        )

    def detect_invoice_side(self) -> Side:
        votes: dict[Side, int] = {
            side: self.count(side, "invoice")
            + self.count(other, "payment")
            + self.count(other, "credit note")
            for side, other in OPPOSITE.items()
        }
        if votes["debit"] != votes["credit"]:
            return max(votes, key=lambda side: votes[side])
        # S and H, or 借 and 贷, come from the buyer's own books. English indicators may not.
        names = self._indicators | {plain_name(self._table.column_name("credit"))}
        is_own_books = any(name.startswith(("h", "贷")) for name in names)
        credits, debits = self.count("credit"), self.count("debit")
        columns = self._table.columns
        is_column_guessed = "side" not in columns and not self._sides.has_two_columns
        if not is_column_guessed and (credits > debits or (is_own_books and credits == debits)):
            return "credit"
        positions = columns.get("debit", ()) + columns.get("credit", ())
        if not positions:
            positions = (self._sides.indicator_column or 0,)
        where = " and ".join(repr(self._table.header[at]) for at in positions)
        raise UsageError(
            f"{self._path} gives debit/credit in {where}, and does not show on which side an "
            "invoice's amount is. Give --invoices-are credit if it is your own ledger, "
            "--invoices-are debit if it is a supplier's statement, or --invoices-are positive "
            "to read the amounts as they are written."
        )

    def check_opposite_side(self, side: Side) -> None:
        """Credit notes are few. Rows that offset half of the invoices are more likely payments."""
        invoiced = sum(total for group, total in self._sums.items() if group.side == side)
        unexplained = [
            total
            for group, total in self._sums.items()
            if group.side == OPPOSITE[side] and group.type == "unknown"
        ]
        if unexplained and 2 * sum(unexplained) >= invoiced:
            raise UsageError(
                f"{self._path}: by its debit/credit sides, the {OPPOSITE[side]}s undo half of the "
                "invoices or more, and nothing says whether they are payments or credit notes. "
                "Name a column of document types with --map type=COLUMN, or export the invoices "
                f"without the payments. If they are credit notes, give --invoices-are {side}."
            )

    def are_invoices_negative(self) -> bool:
        charges: tuple[DocumentType, ...] = ("invoice", "order", "unknown")
        below = sum(self.count(type=each, negative=True) for each in charges)
        above = sum(self.count(type=each, negative=False) for each in charges)
        if below <= above:
            return False
        if self.count(negative=False) - above > self.count(negative=True) - below:
            return True
        # A Chinese credit note (a "red invoice") has an invoice's type, so the type proves nothing.
        is_typed = self.count(type="invoice", negative=True) == below and not above
        if self.is_ledger and is_typed and self._table.column_name("type").isascii():
            return True
        unclear_from = 2 if self.is_ledger or self._with_cr_suffix == below else MANY_CREDITS
        if below < unclear_from:
            return False
        raise UsageError(
            f"{self._path}: most amounts are negative ({below:,} of {below + above:,}), so its "
            "debit/credit signs are unclear. Give --invoices-are negative if it is a ledger with "
            "negative invoices, or --invoices-are positive if these rows are credit notes."
        )
