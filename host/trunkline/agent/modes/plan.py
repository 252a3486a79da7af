"""The plan mode: the planner submits steps, code runs them, and what failed is planned again."""

import asyncio
from functools import partial
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from trunkline.agent import subagents, unfinished_work
from trunkline.agent.active_run import ActiveRun, ParentLink
from trunkline.agent.choices import ask_for_model
from trunkline.agent.messages import CallAnswer, CallPart, ChatMessage
from trunkline.agent.mode_states import PlanState, PositionOwner
from trunkline.agent.modes import plan_items
from trunkline.agent.modes.plan_positions import (
    claim_positions,
    find_position,
    is_same_work,
    note_new_plan,
)
from trunkline.agent.modes.plan_results import describe_outcomes
from trunkline.agent.modes.planner import SUBMIT_PLAN, ask_planner
from trunkline.agent.modes.replies import ask_for_answer
from trunkline.agent.outcome import Problem
from trunkline.agent.states import Move, State, StopRun
from trunkline.agent.tool_choice import ASK_USER
from trunkline.agent.write_keys import (
    assign_key,
    assign_signature,
    record_write,
)
from trunkline.calls.call import Call
from trunkline.guard.arguments import parse_arguments
from trunkline.skills.items import Item, ItemList
from trunkline.skills.runner import StepRunner, check_tools, may_write
from trunkline.skills.steps import Step, StepOutcome, find_step_problems
from trunkline.sources.result import Result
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
    runner.reopen()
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
            f"{describe_outcomes(state, _room_for_results(active, 'planner'))}\n"
            "Submit steps in place of those that failed or are blocked. The others stand."
        )
        if any(step.id in state.item_lists for step, _ in failures):
            text += " A step with `each` that you submit unchanged continues at the failed item."
        state.planner_messages.append(ChatMessage.of("host", text))
        why = "; ".join(f"{step.id} failed: {outcome.text[:200]}" for step, outcome in failures)
        return _plan_again(active, state, why)
    active.run.context.add_host_message(
        "The steps that were run for this, and their results:\n"
        f"{describe_outcomes(state, _room_for_results(active, 'main'))}\nNow answer the user."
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
        if step.id in outcomes and outcomes[step.id].status in ("ok", "partial", "unknown")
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
    continued = plan_items.find_continued(state, finished, submitted)
    room = _room_for_results(active, "planner")
    plan_items.drop_replaced_lists(state, {*finished, *continued}, room)
    note_new_plan(state, list(finished), submitted, continued)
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
    is_write = partial(may_write, active.deps.catalog)

    async def call(step: Step, arguments: Json, item: Item | None = None) -> Result:
        """The key comes from the write itself, so a new step id does not repeat the write."""
        id_ = item.call_id(step.id) if item else step.id
        part = CallPart(name=step.tool or "", id=id_, arguments=compact_json(arguments))
        if is_write(step):
            await assign_signature(active, part, arguments)
            part.position = await claim_and_save(step, part.signature, item.index if item else 0)
        await assign_key(active, part)
        caller = active.caller(part.key, shorten=False)
        result = await active.call(Call(caller, part.name, arguments, id_))
        active.record_result(part.name, await asyncio.to_thread(result.with_data_in_content))
        if is_write(step):
            unfinished_work.note_result(active, part, result)
            record_write(active, part.name, part, result)
            if item and not result.error:
                state.done_item_positions.setdefault(part.signature, set()).add(part.position)
        return result

    async def claim_and_save(step: Step, signature: str, position_in_step: int) -> int:
        position = find_position(state, signature, PositionOwner(step.id, position_in_step))
        if position is not None and step.each is not None:  # it was saved with the list
            return position
        if position is None:
            [position] = claim_positions(state, signature, step.id, [position_in_step])
            plan_items.forget_positions(state, {(signature, position)})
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
        item_lists=state.item_lists,
        call=call,
        call_item=lambda step, item: call(step, item.arguments, item),
        delegate=delegate,
        is_write=is_write,
        save=active.save,
        began=run.began,
        prepare_writes=partial(_claim_item_positions, active),
    )


async def _claim_item_positions(active: ActiveRun, step: Step, listed: ItemList) -> None:
    """All at once, so that they are saved with the list, and are the same after a kill."""
    by_signature: dict[str, list[Item]] = {}
    for item in listed.items:
        part = CallPart(name=step.tool or "", id=item.call_id(step.id), arguments="")
        await assign_signature(active, part, item.arguments)
        by_signature.setdefault(part.signature, []).append(item)
    plan_items.claim_for_items(active.run.state_as(PlanState), step, by_signature)


def _sub_agent_name(state: PlanState, step: Step) -> str:
    return f"{step.id}/{state.replans}"


def _room_for_results(active: ActiveRun, reader: Literal["main", "planner"]) -> int:
    return int(active.deps.models.context_window(reader) * _WINDOW_SHARE_FOR_RESULTS[reader])
