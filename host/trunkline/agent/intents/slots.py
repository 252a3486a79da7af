"""Slot filling: finding the values of a skill's inputs in a request."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from trunkline.agent.intents.entities import Span, add_points, blank_out, find_entities
from trunkline.agent.intents.names import find_names, find_unexplained_words
from trunkline.agent.intents.vocabulary import COMPANY, SLOT, Lexicon, tokenize
from trunkline.skills.skill_set import EntityKind, Workflow
from trunkline_common.json_values import Json, as_array

_POLITE = re.compile(
    r"^(?:\W*(?:please|pls|kindly|hi|hello|hey|(?:can|could|would) you)\b|\W*(?:请问|请"
    r"|麻烦你?|帮我|帮忙))*\W*?\s*"
    r"|(?:[\s,]*(?:\bplease|\bfor me|\bthanks|\bthank you|谢谢|[吧呢啊]|[.?!。]))*\s*$",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\b(?:(it|its|(?:this|that)(?: one)?(?=\W*$| (?:been|before|was|is)\b))|they|them|their)\b"
    r"|(?<!其)[它他]们?|对方|[这那]一?家|(这个|那个)(?!月|季)",
    re.IGNORECASE,
)
_DEMONSTRATIVE = (
    r"(?:\b(?:that|this|the same|said)\s+|[这那该此]一?[个家份张笔]?|上述|同一[个家份]?|刚才的)"
)
_AND = re.compile(r"\s*(?:,|、|and|or|vs\.?|versus|和|与|跟|及|还是|或)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Slot:
    """An input of a skill, with what helps to find its value."""

    name: str
    kind: EntityKind
    schema: Json
    nouns: str
    """A pattern for what it is called: its name, and the words of its title."""
    preceding_words: frozenset[str]
    """The words that come before it in examples."""
    prefixes: frozenset[str]
    """Those of the keys among its schema's `examples`."""


@dataclass(frozen=True)
class ParsedRequest:
    """A request's text, with the entities and the names that were found in it."""

    text: str
    spans: list[Span]
    names: list[Span]
    known_prefixes: frozenset[str]
    """The prefixes of keys that some skill's input is known by."""

    @classmethod
    def of(cls, text: str, known: Lexicon, known_prefixes: frozenset[str]) -> "ParsedRequest":
        spans = find_entities(text, date.today())
        return cls(text, spans, find_names(blank_out(text, spans), known), known_prefixes)


@dataclass
class FoundInputs:
    """The values that a request gives for one skill's inputs, and where they are in its text."""

    inputs: Json = field(default_factory=dict[str, object])
    """None for one that the request refers to, when the conversation does not say what it is."""
    spans: dict[str, Span] = field(default_factory=dict[str, Span])
    unused: list[Span] = field(default_factory=list[Span])
    """Keys, and second values for one input, that no slot took."""

    def put(self, slot: Slot, span: Span, value: object = None) -> None:
        self.inputs[slot.name], self.spans[slot.name] = span.value if value is None else value, span

    def is_free(self, span: Span) -> bool:
        return not any(map(span.overlaps, self.spans.values()))


def slots_of(workflow: Workflow) -> list[Slot]:
    found: list[Slot] = []
    for name, schema in workflow.inputs.items():
        types = as_array(schema.get("type")) or [schema.get("type")]
        kind: EntityKind = "text"
        if schema.get("format") == "date":
            kind = "date"
        elif "number" in types or "integer" in types:
            kind = "amount"
        kind = workflow.entities.get(name, kind)
        nouns = re.findall(r"[^\W_]{2,}", f"{name} {schema.get('title', '')}")
        if kind == "name":
            nouns.append(COMPANY.pattern)
        heads = (one.partition(f"{{{name}}}") for one in workflow.examples)
        preceding_words = frozenset(
            word for head, there, _ in heads if there for word in tokenize(head)[-1:]
        )
        keys = (str(one) for one in as_array(schema.get("examples")))
        prefixes = frozenset(_key_prefix(key) for key in keys) - {""}
        found.append(
            Slot(name, kind, schema, "|".join(nouns) or re.escape(name), preceding_words, prefixes)
        )
    return found


def strip_courtesies(text: str) -> str:
    """Remove words such as "please" and "thanks", and the final punctuation."""
    return _POLITE.sub("", text)


def match_example(request: ParsedRequest, slots: list[Slot], example: str) -> FoundInputs | None:
    """None unless the request is this example, with a value of the right kind in each slot."""
    parts = SLOT.split(strip_courtesies(example))
    pattern = r"\s*".join(
        "(.+?)" if at % 2 == 1 else r"\s+".join(map(re.escape, part.split()))
        for at, part in enumerate(parts)
    )
    text = strip_courtesies(request.text)
    # Each further slot multiplies the work of a match that fails.
    if len(text) ** (len(parts) // 2) > 10**8 or not (
        found := re.fullmatch(pattern, text, re.I | re.S)
    ):
        return None
    filled, offset, by_name = FoundInputs(), request.text.find(text), {s.name: s for s in slots}
    for number, name in enumerate(parts[1::2], 1):
        start, end = (offset + at for at in found.span(number))
        whole = Span(start, end, "words", found[number])
        spans = [s for s in request.spans + request.names if (s.start, s.end) == (start, end)]
        if (slot := by_name.get(name)) is None or _PRONOUN.fullmatch(whole.value):
            return None
        if slot.kind == "text" and not {"enum", "pattern"} & slot.schema.keys():
            if re.match(_DEMONSTRATIVE, whole.value, re.IGNORECASE):
                return None
            filled.put(slot, next((s for s in spans if s.shape == "quote"), whole))
        elif span := next((s for s in _find_candidates(request, slot) if s.overlaps(whole)), None):
            if span.start > start or span.end < end or not span.is_certain:
                return None
            filled.put(slot, span, _pick_day(span, slot, slots))
        else:
            return None
    return filled


def fill_slots(
    request: ParsedRequest, slots: list[Slot], own: Lexicon, needed: set[str]
) -> FoundInputs:
    """The pairs of a slot and a span with the highest scores are made first."""
    filled, text = FoundInputs(), request.text
    pairs = [
        (-_pair_score(request, slot, span), order, index, slot, span)
        for index, slot in enumerate(slots)
        for order, span in enumerate(_find_candidates(request, slot))
        if slot.name in needed or _may_fill_optional(request, slot, span, own)
    ]
    for *_, slot, span in sorted(pairs, key=lambda pair: pair[:3]):
        if slot.name in filled.inputs:
            taken = filled.spans[slot.name]
            gap = text[min(taken.end, span.end) : max(taken.start, span.start)]
            if span.is_certain and span.shape == taken.shape != "date" and _AND.fullmatch(gap):
                filled.unused.append(replace(span, shape="name"))
        elif span.shape == "date" and (day := _pick_day(span, slot, slots)):
            filled.put(slot, span, day)
        elif span.shape != "date" and filled.is_free(span):
            filled.put(slot, span)
    for slot in slots:
        if slot.name in needed - filled.inputs.keys() and _takes_any_words(slot):
            blank = blank_out(text, list(filled.spans.values()))
            if span := find_unexplained_words(text, blank, own):
                filled.put(slot, span)
    filled.unused += [span for span in request.spans if span.shape in ("key", "code")]
    filled.unused = list(filter(filled.is_free, filled.unused))
    return filled


def resolve_references(
    request: ParsedRequest, slots: list[Slot], filled: FoundInputs, earlier: Mapping[str, object]
) -> None:
    """Fill slots from `earlier`: "that supplier" is the last supplier, "it" any last input."""
    certain = [span for span in filled.spans.values() if span.is_certain and span.shape != "date"]
    blank = blank_out(request.text, certain)
    unfilled = [
        slot for slot in slots if slot.kind != "date" and filled.spans.get(slot.name) not in certain
    ]
    for slot in unfilled:
        if found := re.search(f"{_DEMONSTRATIVE}(?:{slot.nouns})", blank, re.IGNORECASE):
            uncertain = filled.spans.get(slot.name)
            if slot.name in earlier or not (
                certain or (uncertain and uncertain.end == found.start())
            ):
                return _put_reference(filled, slot, found, earlier)
    if not certain and (found := _PRONOUN.search(blank)):
        thing = found[1] or found[2]
        fitting = [slot for slot in unfilled if thing or slot.kind in ("name", "text")]
        uncertain = [filled.spans[s.name] for s in fitting if s.name in filled.spans]
        if any(span.end == found.start() or span.shape == "words" for span in uncertain):
            return None
        for slot in sorted(fitting, key=lambda slot: slot.name not in earlier)[:1]:
            if slot.name in earlier or not (thing or uncertain):
                _put_reference(filled, slot, found, earlier)
    return None


def _put_reference(
    filled: FoundInputs, slot: Slot, found: re.Match[str], earlier: Mapping[str, object]
) -> None:
    value = earlier.get(slot.name)
    filled.put(slot, Span(*found.span(), "words", value, value is not None))


def _takes_any_words(slot: Slot) -> bool:
    plain = slot.schema.get("type", "string") == "string"
    return slot.kind in ("text", "error") and plain and not {"enum", "pattern"} & slot.schema.keys()


def _find_candidates(request: ParsedRequest, slot: Slot) -> Iterator[Span]:
    text, spans = request.text, request.spans
    if options := as_array(slot.schema.get("enum")):
        for option in options:
            spelt = re.escape(str(option)).replace("_", "[ _]")
            if found := re.search(rf"(?<![A-Za-z0-9]){spelt}(?![A-Za-z0-9])", text, re.IGNORECASE):
                yield Span(*found.span(), "words", option)
        return
    if pattern := slot.schema.get("pattern"):
        with suppress(re.error):
            for found in re.finditer(r"[A-Za-z0-9#](?:[\w./@#-]*[A-Za-z0-9])?", text, re.ASCII):
                if re.fullmatch(pattern, found[0]):
                    yield Span(*found.span(), "key", found[0])
        return
    if slot.kind in ("amount", "date"):
        yield from (span for span in spans if span.shape == slot.kind)
        return
    if slot.schema.get("type", "string") == "boolean":
        return
    for span in spans:
        prefix, has_noun = _key_prefix(str(span.value)), _follows_its_noun(request, slot, span)
        if (span.shape == "code" and (has_noun or slot.kind in ("error", "text"))) or (
            span.shape == "key" and prefix in slot.prefixes
        ):
            yield span
        elif span.shape == "key" and (has_noun or prefix not in request.known_prefixes):
            takes_any_key = slot.kind == "key" and (not slot.prefixes or _is_mentioned(slot, text))
            if has_noun or takes_any_key or slot.kind in ("error", "text"):
                yield span
        elif span.shape == "amount" and has_noun and text[span.start : span.end].isdigit():
            yield replace(span, shape="key", value=text[span.start : span.end])
        elif span.shape == "quote" and slot.kind != "key":
            yield span
    if slot.kind in ("name", "text"):
        yield from request.names


def _is_mentioned(slot: Slot, text: str) -> bool:
    return re.search(slot.nouns, text, re.IGNORECASE) is not None


def _follows_its_noun(request: ParsedRequest, slot: Slot, span: Span) -> bool:
    noun = rf"(?:{slot.nouns})\s*(?:no\.?|number|id|code|编?号|码)?\s*[:#]?\s*$"
    return bool(re.search(noun, request.text[max(span.start - 40, 0) : span.start], re.IGNORECASE))


def _pair_score(request: ParsedRequest, slot: Slot, span: Span) -> int:
    has_known_prefix = span.shape == "key" and _key_prefix(span.value) in slot.prefixes
    word_before = tokenize(request.text[max(span.start - 40, 0) : span.start])[-1:]
    return add_points(
        (8, span.shape == "code" or has_known_prefix),
        (4, span.is_certain),
        (2, _follows_its_noun(request, slot, span)),
        (1, slot.kind != "name" and not slot.preceding_words.isdisjoint(word_before)),
    )


def _may_fill_optional(request: ParsedRequest, slot: Slot, span: Span, own: Lexicon) -> bool:
    """An unknown word is usually not an input, unless it is in a position where a name would be."""
    before, after = request.text[: span.start], request.text[span.end :]
    is_first_word = (
        span.shape == "name"
        and span.value.isascii()
        and " " not in span.value
        and not before.strip()
    )
    if slot.kind == "text" and span.shape == "name" and not span.is_certain:
        return False
    return (span.is_certain and not is_first_word) or bool(
        re.search(r"(?:\b(?:to|for|from|with|of|by|pay|paid|the)\s+|[给跟和与对])$", before, re.I)
        or re.match(r"['’]s|:|的|这家|有没有|\s+ha[sd]\b", after)
        or (own.has(" ".join(after.split()[:1]) or "?x") and span.is_certain)
        or _follows_its_noun(request, slot, span)
    )


def _pick_day(span: Span, slot: Slot, slots: list[Slot]) -> str | None:
    """Of two dates, the first is a period's start and the second its end."""
    if span.shape != "date":
        return None
    dated = [one for one in slots if one.kind == "date"]
    first, last = span.value
    if len(dated) == 1:
        day = first or last
    elif slot is dated[0]:
        day = first
    else:
        day = last
    return day.isoformat() if day else None


def _key_prefix(key: str) -> str:
    found = re.match(r"([A-Za-z]+)[-_/#]?[0-9]", key)
    return found[1].upper() if found else ""
