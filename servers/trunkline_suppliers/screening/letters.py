"""Names as sequences of letters, to match those typed without spaces or truncated by a field."""

import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from trunkline_suppliers.screening import vocabulary
from trunkline_suppliers.screening.words import tokenize

MAX_LONGER_NAMES = 50

_MIN_LETTERS = 10
# A name that ends inside a word of another was truncated, if a field could be that narrow. One that
# ends with a whole word may be complete, unless it fills a usual field width, with or without the
# next space.
_NARROWEST_FIELD = 15
_USUAL_WIDTHS = (20, 25, 30, 35, 40, 50, 60)
_WIDE_FIELD = 29


@dataclass(frozen=True, slots=True)
class LetterSequence:
    """A name's letters and digits in their written order."""

    words: tuple[str, ...]
    joined: str
    width: int
    """What it takes up in a field, where a Chinese character counts twice."""
    closed: bool
    """It ends in a closing quote or bracket, so it was not truncated."""

    def is_truncation_of(self, other: "LetterSequence") -> bool:
        if len(self.joined) >= len(other.joined) or not other.joined.startswith(self.joined):
            return False
        if self.closed:
            return False
        if len(self.joined) in accumulate(map(len, other.words)):
            fills = self.width in _USUAL_WIDTHS or self.width + 1 in _USUAL_WIDTHS
            if self.words[-1] in vocabulary.LEGAL_FORMS:
                return False
            if self.width >= _WIDE_FIELD:
                return fills or _has_distinctive_word(self.words)
            return fills and _has_distinctive_word(self.words)
        if self.width >= _WIDE_FIELD or self.width in _USUAL_WIDTHS:
            return True
        is_one_run = len(self.words) == 1 and self.width > _NARROWEST_FIELD + 2
        return is_one_run or (
            self.width >= _NARROWEST_FIELD and _has_distinctive_word(self.words[:-1])
        )


def letter_sequences(text: str) -> list[LetterSequence]:
    """The whole name. Also without "and", which may be "&", and without a leading form or "the"."""
    width = len(text)
    if not text.isascii():
        width += sum(1 for each in text if unicodedata.east_asian_width(each) in "WF")
    words = tuple(tokenize(text))
    runs = [words]
    if "and" in words:
        runs.append(tuple(each for each in words if each != "and"))
    if len(words) > 1 and (words[0] in vocabulary.LEGAL_FORMS or words[0] == "the"):
        runs += [run[1:] for run in runs]
    closed = text.endswith(('"', "»", "”", ")"))
    return [LetterSequence(run, "".join(run), width, closed) for run in runs]


class LetterIndex:
    """An index of numbered names by their letters. Add all and call `sort` before a search."""

    def __init__(self) -> None:
        self._names: dict[str, list[tuple[LetterSequence, int]]] = defaultdict(list)
        self._sorted: list[str] = []

    def add(self, text: str, number: int) -> None:
        for each in letter_sequences(text):
            self._names[each.joined].append((each, number))

    def sort(self) -> None:
        self._sorted = sorted(self._names)

    def find_same(self, asked: LetterSequence) -> list[tuple[LetterSequence, int]]:
        return self._names.get(asked.joined, [])

    def find_truncations(self, asked: LetterSequence) -> Iterator[tuple[int, bool]]:
        """Yield the names that this one is a truncation of (True), and its truncations (False)."""
        if len(asked.joined) < _MIN_LETTERS:
            return
        start = bisect_left(self._sorted, asked.joined)
        for joined in self._sorted[start : start + MAX_LONGER_NAMES]:
            if not joined.startswith(asked.joined):
                break
            yield from (
                (n, True) for each, n in self._names[joined] if asked.is_truncation_of(each)
            )
        for length in range(_MIN_LETTERS, len(asked.joined)):
            shorter = self._names.get(asked.joined[:length], ())
            yield from ((n, False) for each, n in shorter if each.is_truncation_of(asked))


def _has_distinctive_word(words: tuple[str, ...]) -> bool:
    """Whether some word is not one that many names start with."""
    common = (
        vocabulary.GENERIC,
        vocabulary.PLACES,
        vocabulary.SYNONYMS,
        vocabulary.FILLERS,
        vocabulary.LEGAL_FORMS,
        vocabulary.LEGAL_WORDS,
    )
    return any(
        not any(each in group or each.removesuffix("s") in group for group in common)
        for each in words
    )
