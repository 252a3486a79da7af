"""Asking the helper model to classify a request. Code checks every part of its answer."""

import json
from typing import Any

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.matcher import MIN_CONFIDENCE, SkillMatch, SkillProfile
from trunkline.agent.memory import find_json_object
from trunkline_common.json_values import Json, as_array, as_object, compact_json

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
        found = next(match.inputs for match in matches if match.profile is profile)
        source = f"{text} {compact_json(earlier)}".casefold()
        given = as_object(reply.get("inputs"))
        inputs = {
            slot.name: value
            for slot in profile.slots
            if (value := given.get(slot.name)) not in (None, "")
        }
        for name, value in inputs.items():
            if value != found.get(name) and not _appears_in(value, source):
                inputs[name] = None  # made up, so the user is asked
        return Intent(
            "skill", "the helper chose it", float(confidence or 0), [profile.skill], inputs
        )
    if mode not in ("direct", "react", "plan"):
        return None
    texts = (one.strip() for one in as_array(reply.get("phrasings")) if isinstance(one, str))
    phrasings = [" ".join(one.split()) for one in texts if 0 < len(one) <= 200][:_MAX_PHRASINGS]
    if mode != "react" and confidence is not None and not is_confident:
        return Intent("react", f"the helper was unsure of {mode}", phrasings=phrasings)
    return Intent(mode, "the helper chose it", phrasings=phrasings)


def _describe_skill(profile: SkillProfile) -> Json:
    return {
        "domain": profile.domain,
        "name": profile.skill.name,
        "description": profile.skill.description,
        "inputs": {slot.name: slot.schema for slot in profile.slots},
    }


def _appears_in(value: Any, source: str) -> bool:
    return isinstance(value, str | int | float) and str(value).casefold() in source
