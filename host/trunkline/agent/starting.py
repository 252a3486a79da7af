"""The start of a run: which way it goes, what must be asked first, and a skill's own steps."""

import secrets

from trunkline.agent import intents, memory, pieces, prompts, react
from trunkline.agent.data import Message, Part
from trunkline.agent.drive import Drive
from trunkline.agent.injection import injected
from trunkline.agent.intents import Intent
from trunkline.agent.states import Move, State, Stop
from trunkline.guard.arguments import parse_arguments
from trunkline.skills.shelf import Skill
from trunkline.store.rows import OK
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_array, as_object, compact

_MOST_QUESTIONS = 4


async def start(drive: Drive) -> Move:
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
        return _take_skill(drive, intent)
    if why := drive.tools.models.missing():
        skills = await _runnable(drive) if run.mode in ("auto", "skill") else []
        ways = [s.workflow.examples[0] for s in skills if s.workflow and s.workflow.examples]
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


async def call_skill(drive: Drive) -> Move:
    run = drive.run
    assert run.pending
    skill = drive.tools.skills.skills.get(run.pending["skill"])
    if skill is None:
        raise Stop(f"The skill {run.pending['skill']} is gone.", "Ask again.")
    call = Part(
        kind="call",
        name=skill.tool,
        id=f"call_{secrets.token_hex(6)}",
        text=compact(run.pending["inputs"]),
    )
    run.context.history.append(Message.of("user", run.goal))
    react.propose(drive, Message(role="model", parts=[call]))
    return Move(State.CALLING_TOOL, f"code calls {skill.tool}")


async def report(drive: Drive) -> Move:
    """The skill's own report is the answer. No model rewords it."""
    run, pending = drive.run, as_object(drive.run.pending)
    [call] = run.context.history[-1].calls
    assert call.answer
    result = as_object(run.last_result)
    if call.answer.status == OK:
        run.answer = result.get("report") or compact(result.get("steps"))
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
    skill = drive.tools.skills.skills.get(pending["skill"])
    if failure and skill and (wrong := as_array(failure.details.get("inputs"))):
        return _ask_for(drive, skill, pending["inputs"], wrong, said)
    raise Stop(f"{call.name} failed: {said}", "`trunkline calls list` shows each step.")


async def _intent(drive: Drive) -> Intent:
    """Of the request, or of the user's reply to what was asked about it."""
    run, skills, pending = drive.run, await _runnable(drive), drive.run.pending
    if pending is None:
        return await intents.recognise(drive, run.goal, skills)
    reply, by_name = pending["reply"], {skill.name: skill for skill in skills}
    options = [by_name[name] for name in pending.get("options", []) if name in by_name]
    for number, skill in enumerate(options, 1):
        if reply.strip(" .。").lower() in (
            str(number),
            skill.name,
            *["yes", "y", "是", "对"] * (len(options) == 1),
        ):
            return Intent(
                "skill",
                "the user chose it",
                1,
                [skill],
                intents.inputs_in(drive, skill, run.goal, []),
            )
    anew = await intents.recognise(drive, reply, skills)
    skill = by_name.get(pending.get("skill", ""))
    if skill is None or (anew.kind == "skill" and anew.skills[0] is not skill and anew.inputs):
        run.goal = reply if anew.kind == "skill" else f"{run.goal}\n{reply}"
        return anew
    given = intents.inputs_in(drive, skill, reply, pending["asked"])
    return Intent("skill", "the user gave what was missing", 1, [skill], pending["inputs"] | given)


async def _runnable(drive: Drive) -> list[Skill]:
    """Judged by what is known of the servers so far. The call itself is guarded as any is."""
    tools = drive.tools.catalog.tools
    skills = drive.tools.skills.skills.values()
    return [
        s for s in skills if s.workflow and s.tool in tools and drive.who.may_use(tools[s.tool])
    ]


def _take_skill(drive: Drive, intent: Intent) -> Move:
    run, skill = drive.run, intent.skills[0]
    assert skill.workflow
    schema, inputs = skill.workflow.schema_, dict(intent.inputs)
    if missing := [name for name in schema["required"] if inputs.get(name) in (None, "")]:
        about = [skill.workflow.inputs[name].get("title", name) for name in missing]
        question = (
            f"请提供：{'、'.join(missing)}"
            if drive.chinese
            else f"Which {' and '.join(about).lower()}?"
        )
        return _ask_for(drive, skill, inputs, missing, question)
    if "language" in schema["properties"]:
        inputs.setdefault("language", "zh" if drive.chinese else "en")
    run.mode, run.pending = "skill", {"skill": skill.name, "inputs": inputs}
    return Move(State.PLANNING, f"skill {skill.name} ({intent.confidence:.2f}): {intent.why}")


def _ask_for(drive: Drive, skill: Skill, inputs: Json, names: list[str], question: str) -> Move:
    assert skill.workflow
    kept = {name: value for name, value in inputs.items() if name not in names}
    fields = {name: skill.workflow.inputs[name] for name in names}
    drive.run.form = {"type": "object", "properties": fields, "required": names}
    pending = {"skill": skill.name, "inputs": kept, "asked": names}
    return _ask(drive, question, pending, f"{skill.name} needs {', '.join(names)}")


def _ask_which(drive: Drive, intent: Intent) -> Move:
    lead = "您是想做哪一项？" if drive.chinese else "Which of these do you mean?"
    lines = [f"{n}. {skill.name}: {skill.description}" for n, skill in enumerate(intent.skills, 1)]
    return _ask(
        drive, "\n".join([lead, *lines]), {"options": [s.name for s in intent.skills]}, intent.why
    )


def _ask(drive: Drive, question: str, pending: Json, why: str) -> Move:
    if drive.run.replies >= _MOST_QUESTIONS:
        raise Stop(f"The request is still unclear: {why}.", "Ask again, in one whole sentence.")
    drive.run.question, drive.run.pending = question, pending
    return Move(State.WAITING_INPUT, why)
