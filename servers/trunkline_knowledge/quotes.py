"""Choosing the part of a passage to show to a person."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from trunkline_common.search import words
from trunkline_knowledge.passage_terms import PassageTerms
from trunkline_knowledge.question import WeightedWord, total_credit
from trunkline_knowledge.sentences import is_heading, is_list_item

QUOTE_CHARS = 600

_FIGURE_OR_COMMAND = re.compile(r"\d\d|\d ?%|`|\w@\w")
_FIGURE_BONUS, _OPENING_BONUS, _CUT_PENALTY, _REPEAT_WEIGHT = 0.3, 0.1, 0.3, 0.05
_SPACE = re.compile(r"(?<=[\s，、；])")


def best_quote(passage: PassageTerms, asked: Sequence[WeightedWord]) -> str:
    """Return the whole passage if it is short, and otherwise the sentences that fit best."""
    if len(passage.body) <= QUOTE_CHARS:
        return passage.body
    credits = [total_credit(asked, terms) for terms in passage.sentences]
    sentences = [passage.body[start:end] for start, end in passage.spans]
    starts = [0, *(at for at in range(1, len(sentences)) if _starts_paragraph(passage, at))]
    openings = {at for at, end in pairwise([*starts, len(sentences)]) if any(credits[at:end])}

    def score(stretch: range) -> float:
        shared = frozenset[str]().union(*(passage.sentences[at] for at in stretch))
        value = total_credit(asked, shared) + _REPEAT_WEIGHT * sum(credits[at] for at in stretch)
        if any(_FIGURE_OR_COMMAND.search(sentences[at]) for at in stretch):
            value += _FIGURE_BONUS
        if stretch.stop < len(sentences) and is_list_item(sentences[stretch.stop]):
            value -= _CUT_PENALTY
        return value + (_OPENING_BONUS if stretch.start in openings else 0)

    # An answer follows the words that lead to it, so a quote starts at them or at their paragraph.
    stretches = [
        each for each in _stretches(passage) if credits[each.start] or each.start in openings
    ]
    best = max(stretches, key=score) if stretches else next(_stretches(passage))
    return _shorten(_text_of(passage, best), asked)


def possible_quotes(passage: PassageTerms) -> list[str]:
    """Return a few quotes that cover the passage, for a choice by meaning."""
    found: list[range] = []
    for stretch in _stretches(passage):
        if not found or (stretch.stop > found[-1].stop and stretch.start >= _middle(found[-1])):
            found.append(stretch)
    return [_shorten(_text_of(passage, stretch), ()) for stretch in found]


def _stretches(passage: PassageTerms) -> Iterator[range]:
    """Yield, for each sentence, the longest run from it that fits and does not end in a heading."""
    spans = passage.spans
    for first, (start, _) in enumerate(spans):
        stop = first + 1
        while stop < len(spans) and spans[stop][1] - start <= QUOTE_CHARS:
            stop += 1
        while first + 1 < stop < len(spans) and is_heading(
            _text_of(passage, range(stop - 1, stop))
        ):
            stop -= 1
        yield range(first, stop)


def _starts_paragraph(passage: PassageTerms, at: int) -> bool:
    gap = passage.body[passage.spans[at - 1][1] : passage.spans[at][0]]
    return "\n\n" in gap or is_heading(_text_of(passage, range(at, at + 1)))


def _middle(stretch: range) -> float:
    return (stretch.start + stretch.stop) / 2


def _text_of(passage: PassageTerms, stretch: range) -> str:
    return passage.body[passage.spans[stretch[0]][0] : passage.spans[stretch[-1]][1]]


def _shorten(text: str, asked: Sequence[WeightedWord]) -> str:
    """Cut one sentence or block of code that is far too long, at spaces if it has any."""
    if len(text) <= QUOTE_CHARS * 1.5:
        return text
    breaks = [found.start() for found in _SPACE.finditer(text)]
    pieces: list[str] = []
    for offset in range(0, len(text) - QUOTE_CHARS // 2, QUOTE_CHARS // 2):
        limit = offset + QUOTE_CHARS
        inside = [at for at in (0, *breaks, len(text)) if offset <= at <= limit]
        has_breaks = bool(inside) and inside[-1] - inside[0] >= QUOTE_CHARS // 2
        pieces.append(text[inside[0] : inside[-1]] if has_breaks else text[offset:limit])
    return max(pieces, key=lambda piece: total_credit(asked, set(words.terms(piece)))).strip()
