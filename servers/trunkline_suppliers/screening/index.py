"""One watchlist in memory: finds the few names worth comparing, and compares them."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz import process
from rapidfuzz.distance import OSA

from trunkline_suppliers.screening import names
from trunkline_suppliers.screening.comparison import (
    THRESHOLD,
    Comparison,
    compare_companies,
    compare_people,
    is_slight,
    join,
)
from trunkline_suppliers.screening.entries import Entry, Kind
from trunkline_suppliers.screening.names import Name
from trunkline_suppliers.screening.words import Word

CANDIDATES = 30


@dataclass(frozen=True, slots=True)
class Hit:
    entry: Entry
    score: float
    explanation: str


class Index:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._shelves = {
            "person": _Shelf(names.person, compare_people),
            "company": _Shelf(names.company, compare_companies),
            "other": _Shelf(names.company, compare_companies),
        }
        for entry in entries:
            for kind in [entry.kind] if entry.kind else ["person", "company"]:
                self._shelves[kind].add(entry)

    def search(self, text: str, kind: Kind | None, limit: int) -> list[Hit]:
        """The best hit on each entry, best first."""
        shelves = [self._shelves[kind]] if kind else self._shelves.values()
        hits = [
            hit
            for shelf in shelves
            for each in names.names_within(text)
            for hit in shelf.search(each, CANDIDATES + limit)
        ]
        best: dict[Entry, Hit] = {}
        for hit in sorted(hits, key=lambda hit: -hit.score):
            best.setdefault(hit.entry, hit)
        return list(best.values())[:limit]


class _Shelf:
    """The names of one kind, by the sound of their words."""

    def __init__(
        self, parse: Callable[[str], Name], compare: Callable[[Name, Name], Comparison]
    ) -> None:
        self._parse, self._compare = parse, compare
        self._names: list[tuple[Name, str, Entry]] = []
        self._sizes: list[int] = []
        self._sounds: list[str] = []
        self._by_sound: dict[str, list[int]] = {}
        self._by_outline: dict[str, set[str]] = defaultdict(set)
        self._by_joined: dict[str, list[int]] = defaultdict(list)

    def add(self, entry: Entry) -> None:
        spellings = (entry.name, *entry.aliases)
        for text in dict.fromkeys(part for each in spellings for part in names.names_within(each)):
            name, number = self._parse(text), len(self._names)
            self._names.append((name, text, entry))
            self._sizes.append(len(name.words))
            for each in name.words:
                if each.sound not in self._by_sound:
                    self._by_sound[each.sound] = []
                    self._sounds.append(each.sound)
                    self._by_outline[each.outline].add(each.sound)
                self._by_sound[each.sound].append(number)
            for sound in _joined_sounds(name.words):
                self._by_joined[sound].append(number)

    def search(self, text: str, candidates: int) -> Iterator[Hit]:
        asked = self._parse(text)
        for number in self._candidates(asked.words, candidates):
            listed, spelling, entry = self._names[number]
            # A bare acronym among a party's aliases is not the company ABC Ltd.
            if (
                spelling != entry.name
                and is_slight(listed)
                and asked.legal_form
                and not listed.legal_form
            ):
                continue
            if (found := self._compare(asked, listed)).score >= THRESHOLD:
                alias = [] if spelling == entry.name else [f"listed also as {spelling.strip()!r}"]
                forms = [" ".join(name.legal_form) or "none" for name in (asked, listed)]
                form = [] if forms[0] == forms[1] else [f"legal form: {' and '.join(forms)}"]
                yield Hit(entry, found.score, "; ".join([*alias, *found.reasons(), *form]))

    def _candidates(self, words: Sequence[Word], limit: int) -> list[int]:
        """The names that share most with these words, for their length."""
        shared: dict[int, float] = defaultdict(float)
        for each in dict.fromkeys(words):
            near = self._near(each)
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

    def _near(self, each: Word) -> dict[int, float]:
        sounds = set(self._by_outline.get(each.outline, ()) if len(each.outline) > 1 else ())
        if not each.vowelless and len(each.outline) < 3:
            sounds.clear()
        if len(each.sound) > 2:
            slips = 2 if len(each.sound) > 6 else 1
            found = process.extract(
                each.sound, self._sounds, scorer=OSA.distance, score_cutoff=slips, limit=None
            )
            sounds.update(sound for sound, _, _ in found)
        near = {number: 0.8 for sound in sorted(sounds) for number in self._by_sound[sound]}
        for numbers in (self._by_joined.get(each.sound, ()), self._by_sound.get(each.sound, ())):
            near.update(dict.fromkeys(numbers, 1.0))
        return near


def _joined_sounds(words: Sequence[Word]) -> list[str]:
    """For a name written with a space more or less."""
    runs = [*pairwise(words), *([words] if len(words) > 2 else [])]
    return [join(run).sound for run in runs]
