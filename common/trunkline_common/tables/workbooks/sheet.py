"""One sheet of a workbook in memory. Only filled cells are stored, so gaps cost nothing."""

from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from trunkline_common.tables.workbooks.fonts import Run, shown_text

MAX_CELLS = 20_000_000
LAST_COLUMN = 16_383
# The first columns keep their index. After them, empty columns are removed.
_FIXED_COLUMNS = 256


class TooManyCells(ValueError):
    """The error for a sheet with more than `MAX_CELLS` filled cells."""

    def __init__(self) -> None:
        super().__init__(f"a sheet may have at most {MAX_CELLS:,} filled cells")


class Merge(NamedTuple):
    """A range of merged cells, with both ends included. Rows count from 1, columns from 0."""

    top: int
    left: int
    bottom: int
    right: int


class Sheet:
    """A sheet's filled cells and merged ranges. Call `finish` after the last one is added."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.merges: list[Merge] = []
        self.continued: dict[int, set[int]] = {}
        """For a row, the columns whose cell is merged with the one above it."""
        self.widths: dict[tuple[int, int], int] = {}
        """For a row and column, how many columns its cell is merged across."""
        self.bold: dict[int, set[int]] = {}
        """For a row, the columns whose text is bold."""
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        """`finish` leaves out the cells of these rows and columns."""
        self._rows: dict[int, dict[int, str]] = {}
        self._far_places: dict[int, int] = {}
        self._count = 0

    def __bool__(self) -> bool:
        return bool(self._rows)

    def put(self, row: int, column: int, text: str) -> None:
        if text and not text.isspace():
            self._count_cells(1)
            self._rows.setdefault(row, {})[column] = text

    def put_shown(self, row: int, column: int, runs: Sequence[Run]) -> None:
        self.put(row, column, shown_text(runs))
        fonts = [font for text, font in runs if text.strip()]
        if fonts and fonts[0].is_bold:
            self.bold.setdefault(row, set()).add(column)

    def hide_columns(self, first: int, last: int) -> None:
        self.hidden_columns.update(range(max(first, 0), min(last, LAST_COLUMN) + 1))

    def finish(self) -> None:
        """Drop hidden cells, and copy each cell that is merged downwards into the rows below."""
        if self.hidden_rows or self.hidden_columns:
            self._drop_hidden()
        self._rows = dict(sorted(self._rows.items()))
        columns = {column for cells in self._rows.values() for column in cells}
        far = sorted(column for column in columns if column >= _FIXED_COLUMNS)
        self._far_places = {column: place for place, column in enumerate(far, _FIXED_COLUMNS)}
        numbers = list(self._rows)
        for merge in self.merges:
            if not (text := self._rows.get(merge.top, {}).get(merge.left)):
                continue
            place = self._far_places.get(merge.left, merge.left)
            below = numbers[bisect_right(numbers, merge.top) : bisect_right(numbers, merge.bottom)]
            self._count_cells(len(below))
            for row in below:
                # Some programs write the value into every cell of the range, or keep old ones.
                self._rows[row][merge.left] = text
                self.continued.setdefault(row, set()).add(place)
                if merge.left in self.bold.get(merge.top, ()):
                    self.bold.setdefault(row, set()).add(merge.left)
            if merge.right > merge.left:
                for row in (merge.top, *below):
                    self.widths[row, place] = merge.right - merge.left + 1

    def lines(self) -> Generator[tuple[int, list[str]]]:
        for row, cells in self._rows.items():
            placed = dict(self._by_place(cells)) if self._far_places else cells
            line = [""] * (max(placed) + 1)
            for place, text in placed.items():
                line[place] = text
            yield row, line

    def _drop_hidden(self) -> None:
        self.merges = [shown for merge in self.merges if (shown := self._visible_part(merge))]
        for row, cells in list(self._rows.items()):
            for column in cells.keys() & self.hidden_columns:
                del cells[column]
            if row in self.hidden_rows or not cells:
                del self._rows[row]

    def _visible_part(self, merge: Merge) -> Merge | None:
        """A merged cell shows its text while any part of it is shown, so the text moves there."""
        rows, columns = range(merge.top, merge.bottom + 1), range(merge.left, merge.right + 1)
        top = next((row for row in rows if row not in self.hidden_rows), None)
        left = next((column for column in columns if column not in self.hidden_columns), None)
        if top is None or left is None:
            return None
        self.put(top, left, self._rows.get(merge.top, {}).get(merge.left, ""))
        return merge._replace(top=top, left=left)

    def _by_place(self, cells: dict[int, str]) -> Iterator[tuple[int, str]]:
        return ((self._far_places.get(column, column), text) for column, text in cells.items())

    def _count_cells(self, count: int) -> None:
        self._count += count
        if self._count > MAX_CELLS:
            raise TooManyCells
