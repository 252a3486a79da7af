"""Splitting a document into passages. No passage crosses a heading, page, slide or sheet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trunkline_knowledge.cleanup import clean_label, clean_text
from trunkline_knowledge.documents import Document

# Sizes are in bytes of UTF-8, because a byte carries about as much in Chinese as in English.
PASSAGE_BYTES, OVERLAP_BYTES, MAX_PASSAGE_BYTES = 1200, 200, 1800

_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (r"\n\n", r"[.!?]\s+|[。！？；][”’」）]?\s*", r"\n", r"[，、,;]\s*|\s+")
)


@dataclass(frozen=True, slots=True)
class Passage:
    """The unit of search: a piece of one section of a document."""

    location: str
    heading: str
    text: str
    overlap: int
    """How many of its first characters also end the passage before it."""


def split_document(document: Document) -> list[Passage]:
    found: list[Passage] = []
    for section in document.sections:
        place = clean_label(section.location, 400), clean_label(section.heading, 400)
        found += (
            Passage(*place, text, overlap) for text, overlap in split_text(clean_text(section.text))
        )
    return found


def split_text(text: str) -> Iterator[tuple[str, int]]:
    """Yield pieces with their overlaps. Without the overlaps, the pieces join to give the text."""
    start = previous_end = 0
    while previous_end < len(text):
        end = _passage_end(text, start, previous_end)
        yield text[start:end], previous_end - start
        start, previous_end = _next_start(text, start, end), end


def _passage_end(text: str, start: int, previous_end: int) -> int:
    """End at the best break in the passage's second half. A short remainder is not split off."""
    longest = _chars_that_fit(text[start : start + MAX_PASSAGE_BYTES], MAX_PASSAGE_BYTES)
    if start + longest == len(text):
        return len(text)
    length = _chars_that_fit(text[start : start + PASSAGE_BYTES], PASSAGE_BYTES)
    breaks = _find_breaks(text, max(start + length // 2, previous_end + 1), start + length)
    return breaks[-1] if breaks else start + length


def _next_start(text: str, start: int, end: int) -> int:
    """Start at the best break in the first two thirds of the longest allowed overlap."""
    reversed_tail = text[max(start, end - OVERLAP_BYTES) : end][::-1]
    earliest = end - _chars_that_fit(reversed_tail, OVERLAP_BYTES)
    breaks = _find_breaks(text, earliest, end - (end - earliest) // 3)
    return breaks[0] if breaks else earliest


def _chars_that_fit(text: str, size: int) -> int:
    """Return how many of the first characters fit in `size` bytes."""
    return len(text.encode()[:size].decode(errors="ignore"))


def _find_breaks(text: str, start: int, end: int) -> list[int]:
    """Return the positions of the strongest kind of break in that range."""
    for pattern in _BREAKS:
        if places := [found.end() for found in pattern.finditer(text, start, end)]:
            return places
    return []
