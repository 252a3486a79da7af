"""Reading the amounts of one file, with their unit, currency and sign."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from trunkline_common.errors import UsageError
from trunkline_common.tables import Amount, Amounts, Row, Table, UnreadableAmount
from trunkline_common.tables.cells import Number
from trunkline_common.tables.units import common_currency
from trunkline_suppliers.importer.options import BadRow, ColumnValues, ImportOptions, NotARecord
from trunkline_suppliers.importer.signs import InvoiceSigns
from trunkline_suppliers.importer.units import AmountUnit, format_unit
from trunkline_suppliers.tables import DECIMAL_PLACES, MAX_AMOUNT


class AmountReader:
    """The reader of the money columns of a file that has an `amount` column."""

    def __init__(
        self,
        path: Path,
        table: Table,
        options: ImportOptions,
        parser: Amounts,
        *,
        is_invoices: bool,
    ) -> None:
        self._table, self._parser = table, parser
        self._default_currency = options.currency
        self._unit = AmountUnit(path, table, options)
        self.signs = InvoiceSigns(path, table, options, self._value_of) if is_invoices else None
        self.rounded = 0
        """How many amounts were rounded."""

    def read_into(self, row: Row, values: ColumnValues) -> Decimal | None:
        """Set `amount` and `currency`. Return the amount before it was rounded."""
        scale, currency = self._unit.for_row(row)
        field = self.signs.sides.amount_field(row) if self.signs else "amount"
        text = "" if row.continued and row.continues(field) else row.get(field)
        value = None
        if (amount := self._parse(field, text, scale)) is not None:
            if abs(amount.value) >= MAX_AMOUNT:
                raise BadRow(f"an amount must be below {MAX_AMOUNT:,}", "amount")
            currency = self._choose_currency(amount, text, currency)
            value = self.signs.apply(row, amount.value) if self.signs else amount.value
            # Adding zero turns -0 into 0.
            values["amount"] = round(value, DECIMAL_PLACES) + 0
            if values["amount"] != value:
                self.rounded += 1
        if self._default_currency:
            currency = common_currency(currency, self._default_currency) or currency
        values["currency"] = currency or None
        return value

    def remarks(self) -> Iterator[str]:
        if self._unit.unit.scale > 1:
            unit = format_unit(self._unit.unit)
            yield f"amounts were read in units of {unit}, as {self._unit.source} says."
        if self.signs:
            yield from self.signs.remarks()

    def read_balance(self, row: Row) -> Decimal | None:
        """What is left to pay. A column called "Outstanding" may also hold yes and no."""
        if text := row.get("outstanding"):
            with suppress(BadRow):
                if amount := self._parse("outstanding", text, self._unit.for_row(row).scale):
                    return round(abs(amount.value), DECIMAL_PLACES)
        return None

    def read_signed(self, row: Row) -> Decimal:
        """Zero for a row that is not an invoice or credit note, or cannot be read."""
        with suppress(BadRow, NotARecord):
            if signs := self.signs:
                return signs.apply(row, self._value_of(row, signs.sides.amount_field(row)))
        return Decimal(0)

    def read_cell(self, row: Row, position: int) -> Decimal:
        """Read any cell in the format of the amount column. Zero if it holds no amount."""
        with suppress(BadRow, UsageError):
            if amount := self._parse("amount", row.cells[position].strip()):
                return amount.value
        return Decimal(0)

    def read_as_total(self, row: Row) -> Decimal | None:
        """The amount of a row that may be a total, in the file's unit. None if unreadable."""
        try:
            return self._value_of(row, "amount") * self._unit.unit.scale
        except BadRow:
            return None

    def _choose_currency(self, amount: Amount, text: str, stated: str) -> str:
        agreed = common_currency(stated, amount.currency) if amount.currency else stated
        # A spreadsheet formats a whole column with its own country's symbol, whatever is in it.
        if isinstance(text, Number) and amount.currency in ("$", "¥") and not stated:
            return self._default_currency or amount.currency
        if agreed is None and not isinstance(text, Number):
            raise BadRow(f"its amount is in {amount.currency}, unlike its currency", "currency")
        return agreed or stated

    def _parse(self, field: str, text: str, scale: int = 1) -> Amount | None:
        try:
            return self._parser.read(self._table.column_name(field), text, scale)
        except UnreadableAmount as error:
            raise BadRow(f"{error}, which is not an amount", field) from None

    def _value_of(self, row: Row, field: str) -> Decimal:
        amount = self._parse(field, row.get(field))
        return amount.value if amount else Decimal(0)
