"""The order in which a person reads a PDF's page.

Most programs draw text in reading order, so we keep that order, with two exceptions: columns of
running text that were drawn line by line, and tables that were drawn column by column.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

from trunkline_knowledge.cleanup import CHINESE_OR_JAPANESE
from trunkline_knowledge.formats.pdf_fragments import BROKEN_WORD, MIN_GAP, Fragment

MAX_GUTTERS = 12
MAX_NESTING = 6
MAX_CELL_CHARS = 30

Line = list[Fragment]

_CHINESE = re.compile(f"[{CHINESE_OR_JAPANESE}]")
_PUNCTUATION = re.compile(r"[^\W\d][.,;!?](?:\s|$)|[。，；！？]")
_SENTENCE_END = re.compile(r"[.!?:。！？：][\"'”’)）]?$")
# A number or a date, perhaps with a currency or a unit.
_VALUE = re.compile(r"(?:[A-Z]{3} |[^\w\s]{1,2} ?)?\d[\d.,:/ -]{0,20}(?<![.,] )[^\d\s]{0,7}")


@dataclass(frozen=True, slots=True)
class _Band:
    """Consecutive rows with a gutter that no text crosses, split into left and right parts."""

    left: Sequence[Line]
    right: Sequence[Line]

    @property
    def orders(self) -> set[int]:
        return {each.order for row in (*self.left, *self.right) for each in row}

    @property
    def crossings(self) -> int:
        """How often the drawing goes from one side to the other."""
        right = {each.order for row in self.right for each in row}
        return sum(1 for _ in groupby(sorted(self.orders), key=right.__contains__)) - 1

    @property
    def is_drawn_across(self) -> bool:
        """Whether it was drawn line by line, and not column by column or cell by cell."""
        lines = min(sum(1 for row in side if row) for side in (self.left, self.right))
        return self.crossings >= max(3, 1.3 * lines)


def order_lines(fragments: Sequence[Fragment], depth: int = 0) -> list[Line]:
    """Arrange fragments, given in drawing order, into lines in reading order."""
    rows = _rows(fragments) if depth < MAX_NESTING else []
    bands = [band for gutter in _gutters(rows) for band in _bands(rows, gutter)]
    bands.sort(key=lambda band: -len(band.left))
    placed: dict[int, list[Line]] = {}
    taken: set[int] = set()
    in_columns: set[int] = set()
    for band in filter(_is_columns, bands):
        orders = band.orders
        if band.is_drawn_across and taken.isdisjoint(orders):
            taken |= orders
            placed[min(orders)] = _as_columns(band, depth)
        in_columns |= orders
    for band in filter(_is_table_by_columns, bands):
        orders = band.orders
        if taken.isdisjoint(orders) and in_columns.isdisjoint(orders):
            taken |= orders
            placed[min(orders)] = [a + b for a, b in zip(band.left, band.right, strict=True)]
    ignored = taken | in_columns
    values = _values_by_label([[each for each in row if each.order not in ignored] for row in rows])
    taken.update(value.order for line in values.values() for value in line)
    lines: list[Line] = []
    drawn_line = None
    for fragment in fragments:
        if fragment.order in placed:
            lines += placed[fragment.order]
            drawn_line = None
        elif fragment.order not in taken:
            if fragment.line != drawn_line:
                lines.append([])
            lines[-1] += [fragment, *values.get(fragment.order, ())]
            drawn_line = fragment.line
    return lines


def _rows(fragments: Sequence[Fragment]) -> list[Line]:
    rows: list[Line] = []
    level = (each for each in fragments if each.is_upright and each.box.height > 0)
    for fragment in sorted(level, key=lambda each: each.box.middle):
        if rows and rows[-1][0].box.is_level_with(fragment.box):
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda each: each.box.left) for row in rows]


def _gutters(rows: Sequence[Line]) -> list[float]:
    """Find where several fragments start, or where a right-aligned column starts."""
    starts = Counter(round(each.box.left) for row in rows for each in row)
    ends: dict[int, list[int]] = {}
    for row in rows:
        for fragment in row[1:]:
            ends.setdefault(round(fragment.box.right), []).append(round(fragment.box.left))
    for lefts in ends.values():
        starts[min(lefts)] = max(starts[min(lefts)], len(lefts))
    return sorted(at - 1.5 for at, count in starts.most_common(MAX_GUTTERS) if count > 1)


def _bands(rows: Sequence[Line], gutter: float) -> Iterator[_Band]:
    """A band ends at text that crosses the gutter, and at a wide space above a row."""
    runs: list[list[Line]] = [[]]
    for row in rows:
        if any(_crosses(each, gutter) for each in row):
            runs.append([])
            continue
        box = row[0].box
        if runs[-1] and box.top - runs[-1][-1][0].box.bottom > 2 * box.height:
            runs.append([])
        runs[-1].append(row)
    for run in runs:
        for _, parts in groupby(_between_blank_lines(run), key=_are_cells):
            band_rows = [row for part in parts for row in part]
            left = [[each for each in row if each.box.left < gutter] for row in band_rows]
            right = [[each for each in row if each.box.left >= gutter] for row in band_rows]
            if any(left) and any(right) and len(band_rows) > 1:
                yield _Band(left, right)


def _between_blank_lines(rows: Sequence[Line]) -> list[list[Line]]:
    parts: list[list[Line]] = []
    for row in rows:
        box = row[0].box
        if not parts or box.top - parts[-1][-1][0].box.bottom > 0.7 * box.height:
            parts.append([])
        parts[-1].append(row)
    return parts


def _are_cells(rows: Sequence[Line]) -> bool:
    """Whether these rows are a small table, which may be between two parts in columns."""
    if len(rows) < 2 or any(len(row) < 2 for row in rows):
        return False
    return not any(_is_running_text([row[side] for row in rows]) for side in (0, -1))


def _crosses(fragment: Fragment, gutter: float) -> bool:
    box = fragment.box
    return box.left < gutter and box.right > gutter + 2 - MIN_GAP * box.height


def _is_columns(band: _Band) -> bool:
    """Whether there is running text on both sides."""
    left = [row[-1] for row in band.left if row]
    right = [row[0] for row in band.right if row]
    if _is_labels([row[0] for row in band.left if len(row) > 1], len(left)):
        return False
    return _is_running_text(left) and _is_running_text(right)


def _is_labels(first_cells: Sequence[Fragment], lines: int) -> bool:
    """Whether a table's column of short cells comes before the text."""
    cells = [each for each in first_cells if len(each.text) < MAX_CELL_CHARS / 2]
    return 2 * len(cells) > lines and not _is_running_text(first_cells)


def _is_running_text(lines: Sequence[Fragment]) -> bool:
    """Whether sentences continue from line to line, which the cells of a table do not."""
    if len(lines) < 2 or not any(_PUNCTUATION.search(each.text) for each in lines):
        return False
    widths = sorted(each.box.width for each in lines)
    full = widths[-1 - len(widths) // 10]
    if full < 7 * median(each.box.height for each in lines):
        return False
    wraps = sum(1 for before, after in pairwise(lines) if _wraps(before, after, full))
    return 3 * wraps >= len(lines) - 1


def _wraps(before: Fragment, after: Fragment, full_width: float) -> bool:
    text, start = before.text.rstrip(), after.text[0]
    if _SENTENCE_END.search(text):
        return False
    if _CHINESE.search(text[-2:]) and _CHINESE.search(after.text[:2]):
        return before.box.width > full_width - 1.6 * before.box.height
    continues = start.islower() or text.endswith((",", BROKEN_WORD))
    return continues and before.box.width > 0.6 * full_width


def _as_columns(band: _Band, depth: int) -> list[Line]:
    lines: list[Line] = []
    for start, end in pairwise([0, *_table_rows(band), len(band.left)]):
        for side in (band.left, band.right):
            fragments = [each for row in side[start:end] for each in row]
            lines += order_lines(sorted(fragments, key=lambda each: each.order), depth + 1)
    return lines


def _table_rows(band: _Band) -> list[int]:
    """Find the rows of a table of long cells: both sides start a paragraph at the same height."""
    tops = [(left or right)[0].box.top for left, right in zip(band.left, band.right, strict=True)]
    pitch = min(
        (
            after[0].box.top - before[0].box.top
            for side in (band.left, band.right)
            for before, after in pairwise(filter(None, side))
        ),
        default=0,
    )
    left, right = (_paragraph_starts(side, tops, pitch) for side in (band.left, band.right))
    shared = [at for at in sorted(left | right) if band.left[at] and band.right[at]]
    shared = [
        at for at in shared if _starts_sentence(band.left, at) and _starts_sentence(band.right, at)
    ]
    return shared if 3 * len(shared) >= 2 * len(left | right) else []


def _paragraph_starts(side: Sequence[Line], tops: Sequence[float], pitch: float) -> set[int]:
    filled = [at for at, row in enumerate(side) if row]
    return {at for above, at in pairwise(filled) if tops[at] - tops[above] > 1.15 * pitch}


def _starts_sentence(side: Sequence[Line], at: int) -> bool:
    return not side[at][0].text[0].islower()


def _is_table_by_columns(band: _Band) -> bool:
    """Whether full rows were drawn one side after the other. Two lists side by side are not."""
    rows = [left + right for left, right in zip(band.left, band.right, strict=True)]
    if len(rows) < 3 or not all([*band.left, *band.right]) or band.crossings > 1:
        return False
    for row in rows:
        middles = [each.box.middle for each in row]
        if max(middles) - min(middles) > 0.2 * row[0].box.height:
            return False
    left, right = [row[-1] for row in band.left], [row[0] for row in band.right]
    if any(map(_are_values, (left, right))):
        return True
    orders = band.orders
    is_whole = len(orders) == max(orders) - min(orders) + 1
    is_short = median(len(each.text) for row in rows for each in row) <= MAX_CELL_CHARS / 2
    return is_whole and is_short and all(len(row) == len(rows[0]) > 2 for row in rows)


def _are_values(cells: Sequence[Fragment]) -> bool:
    return 3 * sum(1 for each in cells if _VALUE.fullmatch(each.text.strip())) >= 2 * len(cells)


def _values_by_label(rows: Sequence[Line]) -> dict[int, Line]:
    """A form that was printed to a PDF often draws all its labels first, and then the values."""
    values: dict[int, Line] = {}
    for row in rows:
        for label, value in pairwise(row):
            if value.line == label.line or _is_label(value) or _has_fill_in_line(value):
                continue
            is_written_on = _has_fill_in_line(label) and value.box.left < label.box.right
            if is_written_on or (_is_label(label) and len(label.text) <= MAX_CELL_CHARS):
                values[label.order] = [value]
    return values


def _has_fill_in_line(fragment: Fragment) -> bool:
    return fragment.text.rstrip().endswith("___")


def _is_label(fragment: Fragment) -> bool:
    return fragment.text.rstrip("_ ").endswith((":", "："))
