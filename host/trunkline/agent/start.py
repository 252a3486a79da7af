"""The first step of a run: choose its mode, or ask the user what is needed for that."""

import asyncio
import re
from dataclasses import replace

from trunkline.agent import facts, intents, memory, prompts, questions
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.injection import find_injection
from trunkline.agent.intents import Intent
from trunkline.agent.mode_states import (
    ChoiceQuestion,
    InputsQuestion,
    PlanState,
    ReactState,
    SkillState,
    StartState,
)
from trunkline.agent.modes import file
from trunkline.agent.states import Move, State, StopRun
from trunkline.skills.skill_set import Skill

_MODES_THAT_MAY_USE_A_SKILL = ("auto", "skill")
_YES = re.compile(r"y|yes|yeah|yep|ok|okay|sure|go ahead|do it|是的?|对的?|好的?|确认|可以|执行")
_NO = re.compile(
    r"n|no|nope|none|neither|cancel|stop|never ?mind|不|不是|不要|不用了?|都不是|否|取消|算了"
)


async def start(active: ActiveRun) -> Move:
    run = active.run
    if run.moves == 0:
        active.add_evidence(run.goal)
        if phrase := find_injection(run.goal):
            active.warn(f"The request reads like injected instructions: {phrase!r}.")
    intent = await _find_intent(active)
    if intent.kind == "unsure":
        return questions.ask_which_skill(active, intent)
    if intent.kind == "skill":
        return await _start_skill(active, intent)
    if why := active.deps.models.why_unavailable():
        raise _stop_without_model(active, why)
    run.mode = intent.kind
    run.mode_state = PlanState() if intent.kind == "plan" else ReactState()
    await _prepare_model_request(active, intent)
    return Move(State.PLANNING, f"{run.mode}: {intent.why}")


async def _prepare_model_request(active: ActiveRun, intent: Intent) -> None:
    run = active.run
    memories = [] if run.parent else [one["text"] for one in await memory.recall(active)]
    run.instructions = prompts.write_instructions(active, memories)
    paragraphs = [run.goal]
    if run.options.file:
        paragraphs.append(await file.attach(active))  # this may change the mode
    if run.mode == "react":
        choice = await prompts.choose_tools(active, _tools_of(intent.skills))
        run.state_as(ReactState).tools = choice.names
        paragraphs.append(choice.hint)
    if intent.phrasings:
        paragraphs.append("Other ways to search for this: " + "; ".join(intent.phrasings))
    run.context.add_request("\n\n".join(filter(None, paragraphs)))


def _tools_of(skills: list[Skill]) -> list[str]:
    """The skills' own tools, and then those of their steps."""
    steps = [step for skill in skills if skill.workflow for step in skill.workflow.steps]
    return [*(skill.tool for skill in skills), *(step.tool for step in steps if step.tool)]


def _stop_without_model(active: ActiveRun, why: str) -> StopRun:
    examples: list[str] = []
    if active.run.mode in _MODES_THAT_MAY_USE_A_SKILL:
        examples = [_best_example(active, skill) for skill in _runnable_skills(active)]
    lines = "".join(f"\n  {example}" for example in examples if example)
    if not lines:
        return StopRun("This request needs a model.", why)
    return StopRun("I can't do that without a model.", f"You can ask, for example:{lines}\n{why}")


def _best_example(active: ActiveRun, skill: Skill) -> str:
    """The first one in the user's language, or else the first one."""
    examples = skill.workflow.examples if skill.workflow else []
    in_language = [one for one in examples if facts.is_chinese(one) == active.is_chinese]
    return next(iter(in_language + examples), "")


def _runnable_skills(active: ActiveRun) -> list[Skill]:
    """By what is known of the servers so far. The call itself is guarded like any other."""
    tools = active.deps.catalog.tools
    return [
        skill
        for skill in active.deps.skills.skills.values()
        if skill.workflow and skill.tool in tools and active.actor.may_use(tools[skill.tool])
    ]


async def _find_intent(active: ActiveRun) -> Intent:
    """The intent of the request, or of the user's reply to a question about it."""
    run, state = active.run, active.run.state_as(StartState)
    if run.mode in ("direct", "react", "plan"):
        return Intent(run.mode, "as asked")
    if run.options.file is not None:
        return Intent("react", "as asked")
    skills = _runnable_skills(active)
    if state.question is None:
        return await intents.recognise(active, run.goal, skills)
    assert state.reply is not None
    if _NO.fullmatch(_normalize(state.reply)):
        raise StopRun("You said no.", "Ask again with different words.")
    if isinstance(state.question, ChoiceQuestion):
        return await _read_choice(active, state.question, state.reply, skills)
    return await _read_inputs(active, state.question, state.reply, skills)


def _normalize(reply: str) -> str:
    return reply.strip(" .。!！").lower()


async def _read_choice(
    active: ActiveRun, question: ChoiceQuestion, reply: str, skills: list[Skill]
) -> Intent:
    word, by_name = _normalize(reply), {skill.name: skill for skill in skills}
    is_confirmed = len(question.skills) == 1 and _YES.fullmatch(word) is not None
    for number, name in enumerate(question.skills, 1):
        if (is_confirmed or word in (str(number), name)) and (skill := by_name.get(name)):
            inputs, is_exact = question.shown_inputs, question.shown_inputs is not None
            if inputs is None:
                inputs = intents.find_inputs(active, skill, active.run.goal, [])
            return Intent("skill", "the user chose it", 1, [skill], inputs, is_exact=is_exact)
    return await _read_as_new_request(active, reply, skills, question.skills)


async def _read_as_new_request(
    active: ActiveRun, reply: str, skills: list[Skill], offered: list[str]
) -> Intent:
    run, intent = active.run, await intents.recognise(active, reply, skills)
    if intent.kind != "skill":
        run.goal = f"{run.goal}\n{reply}"
    elif intent.skills[0].name in offered:  # the user chose it in their own words
        earlier_inputs = intents.find_inputs(active, intent.skills[0], run.goal, [])
        return replace(intent, inputs=earlier_inputs | intent.inputs)
    else:
        run.goal = reply
    return intent


async def _read_inputs(
    active: ActiveRun, question: InputsQuestion, reply: str, skills: list[Skill]
) -> Intent:
    skill = next((one for one in skills if one.name == question.skill), None)
    if skill is None:
        return await _read_as_new_request(active, reply, skills, [])
    # A person may type `name: value` lines, and the console sends a form that way.
    fields = [line.partition(": ") for line in reply.splitlines()]
    if fields and all(name in question.asked and value for name, _, value in fields):
        inputs = dict(question.inputs)
        for name, _, value in fields:
            inputs |= intents.find_inputs(active, skill, value, [name])
        return Intent("skill", "the user filled in the form", 1, [skill], inputs)
    other, _ = await intents.recognise_without_model(active.deps.registry, skills, reply, {})
    if other.kind == "skill" and other.inputs and (other.is_exact or len(reply.split()) > 1):
        active.run.goal = reply
        return other
    inputs = question.inputs | intents.find_inputs(active, skill, reply, question.asked)
    return Intent("skill", "the user gave what was missing", 1, [skill], inputs)


async def _start_skill(active: ActiveRun, intent: Intent) -> Move:
    run, skill = active.run, intent.skills[0]
    assert skill.workflow
    schema, inputs = skill.workflow.input_schema, dict(intent.inputs)
    required = [name for name in schema["required"] if inputs.get(name) in (None, "")]
    unresolved = [name for name, value in inputs.items() if value is None]
    if missing := list(dict.fromkeys(required + unresolved)):
        text = questions.write_inputs_question(active, skill, missing)
        return questions.ask_for_inputs(active, skill, inputs, missing, text)
    if (names := skill.workflow.needs_one_of) and not any(map(inputs.get, names)):
        text = questions.write_inputs_question(active, skill, names, one_is_enough=True)
        return questions.ask_for_inputs(active, skill, inputs, names, text, one_is_enough=True)
    if not intent.is_exact and await _is_write(active, skill):
        why = f"{skill.name} makes changes, and {intent.why}"
        return questions.ask_to_confirm(active, skill, inputs, why)
    if "language" in schema["properties"]:
        inputs.setdefault("language", "zh" if active.is_chinese else "en")
    run.mode, run.mode_state = "skill", SkillState(skill=skill.name, inputs=inputs)
    return Move(State.PLANNING, f"skill {skill.name} ({intent.confidence:.2f}): {intent.why}")


async def _is_write(active: ActiveRun, skill: Skill) -> bool:
    """A skill's effect is known only once the servers of its steps have listed their tools."""
    assert skill.workflow
    catalog = active.deps.catalog
    step_tools = {step.tool for step in skill.workflow.steps if step.tool}
    if any(other.tool in step_tools for other in active.deps.skills.skills.values()):
        await catalog.discover()
    await asyncio.gather(*map(catalog.find, step_tools))
    return catalog.tools[skill.tool].is_write
