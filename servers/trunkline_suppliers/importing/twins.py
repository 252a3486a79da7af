"""Names so alike that they may be one supplier entered twice."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, cast

import cleanco
from rapidfuzz import fuzz, process

from trunkline_suppliers.tables import fold

_ALIKE = 90
_CHINESE_FORM = re.compile(r"(股份)?有限(责任)?公司$|公司$")


def near_twins(new: Iterable[str], everyone: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs with a new name in them. Only names that start alike are compared."""
    named: defaultdict[str, list[str]] = defaultdict(list)
    for name in everyone:
        named[_core(name)].append(name)
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for core in named:
        groups[_group(core)].append(core)
    pairs: set[tuple[str, str]] = set()
    for name in new:
        core = _core(name)
        alike = process.extract(core, groups[_group(core)], scorer=fuzz.ratio, score_cutoff=_ALIKE)
        others = [other for each, _, _ in alike for other in named[each][:10]]
        if name in others:
            others.remove(name)
        pairs.update((min(name, other), max(name, other)) for other in others)
    return sorted(pairs)


def _core(name: str) -> str:
    """A name without its legal form, spacing or punctuation."""
    folded = _CHINESE_FORM.sub("", fold(name).replace(".", ""))
    words = re.sub(r"[\W_]+", " ", folded)
    return cast(Any, cleanco).basename(words).replace(" ", "") or folded


def _group(core: str) -> str:
    """Plant 1 and Plant 2 are no misspelling of each other."""
    return core[:2] + re.sub(r"\D", "", core)
