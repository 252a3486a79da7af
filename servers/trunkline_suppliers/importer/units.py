"""The unit of a file's amounts, wherever the file states it."""

import re
from collections.abc import Iterator
from pathlib import Path

from trunkline_common.errors import UsageError
from trunkline_common.tables import Row, Table, Unit
from trunkline_common.tables.headers import filled_cells
from trunkline_common.tables.unit_notes import has_unclear_unit, units_in_note
from trunkline_common.tables.units import merge_units, read_unit, split_unit
from trunkline_suppliers.cell_words import DASHES
from trunkline_suppliers.importer.options import BadRow, ImportOptions

_DIGIT = re.compile(r"\d")
_QUANTITY = re.compile("数量|數量|quantity|qty", re.IGNORECASE)
_IN_ONES = re.compile(r"(?<!数量)[单單]位[:：为是\s]*(人民[币幣])?元")
_STATES_UNIT = re.compile(r"[单單]位|计|\b(in|units?)\b|^\W*\w+\W*$", re.IGNORECASE)
_LOCAL = re.compile(r"local|\bloc\W+cur|\blcy?\b|dmbtr|hauswähr|本位币|本币", re.IGNORECASE)


class AmountUnit:
    """The unit of each row's amount. The row comes first, then the header, then title and notes."""

    def __init__(self, path: Path, table: Table, options: ImportOptions) -> None:
        self._path, self._table = path, table
        header = table.column_name("amount")
        in_header = self._read_header_unit(header, is_overruled=bool(options.unit))
        # Beside a converted amount, the Currency column holds the original currency. 元 does not
        # show a conversion: 金额（万元） is also written above amounts in other currencies.
        is_currency_mapped = "currency" in options.mapping
        names_currency = bool(in_header and in_header.currency and not re.search("[元$¥]", header))
        self._converted = names_currency and not is_currency_mapped
        is_local = bool(_LOCAL.search(header)) and not is_currency_mapped
        self._currency_field = "local_currency" if is_local else "currency"
        self._has_no_quantities = not any(map(_QUANTITY.search, table.header))
        self.source = "--unit" if options.unit else f"the header {header!r}"
        self.unit = options.unit or in_header or Unit()
        if options.unit and in_header:
            self.unit = Unit(options.unit.scale, options.unit.currency or in_header.currency)
        # "Amount (元)" says that it is in ones. "Amount (EUR)" may still be in thousands.
        if not options.unit and self.unit.scale == 1 and "元" not in header:
            self._apply_notes()

    def for_row(self, row: Row) -> Unit:
        scale, currency = self.unit
        # A column with this header may also hold units of measure, such as BOX or 万件.
        unit = read_unit(text) if (text := row.get("unit")) else None
        if (
            unit
            and (unit.scale > 1 or not text.isascii())
            and (unit.currency or self._has_no_quantities)
        ):
            scale, currency = unit.scale, unit.currency or currency
        if text := row.get(self._currency_field):
            header = self._table.column_name(self._currency_field)
            unit = read_currency(header, text)
            scale = unit.scale if unit.scale > 1 else scale
            currency = currency if self._converted else unit.currency or currency
        return Unit(scale, currency)

    def _read_header_unit(self, header: str, *, is_overruled: bool) -> Unit | None:
        """In a header of several rows, any row may give the scale."""
        parts = (header, *reversed(self._table.headings[self._table.columns["amount"][0]]))
        units = [unit for part in parts if (unit := split_unit(part)[1])]
        if scaled := [unit for unit in units if unit.scale > 1]:
            return Unit(scaled[0].scale, scaled[0].currency or units[0].currency)
        states_scale = any(unit.scale > 1 for unit in units_in_note(header))
        if not is_overruled and (states_scale or has_unclear_unit(header)):
            raise self._unit_error(f"may state a unit in the header {header[:100]!r}")
        return units[0] if units else None

    def _apply_notes(self) -> None:
        stated: dict[Unit, str] = {}
        ones: list[str] = []
        for where, note, is_above in self._read_notes():
            units = list(units_in_note(note))
            scaled = any(unit.scale > 1 for unit in units)
            # A footnote may well give the unit of something else.
            may_be_unrelated = scaled and not is_above and not _STATES_UNIT.search(note)
            if may_be_unrelated or has_unclear_unit(note):
                raise self._unit_error(f"may state a unit in {where}: {note[:100]!r}")
            stated |= dict.fromkeys(units, where)
            if _IN_ONES.search(note):
                ones.append(f"{where}: 元")
        if self.unit.currency or self._currency_field in self._table.columns:
            # Then a note's currency adds nothing, and a list may have a block for each.
            stated = {unit: where for unit, where in stated.items() if unit.scale > 1}
        if (unit := merge_units(list(stated))) is None or (ones and unit.scale > 1):
            each = [f"{where}: {format_unit(unit)}" for unit, where in stated.items()]
            listed = "; ".join(each[:5] if len(each) > 1 else each + ones[:1])
            raise self._unit_error(f"states several units for its amounts ({listed})")
        if stated:
            self.unit = Unit(unit.scale, self.unit.currency or unit.currency)
            self.source = stated[max(stated)]

    def _unit_error(self, why: str) -> UsageError:
        return UsageError(
            f"{self._path} {why}. Name the unit of all rows, as in --unit 万元, --unit EUR or "
            "--unit 1. If rows differ in unit, import each part separately."
        )

    def _read_notes(self) -> Iterator[tuple[str, str, bool]]:
        """Each title or note: where it stands, its text, and whether that is above the header."""
        table = self._table
        yield "the sheet's name", table.sheet or "", True
        for line, cells in table.above:
            yield f"line {line}", ": ".join(filled_cells(cells)), True
        position = table.columns["amount"][0]
        for row in table:
            if not _DIGIT.search(row.cells[position]):
                count = len(texts := filled_cells(row.cells))
                if count == 1 or (count <= 3 and re.search("单位|[:：]", "".join(row.cells))):
                    yield f"line {row.line}", ": ".join(texts), False


def read_currency(header: str, text: str) -> Unit:
    if text in DASHES:
        return Unit()
    # An ERP may give the name with the code, as in "EUR - Euro" or "人民币(CNY)".
    units = [read_unit(part) for part in re.split(r" - |[()（）]", text[:60]) if part.strip()]
    if (unit := merge_units([unit for unit in units if unit])) and unit.currency:
        return unit
    raise BadRow(f"{header} is {text[:60]!r}, which is not a currency", "currency")


def format_unit(unit: Unit) -> str:
    return f"{unit.scale:,} {unit.currency}".strip()
