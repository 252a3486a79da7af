"""A call of `skills__<name>`. A skill grants nothing: each step is a call of its caller's."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from trunkline.calls.approval_step import ApprovalStep
from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.children import ChildCalls, may_have_written
from trunkline.calls.progress import OpenProgress, Progress, open_progress
from trunkline.catalog.builtin import READ_RESOURCE
from trunkline.catalog.catalog import Catalog, with_alias_names
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.guard.permissions import check_name, check_permission
from trunkline.skills.items import Item, ItemList
from trunkline.skills.runner import StepRunner, check_tools, may_write
from trunkline.skills.skill_set import SkillSet
from trunkline.skills.steps import SentStep, Step, StepOutcome
from trunkline.skills.workflow import Workflow
from trunkline.skills.workflow_results import find_done_writes, find_unfinished_writes, make_result
from trunkline.sources.result import Result
from trunkline.store.retries import Ending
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


class WorkflowProgress(Progress):
    """What a workflow has done so far."""

    outcomes: dict[str, StepOutcome] = {}
    sent: dict[str, SentStep] = {}
    item_lists: dict[str, ItemList] = {}

    @property
    def has_written(self) -> bool:
        is_sending = any(sent.may_have_left for sent in self.sent.values())
        has_sent_items = any(listed.max_sent for listed in self.item_lists.values())
        return super().has_written or is_sending or has_sent_items

    def reopen(self, runner: StepRunner) -> None:
        """Before it continues: what failed is tried again, and the journal replays the rest."""
        self.written |= {id_ for id_, sent in self.sent.items() if sent.may_have_left}
        for id_, listed in self.item_lists.items():
            if listed.max_sent > len(listed.done):
                self.written.add(listed.not_done[0].call_id(id_))
        for id_, outcome in runner.reopen("unknown", "partial").items():
            if outcome.status == "failed":
                self.note_failed(id_)

    def withhold(self, step_id: str, refusal: Failure, *, is_write: bool) -> None:
        """Remove a step's results. A write that is done stays done."""
        withheld = StepOutcome(status="ok", text="(withheld)")
        if not is_write:
            self.item_lists.pop(step_id, None)
        elif listed := self.item_lists.get(step_id):
            for item in listed.done:
                item.outcome = withheld
        if step_id in self.outcomes and self.outcomes[step_id].has_result:
            self.outcomes[step_id] = withheld if is_write else StepOutcome.of_failure(refusal)


class WorkflowRunner:
    """Runs a call of `skills__<name>`: its workflow's steps are child calls."""

    def __init__(
        self,
        catalogs: Catalogs,
        store: Store,
        approval_step: ApprovalStep,
        *,
        run_call: Callable[[Call], Awaitable[Result]],
        run_goal_step: RunGoalStep,
    ) -> None:
        self._catalogs, self._store, self._approval_step = catalogs, store, approval_step
        self._run_call, self._run_goal_step = run_call, run_goal_step

    async def run(self, skills: SkillSet, call: AuthorizedCall) -> Result:
        """`skills` are those that the call's tool was made from."""
        skill = skills.skills[call.tool.own_name]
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
        catalog = self._catalogs.known(call.actor.person)
        if not (call.tool.is_write or _may_wait(call, catalog)):
            return await self._run(call, workflow, OpenProgress(WorkflowProgress()))
        used = filter(None, (catalog.tools.get(step.tool or "") for step in workflow.steps))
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
        is_child = call.caller.parent_id is not None
        self._withhold_forbidden(call, workflow, progress)
        runner = self._make_runner(call, workflow, opened)
        if opened.joined and opened.earlier_call:
            if any(step.id not in progress.outcomes for step in workflow.steps):
                message = "An identical call has just run an older version of this skill."
                raise Failure(Code.CONFLICT, f"{message} It was not run again.")
            trace.relate("joined", opened.earlier_call)
            result = make_result(workflow, runner, (), is_child=is_child)
            return result.not_run_again("joined", opened.earlier_call)
        done_before = find_done_writes(runner)
        has_work_left = len(runner.with_status("ok", "skipped")) < len(workflow.steps)
        if has_work_left and not progress.approval_id:
            await self._approval_step.obtain_and_spend(call)
            progress.approval_id, progress.approved_by = trace.approval_id, trace.approved_by
        trace.approval_id, trace.approved_by = progress.approval_id, progress.approved_by
        written_before = set(progress.written)
        runner.restore_sent_arguments(progress.written)
        progress.reopen(runner)
        try:
            await opened.save()
            await runner.run(workflow.deadline)
        except Failure as failure:  # of the store, and some steps may have run
            statuses = {id_: outcome.status for id_, outcome in progress.outcomes.items()}
            message = f"{failure.message} The same call continues where it stopped."
            raise Failure(failure.code, message, steps=statuses) from None
        opened.ending = _ending_of(runner, progress)
        result = make_result(workflow, runner, done_before, is_child=is_child)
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
        # A first run need not go through every tool's names.
        if not (progress.outcomes or progress.item_lists):
            return
        catalog = self._catalogs.known(call.actor.person)
        tools = with_alias_names(catalog.tools)
        for step in workflow.steps:
            tool, outcome = tools.get(step.tool or ""), progress.outcomes.get(step.id)
            has_results = step.id in progress.item_lists or (outcome and outcome.has_result)
            if step.tool is None or not has_results:
                continue
            try:
                if tool:
                    check_permission(call.actor, tool)
                elif step.tool not in catalog.builtins:
                    check_name(call.actor, step.tool)
            except Failure as failure:
                listed = progress.item_lists.get(step.id)
                is_write = listed.is_write if listed else tool is None or tool.is_write
                progress.withhold(step.id, failure, is_write=is_write)

    def _make_runner(
        self, call: AuthorizedCall, workflow: Workflow, opened: OpenProgress[WorkflowProgress]
    ) -> StepRunner:
        progress = opened.progress
        is_write = partial(may_write, self._catalogs.known(call.actor.person))
        children = ChildCalls(self._run_call, call, progress)

        async def run_step(step: Step, arguments: Json) -> Result:
            return await children.run(step.id, step.tool or "", arguments, is_write=is_write(step))

        async def run_item(step: Step, item: Item) -> Result:
            id_, tool = item.call_id(step.id), step.tool or ""
            result = await children.run(id_, tool, item.arguments, is_write=is_write(step))
            # Only a stored failure needs a new key. After a kill, a refused item may be a done one.
            if result.is_stored_for_key and not may_have_written(result):
                progress.note_failed(id_)
            return result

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
            progress.item_lists,
            call=run_step,
            call_item=run_item,
            delegate=delegate,
            is_write=is_write,
            save=opened.save,
            began=progress.began,
            language=call.arguments.get("language") or default_language,
        )


def _may_wait(call: AuthorizedCall, catalog: Catalog) -> bool:
    """Whether one of its calls, at any depth, may need an approval."""
    names = catalog.workflows.tools_used_by(call.tool.name) if catalog.workflows else set[str]()
    if READ_RESOURCE in names and call.policy.approves_by_name:
        return True
    return any(map(call.policy.needs_approval, filter(None, map(catalog.tools.get, names))))


def _ending_of(runner: StepRunner, progress: WorkflowProgress) -> Ending:
    """One that failed and wrote nothing is finished: the same call, with no key, starts anew."""
    if runner.with_status("waiting") or runner.with_status("unknown", required=True):
        return "waiting"
    ran_sub_agent = any(step.goal for step, _ in runner.with_status("ok", "failed"))
    wrote = bool(progress.written) or ran_sub_agent
    has_failed = bool(runner.with_status("failed", "blocked", required=True))
    return "failed" if (wrote and has_failed) or find_unfinished_writes(runner) else "finished"
