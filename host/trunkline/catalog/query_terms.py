"""The terms of a request, each with its weight in a search by keywords."""

import math
from collections import Counter

from trunkline.catalog.chinese_glossary import translations
from trunkline_common.search import words

_MAX_TERMS = 300

_COURTESY = """
able all also assist hello help hey hi im just kindly know let like looking more need provide give
really some tell thank us use very want
帮我 我想 请帮 一下 可以 能帮 需要 我需 想要 你能 我们 一个 一些 我的 知道 想知 告诉 诉我
"""
_COURTESY_TERMS = frozenset(term for word in _COURTESY.split() for term in words.query_terms(word))


def weighted_terms(query: str) -> dict[str, float]:
    counted = Counter(words.query_terms(query)).most_common(_MAX_TERMS)
    return (
        dict.fromkeys(words.characters(query)[:_MAX_TERMS], 0.4)
        | dict.fromkeys(words.query_terms(translations(query)), 0.7)
        | {
            term: math.sqrt(count) * (0.3 if term in _COURTESY_TERMS else 1)
            for term, count in counted
        }
    )
