"""Making the calls of one step that has `each`: reads concurrently, and writes in order."""

import asyncio
from collections.abc import Awaitable, Callable

from trunkline.calls.children import is_known_not_written, may_have_written
from trunkline.skills.items import Item, ItemList
from trunkline.skills.steps import MAX_CONCURRENT_CALLS, Step, StepOutcome
from trunkline.sources.result import Result

CallItem = Callable[[Step, Item], Awaitable[Result]]


async def read_items(
    step: Step, listed: ItemList, call: CallItem, slots: asyncio.Semaphore
) -> StepOutcome:
    """No item starts after one that waits for approval, or that fails in a required step."""
    remaining = iter(listed.not_done)
    stopping: list[Item] = []

    async def work() -> None:
        for item in remaining:
            async with slots:
                if stopping:
                    return
                item.outcome = StepOutcome.of_result(await call(step, item))
            if item.is_waiting or not (item.is_done or step.optional):
                stopping.append(item)

    async with asyncio.TaskGroup() as group:
        for _ in range(MAX_CONCURRENT_CALLS):
            group.create_task(work())
    if stopping:  # an approval is of no use to a step that has failed
        first = min(stopping, key=lambda item: (item.is_waiting, item.index))
        return listed.stopped_at(step.id, first)
    return listed.finished(step.id)


async def write_items(
    step: Step, listed: ItemList, call: CallItem, save: Callable[[], Awaitable[None]]
) -> StepOutcome:
    """It saves once, before the first item. After a kill, the journal replays the done items."""
    for item in listed.not_done:
        item.outcome = None
    max_sent = listed.max_sent
    listed.max_sent = len(listed.items)  # what is stored must hold wherever a kill comes
    try:
        await save()
        for place, item in enumerate(listed.items):
            if item.is_done:
                continue
            max_sent_before, max_sent = max_sent, max(max_sent, place + 1)
            result = await call(step, item)
            item.outcome = StepOutcome.of_result(result)
            if not item.is_done:
                max_sent = _max_sent_after_failure(result, place, max_sent_before)
                break
    finally:
        listed.max_sent = max_sent
    if not_done := listed.not_done:
        return listed.stopped_at(step.id, not_done[0])
    return listed.finished(step.id)


def _max_sent_after_failure(result: Result, place: int, max_sent_before: int) -> int:
    """No try got past this item if the journal has its failure, or has nothing about it."""
    if may_have_written(result):
        return place + 1
    if is_known_not_written(result):
        return place
    return max_sent_before  # a refusal of this try does not show that an earlier one was not sent


def end_at_timeout(step: Step, listed: ItemList) -> StepOutcome:
    """The outcome of a step whose time ran out while its items were being called."""
    if not (not_done := listed.not_done):
        return listed.finished(step.id)
    if step.optional and not listed.is_write:
        for item in not_done:
            item.outcome = item.outcome or StepOutcome.of_timeout(may_have_written=False)
        waiting = next((item for item in not_done if item.is_waiting), None)
        return listed.stopped_at(step.id, waiting) if waiting else listed.finished(step.id)
    first, was_begun = not_done[0], listed.max_sent > len(listed.done)
    first.outcome = first.outcome or StepOutcome.of_timeout(may_have_written=was_begun)
    return listed.stopped_at(step.id, first)
