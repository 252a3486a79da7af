"""Finding names so similar that they may be one supplier entered twice."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from rapidfuzz import fuzz

from trunkline_common.han import has_han
from trunkline_suppliers.screening.vocabulary import cleanco_legal_forms
from trunkline_suppliers.tables import fold

_MIN_SIMILARITY = 90
_MIN_RELATED_SIMILARITY = 70
# In sorted order a name is compared with this many after it, so the time is nearly linear.
_NEIGHBOURS = 5
_CHINESE_FORM = re.compile(r"(股份)?有限(责任)?公司$|公司$")


def find_similar_pairs(new: Iterable[str], all_names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs with a new name in them, the most alike first."""
    new_names, cores = set(new), [(_core_name(name), name) for name in all_names]
    pairs: dict[tuple[str, str], float] = {}
    # A typo near the start of a name leaves its end the same, so names are also sorted backwards.
    for direction in (1, -1):
        # Only names with the same digits are compared: Plant 1 is not a misspelling of Plant 2.
        ordered = sorted((re.sub(r"\D", "", core), core[::direction], name) for core, name in cores)
        for score, first, second in _similar_neighbours(ordered):
            if first in new_names or second in new_names:
                pairs[min(first, second), max(first, second)] = score
    return sorted(pairs, key=lambda pair: (-pairs[pair], pair))


def are_unrelated(first: str, second: str) -> bool:
    """False also for names in different scripts, which may be translations."""
    one, other = _core_name(first), _core_name(second)
    return (
        has_han(one) == has_han(other) and fuzz.partial_ratio(one, other) < _MIN_RELATED_SIMILARITY
    )


def _similar_neighbours(ordered: list[tuple[str, str, str]]) -> Iterator[tuple[float, str, str]]:
    for at, (digits, core, name) in enumerate(ordered):
        for other_digits, other_core, other in ordered[at + 1 : at + 1 + _NEIGHBOURS]:
            if (
                digits == other_digits
                and (score := fuzz.ratio(core, other_core)) >= _MIN_SIMILARITY
            ):
                yield score, name, other


def _core_name(name: str) -> str:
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
    return {_words(fold(form).replace(".", "")) for form in cleanco_legal_forms()} - {()}


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", text))
