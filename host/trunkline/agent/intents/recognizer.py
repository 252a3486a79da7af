"""Deciding what to do with a request, from the evidence for each skill."""

import asyncio
import re
from dataclasses import replace
from weakref import WeakKeyDictionary

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents import helper_model
from trunkline.agent.intents.entities import Certainty
from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.matcher import (
    MAX_REQUEST_CHARS,
    MIN_CONFIDENCE,
    MIN_CONFIDENCE_TO_OFFER,
    MIN_CONFIDENCE_WITHOUT_MODEL,
    SkillMatch,
    SkillMatcher,
    find_orders_on_known_subjects,
)
from trunkline.agent.intents.mentions import LookupResults, look_up
from trunkline.agent.intents.profile import SkillProfile
from trunkline.agent.intents.request import ParsedRequest
from trunkline.agent.intents.similarity import rescore_by_embeddings
from trunkline.agent.intents.slots import FoundInputs, fill_slots
from trunkline.agent.intents.vocabulary import strip_courtesies
from trunkline.skills.skill_set import Skill, SkillSet
from trunkline_common.json_values import Json

_MIN_CONFIDENCE_TO_SUGGEST = 0.3
_MAX_RANK_GAP_OF_A_TIE = 0.03
_MAX_RANK_GAP_FOR_PRECEDENCE = 0.08

_matchers = WeakKeyDictionary[SkillSet, SkillMatcher]()


def matcher_of(skills: SkillSet) -> SkillMatcher:
    """It is built once for each set of skills. This may block."""
    if skills not in _matchers:
        _matchers[skills] = SkillMatcher(list(skills.skills.values()))
    return _matchers[skills]


class Recognizer:
    """Reads the requests and replies of one run, for the skills that its principal may run."""

    def __init__(self, active: ActiveRun, skills: list[Skill]) -> None:
        self._active, self._names = active, [skill.name for skill in skills]
        self._last_inputs = active.run.context.last_inputs

    async def recognise(self, text: str) -> Intent:
        models = self._active.deps.models
        request, matches = await self._match(text)
        has_model = not models.why_unavailable()
        intent = _decide(matches, MIN_CONFIDENCE if has_model else MIN_CONFIDENCE_WITHOUT_MODEL)
        if intent.kind == "skill" and not (has_model and intent.not_applied):
            return intent
        if not models.why_unavailable("helper"):
            from_helper = await helper_model.classify(self._active, text, matches)
            if from_helper and from_helper.kind == "skill":
                return from_helper
            if from_helper:
                return replace(from_helper, skills=_related_skills(matches))
        if intent.kind != "react":
            return intent
        if has_model:
            return replace(intent, why="no skill is certain, and the helper gave no valid answer")
        return await self._without_model(text, request, matches)

    async def find_inputs(self, skill: Skill, text: str) -> Intent:
        """A request as the skill that the user has chosen reads it."""
        matcher, request = await self._parse(text, [skill.name])
        reading = matcher.read(request, skill.name, self._last_inputs)
        found, not_applied = reading.found, reading.not_applied
        return Intent(
            "skill", "the user chose it", 1, [skill], found.inputs, found.options, not_applied
        )

    async def read_values(self, skill: Skill, reply: str, asked: list[str]) -> FoundInputs:
        """A reply is mostly the value itself. Only what is certain is cut out of it."""
        matcher, request = await self._parse(reply, [skill.name])
        profile = matcher.profiles[skill.name]
        slots = [slot for slot in profile.slots if slot.name in asked or slot.kind == "readings"]
        found = fill_slots(request, profile, slots, set(asked))
        for slot, span in list(found.spans):
            is_sure = span.certainty > Certainty.GUESS or span.shape in ("mention", "amount")
            is_cut = slot.takes_any_words and span.shape not in ("key", "quote", "code")
            if is_cut or not is_sure:
                found.remove(slot)
        open_slots = [
            slot for slot in slots if slot.kind in ("name", "text", "error", "description")
        ]
        for slot in [] if found.spans else (open_slots or slots)[:1]:
            whole = strip_courtesies(reply).strip() or reply.strip()
            found.inputs[slot.name] = [whole] if slot.is_list else whole
        return found

    async def read_correction(self, skill: Skill, reply: str) -> Json:
        """The optional inputs in a reply that says nothing else, such as "in OPS, please"."""
        matcher, request = await self._parse(reply, [skill.name])
        profile = matcher.profiles[skill.name]
        slots = [slot for slot in profile.slots if slot.name not in profile.required]
        found = fill_slots(request, profile, slots, set())
        taken, is_frame = found.taken_tokens(request), request.frame_of(profile)
        is_all = all(
            known or request.is_common[at] or at in taken for at, known in enumerate(is_frame)
        )
        return found.inputs if is_all and not found.unused else {}

    async def _match(self, text: str) -> tuple[ParsedRequest, list[SkillMatch]]:
        matcher, request = await self._parse(text, [])
        if len(text) > MAX_REQUEST_CHARS:
            return request, await asyncio.to_thread(self._match_opening, matcher, request, text)
        # An example of a skill that looks nothing up needs no other server to be started.
        plain = [name for name in self._names if not matcher.profiles[name].lookup_tools]
        matches = await asyncio.to_thread(matcher.match, request, plain, self._last_inputs)
        has_key = any(span.shape in ("key", "amount") for span in request.spans)
        if matches and matches[0].reading.example and matches[0].confidence >= 0.9 and not has_key:
            return request, matches
        _, request = await self._parse(text, self._names)
        matches = await asyncio.to_thread(matcher.match, request, self._names, self._last_inputs)
        if all(match.confidence < MIN_CONFIDENCE for match in matches):
            registry = self._active.deps.registry
            matches = await rescore_by_embeddings(registry, matches, self._fallbacks(matcher))
        return request, matches

    def _match_opening(
        self, matcher: SkillMatcher, request: ParsedRequest, text: str
    ) -> list[SkillMatch]:
        """Of a long request, only an order at its start counts, such as "file a ticket:"."""
        names = [name for name in self._names if matcher.profiles[name].workflow.proposal]
        found: list[SkillMatch] = []
        for match in matcher.match(request, names, {}):
            for slot, span in match.reading.found.spans:
                is_rest = span.start > 0 and not request.text[span.end :].strip()
                if slot.kind == "description" and is_rest:
                    found.append(
                        replace(match, inputs=match.inputs | {slot.name: text[span.start :]})
                    )
        return found

    async def _parse(self, text: str, skills: list[str]) -> tuple[SkillMatcher, ParsedRequest]:
        """With the mentions that these skills look up."""
        matcher = await asyncio.to_thread(matcher_of, self._active.deps.skills)
        tools = sorted({tool for name in skills for tool in matcher.profiles[name].lookup_tools})
        text = text[:MAX_REQUEST_CHARS]
        lookups = await look_up(self._active, tools, text) if tools else LookupResults()
        return matcher, await asyncio.to_thread(matcher.parse, text, lookups)

    def _fallbacks(self, matcher: SkillMatcher) -> list[SkillProfile]:
        profiles = (matcher.profiles[name] for name in self._names)
        return [profile for profile in profiles if profile.workflow.fallback]

    async def _without_model(
        self, text: str, request: ParsedRequest, matches: list[SkillMatch]
    ) -> Intent:
        """Search with a fallback skill, or offer a skill that nearly fits, or give up."""
        matcher = matcher_of(self._active.deps.skills)
        near = [match for match in matches if match.confidence >= MIN_CONFIDENCE_TO_OFFER]
        offer = _as_unsure(near[:3]) if near else None
        unknown = (m.reading.unknown_name for m in matches if m.evidence >= MIN_CONFIDENCE)
        refusal = Intent("react", "no skill fits", skills=_related_skills(matches))
        if name := next((one for one in unknown if one and one.certainty > Certainty.GUESS), None):
            refusal = replace(refusal, unknown_name=name.value)
        fallback = max(self._fallbacks(matcher), key=_own_first, default=None)
        readings = [match.reading for match in matches]
        readings += [matcher.read(request, name, {}) for name in self._names]
        if fallback is None or find_orders_on_known_subjects(readings):
            return offer or refusal
        slots = [slot for slot in fallback.slots if slot.name in fallback.required]
        limit = slots[0].schema.get("maxLength", len(text)) if slots else len(text)
        question = strip_courtesies(text).strip() if len(text) <= MAX_REQUEST_CHARS else text
        if len(re.findall(r"\w", question)) < 2:
            return refusal
        return replace(
            refusal,
            kind="skill",
            why="no other skill fits, so it searches",
            skills=[fallback.skill, *refusal.skills],
            inputs={slot.name: question[:limit] for slot in slots[:1]},
            not_applied=[f"…{question[limit : limit + 40]}…"] if question[limit:] else [],
            offer=offer
            if near and near[0].reading.is_complete and near[0].reading.subject
            else None,
        )


def _own_first(profile: SkillProfile) -> tuple[bool, int]:
    return profile.is_own, profile.workflow.precedence


def _decide(matches: list[SkillMatch], threshold: float) -> Intent:
    """Of two that fit equally, the user's own runs, then the higher `precedence`, else we ask."""
    confident = [match for match in matches if match.confidence >= MIN_CONFIDENCE]
    confident = confident or [match for match in matches if match.confidence >= threshold]
    if not confident:
        return Intent("react", "no skill fits", skills=_related_skills(matches))
    confident = [match for match in confident if match.reading.is_complete] or confident
    least = max(match.confidence for match in confident) - _MAX_RANK_GAP_FOR_PRECEDENCE
    own = [one for one in confident if one.profile.is_own and one.confidence >= least]
    confident = own or confident
    near = [one for one in confident if confident[0].rank - one.rank < _MAX_RANK_GAP_FOR_PRECEDENCE]
    first = max(one.profile.workflow.precedence for one in near)
    best, *others = [one for one in near if one.profile.workflow.precedence == first]
    if tied := [one for one in others[:2] if best.rank - one.rank < _MAX_RANK_GAP_OF_A_TIE]:
        return _as_unsure([best, *tied])
    return Intent(
        "skill",
        best.why,
        best.confidence,
        [best.profile.skill],
        best.inputs,
        best.reading.found.options,
        best.reading.not_applied,
        is_exact=best.reading.example is not None,
    )


def _as_unsure(matches: list[SkillMatch]) -> Intent:
    best, skills = matches[0], [match.profile.skill for match in matches]
    why = f"it may be {' or '.join(skill.name for skill in skills)} ({best.confidence:.2f})"
    return Intent(
        "unsure", why, best.confidence, skills, best.inputs, not_applied=best.reading.not_applied
    )


def _related_skills(matches: list[SkillMatch]) -> list[Skill]:
    likely = (one for one in matches if one.confidence >= _MIN_CONFIDENCE_TO_SUGGEST)
    return [one.profile.skill for one in likely][:3]
