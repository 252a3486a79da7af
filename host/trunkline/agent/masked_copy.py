"""The copy of a run that is stored when its texts must be masked. Ids and counts are kept."""

from trunkline.agent.data import RunData
from trunkline.agent.messages import CallPart, ChatContext, ChatMessage
from trunkline.agent.mode_states import (
    ChoiceQuestion,
    FileState,
    InputsQuestion,
    PlanState,
    ProposalQuestion,
    ProposedCall,
    Question,
    SkillFailure,
    SkillReport,
    SkillState,
    StartState,
)
from trunkline.agent.states import WAITING, State
from trunkline.registry.redaction import HIDDEN, Redactor
from trunkline.skills.steps import StepOutcome, compile_condition


def make_masked_copy(run: RunData, mask: Redactor) -> RunData:
    """A run that waits keeps its open work unmasked, as a request for approval does.

    Any other run cannot continue from this copy if its open work was masked: it would send `***`.
    """
    copy = run.model_copy(deep=True)
    _mask_run_texts(copy, mask)
    _mask_context(copy.context, mask)
    _mask_finished_work(copy, mask)
    if run.state not in WAITING:
        _mask_open_work(copy, mask)
    if _open_work(copy) != _open_work(run):
        copy.work_is_masked = True
    return copy


def _mask_run_texts(run: RunData, mask: Redactor) -> None:
    run.goal, run.instructions = mask.text(run.goal), mask.text(run.instructions)
    run.options.constraints = mask.value(run.options.constraints)
    run.writes.refused_tools = mask.value(run.writes.refused_tools)
    run.first_goal = mask.value(run.first_goal)
    run.exchanges = [exchange.masked(mask) for exchange in run.exchanges]
    run.wait.question = mask.value(run.wait.question)
    run.wait.choices, run.wait.sources = mask.value(run.wait.choices), mask.value(run.wait.sources)
    output = run.output
    output.answer, output.reason = mask.value(output.answer), mask.value(output.reason)
    output.message, output.display = mask.value(output.message), mask.value(output.display)
    output.problem = output.problem and output.problem.masked(mask)
    output.warnings = mask.value(output.warnings)
    output.typed_warnings = [warning.masked(mask) for warning in output.typed_warnings]
    if run.resume_point:
        run.resume_point.warnings = mask.value(run.resume_point.warnings)
    output.understood, output.sources = mask.value(output.understood), mask.value(output.sources)


def _mask_context(context: ChatContext, mask: Redactor) -> None:
    _mask_messages(context.history, mask)
    context.summary = mask.text(context.summary)
    for note in [*context.user_notes, *context.call_notes]:
        note.text = mask.text(note.text)
    context.unknown_writes = {id_: mask.text(line) for id_, line in context.unknown_writes.items()}
    context.evidence = mask.value(context.evidence)
    context.last_inputs = mask.value(context.last_inputs)


def _mask_messages(messages: list[ChatMessage], mask: Redactor) -> None:
    for message in messages:
        if _has_signed_text_to_mask(message, mask):
            message.remove_thoughts()
        for part in message.parts:
            if part.kind != "call":
                part.text = mask.text(part.text)
            elif part.answer:
                _mask_arguments(part, mask)
                part.answer.body = mask.document(part.answer.body)


def _has_signed_text_to_mask(message: ChatMessage, mask: Redactor) -> bool:
    """A provider refuses a thought that no longer fits its signature."""
    signed: list[object] = [message.native.get("provider_details")]
    for part in message.parts:
        if part.kind == "thinking" and part.native.keys() & {"signature", "provider_details"}:
            signed += [part.text, part.native.get("provider_details")]
    return mask.value(signed) != signed


def _mask_arguments(call: CallPart, mask: Redactor) -> None:
    call.arguments = mask.document(call.arguments)
    call.invalid_arguments = mask.value(call.invalid_arguments)


def _mask_finished_work(run: RunData, mask: Redactor) -> None:
    match run.mode_state:
        case PlanState() as plan:
            _mask_messages(plan.planner_messages, mask)
            for outcome in plan.outcomes.values():
                _mask_outcome(outcome, mask)
            _mask_item_texts(plan, mask)
            _mask_steps(plan, mask, finished=True)
        case SkillState(result=SkillReport() as report):
            report.text, report.sources = mask.document(report.text), mask.value(report.sources)
            report.display = mask.value(report.display)
        case SkillState(result=SkillFailure() as failure):
            failure.message = mask.text(failure.message)
            failure.not_found = mask.value(failure.not_found)
        case FileState() as file:
            file.notes = mask.value(file.notes)
        case _:
            pass


def _mask_outcome(outcome: StepOutcome, mask: Redactor) -> None:
    outcome.text, outcome.data = mask.text(outcome.text), mask.value(outcome.data)
    if outcome.error:
        outcome.error.message = mask.text(outcome.error.message)


def _mask_item_texts(plan: PlanState, mask: Redactor) -> None:
    """All that is stored about items, except the arguments that may still be sent."""
    for listed in plan.item_lists.values():
        for item in listed.items:
            item.label = mask.document(item.label)
            if item.outcome:
                _mask_outcome(item.outcome, mask)
            if listed.is_write and item.is_done:
                item.arguments = mask.value(item.arguments)
    for dropped in plan.dropped_items:
        dropped.arguments = mask.value(dropped.arguments)
    plan.replaced_item_notes = mask.value(plan.replaced_item_notes)


def _mask_open_work(run: RunData, mask: Redactor) -> None:
    for call in run.context.open_calls:
        _mask_arguments(call, mask)
    match run.mode_state:
        case PlanState() as plan:
            _mask_steps(plan, mask, finished=False)
        case SkillState() as skill:
            skill.inputs, then = mask.value(skill.inputs), skill.if_no_answer
            then.offered_inputs = mask.value(then.offered_inputs)
            then.unknown_name = mask.value(then.unknown_name)
            for call in _proposed_calls(skill):
                _mask_proposed_call(call, mask)
        case StartState() as start:
            start.reply = mask.value(start.reply)
            _mask_question(start.question, mask)
        case _:
            pass


def _mask_question(question: Question | None, mask: Redactor) -> None:
    match question:
        case InputsQuestion():
            question.inputs = mask.value(question.inputs)
            question.options = mask.value(question.options)
            question.not_applied = mask.value(question.not_applied)
        case ChoiceQuestion():
            question.shown_inputs = mask.value(question.shown_inputs)
        case ProposalQuestion():
            question.inputs = mask.value(question.inputs)
            _mask_proposed_call(question.call, mask)
        case None:
            pass


def _proposed_calls(skill: SkillState) -> list[ProposedCall]:
    proposed = skill.result.proposal if isinstance(skill.result, SkillReport) else None
    return [call for call in (proposed, skill.accepted) if call]


def _mask_proposed_call(call: ProposedCall, mask: Redactor) -> None:
    call.arguments, call.question = mask.value(call.arguments), mask.text(call.question)


def _mask_steps(plan: PlanState, mask: Redactor, *, finished: bool) -> None:
    """Mask either the steps that are finished, or the others."""
    for index, step in enumerate(plan.steps):
        if _is_finished(plan, step.id) == finished:
            masked = {"arguments": mask.value(step.arguments), "goal": mask.value(step.goal)}
            masked["each"] = _mask_expression(step.each, mask)
            masked["when"] = _mask_expression(step.when, mask)
            plan.steps[index] = step.model_copy(update=masked)
    for id_, sent in plan.sent.items():
        if _is_finished(plan, id_) == finished:
            sent.arguments = mask.value(sent.arguments)
    for id_, listed in plan.item_lists.items():
        if _is_finished(plan, id_) == finished:
            for item in listed.items:
                item.arguments = mask.value(item.arguments)


def _mask_expression(source: object, mask: Redactor) -> object:
    """It must still compile, which it does not if a number in it was masked."""
    masked = mask.value(source)
    if isinstance(masked, str) and masked != source:
        try:
            compile_condition(masked)
        except ValueError:
            return f"'{HIDDEN}'"
    return masked


def _open_work(run: RunData) -> list[object]:
    """All that may still be sent to a tool."""
    work: list[object] = [call.arguments for call in run.context.open_calls]
    if run.state is State.INIT:
        work.append(run.goal)
    match run.mode_state:
        case PlanState() as plan:
            work += [step for step in plan.steps if not _is_finished(plan, step.id)]
            for id_, listed in plan.item_lists.items():
                if not _is_finished(plan, id_):
                    work += [item.arguments for item in listed.not_done]
        case SkillState() as skill:
            work += [skill.inputs, *_proposed_calls(skill)]
        case StartState() as start:
            work.append(start)
        case _:
            pass
    return work


def _is_finished(plan: PlanState, step_id: str) -> bool:
    outcome = plan.outcomes.get(step_id)
    return outcome is not None and outcome.is_final
