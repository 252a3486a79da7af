"""XLS, the binary format of Excel 97 to 2003."""

import io
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import xlrd
from xlrd.formatting import std_format_strings

from trunkline_common.tables.cells import number_cell
from trunkline_common.tables.number_formats import number_format
from trunkline_common.tables.workbooks.builtin_formats import BUILTIN_FORMATS
from trunkline_common.tables.workbooks.fonts import PLAIN, Font, Run
from trunkline_common.tables.workbooks.sheet import Merge, Sheet

_BOLD_WEIGHT = 600


def read_xls(path: Path, *, as_shown: bool) -> list[tuple[Sheet, bool]]:
    """Return each sheet, and whether it is visible."""
    try:
        book = xlrd.open_workbook(
            file_contents=path.read_bytes(),
            formatting_info=True,
            ragged_rows=True,
            on_demand=True,
            logfile=io.StringIO(),
            # Several ERPs write a container with faults that Excel ignores.
            ignore_workbook_corruption=True,
        )
        return [_sheet(book, number, as_shown) for number in range(book.nsheets)]
    except Exception as error:  # xlrd may raise any exception for a damaged file.
        reason = str(error) or type(error).__name__
        raise ValueError(f"it has a password, or is damaged ({reason}). Save it as XLSX") from None


def _sheet(book: xlrd.Book, number: int, as_shown: bool) -> tuple[Sheet, bool]:
    stored = book.sheet_by_index(number)
    book.unload_sheet(number)
    sheet = Sheet(stored.name)
    for row in range(stored.nrows):
        for column, cell in enumerate(stored.row(row)):
            text = _value(book, cell, as_shown)
            if as_shown:
                changes = stored.rich_text_runlist_map.get((row, column), [])
                sheet.put_shown(row + 1, column, _runs(book, cell, text, changes))
            else:
                sheet.put(row + 1, column, text)
    if as_shown:
        _mark_hidden(book, number, stored, sheet)
    for top, bottom, left, right in stored.merged_cells:
        sheet.merges.append(Merge(top + 1, left, bottom, right - 1))
    is_visible = not stored.visibility
    vars(stored).clear()  # It refers to itself, so its rows would wait for the garbage collector.
    return sheet, is_visible


def _mark_hidden(book: xlrd.Book, number: int, stored: xlrd.sheet.Sheet, sheet: Sheet) -> None:
    """A row or column in a group is only collapsed. xlrd cannot tell which rows a filter hides."""
    for column, info in stored.colinfo_map.items():
        if info.hidden and not info.outline_level:
            sheet.hidden_columns.add(column)
    if ("_filterdatabase", number) not in book.name_and_scope_map:
        for row, info in stored.rowinfo_map.items():
            if info.hidden and not info.outline_level:
                sheet.hidden_rows.add(row + 1)


def _runs(
    book: xlrd.Book, cell: xlrd.sheet.Cell, text: str, changes: Sequence[tuple[int, int]]
) -> list[Run]:
    """`changes` are the places in the text where another font begins, with that font's number."""
    style = cell.xf_index or 0
    first = book.xf_list[style].font_index if style < len(book.xf_list) else 0
    edges = pairwise([(0, first), *changes, (len(text), 0)])
    return [(text[start:end], _font(book, font)) for (start, font), (end, _) in edges]


def _font(book: xlrd.Book, number: int) -> Font:
    if number >= len(book.font_list):
        return PLAIN
    font = book.font_list[number]
    return Font(font.weight >= _BOLD_WEIGHT, bool(font.struck_out), font.escapement == 1)


def _value(book: xlrd.Book, cell: xlrd.sheet.Cell, as_shown: bool) -> str:
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(int(cell.value), "#VALUE!")
    if cell.ctype not in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return str(cell.value)
    key = book.xf_list[cell.xf_index or 0].format_key
    code = stored.format_str if (stored := book.format_map.get(key)) else None
    # Where the file gives no format of its own, xlrd has put in the American one.
    if not code or code == std_format_strings.get(key):
        code = BUILTIN_FORMATS.get(key, "")
    cell_format = number_format(code)
    return number_cell(
        float(cell.value), cell_format, as_shown=as_shown, from_1904=book.datemode == 1
    )
