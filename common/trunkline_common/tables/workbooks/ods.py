"""ODS, in which each cell holds both its value and the text that it shows."""

import re
from collections.abc import Iterator, Mapping
from zipfile import ZipFile

from trunkline_common.tables.cells import Number
from trunkline_common.tables.number_formats import number_format, to_decimal
from trunkline_common.tables.workbooks.fonts import PLAIN, Font, Run
from trunkline_common.tables.workbooks.sheet import (
    LAST_COLUMN,
    MAX_CELLS,
    Merge,
    Sheet,
    TooManyCells,
)
from trunkline_common.xml_elements import Element, attribute, iter_elements, local_name

_MAX_SPACES = 1000
_RAISED = re.compile("super|[1-9]")
_DIGITS = re.compile(r"\d([\d.,'\s]*\d)?")


class _Styles:
    """The fonts of a workbook's styles, and the styles of one sheet's columns."""

    def __init__(self) -> None:
        self.fonts: dict[str, Font] = {}
        self.columns: list[str] = []

    def cell_font(self, cell: Element, column: int) -> Font:
        default = self.columns[column] if column < len(self.columns) else ""
        return self.fonts.get(attribute(cell, "style-name") or default, PLAIN)


def read_ods(archive: ZipFile, *, as_shown: bool) -> Iterator[tuple[Sheet, bool]]:
    """Yield each sheet, and whether it is visible."""
    hidden_styles: set[str] = set()
    sheet, row, styles = Sheet(""), 1, _Styles()
    with archive.open("content.xml") as stream:
        for element in iter_elements(stream, "style", "table-column", "table-row", "table"):
            if (name := local_name(element)) == "table-row":
                repeats = _count(element, "number-rows-repeated")
                _read_row(sheet, element, range(row, row + repeats), styles if as_shown else None)
                row += repeats
            elif name == "table":
                sheet.name = attribute(element, "name")
                yield sheet, attribute(element, "style-name") not in hidden_styles
                sheet, row, styles.columns = Sheet(""), 1, []
            elif name == "table-column":
                if as_shown:
                    _read_column(sheet, element, styles)
            elif any(attribute(child, "display") == "false" for child in element):
                hidden_styles.add(attribute(element, "name"))
            elif (properties := element.find("{*}text-properties")) is not None:
                styles.fonts[attribute(element, "name")] = _font(properties)


def _read_column(sheet: Sheet, element: Element, styles: _Styles) -> None:
    first = len(styles.columns)
    repeats = min(_count(element, "number-columns-repeated"), LAST_COLUMN + 1 - first)
    styles.columns += [attribute(element, "default-cell-style-name")] * repeats
    if _is_hidden(element):
        sheet.hide_columns(first, first + repeats - 1)


def _read_row(sheet: Sheet, element: Element, rows: range, styles: _Styles | None) -> None:
    """With `styles`, the row is read as it is shown."""
    column, is_hidden = 0, styles is not None and _is_hidden(element)
    for cell in element:
        repeats = _count(cell, "number-columns-repeated")
        if local_name(cell) == "table-cell" and (text := _value(cell, styles is not None)).strip():
            if len(rows) * repeats > MAX_CELLS:
                raise TooManyCells
            if is_hidden:
                sheet.hidden_rows.update(rows)
            for row in rows:
                for place in range(column, column + repeats):
                    if styles:
                        font = styles.cell_font(cell, place)
                        runs = _cell_runs(cell, font, styles.fonts) or [(text, font)]
                        sheet.put_shown(row, place, runs)
                    else:
                        sheet.put(row, place, text)
            down, across = (_count(cell, f"number-{way}-spanned") for way in ("rows", "columns"))
            if down > 1 or across > 1:
                sheet.merges.append(Merge(rows[0], column, rows[0] + down - 1, column + across - 1))
        column += repeats


def _is_hidden(element: Element) -> bool:
    """Whether a row or column is hidden, other than by a filter or a collapsed group."""
    groups = element.iterancestors("{*}table-row-group", "{*}table-column-group")
    is_in_collapsed_group = any(attribute(group, "display") == "false" for group in groups)
    return attribute(element, "visibility") == "collapse" and not is_in_collapsed_group


def _font(properties: Element) -> Font:
    is_struck = attribute(properties, "text-line-through-style") not in ("", "none")
    is_raised = bool(_RAISED.match(attribute(properties, "text-position")))
    return Font(attribute(properties, "font-weight") == "bold", is_struck, is_raised)


def _value(cell: Element, as_shown: bool) -> str:
    shown = "".join(text for text, _ in _cell_runs(cell, PLAIN, {}))
    if as_shown and shown:
        return shown
    if number := attribute(cell, "value"):
        if shown.isdecimal() and shown.lstrip("0") == number:  # A code that is padded with zeros.
            return shown
        return _number(float(number), shown, attribute(cell, "currency"))
    return attribute(cell, "date-value").removesuffix("T00:00:00") or shown


def _number(value: float, shown: str, currency: str) -> Number:
    """Derive the format from the shown text, which has the same words and the same scaling."""
    digits = found[0] if (found := _DIGITS.search(shown)) else ""
    whole = re.sub(r"\D", "", re.sub(r"[.,]\d*$", "", digits))
    readings = (float(each or 0) for each in (whole, re.sub(r"\D", "", digits)))
    is_scaled = digits and "E" not in shown and all(abs(each - abs(value)) > 1 for each in readings)
    words = currency or shown.replace(digits, "").replace('"', "")
    code = "0," if is_scaled else f'General"{words}"'
    return Number(to_decimal(value), number_format(code).sections[0])


def _cell_runs(cell: Element, font: Font, fonts: Mapping[str, Font]) -> list[Run]:
    runs: list[Run] = []
    for at, paragraph in enumerate(cell.iterchildren("{*}p", "{*}h")):
        if at:
            runs.append(("\n", font))
        runs += (run for run in _runs(paragraph, font, fonts) if run[0])
    return runs


def _runs(element: Element, font: Font, fonts: Mapping[str, Font]) -> Iterator[Run]:
    name = local_name(element)
    if name == "s":
        yield " " * min(_count(element, "c"), _MAX_SPACES), font
    elif name in ("tab", "line-break"):
        yield "\t" if name == "tab" else "\n", font
    else:
        if name == "span":
            font = fonts.get(attribute(element, "style-name"), font)
        yield element.text or "", font
        for child in element:
            yield from _runs(child, font, fonts)
            yield child.tail or "", font


def _count(element: Element, name: str) -> int:
    return max(1, int(attribute(element, name) or 1))
