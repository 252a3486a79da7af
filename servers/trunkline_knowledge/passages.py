"""A document cut into passages. None crosses a heading, page, slide or sheet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trunkline_knowledge.documents import Document
from trunkline_knowledge.tidying import label, tidy

# In bytes of UTF-8, which say about as much in Chinese as in English.
SIZE, OVERLAP, LONGEST = 1200, 200, 1800

_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (r"\n\n", r"[.!?]\s+|[。！？；][”’」）]?\s*", r"\n", r"[，、,;]\s*|\s+")
)


@dataclass(frozen=True, slots=True)
class Passage:
    location: str
    heading: str
    text: str
    overlap: int
    """How many of its first characters also end the passage before it."""


def passages_of(document: Document) -> list[Passage]:
    found: list[Passage] = []
    for section in document.sections:
        place = label(section.location, 400), label(section.heading, 400)
        found += (Passage(*place, text, overlap) for text, overlap in cut(tidy(section.text)))
    return found


def cut(text: str) -> Iterator[tuple[str, int]]:
    """Pieces and their overlaps. Without the overlaps, they join to give the text."""
    start = done = 0
    while done < len(text):
        if start + _fitting(text[start : start + LONGEST], LONGEST) == len(text):
            end = len(text)
        else:
            most = _fitting(text[start : start + SIZE], SIZE)
            end = (_breaks(text, max(start + most // 2, done + 1), start + most) or [start + most])[
                -1
            ]
        yield text[start:end], done - start
        earliest = end - _fitting(text[max(start, end - OVERLAP) : end][::-1], OVERLAP)
        start, done = (_breaks(text, earliest, end - (end - earliest) // 3) or [earliest])[0], end


def _fitting(text: str, size: int) -> int:
    """How many of the first characters fit in that size."""
    return len(text.encode()[:size].decode(errors="ignore"))


def _breaks(text: str, start: int, end: int) -> list[int]:
    """The places of the strongest kind of break in that range."""
    for kind in _BREAKS:
        if places := [found.end() for found in kind.finditer(text, start, end)]:
            return places
    return []
