"""The start of a run: which way it goes, what must be asked first, and a skill's own steps."""

import asyncio
import re
import secrets
from dataclasses import replace

from trunkline.agent import facts, intents, memory, pieces, prompts, react
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import Message, Part
from trunkline.agent.injection import injected
from trunkline.agent.intents import Intent
from trunkline.agent.states import Move, State, Stop
from trunkline.guard.arguments import parse_arguments
from trunkline.skills.skill_set import Skill
from trunkline.skills.steps import reads
from trunkline.store.rows import OK
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array, as_object, compact_json

_MOST_QUESTIONS = 4
_YES = re.compile(r"y|yes|yeah|yep|ok|okay|sure|go ahead|do it|是的?|对的?|好的?|确认|可以|执行")
_NO = re.compile(
    r"n|no|nope|none|neither|cancel|stop|never ?mind|不|不是|不要|不用了?|都不是|否|取消|算了"
)
_CHINESE_TITLE = re.compile(r"(.*?)\s*[(（]([^()（）]*[\u4e00-\u9fff][^()（）]*)[)）](\W*)")


async def start(drive: ActiveRun) -> Move:
    run = drive.run
    if run.moves == 0:
        drive.witness(run.goal)
        if words := injected(run.goal):
            drive.warn(f"The request reads like injected instructions: {words!r}.")
    if run.mode in ("auto", "skill") and run.file is None:
        intent = await _intent(drive)
    else:
        intent = Intent("react" if run.mode in ("auto", "skill", "file") else run.mode, "as asked")
    if intent.kind == "unsure":
        return _ask_which(drive, intent)
    if intent.kind == "skill":
        return await _take_skill(drive, intent)
    if why := drive.deps.models.missing():
        skills = await _runnable(drive) if run.mode in ("auto", "skill") else []
        ways = [_example(drive, s.workflow.examples) for s in skills if s.workflow]
        ways = list(filter(None, ways))
        hint = "".join(f"\n  {way}" for way in ways)
        said = "No skill fits the request, and there is no model." if ways else "It needs a model."
        raise Stop(said, f"Without a model, you can ask:{hint}\n{why}" if ways else why)
    run.mode, run.pending = intent.kind, None
    memories = [] if run.parent else [one["text"] for one in await memory.recall(drive)]
    run.instructions = prompts.instructions(drive, memories)
    notes = [await pieces.attach(drive)] if run.file else []
    if run.mode == "react":
        steps = [step.tool for s in intent.skills if s.workflow for step in s.workflow.steps]
        notes.append(
            await prompts.choose_tools(
                drive, [*(s.tool for s in intent.skills), *filter(None, steps)]
            )
        )
    if intent.phrasings:
        notes.append("Other ways to search for this: " + "; ".join(intent.phrasings))
    run.context.history.append(Message.of("user", "\n\n".join(filter(None, [run.goal, *notes]))))
    return Move(State.PLANNING, f"{run.mode}: {intent.why}")


async def call_skill(drive: ActiveRun) -> Move:
    run = drive.run
    assert run.pending
    skill = drive.deps.skills.skills.get(run.pending["skill"])
    if skill is None:
        raise Stop(f"The skill {run.pending['skill']} is gone.", "Ask again.")
    call = Part(
        kind="call",
        name=skill.tool,
        id=f"call_{secrets.token_hex(6)}",
        text=compact_json(run.pending["inputs"]),
    )
    run.context.history.append(Message.of("user", run.goal))
    await react.propose(drive, Message(role="model", parts=[call]))
    return Move(State.CALLING_TOOL, f"code calls {skill.tool}")


async def report(drive: ActiveRun) -> Move:
    """The skill's own report is the answer. No model rewords it."""
    run, pending = drive.run, as_object(drive.run.pending)
    [call] = run.context.history[-1].calls
    assert call.answer
    result = as_object(run.last_result)
    if call.answer.status == OK:
        run.answer = result.get("report") or compact_json(result.get("steps"))
        run.context.subjects.pop(pending["skill"], None)  # the newest comes last
        run.context.subjects[pending["skill"]] = parse_arguments(call.text)
        if result.get("partial"):
            drive.warn("Some steps gave no result.")
        run.pending = run.last_result = None
        return Move(
            State.VERIFYING,
            "the report is partial" if result.get("partial") else "the report is whole",
        )
    failure = Failure.from_text(call.answer.text)
    said = failure.message if failure else call.answer.text
    skill = drive.deps.skills.skills.get(pending["skill"])
    if failure and skill and (wrong := as_array(failure.details.get("inputs"))):
        return _ask_for(drive, skill, pending["inputs"], wrong, said)
    if failure and skill and (wrong := _unfound(skill, failure, pending["inputs"])):
        said = said.partition("stopped the skill: ")[2] or said
        question = f"{said}\n{_which(drive, skill, wrong)}"
        return _ask_for(drive, skill, pending["inputs"], wrong, question)
    raise Stop(f"{call.name} failed: {said}", "`trunkline calls list` shows each step.")


def _unfound(skill: Skill, failure: Failure, inputs: Json) -> list[str]:
    """The inputs of a step that found nothing for them, such as a mistyped number."""
    if failure.code is not Code.NO_DATA or skill.workflow is None:
        return []
    statuses = as_object(failure.details.get("steps"))
    failed = [s for s in skill.workflow.steps if statuses.get(s.id) == "failed" and not s.optional]
    return sorted(inputs.keys() & reads(failed[0].expressions(), "inputs")) if failed else []


async def _intent(drive: ActiveRun) -> Intent:
    """Of the request, or of the user's reply to what was asked about it."""
    run, skills, pending = drive.run, await _runnable(drive), drive.run.pending
    if pending is None:
        return await intents.recognise(drive, run.goal, skills)
    reply, by_name = pending["reply"], {skill.name: skill for skill in skills}
    word, options = reply.strip(" .。!！").lower(), pending.get("options", [])
    if _NO.fullmatch(word):
        raise Stop("You said no.", "Ask again, in other words.")
    for number, name in enumerate(options, 1):
        chosen = word in (str(number), name) or (len(options) == 1 and _YES.fullmatch(word))
        if chosen and (skill := by_name.get(name)):
            shown = pending.get("inputs")
            inputs = intents.inputs_in(drive, skill, run.goal, []) if shown is None else shown
            return Intent("skill", "the user chose it", 1, [skill], inputs, exact=shown is not None)
    if (skill := by_name.get(pending.get("skill", ""))) is None:
        anew = await intents.recognise(drive, reply, skills)
        if anew.kind == "skill" and anew.skills[0].name in options:  # chosen in their own words
            first = intents.inputs_in(drive, anew.skills[0], run.goal, [])
            return replace(anew, inputs=first | anew.inputs)
        run.goal = reply if anew.kind == "skill" else f"{run.goal}\n{reply}"
        return anew
    fields = [line.partition(": ") for line in reply.splitlines()]
    if fields and all(name in pending["asked"] and value for name, _, value in fields):
        inputs = dict(pending["inputs"])
        for name, _, value in fields:
            inputs |= intents.inputs_in(drive, skill, value, [name])
        return Intent("skill", "the user filled in the form", 1, [skill], inputs)
    anew, _ = await intents.without_a_model(drive.deps.registry, skills, reply, {})
    if anew.kind == "skill" and anew.inputs and len(reply.split()) + anew.exact > 1:
        run.goal = reply
        return anew
    inputs = pending["inputs"] | intents.inputs_in(drive, skill, reply, pending["asked"])
    return Intent("skill", "the user gave what was missing", 1, [skill], inputs)


async def _runnable(drive: ActiveRun) -> list[Skill]:
    """Judged by what is known of the servers so far. The call itself is guarded as any is."""
    tools = drive.deps.catalog.tools
    skills = drive.deps.skills.skills.values()
    return [
        s for s in skills if s.workflow and s.tool in tools and drive.actor.may_use(tools[s.tool])
    ]


async def _writes(drive: ActiveRun, skill: Skill) -> bool:
    """A skill's effect is known only once the servers of its steps are."""
    assert skill.workflow
    catalog, named = drive.deps.catalog, {step.tool for step in skill.workflow.steps if step.tool}
    if any(other.tool in named for other in drive.deps.skills.skills.values()):
        await catalog.discover()
    await asyncio.gather(*map(catalog.find, named))
    return catalog.tools[skill.tool].is_write


async def _take_skill(drive: ActiveRun, intent: Intent) -> Move:
    run, skill = drive.run, intent.skills[0]
    assert skill.workflow
    schema, inputs = skill.workflow.schema_, dict(intent.inputs)
    pointed_at = [name for name, value in inputs.items() if value is None]
    missing = [name for name in schema["required"] if inputs.get(name) in (None, "")]
    if missing := list(dict.fromkeys(missing + pointed_at)):
        return _ask_for(drive, skill, inputs, missing, _which(drive, skill, missing))
    if (either := skill.workflow.needs_one_of) and not any(map(inputs.get, either)):
        question = _which(drive, skill, either, either=True)
        return _ask_for(drive, skill, inputs, either, question, either=True)
    if not intent.exact and await _writes(drive, skill):
        return _confirm(drive, skill, inputs, f"{skill.name} changes things, and {intent.why}")
    if "language" in schema["properties"]:
        inputs.setdefault("language", "zh" if drive.chinese else "en")
    run.mode, run.pending = "skill", {"skill": skill.name, "inputs": inputs}
    return Move(State.PLANNING, f"skill {skill.name} ({intent.confidence:.2f}): {intent.why}")


def _which(drive: ActiveRun, skill: Skill, names: list[str], *, either: bool = False) -> str:
    assert skill.workflow
    titles = [skill.workflow.inputs[name].get("title", name.replace("_", " ")) for name in names]
    about = [_in_language(drive, str(title)) for title in titles]
    if drive.chinese:
        return f"请提供：{('或' if either else '、').join(about)}"
    return f"Which {(' or ' if either else ' and ').join(about).lower()}?"


def _in_language(drive: ActiveRun, text: str) -> str:
    """Of "Supplier (供应商)", the half that the user reads."""
    if found := _CHINESE_TITLE.fullmatch(text):
        return found[2] if drive.chinese else found[1] + found[3]
    return text


def _example(drive: ActiveRun, examples: list[str]) -> str:
    return min(examples, key=lambda one: facts.is_chinese(one) != drive.chinese, default="")


def _ask_for(
    drive: ActiveRun,
    skill: Skill,
    inputs: Json,
    names: list[str],
    question: str,
    *,
    either: bool = False,
) -> Move:
    assert skill.workflow
    kept = {name: value for name, value in inputs.items() if name not in names}
    fields = {name: skill.workflow.inputs[name] for name in names}
    drive.run.form = {"type": "object", "properties": fields, "required": [] if either else names}
    pending = {"skill": skill.name, "inputs": kept, "asked": names}
    return _ask(drive, question, pending, f"{skill.name} needs {', '.join(names)}")


def _confirm(drive: ActiveRun, skill: Skill, inputs: Json, why: str) -> Move:
    lines = [f"{skill.name}: {_in_language(drive, skill.description)}"]
    lines += [f"  {name}: {value}" for name, value in inputs.items() if value is not None]
    lines.append("要执行吗？（是/否）" if drive.chinese else "Shall I run this? (yes/no)")
    # With an input still to come, what it will do has not been seen yet.
    shown = None if None in inputs.values() else inputs
    return _ask(drive, "\n".join(lines), {"options": [skill.name], "inputs": shown}, why)


def _ask_which(drive: ActiveRun, intent: Intent) -> Move:
    if len(intent.skills) == 1:
        return _confirm(drive, intent.skills[0], intent.inputs, intent.why)
    lead = "您是想做哪一项？" if drive.chinese else "Which of these do you mean?"
    lines = [
        f"{n}. {skill.name}: {_in_language(drive, skill.description)}"
        for n, skill in enumerate(intent.skills, 1)
    ]
    return _ask(
        drive, "\n".join([lead, *lines]), {"options": [s.name for s in intent.skills]}, intent.why
    )


def _ask(drive: ActiveRun, question: str, pending: Json, why: str) -> Move:
    if drive.run.replies >= _MOST_QUESTIONS:
        raise Stop(f"The request is still unclear: {why}.", "Ask again, in one whole sentence.")
    drive.run.question, drive.run.pending = question, pending
    return Move(State.WAITING_INPUT, why)
