"""Reading whether a ledger's row is a debit or a credit."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Literal

from trunkline_common.errors import UsageError
from trunkline_common.tables import Row, Table, plain_name
from trunkline_suppliers.importer.options import BadRow, ImportOptions

Side = Literal["debit", "credit"]

OPPOSITE: dict[Side, Side] = {"debit": "credit", "credit": "debit"}

# The pairs of indicators for debit and credit.
_INDICATORS = (("s", "h"), ("soll", "haben"), ("借", "贷"), ("借方", "贷方"))
_ENGLISH_INDICATORS = (("d", "c"), ("dr", "cr"), ("db", "cr"), ("debit", "credit"))
_SIDES: dict[str, Side] = {
    indicator: side
    for pair in (*_INDICATORS, *_ENGLISH_INDICATORS)
    for indicator, side in zip(pair, ("debit", "credit"), strict=True)
}


class SideReader:
    """Reads each row's side, from a pair of amount columns or from a column of indicators."""

    def __init__(
        self,
        path: Path,
        table: Table,
        options: ImportOptions,
        value_of: Callable[[Row, str], Decimal],
    ) -> None:
        """`value_of` reads one of a row's money fields, and returns zero if it is empty."""
        self.table, self.value_of = table, value_of
        columns = table.columns
        self._ignores_sides = options.invoices_are in ("positive", "negative")
        self.has_two_columns = "debit" in columns and "credit" in columns
        sides: list[Side] = [side for side in OPPOSITE if columns.get(side) == columns["amount"]]
        self.amount_side: Side | None = sides[0] if sides else None
        """Set if the column that was taken for `amount` is the debit or the credit column."""
        if self.amount_side and not self.has_two_columns and "amount" not in options.mapping:
            raise UsageError(
                f"{path} has no column for amount. Name it with --map amount=COLUMN, or both "
                "debit/credit columns with --map debit=COLUMN --map credit=COLUMN."
            )
        if self.has_two_columns and not self.amount_side:
            self.has_two_columns = not self._ignores_sides and all(
                map(_fills_at_most_one_side, self.dated_rows())
            )
        self.indicator_column = (
            columns["side"][0] if "side" in columns else self._find_indicator_column()
        )

    def dated_rows(self) -> Iterator[Row]:
        """The rows that have a date, which leaves out totals."""
        dates = [name for name in ("issued", "due", "paid") if name in self.table.columns]
        return (row for row in self.table if any(map(row.get, dates)))

    def side_of(self, row: Row) -> Side | None:
        if self.has_two_columns:
            sides: list[Side] = [side for side in OPPOSITE if self.value_of(row, side)]
            if len(sides) > 1:
                raise BadRow("it has both a debit and a credit amount", "amount")
            return sides[0] if sides else None
        if self.indicator_column is None or self._ignores_sides:
            return None
        text = row.cells[self.indicator_column].strip()
        if (side := _SIDES.get(plain_name(text))) is None and text:
            header = self.table.header[self.indicator_column]
            why = f"{header} is {text[:60]!r}, not a debit/credit mark such as S, H, D, C, 借 or 贷"
            raise BadRow(why, "side")
        return side

    def amount_field(self, row: Row) -> str:
        """The field that holds this row's amount."""
        if not (self.has_two_columns and self.amount_side):
            return "amount"
        return self.side_of(row) or next((side for side in OPPOSITE if row.get(side)), "amount")

    def _find_indicator_column(self) -> int | None:
        """A column with an unknown header that holds only indicators, and both of a pair."""
        columns = self.table.columns
        used = {at for name, positions in columns.items() if name != "type" for at in positions}
        seen = {at: set[str]() for at in range(len(self.table.header)) if at not in used}
        for row in self.dated_rows():
            if not seen:
                break
            for position, texts in list(seen.items()):
                if text := plain_name(row.cells[position]):
                    texts.add(text)
                    if text not in _SIDES:
                        del seen[position]
        for position, texts in seen.items():
            # In a column of types, "Credit" is a credit note.
            is_type_column = (position,) == columns.get("type")
            pairs = _INDICATORS if is_type_column else (*_INDICATORS, *_ENGLISH_INDICATORS)
            if texts in map(set, pairs):
                return position
        return None


def _fills_at_most_one_side(row: Row) -> bool:
    """Beside an amount, Debit and Credit may instead hold the accounts that it is posted to."""
    return not all(row.get(side).strip("0.,- ") for side in OPPOSITE)
