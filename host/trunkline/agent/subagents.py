"""A sub-agent: its own context, a share of the budget, and its caller's rights and rules."""

from collections.abc import Awaitable, Callable
from typing import Literal

from trunkline.agent.active_run import ActiveRun, RunCallbacks
from trunkline.agent.data import Budget, RunData
from trunkline.agent.states import State
from trunkline.skills.runner import failed
from trunkline.skills.steps import StepOutcome
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest

_SUMMARY_CHARS = 4000


def child_id(parent: str, name: str) -> str:
    return f"sub_{digest([parent, name])[:24]}"


async def delegate(
    drive: ActiveRun,
    name: str,
    goal: str,
    budget: Budget,
    mode: Literal["react", "direct"] = "react",
    place: Callable[[str, int], Awaitable[int]] | None = None,
) -> RunData:
    """The same name leads to the same sub-agent, so one that has ended is not run again."""
    run = drive.run
    inherited = run.model_dump(
        include={"conversation", "principal", "constraints", "require", "refused"}
    )
    child = RunData(
        id=child_id(run.id, name),
        parent=run.id,
        write_key=run.id,
        goal=goal,
        budget=budget,
        mode=mode,
        **inherited,
    )
    child = await drive.delegate(child, RunCallbacks(drive.hooks.approve, place=place))
    drive.count_sub_agent(child)
    return child


def share(run: RunData, among: int) -> Budget:
    """What is left, in equal parts, with one kept for the parent's own answer."""
    return Budget(
        steps=max((run.budget.steps - run.usage.steps) // among, 3),
        seconds=max(run.budget.seconds - run.usage.seconds, 1),
        tokens=max(run.budget.tokens - run.usage.tokens, 0) // (among + 1),
    )


def outcome_of(child: RunData) -> StepOutcome:
    """Only its summary comes back."""
    if child.state is State.FINISHED:
        return StepOutcome(status="ok", text=(child.answer or "")[:_SUMMARY_CHARS])
    if child.state is State.WAITING_APPROVAL:
        said = "Not run: a step of a sub-agent must first be approved. Ask the user."
        return failed(Failure(Code.APPROVAL_REQUIRED, said, approval_id=child.approval_ids[0]))
    return failed(Failure(Code.DOWNSTREAM_ERROR, child.reason or "The sub-agent gave no answer."))
