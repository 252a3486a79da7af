"""The skill mode: code calls one skill, and its report is the answer. No model is needed."""

import secrets

from trunkline.agent import questions
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.messages import CallPart, ChatMessage
from trunkline.agent.mode_states import SkillFailure, SkillReport, SkillState
from trunkline.agent.modes.tool_calls import add_calls, run_open_calls
from trunkline.agent.states import Move, State, StopRun
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.failures import FailureDetails
from trunkline.skills.skill_set import Workflow
from trunkline.skills.steps import find_references
from trunkline.sources.result import Result
from trunkline.store.rows import storable
from trunkline_common.errors import Code
from trunkline_common.json_values import Json, as_object, compact_json


async def plan(active: ActiveRun) -> Move:
    run, state = active.run, active.run.state_as(SkillState)
    skill = active.deps.skills.skills.get(state.skill)
    if skill is None:
        raise StopRun(f"The skill {state.skill} no longer exists.", "Ask again.")
    call = CallPart(
        name=skill.tool, id=f"call_{secrets.token_hex(6)}", arguments=compact_json(state.inputs)
    )
    run.context.add_request(run.goal)
    await add_calls(active, ChatMessage(role="model", parts=[call]))
    return Move(State.CALLING_TOOL, f"code calls {skill.tool}")


async def call_tools(active: ActiveRun) -> Move:
    def keep_result(result: Result) -> None:
        active.run.state_as(SkillState).result = _read_result(result)

    return await run_open_calls(active, shorten=False, on_result=keep_result)


async def validate(active: ActiveRun) -> Move:
    run, state = active.run, active.run.state_as(SkillState)
    [call] = run.context.history[-1].calls
    result = state.result
    assert result
    if isinstance(result, SkillFailure):
        if question := _ask_for_other_inputs(active, state, result):
            return question
        raise StopRun(
            f"{call.name} failed: {result.message}", "`trunkline calls list` shows each step."
        )
    run.output.answer = result.text
    run.context.last_inputs.pop(state.skill, None)  # the newest must come last
    run.context.last_inputs[state.skill] = parse_arguments(call.arguments)
    run.mode_state = SkillState(skill=state.skill)  # no work is open now, so none can be masked
    if result.is_partial:
        active.warn("Some steps gave no result.")
        return Move(State.VERIFYING, "the report is partial")
    return Move(State.VERIFYING, "the report is complete")


def _read_result(result: Result) -> SkillReport | SkillFailure:
    if result.error is None:
        data = as_object(result.data)
        text = data.get("report") or compact_json(data.get("steps"))
        return SkillReport(text=text, is_partial=bool(data.get("partial")))
    details = FailureDetails.of(result.error)
    return SkillFailure(
        code=result.error.code,
        message=storable(result.error.message),
        wrong_inputs=details.wrong_inputs,
        step_statuses=details.step_statuses or {},
        not_found=storable(details.not_found) if details.not_found else None,
    )


def _ask_for_other_inputs(
    active: ActiveRun, state: SkillState, failure: SkillFailure
) -> Move | None:
    """None if other inputs would not help."""
    skill = active.deps.skills.skills.get(state.skill)
    if skill is None or skill.workflow is None:
        return None
    # The failed check may be that of an inner workflow, which has other inputs.
    if names := [name for name in failure.wrong_inputs if name in skill.workflow.inputs]:
        return questions.ask_for_inputs(active, skill, state.inputs, names, failure.message)
    if names := _inputs_not_found(skill.workflow, failure, state.inputs):
        question = questions.write_inputs_question(active, skill, names)
        text = f"{failure.not_found or failure.message}\n{question}"
        return questions.ask_for_inputs(active, skill, state.inputs, names, text)
    return None


def _inputs_not_found(workflow: Workflow, failure: SkillFailure, inputs: Json) -> list[str]:
    """The inputs of a step that found nothing for them, such as a mistyped number."""
    if failure.code is not Code.NO_DATA:
        return []
    for step in workflow.steps:
        if failure.step_statuses.get(step.id) == "failed" and not step.optional:
            return sorted(inputs.keys() & find_references(step.expressions(), "inputs"))
    return []
