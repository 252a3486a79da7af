"""Which words of a request are which of a skill's inputs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from trunkline.agent.intents.entities import Span, blanked, shaped
from trunkline.agent.intents.names import leftover, names
from trunkline.agent.intents.vocabulary import COMPANY, SLOT, Lexicon, pieces
from trunkline.skills.skill_set import Entity, Workflow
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
_THAT = r"(?:\b(?:that|this|the same|said)\s+|[这那该此]一?[个家份张笔]?|上述|同一[个家份]?|刚才的)"
_AND = re.compile(r"\s*(?:,|、|and|or|vs\.?|versus|和|与|跟|及|还是|或)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Slot:
    name: str
    kind: Entity
    schema: Json
    nouns: str
    """A pattern for what it is called: its name, and the words of its title."""
    leads: frozenset[str]
    """The words that stand before it in examples."""
    prefixes: frozenset[str]
    """Those of the keys among its schema's `examples`."""


@dataclass(frozen=True)
class Request:
    text: str
    spans: list[Span]
    names: list[Span]
    claimed: frozenset[str]
    """The prefixes of keys that some skill's input is known by."""

    @classmethod
    def of(cls, text: str, known: Lexicon, claimed: frozenset[str]) -> "Request":
        spans = shaped(text, date.today())
        return cls(text, spans, names(blanked(text, spans), known), claimed)


@dataclass
class Filling:
    inputs: Json = field(default_factory=dict[str, object])
    """None for one that the request points at, when the conversation does not say what it is."""
    spans: dict[str, Span] = field(default_factory=dict[str, Span])
    spare: list[Span] = field(default_factory=list[Span])
    """Keys, and rivals of an input, for which the skill has no place."""

    def put(self, slot: Slot, span: Span, value: object = None) -> None:
        self.inputs[slot.name], self.spans[slot.name] = span.value if value is None else value, span

    def is_free(self, span: Span) -> bool:
        return not any(map(span.touches, self.spans.values()))


def slots_of(workflow: Workflow) -> list[Slot]:
    found: list[Slot] = []
    for name, schema in workflow.inputs.items():
        types = as_array(schema.get("type")) or [schema.get("type")]
        numeric = "number" in types or "integer" in types
        kind: Entity = "date" if schema.get("format") == "date" else "amount" if numeric else "text"
        kind = workflow.entities.get(name, kind)
        nouns = re.findall(r"[^\W_]{2,}", f"{name} {schema.get('title', '')}")
        nouns += [COMPANY.pattern] * (kind == "name")
        heads = (one.partition(f"{{{name}}}") for one in workflow.examples)
        leads = frozenset(word for head, there, _ in heads if there for word in pieces(head)[-1:])
        keys = (str(one) for one in as_array(schema.get("examples")))
        prefixes = frozenset(_prefix(key) for key in keys) - {""}
        found.append(Slot(name, kind, schema, "|".join(nouns) or re.escape(name), leads, prefixes))
    return found


def bare(text: str) -> str:
    """Without its courtesies and its last stop."""
    return _POLITE.sub("", text)


def by_example(request: Request, slots: list[Slot], example: str) -> Filling | None:
    """The request is this very example, with a value of the right kind in each place."""
    parts = SLOT.split(bare(example))
    pattern = r"\s*".join(
        "(.+?)" if at % 2 else r"\s+".join(map(re.escape, part.split()))
        for at, part in enumerate(parts)
    )
    text = bare(request.text)
    # Each further open place multiplies the work of a match that fails.
    if len(text) ** (len(parts) // 2) > 10**8 or not (
        found := re.fullmatch(pattern, text, re.I | re.S)
    ):
        return None
    filling, offset, by_name = Filling(), request.text.find(text), {s.name: s for s in slots}
    for number, name in enumerate(parts[1::2], 1):
        start, end = (offset + at for at in found.span(number))
        whole = Span(start, end, "words", found[number])
        spans = [s for s in request.spans + request.names if (s.start, s.end) == (start, end)]
        if (slot := by_name.get(name)) is None or _PRONOUN.fullmatch(whole.value):
            return None
        if slot.kind == "text" and not {"enum", "pattern"} & slot.schema.keys():
            if re.match(_THAT, whole.value, re.IGNORECASE):
                return None
            filling.put(slot, next((s for s in spans if s.shape == "quote"), whole))
        elif span := next((s for s in _candidates(request, slot) if s.touches(whole)), None):
            if span.start > start or span.end < end or not span.firm:
                return None
            filling.put(slot, span, _day(span, slot, slots))
        else:
            return None
    return filling


def fill(request: Request, slots: list[Slot], own: Lexicon, needed: set[str]) -> Filling:
    """The surest pairs of an input and a span are made first."""
    filling, text = Filling(), request.text
    pairs = [
        (-_affinity(request, slot, span), order, place, slot, span)
        for place, slot in enumerate(slots)
        for order, span in enumerate(_candidates(request, slot))
        if slot.name in needed or _may_be_optional(request, slot, span, own)
    ]
    for *_, slot, span in sorted(pairs, key=lambda pair: pair[:3]):
        if slot.name in filling.inputs:
            taken = filling.spans[slot.name]
            gap = text[min(taken.end, span.end) : max(taken.start, span.start)]
            if span.firm and span.shape == taken.shape != "date" and _AND.fullmatch(gap):
                filling.spare.append(replace(span, shape="name"))
        elif span.shape == "date" and (day := _day(span, slot, slots)):
            filling.put(slot, span, day)
        elif span.shape != "date" and filling.is_free(span):
            filling.put(slot, span)
    for slot in slots:
        if slot.name in needed - filling.inputs.keys() and _takes_any_words(slot):
            blank = blanked(text, list(filling.spans.values()))
            if span := leftover(text, blank, own):
                filling.put(slot, span)
    filling.spare += [span for span in request.spans if span.shape in ("key", "code")]
    filling.spare = list(filter(filling.is_free, filling.spare))
    return filling


def refer_back(
    request: Request, slots: list[Slot], filling: Filling, earlier: Mapping[str, object]
) -> None:
    """ "That supplier" is the last supplier. "It" is whichever input the last request had."""
    firm = [span for span in filling.spans.values() if span.firm and span.shape != "date"]
    blank = blanked(request.text, firm)
    open_ = [
        slot for slot in slots if slot.kind != "date" and filling.spans.get(slot.name) not in firm
    ]
    for slot in open_:
        if found := re.search(f"{_THAT}(?:{slot.nouns})", blank, re.IGNORECASE):
            weak = filling.spans.get(slot.name)
            if slot.name in earlier or not (firm or (weak and weak.end == found.start())):
                return _point(filling, slot, found, earlier)
    if not firm and (found := _PRONOUN.search(blank)):
        thing = found[1] or found[2]
        fitting = [slot for slot in open_ if thing or slot.kind in ("name", "text")]
        weak = [filling.spans[s.name] for s in fitting if s.name in filling.spans]
        if any(span.end == found.start() or span.shape == "words" for span in weak):
            return None
        for slot in sorted(fitting, key=lambda slot: slot.name not in earlier)[:1]:
            if slot.name in earlier or not (thing or weak):
                _point(filling, slot, found, earlier)
    return None


def _point(
    filling: Filling, slot: Slot, found: re.Match[str], earlier: Mapping[str, object]
) -> None:
    value = earlier.get(slot.name)
    filling.put(slot, Span(*found.span(), "words", value, value is not None))


def _takes_any_words(slot: Slot) -> bool:
    plain = slot.schema.get("type", "string") == "string"
    return slot.kind in ("text", "error") and plain and not {"enum", "pattern"} & slot.schema.keys()


def _candidates(request: Request, slot: Slot) -> Iterator[Span]:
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
        prefix, called = _prefix(str(span.value)), _called(request, slot, span)
        if (span.shape == "code" and (called or slot.kind in ("error", "text"))) or (
            span.shape == "key" and prefix in slot.prefixes
        ):
            yield span
        elif span.shape == "key" and (called or prefix not in request.claimed):
            named = slot.kind == "key" and (not slot.prefixes or re.search(slot.nouns, text, re.I))
            if called or named or slot.kind in ("error", "text"):
                yield span
        elif span.shape == "amount" and called and text[span.start : span.end].isdigit():
            yield replace(span, shape="key", value=text[span.start : span.end])
        elif span.shape == "quote" and slot.kind != "key":
            yield span
    if slot.kind in ("name", "text"):
        yield from request.names


def _called(request: Request, slot: Slot, span: Span) -> bool:
    noun = rf"(?:{slot.nouns})\s*(?:no\.?|number|id|code|编?号|码)?\s*[:#]?\s*$"
    return bool(re.search(noun, request.text[max(span.start - 40, 0) : span.start], re.IGNORECASE))


def _affinity(request: Request, slot: Slot, span: Span) -> int:
    known = span.shape == "code" or (span.shape == "key" and _prefix(span.value) in slot.prefixes)
    led = not slot.leads.isdisjoint(pieces(request.text[max(span.start - 40, 0) : span.start])[-1:])
    return (
        8 * known + 4 * span.firm + 2 * _called(request, slot, span) + (led and slot.kind != "name")
    )


def _may_be_optional(request: Request, slot: Slot, span: Span, own: Lexicon) -> bool:
    """An odd word is more often just that, unless it stands where a name does."""
    before, after = request.text[: span.start], request.text[span.end :]
    opens = (
        span.shape == "name"
        and span.value.isascii()
        and " " not in span.value
        and not before.strip()
    )
    if slot.kind == "text" and span.shape == "name" and not span.firm:
        return False
    return (span.firm and not opens) or bool(
        re.search(r"(?:\b(?:to|for|from|with|of|by|pay|paid|the)\s+|[给跟和与对])$", before, re.I)
        or re.match(r"['’]s|:|的|这家|有没有|\s+ha[sd]\b", after)
        or (own.has(" ".join(after.split()[:1]) or "?x") and span.firm)
        or _called(request, slot, span)
    )


def _day(span: Span, slot: Slot, slots: list[Slot]) -> str | None:
    """Of two dates, the first is a period's start and the second its end."""
    if span.shape != "date":
        return None
    dated = [one for one in slots if one.kind == "date"]
    first, last = span.value
    day = (first or last) if len(dated) == 1 else first if slot is dated[0] else last
    return day.isoformat() if day else None


def _prefix(key: str) -> str:
    found = re.match(r"([A-Za-z]+)[-_/#]?[0-9]", key)
    return found[1].upper() if found else ""
