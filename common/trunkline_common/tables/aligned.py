"""Fixed-width text tables: columns lined up with spaces, under a header and a rule."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

_RUN = re.compile(r"\S+")
_VALUE = re.compile(r"[-(]?\d[-\d.,/ ]*\)?")
_PHRASE = re.compile(r"\S+(?: \S+)*")


class Extent(NamedTuple):
    """Where some text starts and ends on the printed line."""

    start: int
    end: int


def column_extents(lines: Iterable[str]) -> list[Extent]:
    """Find the columns from the gaps in the rule, or else in the header. Empty if no rule."""
    best: list[Extent] = []
    for above, line in pairwise(each.rstrip() for each in lines):
        if line.strip(" -=_─") or not line or not re.search(r"[^\W\d_]", above):
            continue
        runs = [extent for extent, _ in _find_extents(_RUN, line)]
        names = list(_find_extents(_PHRASE, above))
        # The rule above a total follows a record, and a record has a date or an amount.
        if best and any(_VALUE.fullmatch(name) for _, name in names):
            continue
        extents = runs if len(runs) > 1 else [extent for extent, _ in names]
        if len(extents) > max(1, len(best)):
            best = extents
    return best


def split_line(line: str, columns: Sequence[Extent]) -> list[str]:
    """Split a line into cells. Text goes to the column that it overlaps most, or the nearest."""
    cells: list[list[str]] = [[] for _ in columns]
    for phrase, text in _find_extents(_PHRASE, line):
        overlapping = [
            place
            for place in _nearby_columns(phrase, columns)
            if _overlap(phrase, columns[place]) > 0
        ]
        # Two full columns have only one space between them.
        words = (
            _find_extents(_RUN, text, phrase.start) if len(overlapping) > 1 else [(phrase, text)]
        )
        for extent, word in words:
            nearest = max(
                _nearby_columns(extent, columns), key=lambda at: _overlap(extent, columns[at])
            )
            cells[nearest].append(word)
    return [" ".join(words) for words in cells]


def _nearby_columns(extent: Extent, columns: Sequence[Extent]) -> range:
    first = bisect_right(columns, (extent.start, extent.start)) - 1
    last = bisect_right(columns, (extent.end, extent.end))
    return range(max(first, 0), min(last + 1, len(columns)))


def _overlap(first: Extent, second: Extent) -> int:
    return min(first.end, second.end) - max(first.start, second.start)


def _find_extents(
    pattern: re.Pattern[str], text: str, start: int = 0
) -> Iterator[tuple[Extent, str]]:
    """Yield each match with its extent. A Chinese character is two columns wide."""
    widths = (2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)
    places = range(start, start + len(text) + 1)
    if not text.isascii():
        places = list(accumulate(widths, initial=start))
    for found in pattern.finditer(text):
        yield Extent(places[found.start()], places[found.end()]), found[0]
