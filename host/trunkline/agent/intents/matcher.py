"""Weighing the evidence that a request means each skill: its wording, and what was found in it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from trunkline.agent.intents import commands
from trunkline.agent.intents.entities import Certainty
from trunkline.agent.intents.mentions import LookupResults
from trunkline.agent.intents.profile import SkillProfile, content_terms, term_weight
from trunkline.agent.intents.reading import Reading
from trunkline.agent.intents.references import Earlier, continue_last_request
from trunkline.agent.intents.request import ParsedRequest
from trunkline.agent.intents.vocabulary import Lexicon
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json

MIN_CONFIDENCE = 0.65
"""From this confidence on, a skill runs and no model is asked."""
MIN_CONFIDENCE_WITHOUT_MODEL = 0.6
MIN_CONFIDENCE_TO_OFFER = 0.5
MAX_REQUEST_CHARS = 2000
"""Only this much of a request's start is compared with the skills."""

_BY_SUBJECT_ALONE, _NEARLY = 0.62, 0.55
_MAX_TOKENS_FOR_SUBJECT_ALONE = 40


@dataclass(frozen=True)
class SkillMatch:
    """How well a request matches one skill, with the inputs that it gives."""

    reading: Reading
    inputs: Json
    evidence: float
    why: str
    ceiling: float = 1
    """The most that any evidence can give, because of what is missing or doubtful."""
    tie_breaker: float = 0
    is_by_subject_alone: bool = False

    @property
    def profile(self) -> SkillProfile:
        return self.reading.profile

    @property
    def confidence(self) -> float:
        return round(min(self.evidence, self.ceiling), 2)

    @property
    def rank(self) -> float:
        return self.confidence + self.tie_breaker


class SkillDomain:
    """The skills of one `domain`. A word that fewer of them use has more weight."""

    def __init__(self, profiles: list[SkillProfile]) -> None:
        self.words = Lexicon(text for profile in profiles for text in profile.texts)
        self._skills_with_term = Counter(
            term for profile in profiles for term in set[str]().union(*profile.terms)
        )

    def similarity(self, profile: SkillProfile, terms: set[str]) -> float:
        """The largest share of one example that the request has."""

        def weight(some: set[str]) -> float:
            return sum(term_weight(term) / math.sqrt(self._skills_with_term[term]) for term in some)

        return max((weight(one & terms) / weight(one) for one in profile.terms if one), default=0)


class SkillMatcher:
    """Matches requests against the skills that have a workflow."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        flows = [skill.workflow for skill in skills if skill.workflow]
        self.profiles = {
            skill.name: SkillProfile(
                skill, [one for one in flows if one.domain and one.domain == skill.workflow.domain]
            )
            for skill in skills
            if skill.workflow
        }
        profiles = list(self.profiles.values())
        self._domains = {
            name: SkillDomain([profile for profile in profiles if profile.domain == name])
            for name in {profile.domain for profile in profiles}
        }
        self._prefixes = {one for p in profiles for slot in p.slots for one in slot.prefixes}

    def parse(self, text: str, lookups: LookupResults) -> ParsedRequest:
        return ParsedRequest(text[:MAX_REQUEST_CHARS], lookups, self._prefixes)

    def read(self, request: ParsedRequest, skill: str, last_inputs: Mapping[str, Json]) -> Reading:
        return Reading(request, self.profiles[skill], Earlier(last_inputs, self.profiles))

    def match(
        self, request: ParsedRequest, skills: Collection[str], last_inputs: Mapping[str, Json]
    ) -> list[SkillMatch]:
        """The best first. A skill is left out if the request orders another thing or forbids it."""
        readings = [self.read(request, skill, last_inputs) for skill in skills]
        orders = find_orders_on_known_subjects(readings)
        matches = [
            self._weigh(reading, Earlier(last_inputs, self.profiles))
            for reading in readings
            if not reading.profile.workflow.fallback and not _is_excluded(reading, orders)
        ]
        return sorted(matches, key=lambda match: -match.rank)

    def _weigh(self, reading: Reading, earlier: Earlier) -> SkillMatch:
        profile, inputs = reading.profile, reading.found.inputs
        if kept := continue_last_request(reading.request, profile, reading.found, earlier):
            return SkillMatch(reading, kept, 0.9, "it continues the last request", tie_breaker=0.5)
        domain = self._domains[profile.domain]
        coverage = reading.coverage(domain.words)
        similarity = domain.similarity(profile, content_terms(reading.wording))
        has_keyword = profile.keywords.match(reading.stems)
        evidence, why = 0.95 * similarity**0.7 * coverage, "it is similar to an example"
        if profile.workflow.keywords and not has_keyword and not reading.found.subjects:
            evidence *= 0.6
        if reading.has_description:  # that explains any words, so the coverage says nothing
            evidence *= 0.6
        if (by_cue := _cue_evidence(reading, coverage)) > evidence:
            evidence, why = by_cue, "it has one of its cues"
        if reading.example:
            evidence, why = 0.9 if reading.has_description else 1, "it reads like an example"
        ceiling = self._ceiling(reading, coverage, has_keyword)
        by_subject = _subject_evidence(reading)
        if (
            by_subject > min(evidence, ceiling) and evidence < MIN_CONFIDENCE
        ) or by_subject > ceiling:
            why = "it names what the skill is about, and asks for nothing else that fits"
            return SkillMatch(reading, inputs, by_subject, why, is_by_subject_alone=True)
        tie_breaker = 0.1 * similarity + (0.1 if has_keyword else 0)
        if reading.subject and reading.subject.shape == "mention":
            tie_breaker += 0.05
        return SkillMatch(reading, inputs, evidence, why, ceiling, tie_breaker)

    def _ceiling(self, reading: Reading, coverage: float, has_keyword: bool) -> float:
        profile, subject, request = reading.profile, reading.subject, reading.request
        has_date = any(span.shape == "date" for _, span in reading.found.spans)
        is_specific = has_date or (subject is not None and subject.certainty > Certainty.GUESS)
        if not (is_specific or reading.example) and self._is_general_question(reading):
            return 0.4
        if not reading.is_complete:
            return 0.75 * coverage**2
        if profile.only_filters and reading.leaves_known_key and not subject:
            return _NEARLY
        if reading.has_description:
            is_order = commands.find_actions(request.text) - profile.actions and not reading.example
            return _BY_SUBJECT_ALONE if is_order and not profile.workflow.proposal else 1
        if subject is None or subject.shape != "name":
            return 1
        slots = (slot for slot, span in reading.found.spans if span is subject)
        has_noun = any(map(request.has_noun, slots))
        if reading.unknown_name:
            return 1 if _is_meant_as_name(reading, has_keyword, has_noun) else 0.45
        if subject.is_certain or has_keyword or has_noun or len(reading.found.subjects) > 2:
            return 1
        is_plain = subject.certainty is Certainty.LIKELY and coverage > 0.9
        return 1 if is_plain or not profile.workflow.keywords else _NEARLY

    def _is_general_question(self, reading: Reading) -> bool:
        """Whether it has the cues of a fallback skill, as a question about a policy does."""
        fallbacks = (one for one in self.profiles.values() if one.workflow.fallback)
        return any(fallback.cues.match(reading.sure_wording) for fallback in fallbacks)


def find_orders_on_known_subjects(readings: Sequence[Reading]) -> set[str]:
    """The actions of a request such as "Block Northwind". A search would be no answer to it."""
    for reading in readings:
        known = [one for one in reading.found.subjects if one.shape == "mention" and one.is_certain]
        if known:
            quotes = [span for span in reading.request.spans if span.shape == "quote"]
            clauses = commands.split_clauses(reading.text_without(known + quotes, "\0"))
            texts = (clause[0].replace("\0", "X") for clause in clauses if "\0" in clause[0])
            return {action for text in texts for action in commands.find_actions(text)}
    return set()


def _is_meant_as_name(reading: Reading, has_keyword: bool, has_noun: bool) -> bool:
    """Whether to ask about an unknown name. One that is known as another thing means that."""
    name, request = reading.unknown_name, reading.request
    assert name
    inside = request.indexes(name.start, name.end)
    known = (one for one in request.lookups.mentions if one.match == "whole")
    if len(inside) > 1 and any(request.indexes(one.start, one.end) == inside for one in known):
        return False
    if name.certainty is Certainty.GUESS:
        return has_keyword and len(reading.found.subjects) == 1 and not reading.profile.only_filters
    return name.is_certain or has_keyword or has_noun or len(inside) > 1


def _is_excluded(reading: Reading, orders: set[str]) -> bool:
    profile = reading.profile
    if orders - profile.actions and not (reading.example and not reading.has_description):
        return True
    if reading.example:
        return False
    return profile.unless.match(reading.wording) or reading.orders_another_action()


def _cue_evidence(reading: Reading, coverage: float) -> float:
    """The less sure its subject is, the more of the other words the skill must explain."""
    subject, cues = reading.subject, reading.profile.cues
    if not cues.match(reading.stems):
        return 0
    if reading.has_description:
        return 0.8 if cues.match(reading.wording + reading.slot_stems) else _BY_SUBJECT_ALONE
    if subject is None:
        return 0.3 + 0.65 * coverage
    is_long_name = len(reading.request.indexes(subject.start, subject.end)) > 1
    if subject.is_certain or (is_long_name and subject.certainty is Certainty.LIKELY):
        return 0.55 + 0.4 * coverage
    if subject.certainty is Certainty.GUESS or str.islower(reading.request.text[subject.start]):
        return 0.15 + 0.8 * coverage
    return 0.35 + 0.6 * coverage


def _subject_evidence(reading: Reading) -> float:
    """What the thing that was found says by itself, for a skill that is the default for it."""
    request, kinds = reading.request, reading.profile.workflow.default_for
    content = [at for at, filler in enumerate(request.is_filler) if not filler]
    spans = [span for span in reading.found.subjects if span.certainty > Certainty.GUESS]
    places = {(one.start, one.end) for one in request.lookups.mentions if one.kind in kinds}
    spans = [
        span
        for span in spans
        if any(span.start <= start and end <= span.end for start, end in places)
        and (span.is_certain or request.indexes(0, span.start).stop == 0 or len(content) <= 2)
    ]
    if len(request.tokens) > _MAX_TOKENS_FOR_SUBJECT_ALONE:
        spans = []
    if "code" in kinds and reading.is_complete:
        known = {(one.start, one.end) for one in request.lookups.mentions}
        codes = [one for one in request.spans if one.shape in ("code", "key")]
        if codes := [one for one in codes if (one.start, one.end) not in known]:
            alone = all(
                request.tokens[at].start in range(codes[0].start, codes[0].end) for at in content
            )
            return 0.75 if alone else MIN_CONFIDENCE_WITHOUT_MODEL
    if not spans:  # a name that is also a word is worth a question, if a search finds nothing
        mentions = (one for one in reading.found.subjects if one.shape == "mention")
        is_likely = any(one.certainty is Certainty.LIKELY for one in mentions)
        return MIN_CONFIDENCE_TO_OFFER if places and is_likely else 0
    inside = {at for span in spans for at in request.indexes(span.start, span.end)}
    is_alone = all(at in inside or request.is_lookup[at] for at in content)
    return 0.75 if is_alone else _BY_SUBJECT_ALONE
