"""A call of `skills__<name>`. A skill grants nothing: each step is a call of its caller's."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import NotRequired

from typing_extensions import TypedDict

from trunkline.calls.approval_step import ApprovalStep
from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.children import ChildCalls
from trunkline.calls.internal_sources import InternalSource
from trunkline.calls.progress import OpenProgress, Progress, open_progress
from trunkline.catalog.catalog import with_alias_names
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.guard.expressions import EvaluationError
from trunkline.guard.failures import NOT_FOUND
from trunkline.guard.permissions import check_name, check_permission
from trunkline.registry.source_settings import SourceSettings
from trunkline.skills.reports import DISPLAY, write_report, write_text
from trunkline.skills.runner import StepRunner, check_tools, may_write
from trunkline.skills.skill_set import SkillSet
from trunkline.skills.steps import (
    SentStep,
    Step,
    StepOutcome,
    StepStatus,
    compile_condition,
    evaluate_templates,
)
from trunkline.skills.workflow import Proposal, Workflow
from trunkline.sources.result import Result, text_block
from trunkline.sources.source import SharedState
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.han import has_han
from trunkline_common.json_values import Json, compact_json

_running_skills: ContextVar[tuple[str, ...]] = ContextVar("workflows", default=())


@dataclass(frozen=True)
class GoalStep:
    """One try of a step that a sub-agent does."""

    goal: str
    name: str
    """The same name leads to the same sub-agent again."""
    key_prefix: str
    """The same for every try of the step, so that none repeats a write of another."""


RunGoalStep = Callable[[AuthorizedCall, GoalStep], Awaitable[StepOutcome]]
"""It takes the call of the workflow. The agent provides it, and is a layer above this one."""


class _StepResult(TypedDict):
    """An entry of `steps` in a workflow's result."""

    status: StepStatus
    error: NotRequired[Json]
    not_run_again: NotRequired[bool]
    result: NotRequired[object]


class WorkflowProgress(Progress):
    """What a workflow has done so far."""

    outcomes: dict[str, StepOutcome] = {}
    sent: dict[str, SentStep] = {}

    def reopen(self) -> None:
        """Before it continues: what failed is tried again, and the journal replays the rest."""
        self.written |= {id_ for id_, sent in self.sent.items() if sent.may_have_left}
        for id_, outcome in list(self.outcomes.items()):
            if outcome.status in ("unknown", "failed"):
                del self.outcomes[id_]
            if outcome.status == "failed":
                self.note_failed(id_)


async def load_skill(skills: SkillSet, call: AuthorizedCall) -> Result:
    """The built-in tool of this name."""
    skill = skills.named(call.actor.principal, call.arguments["name"])
    file = call.arguments.get("file")
    text = await asyncio.to_thread(skill.read, file) if file else skill.instructions
    return Result({"content": [text_block(text)]})


class WorkflowSource(InternalSource):
    """The source of the tools `skills__<name>`. It runs a workflow's steps as child calls."""

    def __init__(
        self,
        skills: SkillSet,
        shared: SharedState,
        catalogs: Catalogs,
        store: Store,
        approval_step: ApprovalStep,
        *,
        run_call: Callable[[Call], Awaitable[Result]],
        run_goal_step: RunGoalStep,
    ) -> None:
        definitions = [one.definition for one in skills.workflow_definitions()]
        super().__init__(SKILLS_SOURCE, SourceSettings(), shared, definitions)
        self._skills, self._catalogs, self._store = skills, catalogs, store
        self._approval_step = approval_step
        self._run_call, self._run_goal_step = run_call, run_goal_step

    async def call(self, request: AuthorizedCall) -> Result:
        call = request
        skill = self._skills.skills[call.tool.own_name]
        assert skill.workflow
        if problems := await asyncio.to_thread(lambda: skill.problems):
            raise Failure(Code.DOWNSTREAM_ERROR, f"Nothing was run: {' '.join(problems[:5])}")
        if skill.name in _running_skills.get():
            raise Failure(Code.DOWNSTREAM_ERROR, f"The skill {skill.name} calls itself.")
        await check_tools(
            await self._catalogs.of(call.actor.person), call.actor, skill.workflow.steps
        )
        token = _running_skills.set((*_running_skills.get(), skill.name))
        try:
            return await self._run_with_progress(call, skill.workflow)
        finally:
            _running_skills.reset(token)

    async def _run_with_progress(self, call: AuthorizedCall, workflow: Workflow) -> Result:
        """One that may write or wait keeps its progress, so that the same call can continue it."""
        tools = self._catalogs.known(call.actor.person).tools
        used = [tools[step.tool] for step in workflow.steps if step.tool and step.tool in tools]
        if not (call.tool.is_write or any(map(call.policy.needs_approval, used))):
            return await self._run(call, workflow, OpenProgress(WorkflowProgress()))
        writes = [tool for tool in used if tool.is_write]
        may_be_retry = not (writes and all(tool.settings.repeatable for tool in writes))
        async with open_progress(
            self._store, call, WorkflowProgress, may_be_retry=may_be_retry
        ) as opened:
            return await self._run(call, workflow, opened)

    async def _run(
        self, call: AuthorizedCall, workflow: Workflow, opened: OpenProgress[WorkflowProgress]
    ) -> Result:
        progress, trace = opened.progress, call.trace
        self._withhold_forbidden(call, workflow, progress)
        runner = self._make_runner(call, workflow, opened)
        if opened.joined and opened.earlier_call:
            if any(step.id not in progress.outcomes for step in workflow.steps):
                message = "An identical call has just run an older version of this skill."
                raise Failure(Code.CONFLICT, f"{message} It was not run again.")
            trace.relate("joined", opened.earlier_call)
            return _make_result(workflow, runner, ()).not_run_again("joined", opened.earlier_call)
        done_before = {step.id for step, _ in runner.with_status("ok") if runner.is_write(step)}
        has_work_left = len(runner.with_status("ok", "skipped")) < len(workflow.steps)
        if has_work_left and not progress.approval_id:
            await self._approval_step.obtain_and_spend(call)
            progress.approval_id, progress.approved_by = trace.approval_id, trace.approved_by
        trace.approval_id, trace.approved_by = progress.approval_id, progress.approved_by
        written_before = set(progress.written)
        runner.restore_sent_arguments(progress.written)
        progress.reopen()
        try:
            await opened.save()
            await runner.run(workflow.deadline)
        except Failure as failure:  # of the store, and some steps may have run
            statuses = {id_: outcome.status for id_, outcome in progress.outcomes.items()}
            message = f"{failure.message} The same call continues where it stopped."
            raise Failure(failure.code, message, steps=statuses) from None
        unfinished = runner.with_status("waiting", "unknown")
        failures = runner.with_status("failed", "blocked", required=True)
        ran_sub_agent = any(step.goal for step, _ in runner.with_status("ok", "failed"))
        wrote = bool(progress.written) or ran_sub_agent
        opened.ending = "stopped" if unfinished or (failures and wrote) else "finished"
        result = _make_result(workflow, runner, done_before)
        if opened.earlier_call and done_before:
            trace.relate("continued", opened.earlier_call)
            if opened.was_finished and progress.written == written_before:
                trace.relate("replayed", opened.earlier_call)
                return result.not_run_again("replayed", opened.earlier_call)
        return result

    def _withhold_forbidden(
        self, call: AuthorizedCall, workflow: Workflow, progress: WorkflowProgress
    ) -> None:
        """An optional step may have run before its caller lost the right to its tool."""
        if not progress.outcomes:  # a first run need not go through every tool's names
            return
        catalog = self._catalogs.known(call.actor.person)
        tools = with_alias_names(catalog.tools)
        for step in workflow.steps:
            tool, outcome = tools.get(step.tool or ""), progress.outcomes.get(step.id)
            if step.tool is None or outcome is None or outcome.status != "ok":
                continue
            try:
                if tool:
                    check_permission(call.actor, tool)
                elif step.tool not in catalog.builtins:
                    check_name(call.actor, step.tool)
            except Failure as failure:  # a write that is done stays done
                done = StepOutcome(status="ok", text="(withheld)")
                progress.outcomes[step.id] = (
                    done if tool is None or tool.is_write else StepOutcome.of_failure(failure)
                )

    def _make_runner(
        self, call: AuthorizedCall, workflow: Workflow, opened: OpenProgress[WorkflowProgress]
    ) -> StepRunner:
        progress, is_write = (
            opened.progress,
            partial(may_write, self._catalogs.known(call.actor.person).tools),
        )
        children = ChildCalls(self._run_call, call, progress)

        async def run_step(step: Step, arguments: Json) -> Result:
            return await children.run(step.id, step.tool or "", arguments, is_write=is_write(step))

        async def delegate(step: Step, goal: str) -> StepOutcome:
            key_prefix = f"{progress.nonce}/{step.id}"
            return await self._run_goal_step(
                call, GoalStep(goal, children.key(step.id), key_prefix)
            )

        defaults = {name: schema.get("default") for name, schema in workflow.inputs.items()}
        default_language = "zh" if has_han(compact_json(call.arguments)) else "en"
        return StepRunner(
            workflow.steps,
            defaults | call.arguments,
            progress.outcomes,
            progress.sent,
            call=run_step,
            delegate=delegate,
            is_write=is_write,
            save=opened.save,
            began=progress.began,
            language=call.arguments.get("language") or default_language,
        )


def _make_result(workflow: Workflow, runner: StepRunner, done_before: Collection[str]) -> Result:
    stopped = runner.with_status("waiting") or runner.with_status(
        "unknown", "failed", required=True
    )
    if stopped:
        return Result.failed(_make_failure(runner, *stopped[0]))
    steps: dict[str, _StepResult] = {}
    for step in workflow.steps:
        outcome = runner.outcomes[step.id]
        steps[step.id] = shown = _StepResult(status=outcome.status)
        if outcome.error:
            shown["error"] = outcome.error.as_failure().as_dict()
        if step.id in done_before or outcome.earlier_call:
            shown["not_run_again"] = True
        if outcome.status == "ok" and not workflow.report:
            shown["result"] = outcome.text if outcome.data is None else outcome.data
    is_partial = bool(runner.with_status("failed", "blocked", "unknown"))
    report = write_report(workflow.report, runner)
    data: Json = {"report": report.text, "partial": is_partial, "steps": steps}
    if report.sources:
        data["sources"] = report.sources
    if not report.has_answer:
        data["no_answer"] = True
    if workflow.proposal and (proposed := _propose(workflow.proposal, report.variables)):
        data["proposal"] = proposed
    result = Result.of(data)
    return Result(result.raw | {"_meta": {DISPLAY: report.display}}) if report.display else result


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
    if done := [one.id for one, _ in runner.with_status("ok") if runner.is_write(one)]:
        message += f" Done, and not repeated by the same call: {', '.join(done)}."
    # The message of a request for approval, or of a failed check, is complete as it is.
    if error.code is not Code.APPROVAL_REQUIRED and not error.details.is_failed_check:
        if error.code in (Code.NO_DATA, Code.INVALID_ARGUMENT):
            details[NOT_FOUND] = message
        message = f"The step {step.id} stopped the skill: {message}"
    details["steps"] = {one.id: runner.outcomes[one.id].status for one in runner.steps}
    failure = Failure(error.code, message)
    failure.details = details
    return failure
