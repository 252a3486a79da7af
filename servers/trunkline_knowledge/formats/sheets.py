"""Workbooks and delimited text. Each cell is given its column's name, so a row reads alone."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from trunkline_common.errors import TrunklineError
from trunkline_common.tables.grids import Grid, grids
from trunkline_common.tables.headers import Line, has_content, stack_headings
from trunkline_common.tables.kinds import is_workbook
from trunkline_knowledge.documents import Contents, Document, Section
from trunkline_knowledge.formats.blocks import shortened_repeat
from trunkline_knowledge.formats.sheet_tables import SAMPLE_ROWS, Table, tables_in
from trunkline_knowledge.passages import SIZE


def read(path: Path) -> Contents:
    found = grids(path, None, None, as_shown=True)
    chosen = found if is_workbook(path) else [max(found, key=_regularity)]
    return Contents([Document("", [section for grid in chosen for section in _sections(grid)])])


def _rows(grid: Grid) -> Generator[tuple[Line, bool]]:
    """Each filled row, and whether an empty one is shown above it."""
    last, is_after_gap = 0, False
    with closing(grid.lines()) as lines:
        for number, cells in lines:
            row = number, [cell.strip() for cell in cells]
            # A workbook leaves out its empty rows. Text skips numbers where a cell has many lines.
            if grid.separator is None:
                is_after_gap |= any(each not in grid.hidden for each in range(last + 1, number))
            last = number
            if has_content(row[1]) and not _names_separator(row):
                yield row, is_after_gap
                is_after_gap = False
            else:
                is_after_gap = True


def _names_separator(row: Line) -> bool:
    return row[0] == 1 and row[1][0].lower().startswith("sep=")


def _regularity(grid: Grid) -> tuple[int, int]:
    """The right separator gives the most rows of one width."""
    with suppress(TrunklineError), closing(_rows(grid)) as rows:
        widths = Counter(len(cells) for (_, cells), _ in islice(rows, SAMPLE_ROWS))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))
    return 0, 0


def _sections(grid: Grid) -> Iterator[Section]:
    group: list[tuple[int, str]] = []
    size = 0
    tables = tables_in(grid, list(_rows(grid)))
    for number, text in (row for table in tables for row in _worded(grid, table)):
        if group and size + len(text.encode(errors="replace")) > SIZE:
            yield _section(grid.sheet, group)
            group, size = [], 0
        group.append((number, text))
        size += len(text.encode(errors="replace")) + 2
    if group:
        yield _section(grid.sheet, group)


def _worded(grid: Grid, table: Table) -> Iterator[tuple[int, str]]:
    header = table.header
    names = [" ".join(heading) for heading in stack_headings(grid, header)] if header else []
    for number, cells in table.rows:
        named = names if header and number > header[-1][0] else []
        texts = (_named(grid, number, at, cell, named) for at, cell in enumerate(cells) if cell)
        yield number, " | ".join(texts)


def _named(grid: Grid, line: int, place: int, cell: str, names: Sequence[str]) -> str:
    """A cell that is merged across columns holds for each. Across all, it is a heading."""
    if place in grid.continued.get(line, ()):
        cell = shortened_repeat(cell)
    over = [name for name in names[place : place + grid.widths.get((line, place), 1)] if name]
    if not over or 1 < len(over) == sum(map(bool, names)):
        return cell
    return f"{', '.join(over)}: {cell}"


def _section(sheet: str | None, group: Sequence[tuple[int, str]]) -> Section:
    first, last = group[0][0], group[-1][0]
    rows = f"row {first}" if first == last else f"rows {first}-{last}"
    text = "\n\n".join(text for _, text in group)
    return Section(f"{sheet}, {rows}" if sheet else rows, text, sheet or "")
