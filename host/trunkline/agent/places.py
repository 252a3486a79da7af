"""Which write a call is, among a run's identical ones. Each place has one key, so it runs once."""

from collections.abc import Sequence

from trunkline.agent.data import RunData
from trunkline.skills.steps import Step


def place_in_message(run: RunData, signature: str, taken: Sequence[int]) -> int:
    """A model that makes a call again most likely means the one that failed."""
    failed = (place for place in run.failed_places.get(signature, []) if place not in taken)
    free = (place for place in range(len(taken) + 1) if place not in taken)
    return next(failed, next(free))


def place_in_plan(run: RunData, signature: str, step_id: str, nth: int) -> int:
    """Identical writes of a plan are separate. A step of a later plan may stand for an earlier one.

    `nth` counts the identical writes of a sub-agent's message.
    """
    owners, mine = run.place_owners.setdefault(signature, []), (step_id, nth)
    if mine not in owners:
        planned, finished = {step.id for step in run.plan}, run.may_repeat.get(step_id, [])
        dropped = [owner for owner in owners if owner[0] not in planned]
        repeated = [owner for owner in owners if owner[0] in finished]
        if earlier := next(iter(dropped + repeated), None):
            owners[owners.index(earlier)] = mine
        else:
            owners.append(mine)
    return owners.index(mine)


def note_replan(run: RunData, finished: Sequence[str], submitted: Sequence[Step]) -> None:
    """A new step may be a finished one under another id, unless the planner kept both."""
    unlisted = [id_ for id_ in finished if all(step.id != id_ for step in submitted)]
    unfinished = [step for step in run.plan if step.id not in finished]
    kept = [(step.id, work_of(step)) for step in submitted]
    reused = {step.id for step in unfinished if (step.id, work_of(step)) not in kept}
    for owners in run.place_owners.values():  # an id that now names other work owns nothing
        owners[:] = [("", nth) if id_ in reused else (id_, nth) for id_, nth in owners]
    for step in submitted:
        if step.id in finished:
            continue
        if replaced := next((old for old in unfinished if work_of(old) == work_of(step)), None):
            unfinished.remove(replaced)
            run.may_repeat[step.id] = run.may_repeat.get(replaced.id, [])
        else:
            run.may_repeat[step.id] = unlisted


def work_of(step: Step) -> object:
    return step.tool, step.arguments, step.goal
