"""The skills by domain, and how well a request fits each. It needs no model."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from trunkline.agent.intents import commands, slots
from trunkline.agent.intents.entities import Span
from trunkline.agent.intents.slots import Filling, Request
from trunkline.agent.intents.vocabulary import (
    COMMON,
    COMPANY,
    FILLER,
    LOOKING,
    Lexicon,
    is_han,
    pieces,
)
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json

SURE = 0.65
MOST_CHARS = 2000
"""A longer request is never taken for a skill by rules."""


@dataclass(frozen=True)
class Fit:
    leaf: "Leaf"
    inputs: Json
    evidence: float
    why: str
    doubt: float = 1
    """What the evidence is multiplied by, for what is missing or left over."""
    lead: float = 0
    """Decides between skills that both fit."""
    wording: str = ""
    """The request with an X for each input."""
    exact: bool = False

    @property
    def confidence(self) -> float:
        return round(self.evidence * self.doubt, 2)

    @property
    def rank(self) -> float:
        return self.confidence + self.lead


class Leaf:
    def __init__(self, skill: Skill) -> None:
        assert skill.workflow
        self.skill, flow = skill, skill.workflow
        self.domain = flow.domain or skill.name
        self.examples = list(map(_normal, flow.examples))
        self.slots = slots.slots_of(flow)
        self.required: set[str] = set(flow.schema_["required"])
        self.one_of = set(flow.needs_one_of)
        parts = [[part.split("|") for part in _normal(cue).split("+")] for cue in flow.cues]
        self.cues = [[list(map(_spaced, part)) for part in cue] for cue in parts]
        self.keywords = list(map(_spaced, flow.keywords))
        self.texts = [*self.examples, *flow.keywords, *(w for c in parts for p in c for w in p)]
        self.words = Lexicon(self.texts)
        self.described = Lexicon([skill.name, skill.description])
        self.terms = [_terms(pieces(example)) for example in self.examples]
        self.actions = {one for example in self.examples for one in commands.actions(example)}


class Domain:
    """Its skills share their words. Those that only one of them uses tell them apart."""

    def __init__(self, leaves: list[Leaf]) -> None:
        self.leaves = leaves
        self.words = Lexicon(text for leaf in leaves for text in leaf.texts)
        self._users = Counter(term for leaf in leaves for term in set[str]().union(*leaf.terms))

    def nearness(self, leaf: Leaf, terms: set[str]) -> float:
        """The largest share of one example that the request has."""

        def weight(some: set[str]) -> float:
            return sum(_size(term) / math.sqrt(self._users[term]) for term in some)

        return max((weight(one & terms) / weight(one) for one in leaf.terms if one), default=0)

    def coverage(self, leaf: Leaf, masked: str) -> float:
        """The share of the request that the skill explains, in the clauses that bear on it."""
        explained = total = 0.0
        for clause in commands.clauses(masked):
            found = pieces(clause[0])
            lexicons = (FILLER, leaf.words, LOOKING, leaf.described, self.words, COMMON)
            gained = size = 0.0
            for piece, filler, own, look, told, near, common in zip(
                found, *(lexicon.covers(found) for lexicon in lexicons), strict=True
            ):
                if not (filler or piece.startswith("{")):
                    gained += _size(piece) * (1 if own else 0.5 if look else 0)
                    unknown = 0.15 if told else 0.3 if near or common else 1
                    size += _size(piece) * (1 if own else 0.5 if look else unknown)
            explained, total = explained + gained, total + size * (1 if gained else 0.3)
        return explained / total if total else 1


class Tree:
    def __init__(self, skills: Sequence[Skill]) -> None:
        self.leaves = {skill.name: Leaf(skill) for skill in skills}
        leaves = list(self.leaves.values())
        self.domains = {
            name: Domain([leaf for leaf in leaves if leaf.domain == name])
            for name in dict.fromkeys(leaf.domain for leaf in leaves)
        }
        self._words = Lexicon(text for leaf in leaves for text in leaf.texts)
        self._claimed = frozenset(p for leaf in leaves for s in leaf.slots for p in s.prefixes)

    def read(self, text: str) -> Request:
        return Request.of(_normal(text[:MOST_CHARS]), self._words, self._claimed)

    def fits(self, text: str, subjects: Mapping[str, Json]) -> list[Fit]:
        """The best first. A skill is left out if the request orders another thing or forbids it."""
        if len(text) > MOST_CHARS:
            return []
        whole = self.read(text)
        allowed = commands.without_bans(_masked(whole.text, _quotes(whole), keep_places=True))
        if allowed is not None:
            allowed = "".join(
                b if b == " " else a for a, b in zip(whole.text, allowed, strict=True)
            )
        request = None if allowed is None else self.read(allowed)
        found = (
            _exact(leaf, whole) or (request and self._fit(domain, leaf, request, subjects))
            for domain in self.domains.values()
            for leaf in domain.leaves
        )
        return sorted(filter(None, found), key=lambda fit: -fit.rank)

    def filling(self, leaf: Leaf, request: Request, subjects: Mapping[str, Json]) -> Filling:
        filling = slots.fill(request, leaf.slots, leaf.words, leaf.required)
        slots.refer_back(request, leaf.slots, filling, self._earlier(leaf, subjects))
        return filling

    def _earlier(self, leaf: Leaf, subjects: Mapping[str, Json]) -> Json:
        """Only the newest in its domain: an older one may no longer be what is talked about."""
        names = {slot.name for slot in leaf.slots}
        for skill, inputs in reversed(list(subjects.items())):
            shared = {name: value for name, value in inputs.items() if name in names and value}
            if shared or (skill in self.leaves and self.leaves[skill].domain == leaf.domain):
                return shared
        return {}

    def _fit(
        self, domain: Domain, leaf: Leaf, request: Request, subjects: Mapping[str, Json]
    ) -> Fit | None:
        filling = self.filling(leaf, request, subjects)
        sure = {n: s for n, s in filling.spans.items() if s.firm and s.shape != "words"}
        ordered = commands.actions(_masked(request.text, sure))
        if ordered - leaf.actions:
            return None
        masked = _masked(request.text, filling.spans)
        terms, spaced = _terms(pieces(masked)), _spaced(masked)
        near, covered = domain.nearness(leaf, terms), domain.coverage(leaf, masked)
        keyword = any(one in spaced for one in leaf.keywords)
        evidence, why = 0.95 * near**0.7 * covered, "it is near an example"
        if leaf.keywords and not keyword and near < 1:
            evidence *= 0.8
        loose = [
            n for n, s in filling.spans.items() if s.shape == "words" and not s.firm and s.value
        ]
        cued = _spaced(
            _masked(request.text, {n: s for n, s in filling.spans.items() if n not in loose})
        )
        if any(all(any(one in cued for one in part) for part in cue) for cue in leaf.cues):
            evidence, why = max(evidence, 0.95 * (0.5 + 0.5 * covered)), "it has one of its cues"
        inputs, doubt = filling.inputs, _doubt(leaf, request, filling, covered, keyword)
        given = {name: span for name, span in filling.spans.items() if span.value}
        if given and not terms - {"{look}"} - _terms(pieces("same too instead 换成 同样")):
            last = next(reversed(list(subjects)), "")
            follows = any(span.firm for span in given.values()) or len(pieces(masked)) > 1
            if last == leaf.skill.name and follows:
                kept = {slot.name for slot in leaf.slots if slot.kind not in ("name", "key")}
                if all(span.shape == "date" for span in given.values()):
                    kept = {slot.name for slot in leaf.slots if slot.kind != "date"}
                old = {name: value for name, value in subjects[last].items() if name in kept}
                return Fit(leaf, old | inputs, 0.9, "it follows on from the last request", lead=0.3)
            if any(span.shape == "code" for span in given.values()) and evidence < SURE:
                evidence, why = 0.75, "it names a code, and nothing else"
        lead = 0.2 * keyword + 0.1 * near + 0.1 * any(s.shape == "code" for s in given.values())
        wording = _masked(request.text, filling.spans, "X")
        return Fit(leaf, inputs, evidence, why, doubt, lead, wording)


def _exact(leaf: Leaf, request: Request) -> Fit | None:
    for example in sorted(leaf.examples, key=lambda one: -len(one)):
        if filling := slots.by_example(request, leaf.slots, example):
            # An open place takes any words, even "Acme and then delete it".
            tails = (f"{span.value}" for span in filling.spans.values() if span.shape == "words")
            if any(
                commands.actions(f"x {t}") - leaf.actions or commands.without_bans(f"x {t}") is None
                for t in tails
            ):
                continue
            fit = Fit(leaf, filling.inputs, 1, "it reads like an example", exact=True)
            return replace(fit, lead=0.5 + 0.05 * len(_terms(pieces(example))))
    return None


def _doubt(leaf: Leaf, request: Request, filling: Filling, covered: float, keyword: bool) -> float:
    spans = [span for span in filling.spans.values() if span.shape != "date"]
    doubt = 1.0
    if leaf.required - filling.inputs.keys() or (
        leaf.one_of and not leaf.one_of & filling.inputs.keys()
    ):
        doubt *= 0.85 * covered
    if not any(span.firm for span in spans):
        if commands.asks_in_general(request.text) and not any(s.shape == "words" for s in spans):
            doubt *= 0.5
        typed = {slot.name for slot in leaf.slots if slot.kind == "name"}
        if typed & filling.spans.keys() and not (keyword or COMPANY.search(request.text)):
            doubt *= 0.65
    for span in filling.spare:
        doubt *= 0.5 if span.shape == "name" else 0.8
    return doubt


def _quotes(request: Request) -> dict[str, Span]:
    return {str(at): span for at, span in enumerate(request.spans) if span.shape == "quote"}


def _masked(
    text: str, spans: Mapping[str, Span], mark: str = "", *, keep_places: bool = False
) -> str:
    by_place = {(span.start, span.end): name for name, span in spans.items()}
    for (start, end), name in sorted(by_place.items(), reverse=True):
        text = (
            text[:start]
            + ("_" * (end - start) if keep_places else mark or f"{{{name}}}")
            + text[end:]
        )
    return text


def _terms(found: list[str]) -> set[str]:
    marks = zip(found, FILLER.covers(found), LOOKING.covers(found), strict=True)
    return {
        "{look}" if look else piece
        for piece, filler, look in marks
        if not (filler or piece[0] == "{")
    }


def _size(piece: str) -> float:
    return 0.5 if is_han(piece) else 1


def _spaced(text: str) -> str:
    return f" {' '.join(pieces(text))} "


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
