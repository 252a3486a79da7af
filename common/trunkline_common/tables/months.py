"""The names of months and of the halves of a day, in the languages that exports are written in."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import cast

ENGLISH_MONTHS = (
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
)

_LOCALES = (
    "en zh de de_AT fr es pt it nl sv da nb fi is pl cs sk sl hr hu ro bg ru uk sr el tr "
    "et lv lt ca id ms"
)
_MIN_NAME_CHARS = 3
# Excel, SAP and Java 8 use these German names for March. The Unicode locale data lacks them.
_OTHER_NAMES = {"mrz": {"de": 3}, "maerz": {"de": 3}, "maer": {"de": 3}}


def months_named(word: str) -> Mapping[str, int]:
    """Return the month that a name or abbreviation means, in each language where it is clear."""
    word = _normalize(word)
    if word in ENGLISH_MONTHS:
        return {"en": ENGLISH_MONTHS.index(word) + 1}
    return _OTHER_NAMES.get(word) or _months().get(word, {})


@lru_cache(maxsize=1)
def day_period_names() -> dict[str, str]:
    """Map each lower-case word for a half of the day to "am" or "pm"."""
    from babel.dates import get_period_names

    words = {"vorm.": "am", "nachm.": "pm"}
    for locale in (*_LOCALES.split(), "ja", "ko"):
        names = get_period_names("abbreviated", "format", locale)
        words |= {" ".join(names[half].lower().split()): half for half in ("am", "pm")}
    return words


@lru_cache(maxsize=1)
def _months() -> dict[str, dict[str, int]]:
    from babel.dates import get_month_names

    months_by_word: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for locale in _LOCALES.split():
        full_names: dict[str, int] = {}
        prefixes: defaultdict[str, set[int]] = defaultdict(set)
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                names = cast("Mapping[int, str]", get_month_names(width, context, locale))
                for month, name in names.items():
                    full_names[word := _normalize(name.split()[-1])] = month
                    for length in range(_MIN_NAME_CHARS, len(word)):
                        prefixes[word[:length]].add(month)
        shortened = {start: min(months) for start, months in prefixes.items() if len(months) == 1}
        for word, month in (shortened | full_names).items():
            months_by_word[word][locale] = month
    return dict(months_by_word)


def _normalize(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.casefold().rstrip("."))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
