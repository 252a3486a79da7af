"""Splitting a long text into pieces at its structure, and merging the notes on those pieces."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

NOTHING = "NOTHING"
"""What a sub-agent replies if its piece has nothing on the task."""
_OVERLAP_SHARE = 0.05
# The patterns match UTF-8 bytes. This one also finds a Chinese chapter heading, 第…章.
_SECTION_BREAK = re.compile(
    rb"\n(?=#{1,6} |\f|(?:class|def|function) |Chapter \w|\xe7\xac\xac.{1,18}\xe7\xab\xa0)"
)
_BREAKS_BEST_FIRST = [
    _SECTION_BREAK,
    re.compile(rb"\n\r?\n"),  # a paragraph
    re.compile(rb"\n"),
    re.compile(rb"[.!?] |\xe3\x80\x82"),  # a sentence
    re.compile(rb"(?=[^\x80-\xbf])"),  # a character
]


@dataclass(frozen=True)
class Piece:
    """A part of a text that fits in a model's window."""

    text: str
    overlap: str
    """The end of the piece before, unless that one ended with a section."""
    first_line: int


def split_into_pieces(text: str, tokens: int) -> Iterator[Piece]:
    """The pieces' texts, joined, are the text again."""
    data, size = text.encode(), max(tokens * 4, 16)
    start, line, overlap = 0, 1, ""
    while start < len(data):
        end, ends_section = _find_end(data, start, size)
        piece = data[start:end].decode()
        yield Piece(piece, overlap, line)
        tail = piece[-math.ceil(len(piece) * _OVERLAP_SHARE) :]
        overlap = "" if ends_section else tail.partition("\n")[2] or tail
        start, line = end, line + piece.count("\n")


def _find_end(data: bytes, start: int, size: int) -> tuple[int, bool]:
    """Where the piece that begins at `start` ends, and whether a section ends there."""
    if start + size < len(data):
        for pattern in _BREAKS_BEST_FIRST:
            if breaks := list(pattern.finditer(data, start + size // 2, start + size)):
                return breaks[-1].end(), pattern is _SECTION_BREAK
    return len(data), True


def merge_notes(notes: Sequence[tuple[Piece, str]]) -> list[str]:
    """Drop empty notes, and lines that the note before has already given for the overlap."""
    merged, previous = list[str](), set[str]()
    for piece, note in notes:
        lines = [line for line in note.splitlines() if line.strip(" .") != NOTHING]
        new = [line for line in lines if not (line in previous and _is_from_overlap(line, piece))]
        if any(map(str.strip, new)):
            merged.append("\n".join(new))
        previous = set(lines)
    return merged


def _is_from_overlap(line: str, piece: Piece) -> bool:
    quoted = line.strip("-* ")
    return quoted in piece.overlap and quoted not in piece.text
