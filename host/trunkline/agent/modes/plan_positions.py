"""The positions of a plan's identical writes. Each position has one key, so it runs once.

Identical writes of one plan are separate. A step of a later plan may be an earlier one again.
"""

from collections.abc import Collection, Sequence

from trunkline.agent.mode_states import PlanState, PositionOwner
from trunkline.skills.steps import Step

_NO_STEP = ""


def find_position(state: PlanState, signature: str, owner: PositionOwner) -> int | None:
    owners = state.position_owners.get(signature, [])
    return owners.index(owner) if owner in owners else None


def claim_positions(
    state: PlanState, signature: str, step_id: str, positions_in_step: Sequence[int]
) -> list[int]:
    """For identical writes of one step: the positions of steps that it replaces, or new ones.

    A position whose write is done is taken only when no other is left. So it makes no difference
    whether a later plan lists all the items of a partly done step, or only the rest.
    """
    owners = state.position_owners.setdefault(signature, [])
    planned, finished = {step.id for step in state.steps}, state.may_repeat.get(step_id, [])
    written = state.done_item_positions.get(signature, set())
    dropped = [at for at, owner in enumerate(owners) if owner.step_id not in planned]
    repeated = [at for at, owner in enumerate(owners) if owner.step_id in finished]
    needed = len(positions_in_step)
    not_done = [at for at in dropped if at not in written][:needed]
    done = [*(at for at in dropped if at in written), *repeated][: needed - len(not_done)]
    positions = [*done, *not_done]
    while len(positions) < needed:
        positions.append(len(owners))
        owners.append(PositionOwner(_NO_STEP, 0))
    for position, position_in_step in zip(positions, positions_in_step, strict=True):
        owners[position] = PositionOwner(step_id, position_in_step)
    return positions


def note_new_plan(
    state: PlanState, finished: Sequence[str], submitted: Sequence[Step], continued: Collection[str]
) -> None:
    """A new step may be a finished one under another id, unless the planner kept both.

    `continued` has the steps that keep their items. Any other list is evaluated again.
    """
    by_id = {step.id: step for step in submitted}
    unfinished = [step for step in state.steps if step.id not in finished]
    for old in unfinished:
        is_kept = old.id in by_id and is_same_work(old, by_id[old.id])
        if not is_kept or (old.each is not None and old.id not in continued):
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
    if one.each != other.each or (one.each is not None and one.when != other.when):
        return False
    return (one.tool, one.arguments, one.goal) == (other.tool, other.arguments, other.goal)


def _release_positions(state: PlanState, step_id: str) -> None:
    """The id may now name other work, which must not inherit them."""
    for owners in state.position_owners.values():
        for index, owner in enumerate(owners):
            if owner.step_id == step_id:
                owners[index] = owner._replace(step_id=_NO_STEP)
