"""What becomes of the items of a plan's write steps when a later plan replaces the steps."""

from collections.abc import Collection, Mapping, Sequence

from trunkline.agent.mode_states import PlanState
from trunkline.agent.modes.plan_positions import claim_positions, is_same_work
from trunkline.agent.modes.plan_results import describe_replaced_step
from trunkline.agent.unsent_items import list_unsent
from trunkline.skills.items import Item
from trunkline.skills.steps import Step


def find_continued(
    state: PlanState, finished: Collection[str], submitted: Sequence[Step]
) -> set[str]:
    """The steps that a new plan has unchanged, and whose list would therefore be the same."""
    new = {step.id: step for step in submitted}
    return {
        old.id
        for old in state.steps
        if old.id in state.item_lists and old.id in new and is_same_work(old, new[old.id])
        if old.dependencies <= set(finished)
    }


def drop_replaced_lists(state: PlanState, kept: Collection[str], tokens: int) -> None:
    """What was done is noted for the models, and what was not for the user.

    Call it while the replaced steps still own their positions.
    """
    for step in state.steps:
        if step.id in kept or (listed := state.item_lists.pop(step.id, None)) is None:
            continue
        if listed.is_write:
            if listed.done:
                state.replaced_item_notes.append(describe_replaced_step(step, listed, tokens))
            state.dropped_items += list_unsent(state, step, listed.not_reached)


def claim_for_items(state: PlanState, step: Step, by_signature: Mapping[str, list[Item]]) -> None:
    """A dropped item that this step has too is now this step's."""
    claimed: set[tuple[str, int]] = set()
    for signature, items in by_signature.items():
        positions = claim_positions(state, signature, step.id, [item.index for item in items])
        claimed.update((signature, position) for position in positions)
    forget_positions(state, claimed)


def forget_positions(state: PlanState, taken: Collection[tuple[str, int]]) -> None:
    """A new step has taken these signatures and positions, so their items are not dropped."""
    state.dropped_items = [
        one for one in state.dropped_items if (one.signature, one.position) not in taken
    ]
