"""The skill mode: code calls one skill, and its report is the answer. No model is needed."""

import secrets

from trunkline.agent import questions, refusals
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.facts import is_chinese
from trunkline.agent.intents import Intent
from trunkline.agent.messages import CallPart, ChatMessage
from trunkline.agent.mode_states import (
    InputsQuestion,
    ProposalQuestion,
    ProposedCall,
    SkillFailure,
    SkillReport,
    SkillState,
)
from trunkline.agent.modes.tool_calls import add_calls, run_open_calls
from trunkline.agent.outcome import Problem
from trunkline.agent.states import Move, State, StopRun
from trunkline.agent.wording import describe_understanding, say
from trunkline.agent.write_outcomes import may_have_written, read_call_history
from trunkline.guard.failures import FailureDetails, without_advice
from trunkline.registry.redaction import HIDDEN
from trunkline.skills.reports import DISPLAY, Source, write_sections
from trunkline.skills.skill_set import Skill
from trunkline.skills.steps import find_references
from trunkline.skills.workflow import Workflow
from trunkline.sources.result import Result
from trunkline.store.rows import storable
from trunkline_common.errors import Code
from trunkline_common.json_values import Json, as_object, compact_json

_MAX_DISPLAY_CHARS = 100_000


async def plan(active: ActiveRun) -> Move:
    run, state = active.run, active.run.state_as(SkillState)
    if (skill := _find_skill(active)) is None:
        raise StopRun(
            Problem("cannot_continue"), f"The skill {state.skill} no longer exists.", "Ask again."
        )
    name, arguments = skill.tool, state.inputs
    if state.accepted:
        name, arguments = state.accepted.tool, state.accepted.arguments
    call = CallPart(name=name, id=f"call_{secrets.token_hex(6)}", arguments=compact_json(arguments))
    run.context.add_request(run.goal)
    await add_calls(active, ChatMessage(role="model", parts=[call]))
    return Move(State.CALLING_TOOL, f"code calls {name}")


async def call_tools(active: ActiveRun) -> Move:
    state = active.run.state_as(SkillState)

    def keep_result(result: Result) -> None:
        if result.error:
            state.result = _read_failure(result)
        elif state.accepted:
            state.result = _report_accepted_call(active, result)
        else:
            state.result = _read_report(result)

    return await run_open_calls(active, shorten=False, on_result=keep_result)


async def validate(active: ActiveRun) -> Move:
    """The call is over, so its outcome is reported even if the skill has been removed since."""
    run, state, skill = active.run, active.run.state_as(SkillState), _find_skill(active)
    report = state.result
    assert report
    if isinstance(report, SkillFailure):
        # With other inputs it would be a new call, which would repeat the writes of this one.
        if not (state.accepted or may_have_written(await read_call_history(active))):
            if skill and (question := _ask_for_other_inputs(active, skill, report)):
                return question
            if report.code is Code.NO_DATA and report.not_found:
                return refusals.refuse(active, _explain(active, report), [], None)
        [call] = run.context.history[-1].calls
        why = f"{call.name} failed: {without_advice(report.message)}"
        problem = Problem("skill_failed", without_advice(report.message), report.code.value)
        # The same call has the same key, so the workflow continues where it stopped.
        resume_at = State.PLANNING if run.stopped_sub_agents else None
        raise StopRun(problem, why, "`trunkline calls list` shows each step.", resume_at=resume_at)
    run.mode_state = SkillState(skill=state.skill)  # no work is open now, so none can be masked
    if report.is_partial:
        active.warn("partial", say(active, "Some steps gave no result.", "部分步骤没有结果。"))
    if not report.has_answer:
        return _end_without_answer(active, state, report)
    text = report.text
    if skill:
        not_applied = run.output.understood["not_applied"] if run.output.understood else []
        text = f"{describe_understanding(active, skill, state.inputs, not_applied)}\n\n{text}"
    if report.proposal:
        return await _propose(active, state, text, report.proposal, report.sources)
    run.output.answer, run.output.sources, run.output.display = text, report.sources, report.display
    run.context.remember_inputs(state.skill, {} if state.accepted else state.inputs)
    return Move(State.VERIFYING, f"the report is {'partial' if report.is_partial else 'complete'}")


def _find_skill(active: ActiveRun) -> Skill | None:
    skill = active.deps.skills.skills.get(active.run.state_as(SkillState).skill)
    return skill if skill and skill.workflow else None


def _read_report(result: Result) -> SkillReport:
    if result.data is None:  # a hook has replaced or withheld it
        return SkillReport(text=storable(result.text))
    data = as_object(result.data)
    return SkillReport(
        text=data.get("report") or compact_json(data.get("steps")),
        is_partial=bool(data.get("partial")),
        has_answer=not data.get("no_answer"),
        sources=data.get("sources", []),
        proposal=data.get("proposal"),
        display=_read_display(result),
    )


def _read_display(result: Result) -> Json | None:
    """One that is too long to store with the run is left out. The report has the same facts."""
    display = as_object(as_object(result.raw.get("_meta")).get(DISPLAY))
    return display if display and len(compact_json(display)) <= _MAX_DISPLAY_CHARS else None


def _report_accepted_call(active: ActiveRun, result: Result) -> SkillReport:
    skill = _find_skill(active)
    proposal = skill.workflow.proposal if skill and skill.workflow else None
    variables = {"result": {"text": result.text} | as_object(result.data)}
    report = write_sections(proposal.done if proposal else [], variables, active.language)
    return SkillReport(text=report.text or storable(result.text), sources=report.sources)


def _read_failure(result: Result) -> SkillFailure:
    assert result.error
    details = FailureDetails.of(result.error)
    return SkillFailure(
        code=result.error.code,
        message=storable(result.error.message),
        wrong_inputs=details.wrong_inputs,
        step_statuses=details.step_statuses or {},
        not_found=storable(details.not_found) if details.not_found else None,
    )


def _end_without_answer(active: ActiveRun, state: SkillState, report: SkillReport) -> Move:
    then, skills = state.if_no_answer, active.deps.skills.skills
    if offered := [skills[name] for name in then.offer if name in skills]:
        active.run.output.understood = None
        intent = Intent("unsure", "the search found nothing", 0, offered, then.offered_inputs)
        return questions.ask_which_skill(active, intent)
    return refusals.refuse(active, report.text, then.related, then.unknown_name)


async def _propose(
    active: ActiveRun, state: SkillState, text: str, call: ProposedCall, sources: list[Source]
) -> Move:
    tool = await active.deps.catalog.find(call.tool)
    if tool is None or not active.actor.may_use(tool):
        refusal = say(active, f"You may not use {call.tool}.", f"您无权使用 {call.tool}。")
        plain = say(active, "You do not have permission to do this.", "您没有执行此操作的权限。")
        active.run.output.message = f"{text}\n\n{plain}"
        return refusals.decline(active, f"{text}\n\n{refusal}", f"{call.tool} is not permitted")
    if compact_json(call.arguments).count(HIDDEN) > compact_json(state.inputs).count(HIDDEN):
        refusal = say(
            active,
            "The text has a value that is masked here, so it cannot be sent. Ask again without it.",
            "文本中有需要脱敏的内容，无法原样发送。请去掉后再试。",
        )
        return refusals.decline(active, refusal, "the proposed call would send a mask")
    active.run.wait.sources = sources
    question = ProposalQuestion(skill=state.skill, inputs=state.inputs, call=call)
    return questions.ask(active, f"{text}\n\n{call.question}", question, f"{call.tool} needs a yes")


def _ask_for_other_inputs(active: ActiveRun, skill: Skill, failure: SkillFailure) -> Move | None:
    """None if other inputs would not help."""
    assert skill.workflow
    inputs, understood = active.run.state_as(SkillState).inputs, active.run.output.understood
    # The failed check may be that of an inner workflow, which has other inputs.
    checked = [name for name in failure.wrong_inputs if name in skill.workflow.inputs]
    names, text = [name for name in checked if name in inputs] or checked, failure.message
    if not names and (names := _inputs_not_found(skill.workflow, failure, inputs)):
        asking = questions.write_inputs_question(active, skill, names, one_is_enough=True)
        text = f"{_explain(active, failure)}\n{asking}"
    if not names:
        return None
    kinds = skill.workflow.entities
    question = InputsQuestion(
        skill=skill.name,
        inputs={name: value for name, value in inputs.items() if kinds.get(name) != "readings"},
        asked=names,
        not_applied=understood["not_applied"] if understood else [],
    )
    return questions.ask_for_inputs(active, skill, question, text)


def _explain(active: ActiveRun, failure: SkillFailure) -> str:
    """Why a step found nothing or refused a value. A server says that in its own language."""
    message = failure.not_found or failure.message
    if not active.is_chinese or is_chinese(message):
        return message
    summary = "没有找到相应的记录" if failure.code is Code.NO_DATA else "输入的值无效"
    return f"{summary}。服务器的说明：{message}"


def _inputs_not_found(workflow: Workflow, failure: SkillFailure, inputs: Json) -> list[str]:
    """The inputs of a step that found nothing for them, such as a mistyped number."""
    if failure.code not in (Code.NO_DATA, Code.INVALID_ARGUMENT):
        return []
    for step in workflow.steps:
        if failure.step_statuses.get(step.id) == "failed" and not step.optional:
            used = sorted(inputs.keys() & find_references(step.expressions(), "inputs"))
            named = [name for name in used if name in failure.message]
            return named if failure.code is Code.INVALID_ARGUMENT else named or used
    return []
