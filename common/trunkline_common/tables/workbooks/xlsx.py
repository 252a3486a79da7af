"""XLSX, read row by row.

The libraries do not fit: calamine allocates every cell up to the farthest and hides number formats,
and openpyxl refuses the faulty styles that ERPs write, and Strict Open XML.
"""

import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from zipfile import ZipFile

from trunkline_common.office_package import OfficePackage
from trunkline_common.tables.cells import number_cell
from trunkline_common.tables.number_formats import NumberFormat, number_format
from trunkline_common.tables.workbooks.builtin_formats import BUILTIN_FORMATS
from trunkline_common.tables.workbooks.fonts import PLAIN, Font, Run
from trunkline_common.tables.workbooks.sheet import Merge, Sheet
from trunkline_common.xml_elements import Element, attribute, iter_elements, local_name

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_REFERENCE = re.compile(r"([A-Za-z]{1,3})\$?(\d+)")
_TRUE = ("1", "true")

_StringRun = tuple[str, Font | None]
"""A piece of a string, with its font if that differs from the cell's."""


class XlsxBook:
    """An open XLSX workbook."""

    def __init__(self, archive: ZipFile, *, as_shown: bool) -> None:
        self._package, self._as_shown = OfficePackage(archive), as_shown
        self._from_1904 = False
        self._sheet_parts: dict[str, str] = {}
        self.is_visible: dict[str, bool] = {}
        main = next(iter(self._related("", "officeDocument")), "")
        if not main.endswith(".xml"):
            raise ValueError("save it as XLSX, XLS, ODS or CSV")
        links = self._package.relationships(main)
        self._read_workbook(main, {link.id: link.target for link in links})
        parts = {link.kind: link.target for link in links}
        self._strings: list[str] = []
        self._rich_strings: dict[int, list[_StringRun]] = {}
        self._read_strings(parts.get("sharedStrings"))
        self._formats = self._read_formats(parts.get("styles"))
        self._fonts = self._read_fonts(parts.get("styles")) if as_shown else {}

    def read_sheet(self, name: str) -> Sheet:
        sheet, row, part = Sheet(name), 0, self._sheet_parts[name]
        with self._open(part) as stream:
            for element in iter_elements(stream, "row", "mergeCell", "col"):
                if (tag := local_name(element)) == "mergeCell":
                    sheet.merges += _ranges(element.get("ref", ""))
                elif tag == "row":
                    row = int(element.get("r") or row + 1)
                    self._read_row(sheet, row, element)
                elif self._as_shown and _is_hidden(element, "width"):
                    first = int(element.get("min") or 0)
                    sheet.hide_columns(first - 1, int(element.get("max") or first) - 1)
        if sheet.hidden_rows:
            for rows in self._filtered_rows(part):
                sheet.hidden_rows = {each for each in sheet.hidden_rows if each not in rows}
        return sheet

    def _read_row(self, sheet: Sheet, row: int, element: Element) -> None:
        if self._as_shown and _is_hidden(element, "ht"):
            sheet.hidden_rows.add(row)
        column = -1
        for cell in element:
            letters = (cell.get("r") or "").rstrip("0123456789")
            column = _column(letters) if letters else column + 1
            if len(cell) and self._as_shown:
                sheet.put_shown(row, column, self._runs(cell))
            elif len(cell):
                sheet.put(row, column, self._value(cell))

    def _filtered_rows(self, part: str) -> list[range]:
        """The rows under a filter that is in use. The file does not say which of them it hides."""
        tables = self._related(part, "table")
        found: list[range] = []
        is_filtered = False
        for each in (part, *tables):
            # "row" is requested only so that each row is freed.
            for element in self._elements(each, "sheetPr", "autoFilter", "row"):
                if element.get("filterMode") in _TRUE:
                    is_filtered = True
                if element.find("{*}filterColumn/*") is not None:
                    areas = _ranges(element.get("ref", ""))
                    found += (range(area.top, area.bottom + 1) for area in areas)
        # An advanced filter names no range here.
        return [range(sys.maxsize)] if is_filtered and not found else found

    def _runs(self, cell: Element) -> list[Run]:
        cell_font = self._fonts.get(cell.get("s", "0"), PLAIN)
        runs: list[_StringRun] = []
        if (kind := cell.get("t")) == "inlineStr":
            runs = [run for item in cell.iterchildren("{*}is") for run in _string_runs(item)]
        elif kind == "s" and self._rich_strings and (index := cell.findtext("{*}v")):
            runs = self._rich_strings.get(int(index), [])
        if not runs:
            return [(self._value(cell), cell_font)]
        return [(text, font or cell_font) for text, font in runs]

    def _value(self, cell: Element) -> str:
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return "".join(map(_text, cell.iterchildren("{*}is")))
        stored = cell[-1] if cell[-1].tag.endswith("v") else cell.find("{*}v")
        if stored is None or not (text := stored.text):
            return ""
        if kind == "s":
            return self._strings[int(text)]
        if kind == "b":
            return "TRUE" if text.lower() in _TRUE else "FALSE"
        try:
            number = float(text) if kind == "n" else None
        except ValueError:  # Some ERPs leave out the type of a text cell.
            number = None
        if number is None:
            return _unescape(text)
        cell_format = self._formats.get(cell.get("s", "0")) or number_format("")
        return number_cell(number, cell_format, as_shown=self._as_shown, from_1904=self._from_1904)

    def _read_workbook(self, main: str, parts: dict[str, str]) -> None:
        for element in self._elements(main, "workbookPr", "sheet"):
            if local_name(element) == "workbookPr":
                if element.get("date1904") in _TRUE:
                    self._from_1904 = True
            elif part := parts.get(attribute(element, "id")):
                name = element.get("name", "")
                self._sheet_parts[name] = part
                self.is_visible[name] = element.get("state", "visible") == "visible"

    def _read_strings(self, part: str | None) -> None:
        for index, item in enumerate(self._elements(part, "si")):
            self._strings.append(_text(item))
            if self._as_shown and item.find("{*}r") is not None:
                self._rich_strings[index] = _string_runs(item)

    def _read_fonts(self, part: str | None) -> dict[str, Font]:
        """The font of each cell style, by the style's number."""
        fonts, styles = dict[str, Font](), list[str]()
        for group in self._elements(part, "fonts", "cellXfs"):
            fonts |= {str(at): _font(each) for at, each in enumerate(group.iterchildren("{*}font"))}
            styles += [each.get("fontId", "0") for each in group.iterchildren("{*}xf")]
        return {str(style): fonts.get(key, PLAIN) for style, key in enumerate(styles)}

    def _read_formats(self, part: str | None) -> dict[str, NumberFormat]:
        """The number format of each cell style, by the style's number."""
        codes, styles = dict(BUILTIN_FORMATS), list[int]()
        for group in self._elements(part, "numFmts", "cellXfs"):
            for each in group.iterchildren("{*}numFmt"):
                codes[int(each.get("numFmtId") or 0)] = each.get("formatCode", "")
            styles += [int(each.get("numFmtId") or 0) for each in group.iterchildren("{*}xf")]
        return {str(style): number_format(codes.get(key, "")) for style, key in enumerate(styles)}

    def _related(self, part: str, kind: str) -> list[str]:
        return [link.target for link in self._package.relationships(part) if link.kind == kind]

    def _elements(self, part: str | None, *names: str) -> Iterator[Element]:
        if part and self._package.has_part(part):
            with self._open(part) as stream:
                yield from iter_elements(stream, *names)

    def _open(self, part: str) -> IO[bytes]:
        if not self._package.has_part(part):
            raise ValueError(f"its part {part} is missing")
        return self._package.open(part)


def _text(item: Element) -> str:
    """Join a string's runs, without the phonetic readings that Japanese Excel adds."""
    runs = (item, *item.iterchildren("{*}r"))
    return _unescape("".join(t.text or "" for run in runs for t in run.iterchildren("{*}t")))


def _string_runs(item: Element) -> list[_StringRun]:
    runs: list[_StringRun] = []
    for run in (item, *item.iterchildren("{*}r")):
        properties = run.find("{*}rPr")
        text = _unescape(run.findtext("{*}t") or "")
        runs.append((text, None if properties is None else _font(properties)))
    return runs


def _font(element: Element) -> Font:
    values = {local_name(each): each.get("val", "1") for each in element}
    is_raised = values.get("vertAlign") == "superscript"
    return Font(values.get("b") in _TRUE, values.get("strike") in _TRUE, is_raised)


def _is_hidden(element: Element, size: str) -> bool:
    """Whether a row or column is hidden, other than by a collapsed group."""
    is_invisible = element.get("hidden") in _TRUE or element.get(size) == "0"
    return is_invisible and element.get("outlineLevel", "0") == "0"


def _unescape(text: str) -> str:
    if "_x" not in text:
        return text
    halves = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(f"{letters[:20]!r} is not a column")
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _ranges(reference: str) -> list[Merge]:
    match _REFERENCE.findall(reference):
        case [(left, top), (right, bottom)]:
            return [Merge(int(top), _column(left), int(bottom), _column(right))]
        case _:
            return []
