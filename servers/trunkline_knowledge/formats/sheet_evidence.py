"""Evidence for whether a sheet's row is a header: the shapes of its cells, and bold type."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from trunkline_common.tables.grids import Grid
from trunkline_common.tables.headers import Line

_TEXT_SHAPE = ""
"""The shape of a cell with no digit, and of a sentence."""

_MAX_VALUE_CHARS = 40
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"[-+(]?\d+(?:[,' ]\d{3})*(?:\.\d+)?\)?|[-+]?\d+(?:\.\d{3})*,\d+")
_FIGURE = re.compile(r"\d+(?:,\d{3})*")
_LETTERS = re.compile(r"[^\W\d]+")
_YEAR = re.compile(r"(?:19|20)\d\d")
_LABELLED = re.compile(r"[^\d:：]{1,30}(?:：|: ).+")


def header_score(grid: Grid, row: Line, below: Sequence[Line]) -> int:
    """Return above 0 if the row names the columns below, and below 0 if it is a data row."""
    cells, places = row[1], _filled_places(row)
    below = [each for each in below if each[1] != cells]  # a printed list repeats its header
    bold = grid.bold.get(row[0], ())
    if len(places) > 1 and places[0] in bold and places[1] not in bold:
        return -1  # a label and its value
    years = _year_places(row)
    score = 0
    for place in places:
        column = _column(below, place)
        if place in years and not any(map(_YEAR.fullmatch, column[:1])):
            score += 1
        else:
            score += _name_score(cells[place], column)
    if is_bold(grid, row) and not any(is_bold(grid, each) for each in below[:1]):
        score += 2
    has_empty_corner = places[0] > 0 and len(_column(below, places[0] - 1)) == len(below)
    return score + 1 if has_empty_corner and score == 0 else score


def may_be_pairs(grid: Grid, row: Line, below: Sequence[Line]) -> bool:
    """Whether the rows may be a form, with a label before each value. Labels do not repeat."""
    places = _filled_places(row)
    if len(places) % 2 or (grid.separator and len(places) > 2):
        return False
    labels = [_column(below, place) for place in places[::2]]
    if any(len(set(column)) < len(column) for column in labels):
        return False
    return not any(_heads_longer_texts(row[1][place], _column(below, place)) for place in places)


def has_own_labels(row: Line) -> bool:
    """Whether the row is like "Dept: IT | By: Ann" or "Dept: | IT".

    A row in which every cell ends with a colon may still be a header.
    """
    cells = [cell for cell in row[1] if cell]
    ends = [cell.endswith((":", "：")) for cell in cells]
    labelled = [cell for cell in cells if _LABELLED.fullmatch(cell)]
    return 2 * len(labelled) >= len(cells) or (ends[0] and not all(ends))


def starts_new_table(
    grid: Grid, row: Line, below: Sequence[Line], names: Line, above: Sequence[Line]
) -> bool:
    """Whether a row that looks like a header cannot be one more row of the table above."""
    cells, places = row[1], _filled_places(row)
    if set(filter(None, cells)) & set(names[1]):
        return True
    if any(cells[place] in _column(above, place) for place in places):
        return False
    if is_bold(grid, row) or _year_places(row) or max(places) != max(_filled_places(names)):
        return True
    shapes = [(_usual_shape(_column(above, at)), _usual_shape(_column(below, at))) for at in places]
    # One word among figures may be a value, such as "on leave".
    has_other_columns = any(old != new for old, new in shapes if None not in (old, new))
    return has_other_columns or len([new for _, new in shapes if new]) > 1


def continues(row: Line, header: Sequence[Line], above: Sequence[Line]) -> bool:
    """Whether a row after an empty one has values like those of the table above."""
    cells, places = row[1], _filled_places(row)
    width = max(len(each) for _, each in (*header, *above))
    if max(places) >= width or has_own_labels(row):
        return False
    alike = unlike = 0
    is_full = len(places) >= min(len(_filled_places(each)) for each in above)
    for place in places:
        column, shape = _column(above, place), _shape(cells[place])
        shapes = set(map(_shape, column))
        if (is_full and cells[place] in column) or (shape != _TEXT_SHAPE and shape in shapes):
            alike += 1
        elif shape != _TEXT_SHAPE and shapes == {_TEXT_SHAPE}:
            unlike += 1
    return alike > unlike


def is_bold(grid: Grid, row: Line) -> bool:
    bold = grid.bold.get(row[0], ())
    return bool(bold) and all(place in bold for place in _filled_places(row))


def _name_score(name: str, column: Sequence[str]) -> int:
    if name in column:
        return -1
    shape, usual = _shape(name), _usual_shape(column)
    if shape == _TEXT_SHAPE:
        return 1 if usual and _shape(column[0]) == usual else 0
    # "Q1" may name a column of figures, but "mail01" above other codes is one of them.
    if shape in map(_shape, column) or (column and usual is None):
        return -1
    return 1 if usual == "9" and len(column) > 1 else 0


def _heads_longer_texts(name: str, column: Sequence[str]) -> bool:
    return bool(column) and all(len(cell) >= 3 * len(name) for cell in column)


def _year_places(row: Line) -> list[int]:
    """Return the columns of the row's years, if they are consecutive."""
    years = {at: int(cell) for at, cell in enumerate(row[1]) if _YEAR.fullmatch(cell)}
    steps = {abs(after - before) for before, after in pairwise(years.values())}
    return list(years) if steps == {1} else []


def _shape(cell: str) -> str:
    """Any number gives "9", and "INC-0042" gives "a-9"."""
    if len(cell) > _MAX_VALUE_CHARS or not _DIGIT.search(cell):
        return _TEXT_SHAPE
    text = cell.strip("~")
    return "9" if _NUMBER.fullmatch(text) else _LETTERS.sub("a", _FIGURE.sub("9", text))


def _usual_shape(column: Sequence[str]) -> str | None:
    """Return the shape of most cells, or None for a column of mixed values."""
    shapes = Counter(map(_shape, column)).most_common(1)
    return next((shape for shape, count in shapes if 3 * count >= 2 * len(column)), None)


def _column(rows: Sequence[Line], place: int) -> list[str]:
    return [cells[place] for _, cells in rows if place < len(cells) and cells[place]]


def _filled_places(row: Line) -> list[int]:
    return [place for place, cell in enumerate(row[1]) if cell]
