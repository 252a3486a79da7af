"""Choosing the names of a request from the runs of words that may be names."""

import re
from dataclasses import dataclass
from itertools import pairwise

from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.names.readings import find_readings, longer_runs
from trunkline.agent.intents.names.runs import find_runs
from trunkline.agent.intents.names.words import BREAK, LIST_WORD, NameWords
from trunkline.agent.intents.profile import SkillProfile, Slot
from trunkline.agent.intents.request import ParsedRequest

_MAX_READINGS = 24
_DETERMINER = re.compile(
    r"(?:\b(?:my|your|an?|these|some|any|the|our)\s+|[这那该][个篇本份]?)$", re.IGNORECASE
)
_ITEM_START = re.compile(r"[:\n]\W*(?:[0-9]{1,2}\W+)?$")
_LIST_GAP = re.compile(rf"\W*(?:{LIST_WORD.pattern}|\d{{1,2}}[.)、])?\W*", re.IGNORECASE)


@dataclass(frozen=True)
class FoundNames:
    """The likeliest names in a request, and the other readings of them."""

    names: list[Span]
    readings: list[str]


def find_names(request: ParsedRequest, profile: SkillProfile, slot: Slot) -> FoundNames:
    """The best first. Those of an input that takes a list are in the request's order."""
    words = NameWords(request, profile, slot)
    spans = {run: _as_span(words, run) for run in find_runs(words)}
    chosen = [run for run, span in spans.items() if _is_plausible(words, run, span)]
    if not chosen:
        return FoundNames([], [])
    chosen.sort(key=lambda run: (-spans[run].certainty, -len(run)))
    if slot.is_list:
        chosen = _choose_list(words, spans, chosen)
    used = chosen if slot.is_list else chosen[:1]
    readings = {text.casefold(): text for text in find_readings(words, list(spans), used)}
    for run in used:
        readings.pop(spans[run].value.casefold(), None)
    others = [text for text in readings.values() if len(text) > 1]
    return FoundNames([spans[run] for run in chosen], others[:_MAX_READINGS])


def _as_span(words: NameWords, run: range) -> Span:
    values = words.known.get(run, set())
    value = min(values) if len(values) == 1 else words.text_of(run)
    return Span(*words.request.offsets(run), "name", value, _certainty(words, run))


def _certainty(words: NameWords, run: range) -> Certainty:
    request, (start, end) = words.request, words.request.offsets(run)
    quotes = (one for one in request.spans if one.shape == "quote")
    is_quoted = any(one.start < start and end < one.end for one in quotes)
    is_known = any(len(one) > 1 and one.start in run for one in words.known)
    if is_quoted or is_known or (len(run) > 1 and words.follows_legal_form(run.stop)):
        return Certainty.CERTAIN
    capitals = [at for at in run if words.is_capitalised[at]]
    is_inside_sentence = any(not request.starts_sentence(at) for at in capitals)
    if len(capitals) > 1 or is_inside_sentence or run in words.known:
        return Certainty.LIKELY
    return Certainty.GUESS


def _is_plausible(words: NameWords, run: range, span: Span) -> bool:
    """One word, or words with no capitals, must stand where the examples have the input."""
    request, is_likely = words.request, span.certainty is Certainty.LIKELY
    if span.is_certain or run in words.known:
        return True
    if len(span.value) < 2 or not any(character.isalpha() for character in span.value):
        return False
    if is_likely and len(run) > 1:
        return True
    if _is_qualifier(words, run):
        return False
    if all(request.is_common[at] or words.is_frame[at] for at in run):
        return False
    if request.follows_noun(words.slot, span) or _starts_item(words, run):
        return True
    if not is_likely and _DETERMINER.search(request.text, max(span.start - 12, 0), span.start):
        return False
    readings = longer_runs(words, run) if len(run) > 1 else [run]
    places = (Span(*request.offsets(one), "name", None) for one in readings)
    sides = [request.sides_like_examples(words.slot, one) for one in places]
    before, after = (any(side) for side in zip(*sides, strict=True))
    if is_likely or (len(run) > 1 and not words.tokens[run.start].is_han):
        inner_ends = (at for at in (run.start, run.stop) if 0 < at < words.count)
        return before or after or all(BREAK.search(request.gap_before(at)) for at in inner_ends)
    is_first = any(run.start == clause.start for clause in request.clauses)
    is_last = any(run.stop == clause.stop for clause in request.clauses)
    if not words.tokens[run.start].is_han:  # one word that is a whole clause may be any remark
        is_first, is_last = run.start == 0, run.stop == words.count
    return (before or is_first) and (after or is_last)


def _starts_item(words: NameWords, run: range) -> bool:
    """Whether it follows a colon or begins a line, perhaps after a bullet or a number."""
    start = words.tokens[run.start].start
    return _ITEM_START.search(words.request.text, max(start - 10, 0), start) is not None


def _is_qualifier(words: NameWords, run: range) -> bool:
    """Such as EU in "the EU sanctions list"."""
    is_before_keyword = any(words.is_keyword[run.stop : run.stop + 1])
    return (
        is_before_keyword and run.start > 0 and words.tokens[run.start - 1].stem in ("the", "ani")
    )


def _choose_list(words: NameWords, spans: dict[range, Span], plausible: list[range]) -> list[range]:
    """The surer names, and whatever is listed with them."""
    least = min(spans[plausible[0]].certainty, Certainty.LIKELY)
    chosen = {run for run in plausible if spans[run].certainty >= least}
    neighbours = list(pairwise(spans))
    for first, second in [*neighbours, *reversed(neighbours)]:
        gap = words.request.text[spans[first].end : spans[second].start]
        is_sentence_end = re.search(r"[?!。]|^\.\s", gap) and not re.search("[,\n]", gap)
        if (
            chosen & {first, second}
            and gap.strip(" .")
            and _LIST_GAP.fullmatch(gap)
            and not is_sentence_end
        ):
            chosen.add(first)
            if second.stop == words.count or not words.is_joined(second.stop):
                chosen.add(second)
    return sorted(chosen, key=lambda run: run.start)
