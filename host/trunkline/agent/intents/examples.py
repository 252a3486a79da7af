"""Recognising a request that is one of a skill's examples, with other values in its slots."""

import re
from functools import lru_cache

from trunkline.agent.intents import commands
from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.free_text import is_condition
from trunkline.agent.intents.profile import SkillProfile, Slot
from trunkline.agent.intents.references import is_reference
from trunkline.agent.intents.request import ParsedRequest
from trunkline.agent.intents.slots import FoundInputs
from trunkline.agent.intents.vocabulary import SLOT, normalize, strip_courtesies


def match_example(request: ParsedRequest, profile: SkillProfile, found: FoundInputs) -> str | None:
    """The longest example that the request is. Its bounds then correct those in `found`."""
    text = strip_courtesies(request.text)
    offset, slots = request.text.find(text), {slot.name: slot for slot in profile.slots}
    for example in sorted(profile.workflow.examples, key=len, reverse=True):
        pattern, names = _compile(example)
        # Each further slot multiplies the work of a match that fails.
        if len(text) ** len(names) > 10**7 or not (match := pattern.fullmatch(text)):
            continue
        if not set(names) <= slots.keys():
            continue
        spans: dict[str, Span | None] = {}
        for number, name in enumerate(names, 1):
            start, end = (offset + at for at in match.span(number))
            words = Span(start, end, "words", request.original[start:end], Certainty.LIKELY)
            spans[name] = _read_slot(request, profile, found, slots[name], words)
        if all(spans.values()):
            _correct(found, profile, {name: span for name, span in spans.items() if span})
            return example
    return None


@lru_cache(4096)
def _compile(example: str) -> tuple[re.Pattern[str], tuple[str, ...]]:
    parts = SLOT.split(strip_courtesies(normalize(example)))
    pieces: list[str] = []
    for at, part in enumerate(parts):
        if at % 2 == 1:
            pieces.append(r"(?<![A-Za-z])(.+?)(?![A-Za-z])")
        else:
            pieces.append(r"\s+".join(map(re.escape, part.split())))
    return re.compile(r"\s*".join(pieces), re.IGNORECASE | re.DOTALL), tuple(parts[1::2])


def _read_slot(
    request: ParsedRequest, profile: SkillProfile, found: FoundInputs, slot: Slot, words: Span
) -> Span | None:
    """None unless the words are a value of the right kind."""
    inside = request.indexes(words.start, words.end)
    if not inside or is_reference(words.value):
        return None
    spans = [span for owner, span in found.spans if owner is slot and span.overlaps(words)]
    covered = {at for span in spans for at in request.indexes(span.start, span.end)}
    if not slot.takes_any_words:
        rest = [at for at in inside if at not in covered]
        is_list = len(spans) > 1 and all(request.is_filler[at] for at in rest)
        if spans and (not rest or is_list):
            return spans[0]
        is_cut = slot.kind == "name" and all(span.shape == "name" for span in spans)
        return _as_whole_name(request, profile, words) if is_cut else None
    # A slot takes any words, even "Acme and then delete it".
    ordered = commands.find_actions(f"x {words.value}") - profile.actions
    is_forbidden = bool(commands.split_prohibitions(f"x {words.value}")[1])
    if slot.kind != "description" and (ordered or is_forbidden):
        return None
    if slot.name not in profile.required and is_condition(words.value):
        return None
    if slot.kind == "error" and (code := next((s for s in spans if s.shape == "code"), None)):
        return code
    quotes = (span for span in request.spans if span.shape == "quote")
    return next((one for one in quotes if one.contains(words)), words)


def _as_whole_name(request: ParsedRequest, profile: SkillProfile, words: Span) -> Span | None:
    """Words with capitals are one name, even if they are also words of the question."""
    inside = request.indexes(words.start, words.end)
    is_keyword = profile.keyword_words.covers(request.stems)
    if any(is_keyword[at] and not request.tokens[at].text.istitle() for at in inside):
        return None
    if any(request.tokens[at].is_han or request.tokens[at].text.islower() for at in inside):
        return None
    return Span(words.start, words.end, "name", words.value, Certainty.LIKELY)


def _correct(found: FoundInputs, profile: SkillProfile, spans: dict[str, Span]) -> None:
    """The example explains every other word, so none of them is a name or a text."""
    for slot in profile.slots:
        span, old = spans.get(slot.name), found.span_of(slot)
        if span and (slot, span) not in found.spans:
            found.remove(slot)
            found.put(slot, span, span.value)
        elif span is None and old and old.shape in ("name", "words"):
            found.remove(slot)
