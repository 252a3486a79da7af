"""The loop. A state's step says where to go. Each move is checked, and then stored."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import ResumePoint, RunMode
from trunkline.agent.events import MoveEvent
from trunkline.agent.modes import file, plan, react, skill
from trunkline.agent.outcome import Problem
from trunkline.agent.start import start
from trunkline.agent.states import ENDED_OR_WAITING, MOVES, Move, State, StopRun
from trunkline.agent.stopping import stoppable, stopped_by_user
from trunkline.agent.verification import verify
from trunkline.agent.write_outcomes import read_call_history, report_writes
from trunkline.guard.timeouts import PausableTimeout
from trunkline.store.rows import OK, NewTransition

StateStep = Callable[[ActiveRun], Awaitable[Move]]
SaveMove = Callable[[NewTransition], Awaitable[None]]
"""Stores the run's data together with a move."""


async def _replan(_: ActiveRun) -> Move:
    return Move(State.PLANNING, "trying again with what is now known")


def _steps(
    planning: StateStep, calling: StateStep, validating: StateStep
) -> dict[State, StateStep]:
    return _COMMON_STEPS | {
        State.PLANNING: planning,
        State.CALLING_TOOL: calling,
        State.VALIDATING_RESULT: validating,
    }


_COMMON_STEPS: dict[State, StateStep] = {
    State.INIT: start,
    State.NEED_REPLAN: _replan,
    State.VERIFYING: verify,
}
_STEPS: dict[RunMode, dict[State, StateStep]] = {
    "auto": _COMMON_STEPS,
    "direct": _steps(react.plan, react.call_tools, react.validate),
    "react": _steps(react.plan, react.call_tools, react.validate),
    "plan": _steps(plan.plan, plan.call_tools, plan.validate),
    "skill": _steps(skill.plan, skill.call_tools, skill.validate),
    "file": _steps(file.plan, file.read_pieces, file.validate),
}


async def run_loop(active: ActiveRun, save: SaveMove, first_move: Move | None = None) -> None:
    """Move until the run ends or waits. `first_move` is the move that ends a wait."""
    run = active.run
    while first_move or run.state not in ENDED_OR_WAITING:
        started, tokens = time.monotonic(), run.usage.tokens
        try:
            move, first_move = first_move or await _step_within_budget(active), None
        except StopRun as stop:
            move = await fail(active, stop)
        assert move.to in MOVES[run.state], f"{run.state} may not move to {move.to}"
        seconds = time.monotonic() - started
        transition = NewTransition(
            number=run.moves,
            source=run.state.value,
            target=move.to.value,
            why=move.why,
            ms=round(seconds * 1000),
            tokens=run.usage.tokens - tokens,
        )
        run.state, run.moves = move.to, run.moves + 1
        run.usage.seconds = round(run.usage.seconds + seconds, 3)
        await save(transition)
        active.emit(MoveEvent(type="move", run=run.id, to=move.to.value, why=move.why))


async def _step_within_budget(active: ActiveRun) -> Move:
    run, budget = active.run, active.run.budget
    if active.is_stopping:
        raise stopped_by_user(active)
    if run.work_is_masked:
        why = "The run cannot continue: its open work is stored masked (`record.mask_results`)."
        raise StopRun(Problem("cannot_continue"), why, "Check what was done, and ask again.")
    if run.state is State.PLANNING and run.usage.tokens >= budget.tokens:
        why = f"The run used all {budget.tokens:,} tokens."
        raise StopRun(Problem("limit"), why, "Make the task smaller, or raise limits.tokens.")
    clock = PausableTimeout(budget.seconds - run.usage.seconds)
    try:
        async with clock.running(), stoppable(active):
            return await _STEPS[run.mode][run.state](active)
    except TimeoutError:
        why = f"The run used all {budget.seconds:g} seconds."
        raise StopRun(
            Problem("limit"), why, "Make the task smaller, or raise limits.seconds."
        ) from None
    finally:
        run.usage.seconds -= clock.paused_seconds


async def fail(active: ActiveRun, stop: StopRun) -> Move:
    """Say why the run stopped, what it has done, and what a person should do."""
    run = active.run
    run.context.cancel_open_calls("The run stopped first.")
    run.close_question(None)
    if stop.problem.kind == "stopped":  # a write that was cut off must read as unknown below
        await active.deps.store.write(lambda t: t.journal.expire_leases())
    history = await read_call_history(active)
    counts = Counter(call.row["tool"] for call in history.calls if call.row["status"] == OK)
    done = ", ".join(f"{tool} ×{count}" if count > 1 else tool for tool, count in counts.items())
    if done:
        progress = f"Done so far: {done}. The task itself is not finished."
    elif history.unsettled:
        progress = "No call is known to have succeeded."
    else:
        progress = "Nothing was done."
    if stop.resume_at:
        run.resume_point = ResumePoint(state=stop.resume_at, warnings=list(run.output.warnings))
    writes = report_writes(active, history)
    run.output.answer, run.output.message, run.output.problem = None, None, stop.problem
    run.output.reason = "\n".join([f"{stop.why} {progress}", *writes, stop.advice])
    return Move(State.FAILED, stop.why)
