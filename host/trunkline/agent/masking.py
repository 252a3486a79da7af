"""A run as it is stored under `mask_results`: every text in it is masked, and no id or count."""

from collections.abc import Iterable

from trunkline.agent.data import Message, RunData
from trunkline.agent.states import State
from trunkline.registry.redaction import Redactor

_TEXTS = ("goal", "constraints", "instructions", "refused", "last_result", "question", "answer")
_CONTEXT_TEXTS = ("summary", "said", "ledger", "evidence", "subjects")
_WAITING = (State.WAITING_APPROVAL, State.WAITING_INPUT)


def masked(run: RunData, mask: Redactor) -> RunData:
    """A run that waits keeps the work that it waits with, as a request for approval does.

    Any other run cannot go on from this copy if its open work was masked: that would send `***`.
    """
    copy = run.model_copy(deep=True)
    context = copy.context
    for name in (*_TEXTS, "reason", "warnings"):
        setattr(copy, name, mask.value(getattr(copy, name)))
    for name in _CONTEXT_TEXTS:
        setattr(context, name, mask.value(getattr(context, name)))
    context.unknown = {id_: mask.text(line) for id_, line in context.unknown.items()}
    _mask_messages([*context.history, *copy.plan_talk], mask)
    for outcome in copy.outcomes.values():
        outcome.text, outcome.data = mask.text(outcome.text), mask.value(outcome.data)
    _mask_work(copy, mask, open_too=run.state not in _WAITING)
    copy.work_is_masked |= _open_work(copy) != _open_work(run)
    return copy


def _mask_messages(messages: Iterable[Message], mask: Redactor) -> None:
    for message in messages:
        # A provider refuses thinking that no longer fits its signature.
        message.parts = [
            p for p in message.parts if p.kind != "thinking" or mask.text(p.text) == p.text
        ]
        for part in message.parts:
            if part.kind != "call":
                part.text = mask.text(part.text)
            elif part.answer:
                part.text, part.garbled = mask.document(part.text), mask.value(part.garbled)
                part.answer.text = mask.document(part.answer.text)


def _mask_work(run: RunData, mask: Redactor, *, open_too: bool) -> None:
    def is_masked(step_id: str) -> bool:
        return open_too or _has_ended(run, step_id)

    run.plan = [
        step.model_copy(
            update={"arguments": mask.value(step.arguments), "goal": mask.value(step.goal)}
        )
        if is_masked(step.id)
        else step
        for step in run.plan
    ]
    for id_, sent in run.sent.items():
        if is_masked(id_):
            sent.arguments = mask.value(sent.arguments)
    if open_too:
        run.pending = mask.value(run.pending)
        for message in run.context.history[-1:]:
            for call in (call for call in message.calls if call.answer is None):
                call.text, call.garbled = mask.document(call.text), mask.value(call.garbled)


def _open_work(run: RunData) -> object:
    calls = [c.text for m in run.context.history[-1:] for c in m.calls if c.answer is None]
    steps = [step for step in run.plan if not _has_ended(run, step.id)]
    return calls, steps, run.pending, run.goal if run.state is State.INIT else None


def _has_ended(run: RunData, step_id: str) -> bool:
    outcome = run.outcomes.get(step_id)
    return outcome is not None and outcome.status in ("ok", "skipped", "unknown")
