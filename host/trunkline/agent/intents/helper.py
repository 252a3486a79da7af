"""The helper model's opinion of a request. Code checks all of it."""

import json
from typing import Any

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.tree import SURE, Fit, Leaf
from trunkline.agent.memory import object_in
from trunkline_common.json_values import Json, as_array, as_object, compact_json

_MOST_SKILLS, _MOST_PHRASINGS = 12, 4
_SORT = """\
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


async def opinion(drive: ActiveRun, text: str, fits: list[Fit]) -> Intent | None:
    """None for nonsense. It can choose only among the skills that the rules did not bar."""
    leaves = {fit.leaf.skill.name: fit.leaf for fit in fits[:_MOST_SKILLS]}
    earlier = drive.run.context.subjects
    asked = {
        "request": text[:4000],
        "earlier": earlier,
        "skills": list(map(_card, leaves.values())),
    }
    said = await drive.deps.models.consult(
        _SORT, json.dumps(asked, ensure_ascii=False), drive.run.usage
    )
    reply = object_in(said)
    mode, confidence = reply.get("mode"), reply.get("confidence")
    sure = isinstance(confidence, int | float) and SURE <= confidence <= 1
    if mode == "skill" and sure and (leaf := leaves.get(str(reply.get("skill")))):
        found = next(fit.inputs for fit in fits if fit.leaf is leaf)
        source = f"{text} {compact_json(earlier)}".casefold()
        given = as_object(reply.get("inputs"))
        inputs = {
            slot.name: value
            for slot in leaf.slots
            if (value := given.get(slot.name)) not in (None, "")
        }
        for name, value in inputs.items():
            if value != found.get(name) and not _grounded(value, source):
                inputs[name] = None  # made up, so the user is asked
        return Intent("skill", "the helper chose it", float(confidence or 0), [leaf.skill], inputs)
    if mode not in ("direct", "react", "plan"):
        return None
    texts = (one.strip() for one in as_array(reply.get("phrasings")) if isinstance(one, str))
    phrasings = [" ".join(one.split()) for one in texts if 0 < len(one) <= 200][:_MOST_PHRASINGS]
    if mode != "react" and confidence is not None and not sure:
        return Intent("react", f"the helper was unsure of {mode}", phrasings=phrasings)
    return Intent(mode, "the helper chose it", phrasings=phrasings)


def _card(leaf: Leaf) -> Json:
    return {
        "domain": leaf.domain,
        "name": leaf.skill.name,
        "description": leaf.skill.description,
        "inputs": {slot.name: slot.schema for slot in leaf.slots},
    }


def _grounded(value: Any, source: str) -> bool:
    return isinstance(value, str | int | float) and str(value).casefold() in source
