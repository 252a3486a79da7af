"""Finding the tables on a sheet, and their headers. A wrong label is worse than no label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from trunkline_common.tables.grids import Grid
from trunkline_common.tables.headers import MAX_HEADER_ROWS, Line
from trunkline_knowledge.formats import sheet_evidence as evidence

SAMPLE_ROWS = 50

_MAX_NAME_CHARS = 60


@dataclass(frozen=True, slots=True)
class SheetTable:
    """Consecutive rows, and their header: among them, above them, or empty if it is uncertain."""

    rows: Sequence[Line]
    header: Sequence[Line] = ()


def tables_in(grid: Grid, rows: Sequence[tuple[Line, bool]]) -> Iterator[SheetTable]:
    """Split rows into tables. Each row has a flag for whether an empty row is above it."""
    first_header = _likely_header(grid, [row for row, _ in rows[:SAMPLE_ROWS]])
    header: Sequence[Line] = ()
    body: Sequence[Line] = ()
    for block in _blocks(grid, rows, first_header):
        first = next((row for row in block if _count(row) > 1), None)
        if first is None:
            yield SheetTable(block)
        elif own := _header(grid, block, first_header, header, body):
            header, body = own, _rows_below(block, own)
            yield SheetTable(block, header)
        elif header and evidence.continues(first, header, body):
            at = block.index(first)
            yield from (SheetTable(block[:at]), SheetTable(block[at:], header))
            body = [*body, *block[at : at + SAMPLE_ROWS]][-SAMPLE_ROWS:]
        else:
            yield SheetTable(block)
            # A single row, such as a note or a signature, does not end the table above it.
            if len(block) > 1:
                header, body = (), ()


def count_filled(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def _blocks(
    grid: Grid, rows: Sequence[tuple[Line, bool]], first_header: Sequence[Line]
) -> list[list[Line]]:
    """Split the rows at empty ones, except at those that are only spacing inside a table."""
    gaps = [is_after_gap for _, is_after_gap in rows]
    if all(gaps[1:]):
        return [[row for row, _ in rows]]
    blocks: list[list[Line]] = []
    for row, is_after_gap in rows:
        if is_after_gap or not blocks:
            blocks.append([])
        blocks[-1].append(row)
    for at, (block, following) in enumerate(pairwise(blocks)):
        if first_header and block[-1] is first_header[-1]:
            if not _header(grid, following, (), first_header, ()):
                blocks[at : at + 2] = [block + following]
            break
    return blocks


def _header(
    grid: Grid,
    block: Sequence[Line],
    first_header: Sequence[Line],
    previous_header: Sequence[Line],
    previous_body: Sequence[Line],
) -> Sequence[Line]:
    """Return the block's own header. Only the sheet's `first_header` needs no evidence."""
    header = _likely_header(grid, block[:SAMPLE_ROWS])
    if not header or not (body := _rows_below(block, header)):
        return ()
    names = header[-1]
    score = evidence.header_score(grid, names, body)
    if len(header) > 1:
        score += 1  # for the merged cells that group its names
    if body[1:] and evidence.header_score(grid, body[0], body[1:]) > max(score, 0):
        # Either row may be the header, unless only the lower one is bold.
        is_plain = evidence.is_bold(grid, body[0]) and not evidence.is_bold(grid, names)
        return body[:1] if is_plain else ()
    if previous_body and not evidence.starts_new_table(
        grid, names, body, previous_header[-1], previous_body
    ):
        return ()
    is_first = bool(first_header) and names is first_header[-1]
    is_usual = is_first and not evidence.may_be_pairs(grid, names, body)
    return header if score > 0 or (score == 0 and is_usual) else ()


def _likely_header(grid: Grid, rows: Sequence[Line]) -> Sequence[Line]:
    """Return the first row that is about as full as most, with the rows merged into it."""
    if not rows:
        return ()
    usual = median_high(map(_count, rows))
    full = (at for at, row in enumerate(rows) if _is_full(row, usual))
    first = last = next((at for at in full if not evidence.has_own_labels(rows[at])), -1)
    if first < 0:
        return ()
    grouping = {at for at, pair in enumerate(pairwise(rows)) if _groups_names(grid, *pair)}
    while last - first + 1 < MAX_HEADER_ROWS and (first - 1 in grouping or last in grouping):
        if first - 1 in grouping:
            first -= 1
        else:
            last += 1
    header = rows[first : last + 1]
    longest = max(len(cell) for _, cells in header for cell in cells)
    return header if _count(rows[last]) > 1 and longest <= _MAX_NAME_CHARS else ()


def _is_full(row: Line, usual: int) -> bool:
    """The header of a two-way table leaves its corner empty."""
    count = _count(row)
    return count >= 0.75 * usual or (1 < count == usual - 1 and not row[1][0])


def _groups_names(grid: Grid, upper: Line, lower: Line) -> bool:
    """Whether the upper row has a cell merged across several names of the lower, but not all."""
    (number, cells), (below, names) = upper, lower
    if below != number + 1:
        return False
    for place, cell in enumerate(cells):
        under = count_filled(names[place : place + grid.widths.get((number, place), 1)])
        if cell and 1 < under < count_filled(names):
            return count_filled(cells) > 1 or place > 0
    return False


def _rows_below(block: Sequence[Line], header: Sequence[Line]) -> Sequence[Line]:
    start = block.index(header[-1]) + 1
    return block[start : start + SAMPLE_ROWS]


def _count(row: Line) -> int:
    return count_filled(row[1])
