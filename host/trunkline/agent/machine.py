"""The loop. A state's step says where to go; the move is checked, stored, and only then made."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable

from trunkline.agent import pieces, planning, react, starting
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import Answer
from trunkline.agent.events import MoveEvent
from trunkline.agent.states import AT_REST, MOVES, Move, State, Stop
from trunkline.agent.verifying import refresh_unknown, state_writes, verify
from trunkline.guard.timeouts import PausableTimeout
from trunkline.store.rows import NewTransition

Step = Callable[[ActiveRun], Awaitable[Move]]
Keep = Callable[[NewTransition], Awaitable[None]]
"""Stores the run's data together with a move."""


async def _replan(_: ActiveRun) -> Move:
    return Move(State.PLANNING, "trying again with what is now known")


_S = State
_ALWAYS: dict[State, Step] = {
    _S.INIT: starting.start,
    _S.NEED_REPLAN: _replan,
    _S.VERIFYING: verify,
}
_REACT = {
    _S.PLANNING: react.plan,
    _S.CALLING_TOOL: react.call_tools,
    _S.VALIDATING_RESULT: react.validate,
}
_PLAN = {
    _S.PLANNING: planning.plan,
    _S.CALLING_TOOL: planning.run_plan,
    _S.VALIDATING_RESULT: planning.validate,
}
_FILE = {
    _S.PLANNING: pieces.plan,
    _S.CALLING_TOOL: pieces.read,
    _S.VALIDATING_RESULT: pieces.validate,
}
_STEPS: dict[str, dict[State, Step]] = {
    "auto": _ALWAYS,
    "direct": _ALWAYS | _REACT,
    "react": _ALWAYS | _REACT,
    "skill": _ALWAYS
    | _REACT
    | {_S.PLANNING: starting.call_skill, _S.VALIDATING_RESULT: starting.report},
    "plan": _ALWAYS | _PLAN,
    "file": _ALWAYS | _FILE,
}


async def run_until_rest(drive: ActiveRun, keep: Keep, waking: Move | None = None) -> None:
    run = drive.run
    while waking or run.state not in AT_REST:
        started, tokens = time.monotonic(), run.usage.tokens
        try:
            move, waking = waking or await _within_budget(drive), None
        except Stop as stop:
            move = await _give_up(drive, stop)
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
        await keep(transition)
        drive.emit(MoveEvent(type="move", run=drive.run.id, to=move.to.value, why=move.why))


async def _within_budget(drive: ActiveRun) -> Move:
    run, budget = drive.run, drive.run.budget
    if run.work_is_masked:
        why = "It stopped in work that is stored masked (`record.mask_results`), and cannot go on."
        raise Stop(why, "Check what was done, and ask again.")
    if run.state is State.PLANNING and run.usage.tokens >= budget.tokens:
        raise Stop(
            f"It used all {budget.tokens:,} tokens.", "Narrow the task, or raise limits.tokens."
        )
    clock = PausableTimeout(budget.seconds - run.usage.seconds)
    try:
        async with clock.running():
            return await _STEPS[run.mode][run.state](drive)
    except TimeoutError:
        why = f"It used all {budget.seconds:g} seconds."
        raise Stop(why, "Narrow the task, or raise limits.seconds.") from None
    finally:
        run.usage.seconds -= clock.paused_seconds


async def _give_up(drive: ActiveRun, stop: Stop) -> Move:
    """Say how far it got, what is missing and what a person should do."""
    run = drive.run
    for message in run.context.history:
        for call in message.calls:
            call.answer = call.answer or Answer(text="The run stopped first.", status="CANCELLED")
    calls, unknown = await refresh_unknown(drive)
    done = Counter(call["tool"] for call in calls if call["status"] == "ok")
    got = ", ".join(f"{tool} ×{count}" if count > 1 else tool for tool, count in done.items())
    progress = (
        f"Done so far: {got}. The task itself is not finished." if got else "Nothing was done."
    )
    if unknown and not got:
        progress = "No call is known to have succeeded."
    run.answer = None
    writes = state_writes(drive, calls, unknown)
    run.reason = "\n".join([f"{stop.why} {progress}", *writes, stop.advice])
    return Move(State.FAILED, stop.why)
