"""One file's rows as typed values."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from trunkline_common.errors import UsageError
from trunkline_common.tables import (
    Amount,
    Amounts,
    DateOrder,
    Dates,
    DecimalMark,
    Row,
    UnreadableAmount,
    UnreadableDate,
    plain_name,
    read_table,
)
from trunkline_common.tables.money import one_currency, read_unit
from trunkline_suppliers.importing.kinds import Column, Kind
from trunkline_suppliers.tables import MAX_AMOUNT, PLACES, fold

MAX_TEXT_CHARS = 10_000

Values = dict[str, Any]

_TOTAL = re.compile(r"((grand |sub-? ?)?totals?|sum|[合总小] ?计)[:：]?", re.IGNORECASE)
_FOREVER = re.compile(r"长期(有效)?|永久(有效)?|never|permanent|indefinite|no expiry|.*\b9999\b.*")
_CREDIT = re.compile(r"credit|refund|红字|红冲|贷项|退款", re.IGNORECASE)
_HEADER_UNIT = re.compile(r"[(（\[ _]([^()（）\[\] _]+)[)）\]]?$")
_TRACKED_BY = {"invoices": "paid", "qualifications": "expires"}


@dataclass(frozen=True, slots=True)
class Options:
    mapping: Mapping[str, str] = field(default_factory=dict[str, str])
    tenant: str = ""
    currency: str = ""
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    replace: bool = False
    dry_run: bool = False


class BadRow(ValueError):
    def __init__(self, why: str, field: str | None = None) -> None:
        super().__init__(why)
        self.field = field


class Sheet:
    """A file, read as one kind."""

    def __init__(self, path: Path, kind: Kind, options: Options) -> None:
        self.path, self._kind, self._options = path, kind, options
        self.table = table = read_table(
            path, kind.fields, options.mapping, encoding=options.encoding, sheet=options.sheet
        )
        self._present = [column for column in kind.columns if column.field.name in table.columns]
        self._check_columns()
        self._dates = Dates(path, partial(self._cells, "date"), options.date_order)
        self._amounts = Amounts(path, partial(self._cells, "money"), options.decimal_mark)
        self._readers = [
            (c.field.name, c.stored_as, table.columns[c.field.name][0], self._reader(c))
            for c in self._present
        ]
        self._empty: Values = dict.fromkeys(column.stored_as for column in kind.columns)
        if kind.name in _TRACKED_BY:
            self._empty["tracked"] = _TRACKED_BY[kind.name] in table.columns
        unit = _HEADER_UNIT.search(table.column_name("amount"))
        self._scale, self._currency = (unit and _header_unit(unit[1])) or (1, "")
        self.rounded = 0

    def read(self, row: Row) -> Values:
        if row.overflows:
            raise BadRow("it has more cells than the header; look for a separator inside a cell")
        values = self._empty.copy()
        for name, stored_as, place, read in self._readers:
            if text := row.cells[place].strip():
                try:
                    values[stored_as] = read(text)
                except UnreadableDate as error:
                    raise BadRow(f"{error}, which is not a date", name) from None
                except UnreadableAmount as error:
                    raise BadRow(f"{error}, which is not an amount", name) from None
        for name in self._kind.filled:
            if values[name] is None:
                raise BadRow(f"{self.table.column_name(name)} is empty", name)
        values["day"] = next(filter(None, map(values.get, self._kind.dated_by or ["date"])), None)
        if self._kind.dated_by and not values["day"]:
            first = next(name for name in self._kind.dated_by if name in self.table.columns)
            raise BadRow(f"{self.table.column_name(first)} is empty", first)
        if "amount" in values:
            self._settle_money(values)
        if self._kind.name == "contracts":
            values["folded_number"] = fold(values["number"])
        return values

    def is_footer(self, row: Row) -> bool:
        """A line of totals, or a note below the rows."""
        cells = [text for cell in row.cells if (text := cell.strip())]
        if len(cells) == 1 and self._kind.name != "suppliers":
            return True
        # A supplier may be called Total. A line of totals has nothing else but numbers.
        worded = [c.field.name for c in self._present if c.form not in ("money", "currency")]
        texts = [text for name in worded if (text := row.get(name)) and text != cells[0]]
        return bool(_TOTAL.fullmatch(cells[0])) and not texts

    def describe(self) -> Iterator[str]:
        """How each column is read, with its first value."""
        yield f"{self.path}" + (f", sheet {self.table.sheet}:" if self.table.sheet else ":")
        for name, _, place, read in self._readers:
            text = next((text for row in self.table if (text := row.cells[place].strip())), "")
            shown = _example(text, read, secret=name == "bank_account") if text else "always empty"
            yield f"  {name} <- {self.table.header[place]}: {shown}"
        used = {place for _, _, place, _ in self._readers}
        if absent := [f.name for f in self._kind.fields if f.name not in self.table.columns]:
            yield f"  No column for: {', '.join(absent)}"
        if unused := [name for at, name in enumerate(self.table.header) if name and at not in used]:
            yield f"  Not read: {', '.join(unused)}"

    def _check_columns(self) -> None:
        columns = self.table.columns
        named = self._kind.name in ("suppliers", "approvals")
        suppliers = ("supplier", "supplier_id", *["contract"] * (self._kind.name == "breaches"))
        for choices in (() if named else suppliers, self._kind.dated_by):
            if choices and columns.keys().isdisjoint(choices):
                raise UsageError(
                    f"{self.path} has no column for {choices[0]}. Name it with --map "
                    f"{choices[0]}=COLUMN. Its columns are: {', '.join(self.table.header[:60])}."
                )
        for name, places in columns.items():
            if len(places) > 1:
                raise UsageError(
                    f"{self.path}: {len(places)} columns are called "
                    f"{self.table.column_name(name)!r}. Rename all but the one that holds {name}."
                )

    def _cells(self, form: str) -> Iterator[tuple[str, str]]:
        names = [column.field.name for column in self._present if column.form == form]
        headers = [(name, self.table.column_name(name)) for name in names]
        return ((header, row.get(name)) for row in self.table for name, header in headers)

    def _reader(self, column: Column) -> Callable[[str], Any]:
        name, header = column.field.name, self.table.column_name(column.field.name)
        if column.form == "money":
            return partial(self._amounts.read, header)
        if column.form == "date":
            return lru_cache(maxsize=16_384)(partial(self._date, name, header))
        if column.form == "text":
            return _masked if name == "bank_account" else partial(_text, name, header)
        if column.form == "currency":
            return partial(_currency, header)
        if column.form == "count":
            return partial(_count, name, header)
        return partial(_word, name, header, column.form)

    def _date(self, name: str, header: str, text: str) -> date | None:
        if name in ("expires", "end") and _FOREVER.fullmatch(text.lower()):
            return None
        moment = self._dates.read(header, text)
        return moment and moment.date()

    def _settle_money(self, values: Values) -> None:
        amount: Amount | None = values["amount"]
        currency: str = values["currency"] or self._currency
        if amount is not None:
            value = amount.value * self._scale
            if abs(value) >= MAX_AMOUNT:
                raise BadRow(f"an amount must be below {MAX_AMOUNT:,}", "amount")
            if (agreed := one_currency(currency, amount.currency)) is None:
                raise BadRow(f"its amount is in {amount.currency}, unlike its currency", "currency")
            currency = agreed
            if values.get("type") and _CREDIT.search(values["type"]):
                value = -abs(value)
            # Adding zero turns -0 into 0.
            values["amount"] = round(value, PLACES) + 0
            self.rounded += values["amount"] != value
        if self._options.currency:
            currency = one_currency(currency, self._options.currency) or currency
        values["currency"] = currency or None


def _header_unit(text: str) -> tuple[int, str] | None:
    """In "Amount ALL" or "Line top", a word only looks like a currency if it is in capitals."""
    return read_unit(text) if text == text.upper() or text.lower() in ("usd", "eur") else None


def _example(text: str, read: Callable[[str], Any], *, secret: bool) -> str:
    try:
        value = read(text)
    except ValueError:
        return f"{text[:60]!r} cannot be read"
    shown = f"{value.value} {value.currency}".strip() if isinstance(value, Amount) else str(value)
    return shown[:60] if secret or shown == text else f"{text[:60]!r} is {shown[:60]}"


def _text(name: str, header: str, text: str) -> str:
    if len(text) > MAX_TEXT_CHARS or "\0" in text:
        raise BadRow(f"{header} must be text of at most {MAX_TEXT_CHARS:,} characters", name)
    return text


def _masked(text: str) -> str:
    """The rest of an account number is never stored."""
    characters = re.sub(r"\W", "", text)
    return "****" + (characters[-4:] if len(characters) >= 8 else "")


def _currency(header: str, text: str) -> str:
    if (unit := read_unit(text[:60])) is None or unit[0] != 1:
        raise BadRow(f"{header} is {text[:60]!r}, which is not a currency", "currency")
    return unit[1]


def _count(name: str, header: str, text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,6})([.,]0{1,2})?", text)):
        raise BadRow(f"{header} is {text[:60]!r}, which is not a count", name)
    return int(found[1])


def _word(name: str, header: str, words: Mapping[str, object], text: str) -> object:
    if (meaning := words.get(plain_name(text))) is None:
        known = ", ".join({words[word]: word for word in reversed(list(words))}.values())
        raise BadRow(f"{header} is {text[:60]!r}, not a word such as {known}", name)
    return meaning
