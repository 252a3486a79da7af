"""Asking the helper model to classify a request. Code checks every part of its answer."""

import json
from typing import Any

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents.entities import Certainty
from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.matcher import MIN_CONFIDENCE, SkillMatch
from trunkline.agent.intents.profile import SkillProfile
from trunkline.agent.memory import find_json_object
from trunkline_common.json_values import Json, as_array, as_object, compact_json, is_array

_MAX_SKILLS, _MAX_PHRASINGS = 12, 4
_INSTRUCTIONS = """\
Sort the user's request. Do not carry it out. Reply with JSON alone:
{"mode": "...", "skill": "...", "inputs": {}, "confidence": 0.0, "phrasings": ["..."]}
`mode` is one of:
- skill: one listed skill does the whole request. Name it, copy its inputs word for word from the \
request or from `earlier`, and leave out any that are not given. Dates are YYYY-MM-DD.
- direct: it needs no tool and no company data, as with a greeting or general knowledge.
- plan: it has several steps that can be listed beforehand.
- react: anything else.
`confidence` is from 0 to 1. If the request is colloquial and calls for a search, `phrasings` are \
up to three ways in which a document or a ticket would word it."""


async def classify(active: ActiveRun, text: str, matches: list[SkillMatch]) -> Intent | None:
    """None for an invalid answer. It can choose only a skill that the rules did not exclude."""
    profiles = {match.profile.skill.name: match.profile for match in matches[:_MAX_SKILLS]}
    earlier = active.run.context.last_inputs
    asked = {
        "request": text[:4000],
        "earlier": earlier,
        "skills": list(map(_describe_skill, profiles.values())),
    }
    text_reply = await active.deps.models.ask_helper(
        _INSTRUCTIONS, json.dumps(asked, ensure_ascii=False), active.run.usage
    )
    reply = find_json_object(text_reply)
    mode, confidence = reply.get("mode"), reply.get("confidence")
    is_confident = isinstance(confidence, int | float) and MIN_CONFIDENCE <= confidence <= 1
    if mode == "skill" and is_confident and (profile := profiles.get(str(reply.get("skill")))):
        match = next(match for match in matches if match.profile is profile)
        inputs = _check_inputs(
            match, as_object(reply.get("inputs")), f"{text} {compact_json(earlier)}"
        )
        not_applied = match.reading.not_applied if inputs == match.inputs else []
        why, options = "the helper chose it", match.reading.found.options
        return Intent(
            "skill", why, float(confidence or 0), [profile.skill], inputs, options, not_applied
        )
    if mode not in ("direct", "react", "plan"):
        return None
    texts = (one.strip() for one in as_array(reply.get("phrasings")) if isinstance(one, str))
    phrasings = [" ".join(one.split()) for one in texts if 0 < len(one) <= 200][:_MAX_PHRASINGS]
    if mode != "react" and confidence is not None and not is_confident:
        return Intent("react", f"the helper was unsure of {mode}", phrasings=phrasings)
    return Intent(mode, "the helper chose it", phrasings=phrasings)


def _check_inputs(match: SkillMatch, given: Json, source: str) -> Json:
    """A model may cut a name short, so the names and keys that were found in the request stay."""
    found, inputs = match.inputs, dict[str, object]()
    for slot in match.profile.slots:
        span, value = match.reading.found.span_of(slot), given.get(slot.name)
        is_settled = span is not None and span.certainty > Certainty.GUESS
        if slot.name in found and (is_settled or slot.kind == "readings"):
            inputs[slot.name] = found[slot.name]
        elif value not in (None, "", []) and slot.kind != "readings":
            is_choice = value in as_array(slot.schema.get("enum"))
            is_real = is_choice or value == found.get(slot.name) or _appears_in(value, source)
            inputs[slot.name] = value if is_real else None  # None: the user is asked
    return inputs


def _describe_skill(profile: SkillProfile) -> Json:
    return {
        "domain": profile.domain,
        "name": profile.skill.name,
        "description": profile.skill.description,
        "inputs": {slot.name: slot.schema for slot in profile.slots if slot.kind != "readings"},
    }


def _appears_in(value: Any, source: str) -> bool:
    if is_array(value):
        return all(_appears_in(one, source) for one in value)
    return isinstance(value, str | int | float) and str(value).casefold() in source.casefold()
