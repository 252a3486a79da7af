"""The outcomes of a plan's steps, as text for a model. The steps share a part of its window."""

from trunkline.agent.messages import REPLAY_NOTICE
from trunkline.agent.mode_states import PlanState
from trunkline.agent.model_requests import text_tokens, truncate_to_tokens
from trunkline.skills.items import ItemList
from trunkline.skills.steps import Step, StepOutcome
from trunkline.sources.result import text_block
from trunkline.sources.structured_data import find_missing_data
from trunkline.store.rows import storable

_MIN_TOKENS_PER_RESULT = 12
_MIN_TOKENS_FOR_ERROR = 100


def describe_outcomes(state: PlanState, tokens: int) -> str:
    room = tokens // max(len(state.replaced_item_notes) + len(state.steps), 1)
    lines = [_cut(note, room) for note in state.replaced_item_notes]
    for step in state.steps:
        outcome = state.outcomes[step.id]
        if listed := state.item_lists.get(step.id):
            text = _describe_item_step(step, outcome, listed, room)
        else:
            text = _cut(_whole_text(outcome), room)
            if outcome.earlier_call:
                text = REPLAY_NOTICE + text
        status = outcome.error.code if outcome.error and not outcome.has_result else outcome.status
        lines.append(f"{step.id} ({step.tool or 'sub-agent'}): {status}: {text}")
    return "\n".join(lines)


def describe_replaced_step(step: Step, listed: ItemList, tokens: int) -> str:
    """The writes that a step made before a later plan replaced it."""
    counts = f"{len(listed.done):,} of its {len(listed.items):,} items were done"
    heading = f"{step.id} ({step.tool}), of an earlier plan: {counts}."
    return "\n".join([heading, *_describe_done_items(listed, tokens)])


def _describe_item_step(step: Step, outcome: StepOutcome, listed: ItemList, room: int) -> str:
    heading = f"Items: {len(listed.items):,}."
    if outcome.error:
        heading = _cut(outcome.error.message, max(room // 2, _MIN_TOKENS_FOR_ERROR))
    if listed.is_write and listed.done and not outcome.has_result:
        heading += f"\nThese items of {step.id} are done, and stay done ({len(listed.done):,}):"
    return "\n".join([heading, *_describe_done_items(listed, room - text_tokens(heading))])


def _describe_done_items(listed: ItemList, room: int) -> list[str]:
    """Short results are whole, and the long ones share what is left."""
    starts: list[str] = []
    texts: list[str] = []
    for item in listed.done:
        assert item.outcome
        mark = " (not run again)" if item.outcome.earlier_call else ""
        start, text = f"  [{item.index}] {item.label}{mark}: ", _whole_text(item.outcome)
        needed = text_tokens(start) + min(text_tokens(text), _MIN_TOKENS_PER_RESULT)
        if needed > room:
            break
        room -= needed
        starts.append(start)
        texts.append(text)
    by_length = sorted(range(len(texts)), key=lambda at: text_tokens(texts[at]))
    for served, at in enumerate(by_length):
        wanted = text_tokens(texts[at])
        reserved = min(wanted, _MIN_TOKENS_PER_RESULT)
        extra = min(wanted - reserved, room // (len(texts) - served))
        texts[at] = _cut(texts[at], reserved + extra)
        room -= extra
    lines = [start + text for start, text in zip(starts, texts, strict=True)]
    if left_out := len(listed.done) - len(lines):
        lines.append(f"  [cut: {left_out:,} more items were done, and their results are not shown]")
    return lines


def _whole_text(outcome: StepOutcome) -> str:
    if missing := find_missing_data(outcome.data, [text_block(outcome.text)]):
        return f"{outcome.text}\n{storable(missing)}"
    return outcome.text


def _cut(whole: str, tokens: int) -> str:
    text = truncate_to_tokens(whole, tokens)
    return f"{text} [cut]" if len(text) < len(whole) else text
