"""The positions of a plan's identical writes. Each position has one key, so it runs once.

Identical writes of one plan are separate. A step of a later plan may be an earlier one again.
"""

from collections.abc import Sequence

from trunkline.agent.mode_states import PlanState, PositionOwner
from trunkline.skills.steps import Step

_NO_STEP = ""


def claim_position(state: PlanState, signature: str, step_id: str, position_in_step: int) -> int:
    """The step's own position, or that of a step which it replaces, or else a new one."""
    owners = state.position_owners.setdefault(signature, [])
    claimant = PositionOwner(step_id, position_in_step)
    if claimant not in owners:
        planned, finished = {step.id for step in state.steps}, state.may_repeat.get(step_id, [])
        dropped = [owner for owner in owners if owner.step_id not in planned]
        repeated = [owner for owner in owners if owner.step_id in finished]
        if replaceable := dropped + repeated:
            owners[owners.index(replaceable[0])] = claimant
        else:
            owners.append(claimant)
    return owners.index(claimant)


def note_new_plan(state: PlanState, finished: Sequence[str], submitted: Sequence[Step]) -> None:
    """A new step may be a finished one under another id, unless the planner kept both."""
    by_id = {step.id: step for step in submitted}
    unfinished = [step for step in state.steps if step.id not in finished]
    for old in unfinished:
        if old.id not in by_id or not is_same_work(old, by_id[old.id]):
            _release_positions(state, old.id)
    left_out = [id_ for id_ in finished if id_ not in by_id]
    for step in submitted:
        if step.id in finished:
            continue
        if replaced := next((old for old in unfinished if is_same_work(old, step)), None):
            unfinished.remove(replaced)
            state.may_repeat[step.id] = state.may_repeat.get(replaced.id, [])
        else:
            state.may_repeat[step.id] = left_out


def is_same_work(one: Step, other: Step) -> bool:
    return (one.tool, one.arguments, one.goal) == (other.tool, other.arguments, other.goal)


def _release_positions(state: PlanState, step_id: str) -> None:
    """The id may now name other work, which must not inherit them."""
    for owners in state.position_owners.values():
        for index, owner in enumerate(owners):
            if owner.step_id == step_id:
                owners[index] = owner._replace(step_id=_NO_STEP)
