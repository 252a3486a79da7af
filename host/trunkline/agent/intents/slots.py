"""Slot filling: choosing the values of a skill's inputs from a request."""

import re
from dataclasses import dataclass, field, replace

from trunkline.agent.intents.candidates import find_candidates
from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.free_text import find_description, find_unexplained_words, is_condition
from trunkline.agent.intents.names import FoundNames, find_names
from trunkline.agent.intents.negations import find_negated
from trunkline.agent.intents.phrases import find_negation
from trunkline.agent.intents.profile import SUBJECT_KINDS, SkillProfile, Slot, key_prefix
from trunkline.agent.intents.request import ParsedRequest
from trunkline_common.json_values import Json

_AND = re.compile(r"\s*(?:,|、|and|or|vs\.?|versus|和|与|跟|及|还是|或)\s*", re.IGNORECASE)
_EITHER_WAY = re.compile(r" or not\b|与否", re.IGNORECASE)
_NO_NAMES = FoundNames([], [])


@dataclass
class FoundInputs:
    """The values that a request gives for one skill's inputs, and where they are in its text."""

    inputs: Json = field(default_factory=dict[str, object])
    """None for one that the request refers to and does not settle."""
    spans: list[tuple[Slot, Span]] = field(default_factory=list[tuple[Slot, Span]])
    options: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """What an input that is None may be."""
    unused: list[Span] = field(default_factory=list[Span])
    """Values that could not be applied: negated ones, and second ones for the same input."""

    def put(self, slot: Slot, span: Span, value: object) -> None:
        self.spans.append((slot, span))
        if slot.is_list and value is not None:
            value = list(dict.fromkeys([*(self.inputs.get(slot.name) or ()), value]))
        self.inputs[slot.name] = value
        if span.options:
            self.options[slot.name] = list(span.options)

    def remove(self, slot: Slot) -> None:
        self.inputs.pop(slot.name, None)
        self.spans = [pair for pair in self.spans if pair[0] is not slot]

    def withdraw(self, span: Span) -> None:
        """The span's value is not applied. A list keeps its other values."""
        for slot in [owner for owner, one in self.spans if one is span]:
            kept = [one for owner, one in self.spans if owner is slot and one is not span]
            self.remove(slot)
            for one in kept if slot.is_list else []:
                self.put(slot, one, one.value)
        self.unused.append(span)

    def span_of(self, slot: Slot) -> Span | None:
        return next((span for owner, span in self.spans if owner is slot), None)

    def taken_tokens(self, request: ParsedRequest) -> set[int]:
        return {at for _, span in self.spans for at in request.indexes(span.start, span.end)}

    @property
    def subjects(self) -> list[Span]:
        return [span for slot, span in self.spans if slot.kind in SUBJECT_KINDS]


def fill_slots(
    request: ParsedRequest, profile: SkillProfile, slots: list[Slot], needed: set[str]
) -> FoundInputs:
    """The pairs of a slot and a span with the highest scores are made first."""
    found = FoundInputs()
    names = {slot.name: _find_names(request, profile, slot, needed) for slot in slots}
    pairs = [
        (slot, span)
        for slot in slots
        for span in find_candidates(request, profile, slot, names[slot.name].names)
        if slot.name in needed or _may_fill_optional(request, slot, span)
    ]
    for slot, span in sorted(pairs, key=lambda pair: _rank(request, *pair), reverse=True):
        _take(request, found, slots, slot, span)
    for slot in slots:
        if slot.takes_any_words and slot.name not in found.inputs:
            _take_free_text(request, profile, found, slot, slot.name in needed)
    if not any(slot.kind == "description" for slot in slots):
        for span in find_negated(request, profile, [span for _, span in found.spans]):
            found.withdraw(span)
    readings = [
        one for slot in slots if slot.name in found.inputs for one in names[slot.name].readings
    ]
    for slot in slots:
        if slot.kind == "readings" and readings:
            found.inputs[slot.name] = readings
    if any(slot.kind == "description" for slot in slots):
        found.unused.clear()
    return found


def _find_names(
    request: ParsedRequest, profile: SkillProfile, slot: Slot, needed: set[str]
) -> FoundNames:
    if slot.kind == "name":
        return find_names(request, profile, slot)
    if slot.kind == "text" and slot.takes_any_words and slot.name in needed:
        names = find_names(request, profile, slot).names
        return FoundNames([one for one in names if one.certainty > Certainty.GUESS], [])
    return _NO_NAMES


def _rank(request: ParsedRequest, slot: Slot, span: Span) -> tuple[object, ...]:
    """What a server knows comes first, and the longest of that."""
    has_prefix = span.shape == "key" and key_prefix(span.value) in slot.prefixes
    is_known = span.shape in ("mention", "phrase") and span.certainty > Certainty.GUESS
    if slot.is_list:
        return True, len(request.text), -span.start
    return (
        is_known,
        span.end - span.start if is_known else 0,
        is_known and span.shape == "mention" and request.follows_noun(slot, span),
        span.shape in ("code", "phrase") or has_prefix,
        span.certainty,
        span.shape == "mention",
        span.end - span.start if span.shape == "name" and slot.kind == "name" else 0,
        request.follows_noun(slot, span),
        request.sides_like_examples(slot, span)[0],
        -span.start,
    )


def _take(
    request: ParsedRequest, found: FoundInputs, slots: list[Slot], slot: Slot, span: Span
) -> None:
    if span.shape == "date":
        _take_date(found, slots, slot, span)
        return
    # Phrases of two inputs may share words: "most reliable" is both a figure and an order.
    others = [
        one
        for owner, one in found.spans
        if owner is slot or not span.shape == one.shape == "phrase"
    ]
    if any(map(span.overlaps, [*others, *found.unused])):
        return
    negation = find_negation(request, request.indexes(span.start, span.end).start)
    if slot.kind == "text" and negation is not None and negation not in found.taken_tokens(request):
        found.unused.append(replace(span, start=request.tokens[negation].start))
    elif span.shape == "phrase" and (either := _EITHER_WAY.match(request.text, span.end)):
        found.spans.append((slot, replace(span, end=either.end())))
    elif (taken := found.span_of(slot)) is None or slot.is_list:
        found.put(slot, span, span.value)
    elif span.value == taken.value:
        found.spans.append((slot, span))
    elif slot.kind in SUBJECT_KINDS and _is_second_subject(request, taken, span):
        ordered = sorted((taken, span), key=lambda one: one.start)
        options = found.options.get(slot.name, []) + [one.value for one in ordered if one.value]
        found.put(slot, replace(span, options=tuple(dict.fromkeys(options))), None)
    elif taken.shape in ("mention", "phrase") and _are_listed(request, taken, span):
        found.remove(slot)  # one of "open and closed" would hide the other
        found.unused += [taken, span]
    elif span.shape in ("mention", "phrase") and span.certainty > Certainty.GUESS:
        found.unused.append(span)


def _are_listed(request: ParsedRequest, first: Span, second: Span) -> bool:
    gap = request.text[min(first.end, second.end) : max(first.start, second.start)]
    return _AND.fullmatch(gap) is not None


def _is_second_subject(request: ParsedRequest, first: Span, second: Span) -> bool:
    if _are_listed(request, first, second) and second.certainty > Certainty.GUESS:
        return True
    return second.is_certain and second.shape == first.shape == "mention"


def _take_date(found: FoundInputs, slots: list[Slot], slot: Slot, span: Span) -> None:
    """Of two inputs, the first is a period's start and the second its end."""
    dated = [one for one in slots if one.kind in ("date", "end_date")]
    others = (one for owner, one in found.spans if owner not in dated)
    if slot.name in found.inputs or any(map(span.overlaps, others)):
        return
    if span.value is None:
        found.put(slot, span, None)
        return
    first, last = span.value
    if slot.kind == "end_date":
        if len(dated) == 1 and first not in (None, last):  # one day cannot stand for a period
            found.put(slot, span, None)
            return
        day = last
    elif len(dated) == 1:
        day = first or last
    else:
        day = first if slot is dated[0] else last
    if day:
        found.put(slot, span, day.isoformat())


def _take_free_text(
    request: ParsedRequest, profile: SkillProfile, found: FoundInputs, slot: Slot, is_needed: bool
) -> None:
    if slot.kind != "description":
        span = find_unexplained_words(request, profile, found.taken_tokens(request))
    else:
        for other, value in list(found.spans):
            if not _stands_apart(request, profile, other, value):
                found.remove(other)
        span = find_description(request, profile, found.taken_tokens(request))
    if span and not is_needed and span.shape != "quote" and is_condition(span.value):
        return
    if span and (is_needed or _is_placed(request, slot, span)):
        found.put(slot, span, span.value)


def _stands_apart(request: ParsedRequest, profile: SkillProfile, slot: Slot, span: Span) -> bool:
    """Whether a value is outside a description: "a DESK ticket" is, and "a broken desk" is not."""
    if request.follows_noun(slot, span) or span.shape == "phrase":
        return True
    before, after = request.sides_like_examples(slot, span)
    stop = request.indexes(span.start, span.end).stop
    is_before_keyword = any(profile.keyword_words.covers(request.stems)[stop : stop + 1])
    is_capitals = request.text[span.start : span.end].isupper()
    return is_before_keyword or (is_capitals and (before or after))


def _may_fill_optional(request: ParsedRequest, slot: Slot, span: Span) -> bool:
    """An unknown word is usually not an input, unless it stands where the examples have one."""
    if span.shape == "name" and not span.is_certain:
        is_likely = span.certainty is Certainty.LIKELY and not slot.lookup
        return is_likely or _is_placed(request, slot, span)
    if slot.takes_any_words and span.shape != "quote":
        before, after = request.neighbours(span)
        is_one_of_two = any(one and one.stem in ("or", "或") for one in (before, after))
        return _is_placed(request, slot, span) and not is_one_of_two
    return True


def _is_placed(request: ParsedRequest, slot: Slot, span: Span) -> bool:
    return request.sides_like_examples(slot, span)[0] or request.follows_noun(slot, span)
