"""The first step of a run: choose its mode, or ask the user what is needed for that."""

import asyncio

from trunkline.agent import memory, questions, refusals, short_replies, tool_choice
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import Understanding
from trunkline.agent.injection import find_injection
from trunkline.agent.instructions import write_instructions
from trunkline.agent.intents import Intent, Recognizer
from trunkline.agent.mode_states import (
    InputsQuestion,
    NoAnswer,
    PlanState,
    ProposalQuestion,
    ReactState,
    SkillState,
    StartState,
)
from trunkline.agent.modes import file
from trunkline.agent.outcome import Problem
from trunkline.agent.replies import ReplyReader
from trunkline.agent.states import Move, State, StopRun
from trunkline.agent.wording import say
from trunkline.skills.skill_set import Skill


async def start(active: ActiveRun) -> Move:
    run, state = active.run, active.run.state_as(StartState)
    if run.moves == 0:
        active.add_evidence(run.goal)
        if phrase := find_injection(run.goal):
            warning = f"The request reads like injected instructions: {phrase!r}."
            active.warn("injected_request", warning, phrase)
    why_no_model = active.deps.models.why_unavailable()
    if run.mode in ("direct", "react", "plan") or run.options.file is not None:
        if why_no_model:
            raise StopRun(Problem("no_model"), "This request needs a model.", why_no_model)
        mode = run.mode if run.mode in ("direct", "plan") else "react"
        return await _start_model(active, Intent(mode, "as asked"))
    if state.question is None:
        if why_no_model and (move := refusals.answer_small_talk(active)):
            return move
        intent = await Recognizer(active, active.runnable_skills()).recognise(run.goal)
        return await _follow(active, intent)
    assert state.reply is not None
    if short_replies.is_no(state.reply):
        reply = say(active, "All right, I did nothing.", "好的，我没有做任何操作。")
        return refusals.decline(active, reply, "the user said no")
    if isinstance(state.question, ProposalQuestion) and short_replies.is_yes(state.reply):
        return _accept_proposal(active, state.question)
    reader = ReplyReader(active, active.runnable_skills(), state.reply)
    if intent := await reader.read(state.question):
        return await _follow(active, intent)
    assert isinstance(state.question, ProposalQuestion)
    return _answer_qualified_reply(active, state.question, state.reply)


def _answer_qualified_reply(active: ActiveRun, question: ProposalQuestion, reply: str) -> Move:
    """The words after "yes" may be a condition, so only a plain yes makes the call."""
    advice = say(
        active,
        "To change the text, ask again with all of it.",
        "如需修改内容，请带上完整的内容重新提出请求。",
    )
    if short_replies.read_opening(reply) == "no":
        text = say(
            active, f"All right, I did nothing. {advice}", f"好的，我没有做任何操作。{advice}"
        )
        return refusals.decline(active, text, "the user said no")
    text = say(
        active,
        f"I have done nothing yet, because I need a plain yes or no. {advice}",
        f"我还没有做任何操作，请只回答“是”或“否”。{advice}",
    )
    asking = f"{text}\n\n{question.call.question}"
    return questions.ask(active, asking, question, "the reply was more than a yes")


async def _follow(active: ActiveRun, intent: Intent) -> Move:
    active.run.output.understood = None
    if intent.kind == "unsure":
        return questions.ask_which_skill(active, intent)
    if intent.kind == "skill":
        return await _start_skill(active, intent)
    if active.deps.models.why_unavailable():
        related = [skill.name for skill in intent.skills]
        return refusals.refuse(active, "", related, intent.unknown_name)
    return await _start_model(active, intent)


async def _start_model(active: ActiveRun, intent: Intent) -> Move:
    run = active.run
    assert intent.kind in ("direct", "react", "plan")
    run.mode = intent.kind
    run.mode_state = PlanState() if intent.kind == "plan" else ReactState()
    memories = [] if run.parent else [one["text"] for one in await memory.recall(active)]
    run.instructions = write_instructions(active, memories)
    paragraphs = [run.goal]
    if run.options.file:
        paragraphs.append(await file.attach(active))  # this may change the mode
    if run.mode == "react":
        choice = await tool_choice.choose_tools(active, _tools_of(intent.skills))
        run.state_as(ReactState).tools = choice.names
        paragraphs.append(choice.hint)
    if intent.phrasings:
        paragraphs.append("Other ways to search for this: " + "; ".join(intent.phrasings))
    run.context.add_request("\n\n".join(filter(None, paragraphs)))
    return Move(State.PLANNING, f"{run.mode}: {intent.why}")


def _tools_of(skills: list[Skill]) -> list[str]:
    """The skills' own tools, and then those of their steps."""
    steps = [step for skill in skills if skill.workflow for step in skill.workflow.steps]
    return [*(skill.tool for skill in skills), *(step.tool for step in steps if step.tool)]


async def _start_skill(active: ActiveRun, intent: Intent) -> Move:
    run, skill, inputs = active.run, intent.skills[0], dict(intent.inputs)
    assert skill.workflow
    given = {name: value for name, value in inputs.items() if name != "language"}
    run.output.understood = Understanding(
        skill=skill.name, inputs=given, not_applied=intent.not_applied
    )
    if question := _ask_for_missing_inputs(active, intent):
        return question
    if not intent.is_exact and await _is_write(active, skill):
        why = f"{skill.name} makes changes, and {intent.why}"
        return questions.ask_to_confirm(active, skill, inputs, why)
    if "language" in skill.workflow.input_schema["properties"]:
        inputs.setdefault("language", active.language)
    no_answer = NoAnswer(
        related=[one.name for one in intent.skills[1:]],
        offer=[one.name for one in intent.offer.skills] if intent.offer else [],
        offered_inputs=intent.offer.inputs if intent.offer else {},
        unknown_name=intent.unknown_name,
    )
    run.mode = "skill"
    run.mode_state = SkillState(skill=skill.name, inputs=inputs, if_no_answer=no_answer)
    return Move(State.PLANNING, f"skill {skill.name} ({intent.confidence:.2f}): {intent.why}")


def _ask_for_missing_inputs(active: ActiveRun, intent: Intent) -> Move | None:
    """An input that may be one of several known values is asked for alone, with a list of them."""
    skill, inputs = intent.skills[0], intent.inputs
    assert skill.workflow
    required = skill.workflow.input_schema["required"]
    missing = [name for name in required if inputs.get(name) in (None, "", [])]
    missing += [name for name, value in inputs.items() if value is None and name not in missing]
    one_is_enough = not missing and not any(map(inputs.get, skill.workflow.needs_one_of))
    if one_is_enough:
        missing = skill.workflow.needs_one_of
    if not missing:
        return None
    missing = [name for name in missing if intent.options.get(name)][:1] or missing
    question = InputsQuestion(
        skill=skill.name,
        inputs=inputs,
        asked=missing,
        options=intent.options.get(missing[0], []),
        not_applied=intent.not_applied,
    )
    text = questions.write_inputs_question(active, skill, missing, one_is_enough=one_is_enough)
    return questions.ask_for_inputs(active, skill, question, text, one_is_enough=one_is_enough)


def _accept_proposal(active: ActiveRun, question: ProposalQuestion) -> Move:
    run = active.run
    run.mode = "skill"
    run.mode_state = SkillState(
        skill=question.skill, inputs=question.inputs, accepted=question.call
    )
    return Move(State.PLANNING, f"the user said yes to {question.call.tool}")


async def _is_write(active: ActiveRun, skill: Skill) -> bool:
    """A skill's effect is known only once the servers of its steps have listed their tools."""
    assert skill.workflow
    catalog = active.deps.catalog
    step_tools = {step.tool for step in skill.workflow.steps if step.tool}
    if any(other.tool in step_tools for other in active.deps.skills.skills.values()):
        await catalog.discover()
    await asyncio.gather(*map(catalog.find, step_tools))
    return catalog.tools[skill.tool].is_write
