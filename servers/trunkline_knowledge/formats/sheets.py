"""Workbooks and delimited text. Each cell gets its column's name, so a row makes sense alone."""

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
from trunkline_knowledge.formats.blocks import shorten_repeat
from trunkline_knowledge.formats.sheet_tables import (
    SAMPLE_ROWS,
    SheetTable,
    count_filled,
    tables_in,
)
from trunkline_knowledge.passages import PASSAGE_BYTES


def read(path: Path) -> Contents:
    found = grids(path, None, None, as_shown=True)
    chosen = found if is_workbook(path) else [max(found, key=_regularity)]
    return Contents([Document("", [section for grid in chosen for section in _sections(grid)])])


def _rows(grid: Grid) -> Generator[tuple[Line, bool]]:
    """Yield each filled row, and whether an empty row is visible above it."""
    last, is_after_gap = 0, False
    with closing(grid.lines()) as lines:
        for number, cells in lines:
            row = number, [cell.strip() for cell in cells]
            # A workbook leaves out its empty rows. Text skips numbers where a cell has many lines.
            skipped = range(last + 1, number)
            if grid.separator is None and any(each not in grid.hidden for each in skipped):
                is_after_gap = True
            last = number
            if has_content(row[1]) and not _is_separator_line(row):
                yield row, is_after_gap
                is_after_gap = False
            else:
                is_after_gap = True


def _is_separator_line(row: Line) -> bool:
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
    for number, text in (row for table in tables for row in _row_texts(grid, table)):
        if group and size + len(text.encode(errors="replace")) > PASSAGE_BYTES:
            yield _section(grid.sheet, group)
            group, size = [], 0
        group.append((number, text))
        size += len(text.encode(errors="replace")) + 2
    if group:
        yield _section(grid.sheet, group)


def _row_texts(grid: Grid, table: SheetTable) -> Iterator[tuple[int, str]]:
    header = table.header
    names = [" ".join(heading) for heading in stack_headings(grid, header)] if header else []
    for number, cells in table.rows:
        row_names = names if header and number > header[-1][0] else []
        texts = (
            _labelled_cell(grid, number, at, cell, row_names)
            for at, cell in enumerate(cells)
            if cell
        )
        yield number, " | ".join(texts)


def _labelled_cell(grid: Grid, line: int, place: int, cell: str, names: Sequence[str]) -> str:
    """Label a cell with each column that it spans. One that spans all is a heading."""
    if place in grid.continued.get(line, ()):
        cell = shorten_repeat(cell)
    labels = [name for name in names[place : place + grid.widths.get((line, place), 1)] if name]
    if not labels or 1 < len(labels) == count_filled(names):
        return cell
    return f"{', '.join(labels)}: {cell}"


def _section(sheet: str | None, group: Sequence[tuple[int, str]]) -> Section:
    first, last = group[0][0], group[-1][0]
    rows = f"row {first}" if first == last else f"rows {first}-{last}"
    text = "\n\n".join(text for _, text in group)
    return Section(f"{sheet}, {rows}" if sheet else rows, text, sheet or "")
