"""Which rows of a file are invoices, credit notes or payments, by their type, side and sign."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

from trunkline_common.errors import UsageError
from trunkline_common.tables import Row, Table, plain_name
from trunkline_suppliers.importing.document_types import DocumentType, DocumentTypes
from trunkline_suppliers.importing.options import BadRow, NotARecord, Options

Side = Literal["debit", "credit"]

# With this many, amounts that are mostly below zero are no longer taken for credit notes.
MANY_CREDITS = 10

_MARKS = (("s", "h"), ("soll", "haben"), ("借", "贷"), ("借方", "贷方"))
_ENGLISH_MARKS = (("d", "c"), ("dr", "cr"), ("db", "cr"), ("debit", "credit"))
_SIDES: dict[str, Side] = {
    mark: side
    for pair in (*_MARKS, *_ENGLISH_MARKS)
    for mark, side in zip(pair, ("debit", "credit"), strict=True)
}
_OTHER: dict[Side, Side] = {"debit": "credit", "credit": "debit"}
_LEDGER_HEADER = re.compile(
    r"^doc(ument)?\W*(n|date)|posting|clearing|journal|local cur|beleg|凭证|记账", re.IGNORECASE
)


class _Entry(NamedTuple):
    side: Side | None
    type: DocumentType
    negative: bool


class Signs:
    """Gives each amount of a file of invoices its sign: an invoice is above zero, a credit below.

    On a buyer's ledger an invoice is a credit, and on a supplier's statement it is a debit. So
    the whole file is read first, to see which this is.
    """

    def __init__(
        self, path: Path, table: Table, options: Options, value_of: Callable[[Row, str], Decimal]
    ) -> None:
        """`value_of` reads one of a row's money fields, and gives zero if it is empty."""
        self._path, self._table, self._value_of = path, table, value_of
        columns, said = table.columns, options.invoices_are
        self._types = DocumentTypes(table)
        self._is_ledger = any(map(_LEDGER_HEADER.search, table.header))
        self._by_sign = said in ("positive", "negative")
        self._two_columns = "debit" in columns and "credit" in columns
        sides: list[Side] = [side for side in _OTHER if columns.get(side) == columns["amount"]]
        self._amount_side: Side | None = sides[0] if sides else None
        if self._amount_side and not self._two_columns and "amount" not in options.mapping:
            raise UsageError(
                f"{path} has no column for amount. Name it with --map amount=COLUMN, or both "
                "debit/credit columns with --map debit=COLUMN --map credit=COLUMN."
            )
        if self._two_columns and not self._amount_side:
            self._two_columns = not self._by_sign and all(map(self._splits_amount, self._dated()))
        self._mark_place = columns["side"][0] if "side" in columns else self._column_of_marks()
        self._marks: set[str] = set()
        self._suffixed = 0
        self._sums: defaultdict[_Entry, Decimal] = defaultdict(Decimal)
        self._entries = self._survey()
        self._invoice_side: Side | None = None
        self._turned = False
        if not any(entry.side for entry in self._entries):
            self._turned = said in ("negative", "credit") if said else self._judge_sign()
        elif said in ("debit", "credit"):
            self._invoice_side = said
        else:
            mapped = self._amount_side if "amount" in options.mapping else None
            self._invoice_side = mapped or self._judge_side()
            self._check_other_side(self._invoice_side)
        # Some ledgers give one side a minus as well, which says nothing more.
        self._signed = {s for s in _OTHER if not self._count(side=s, negative=False)}
        # A file of payments alone is the record of what was paid to each supplier.
        self._skips_payments = (
            self._is_ledger or self._count(type="payment") < self._entries.total()
        )

    def remarks(self) -> Iterator[str]:
        if side := self._invoice_side:
            yield f"{side.title()}s were read as invoices, and {_OTHER[side]}s as credit notes."
        elif self._turned:
            yield "Amounts below zero were read as invoices."
        if unknown := self._types.unknown():
            names = ", ".join(map(repr, unknown[:10]))
            yield f"Rows of these types were read as invoices or credits by their sign: {names}."

    def field_of(self, row: Row) -> str:
        """The field that holds this row's amount."""
        if not (self._two_columns and self._amount_side):
            return "amount"
        return self._side(row) or next((side for side in _OTHER if row.get(side)), "amount")

    def apply(self, row: Row, value: Decimal) -> Decimal:
        document = self._types.stated(row)
        side = self._side(row) if value else None
        if self._invoice_side and value:
            if side is None:
                raise BadRow("it does not say whether it is a debit or a credit", "side")
            value = abs(value) if side in self._signed else value
            if side != self._invoice_side:
                value, document = -value, self._types.likely(row)
        elif self._turned:
            value = -value
        # On the side of the invoices, a refund is money that came back, and no credit note.
        is_ledger = self._invoice_side or self._turned
        if is_ledger and value > 0 and "refund" in row.get("type").lower():
            document = "payment"
        # With no other invoices, "Purchase order" names where an invoice came from.
        if document == "order" and self._count(type="invoice"):
            raise NotARecord("an order, not an invoice")
        if document == "payment" and self._skips_payments:
            raise NotARecord("a payment, not an invoice")
        return -abs(value) if document == "credit note" else value

    def _dated(self) -> Iterator[Row]:
        """The rows that are no totals."""
        dates = [name for name in ("issued", "due", "paid") if name in self._table.columns]
        return (row for row in self._table if any(map(row.get, dates)))

    def _splits_amount(self, row: Row) -> bool:
        """Beside an amount, Debit and Credit may also hold the accounts that it is posted to."""
        return not all(row.get(side).strip("0.,- ") for side in _OTHER)

    def _side(self, row: Row) -> Side | None:
        if self._two_columns:
            sides: list[Side] = [side for side in _OTHER if self._value_of(row, side)]
            if len(sides) > 1:
                raise BadRow("it has both a debit and a credit amount", "amount")
            return sides[0] if sides else None
        if self._mark_place is None or self._by_sign:
            return None
        mark = row.cells[self._mark_place].strip()
        if (side := _SIDES.get(plain_name(mark))) is None and mark:
            header = self._table.header[self._mark_place]
            why = f"{header} is {mark[:60]!r}, not a debit/credit mark such as S, H, D, C, 借 or 贷"
            raise BadRow(why, "side")
        return side

    def _column_of_marks(self) -> int | None:
        """A column under an unknown header that holds only debit and credit marks, and both."""
        columns = self._table.columns
        used = {at for name, places in columns.items() if name != "type" for at in places}
        seen = {place: set[str]() for place in range(len(self._table.header)) if place not in used}
        for row in self._dated():
            if not seen:
                break
            for place, marks in list(seen.items()):
                if text := plain_name(row.cells[place]):
                    marks.add(text)
                    if text not in _SIDES:
                        del seen[place]
        for place, marks in seen.items():
            # In a column of types, "Credit" is a credit note.
            pairs = _MARKS if (place,) == columns.get("type") else (*_MARKS, *_ENGLISH_MARKS)
            if marks in map(set, pairs):
                return place
        return None

    def _survey(self) -> Counter[_Entry]:
        entries: Counter[_Entry] = Counter()
        for row in self._dated():
            try:
                side, field = self._side(row), self.field_of(row)
                value = self._value_of(row, field)
            except BadRow:  # It is reported when its turn comes.
                continue
            if value:
                document = self._types.likely(row) if side else self._types.stated(row)
                entries[entry := _Entry(side, document, value < 0)] += 1
                self._sums[entry] += abs(value)
            if value < 0 and "cr" in row.get(field).lower():
                self._suffixed += 1
            if side and self._mark_place is not None:
                self._marks.add(plain_name(row.cells[self._mark_place]))
        return entries

    def _judge_side(self) -> Side:
        votes: dict[Side, int] = {
            side: self._count(side=side, type="invoice")
            + self._count(side=other, type="payment")
            + self._count(side=other, type="credit note")
            for side, other in _OTHER.items()
        }
        if votes["debit"] != votes["credit"]:
            return max(votes, key=lambda side: votes[side])
        # S and H, or 借 and 贷, come from the buyer's own books. English marks may not.
        names = self._marks | {plain_name(self._table.column_name("credit"))}
        own_books = any(name.startswith(("h", "贷")) for name in names)
        credits, debits = self._count(side="credit"), self._count(side="debit")
        guessed = "side" not in self._table.columns and not self._two_columns
        if not guessed and (credits > debits or (own_books and credits == debits)):
            return "credit"
        places = self._table.columns.get("debit", ()) + self._table.columns.get("credit", ())
        where = " and ".join(
            repr(self._table.header[at]) for at in places or [self._mark_place or 0]
        )
        raise UsageError(
            f"{self._path} gives debit/credit in {where}, and does not show on which side an "
            "invoice's amount is. Give --invoices-are credit if it is your own ledger, "
            "--invoices-are debit if it is a supplier's statement, or --invoices-are positive "
            "to read the amounts as they stand."
        )

    def _check_other_side(self, side: Side) -> None:
        """Credit notes are few. Rows that undo half of the invoices are more likely payments."""
        invoiced = sum(total for entry, total in self._sums.items() if entry.side == side)
        other = [e for e in self._sums if e.side == _OTHER[side] and e.type == "unknown"]
        if other and 2 * sum(self._sums[entry] for entry in other) >= invoiced:
            raise UsageError(
                f"{self._path}: by its debit/credit sides, the {_OTHER[side]}s undo half of the "
                "invoices or more, and nothing says whether they are payments or credit notes. "
                "Name a column of document types with --map type=COLUMN, or export the invoices "
                f"without the payments. If they are credit notes, give --invoices-are {side}."
            )

    def _judge_sign(self) -> bool:
        """True if the file shows its invoices below zero."""
        charges = ("invoice", "order", "unknown")
        below, above = (
            sum(self._count(type=t, negative=n) for t in charges) for n in (True, False)
        )
        if below <= above:
            return False
        if self._count(negative=False) - above > self._count(negative=True) - below:
            return True
        # A Chinese red invoice has the type of any other, so there the type proves nothing.
        is_typed = self._count(type="invoice", negative=True) == below and not above
        if self._is_ledger and is_typed and self._table.column_name("type").isascii():
            return True
        if below < (2 if self._is_ledger or self._suffixed == below else MANY_CREDITS):
            return False
        raise UsageError(
            f"{self._path}: most amounts are negative ({below:,} of {below + above:,}), so its "
            "debit/credit signs are unclear. Give --invoices-are negative if it is a ledger that "
            "shows invoices so, or --invoices-are positive if these rows are credit notes."
        )

    def _count(self, **wanted: object) -> int:
        return sum(
            count
            for entry, count in self._entries.items()
            if all(getattr(entry, name) == value for name, value in wanted.items())
        )
