"""Finding the candidates for a grid's header, which may have one row or several."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from trunkline_common.errors import TrunklineError
from trunkline_common.tables.columns import (
    Columns,
    Field,
    Heading,
    match_columns,
    places_in,
    plain_name,
)
from trunkline_common.tables.grids import MAX_COLUMNS, MAX_ROWS_ABOVE_HEADER, Grid
from trunkline_common.tables.units import split_unit

MAX_HEADER_ROWS = 4

Line = tuple[int, list[str]]

_RULE = re.compile(r"[-=_+|:.*~\s─-╿]*")
_DASHES = re.compile(r"[-=_─━═]{3}|\*{5}")
_VALUE = re.compile(r"[-+(]?[\d.,/:' -]*\d[\d.,/:' -]*\)?")


@dataclass(frozen=True, slots=True)
class Header:
    """A candidate for a grid's header: some of its lines, and the fields that they name."""

    lines: Sequence[Line]
    headings: Sequence[Heading]
    columns: Columns
    above: Sequence[Line]
    """The title and notes before it."""

    @property
    def score(self) -> tuple[int, int]:
        """More fields win, and then more rows. Among those with no field, the widest wins."""
        if self.columns:
            return len(self.columns), len(self.lines)
        return 0, self.named_column_count

    @property
    def named_column_count(self) -> int:
        return sum(1 for heading in self.headings if heading)


def filled_cells(cells: Sequence[str]) -> list[str]:
    """Return the cells that are not empty, trimmed."""
    return [text for cell in cells if (text := cell.strip())]


def has_content(cells: Sequence[str]) -> bool:
    """False for an empty line, and for a rule of dashes in a printed list."""
    text = "".join(cells)
    return bool(text.strip()) and not (_RULE.fullmatch(text) and _DASHES.search(text))


def find_headers(
    grid: Grid, fields: Sequence[Field], mapping: Mapping[str, str]
) -> Iterator[Header]:
    single_rows: list[Header] = []
    seen: list[Line] = []
    with closing(grid.lines()) as lines:
        filled = (line for line in lines if has_content(line[1]))
        for number, cells in islice(filled, MAX_ROWS_ABOVE_HEADER + MAX_HEADER_ROWS):
            if len(cells) > MAX_COLUMNS:
                raise TrunklineError(f"Line {number} has more than {MAX_COLUMNS:,} columns.")
            seen.append((number, [cell.strip() for cell in cells]))
            for height in range(1, min(MAX_HEADER_ROWS, len(seen)) + 1):
                rows = seen[-height:]
                is_merged = height > 1 and all(line in grid.continued for line, _ in rows[1:])
                if height > 1 and not is_merged and not all(has_only_names(c) for _, c in rows):
                    break
                headings = stack_headings(grid, rows)
                header = Header(
                    rows, headings, match_columns(headings, fields, mapping), seen[:-height]
                )
                if height == 1:
                    single_rows.append(header)
                # A header does not start in the middle of a merged cell.
                if rows[0][0] not in grid.continued and (
                    height == 1 or is_merged or _needs_every_row(header, single_rows[-height:])
                ):
                    yield header
            if number == 0:  # Line 0 holds the keys of JSON records, and is always the header.
                return


def names_below(header: Header, place: int, cells: Sequence[str]) -> list[str]:
    """Return the names into which the line after a header splits one column, if it does."""
    following = range(place + 1, len(header.headings))
    end = next((at for at in following if header.headings[at]), None)
    names = filled_cells(cells[place:end])
    return names if len(names) > 1 and not any(map(_VALUE.fullmatch, names)) else []


def stack_headings(grid: Grid, lines: Sequence[Line]) -> list[Heading]:
    """Return each column's heading. A group's name covers the columns that it spans.

    A text file has no merged cells, so there a name covers the columns up to the next name.
    """
    width = max(len(cells) for _, cells in lines)
    rows = [_fill_groups(grid, lines[: depth + 1], width) for depth in range(len(lines) - 1)]
    last = [*lines[-1][1], *[""] * width]
    headings: list[Heading] = []
    for place in range(width):
        own = [cells[place] if place < len(cells) else "" for _, cells in lines]
        parts = [*(row[place] for row in rows), last[place]] if any(own) else []
        headings.append(tuple(dict.fromkeys(filter(None, parts))))
    return headings


def _fill_groups(grid: Grid, lines: Sequence[Line], width: int) -> list[str]:
    """Return the last line with each group's name repeated. A group ends with its parent."""
    number, cells = lines[-1]
    row, name, until = list[str](), "", 0
    for place in range(width):
        if any(place < len(each) and each[place] for _, each in lines):
            name = cells[place] if place < len(cells) else ""
            until = place + grid.widths.get((number, place), 1) if grid.widths else width
        row.append(name if place < until else "")
    return row


def has_only_names(cells: Sequence[str]) -> bool:
    return not any(_VALUE.fullmatch(cell) for cell in cells if len(cell) < 40)


def _needs_every_row(header: Header, single_rows: Sequence[Header]) -> bool:
    """Whether all rows belong to the header, and none is a title or the first record."""
    top, bottom = single_rows[0], single_rows[-1]
    if top.named_column_count < 2:
        return False
    places = places_in(header.columns) | places_in(bottom.columns)
    cells = bottom.lines[0][1]
    if not any(_is_name_or_unit(cells[place]) for place in places if place < len(cells)):
        return False
    # Rows that name the same field in the same place are one header in two languages.
    return header.columns != bottom.columns or bool(header.columns.items() & top.columns.items())


def _is_name_or_unit(cell: str) -> bool:
    """A cell with only symbols, or with words in brackets, may belong to the first record."""
    return bool(split_unit(cell)[1] or (plain_name(cell) and cell[0] not in "(（["))
