"""Reading a file as lines of cells, in each possible way, before its header is known."""

import csv
import json
import math
import re
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TextIO, cast

from trunkline_common.errors import FileError
from trunkline_common.tables import aligned
from trunkline_common.tables.cells import Number
from trunkline_common.tables.kinds import is_json, workbook_kind
from trunkline_common.tables.number_formats import to_decimal
from trunkline_common.tables.records import read_records
from trunkline_common.text import open_text

SEPARATORS = ",;\t|，；│"
MAX_CELL_CHARS = 16_000_000
MAX_COLUMNS = 20_000
MAX_ROWS_ABOVE_HEADER = 50
MAX_FIELD_DEPTH = 4

Lines = Generator[tuple[int, list[str]]]

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Grid:
    """A file or sheet as numbered lines of cells. A cell merged downwards is in each line."""

    lines: Callable[[], Lines]
    sheet: str | None = None
    separator: str | None = None
    continued: Mapping[int, Collection[int]] = field(default_factory=dict[int, Collection[int]])
    """For a line, the places whose cell is merged with the one above it."""
    widths: Mapping[tuple[int, int], int] = field(default_factory=dict[tuple[int, int], int])
    """For a line and place, how many columns its cell is merged across."""
    bold: Mapping[int, Collection[int]] = field(default_factory=dict[int, Collection[int]])
    """For a line, the places whose text is bold. Only with `as_shown`."""
    hidden: Collection[int] = ()
    """The lines that are left out because the sheet hides them. Only with `as_shown`."""


def grids(
    path: Path, encoding: str | None, sheet: str | None, *, as_shown: bool = False
) -> list[Grid]:
    """Return one grid for each sheet or likely separator. The header decides which is right.

    With `as_shown`, a workbook's cells come as the sheet shows them, and hidden rows and columns
    are left out. Those that only a filter or a collapsed group hides are still data, and stay.
    """
    if kind := workbook_kind(path):
        from trunkline_common.tables.workbooks import read_sheets

        sheets = read_sheets(path, kind, sheet, encoding, as_shown=as_shown)
        return [
            Grid(s.lines, s.name or None, None, s.continued, s.widths, s.bold, s.hidden_rows)
            for s in sheets
        ]
    if is_json(path, encoding):
        header = _all_keys(path, encoding)
        return [Grid(partial(_record_lines, path, encoding, header))]
    with open_text(path, encoding) as stream:
        encoding, start = stream.encoding, stream.read(1_000_000)
    if declared := _SEP_LINE.fullmatch(re.split(r"[\r\n]", start, maxsplit=1)[0]):
        separators = [declared[1]]
    else:
        separators = [each for each in SEPARATORS if each in start] or [","]
    found = [Grid(partial(_delimited_lines, path, encoding, s), separator=s) for s in separators]
    if columns := aligned.column_extents(start.splitlines()[: 2 * MAX_ROWS_ABOVE_HEADER]):
        found.append(Grid(partial(_aligned_lines, path, encoding, columns), separator=" "))
    return found


def _aligned_lines(path: Path, encoding: str, columns: Sequence[aligned.Extent]) -> Lines:
    with open_text(path, encoding) as stream:
        try:
            for line, text in enumerate(_bounded_lines(stream), 1):
                yield line, aligned.split_line(text.lstrip("\f").expandtabs(), columns)
        except csv.Error as error:
            raise FileError(path, str(error), separator=": ") from None


def _delimited_lines(path: Path, encoding: str, separator: str) -> Lines:
    csv.field_size_limit(MAX_CELL_CHARS)
    with open_text(path, encoding) as stream:
        # In strict mode an unclosed quote is an error. Otherwise it would silently join rows.
        reader = csv.reader(
            _bounded_lines(stream), delimiter=separator, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            problem = (
                f"line {line}: the row cannot be read ({error}). "
                "Look for a quote that is not closed, or not doubled inside a cell"
            )
            raise FileError(path, problem, separator=", ") from None


def _bounded_lines(stream: TextIO) -> Iterator[str]:
    while text := stream.readline(MAX_CELL_CHARS):
        if len(text) == MAX_CELL_CHARS:
            raise csv.Error(f"a line may have at most {MAX_CELL_CHARS:,} characters")
        yield text


def _all_keys(path: Path, encoding: str | None) -> list[str]:
    """Collect the keys of all records, since a record may leave out those that are empty."""
    keys: dict[str, Any] = {}
    for _, record in read_records(path, encoding):
        keys.update(_flatten(record))
        if len(keys) > MAX_COLUMNS:
            problem = f"its records have more than {MAX_COLUMNS:,} keys"
            raise FileError(path, problem, separator=": ")
    return list(keys)


def _record_lines(path: Path, encoding: str | None, header: list[str]) -> Lines:
    yield 0, header
    for line, record in read_records(path, encoding):
        flat = _flatten(record)
        yield line, [_as_text(flat.get(key)) for key in header]


def _flatten(record: dict[str, Any], depth: int = MAX_FIELD_DEPTH) -> dict[str, Any]:
    """Turn a record's nested objects into keys such as `author.name`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth > 1:
            inner = _flatten(cast("dict[str, Any]", value), depth - 1)
            flat.update({f"{key}.{name}": each for name, each in inner.items()})
        elif value is not None:
            flat[key] = value
    return flat


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and math.isfinite(value):
        return Number(to_decimal(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
