"""Names so alike that they may be one supplier entered twice."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, cast

from cleanco import termdata
from rapidfuzz import fuzz

from trunkline_suppliers.tables import fold

_ALIKE = 90
_RELATED = 70
# In sorted order a name is compared with this many after it, so the time is nearly linear.
_NEIGHBOURS = 5
_CHINESE_FORM = re.compile(r"(股份)?有限(责任)?公司$|公司$")


def near_twins(new: Iterable[str], everyone: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs with a new name in them, the most alike first."""
    fresh, cores = set(new), [(_core(name), name) for name in everyone]
    pairs: dict[tuple[str, str], float] = {}
    # A slip near the start of a name leaves its end alike, so names are also sorted backwards.
    for way in (1, -1):
        # Plant 1 and Plant 2 are no misspelling of each other.
        ordered = sorted((re.sub(r"\D", "", core), core[::way], name) for core, name in cores)
        for score, first, second in _alike(ordered):
            if first in fresh or second in fresh:
                pairs[min(first, second), max(first, second)] = score
    return sorted(pairs, key=lambda pair: (-pairs[pair], pair))


def are_unrelated(first: str, second: str) -> bool:
    """False also for names in different scripts, which may be translations."""
    one, other = _core(first), _core(second)
    return _is_chinese(one) == _is_chinese(other) and fuzz.partial_ratio(one, other) < _RELATED


def _alike(ordered: list[tuple[str, str, str]]) -> Iterator[tuple[float, str, str]]:
    for at, (digits, core, name) in enumerate(ordered):
        for other_digits, other_core, other in ordered[at + 1 : at + 1 + _NEIGHBOURS]:
            if digits == other_digits and (score := fuzz.ratio(core, other_core)) >= _ALIKE:
                yield score, name, other


def _core(name: str) -> str:
    """A name without its legal form, spacing or punctuation."""
    folded = _CHINESE_FORM.sub("", fold(name).replace(".", ""))
    words = _words(folded)
    while count := next((n for n in (4, 3, 2, 1) if _is_form(words, words[-n:])), 0):
        words = words[:-count]
    return "".join(words) or folded


def _is_form(words: tuple[str, ...], last: tuple[str, ...]) -> bool:
    return len(last) < len(words) and last in _legal_forms()


@lru_cache(maxsize=1)
def _legal_forms() -> set[tuple[str, ...]]:
    """cleanco's own function goes through all its forms for each name."""
    data = cast(Any, termdata)
    groups: list[list[str]] = [*data.terms_by_type.values(), *data.terms_by_country.values()]
    return {_words(fold(form).replace(".", "")) for forms in groups for form in forms} - {()}


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", text))


def _is_chinese(text: str) -> bool:
    return any("\u4e00" <= letter <= "\u9fff" for letter in text)
