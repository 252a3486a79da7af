"""The plan mode: the planner submits steps, code runs them, and what failed is planned again."""

import asyncio
from functools import partial
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from trunkline.agent import subagents
from trunkline.agent.active_run import ActiveRun, ParentLink
from trunkline.agent.choices import ask_for_model
from trunkline.agent.messages import REPLAY_NOTICE, CallAnswer, CallPart, ChatMessage
from trunkline.agent.mode_states import PlanState
from trunkline.agent.model_requests import truncate_to_tokens
from trunkline.agent.modes.plan_positions import claim_position, is_same_work, note_new_plan
from trunkline.agent.modes.planner import SUBMIT_PLAN, ask_planner
from trunkline.agent.modes.replies import ask_for_answer
from trunkline.agent.outcome import Problem
from trunkline.agent.states import Move, State, StopRun
from trunkline.agent.tool_choice import ASK_USER
from trunkline.agent.write_keys import assign_key, assign_signature, record_write
from trunkline.calls.call import Call
from trunkline.guard.arguments import parse_arguments
from trunkline.skills.runner import StepRunner, check_tools, may_write
from trunkline.skills.steps import Step, StepOutcome, find_step_problems
from trunkline.sources.result import Result, text_block
from trunkline.sources.structured_data import find_missing_data
from trunkline.store.rows import storable
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json

_WINDOW_SHARE_FOR_RESULTS = {"main": 0.4, "planner": 0.1}


async def plan(active: ActiveRun) -> Move:
    state = active.run.state_as(PlanState)
    if state.is_accepted:
        return await ask_for_answer(active)
    message = await ask_planner(active, state.planner_messages)
    for call in message.calls:
        call.answer = CallAnswer(body="Call submit_plan.", status=Code.UNKNOWN_TOOL)
    if message.parts:
        state.planner_messages.append(message)
    submitted = next((call for call in message.calls if call.name == SUBMIT_PLAN.name), None)
    if submitted is None:
        return _handle_reply_without_plan(active, state, message)
    try:
        await _accept_plan(active, state, _parse_steps(submitted))
    except Failure as refusal:
        submitted.answer = CallAnswer(body=f"Refused, and nothing was run: {refusal.message}")
        return _plan_again(active, state, refusal.message)
    submitted.answer = CallAnswer(body="Accepted.")
    return Move(State.CALLING_TOOL, "the plan is: " + ", ".join(step.id for step in state.steps))


async def call_tools(active: ActiveRun) -> Move:
    runner = _make_runner(active)
    await runner.run()
    if waiting := runner.with_status("waiting"):
        errors = [outcome.error for _, outcome in waiting if outcome.error]
        active.run.wait.approval_ids = [str(error.details.approval_id) for error in errors]
        step_ids = ", ".join(step.id for step, _ in waiting)
        return Move(State.WAITING_APPROVAL, f"{step_ids} needs approval")
    for step, outcome in runner.with_status("failed", required=True):
        # A new plan would meet the same unavailable model.
        if subagents.is_stopped(active.run, _sub_agent_name(active.run.plan, step)):
            why = f"The step {step.id} stopped."
            raise StopRun(
                Problem("model_unavailable"), why, outcome.text, resume_at=State.CALLING_TOOL
            )
    return Move(State.VALIDATING_RESULT, "every step has an outcome")


async def validate(active: ActiveRun) -> Move:
    state = active.run.state_as(PlanState)
    failures = _make_runner(active).with_status("failed", required=True)
    codes = {outcome.error.code for _, outcome in failures if outcome.error}
    if codes - {Code.PERMISSION_DENIED}:  # a new plan must not look for a way round a refusal
        state.is_accepted = False
        text = (
            f"{_describe_outcomes(active, state, 'planner')}\n"
            "Submit steps in place of those that failed or are blocked. The others stand."
        )
        state.planner_messages.append(ChatMessage.of("host", text))
        why = "; ".join(f"{step.id} failed: {outcome.text[:200]}" for step, outcome in failures)
        return _plan_again(active, state, why)
    active.run.context.add_host_message(
        "The steps that were run for this, and their results:\n"
        f"{_describe_outcomes(active, state, 'main')}\nNow answer the user."
    )
    return Move(State.PLANNING, "a step was refused" if failures else "the plan has run")


def _handle_reply_without_plan(active: ActiveRun, state: PlanState, message: ChatMessage) -> Move:
    for call in message.calls:
        arguments = parse_arguments(call.arguments)
        question = arguments.get("question")
        if call.name == ASK_USER.name and isinstance(question, str):
            call.answer = CallAnswer(body="The user's answer follows.")
            ask_for_model(active.run, question, arguments)
            return Move(State.WAITING_INPUT, "the planner asks the user")
    if not message.calls:
        state.planner_messages.append(ChatMessage.of("host", "Call submit_plan."))
    return _plan_again(active, state, "The planner submitted no plan.")


def _parse_steps(submitted: CallPart) -> list[Step]:
    if submitted.cut_off:
        raise Failure(Code.INVALID_ARGUMENT, "The reply ended in the middle of the plan.")
    given, adapter = (
        parse_arguments(submitted.given_arguments).get("steps"),
        TypeAdapter(list[Step]),
    )
    try:
        if isinstance(given, str):
            return adapter.validate_json(given)
        return adapter.validate_python(given)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise Failure(Code.INVALID_ARGUMENT, f"steps: {'; '.join(problems)}") from None


async def _accept_plan(active: ActiveRun, state: PlanState, submitted: list[Step]) -> None:
    """Check the steps, and make them the plan. They cannot change or repeat a finished step."""
    run, outcomes = active.run, state.outcomes
    finished = {
        step.id: step
        for step in state.steps
        if step.id in outcomes and outcomes[step.id].status in ("ok", "unknown")
    }
    for step in submitted:
        if step.id in finished and not is_same_work(finished[step.id], step):
            raise Failure(Code.CONFLICT, f"The step {step.id} has run, and cannot be changed.")
    new = [step for step in submitted if step.id not in finished]
    steps = [*finished.values(), *new]
    problems = [f"{steps[at].id}: {problem}." for at, problem in find_step_problems(steps, ())]
    if problems:
        raise Failure(Code.INVALID_ARGUMENT, " ".join(problems[:5]))
    steps_left = run.budget.steps - run.usage.steps
    if len(new) > steps_left:
        raise Failure(Code.INVALID_ARGUMENT, f"Only {steps_left} more steps are allowed.")
    await check_tools(active.deps.catalog, active.actor, new)
    run.usage.steps += len(new)
    note_new_plan(state, list(finished), submitted)
    state.steps, state.is_accepted = steps, True
    state.outcomes, state.sent = {id_: outcomes[id_] for id_ in finished}, {}


def _plan_again(active: ActiveRun, state: PlanState, why: str) -> Move:
    if state.replans >= active.deps.registry.settings.limits.replans:
        raise StopRun(
            Problem("no_progress"),
            f"{state.replans + 1} plans did not work. The last problem was: {why}",
            "Check that step, and ask again.",
        )
    state.replans += 1
    return Move(State.NEED_REPLAN, why)


def _make_runner(active: ActiveRun) -> StepRunner:
    run, state = active.run, active.run.state_as(PlanState)
    is_write = partial(may_write, active.deps.catalog.tools)

    async def call(step: Step, arguments: Json) -> Result:
        """The key comes from the write itself, so a new step id does not repeat the write."""
        part = CallPart(name=step.tool or "", id=step.id, arguments=compact_json(arguments))
        if is_write(step):
            await assign_signature(active, part, arguments)
            part.position = await claim_and_save(step, part.signature, 0)
        await assign_key(active, part)
        caller = active.caller(part.key, shorten=False)
        result = await active.call(Call(caller, part.name, arguments, step.id))
        active.record_result(part.name, await asyncio.to_thread(result.with_data_in_content))
        if is_write(step):
            record_write(active, part.name, part, result)
        return result

    async def claim_and_save(step: Step, signature: str, position_in_step: int) -> int:
        position = claim_position(state, signature, step.id, position_in_step)
        await active.save()
        return position

    async def delegate(step: Step, goal: str) -> StepOutcome:
        open_goals = sum(1 for one in state.steps if one.goal and one.id not in state.outcomes)
        budget = subagents.share_budget(run, max(open_goals, 1))
        link = ParentLink(position_in_plan=partial(claim_and_save, step))
        name = _sub_agent_name(state, step)
        child = await subagents.delegate(active, name, goal, budget, "react", link)
        return subagents.as_step_outcome(child)

    return StepRunner(
        state.steps,
        inputs={},
        outcomes=state.outcomes,
        sent=state.sent,
        call=call,
        delegate=delegate,
        is_write=is_write,
        save=active.save,
        began=run.began,
    )


def _sub_agent_name(state: PlanState, step: Step) -> str:
    return f"{step.id}/{state.replans}"


def _describe_outcomes(
    active: ActiveRun, state: PlanState, reader: Literal["main", "planner"]
) -> str:
    window = active.deps.models.context_window(reader)
    room = int(window * _WINDOW_SHARE_FOR_RESULTS[reader]) // max(len(state.steps), 1)
    lines: list[str] = []
    for step in state.steps:
        outcome = state.outcomes[step.id]
        whole = outcome.text
        if missing := find_missing_data(outcome.data, [text_block(whole)]):
            whole = f"{whole}\n{storable(missing)}"
        text = truncate_to_tokens(whole, room)
        if len(text) < len(whole):
            text += " [cut]"
        if outcome.earlier_call:
            text = REPLAY_NOTICE + text
        status = outcome.error.code if outcome.error else outcome.status
        lines.append(f"{step.id} ({step.tool or 'sub-agent'}): {status}: {text}")
    return "\n".join(lines)
