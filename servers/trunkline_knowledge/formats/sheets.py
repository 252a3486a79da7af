"""Workbooks and delimited text. Each cell is given its column's name, so a row reads alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median_high

from trunkline_common.errors import TrunklineError
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.kinds import is_workbook
from trunkline_knowledge.documents import Contents, Document, Section
from trunkline_knowledge.passages import SIZE

_SAMPLE_ROWS = 50
_LONGEST_NAME = 60

_Row = tuple[int, list[str]]


def read(path: Path) -> Contents:
    found = grids(path, None, None)
    chosen = found if is_workbook(path) else [max(found, key=_regularity)]
    return Contents([Document("", [section for grid in chosen for section in _sections(grid)])])


def _rows(grid: Grid, most: int | None = None) -> list[_Row]:
    with closing(grid.lines()) as lines:
        trimmed = ((number, [cell.strip() for cell in cells]) for number, cells in lines)
        filled = (row for row in trimmed if any(row[1]) and not _names_separator(row))
        return list(islice(filled, most))


def _names_separator(row: _Row) -> bool:
    return row[0] == 1 and row[1][0].lower().startswith("sep=")


def _regularity(grid: Grid) -> tuple[int, int]:
    """The right separator gives the most rows of one width."""
    with suppress(TrunklineError):
        widths = Counter(len(cells) for _, cells in _rows(grid, _SAMPLE_ROWS))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))
    return 0, 0


def _sections(grid: Grid) -> Iterator[Section]:
    group: list[tuple[int, str]] = []
    size = 0
    for number, text in _worded(_rows(grid)):
        if group and size + len(text.encode(errors="replace")) > SIZE:
            yield _section(grid.sheet, group)
            group, size = [], 0
        group.append((number, text))
        size += len(text.encode(errors="replace")) + 2
    if group:
        yield _section(grid.sheet, group)


def _worded(rows: Sequence[_Row]) -> Iterator[tuple[int, str]]:
    """The header is the first row that is about as full as most rows near the top."""
    widths = [sum(map(bool, cells)) for _, cells in rows[:_SAMPLE_ROWS]]
    top = next((at for at, width in enumerate(widths) if width >= 0.75 * median_high(widths)), 0)
    names: list[str] = []
    for at, (number, cells) in enumerate(rows):
        pairs = zip_longest(names, cells, fillvalue="")
        yield (
            number,
            " | ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell),
        )
        if at == top and widths[top] > 1 and max(map(len, cells)) <= _LONGEST_NAME:
            names = cells


def _section(sheet: str | None, group: Sequence[tuple[int, str]]) -> Section:
    first, last = group[0][0], group[-1][0]
    rows = f"row {first}" if first == last else f"rows {first}-{last}"
    text = "\n\n".join(text for _, text in group)
    return Section(f"{sheet}, {rows}" if sheet else rows, text, sheet or "")
