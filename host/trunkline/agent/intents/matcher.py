"""Scoring how well a request matches each skill, by its words. It needs no model."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from trunkline.agent.intents import commands, slots
from trunkline.agent.intents.entities import Span
from trunkline.agent.intents.slots import FoundInputs, ParsedRequest
from trunkline.agent.intents.vocabulary import (
    COMMON,
    COMPANY,
    FILLER,
    LOOKUP_WORDS,
    Lexicon,
    is_han,
    tokenize,
)
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json

MIN_CONFIDENCE = 0.65
"""From this confidence on, a skill is chosen without asking the user."""
_MAX_REQUEST_CHARS = 2000
"""A longer request is never matched to a skill by rules."""
_LOOKUP_TERM = "{look}"
"""The one term for all of `LOOKUP_WORDS`."""


@dataclass(frozen=True)
class SkillMatch:
    """How well a request matches one skill, with the inputs that it gives."""

    profile: "SkillProfile"
    inputs: Json
    evidence: float
    why: str
    completeness: float = 1
    """What the evidence is multiplied by, for what is missing or left over."""
    tie_breaker: float = 0
    """Decides between skills that both fit."""
    generic_text: str = ""
    """The request with an X for each input."""
    is_exact: bool = False

    @property
    def confidence(self) -> float:
        return round(self.evidence * self.completeness, 2)

    @property
    def rank(self) -> float:
        return self.confidence + self.tie_breaker


class SkillProfile:
    """A skill's examples, cues, keywords and inputs, prepared for matching."""

    def __init__(self, skill: Skill) -> None:
        assert skill.workflow
        self.skill, flow = skill, skill.workflow
        self.domain = flow.domain or skill.name
        self.examples = list(map(_normalize, flow.examples))
        self.slots = slots.slots_of(flow)
        self.required: set[str] = set(flow.input_schema["required"])
        self.one_of = set(flow.needs_one_of)
        parts = [[part.split("|") for part in _normalize(cue).split("+")] for cue in flow.cues]
        self.cues = [[list(map(_spaced, part)) for part in cue] for cue in parts]
        self.keywords = list(map(_spaced, flow.keywords))
        self.texts = [*self.examples, *flow.keywords, *(w for c in parts for p in c for w in p)]
        self.words = Lexicon(self.texts)
        self.described = Lexicon([skill.name, skill.description])
        self.terms = [_terms(tokenize(example)) for example in self.examples]
        self.actions = {one for example in self.examples for one in commands.find_actions(example)}


class SkillDomain:
    """The skills of one `domain`. A word that fewer of them use has more weight."""

    def __init__(self, profiles: list[SkillProfile]) -> None:
        self.profiles = profiles
        self.words = Lexicon(text for profile in profiles for text in profile.texts)
        self._skills_with_term = Counter(
            term for profile in profiles for term in set[str]().union(*profile.terms)
        )

    def similarity(self, profile: SkillProfile, terms: set[str]) -> float:
        """The largest share of one example that the request has."""

        def weight(some: set[str]) -> float:
            return sum(
                _token_weight(term) / math.sqrt(self._skills_with_term[term]) for term in some
            )

        return max((weight(one & terms) / weight(one) for one in profile.terms if one), default=0)

    def coverage(self, profile: SkillProfile, masked: str) -> float:
        """The share of the request that the skill explains. An unrelated clause counts for less."""
        lexicons = (FILLER, profile.words, LOOKUP_WORDS, profile.described, self.words, COMMON)
        explained = total = 0.0
        for clause in commands.split_clauses(masked):
            tokens = tokenize(clause[0])
            clause_explained = clause_total = 0.0
            for token, is_filler, is_own, is_lookup, is_described, is_in_domain, is_common in zip(
                tokens, *(lexicon.covers(tokens) for lexicon in lexicons), strict=True
            ):
                if is_filler or token.startswith("{"):
                    continue
                if is_own:
                    share = 1
                elif is_lookup:
                    share = 0.5
                elif is_described:
                    share = 0.15
                elif is_in_domain or is_common:
                    share = 0.3
                else:
                    share = 1
                clause_total += _token_weight(token) * share
                if is_own or is_lookup:
                    clause_explained += _token_weight(token) * share
            explained += clause_explained
            total += clause_total if clause_explained else clause_total * 0.3
        return explained / total if total else 1


class SkillMatcher:
    """Matches requests against a set of skills."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self.profiles = {skill.name: SkillProfile(skill) for skill in skills}
        profiles = list(self.profiles.values())
        self.domains = {
            name: SkillDomain([profile for profile in profiles if profile.domain == name])
            for name in dict.fromkeys(profile.domain for profile in profiles)
        }
        self._words = Lexicon(text for profile in profiles for text in profile.texts)
        self._known_prefixes = frozenset(
            p for profile in profiles for s in profile.slots for p in s.prefixes
        )

    def parse(self, text: str) -> ParsedRequest:
        return ParsedRequest.of(
            _normalize(text[:_MAX_REQUEST_CHARS]), self._words, self._known_prefixes
        )

    def match(self, text: str, last_inputs: Mapping[str, Json]) -> list[SkillMatch]:
        """The best first. A skill is left out if the request orders another thing or forbids it."""
        if len(text) > _MAX_REQUEST_CHARS:
            return []
        whole = self.parse(text)
        allowed_text = _remove_prohibitions(whole)
        allowed = None if allowed_text is None else self.parse(allowed_text)
        matches: list[SkillMatch] = []
        for domain in self.domains.values():
            for profile in domain.profiles:
                match = _match_exactly(profile, whole)
                if match is None and allowed is not None:
                    match = self._score(domain, profile, allowed, last_inputs)
                if match:
                    matches.append(match)
        return sorted(matches, key=lambda match: -match.rank)

    def find_inputs(
        self, profile: SkillProfile, request: ParsedRequest, last_inputs: Mapping[str, Json]
    ) -> FoundInputs:
        filled = slots.fill_slots(request, profile.slots, profile.words, profile.required)
        slots.resolve_references(
            request, profile.slots, filled, self._earlier_inputs(profile, last_inputs)
        )
        return filled

    def _earlier_inputs(self, profile: SkillProfile, last_inputs: Mapping[str, Json]) -> Json:
        """Only the newest in its domain: an older one may no longer be what is talked about."""
        names = {slot.name for slot in profile.slots}
        for skill, inputs in reversed(list(last_inputs.items())):
            shared = {name: value for name, value in inputs.items() if name in names and value}
            if shared or (skill in self.profiles and self.profiles[skill].domain == profile.domain):
                return shared
        return {}

    def _score(
        self,
        domain: SkillDomain,
        profile: SkillProfile,
        request: ParsedRequest,
        last_inputs: Mapping[str, Json],
    ) -> SkillMatch | None:
        filled = self.find_inputs(profile, request, last_inputs)
        certain = {n: s for n, s in filled.spans.items() if s.is_certain and s.shape != "words"}
        ordered = commands.find_actions(_replace_spans(request.text, certain))
        if ordered - profile.actions:
            return None
        masked = _replace_spans(request.text, filled.spans)
        terms, spaced = _terms(tokenize(masked)), _spaced(masked)
        similarity, coverage = domain.similarity(profile, terms), domain.coverage(profile, masked)
        has_keyword = any(one in spaced for one in profile.keywords)
        evidence, why = 0.95 * similarity**0.7 * coverage, "it is similar to an example"
        if profile.keywords and not has_keyword and similarity < 1:
            evidence *= 0.8
        if _has_cue(profile, request, filled):
            evidence, why = max(evidence, 0.95 * (0.5 + 0.5 * coverage)), "it has one of its cues"
        values = [span for span in filled.spans.values() if span.value]
        has_code = any(span.shape == "code" for span in values)
        follow_up_terms = {_LOOKUP_TERM} | _terms(tokenize("same too instead 换成 同样"))
        if values and terms <= follow_up_terms:  # such as "and Contoso?"
            is_last_skill = next(reversed(list(last_inputs)), "") == profile.skill.name
            if is_last_skill and (any(s.is_certain for s in values) or len(tokenize(masked)) > 1):
                inputs = _inputs_to_keep(profile, values, last_inputs) | filled.inputs
                why = "it continues the last request"
                return SkillMatch(profile, inputs, 0.9, why, tie_breaker=0.3)
            if has_code and evidence < MIN_CONFIDENCE:
                evidence, why = 0.75, "it names a code, and nothing else"
        completeness = _completeness(profile, request, filled, coverage, has_keyword)
        tie_breaker = 0.1 * similarity
        if has_keyword:
            tie_breaker += 0.2
        if has_code:
            tie_breaker += 0.1
        generic_text = _replace_spans(request.text, filled.spans, "X")
        return SkillMatch(
            profile, filled.inputs, evidence, why, completeness, tie_breaker, generic_text
        )


def _has_cue(profile: SkillProfile, request: ParsedRequest, filled: FoundInputs) -> bool:
    """Words that were only guessed to be an input may still be part of a cue."""
    inputs = {
        name: span
        for name, span in filled.spans.items()
        if span.shape != "words" or span.is_certain or not span.value
    }
    text = _spaced(_replace_spans(request.text, inputs))
    return any(all(any(one in text for one in part) for part in cue) for cue in profile.cues)


def _inputs_to_keep(
    profile: SkillProfile, new_values: list[Span], last_inputs: Mapping[str, Json]
) -> Json:
    """A follow-up replaces the last request's dates, or else its names and keys."""
    only_dates = all(span.shape == "date" for span in new_values)
    replaced = ("date",) if only_dates else ("name", "key")
    kept = {slot.name for slot in profile.slots if slot.kind not in replaced}
    return {name: value for name, value in last_inputs[profile.skill.name].items() if name in kept}


def _match_exactly(profile: SkillProfile, request: ParsedRequest) -> SkillMatch | None:
    for example in sorted(profile.examples, key=lambda one: -len(one)):
        if filled := slots.match_example(request, profile.slots, example):
            # A slot takes any words, even "Acme and then delete it".
            free_texts = (
                f"{span.value}" for span in filled.spans.values() if span.shape == "words"
            )
            if any(
                commands.find_actions(f"x {t}") - profile.actions
                or commands.remove_prohibitions(f"x {t}") is None
                for t in free_texts
            ):
                continue
            match = SkillMatch(profile, filled.inputs, 1, "it reads like an example", is_exact=True)
            return replace(match, tie_breaker=0.5 + 0.05 * len(_terms(tokenize(example))))
    return None


def _completeness(
    profile: SkillProfile,
    request: ParsedRequest,
    filled: FoundInputs,
    coverage: float,
    has_keyword: bool,
) -> float:
    spans = [span for span in filled.spans.values() if span.shape != "date"]
    completeness = 1.0
    if profile.required - filled.inputs.keys() or (
        profile.one_of and not profile.one_of & filled.inputs.keys()
    ):
        completeness *= 0.85 * coverage
    if not any(span.is_certain for span in spans):
        if commands.is_general_question(request.text) and not any(
            s.shape == "words" for s in spans
        ):
            completeness *= 0.5
        name_slots = {slot.name for slot in profile.slots if slot.kind == "name"}
        if name_slots & filled.spans.keys() and not (has_keyword or COMPANY.search(request.text)):
            completeness *= 0.65
    for span in filled.unused:
        completeness *= 0.5 if span.shape == "name" else 0.8
    return completeness


def _remove_prohibitions(request: ParsedRequest) -> str | None:
    """As `commands.remove_prohibitions`, except that quoted text prohibits nothing."""
    unquoted = request.text
    for span in request.spans:
        if span.shape == "quote":
            unquoted = unquoted[: span.start] + "_" * (span.end - span.start) + unquoted[span.end :]
    allowed = commands.remove_prohibitions(unquoted)
    if allowed is None:
        return None
    return "".join(
        " " if new == " " else old for old, new in zip(request.text, allowed, strict=True)
    )


def _replace_spans(text: str, spans: Mapping[str, Span], replacement: str | None = None) -> str:
    """By default, each span becomes its `{name}`."""
    by_offsets = {(span.start, span.end): name for name, span in spans.items()}
    for (start, end), name in sorted(by_offsets.items(), reverse=True):
        text = text[:start] + (replacement or f"{{{name}}}") + text[end:]
    return text


def _terms(found: list[str]) -> set[str]:
    """The tokens that carry meaning: no filler words and no slots."""
    marks = zip(found, FILLER.covers(found), LOOKUP_WORDS.covers(found), strict=True)
    return {
        _LOOKUP_TERM if look else token
        for token, filler, look in marks
        if not (filler or token[0] == "{")
    }


def _token_weight(token: str) -> float:
    return 0.5 if is_han(token) else 1


def _spaced(text: str) -> str:
    """The tokens with a space on each side, so that `in` finds only whole tokens."""
    return f" {' '.join(tokenize(text))} "


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
