"""Likely typos in the first word of a name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from anyascii import anyascii
from rapidfuzz import process
from rapidfuzz.distance import OSA

from trunkline_common.han import has_han
from trunkline_suppliers.mentions.tokens import Words
from trunkline_suppliers.screening.vocabulary import GENERIC

_MIN_LETTERS = 5
_MIN_LETTERS_FOR_TWO_EDITS = 9
_MAX_CORRECTIONS_PER_WORD = 5


class Correction(NamedTuple):
    """A name may start at `first`, if the word at `position` is replaced with `word`."""

    first: int
    position: int
    word: str


class TypoIndex:
    """The starts of names: a word, or two Chinese characters.

    A typo keeps a word's first letter. In Chinese, it is another character with the same sound.
    """

    def __init__(self, names: Iterable[Words]) -> None:
        self._by_initial: defaultdict[str, list[str]] = defaultdict(list)
        self._by_sound: defaultdict[tuple[str, ...], list[Words]] = defaultdict(list)
        starts = {words[:2] if has_han(words[0]) else words[:1] for words in names}
        for start in sorted(starts):
            if len(start) == 2:
                self._by_sound[tuple(map(anyascii, start))].append(start)
            elif len(start[0]) >= _MIN_LETTERS and start[0].isalpha():
                self._by_initial[start[0][0]].append(start[0])

    def find_corrections(self, words: Words) -> Iterator[Correction]:
        for at, word in enumerate(words):
            if len(word) >= _MIN_LETTERS and word.isalpha() and word not in GENERIC:
                near = process.extract(
                    word,
                    self._by_initial.get(word[0], []),
                    scorer=OSA.distance,
                    score_cutoff=2 if len(word) >= _MIN_LETTERS_FOR_TWO_EDITS else 1,
                    limit=_MAX_CORRECTIONS_PER_WORD,
                )
                yield from (Correction(at, at, each) for each, edits, _ in near if edits)
        for at, pair in enumerate(pairwise(words)):
            if has_han(pair[0]):
                for start in self._by_sound.get(tuple(map(anyascii, pair)), ()):
                    wrong = [n for n in (0, 1) if start[n] != pair[n]]
                    if len(wrong) == 1:
                        yield Correction(at, at + wrong[0], start[wrong[0]])
