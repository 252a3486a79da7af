"""Reading one file's rows as typed values."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from trunkline_common.tables import (
    Amounts,
    Dates,
    Row,
    UnreadableDate,
)
from trunkline_suppliers.importer import cells, units
from trunkline_suppliers.importer.amounts import AmountReader
from trunkline_suppliers.importer.columns import Column
from trunkline_suppliers.importer.invoice_lines import find_repeated_totals
from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.importer.options import BadRow, ColumnValues, ImportOptions, NotARecord
from trunkline_suppliers.importer.source_table import check_columns, open_table
from trunkline_suppliers.importer.statuses import InvoiceStatuses, is_cancelled
from trunkline_suppliers.importer.supplier_headings import SupplierHeadings
from trunkline_suppliers.importer.totals import TotalsDetector
from trunkline_suppliers.tables import DECIMAL_PLACES, document_key, fold

# A payment or delivery date at the turn of a year, this far from the row's own date, is an ERP's
# placeholder for an empty date.
PLACEHOLDER_YEARS = 5

_NO_EXPIRY = re.compile(
    r"长期(有效)?|永久(有效)?|never|permanent|indefinite|no expiry|.*\b9999\b.*"
)
_TRACKED_BY = {"invoices": "paid", "qualifications": "expires"}
_RECOMMENDED_FIELDS = {
    "contracts": ("amount",),
    "invoices": ("due", "paid"),
    "qualifications": ("expires",),
    "deliveries": ("amount",),
}


class RecordFile:
    """A file, read as one kind of record."""

    def __init__(self, path: Path, kind: RecordKind, options: ImportOptions) -> None:
        self.path, self.kind = path, kind
        self.table = table = open_table(path, kind, options)
        self._present = [column for column in kind.columns if column.field.name in table.columns]
        has_supplier_column = "supplier" in table.columns or "supplier_id" in table.columns
        self._headings = None
        if not has_supplier_column and kind.name != "suppliers":
            self._headings = SupplierHeadings(table)
        check_columns(path, table, kind, has_headings=bool(self._headings))
        self._dates = Dates(path, partial(self._iter_cells, "date"), options.date_order)
        self._amounts = Amounts(path, partial(self._iter_cells, "money"), options.decimal_mark)
        self.readers = {c.field.name: self._make_reader(c) for c in self._present}
        # Money is read separately, because it depends on the row's other cells.
        self._stored = [
            (c.field.name, c.stored_as, table.columns[c.field.name][0], self.readers[c.field.name])
            for c in self._present
            if c.cell_format not in ("money", "unit", "hint")
        ]
        self._empty: ColumnValues = dict.fromkeys(column.stored_as for column in kind.columns)
        if kind.name in _TRACKED_BY:
            self._empty["tracked"] = _TRACKED_BY[kind.name] in table.columns
        if kind.name == "approvals":
            self._empty["asked_by"] = None
        self._money: AmountReader | None = None
        self._statuses: InvoiceStatuses | None = None
        self._repeats: set[int] = set()
        if "amount" in table.columns:
            is_invoices = kind.name == "invoices"
            money = AmountReader(path, table, options, self._amounts, is_invoices=is_invoices)
            self._money = money
            if is_invoices:
                self._statuses = InvoiceStatuses(table, money.read_signed)
                self._repeats = find_repeated_totals(table, money.read_cell, self._read_paid_date)
        self._totals = TotalsDetector(table, kind, self._read_as_total)

    def read(self, row: Row) -> ColumnValues:
        """Rows must be passed in their order. Raises BadRow or NotARecord."""
        if self._totals.continues_name(row):
            raise BadRow("it may be the rest of the supplier's name above it; widen that column")
        if self._totals.is_total_or_note(row):
            raise NotARecord("a total or a note")
        try:
            return self._read_record(row)
        except BadRow:
            if self._totals.is_note(row):
                raise NotARecord("a total or a note") from None
            raise

    def _read_record(self, row: Row) -> ColumnValues:
        if row.overflows:
            raise BadRow("it has more cells than the header; look for a separator inside a cell")
        if row.continued:
            self._check_merged(row)
        values = self._empty.copy()
        if self._headings:
            _, values["supplier"], values["supplier_id"] = self._headings.above(row.line)
        if row.line in self._repeats:
            raise NotARecord("a further line of an invoice whose total is counted")
        for name, stored_as, position, read in self._stored:
            if text := row.cells[position].strip():
                try:
                    values[stored_as] = read(text)
                except UnreadableDate as error:
                    raise BadRow(f"{error}, which is not a date", name) from None
        if self._money and (amount := self._money.read_into(row, values)) is not None:
            self._totals.add((values["supplier"], values["supplier_id"]), amount)
        values["cancelled"] = "cancelled" in values and is_cancelled(row)
        if self._money and self._statuses:
            self._use_digital_number(row, values)
            self._statuses.apply(row, values, self._money.read_balance(row))
        for name in self.kind.not_empty:
            if values[name] is None and not values["cancelled"]:
                raise BadRow(f"{self.table.column_name(name)} is empty", name)
        self._set_day(values)
        if self.kind.name == "contracts":
            values["folded_number"] = fold(values["number"])
        if self.kind.name == "approvals":
            values["moment"] = self._dates.read(self.table.column_name("date"), row.get("date"))
        return values

    def remarks(self) -> Iterator[str]:
        """Notes for the user on how the file was read."""
        for part in filter(None, (self._money, self._statuses)):
            yield from (f"{self.path}: {remark}" for remark in part.remarks())
        if self.kind.name == "invoices" and "number" not in self.table.columns:
            yield (
                f"{self.path} has no column for number, so its invoices cannot be approved, and a "
                "corrected one would count twice. Name it with --map number=COLUMN."
            )
        if self._money and (count := self._money.rounded):
            yield f"{self.path}: {count:,} amounts were rounded to {DECIMAL_PLACES} decimal places."
        for name in _RECOMMENDED_FIELDS.get(self.kind.name, ()):
            if name not in self.table.columns:
                yield (
                    f"{self.path} has no column for {name}, so results that need it are "
                    f"unknown. Name it with --map {name}=COLUMN."
                )

    def _use_digital_number(self, row: Row, values: ColumnValues) -> None:
        """China's tax office gives a fully digital invoice's number in a column of its own."""
        if (digital := row.get("digital_number")) and not document_key(values["number"]):
            values["number"] = self.readers["number"](digital)

    def _read_as_total(self, row: Row) -> Decimal | None:
        return self._money.read_as_total(row) if self._money else None

    def _check_merged(self, row: Row) -> None:
        """An amount that is merged across rows must count once."""
        own = [name for name, *_ in self._stored if row.get(name) and not row.continues(name)]
        amounts = [name for name in ("amount", "debit", "credit") if row.get(name)]
        if any(not row.continues(name) for name in amounts):
            return
        if not own:
            raise NotARecord("part of the merged row above it")
        if amounts and self.kind.name != "deliveries":
            raise BadRow(
                f"{self.table.column_name('amount')} is merged with the row above, "
                f"but {self.table.column_name(own[0])} is not, so this row's share is unknown"
            )

    def _set_day(self, values: ColumnValues) -> None:
        """Set the date that places the row in a period, and clear placeholder dates."""
        dated_by = self.kind.dated_by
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

    def _read_paid_date(self, row: Row) -> date | None:
        with suppress(UnreadableDate):
            return self.readers["paid"](text) if (text := row.get("paid")) else None

    def _iter_cells(self, cell_format: str) -> Iterator[tuple[str, str]]:
        names = [column.field.name for column in self._present if column.cell_format == cell_format]
        if cell_format == "money" and "outstanding" in self.table.columns:
            names.append("outstanding")
        headers = [(name, self.table.column_name(name)) for name in names]
        return ((header, row.get(name)) for row in self.table for name, header in headers)

    def _make_reader(self, column: Column) -> Callable[[str], Any]:
        name, header = column.field.name, self.table.column_name(column.field.name)
        if name == "bank_account":
            return cells.read_account
        match column.cell_format:
            case "money":
                return partial(self._amounts.read, header)
            case "date":
                return lru_cache(maxsize=16_384)(partial(self._read_date, name, header))
            case "text" | "hint":
                return partial(cells.read_text, name, header)
            case "unit":
                return lambda text: units.read_currency(header, text).currency
            case "count":
                return partial(cells.read_count, name, header)
            case keywords:
                return partial(cells.read_word, name, header, keywords)

    def _read_date(self, name: str, header: str, text: str) -> date | None:
        if name in ("expires", "end") and _NO_EXPIRY.fullmatch(text.lower()):
            return None
        moment = self._dates.read(header, text)
        return moment.date() if moment else None
