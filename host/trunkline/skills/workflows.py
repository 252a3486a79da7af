"""A call of `skills__<name>`. A skill grants nothing: each step is a call of its caller's."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar

from trunkline.calls.approval_step import ApprovalStep
from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.children import ChildCalls
from trunkline.calls.internal_sources import InternalSource
from trunkline.calls.progress import OpenProgress, Progress, open_progress
from trunkline.catalog.catalog import Catalog
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.guard.permissions import check_permission
from trunkline.registry.schema import SourceSettings
from trunkline.skills.reports import write_report
from trunkline.skills.runner import StepRunner, check_tools, failed
from trunkline.skills.skill_set import SkillSet, Workflow
from trunkline.skills.steps import SentStep, Step, StepOutcome
from trunkline.sources.result import Result, text_block
from trunkline.sources.source import SharedState
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.han import has_han
from trunkline_common.json_values import Json, compact_json

Delegate = Callable[[AuthorizedCall, str, str], Awaitable[StepOutcome]]
"""Gives a goal to a sub-agent, named STEP/TRY. The same name leads to the same sub-agent again,
and the tries of a step repeat no write of each other's."""

_inside: ContextVar[tuple[str, ...]] = ContextVar("workflows", default=())


class WorkflowProgress(Progress):
    """What a workflow has done so far."""

    outcomes: dict[str, StepOutcome] = {}
    sent: dict[str, SentStep] = {}

    def reopen(self) -> None:
        """Before it continues: what failed is tried again, and the journal answers for the rest."""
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
        catalog: Catalog,
        store: Store,
        approval_step: ApprovalStep,
        *,
        run_call: Callable[[Call], Awaitable[Result]],
        delegate: Delegate,
    ) -> None:
        definitions = [one.definition for one in skills.workflow_definitions()]
        super().__init__(SKILLS_SOURCE, SourceSettings(), shared, definitions)
        self._skills, self._catalog, self._store = skills, catalog, store
        self._approval_step, self._run_call, self._delegate = approval_step, run_call, delegate

    async def call(self, request: AuthorizedCall) -> Result:
        call = request
        skill = self._skills.skills[call.tool.own_name]
        assert skill.workflow
        if faults := await asyncio.to_thread(lambda: skill.faults):
            raise Failure(Code.DOWNSTREAM_ERROR, f"Nothing was run: {' '.join(faults[:5])}")
        if skill.name in _inside.get():
            raise Failure(Code.DOWNSTREAM_ERROR, f"The skill {skill.name} calls itself.")
        await check_tools(self._catalog, call.actor.principal, skill.workflow.steps)
        token = _inside.set((*_inside.get(), skill.name))
        try:
            return await self._run_with_progress(call, skill.workflow)
        finally:
            _inside.reset(token)

    async def _run_with_progress(self, call: AuthorizedCall, workflow: Workflow) -> Result:
        """One that may write or wait keeps its progress, so the same call goes on from there."""
        tools = self._catalog.tools
        used = [tools[step.tool] for step in workflow.steps if step.tool in tools]
        if not (call.tool.is_write or any(map(call.policy.needs_approval, used))):
            return await self._run(call, workflow, OpenProgress(WorkflowProgress()))
        writes = [tool for tool in used if tool.is_write]
        joins = not (writes and all(tool.settings.repeatable for tool in writes))
        async with open_progress(self._store, call, WorkflowProgress, joins=joins) as opened:
            return await self._run(call, workflow, opened)

    async def _run(
        self, call: AuthorizedCall, workflow: Workflow, opened: OpenProgress[WorkflowProgress]
    ) -> Result:
        progress, trace = opened.progress, call.trace
        self._withhold_forbidden(call, workflow, progress)
        runner = self._runner(call, workflow, opened)
        if opened.joined and opened.earlier_call:
            if any(step.id not in progress.outcomes for step in workflow.steps):
                said = "An identical call has just run this skill, as it was before an edit."
                raise Failure(Code.CONFLICT, f"{said} It was not run again.")
            trace.note = f"joined to {opened.earlier_call}"
            return _result(workflow, runner, ()).not_run_again("joined", opened.earlier_call)
        done_before = {step.id for step, _ in runner.having("ok") if runner.writes(step)}
        has_work_left = len(runner.having("ok", "skipped")) < len(workflow.steps)
        if has_work_left and not progress.approval_id:
            await self._approval_step.spend(call)
            progress.approval_id = trace.approval_id
        trace.approval_id, written_before = progress.approval_id, set(progress.written)
        runner.recall_arguments(progress.written)
        progress.reopen()
        try:
            await opened.save()
            await runner.run(workflow.deadline)
        except Failure as failure:  # of the store, and some steps may have run
            statuses = {id_: outcome.status for id_, outcome in progress.outcomes.items()}
            said = f"{failure.message} The same call goes on where it stopped."
            raise Failure(failure.code, said, steps=statuses) from None
        open_ = runner.having("waiting", "unknown")
        failures = runner.having("failed", "blocked", required=True)
        wrote = progress.written or any(step.goal for step, _ in runner.having("ok", "failed"))
        opened.ending = "stopped" if open_ or (failures and wrote) else "finished"
        result = _result(workflow, runner, done_before)
        if opened.earlier_call and done_before:
            trace.note = f"went on from {opened.earlier_call}"
            if opened.was_finished and progress.written == written_before:
                trace.note = f"a replay of {opened.earlier_call}"
                return result.not_run_again("replayed", opened.earlier_call)
        return result

    def _withhold_forbidden(
        self, call: AuthorizedCall, workflow: Workflow, progress: WorkflowProgress
    ) -> None:
        """An optional step may have run before its caller lost the right to its tool."""
        for step in workflow.steps:
            tool, outcome = self._catalog.tools.get(step.tool or ""), progress.outcomes.get(step.id)
            if tool is None or outcome is None or outcome.status != "ok":
                continue
            try:
                check_permission(call.actor.principal, tool)
            except Failure as failure:  # a write that is done stays done
                done = StepOutcome(status="ok", text="(withheld)")
                progress.outcomes[step.id] = done if tool.is_write else failed(failure)

    def _runner(
        self, call: AuthorizedCall, workflow: Workflow, opened: OpenProgress[WorkflowProgress]
    ) -> StepRunner:
        tools, progress = self._catalog.tools, opened.progress

        children = ChildCalls(self._run_call, call, progress)

        def writes(step: Step) -> bool:
            return step.tool not in tools or tools[step.tool].is_write

        async def run_step(step: Step, arguments: Json) -> Result:
            return await children.run(step.id, step.tool or "", arguments, is_write=writes(step))

        defaults = {name: schema.get("default") for name, schema in workflow.inputs.items()}
        chinese = has_han(compact_json(call.arguments))
        return StepRunner(
            workflow.steps,
            defaults | call.arguments,
            progress.outcomes,
            progress.sent,
            call=run_step,
            delegate=lambda step, goal: self._delegate(call, children.key(step.id), goal),
            writes=writes,
            save=opened.save,
            began=progress.began,
            language=call.arguments.get("language") or ("zh" if chinese else "en"),
        )


def _result(workflow: Workflow, runner: StepRunner, done_before: Collection[str]) -> Result:
    steps: Json = {}
    for step in workflow.steps:
        outcome = runner.outcomes[step.id]
        steps[step.id] = {"status": outcome.status} | (
            {"error": outcome.error} if outcome.error else {}
        )
        if step.id in done_before or outcome.earlier_call:
            steps[step.id]["not_run_again"] = True
        if outcome.status == "ok" and not workflow.report:
            steps[step.id]["result"] = outcome.text if outcome.data is None else outcome.data
    stops = runner.having("waiting") or runner.having("unknown", "failed", required=True)
    for step, outcome in stops[:1]:
        error = dict(outcome.error or {})
        code, said = Code(error.pop("code")), error.pop("message")
        if code is not Code.APPROVAL_REQUIRED and "inputs" not in error:
            said = f"The step {step.id} stopped the skill: {said}"
        if done := [one.id for one, _ in runner.having("ok") if runner.writes(one)]:
            said += f" Done, and not repeated by the same call: {', '.join(done)}."
        statuses = {id_: one["status"] for id_, one in steps.items()}
        return Result.failed(Failure(code, said, **error | {"steps": statuses}))
    partial = bool(runner.having("failed", "blocked", "unknown"))
    return Result.of(
        {"report": write_report(workflow.report, runner), "partial": partial, "steps": steps}
    )
