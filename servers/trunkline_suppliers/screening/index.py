"""Searching one watchlist in memory: find a few candidate names, and compare each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trunkline_suppliers.screening import names
from trunkline_suppliers.screening.candidates import SoundIndex
from trunkline_suppliers.screening.comparison import (
    THRESHOLD,
    Comparison,
    compare_companies,
    compare_people,
    contains_listed_name,
    is_indistinct,
)
from trunkline_suppliers.screening.entries import Entry, PartyKind
from trunkline_suppliers.screening.letters import LetterIndex, letter_sequences
from trunkline_suppliers.screening.names import Name
from trunkline_suppliers.screening.spellings import Extent, Spelling, find_spellings
from trunkline_suppliers.screening.vocabulary import GENERIC, TITLES
from trunkline_suppliers.screening.words import Word, find_non_alphabetic_scripts

MAX_CANDIDATES = 30

# The highest score of a match, by how much of either name it is based on.
_MAX_SCORES = {
    Extent.WHOLE: 1,
    Extent.WITHOUT_ADDITIONS: 0.99,
    Extent.WITHOUT_QUALIFIER: 0.94,
    Extent.FRAGMENT: 0.9,
}
_MAX_GUESSED_SCORE = 0.97
_RESPACED_SCORE = 0.98
_TRUNCATED_SCORE = 0.85
_CLOSE_SCORE = 0.9
_MIN_LETTERS_OF_A_LATIN_NAME = 4
_WEAK_RANK = 0.945


@dataclass(frozen=True, slots=True)
class Hit:
    """An entry that matches, and why."""

    entry: Entry
    score: float
    explanation: str
    alias: str | None
    weak: bool


@dataclass(frozen=True, slots=True)
class _ListedName:
    """One reading of one spelling of an entry's name or alias."""

    entry: Entry
    alias: str | None
    weak: bool
    spelling: Spelling
    name: Name

    def make_hit(self, asked: Spelling, score: float, reasons: list[str]) -> Hit:
        parts: list[str] = []
        if self.alias:
            label = "listed with the weak alias" if self.weak else "listed also as"
            parts.append(f"{label} {self.alias!r}")
        for label, each in (("listed name", self.spelling), ("name given", asked)):
            if each.extent is not Extent.WHOLE:
                parts.append(f"{label} read as {each.text!r}")
        extents = [asked.extent, self.spelling.extent]
        if Extent.WHOLE not in extents:  # The removed words may be what distinguishes the names.
            extents.append(Extent.WITHOUT_QUALIFIER)
        score = min(score, _MAX_SCORES[max(extents)])
        return Hit(self.entry, score, "; ".join([*parts, *reasons]), self.alias, self.weak)

    def may_match(self, asked: Spelling) -> bool:
        """Sister companies look the same once both names are read without their qualifiers."""
        return min(asked.extent, self.spelling.extent) < Extent.WITHOUT_QUALIFIER

    def must_be_close(self, asked: Spelling) -> bool:
        return self.weak or Extent.FRAGMENT in (asked.extent, self.spelling.extent)


class WatchlistIndex:
    """The entries of one list, searchable by name."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        kinds: tuple[PartyKind, ...] = ("person", "company", "other")
        self._by_kind = {kind: _KindIndex(kind, entries) for kind in kinds}
        self._size = len(entries)
        self._scripts = Counter(
            script
            for entry in entries
            for script in find_non_alphabetic_scripts("".join(entry.spellings))
        )

    def share_in_script_of(self, text: str) -> float:
        """The share of entries that have a name in the script of this one, if that matters."""
        counts = [self._scripts[script] for script in find_non_alphabetic_scripts(text)]
        if not counts or any(map(_is_latin_name, find_spellings(text))):
            return 1
        return min(counts) / self._size

    def search(self, text: str, kind: PartyKind | None, limit: int) -> list[Hit]:
        """The best hit on each entry, best first."""
        indexes = [self._by_kind[kind]] if kind else self._by_kind.values()
        hits = [
            hit
            for asked in find_spellings(text)
            for index in indexes
            for hit in index.search(asked, kind is None, limit)
        ]
        by_entry: dict[Entry, list[Hit]] = {}
        for hit in sorted(hits, key=lambda hit: (-hit.score, hit.weak, bool(hit.alias))):
            by_entry.setdefault(hit.entry, []).append(hit)
        return [min(each, key=_rank_within_entry) for each in by_entry.values()][:limit]


class _KindIndex:
    """The names of people, of companies, or of ships and the like."""

    def __init__(self, kind: PartyKind, entries: Sequence[Entry]) -> None:
        self._of_people = kind == "person"
        self._listed: list[_ListedName] = []
        self._sounds, self._letters = SoundIndex(), LetterIndex()
        for entry in entries:
            if entry.kind == kind or (entry.kind is None and kind != "other"):
                self._add(entry, None, weak=False)
                for alias in dict.fromkeys(entry.spellings[1:]):
                    self._add(entry, alias, weak=alias not in entry.aliases)
        self._sounds.sort()
        self._letters.sort()

    def search(self, asked: Spelling, any_kind: bool, limit: int) -> Iterator[Hit]:
        if not self._listed:
            return
        same = [
            number
            for each in letter_sequences(asked.text)
            for _, number in self._letters.find_same(each)
        ]
        for name in self._readings(asked.text, any_kind):
            # A guess must match closely, so only its nearest names are of use.
            candidates = limit if name.guessed else limit + MAX_CANDIDATES
            for number in dict.fromkeys([*same, *self._sounds.nearest(name.words, candidates)]):
                listed = self._listed[number]
                if listed.may_match(asked) and (hit := self._match_by_words(asked, name, listed)):
                    yield hit
                elif not self._of_people and _contains_listed(asked, name, listed):
                    yield listed.make_hit(
                        asked, THRESHOLD, ["the listed name is in the name given"]
                    )
        yield from self._match_by_letters(asked)

    def _add(self, entry: Entry, alias: str | None, *, weak: bool) -> None:
        for spelling in find_spellings(alias or entry.name):
            self._letters.add(spelling.text, len(self._listed))
            if self._of_people and spelling.text.count(",") == 1:
                family, given = spelling.text.split(",")
                self._letters.add(f"{given.strip()} {family}", len(self._listed))
            for name in self._readings(spelling.text, entry.kind is None):
                self._sounds.add(name.words)
                self._listed.append(_ListedName(entry, alias, weak, spelling, name))

    def _readings(self, text: str, any_kind: bool) -> list[Name]:
        if self._of_people:
            return names.person_readings(text, any_kind)
        return names.company_readings(text)

    def _match_by_words(self, asked: Spelling, name: Name, listed: _ListedName) -> Hit | None:
        other = listed.name
        if not _is_worth_comparing(asked, name, listed):
            return None
        found = (compare_people if self._of_people else compare_companies)(name, other)
        if found.score < THRESHOLD or not _is_strong_enough(found, asked, listed, self._of_people):
            return None
        guessed = name.guessed or other.guessed
        if guessed and not _confirms_guess(found, self._of_people):
            return None
        forms = [" ".join(each.legal_form) or "none" for each in (name, other)]
        form = [] if forms[0] == forms[1] else [f"legal form: {' and '.join(forms)}"]
        score = min(found.score, _MAX_GUESSED_SCORE) if guessed else found.score
        return listed.make_hit(asked, score, [*found.reasons(), *form])

    def _match_by_letters(self, asked: Spelling) -> Iterator[Hit]:
        if asked.extent is Extent.FRAGMENT:
            return
        for written in letter_sequences(asked.text):
            for other, number in self._letters.find_same(written):
                listed = self._listed[number]
                if (
                    other.words != written.words
                    and len(other.joined) > 4
                    and listed.may_match(asked)
                ):
                    yield listed.make_hit(asked, _RESPACED_SCORE, ["the same except for spaces"])
            # A field truncates the whole name as it was written, and not a part of it.
            for number, asked_is_truncated in self._letters.find_truncations(written):
                listed = self._listed[number]
                truncated = asked if asked_is_truncated else listed.spelling
                if truncated.extent is Extent.WHOLE and not listed.must_be_close(asked):
                    which = "name given" if asked_is_truncated else "listed name"
                    yield listed.make_hit(
                        asked, _TRUNCATED_SCORE, [f"the {which} is the start of the other"]
                    )


def _rank_within_entry(hit: Hit) -> tuple[float, bool]:
    """A close match on a full name is better evidence than an exact one on a weak alias."""
    return -(min(hit.score, _WEAK_RANK) if hit.weak else hit.score), bool(hit.alias)


def _is_latin_name(spelling: Spelling) -> bool:
    """Not a note in Latin letters beside the name, such as (CN), (Shanghai) or (Trading)."""
    if spelling.extent is not Extent.WITHOUT_ADDITIONS or find_non_alphabetic_scripts(
        spelling.text
    ):
        return False
    words = [each for each in names.parse_company(spelling.text).words if not each.is_number]
    distinctive = "".join(each.text for each in words if not names.is_generic(each))
    return names.is_name(spelling.text) and len(distinctive) >= _MIN_LETTERS_OF_A_LATIN_NAME


def _contains_listed(asked: Spelling, name: Name, listed: _ListedName) -> bool:
    """The words around the listed name may be a branch, an address or an unknown legal form."""
    if listed.weak or name.guessed or listed.name.guessed:
        return False
    is_full = max(asked.extent, listed.spelling.extent) <= Extent.WITHOUT_ADDITIONS
    return is_full and contains_listed_name(name, listed.name)


def _is_worth_comparing(asked: Spelling, name: Name, listed: _ListedName) -> bool:
    other = listed.name
    if name.guessed and other.guessed:
        return False
    if asked.extent is Extent.FRAGMENT and (
        is_indistinct(name) or all(map(names.is_generic, name.words))
    ):
        return False
    # A bare acronym or nickname among a party's aliases is not the company ABC Ltd.
    is_bare = len(other.words) == 1 and not other.legal_form
    is_minor = listed.must_be_close(asked) or (bool(listed.alias) and is_indistinct(other))
    return not (name.legal_form and is_bare and is_minor)


def _is_strong_enough(
    found: Comparison, asked: Spelling, listed: _ListedName, of_people: bool
) -> bool:
    """A weak alias, or a part of a name, needs a better match than a full name does."""
    if listed.must_be_close(asked):
        least = _CLOSE_SCORE if len(found.pairs) > 1 else 0.99
        extra = (*found.only_asked, *found.only_listed)
        return found.score >= least and all(each.text in TITLES for each in extra)
    # Velmora (Kenya) Ltd is not Velmora Japan Ltd.
    if asked.extent is Extent.WITHOUT_QUALIFIER:
        return of_people or not any(map(_is_distinctive, found.only_listed))
    return listed.spelling.extent is not Extent.WITHOUT_QUALIFIER or not found.only_asked


def _is_distinctive(each: Word) -> bool:
    return each.text not in GENERIC and each.text.removesuffix("s") not in GENERIC


def _confirms_guess(found: Comparison, of_people: bool) -> bool:
    if of_people:
        return found.score == 1
    return all(pair.similarity >= _CLOSE_SCORE for pair in found.pairs)
