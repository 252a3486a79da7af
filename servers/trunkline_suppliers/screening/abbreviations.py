"""Abbreviated words: truncated (Equip), contracted (Eqpt) or without vowels (Eqpmnt)."""

import re
from collections import defaultdict
from functools import cache, lru_cache

from trunkline_suppliers.screening import vocabulary

_VOWELS = re.compile("[aeiouy]")
_DOUBLED = re.compile(r"(.)\1+")


def is_truncated(short: str, long: str) -> bool:
    return 2 < len(short) < len(long) and long.startswith(short)


def is_contracted(short: str, long: str) -> bool:
    """Letters were taken from within the word, so that few vowels are left."""
    if not 1 < len(short) < len(long) - 1 or short[0] != long[0]:
        return False
    letters = iter(long)
    if not all(each in letters for each in short):
        return False
    vowels = len(_VOWELS.findall(short, 1))
    keeps_end = long.endswith((short[-1], short[-1] + "s")) and len(short) > 3
    return not vowels or (keeps_end and vowels * 3 < len(short) and _loses_vowels(short, long))


def is_without_vowels(short: str, long: str) -> bool:
    """Whether `short` keeps every consonant of `long`, and at least three."""
    return len(short) > 2 and short != long and _DOUBLED.sub(r"\1", short) in _skeletons(long)


@lru_cache(maxsize=65536)
def generic_meanings(short: str) -> frozenset[str]:
    """The generic words that this one may stand for, each in its usual form."""
    if short in vocabulary.GENERIC or short in vocabulary.PLACES:
        return frozenset()
    return frozenset(
        meaning
        for long, meaning in _generic_words().get(short[:1], ())
        if is_truncated(short, long) or is_contracted(short, long)
    )


def _loses_vowels(short: str, long: str) -> bool:
    return len(_VOWELS.findall(short)) < len(_VOWELS.findall(long))


def _skeletons(text: str) -> tuple[str, str]:
    """With y as a vowel, and as a consonant."""
    first, rest = text[0], text[1:]
    return (
        _DOUBLED.sub(r"\1", first + _VOWELS.sub("", rest)),
        _DOUBLED.sub(r"\1", first + re.sub("[aeiou]", "", rest)),
    )


@cache
def _generic_words() -> dict[str, list[tuple[str, str]]]:
    """By first letter: each way to write one in full, with its usual form."""
    meanings = {each + ending: each for each in vocabulary.GENERIC for ending in ("", "s")}
    meanings |= {long: usual for long, usual in vocabulary.SYNONYMS.items() if usual in meanings}
    by_letter: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for long, meaning in meanings.items():
        by_letter[long[0]].append((long, meaning))
    return by_letter
