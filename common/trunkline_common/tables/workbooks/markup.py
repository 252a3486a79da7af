"""What ERPs and trackers write under "Export to Excel": an HTML page, or Excel 2003's XML."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lxml import etree

from trunkline_common.tables.cells import number_cell
from trunkline_common.tables.number_formats import number_format
from trunkline_common.tables.workbooks.sheet import Merge, Sheet
from trunkline_common.text import open_text
from trunkline_common.web_pages import detect_page_encoding, pages_in_archive, parse_html
from trunkline_common.xml_elements import Element, attribute, iter_elements, local_name

# HTML's own limit.
_MAX_COLUMN_SPAN = 1000
# Marks a line break in the displayed page. A newline in the source is only white space.
_BREAK = "\u2028"


def read_xml_2003(path: Path, *, as_shown: bool) -> Iterator[tuple[Sheet, bool]]:
    """Yield each sheet, and whether it is visible."""
    sheet, row, is_visible = Sheet(""), 0, True
    codes: dict[str, str] = {}

    def format_number(text: str, style: str) -> str:
        return number_cell(float(text), number_format(codes.get(style, "")), as_shown=as_shown)

    with path.open("rb") as stream:
        for element in iter_elements(stream, "Style", "Row", "Visible", "Worksheet"):
            if (name := local_name(element)) == "Style":
                for each in element.iterchildren("{*}NumberFormat"):
                    codes[attribute(element, "ID")] = _format_code(attribute(each, "Format"))
            elif name == "Visible":
                is_visible = element.text == "SheetVisible"
            elif name == "Worksheet":
                sheet.name = attribute(element, "Name")
                yield sheet, is_visible
                sheet, row, is_visible = Sheet(""), 0, True
            else:
                row = int(attribute(element, "Index") or row + 1)
                _read_xml_row(sheet, row, element, format_number)
                row += int(attribute(element, "Span") or 0)


def _format_code(stored: str) -> str:
    """A format may also be stored by its name, such as "Short Date" or "Currency"."""
    if re.fullmatch(r"[A-Z][a-z]+([ /][A-Z][a-z]+)*", stored):
        return "0.00%" if stored == "Percent" else ""
    return stored


def _read_xml_row(
    sheet: Sheet, row: int, element: Element, format_number: Callable[[str, str], str]
) -> None:
    column = 0
    for cell in element.iterchildren("{*}Cell"):
        column = max(column, int(attribute(cell, "Index") or 0) - 1)
        for data in cell.iterchildren("{*}Data"):
            text = _text(data)
            if text and attribute(data, "Type") == "Number":
                text = format_number(text, attribute(cell, "StyleID"))
            sheet.put(row, column, text)
        down, across = (max(0, int(attribute(cell, f"Merge{w}") or 0)) for w in ("Down", "Across"))
        if down or across:
            sheet.merges.append(Merge(row, column, row + down, column + across))
        column += across + 1


def read_html(path: Path, encoding: str | None) -> Sheet:
    with open_text(path, encoding or detect_page_encoding(path.read_bytes())) as stream:
        return _read_page(stream.read())


def read_mhtml(path: Path, encoding: str | None) -> Sheet:
    pages = (
        body.decode(encoding or detect_page_encoding(body, charset) or "utf-8")
        for body, charset in pages_in_archive(path.read_bytes())
    )
    return _read_page("".join(page.removeprefix("\ufeff") for page in pages))


def _read_page(html: str) -> Sheet:
    """Read all tables as one sheet. Headings are kept, since a title is often outside a table."""
    root = parse_html(html.encode(errors="replace"), "utf-8")
    etree.strip_elements(root, "script", "style", "xml", with_tail=False)
    for element in root.iter("br", "p", "div", "li"):
        element.tail = _BREAK + (element.tail or "")
    sheet, row = Sheet(""), 0
    spanned_until_row: dict[int, int] = {}
    for element in root.iter("tr", "caption", "p", "h1", "h2", "h3"):
        if element.tag == "tr" and not _is_layout(element) and not _is_nested_row(element):
            row += 1
            _read_html_row(sheet, row, element, spanned_until_row)
        elif element.tag != "tr" and next(element.iterancestors("td", "th"), None) is None:
            row += 1
            sheet.put(row, 0, _html_text(element))
    return sheet


def _is_layout(row: Element) -> bool:
    """Whether the row only contains another table, for layout."""
    return len(row) < 3 and row.find(".//table") is not None


def _is_nested_row(row: Element) -> bool:
    """Whether the row is in a table inside a data cell. Its text belongs to that cell."""
    return any(len(outer) >= 3 for outer in row.iterancestors("tr"))


def _read_html_row(
    sheet: Sheet, row: int, element: Element, spanned_until_row: dict[int, int]
) -> None:
    column = 0
    for cell in element.iterchildren("td", "th"):
        while spanned_until_row.get(column, 0) >= row:
            column += 1
        down, across = _span(cell, "rowspan"), min(_span(cell, "colspan"), _MAX_COLUMN_SPAN)
        sheet.put(row, column, _html_text(cell))
        if down > 1 or across > 1:
            sheet.merges.append(Merge(row, column, row + down - 1, column + across - 1))
        if down > 1:
            spanned_until_row.update(dict.fromkeys(range(column, column + across), row + down - 1))
        column += across


def _span(cell: Element, name: str) -> int:
    text = (cell.get(name) or "").strip()
    return max(1, int(text)) if text.isdecimal() and len(text) < 8 else 1


def _html_text(element: Element) -> str:
    lines = (" ".join(line.split()) for line in _text(element).split(_BREAK))
    return "\n".join(filter(None, lines))


def _text(element: Element) -> str:
    return "".join(map(str, element.itertext()))
