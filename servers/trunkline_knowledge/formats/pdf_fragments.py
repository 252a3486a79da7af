"""The text on a PDF page, as pieces of lines with their positions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from trunkline_knowledge.formats.pdf_characters import (
    Box,
    raw,
    read_characters,
    rotation_at,
    upright,
)

BROKEN_WORD = "\x02"
"""What PDFium gives for a hyphen at the end of a line, in place of the hyphen and the break."""

MIN_GAP = 0.7
"""The least gap between columns or cells, in line heights. A word space is about 0.25."""

_WORD = re.compile(r"([^\s_\x02]+\x02?|_+|\x02)(\s*)")


@dataclass(frozen=True, slots=True)
class Fragment:
    """Adjacent words on one line, such as a table's cell or a line of one column."""

    text: str
    box: Box
    order: int
    """Its index in the drawing order."""
    line: int
    """PDFium's line, which may run across columns."""
    is_upright: bool = True
    """Whether it has the same direction as most of the page's text."""


def read_fragments(layer: Any) -> tuple[list[Fragment], int]:
    """Return the fragments in drawing order, and the rotation that made the text upright."""
    handle, rect = layer.raw, raw.FS_RECTF()
    text, places = read_characters(layer)

    def box_at(index: int, rotation: int) -> Box:
        raw.FPDFText_GetLooseCharBox(handle, index, rect)
        return upright(rect, rotation)

    found: list[tuple[Fragment, int]] = []
    line, rotation, words, box = 0, 0, list[str](), Box(0, 0, 0, 0)

    def end_fragment() -> None:
        if words:
            found.append(
                (Fragment(_join_surrogates("".join(words)), box, len(found), line), rotation)
            )
            words.clear()

    for word in _WORD.finditer(text):
        first, last = places[word.start()], places[word.end(1) - 1]
        if not words:
            rotation = rotation_at(handle, first)
        here = box_at(first, rotation).union(box_at(last, rotation))
        if words and _is_new_line(box, here):
            end_fragment()
            line += 1
        elif words and _is_separate(box, here):
            end_fragment()
        box = box.union(here) if words else here
        is_last = "\n" in word[2] or word[1].endswith(BROKEN_WORD)
        words.append(word[1] if is_last else word[0])
        # A line to write on ends the label before it.
        if is_last or word[1].startswith("___"):
            end_fragment()
        if is_last:
            line += 1
    end_fragment()
    return _flag_rotated(found)


def _is_new_line(before: Box, word: Box) -> bool:
    """PDFium misses the step back to the left if the columns' lines are not level."""
    return before.left - word.right > MIN_GAP * word.height and word.top > before.top + 1


def _is_separate(before: Box, word: Box) -> bool:
    height = max(min(before.height, word.height), 1)
    is_on_next_line = word.top >= before.bottom - 0.2 * height
    return word.left - before.right > MIN_GAP * height or is_on_next_line


def _flag_rotated(found: Sequence[tuple[Fragment, int]]) -> tuple[list[Fragment], int]:
    sizes = Counter[int]()
    for fragment, rotation in found:
        sizes[rotation] += len(fragment.text)
    usual = max(sizes, key=sizes.__getitem__, default=0)
    fragments = [
        each if rotation == usual else replace(each, is_upright=False) for each, rotation in found
    ]
    return fragments, usual


def _join_surrogates(text: str) -> str:
    """PDFium gives a rare Chinese character, or an emoji, as a surrogate pair."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
