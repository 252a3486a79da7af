"""Intent recognition: rules and entities first, then embeddings, and last the helper model.

- `matcher` scores a request against the skills. `slots` finds their inputs in it, with `entities`,
  `dates` and `names`. `commands` excludes a skill if the request orders another action.
- `similarity` and `helper_model` are used only when the matcher is not confident.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents import helper_model, slots
from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.matcher import MIN_CONFIDENCE, SkillMatch, SkillMatcher
from trunkline.agent.intents.similarity import rescore_by_embeddings
from trunkline.registry.loader import Registry
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json

__all__ = ["Intent", "find_inputs", "recognise", "recognise_without_model"]

_MIN_CONFIDENCE_TO_ASK, _MIN_CONFIDENCE_TO_OFFER = 0.55, 0.3
_MAX_RANK_GAP_OF_A_TIE = 0.03


async def recognise(active: ActiveRun, text: str, skills: list[Skill]) -> Intent:
    """`skills` are the workflows that the principal may run."""
    deps, last_inputs = active.deps, active.run.context.last_inputs
    intent, matches = await recognise_without_model(deps.registry, skills, text, last_inputs)
    if intent.kind == "skill" or deps.models.why_unavailable("helper"):
        return intent
    from_helper = await helper_model.classify(active, text, matches)
    if from_helper is None:
        is_tie = len(intent.skills) > 1 and intent.confidence >= MIN_CONFIDENCE
        if is_tie or deps.models.why_unavailable():
            return intent
        from_helper = Intent("react", "no skill is certain, and the helper gave no valid answer")
    if from_helper.kind == "skill":
        return from_helper
    return replace(from_helper, skills=_related_skills(matches))


async def recognise_without_model(
    registry: Registry, skills: list[Skill], text: str, last_inputs: Mapping[str, Json]
) -> tuple[Intent, list[SkillMatch]]:
    matches = await asyncio.to_thread(lambda: SkillMatcher(skills).match(text, last_inputs))
    if all(match.confidence < MIN_CONFIDENCE for match in matches):
        matches = await rescore_by_embeddings(registry, matches)
    confident = [match for match in matches if match.confidence >= MIN_CONFIDENCE]
    likely = confident or [one for one in matches if one.confidence >= _MIN_CONFIDENCE_TO_ASK]
    if not likely:
        return Intent("react", "no skill fits", skills=_related_skills(matches)), matches
    best = likely[0]
    tied = [
        match.profile.skill
        for match in likely[:3]
        if not confident or best.rank - match.rank < _MAX_RANK_GAP_OF_A_TIE
    ]
    if confident and len(tied) == 1:
        intent = Intent(
            "skill", best.why, best.confidence, tied, best.inputs, is_exact=best.is_exact
        )
        return intent, matches
    why = f"it may be {' or '.join(skill.name for skill in tied)} ({best.confidence:.2f})"
    return Intent("unsure", why, best.confidence, tied, best.inputs), matches


def find_inputs(active: ActiveRun, skill: Skill, text: str, asked: list[str]) -> Json:
    """The skill's inputs in a request, or in the reply to a question for those `asked`."""
    matcher = SkillMatcher([skill])
    profile, request = matcher.profiles[skill.name], matcher.parse(text)
    if not asked:
        return matcher.find_inputs(profile, request, active.run.context.last_inputs).inputs
    wanted = [slot for slot in profile.slots if slot.name in asked]
    filled = slots.fill_slots(request, wanted, profile.words, set(asked))
    found = {name: filled.inputs[name] for name, span in filled.spans.items() if span.is_certain}
    # A reply is mostly the value itself, and only a quote or a key is worth cutting out of it.
    if len(wanted) == 1 and wanted[0].kind == "text" and "enum" not in wanted[0].schema:
        shapes = {span.shape for span in filled.spans.values()}
        found = found if shapes <= {"key", "quote"} else {}
    text_slots = [slot for slot in wanted if slot.kind in ("name", "text", "error")] or wanted
    whole_reply = slots.strip_courtesies(request.text).strip()
    return found or {slot.name: whole_reply for slot in text_slots[:1]}


def _related_skills(matches: list[SkillMatch]) -> list[Skill]:
    return [one.profile.skill for one in matches[:3] if one.confidence >= _MIN_CONFIDENCE_TO_OFFER]
