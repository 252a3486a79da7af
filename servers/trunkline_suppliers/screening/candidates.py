"""Finding the few names of a list that share the most with a given one."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from rapidfuzz import process
from rapidfuzz.distance import OSA

from trunkline_suppliers.screening.abbreviations import generic_meanings
from trunkline_suppliers.screening.comparison import join_words
from trunkline_suppliers.screening.words import Word, make_word

MAX_LONGER_WORDS = 20

_MIN_TRUNCATED_CHARS = 4


class SoundIndex:
    """An index of names by the sound of their words. Names are numbered as they are added.

    Add all names and call `sort` before the first search.
    """

    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._sounds: list[str] = []
        self._by_sound: dict[str, list[int]] = {}
        self._by_outline: dict[str, set[str]] = defaultdict(set)
        self._by_joined: dict[str, list[int]] = defaultdict(list)

    def add(self, words: Sequence[Word]) -> None:
        number = len(self._sizes)
        self._sizes.append(len(words))
        for each in words:
            if each.sound not in self._by_sound:
                self._by_sound[each.sound] = []
                self._by_outline[each.outline].add(each.sound)
            self._by_sound[each.sound].append(number)
        for sound in _joined_sounds(words):
            self._by_joined[sound].append(number)

    def sort(self) -> None:
        self._sounds = sorted(self._by_sound)

    def nearest(self, words: Sequence[Word], limit: int) -> list[int]:
        """The names that share most with these words, for their length."""
        shared: dict[int, float] = defaultdict(float)
        for each in dict.fromkeys(words):
            near = self._find_near(each)
            # Among equals, a rare word decides.
            rarity = 0.5 / (1 + len(near))
            for number, closeness in near.items():
                shared[number] += closeness + rarity
        for sound in _joined_sounds(words):
            for number in self._by_sound.get(sound, ()):
                shared[number] += 2
        size, sizes = len(words), self._sizes
        return heapq.nlargest(
            limit, shared, key=lambda n: shared[n] / min(size, sizes[n]) + shared[n] - sizes[n] / 20
        )

    def _find_near(self, each: Word) -> dict[int, float]:
        sounds = set(self._by_outline.get(each.outline, ()) if len(each.outline) > 1 else ())
        if not each.vowelless and len(each.outline) < 3:
            sounds.clear()
        if len(each.sound) > 2:
            edits = 2 if len(each.sound) > 6 else 1
            found = process.extract(
                each.sound, self._sounds, scorer=OSA.distance, score_cutoff=edits, limit=None
            )
            sounds.update(sound for sound, _, _ in found)
        near = {
            n: 0.7
            for sound in self._abbreviation_sounds(each)
            for n in self._by_sound.get(sound, ())
        }
        for sound in sorted(sounds):
            near.update(dict.fromkeys(self._by_sound[sound], 0.8))
        for numbers in (self._by_joined.get(each.sound, ()), self._by_sound.get(each.sound, ())):
            near.update(dict.fromkeys(numbers, 1.0))
        return near

    def _abbreviation_sounds(self, each: Word) -> Iterator[str]:
        """The sounds of words that this one may be short for, or that may be short for it."""
        sound = each.sound
        yield from (make_word(meaning).sound for meaning in sorted(generic_meanings(each.text)))
        yield from (sound[:length] for length in range(_MIN_TRUNCATED_CHARS, len(sound)))
        if len(sound) >= _MIN_TRUNCATED_CHARS:
            start = bisect_left(self._sounds, sound)
            following = self._sounds[start : start + MAX_LONGER_WORDS]
            yield from takewhile(lambda longer: longer.startswith(sound), following)


def _joined_sounds(words: Sequence[Word]) -> list[str]:
    """For a name written with a space more or less."""
    runs: list[Sequence[Word]] = list(pairwise(words))
    # Abd al-Karim is also written as one word.
    runs += [words[at - 1 : at + 2] for at in range(1, len(words) - 1) if words[at].text == "al"]
    if len(words) > 2:
        runs.append(words)
    return list(dict.fromkeys(join_words(run).sound for run in runs))
