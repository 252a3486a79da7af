"""The parts of a request that may be the value of one input."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.phrases import find_phrases
from trunkline.agent.intents.profile import SkillProfile, Slot, key_prefix
from trunkline.agent.intents.request import ParsedRequest
from trunkline_common.server_kit.mentions import MATCHES_BEST_FIRST, Mention

_LESS_THAN = re.compile(r"(?:(?:less|fewer|no more) than |[少小低]于|不超过|不到)$", re.IGNORECASE)
_COMPARISON = re.compile(
    r"(?:\b(?:than|over|under|above|below|least|most|within)\s+|[<>]=?\s*|超过|[大小多少高低]于|至少)$",
    re.IGNORECASE,
)


def find_candidates(
    request: ParsedRequest, profile: SkillProfile, slot: Slot, names: list[Span]
) -> Iterator[Span]:
    """`names` are those that `find_names` found for the slot."""
    yield from find_phrases(request, slot)
    if "enum" in slot.schema or (slot.phrases and not slot.lookup):
        return
    if pattern := slot.schema.get("pattern"):
        yield from _find_by_pattern(request, pattern)
    elif slot.kind in ("date", "end_date"):
        yield from (span for span in request.spans if span.shape == "date")
    elif slot.kind == "amount":
        yield from (span for span in request.spans if span.shape == "amount" and span.is_certain)
    elif slot.kind == "count":
        yield from (span for span in request.spans if _is_count(request, slot, span))
    elif slot.kind == "name":
        yield from _find_names(request, profile, slot, names)
    elif slot.kind in ("key", "error", "text") and slot.schema.get("type") != "boolean":
        known = _find_known_values(request, profile, slot)
        yield from known
        if slot.kind == "key" or not slot.lookup:
            shapes = _find_by_shape(request, slot)
            yield from (span for span in shapes if not any(map(span.overlaps, known)))
            yield from names


def _find_names(
    request: ParsedRequest, profile: SkillProfile, slot: Slot, names: list[Span]
) -> Iterator[Span]:
    """A known name does not count inside a longer one: Northwind Trading is not Northwind."""
    known: list[Span] = []
    if slot.lookup and slot.lookup.known_only:
        known = [
            span
            for span in _find_known_values(request, profile, slot)
            if not any(_is_inside(request, span, name) for name in names)
        ]
    yield from known
    keys = [span for span in _find_by_shape(request, slot) if span.shape == "key"]
    shapes = [span for span in request.spans if span.shape in ("key", "code")]
    for span in [*keys, *names]:
        is_other_key = span.shape == "name" and any(one.contains(span) for one in shapes)
        is_known_id = any(one.start == span.start for one in request.mentions_for(slot))
        if not any(map(span.overlaps, known)) and (is_known_id or not is_other_key):
            yield span


def _is_inside(request: ParsedRequest, known: Span, name: Span) -> bool:
    if not name.overlaps(known) or name.certainty is Certainty.GUESS:
        return False
    inside = request.indexes(known.start, known.end)
    others = [
        request.tokens[at] for at in request.indexes(name.start, name.end) if at not in inside
    ]
    if request.tokens[inside.start].is_han:
        return (
            name.end > known.end and re.search("公司$|集团$", request.text[: name.end]) is not None
        )
    return any(token.text[0].isupper() and token.start > 0 for token in others)


def _find_known_values(request: ParsedRequest, profile: SkillProfile, slot: Slot) -> list[Span]:
    """The longest mentions. Several with the same place are options for the user to choose from."""

    def place(mention: Mention) -> tuple[int, int]:
        return mention.start - mention.end, mention.start

    found: list[Span] = []
    for _, group in groupby(sorted(request.mentions_for(slot), key=place), place):
        first, *others = sorted(group, key=lambda one: MATCHES_BEST_FIRST.index(one.match))
        # One word may be a company's whole name and still mean another that begins with it.
        if slot.kind != "name" or len(request.indexes(first.start, first.end)) > 1:
            others = [one for one in others if one.match == first.match]
        values = tuple(dict.fromkeys(one.value for one in (first, *others)))
        is_settled = len(values) == 1 and first.match != "similar"
        span = Span(first.start, first.end, "mention", values[0] if is_settled else None)
        certainty = _weigh_mention(request, profile, slot, first, span)
        if certainty is not None and not any(map(span.overlaps, found)):
            found.append(replace(span, certainty=certainty, options=() if is_settled else values))
    return sorted(found, key=lambda span: span.start)


def _weigh_mention(
    request: ParsedRequest, profile: SkillProfile, slot: Slot, mention: Mention, span: Span
) -> Certainty | None:
    """None if the words are more likely meant in their ordinary sense."""
    inside, is_frame = request.indexes(span.start, span.end), request.frame_of(profile)
    if not inside:
        return None
    text, is_whole = request.text[span.start : span.end], mention.match == "whole"
    keys = (one for one in request.spans if one.shape in ("key", "code"))
    if slot.kind == "text" and any(key.contains(span) and key.end > span.end for key in keys):
        return None
    if request.follows_noun(slot, span):
        return Certainty.CERTAIN
    if slot.kind == "key":
        return Certainty.CERTAIN if is_whole else None
    has_capital = text[0].isupper() and not request.starts_sentence(inside.start)
    if all(is_frame[at] for at in inside) and not (has_capital and text.isupper()):
        return None
    if slot.kind != "name":
        return Certainty.LIKELY
    if mention.match == "similar":
        is_rare = text.casefold() in request.lookups.rare_words or len(inside) > 1
        return Certainty.LIKELY if has_capital or is_rare else None
    if all(request.is_common[at] for at in inside):
        return Certainty.GUESS if has_capital else None
    if has_capital or len(inside) > 1 or text.casefold() in request.lookups.rare_words:
        return Certainty.CERTAIN
    around = [at for at in (inside.start - 1, inside.stop) if 0 <= at < len(is_frame)]
    stands_alone = all(is_frame[at] or request.is_common[at] for at in around)
    return Certainty.LIKELY if stands_alone else Certainty.GUESS


def _find_by_pattern(request: ParsedRequest, pattern: str) -> Iterator[Span]:
    with suppress(re.error):
        for found in re.finditer(r"[A-Za-z0-9#](?:[\w./@#-]*[A-Za-z0-9])?", request.text, re.ASCII):
            if re.fullmatch(pattern, found[0]):
                yield Span(*found.span(), "key", found[0])


def _find_by_shape(request: ParsedRequest, slot: Slot) -> Iterator[Span]:
    """A key that a server knows as something else is not this input's."""
    is_text = slot.kind in ("error", "text")
    known = {one.start for one in request.lookups.mentions if one.match == "whole"}
    for span in request.spans:
        written = request.text[span.start : span.end]
        prefix, has_noun = key_prefix(written), request.follows_noun(slot, span)
        if (span.shape == "code" and (has_noun or is_text)) or (
            span.shape == "key" and (has_noun or prefix in slot.prefixes)
        ):
            yield span
        elif span.shape == "key" and prefix not in request.known_prefixes:
            takes_any = not (slot.prefixes or slot.lookup) or request.has_noun(slot)
            if is_text or (slot.kind == "key" and takes_any and span.start not in known):
                yield span
        elif span.shape == "amount" and has_noun and written.isdigit():
            yield replace(span, shape="key", value=written)
        elif span.shape == "quote" and is_text:
            yield span


def _is_count(request: ParsedRequest, slot: Slot, span: Span) -> bool:
    """A number counts the input's things only where an example has it, as in "top 5"."""
    written = request.text[span.start : span.end]
    if span.shape != "amount" or (span.is_certain and not written.isdigit()):
        return False
    if not slot.schema.get("minimum", 0) <= span.value <= slot.schema.get("maximum", span.value):
        return False
    before, after = request.sides_like_examples(slot, span)
    if _LESS_THAN.search(request.text, max(span.start - 14, 0), span.start):
        return False
    if _COMPARISON.search(request.text, max(span.start - 12, 0), span.start):
        return before and after
    return before or after
