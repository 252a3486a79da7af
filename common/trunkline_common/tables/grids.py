"""The ways in which a file can be read as lines of cells, before any header is known."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, TextIO, cast

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables.kinds import is_json, is_workbook
from trunkline_common.tables.records import read_records
from trunkline_common.text import open_text

SEPARATORS = ",;\t|，；"
MAX_CELL_CHARS = 16_000_000
MAX_COLUMNS = 20_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_FIELD_DEPTH = 4

Lines = Generator[tuple[int, list[str]]]

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Grid:
    lines: Callable[[], Lines]
    sheet: str | None = None


def grids(path: Path, encoding: str | None, sheet: str | None) -> list[Grid]:
    """One grid for each sheet or likely separator. The header tells which is meant."""
    if is_workbook(path):
        return _sheets(path, sheet)
    if is_json(path, encoding):
        header = _keys(path, encoding)
        return [Grid(partial(_record_lines, path, encoding, header))]
    with open_text(path, encoding) as stream:
        encoding, start = stream.encoding, stream.read(1_000_000)
    if declared := _SEP_LINE.fullmatch(re.split(r"[\r\n]", start, maxsplit=1)[0]):
        separators = [declared[1]]
    else:
        separators = [each for each in SEPARATORS if each in start] or [","]
    return [Grid(partial(_delimited_lines, path, encoding, each)) for each in separators]


def _delimited_lines(path: Path, encoding: str, separator: str) -> Lines:
    csv.field_size_limit(MAX_CELL_CHARS)
    with open_text(path, encoding) as stream:
        # Strict, or a quote left open would swallow the rows after it without a word.
        reader = csv.reader(
            _bounded_lines(stream), delimiter=separator, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise TrunklineError(
                f"{path}, line {line}: the row cannot be read ({error}). "
                "Look for a quote that is not closed, or not doubled inside a cell."
            ) from None


def _bounded_lines(stream: TextIO) -> Iterator[str]:
    while text := stream.readline(MAX_CELL_CHARS):
        if len(text) == MAX_CELL_CHARS:
            raise csv.Error(f"a line may have at most {MAX_CELL_CHARS:,} characters")
        yield text


def _sheets(path: Path, wanted: str | None) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_unpacked_size(path)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if wanted is None:
                shown = [s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
                names = [sheet.name for sheet in shown]
            elif not (names := [n for n in book.sheet_names if n.casefold() == wanted.casefold()]):
                raise UsageError(f"{path} has no sheet {wanted}: {', '.join(book.sheet_names)}.")
            sheets = [book.get_sheet_by_name(name) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise TrunklineError(f"{path} cannot be read as a workbook: {error}.") from None
    return [Grid(partial(_sheet_lines, s.iter_rows), s.name) for s in sheets if s.start]


def _check_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise TrunklineError(
                    f"{path} unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
                )


def _sheet_lines(rows: Callable[[], Iterator[list[Any]]]) -> Lines:
    for line, cells in enumerate(rows(), 1):
        yield line, [_as_text(cell) for cell in cells]


def _keys(path: Path, encoding: str | None) -> list[str]:
    """Every key of every record, since a record may leave out those that are empty."""
    keys: dict[str, Any] = {}
    for _, record in read_records(path, encoding):
        keys.update(_flat(record))
        if len(keys) > MAX_COLUMNS:
            raise TrunklineError(f"{path}: its records have more than {MAX_COLUMNS:,} keys.")
    return list(keys)


def _record_lines(path: Path, encoding: str | None, header: list[str]) -> Lines:
    yield 0, header
    for line, record in read_records(path, encoding):
        flat = _flat(record)
        yield line, [_as_text(flat.get(key)) for key in header]


def _flat(record: dict[str, Any], depth: int = MAX_FIELD_DEPTH) -> dict[str, Any]:
    """A record whose nested objects have become keys such as `author.name`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth > 1:
            inner = _flat(cast("dict[str, Any]", value), depth - 1)
            flat.update({f"{key}.{name}": each for name, each in inner.items()})
        elif value is not None:
            flat[key] = value
    return flat


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float):
        # Fifteen digits are what a spreadsheet shows; those beyond are binary noise.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
