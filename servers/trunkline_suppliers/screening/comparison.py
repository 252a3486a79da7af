"""Comparing two names: whether they may be the same, with a score and its reasons.

Words are paired in any order. One name may have more words than the other. If each has a word that
the other lacks, they are different names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import OSA

from trunkline_suppliers.screening import abbreviations, initials
from trunkline_suppliers.screening.names import Name, is_generic
from trunkline_suppliers.screening.vocabulary import PARTICLES, TITLES
from trunkline_suppliers.screening.words import Word, make_word, word_similarity

THRESHOLD = 0.8
MAX_JOINED_WORDS = 4

# Five distinctive letters and a generic word.
_MIN_DISTINCTIVE_WEIGHT = 1.19
# Arabic and Persian have one vowel for each of these pairs: Osama, Usama.
_NEAR_VOWELS = str.maketrans("oe", "ui")


@dataclass(frozen=True, slots=True)
class WordPair:
    """A word of each name, taken to be the same word."""

    asked: Word
    listed: Word
    similarity: float


@dataclass(frozen=True, slots=True)
class Comparison:
    """The similarity of two names, up to 1, and the words that it is based on."""

    score: float
    pairs: Sequence[WordPair] = ()
    only_asked: Sequence[Word] = ()
    only_listed: Sequence[Word] = ()

    def reasons(self) -> list[str]:
        same = [pair.listed.display_text for pair in self.pairs if pair.similarity == 1]
        alike = [
            f"{pair.asked.display_text} ~ {pair.listed.display_text} ({pair.similarity:.2f})"
            for pair in self.pairs
            if pair.similarity < 1
        ]
        groups = {
            "same": same,
            "alike": alike,
            "only in the name given": [each.display_text for each in self.only_asked],
            "only on the list": [each.display_text for each in self.only_listed],
        }
        return [f"{label}: {', '.join(words)}" for label, words in groups.items() if words]


_DIFFERENT = Comparison(0)


def compare_people(asked: Name, listed: Name) -> Comparison:
    if asked.legal_form != listed.legal_form and min(len(asked.words), len(listed.words)) == 1:
        return _DIFFERENT
    pairs, only_asked, only_listed = _pair_words(asked, listed, _person_word_similarity)
    unpaired = [[w for w in side if w.text not in PARTICLES] for side in (only_asked, only_listed)]
    significant = [pair for pair in pairs if pair.listed.text not in PARTICLES] or pairs
    if not significant or all(unpaired) or max(map(len, unpaired)) > len(significant) + 2:
        return _DIFFERENT
    extra = len(unpaired[0]) + len(unpaired[1])
    # Initials support a name that is spelled out, and prove nothing without one.
    spelled = [pair for pair in significant if min(len(pair.asked.text), len(pair.listed.text)) > 1]
    best = max(p.similarity for p in spelled) if spelled else min(p.similarity for p in significant)
    # One common name is no match, nor are names in which every word is only roughly similar.
    if (extra and (len(significant) < 2 or not spelled)) or best < 0.88:
        return _DIFFERENT
    score = sum(pair.similarity for pair in significant) / len(significant)
    if extra and len(significant) == 2 and any(_is_rough(pair) for pair in significant):
        score -= 0.08
    penalty = min(0.12, 0.04 * extra)
    if len(only_asked) + len(only_listed) > extra:  # A particle has no pair.
        penalty += 0.01
    score -= penalty
    return Comparison(score, pairs, only_asked, only_listed)


def compare_companies(asked: Name, listed: Name) -> Comparison:
    found = _score_companies(asked, listed, *_pair_words(asked, listed, _company_word_similarity))
    if found.score == 1:
        return found
    return max(found, _compare_with_initials(asked, listed), key=lambda each: each.score)


def _compare_with_initials(asked: Name, listed: Name) -> Comparison:
    """Many words have the same initials, so the other words must be distinctive, and match."""
    in_asked, left, right = initials.split_off(asked, listed)
    in_listed, right, left = initials.split_off(right, left)
    if not (in_asked or in_listed):
        return _DIFFERENT
    pairs, only_asked, only_listed = _pair_words(left, right, _company_word_similarity)
    if not pairs or not all(map(is_generic, (*only_asked, *only_listed))):
        return _DIFFERENT
    if all(map(_is_common, pairs)):
        needed = max(each.generic_words_needed for each in (*in_asked, *in_listed))
        if only_asked or only_listed or len(pairs) < needed:
            return _DIFFERENT
    pairs += [WordPair(each.short, each.long, each.similarity) for each in in_asked]
    pairs += [WordPair(each.long, each.short, each.similarity) for each in in_listed]
    return _score_companies(asked, listed, pairs, only_asked, only_listed)


def _score_companies(
    asked: Name,
    listed: Name,
    pairs: list[WordPair],
    only_asked: list[Word],
    only_listed: list[Word],
) -> Comparison:
    if not pairs:
        return _DIFFERENT
    extra = [*only_asked, *only_listed]
    evidence = sum(min(_weight(pair.asked), _weight(pair.listed)) for pair in pairs)
    penalty = sum(1 - pair.similarity for pair in pairs)
    if only_asked and only_listed:
        # Numbered sister companies, such as Fund II and Fund III, usually have one owner.
        if len(pairs) < 3 or not all(w.is_number or len(w.text) == 1 for w in extra):
            return _DIFFERENT
        penalty += 0.15
    else:
        penalty += sum(_extra_word_penalty(each, 0.14) for each in only_asked)
        penalty += sum(_extra_word_penalty(each, 0.11) for each in only_listed)
    if extra and all(map(_is_common, pairs)):
        return _DIFFERENT
    if is_indistinct(listed) and _forms_differ(asked, listed):
        both_have_one = bool(asked.legal_form and listed.legal_form)
        if both_have_one or is_generic(listed.words[0]):
            return _DIFFERENT
        penalty += 0.01
    # The less that is shared, the more each difference counts.
    score = 1 - penalty / min(evidence, 2.5) ** 1.5 * 1.3
    return Comparison(score, pairs, only_asked, only_listed)


def contains_listed_name(asked: Name, listed: Name) -> bool:
    """Whether the name has the listed company's words in a row, and they are distinctive."""
    wanted = [each.sound for each in listed.words]
    if len(wanted) < 2 or sum(map(_weight, listed.words)) < _MIN_DISTINCTIVE_WEIGHT:
        return False
    if all(is_generic(each) or each.is_number for each in listed.words):
        return False
    sounds = [each.sound for each in asked.words]
    return any(sounds[at : at + len(wanted)] == wanted for at in range(len(sounds)))


def _extra_word_penalty(each: Word, if_generic: float) -> float:
    if is_generic(each) or each.text in TITLES:
        return if_generic
    may_be_generic = len(each.text) > 3 and bool(abbreviations.generic_meanings(each.text))
    return 0.17 if may_be_generic else 0.4


def _is_common(pair: WordPair) -> bool:
    return is_generic(pair.asked) or is_generic(pair.listed) or pair.listed.is_number


def _is_rough(pair: WordPair) -> bool:
    return pair.similarity <= 0.8 and min(len(pair.asked.text), len(pair.listed.text)) > 1


def is_indistinct(name: Name) -> bool:
    """Whether the name is one short or generic word, which many companies share."""
    return len(name.words) == 1 and _weight(name.words[0]) < 0.6


def _weight(each: Word) -> float:
    """How much evidence it is that two names share this word."""
    if is_generic(each):
        return 0.35
    if each.characters:
        return min(1.2, 0.5 * len(each.characters))
    return min(1.2, 0.17 * len(each.text))


def _company_word_similarity(a: Word, b: Word) -> float:
    found = _full_word_similarity(a, b)
    if found == 1 or a.text[0] != b.text[0] or not (_is_spelled(a) and _is_spelled(b)):
        return found
    return max(found, _abbreviation_similarity(a, b), _abbreviation_similarity(b, a))


def _is_spelled(each: Word) -> bool:
    return not (each.characters or each.vowelless or each.is_number)


def _abbreviation_similarity(short: Word, long: Word) -> float:
    """An abbreviation of a generic word is better evidence, because there are few of those."""
    text, full = short.written or short.text, long.written or long.text
    meanings = abbreviations.generic_meanings(text)
    if long.text in meanings or long.text.removesuffix("s") in meanings:
        return 0.95 if len(text) > 2 else 0.88
    if abbreviations.is_without_vowels(text, full):
        return 0.92 if len(text) > 3 else 0.85
    if len(text) > 2 and len(full) > 2 and meanings & abbreviations.generic_meanings(full):
        return 0.85
    is_contracted = len(text) > 2 and abbreviations.is_contracted(text, full)
    if is_generic(short):  # It is a word in its own right: Sun, beside Sunrise.
        return 0.8 if abbreviations.is_truncated(text, full) else 0
    return 0.82 if is_contracted or abbreviations.is_truncated(text, full) else 0


def _full_word_similarity(a: Word, b: Word) -> float:
    found = word_similarity(a, b)
    if 0 < found < 1 and (is_generic(a) or is_generic(b)):
        # Iran is not Iraq, and China is not Sina, but Tradng is Trading.
        is_typo = is_generic(a) != is_generic(b) and OSA.distance(a.text, b.text) == 1
        return found if is_typo or a.text.removesuffix("s") == b.text.removesuffix("s") else 0
    return found


def _forms_differ(a: Name, b: Name) -> bool:
    return a.legal_form != b.legal_form and set(a.legal_form).isdisjoint(b.legal_form)


def _person_word_similarity(a: Word, b: Word) -> float:
    if found := word_similarity(a, b):
        same_vowels = a.sound.translate(_NEAR_VOWELS) == b.sound.translate(_NEAR_VOWELS)
        return max(found, 0.9) if same_vowels and not a.characters else found
    if a.characters or b.characters:
        return 0
    short, long = sorted((a.text, b.text), key=len)
    if short not in PARTICLES and abbreviations.is_contracted(
        short.translate(_NEAR_VOWELS), long.translate(_NEAR_VOWELS)
    ):
        return 0.85 if abbreviations.is_without_vowels(short, long) else 0.75
    is_truncated = len(short) != 2 and long.startswith(short) and short not in PARTICLES
    return 0.75 if is_truncated else 0


def _pair_words(
    asked: Name, listed: Name, measure: Callable[[Word, Word], float]
) -> tuple[list[WordPair], list[Word], list[Word]]:
    """The pairs of words, and what is left of each name."""
    left = _join_like(asked.words, listed.words)
    right = _join_like(listed.words, left)
    options = [
        (-found, i, j)
        for i, a in enumerate(left)
        for j, b in enumerate(right)
        if (found := measure(a, b))
    ]
    pairs: dict[int, WordPair] = {}
    taken: set[int] = set()
    for negated, i, j in sorted(options):
        if i not in pairs and j not in taken:
            pairs[i] = WordPair(left[i], right[j], -negated)
            taken.add(j)
    return (
        [pairs[i] for i in sorted(pairs)],
        [each for i, each in enumerate(left) if i not in pairs],
        [each for j, each in enumerate(right) if j not in taken],
    )


def _join_like(words: Sequence[Word], other: Sequence[Word]) -> list[Word]:
    """Abdul Rahman as one word, where the other name has Abdulrahman."""
    sounds = {each.sound for each in other}
    longest = {sound[0]: len(sound) for sound in sorted(sounds, key=len)}
    joined: list[Word] = []
    at = 0
    while at < len(words):
        found, end = words[at], at + 1
        max_words = MAX_JOINED_WORDS if longest.get(found.sound[0], 0) > len(found.sound) else 1
        for stop in range(at + 2, min(at + max_words, len(words)) + 1):
            whole = join_words(run := words[at:stop])
            if whole.sound in sounds and all(whole.sound != each.sound for each in run):
                found, end = whole, stop
        joined.append(found)
        at = end
    return joined


def join_words(words: Sequence[Word]) -> Word:
    characters = "".join(w.characters for w in words) if all(w.characters for w in words) else ""
    return make_word("".join(each.text for each in words), characters, words[0].vowelless)
