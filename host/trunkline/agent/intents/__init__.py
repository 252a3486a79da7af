"""What a request is for: rules and entities first, then meaning, and last the helper model.

- `tree` scores a request against the skills. `slots` finds their inputs in it, with `entities`,
  `dates` and `names`. `commands` bars a request that orders something else.
- `meaning` and `helper` are asked only when the tree is unsure.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents import helper, slots
from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.meaning import with_meaning
from trunkline.agent.intents.tree import SURE, Fit, Tree
from trunkline.registry.loader import Registry
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json

__all__ = ["Intent", "inputs_in", "recognise", "without_a_model"]

_LIKELY, _RELATED = 0.55, 0.3
_LEVEL = 0.03


async def recognise(drive: ActiveRun, text: str, skills: list[Skill]) -> Intent:
    """`skills` are the workflows that the principal may run."""
    tools = drive.deps
    intent, fits = await without_a_model(tools.registry, skills, text, drive.run.context.subjects)
    if intent.kind == "skill" or tools.models.missing("helper"):
        return intent
    opinion = await helper.opinion(drive, text, fits)
    if opinion is None and len(intent.skills) > 1 and intent.confidence >= SURE:
        return intent
    if opinion is None and tools.models.missing():
        return intent
    opinion = opinion or Intent("react", "no skill is sure, and the helper gave no opinion")
    return opinion if opinion.kind == "skill" else replace(opinion, skills=_related(fits))


async def without_a_model(
    registry: Registry, skills: list[Skill], text: str, subjects: Mapping[str, Json]
) -> tuple[Intent, list[Fit]]:
    fits = await asyncio.to_thread(lambda: Tree(skills).fits(text, subjects))
    if all(fit.confidence < SURE for fit in fits):
        fits = await with_meaning(registry, fits)
    sure = [fit for fit in fits if fit.confidence >= SURE]
    likely = sure or [fit for fit in fits if fit.confidence >= _LIKELY]
    if not likely:
        return Intent("react", "no skill fits", skills=_related(fits)), fits
    best = likely[0]
    level = [fit.leaf.skill for fit in likely[:3] if not sure or best.rank - fit.rank < _LEVEL]
    if sure and len(level) == 1:
        return Intent(
            "skill", best.why, best.confidence, level, best.inputs, exact=best.exact
        ), fits
    why = f"it may be {' or '.join(skill.name for skill in level)} ({best.confidence:.2f})"
    return Intent("unsure", why, best.confidence, level, best.inputs), fits


def inputs_in(drive: ActiveRun, skill: Skill, text: str, asked: list[str]) -> Json:
    """The skill's inputs in a request, or in the reply to a question for those `asked`."""
    tree = Tree([skill])
    leaf, request = tree.leaves[skill.name], tree.read(text)
    if not asked:
        return tree.filling(leaf, request, drive.run.context.subjects).inputs
    wanted = [slot for slot in leaf.slots if slot.name in asked]
    filling = slots.fill(request, wanted, leaf.words, set(asked))
    whole = slots.bare(request.text).strip()
    found = {name: filling.inputs[name] for name, span in filling.spans.items() if span.firm}
    worded = [slot for slot in wanted if slot.kind in ("name", "text", "error")] or wanted
    # A reply is mostly the value itself, and only a name or a key is worth cutting out of it.
    if len(wanted) == 1 and wanted[0].kind == "text" and "enum" not in wanted[0].schema:
        shapes = {span.shape for span in filling.spans.values()}
        found = found if shapes <= {"key", "quote"} else {}
    return found or {slot.name: whole for slot in worded[:1]}


def _related(fits: list[Fit]) -> list[Skill]:
    return [fit.leaf.skill for fit in fits[:3] if fit.confidence >= _RELATED]
