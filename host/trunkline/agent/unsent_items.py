"""The writes that a plan's steps with `each` never sent. The audit log has no row for them."""

from collections.abc import Collection, Iterator, Sequence

from trunkline.agent.mode_states import PlanState, UnsentItem
from trunkline.skills.items import Item, ItemList
from trunkline.skills.steps import Step

_MAX_UNSENT_LISTED = 10


def describe_unsent_items(
    state: PlanState, called: Collection[tuple[str | None, str]]
) -> Iterator[tuple[UnsentItem, str]]:
    """The first ones of each step, with a reason. `called` has each call's id and tool."""
    by_step: dict[str, list[UnsentItem]] = {}
    for item in state.dropped_items:
        by_step.setdefault(item.step_id, []).append(item)
    for step in state.steps:
        if (listed := state.item_lists.get(step.id)) and listed.is_write:
            by_step.setdefault(step.id, []).extend(_never_called(state, step, listed, called))
    for step_id, items in by_step.items():
        for number, item in enumerate(items[:_MAX_UNSENT_LISTED], 1):
            reason = f"The step {step_id} stopped first, so it was not sent."
            if number == _MAX_UNSENT_LISTED and (more := len(items) - number):
                reason += f" Nor were {more:,} more items, which are not listed here."
            yield item, reason


def _never_called(
    state: PlanState, step: Step, listed: ItemList, called: Collection[tuple[str | None, str]]
) -> list[UnsentItem]:
    """After a kill, only the audit log knows how far the step got."""
    not_reached = {item.index for item in listed.not_reached}  # an earlier plan may have their ids
    items = [
        item
        for item in listed.not_done
        if item.index in not_reached or (item.call_id(step.id), step.tool) not in called
    ]
    return list_unsent(state, step, items)


def list_unsent(state: PlanState, step: Step, items: Sequence[Item]) -> list[UnsentItem]:
    """Without those that an earlier plan has written, or that a later plan has taken over."""
    positions = {
        owner.position_in_step: (signature, position)
        for signature, owners in state.position_owners.items()
        for position, owner in enumerate(owners)
        if owner.step_id == step.id
    }
    unsent: list[UnsentItem] = []
    for item in items:
        if item.index not in positions:
            continue
        signature, position = positions[item.index]
        if position not in state.done_item_positions.get(signature, ()):
            unsent.append(
                UnsentItem(
                    step_id=step.id,
                    tool=step.tool or "",
                    arguments=item.arguments,
                    signature=signature,
                    position=position,
                )
            )
    return unsent
