"""A table: its header, wherever it is in the file, and a stream of the rows below it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.tables.columns import Columns, Field, missing_fields
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.headers import (
    Header,
    Line,
    filled_cells,
    find_headers,
    has_content,
    has_only_names,
    names_below,
)


class Row(NamedTuple):
    """One line of a table below its header."""

    line: int
    cells: list[str]
    """At least as many as the header has."""
    columns: Columns
    overflows: bool
    """Whether it has text after the header's last column, so that cells may have shifted."""
    continued: Collection[int] = ()
    """The places whose cell is merged with the one above, and only repeats it."""

    def get(self, field: str) -> str:
        """Return the first of the field's cells that is not empty, trimmed."""
        for place in self.columns.get(field, ()):
            if text := self.cells[place].strip():
                return text
        return ""

    def all(self, field: str) -> list[str]:
        """Return the field's cells that are not empty, untrimmed."""
        return [self.cells[p] for p in self.columns.get(field, ()) if self.cells[p].strip()]

    def continues(self, field: str) -> bool:
        """Whether the field's cell is merged with the one above."""
        return any(place in self.continued for place in self.columns.get(field, ()))


class Table:
    """A header and its rows. Each iteration reads the file anew.

    Empty rows, rules and repeats of the header are left out.
    """

    def __init__(self, grid: Grid, header: Header) -> None:
        self._grid, self._header_lines = grid, header.lines
        self.sheet = grid.sheet
        self.header = [" ".join(heading) for heading in header.headings]
        self.headings = header.headings
        """For each column, the cells that `header` joins."""
        self.columns = header.columns
        self.above: Sequence[Line] = header.above
        """The title and notes before the header, with their line numbers."""

    @property
    def is_printed(self) -> bool:
        """Whether its columns have a fixed width, so that a cell may continue on the next line."""
        return self._grid.separator == " " or self._has_border

    @property
    def _has_border(self) -> bool:
        return self._grid.separator in ("|", "│") and not (self.header[0] or self.header[-1])

    def column_name(self, field: str) -> str:
        return self.header[self.columns[field][0]] if field in self.columns else field

    def __iter__(self) -> Iterator[Row]:
        grid, width, last_line = self._grid, len(self.header), self._header_lines[-1][0]
        repeats = [filled_cells(cells) for _, cells in self._header_lines]
        first_names = {names[0] for names in repeats}
        with closing(grid.lines()) as lines:
            for line, cells in lines:
                if line <= last_line or not has_content(cells):
                    continue
                first = next(text for cell in cells if (text := cell.strip()))
                if first in first_names and filled_cells(cells) in repeats:
                    continue
                overflows = len(cells) > width and self._overflows(cells)
                if len(cells) < width:
                    cells += [""] * (width - len(cells))
                yield Row(line, cells, self.columns, overflows, grid.continued.get(line, ()))

    def _overflows(self, cells: list[str]) -> bool:
        """Only a separator can shift cells. In a bordered table, any extra cell shows a shift."""
        if self._has_border:
            return True
        return bool(self._grid.separator) and any(map(str.strip, cells[len(self.header) :]))


def read_table(
    path: Path,
    fields: Sequence[Field],
    mapping: Mapping[str, str] | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Find the table whose header best fits `fields`, among the file's sheets and separators.

    `mapping` is None for a command that has no --map.
    """
    has_map_flag, mapping = mapping is not None, mapping or {}
    found: list[tuple[Grid, Header]] = []
    errors: list[TrunklineError] = []
    for grid in grids(path, encoding, sheet):
        try:
            found.extend((grid, header) for header in find_headers(grid, fields, mapping))
        except TrunklineError as error:
            # A wrong separator can cause a quoting error in a valid file.
            errors.append(error)
    usable = [each for each in found if not missing_fields(each[1].columns, fields, mapping)]
    if not usable:
        if found and not (errors and all(len(header.headings) == 1 for _, header in found)):
            raise _missing_column_error(path, _best_table(found), fields, mapping, has_map_flag)
        raise errors[0] if errors else TrunklineError(f"{path} is empty.")
    sheets = list(dict.fromkeys(grid.sheet for grid, _ in usable if grid.sheet))
    if len(sheets) > 1:
        raise UsageError(f"{path}: several sheets fit ({', '.join(sheets)}). Name one: --sheet.")
    # The last row of a taller header may have the required names by chance, while the whole header
    # lacks one of them.
    grid, best = max(usable, key=lambda each: each[1].score)
    same_last_row = [(g, h) for g, h in found if g is grid and h.lines[-1] == best.lines[-1]]
    if max(header.score[0] for _, header in same_last_row) > best.score[0]:
        raise _missing_column_error(path, _best_table(same_last_row), fields, mapping, has_map_flag)
    _reject_partial_group(path, grid, best, fields, has_map_flag)
    return Table(grid, best)


def _reject_partial_group(
    path: Path, grid: Grid, header: Header, fields: Sequence[Field], has_map_flag: bool
) -> None:
    """Raise if a field would read only the first column of a group, such as its tax.

    The header continues in the next row if cells are merged downwards, or if that row has words
    where amounts should be.
    """
    is_merged = header.lines[-1][0] + 1 in grid.continued
    names = [f.name for f in fields if f.name in header.columns and (is_merged or f.has_unit)]
    table = Table(grid, header)
    row = next(iter(table), None) if names else None
    if row is None or not (is_merged or has_only_names(row.cells)):
        return
    for field in names:
        if below := names_below(header, header.columns[field][0], row.cells):
            group = table.column_name(field)
            advice = (
                f" Name one, as in --map '{field}={group} {below[-1]}'." if has_map_flag else ""
            )
            raise UsageError(
                f"{path}, line {row.line}: {group!r} spans several columns "
                f"({', '.join(below)[:200]}), and none is known to hold {field}.{advice}"
            )


def _best_table(found: Sequence[tuple[Grid, Header]]) -> Table:
    """Return the table with the best header. In a tie, the first wins."""
    return Table(*max(found, key=lambda each: each[1].score))


def _missing_column_error(
    path: Path,
    table: Table,
    fields: Sequence[Field],
    mapping: Mapping[str, str],
    has_map_flag: bool,
) -> UsageError:
    field = missing_fields(table.columns, fields, mapping)[0]
    names = [name[:40] for name in dict.fromkeys(table.header) if name]
    listed = ", ".join(names[:60]) + (", ..." if len(names) > 60 else "")
    if field in mapping:
        return UsageError(f"{path} has no column {mapping[field]!r}. Its columns are: {listed}.")
    advice = f"Name it with --map {field}=COLUMN. " if has_map_flag else ""
    return UsageError(f"{path} has no column for {field}. {advice}Its columns are: {listed}.")
