"""Paragraphs, headings and tables, as the readers of Word, PowerPoint and HTML give them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from trunkline_common.errors import TrunklineError

MAX_SPANNING_CELLS = 200
"""The limit on merged cells in one row."""
MAX_REPEATED_CHARS = 300
MAX_REPEATED_CHARS_ACROSS = 40


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, a table's row, or a heading if it has a `level`."""

    text: str
    level: int | None = None
    is_row: bool = False
    is_code: bool = False


@dataclass(frozen=True, slots=True)
class Cell:
    """A table's cell, and how many columns and rows it spans."""

    blocks: Sequence[Block]
    columns: int = 1
    rows: int = 1


def table_blocks(rows: Iterable[Sequence[Cell]]) -> Iterator[Block]:
    """Yield one line for each row. A merged cell is repeated in each row and column."""
    placed_rows = list(_place_cells(rows))
    # A column in which no cell starts is not visible.
    starts = sorted({column for _, placed in placed_rows for column in placed})
    for row, placed in placed_rows:
        if _is_layout(list(placed.values())):
            yield from (block for cell in row for block in cell.blocks)
        elif any(cell.blocks for cell in row):
            texts = _texts_by_column(placed, starts)
            while texts and not texts[-1]:
                texts.pop()
            yield Block(" | ".join(texts).strip(), is_row=True)


def repeated_blocks(blocks: Sequence[Block]) -> list[Block]:
    """Return what a merged cell shows in its later rows."""
    text = shorten_repeat(_one_line(blocks))
    return [Block(text)] if text else []


def shorten_repeat(text: str, max_chars: int = MAX_REPEATED_CHARS) -> str:
    """Shorten a repeat of a merged cell. Only its first row and column have the whole text."""
    return text[:max_chars] + "…" if len(text) > max_chars else text


def _place_cells(
    rows: Iterable[Sequence[Cell]],
) -> Iterator[tuple[Sequence[Cell], dict[int, Cell]]]:
    """Yield each row's own cells, and all cells that cover the row by their first column."""
    spanning: dict[int, Cell] = {}
    for row in rows:
        placed, column = dict(spanning), 0
        for cell in row:
            while column in spanning:
                column += spanning[column].columns
            placed[column] = cell
            column += cell.columns
        if row:
            yield row, placed
        spanning = {
            at: Cell(repeated_blocks(cell.blocks), cell.columns, cell.rows - 1)
            for at, cell in placed.items()
            if cell.rows > 1
        }
        if len(spanning) > MAX_SPANNING_CELLS:
            raise TrunklineError(f"has a table row with over {MAX_SPANNING_CELLS} merged cells")


def _texts_by_column(placed: Mapping[int, Cell], starts: Sequence[int]) -> list[str]:
    texts: list[str] = []
    end = 0
    for column, cell in sorted(placed.items()):
        first = bisect_left(starts, column)
        texts += [""] * min(first - end, MAX_SPANNING_CELLS)
        end = bisect_left(starts, column + cell.columns)
        text = _one_line(cell.blocks)
        repeat = shorten_repeat(text, MAX_REPEATED_CHARS_ACROSS)
        texts += [text, *[repeat] * min(end - first - 1, MAX_SPANNING_CELLS)]
    return texts


def _is_layout(cells: Sequence[Cell]) -> bool:
    """Whether the row is only a layout for parts of the document, such as whole sections."""
    return len(cells) == 1 or any(
        len(cell.blocks) > 1 and any(block.level is not None for block in cell.blocks)
        for cell in cells
    )


def _one_line(blocks: Sequence[Block]) -> str:
    """Join blocks into one line. Code keeps its line breaks, since it may be commands."""
    texts: list[str] = []
    for block in blocks:
        text = block.text.strip() if block.is_code else " ".join(block.text.split())
        texts.append(f"[{text}]" if block.is_row else text)
    return " ".join(texts)
