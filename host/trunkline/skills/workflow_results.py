"""The result of a workflow's call, from the outcomes of its steps."""

from collections.abc import Collection
from typing import NotRequired

from typing_extensions import TypedDict

from trunkline.guard.expressions import EvaluationError
from trunkline.guard.failures import NOT_FOUND, WRITTEN
from trunkline.skills.reports import DISPLAY, write_report, write_text
from trunkline.skills.runner import StepRunner
from trunkline.skills.steps import (
    Step,
    StepOutcome,
    StepStatus,
    compile_condition,
    evaluate_templates,
    in_language,
)
from trunkline.skills.workflow import Proposal, Workflow
from trunkline.sources.result import UNFINISHED, Result
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

_CONTINUED = {
    "en": "This call continued an earlier one. The writes that were done then were not made again.",
    "zh": "本次调用接续了此前的调用，当时已完成的写入没有重复执行。",
}


class _ItemCounts(TypedDict):
    """How far a step with `each` got."""

    total: int
    done: int
    not_run_again: NotRequired[int]


class _StepResult(TypedDict):
    """An entry of `steps` in a workflow's result."""

    status: StepStatus
    error: NotRequired[Json]
    not_run_again: NotRequired[bool]
    items: NotRequired[_ItemCounts]
    result: NotRequired[object]


def find_done_writes(runner: StepRunner) -> set[str]:
    """The ids of the steps and items whose write is done."""
    done = {step.id for step, _ in runner.with_status("ok") if runner.is_write(step)}
    for step in runner.steps:
        if listed := runner.write_list(step):
            done.update(item.call_id(step.id) for item in listed.done)
    return done


def find_unfinished_writes(runner: StepRunner) -> list[tuple[Step, StepOutcome]]:
    """The steps, optional ones too, whose outcome is unknown or that stopped between two writes."""

    def is_unfinished(step: Step, outcome: StepOutcome) -> bool:
        if listed := runner.write_list(step):
            return bool(listed.max_sent and listed.not_done)
        is_partway = outcome.error is not None and outcome.error.details.has_written
        return is_partway and step.id in runner.sent

    failed = [pair for pair in runner.with_status("failed") if is_unfinished(*pair)]
    return [*runner.with_status("unknown"), *failed]


def make_result(
    workflow: Workflow, runner: StepRunner, done_before: Collection[str], *, is_child: bool
) -> Result:
    """`done_before` is what `find_done_writes` gave before this call ran any step.

    A workflow or code takes a result for done. So for those, an unfinished write is a failure.
    """
    stopped = (
        runner.with_status("waiting")
        or runner.with_status("unknown", "failed", required=True)
        or (find_unfinished_writes(runner) if is_child else [])
    )
    if stopped:
        return Result.failed(_make_failure(runner, *stopped[0]))
    steps = {
        step.id: _show_step(runner, step, done_before, with_result=not workflow.report)
        for step in workflow.steps
    }
    is_partial = bool(runner.with_status("partial", "failed", "blocked", "unknown"))
    report = write_report(workflow.report, runner)
    data: Json = {"report": report.text, "partial": is_partial, "steps": steps}
    if report.sources:
        data["sources"] = report.sources
    if not report.has_answer:
        data["no_answer"] = True
    if workflow.proposal and (proposed := _propose(workflow.proposal, report.variables)):
        data["proposal"] = proposed
    meta: Json = {DISPLAY: report.display} if report.display else {}
    if find_unfinished_writes(runner):
        meta[UNFINISHED] = True
        if done_before:  # a job that runs each day must not seem to have written each day
            data["report"] += f"\n\n{in_language(_CONTINUED, runner.language)}"
    result = Result.of(data)
    return Result(result.raw | {"_meta": meta}) if meta else result


def _show_step(
    runner: StepRunner, step: Step, done_before: Collection[str], *, with_result: bool
) -> _StepResult:
    outcome, listed = runner.outcomes[step.id], runner.item_lists.get(step.id)
    shown = _StepResult(status=outcome.status)
    if outcome.error:
        shown["error"] = outcome.error.as_failure().as_dict()
    if listed is None:
        result = outcome.text if outcome.data is None else outcome.data
        if step.id in done_before or outcome.earlier_call:
            shown["not_run_again"] = True
    else:
        result = {"results": listed.results()}
        shown["items"] = counts = _ItemCounts(total=len(listed.items), done=len(listed.done))
        if earlier := [
            item
            for item in listed.done
            if item.call_id(step.id) in done_before or (item.outcome and item.outcome.earlier_call)
        ]:
            counts["not_run_again"] = len(earlier)
            if len(earlier) == len(listed.items):
                shown["not_run_again"] = True
    if outcome.has_result and with_result:
        shown["result"] = result
    return shown


def _propose(proposal: Proposal, variables: Json) -> Json | None:
    """None if its condition is false, or it needs a step that gave no result."""
    try:
        if proposal.when and compile_condition(proposal.when).value(variables) is not True:
            return None
        arguments = evaluate_templates(proposal.arguments, variables)
        return {
            "tool": proposal.tool,
            "arguments": {name: value for name, value in arguments.items() if value is not None},
            "question": write_text(proposal.question, variables, variables["language"]),
        }
    except EvaluationError:
        return None


def _make_failure(runner: StepRunner, step: Step, outcome: StepOutcome) -> Failure:
    """The failure of the workflow, from that of the step which stopped it."""
    error = outcome.error
    assert error
    message, details = error.message, error.as_failure().details
    if done := _name_done_writes(runner):
        message = message if message.endswith((".", "。")) else f"{message}."
        message += f" Done, and not repeated by the same call: {', '.join(done)}."
    # The message of a request for approval, or of a failed check, is complete as it is.
    if error.code is not Code.APPROVAL_REQUIRED and not error.details.is_failed_check:
        if error.code in (Code.NO_DATA, Code.INVALID_ARGUMENT):
            details[NOT_FOUND] = message
        message = f"The step {step.id} stopped the skill: {message}"
    details["steps"] = {one.id: runner.outcomes[one.id].status for one in runner.steps}
    details.pop(WRITTEN, None)
    if done or error.details.has_written or find_unfinished_writes(runner):
        details[WRITTEN] = _count_done_writes(runner)
    failure = Failure(error.code, message)
    failure.details = details
    return failure


def _count_done_writes(runner: StepRunner) -> int:
    with_items = {step.id for step in runner.steps if step.each is not None}
    return len(find_done_writes(runner) - with_items)


def _name_done_writes(runner: StepRunner) -> list[str]:
    names: list[str] = []
    for step in runner.steps:
        if listed := runner.write_list(step):
            if done := len(listed.done):
                names.append(f"{step.id} ({done:,} of {len(listed.items):,} items)")
        elif runner.outcomes[step.id].status == "ok" and runner.is_write(step):
            names.append(step.id)
    return names
