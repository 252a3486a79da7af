"""One file's rows as typed values."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from trunkline_common.errors import UsageError
from trunkline_common.tables import (
    Amount,
    Amounts,
    Dates,
    Row,
    Table,
    UnreadableAmount,
    UnreadableDate,
    read_table,
)
from trunkline_common.tables.cells import Number
from trunkline_common.tables.units import one_currency
from trunkline_suppliers.importer import cells, units
from trunkline_suppliers.importer.document_types import column_of_types
from trunkline_suppliers.importer.invoice_lines import repeated_totals
from trunkline_suppliers.importer.kinds import Column, Kind
from trunkline_suppliers.importer.options import BadRow, NotARecord, Options, Values
from trunkline_suppliers.importer.signs import Signs
from trunkline_suppliers.importer.statuses import InvoiceStatuses, is_cancelled
from trunkline_suppliers.importer.supplier_headings import SupplierHeadings
from trunkline_suppliers.importer.totals import Totals
from trunkline_suppliers.tables import MAX_AMOUNT, PLACES, document_key, fold

# A payment or delivery on a New Year's Day this far from the row's own date is an empty date.
PLACEHOLDER_YEARS = 5

_FOREVER = re.compile(r"长期(有效)?|永久(有效)?|never|permanent|indefinite|no expiry|.*\b9999\b.*")
_TRACKED_BY = {"invoices": "paid", "qualifications": "expires"}
_NEEDED = {
    "contracts": ("amount",),
    "invoices": ("due", "paid"),
    "qualifications": ("expires",),
    "deliveries": ("amount",),
}


class RecordFile:
    """A file, read as one kind of record."""

    def __init__(self, path: Path, kind: Kind, options: Options) -> None:
        self.path, self._kind, self._options = path, kind, options
        self.table = table = _table(path, kind, options)
        self._present = [column for column in kind.columns if column.field.name in table.columns]
        is_named = {"supplier", "supplier_id"} & table.columns.keys() or kind.name == "suppliers"
        self._headings = None if is_named else SupplierHeadings(table)
        self._check_columns()
        self._dates = Dates(path, partial(self._cells, "date"), options.date_order)
        self._amounts = Amounts(path, partial(self._cells, "money"), options.decimal_mark)
        self._readers = {c.field.name: self._reader(c) for c in self._present}
        # Money is read apart, since it depends on the row's other cells.
        self._stored = [
            (c.field.name, c.stored_as, table.columns[c.field.name][0], self._readers[c.field.name])
            for c in self._present
            if c.form not in ("money", "unit", "hint")
        ]
        self._empty: Values = dict.fromkeys(column.stored_as for column in kind.columns)
        if kind.name in _TRACKED_BY:
            self._empty["tracked"] = _TRACKED_BY[kind.name] in table.columns
        self._unit = units.AmountUnit(path, table, options) if "amount" in table.columns else None
        self._signs = Signs(path, table, options, self._value) if kind.name == "invoices" else None
        self._totals = Totals(table, kind, self._total_of)
        self._rounded = 0
        self._statuses = InvoiceStatuses(table, self._signed_value) if self._signs else None
        self._repeats = repeated_totals(table, self._value_at, self._paid) if self._signs else ()

    def read(self, row: Row) -> Values:
        """Rows must come in their order. It raises BadRow or NotARecord."""
        if self._totals.continues_name(row):
            raise BadRow("it may be the rest of the supplier's name above it; widen that column")
        if self._totals.holds(row):
            raise NotARecord("a total or a note")
        try:
            return self._record(row)
        except BadRow:
            if self._totals.is_note(row):
                raise NotARecord("a total or a note") from None
            raise

    def _record(self, row: Row) -> Values:
        if row.overflows:
            raise BadRow("it has more cells than the header; look for a separator inside a cell")
        if row.continued:
            self._check_merged(row)
        values = self._empty.copy()
        if self._headings:
            _, values["supplier"], values["supplier_id"] = self._headings.above(row.line)
        if row.line in self._repeats:
            raise NotARecord("a further line of an invoice whose total is counted")
        for name, stored_as, place, read in self._stored:
            if text := row.cells[place].strip():
                try:
                    values[stored_as] = read(text)
                except UnreadableDate as error:
                    raise BadRow(f"{error}, which is not a date", name) from None
        if self._unit:
            self._read_money(row, self._unit, values)
        values["cancelled"] = "cancelled" in values and is_cancelled(row)
        if self._statuses:
            self._read_invoice(row, self._statuses, values)
        for name in self._kind.filled:
            if values[name] is None and not values["cancelled"]:
                raise BadRow(f"{self.table.column_name(name)} is empty", name)
        self._place_in_time(values)
        if self._kind.name == "contracts":
            values["folded_number"] = fold(values["number"])
        if self._kind.name == "approvals":
            values["moment"] = self._dates.read(self.table.column_name("date"), row.get("date"))
        return values

    def remarks(self) -> Iterator[str]:
        """What the user should know of how the file was read."""
        if self._unit and self._unit.unit.scale > 1:
            unit, source = units.shown(self._unit.unit), self._unit.source
            yield f"{self.path}: amounts were read in units of {unit}, as {source} says."
        for part in filter(None, (self._signs, self._statuses)):
            yield from (f"{self.path}: {remark}" for remark in part.remarks())
        if self._kind.name == "invoices" and "number" not in self.table.columns:
            yield (
                f"{self.path} has no column for number, so its invoices cannot be approved, and a "
                "corrected one would count twice. Name it with --map number=COLUMN."
            )
        if self._rounded:
            yield f"{self.path}: {self._rounded:,} amounts were rounded to {PLACES} decimal places."
        for name in _NEEDED.get(self._kind.name, ()):
            if name not in self.table.columns:
                yield (
                    f"{self.path} has no column for {name}, so what rests on it is unknown. "
                    f"Name it with --map {name}=COLUMN."
                )

    def describe(self) -> Iterator[str]:
        """How each column is read, with its first value."""
        table = self.table
        yield f"{self.path}" + (f", sheet {table.sheet}:" if table.sheet else ":")
        for name, read in self._readers.items():
            text = next((text for row in table if (text := row.get(name))), "")
            shown = _example(text, read, secret=name == "bank_account") if text else "always empty"
            yield f"  {name} <- {table.column_name(name)}: {shown}"
        used = {places[0] for places in table.columns.values()}
        wanted = [c.field.name for c in self._kind.columns if c.form != "hint"]
        if absent := [
            n for n in wanted if n not in (*table.columns, "debit", "credit", "cancelled_on")
        ]:
            yield f"  No column for: {', '.join(absent)}"
        if unused := [name for at, name in enumerate(table.header) if name and at not in used]:
            yield f"  Not read: {', '.join(unused)}"

    def _check_columns(self) -> None:
        columns, kind = self.table.columns, self._kind
        choices = [kind.dated_by] if kind.dated_by else []
        if kind.name == "breaches":
            choices.insert(0, ("supplier", "supplier_id", "contract"))
        elif kind.name not in ("suppliers", "approvals") and not self._headings:
            choices.insert(0, ("supplier", "supplier_id"))
        for names in choices:
            if columns.keys().isdisjoint(names):
                raise UsageError(
                    f"{self.path} has no column for {names[0]}. Name it with --map "
                    f"{names[0]}=COLUMN. Its columns are: {', '.join(self.table.header[:60])}."
                )
        for name in (c.field.name for c in self._present if c.form != "hint"):
            if len(columns[name]) > 1:
                headers = dict.fromkeys(repr(self.table.header[at]) for at in columns[name])
                fix = "Rename all but the one" if len(headers) == 1 else "Name with --map the one"
                raise UsageError(
                    f"{self.path}: {len(columns[name])} columns are called "
                    f"{' or '.join(headers)}. {fix} that holds {name}."
                )

    def _read_invoice(self, row: Row, statuses: InvoiceStatuses, values: Values) -> None:
        # China's tax office gives a fully digital invoice's number in a column of its own.
        if (digital := row.get("digital_number")) and not document_key(values["number"]):
            values["number"] = self._readers["number"](digital)
        statuses.apply(row, values, self._balance(row))

    def _balance(self, row: Row) -> Decimal | None:
        """What is left to pay. A column called "Outstanding" may also hold yes and no."""
        if self._unit and (text := row.get("outstanding")):
            with suppress(BadRow):
                if amount := self._amount("outstanding", text, self._unit.of(row)[0]):
                    return round(abs(amount.value), PLACES)
        return None

    def _check_merged(self, row: Row) -> None:
        """An amount that is merged across rows must count once."""
        own = [name for name, *_ in self._stored if row.get(name) and not row.continues(name)]
        amounts = [name for name in ("amount", "debit", "credit") if row.get(name)]
        if any(not row.continues(name) for name in amounts):
            return
        if not own:
            raise NotARecord("part of the merged row above it")
        if amounts and self._kind.name != "deliveries":
            raise BadRow(
                f"{self.table.column_name('amount')} is merged with the row above, "
                f"but {self.table.column_name(own[0])} is not, so this row's share is unknown"
            )

    def _read_money(self, row: Row, amount_unit: units.AmountUnit, values: Values) -> None:
        scale, currency = amount_unit.of(row)
        field = self._signs.field_of(row) if self._signs else "amount"
        text = "" if row.continued and row.continues(field) else row.get(field)
        if (amount := self._amount(field, text, scale)) is not None:
            if abs(amount.value) >= MAX_AMOUNT:
                raise BadRow(f"an amount must be below {MAX_AMOUNT:,}", "amount")
            currency = self._currency_of(amount, text, currency)
            value = self._signs.apply(row, amount.value) if self._signs else amount.value
            # Adding zero turns -0 into 0.
            values["amount"] = round(value, PLACES) + 0
            if values["amount"] != value:
                self._rounded += 1
            self._totals.add((values["supplier"], values["supplier_id"]), value)
        if self._options.currency:
            currency = one_currency(currency, self._options.currency) or currency
        values["currency"] = currency or None

    def _currency_of(self, amount: Amount, text: str, stated: str) -> str:
        agreed = one_currency(stated, amount.currency) if amount.currency else stated
        # A spreadsheet gives a whole column the sign of its own country, whatever is in it.
        if isinstance(text, Number) and amount.currency in ("$", "¥") and not stated:
            return self._options.currency or amount.currency
        if agreed is None and not isinstance(text, Number):
            raise BadRow(f"its amount is in {amount.currency}, unlike its currency", "currency")
        return agreed or stated

    def _place_in_time(self, values: Values) -> None:
        dated_by = self._kind.dated_by
        values["day"] = next(filter(None, map(values.get, dated_by or ["date"])), None)
        if dated_by and not values["day"]:
            name = next(name for name in dated_by if name in self.table.columns)
            raise BadRow(f"{self.table.column_name(name)} is empty", name)
        for name in dated_by[1:]:
            # With a year of two digits, 1900-01-01 comes as 2000 and 1753-01-01 as 2053.
            day: date | None = values[name]
            if not day or (day.month, day.day) not in ((12, 30), (12, 31), (1, 1)):
                continue
            if abs(day.year - cast("date", values["day"]).year) > PLACEHOLDER_YEARS:
                values[name] = None

    def _amount(self, field: str, text: str, scale: int = 1) -> Amount | None:
        try:
            return self._amounts.read(self.table.column_name(field), text, scale)
        except UnreadableAmount as error:
            raise BadRow(f"{error}, which is not an amount", field) from None

    def _value(self, row: Row, field: str) -> Decimal:
        amount = self._amount(field, row.get(field))
        return amount.value if amount else Decimal(0)

    def _signed_value(self, row: Row) -> Decimal:
        """Zero for a row that is no invoice or credit, or cannot be read."""
        with suppress(BadRow, NotARecord):
            if signs := self._signs:
                return signs.apply(row, self._value(row, signs.field_of(row)))
        return Decimal(0)

    def _value_at(self, row: Row, place: int) -> Decimal:
        """Any cell, read as the column of amounts is. Zero if it holds no amount."""
        with suppress(BadRow, UsageError):
            if amount := self._amount("amount", row.cells[place].strip()):
                return amount.value
        return Decimal(0)

    def _paid(self, row: Row) -> date | None:
        with suppress(UnreadableDate):
            return self._readers["paid"](text) if (text := row.get("paid")) else None

    def _total_of(self, row: Row) -> Decimal | None:
        try:
            return self._value(row, "amount") * (self._unit.unit.scale if self._unit else 1)
        except BadRow:
            return None

    def _cells(self, form: str) -> Iterator[tuple[str, str]]:
        names = [column.field.name for column in self._present if column.form == form]
        if form == "money" and "outstanding" in self.table.columns:
            names.append("outstanding")
        headers = [(name, self.table.column_name(name)) for name in names]
        return ((header, row.get(name)) for row in self.table for name, header in headers)

    def _reader(self, column: Column) -> Callable[[str], Any]:
        name, header = column.field.name, self.table.column_name(column.field.name)
        if column.form == "money":
            return partial(self._amounts.read, header)
        if column.form == "date":
            return lru_cache(maxsize=16_384)(partial(self._date, name, header))
        if column.form in ("text", "hint"):
            return (
                cells.read_account
                if name == "bank_account"
                else partial(cells.read_text, name, header)
            )
        if column.form == "unit":
            return lambda text: units.read_currency(header, text).currency
        if column.form == "count":
            return partial(cells.read_count, name, header)
        return partial(cells.read_word, name, header, column.form)

    def _date(self, name: str, header: str, text: str) -> date | None:
        if name in ("expires", "end") and _FOREVER.fullmatch(text.lower()):
            return None
        moment = self._dates.read(header, text)
        return moment and moment.date()


def _table(path: Path, kind: Kind, options: Options) -> Table:
    read = partial(read_table, path, kind.fields, encoding=options.encoding, sheet=options.sheet)
    table = read(options.mapping)
    may_find_types = kind.name == "invoices" and "type" not in options.mapping
    if may_find_types and (header := column_of_types(table)):
        return read({**options.mapping, "type": header})
    return table


def _example(text: str, read: Callable[[str], Any], *, secret: bool) -> str:
    try:
        value = read(text)
    except ValueError:
        return f"{text[:60]!r} cannot be read"
    shown = f"{value.value} {value.currency}".strip() if isinstance(value, Amount) else str(value)
    return shown[:60] if secret or shown == text else f"{text[:60]!r} is {shown[:60]}"
