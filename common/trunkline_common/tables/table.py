"""A table: its header, wherever that stands, and the rows below it as a stream."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables.columns import Columns, Field, match, missing
from trunkline_common.tables.grids import MAX_COLUMNS, Grid, grids

MAX_ROWS_ABOVE_HEADER = 50


class Row(NamedTuple):
    line: int
    cells: list[str]
    """At least as many as the header has."""
    columns: Columns
    overflows: bool
    """It has text beyond the header's last column, so its cells may have slipped."""

    def get(self, field: str) -> str:
        """The first of the field's cells that is not empty, trimmed."""
        for place in self.columns.get(field, ()):
            if text := self.cells[place].strip():
                return text
        return ""

    def all(self, field: str) -> list[str]:
        """The field's cells that are not empty, as they were written."""
        return [self.cells[p] for p in self.columns.get(field, ()) if self.cells[p].strip()]


@dataclass(frozen=True, slots=True)
class Table:
    """Each iteration reads the file anew. Empty rows and repeats of the header are left out."""

    header: list[str]
    columns: Columns
    _grid: Grid
    _header_line: int

    @property
    def sheet(self) -> str | None:
        return self._grid.sheet

    def column_name(self, field: str) -> str:
        return self.header[self.columns[field][0]] if field in self.columns else field

    def __iter__(self) -> Iterator[Row]:
        header, width = self.header, len(self.header)
        with closing(self._grid.lines()) as lines:
            for line, cells in lines:
                if line <= self._header_line or not any(map(str.strip, cells)):
                    continue
                if cells[0].strip() == header[0] and [cell.strip() for cell in cells] == header:
                    continue
                if len(cells) < width:
                    cells += [""] * (width - len(cells))
                yield Row(line, cells, self.columns, any(map(str.strip, cells[width:])))


def read_table(
    path: Path,
    fields: Sequence[Field],
    mapping: Mapping[str, str] | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """The table whose header best fits `fields`, among the file's sheets and separators.

    `mapping` is None for a command that has no --map.
    """
    may_map, mapping = mapping is not None, mapping or {}
    tables: list[Table] = []
    errors: list[TrunklineError] = []
    for grid in grids(path, encoding, sheet):
        try:
            tables.extend(_headers(grid, fields, mapping))
        except TrunklineError as error:
            # The wrong separator trips over quotes, and is no fault of the file.
            errors.append(error)
    usable = [table for table in tables if not missing(table.columns, fields, mapping)]
    if not usable:
        if tables and not (errors and all(len(table.header) == 1 for table in tables)):
            raise _lacking(path, max(tables, key=_fit), fields, mapping, may_map)
        raise errors[0] if errors else TrunklineError(f"{path} is empty.")
    sheets = list(dict.fromkeys(table.sheet for table in usable if table.sheet))
    if len(sheets) > 1:
        raise UsageError(f"{path}: several sheets fit ({', '.join(sheets)}). Name one: --sheet.")
    return max(usable, key=_fit)


def _headers(grid: Grid, fields: Sequence[Field], mapping: Mapping[str, str]) -> Iterator[Table]:
    """The table that each of the first rows would be the header of."""
    with closing(grid.lines()) as lines:
        filled = ((line, cells) for line, cells in lines if any(map(str.strip, cells)))
        for line, cells in islice(filled, MAX_ROWS_ABOVE_HEADER + 1):
            if len(cells) > MAX_COLUMNS:
                raise TrunklineError(f"Line {line} has more than {MAX_COLUMNS:,} columns.")
            header = [cell.strip() for cell in cells]
            yield Table(header, match(header, fields, mapping), grid, line)
            if line == 0:  # The keys of JSON records, which no row can outdo.
                return


def _fit(table: Table) -> tuple[int, int]:
    """Among rows that name equally many fields, the first of the widest wins."""
    return len(table.columns), 0 if table.columns else sum(map(bool, table.header))


def _lacking(
    path: Path, table: Table, fields: Sequence[Field], mapping: Mapping[str, str], may_map: bool
) -> UsageError:
    field = missing(table.columns, fields, mapping)[0]
    names = [name[:40] for name in dict.fromkeys(table.header) if name]
    listed = ", ".join(names[:60]) + (", ..." if len(names) > 60 else "")
    if field in mapping:
        return UsageError(f"{path} has no column {mapping[field]!r}. Its columns are: {listed}.")
    advice = f"Name it with --map {field}=COLUMN. " if may_map else ""
    return UsageError(f"{path} has no column for {field}. {advice}Its columns are: {listed}.")
