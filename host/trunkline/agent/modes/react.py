"""The react mode: the model proposes calls, code runs them and checks the results, in a loop."""

import re

from trunkline.agent.active_run import INVALID_CALL_CODES, ActiveRun
from trunkline.agent.context_window import ask_main_model, shorten_result
from trunkline.agent.messages import CallAnswer, CallPart
from trunkline.agent.mode_states import ReactState
from trunkline.agent.modes.replies import accept_answer, explain_empty_reply, normalize_calls
from trunkline.agent.modes.tool_calls import add_calls, run_open_calls
from trunkline.agent.outcome import Problem
from trunkline.agent.states import Move, State, StopRun
from trunkline.agent.tool_choice import list_offered_tools
from trunkline.store.rows import OK, UNKNOWN
from trunkline_common.json_values import digest

_MAX_MISTAKES = 3
_MAX_STEPS_WITHOUT_PROGRESS = 3
_WINDOW_SHARE_FOR_RESULTS = 0.3
_GENERATED_ID = re.compile(r"\b(?:res|call|apr)_[0-9a-f]+")


async def plan(active: ActiveRun) -> Move:
    run, state = active.run, active.run.state_as(ReactState)
    tools = [] if run.mode == "direct" else await list_offered_tools(active, state.tools)
    reply = await ask_main_model(active, tools)
    message = normalize_calls(reply, run.context.history)
    if run.mode == "direct":
        message.remove_calls()
    if message.calls:
        names = _tool_names(message.calls)
        if run.usage.steps >= run.budget.steps:
            why = f"The run used all {run.budget.steps} steps, and the model still called {names}."
            raise StopRun(Problem("limit"), why, "Make the task smaller, or raise limits.steps.")
        await add_calls(active, message)
        return Move(State.CALLING_TOOL, f"the model calls {names}")
    if not message.text.strip():
        _count_mistake(state, "an empty reply", explain_empty_reply(reply))
        run.context.measured = None
        run.context.add_host_message("Your reply was empty. Go on.")
        return Move(State.NEED_REPLAN, "the reply was empty")
    return accept_answer(active, reply)


async def call_tools(active: ActiveRun) -> Move:
    return await run_open_calls(active, shorten=True)


async def validate(active: ActiveRun) -> Move:
    context, state = active.run.context, active.run.state_as(ReactState)
    calls = context.history[-1].calls
    results = [(call, call.answer) for call in calls if call.answer]
    _check_progress(state, results)
    _count_invalid_calls(state, results)
    room = int(active.deps.models.context_window("main") * _WINDOW_SHARE_FOR_RESULTS)
    for call in calls:
        await shorten_result(active, call, room // len(calls))
    if state.steps_without_progress:
        context.add_host_message(
            "That gave nothing new. Do something else, or answer with what you have."
        )
        return Move(State.NEED_REPLAN, "the calls gave nothing new")
    failures = [
        f"{call.name} gave {answer.status}" for call, answer in results if answer.status != OK
    ]
    if failures:
        return Move(State.NEED_REPLAN, "; ".join(failures))
    return Move(State.PLANNING, "the results are good")


def _check_progress(state: ReactState, results: list[tuple[CallPart, CallAnswer]]) -> None:
    """Stop a run that keeps making the same calls and getting the same results."""
    digests = [_result_digest(call, answer) for call, answer in results]
    if set(digests) <= set(state.seen_results):
        state.steps_without_progress += 1
    else:
        state.steps_without_progress = 0
    state.seen_results += digests
    if state.steps_without_progress >= _MAX_STEPS_WITHOUT_PROGRESS:
        names = _tool_names([call for call, _ in results])
        why = f"The model was stuck in a loop: calling {names} again gave nothing new."
        raise StopRun(
            Problem("no_progress"),
            why,
            "Say more exactly what you need, or check that a tool can give it.",
        )


def _result_digest(call: CallPart, answer: CallAnswer) -> str:
    """Ids that the host generates differ each time, and are no progress."""
    content = UNKNOWN if answer.status == UNKNOWN else _GENERATED_ID.sub("", answer.body)
    return digest([call.signature, content])[:16]


def _count_invalid_calls(state: ReactState, results: list[tuple[CallPart, CallAnswer]]) -> None:
    errors = {
        call.name: answer.text for call, answer in results if answer.status in INVALID_CALL_CODES
    }
    for call, _ in results:
        if call.name not in errors:
            state.mistakes.pop(call.name, None)
    for name, text in errors.items():
        _count_mistake(state, name, f"The model could not call {name} correctly: {text[:300]}")


def _count_mistake(state: ReactState, subject: str, why: str) -> None:
    mistakes = state.mistakes
    mistakes[subject] = mistakes.get(subject, 0) + 1
    if mistakes[subject] > _MAX_MISTAKES or sum(mistakes.values()) > 2 * _MAX_MISTAKES:
        raise StopRun(
            Problem("no_progress"),
            why,
            "Give the missing detail in your request, or use a more capable model.",
        )


def _tool_names(calls: list[CallPart]) -> str:
    return ", ".join(dict.fromkeys(call.name for call in calls))
