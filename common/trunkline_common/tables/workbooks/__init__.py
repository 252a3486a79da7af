"""Workbooks: XLSX, XLS, ODS, and the HTML and XML that some programs save under those names."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from trunkline_common.errors import FileError, UsageError
from trunkline_common.office_package import MAX_UNPACKED_BYTES, is_too_large
from trunkline_common.tables.kinds import WorkbookKind
from trunkline_common.tables.workbooks import markup
from trunkline_common.tables.workbooks.ods import read_ods
from trunkline_common.tables.workbooks.sheet import Sheet
from trunkline_common.tables.workbooks.xlsx import XlsxBook

_PARSE_ERRORS = (ValueError, LookupError, ArithmeticError, EOFError, RuntimeError, etree.LxmlError)


def read_sheets(
    path: Path, kind: WorkbookKind, wanted: str | None, encoding: str | None, *, as_shown: bool
) -> list[Sheet]:
    """Read the sheet named `wanted`, or else all visible sheets. Empty ones are left out."""
    try:
        sheets = [sheet for sheet in _read(path, kind, wanted, encoding, as_shown) if sheet]
        for sheet in sheets:
            sheet.finish()
    except (*_PARSE_ERRORS, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(path, f"cannot be read as a workbook: {error}") from None
    return sheets


def _read(
    path: Path, kind: WorkbookKind, wanted: str | None, encoding: str | None, as_shown: bool
) -> list[Sheet]:
    if kind == "html":
        return [markup.read_html(path, encoding)]
    if kind == "mhtml":
        return [markup.read_mhtml(path, encoding)]
    if kind == "xml":
        return _select_sheets(path, markup.read_xml_2003(path, as_shown=as_shown), wanted)
    if kind == "xls":
        from trunkline_common.tables.workbooks.xls import read_xls

        return _select_sheets(path, read_xls(path, as_shown=as_shown), wanted)
    with zipfile.ZipFile(path) as archive:
        if is_too_large(archive):
            problem = f"unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV"
            raise FileError(path, problem)
        if "content.xml" in archive.namelist():
            return _select_sheets(path, read_ods(archive, as_shown=as_shown), wanted)
        book = XlsxBook(archive, as_shown=as_shown)
        return [book.read_sheet(name) for name in _select_names(path, book.is_visible, wanted)]


def _select_sheets(
    path: Path, sheets: Iterable[tuple[Sheet, bool]], wanted: str | None
) -> list[Sheet]:
    all_sheets = list(sheets)
    names = _select_names(
        path, {sheet.name: is_visible for sheet, is_visible in all_sheets}, wanted
    )
    return [sheet for sheet, _ in all_sheets if sheet.name in names]


def _select_names(path: Path, is_visible: dict[str, bool], wanted: str | None) -> list[str]:
    if not is_visible:
        raise ValueError("it has no sheets")
    if wanted is None:
        return [name for name in is_visible if is_visible[name]]
    if names := [name for name in is_visible if name.casefold() == wanted.casefold()]:
        return names
    raise UsageError(f"{path} has no sheet {wanted}: {', '.join(is_visible)}.")
