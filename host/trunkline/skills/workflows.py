"""A call of `skills__<name>`. A skill grants nothing: each step is a call of its caller's."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import replace
from datetime import timedelta

from trunkline.calls.call import Call, Caller, Cleared
from trunkline.calls.path import CallPath
from trunkline.calls.result import Result, text_block
from trunkline.catalog.table import Catalog
from trunkline.guard.permissions import permit
from trunkline.skills.progress import OpenProgress, Progress, open_progress
from trunkline.skills.reports import write_report
from trunkline.skills.runner import Runner, check_tools, failed, may_have_written
from trunkline.skills.shelf import Shelf, Workflow
from trunkline.skills.steps import Outcome, Step
from trunkline.store.rows import now
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json

Delegate = Callable[[Caller, str, str], Awaitable[Outcome]]
"""Gives a goal to a sub-agent, named STEP/TRY. The same name leads to the same sub-agent again,
and the tries of a step repeat no write of each other's."""

_inside: ContextVar[tuple[str, ...]] = ContextVar("workflows", default=())


class Workflows:
    def __init__(
        self, shelf: Shelf, catalog: Catalog, path: CallPath, store: Store, delegate: Delegate
    ) -> None:
        self._shelf, self._catalog, self._path = shelf, catalog, path
        self._store, self._delegate = store, delegate

    async def load_skill(self, call: Cleared) -> Result:
        skill = self._shelf.named(call.caller.principal, call.arguments["name"])
        file = call.arguments.get("file")
        text = await asyncio.to_thread(skill.read, file) if file else skill.instructions
        return Result({"content": [text_block(text)]})

    async def run(self, call: Cleared) -> Result:
        skill = self._shelf.skills[call.tool.own_name]
        assert skill.workflow
        if faults := await asyncio.to_thread(lambda: skill.faults):
            raise Failure(Code.DOWNSTREAM_ERROR, f"Nothing was run: {' '.join(faults[:5])}")
        if skill.name in _inside.get():
            raise Failure(Code.DOWNSTREAM_ERROR, f"The skill {skill.name} calls itself.")
        await check_tools(self._catalog, call.caller.principal, skill.workflow.steps)
        token = _inside.set((*_inside.get(), skill.name))
        try:
            return await self._run_with_progress(call, skill.workflow)
        finally:
            _inside.reset(token)

    async def _run_with_progress(self, call: Cleared, workflow: Workflow) -> Result:
        """One that may write or wait keeps its progress, so the same call goes on from there."""
        tools, approvals = self._catalog.tools, self._path.approvals
        used = [tools[step.tool] for step in workflow.steps if step.tool in tools]
        if not (call.tool.writes or any(map(approvals.needed, used))):
            return await self._run(call, workflow, OpenProgress(Progress()))
        life = timedelta(seconds=self._path.limits.approval_seconds)
        writes = [tool for tool in used if tool.writes]
        joins = not (writes and all(tool.settings.repeatable for tool in writes))
        async with open_progress(self._store, call, life, joins=joins) as opened:
            return await self._run(call, workflow, opened)

    async def _run(self, call: Cleared, workflow: Workflow, opened: OpenProgress) -> Result:
        progress, trail = opened.progress, call.trail
        self._withhold_forbidden(call, workflow, progress)
        runner = self._runner(call, workflow, opened)
        if opened.joined and opened.earlier_call:
            if any(step.id not in progress.outcomes for step in workflow.steps):
                said = "An identical call has just run this skill, as it was before an edit."
                raise Failure(Code.CONFLICT, f"{said} It was not run again.")
            trail.note = f"joined to {opened.earlier_call}"
            return _result(workflow, runner, ()).not_run_again("joined", opened.earlier_call)
        done_before = {step.id for step, _ in runner.having("ok") if runner.writes(step)}
        has_work_left = len(runner.having("ok", "skipped")) < len(workflow.steps)
        if has_work_left and not progress.approval_id:
            await self._path.spend_approval(call)
            progress.approval_id = trail.approval_id
        trail.approval_id, written_before = progress.approval_id, set(progress.written)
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
            trail.note = f"went on from {opened.earlier_call}"
            if opened.was_finished and progress.written == written_before:
                trail.note = f"a replay of {opened.earlier_call}"
                return result.not_run_again("replayed", opened.earlier_call)
        return result

    def _withhold_forbidden(self, call: Cleared, workflow: Workflow, progress: Progress) -> None:
        """An optional step may have run before its caller lost the right to its tool."""
        for step in workflow.steps:
            tool, outcome = self._catalog.tools.get(step.tool or ""), progress.outcomes.get(step.id)
            if tool is None or outcome is None or outcome.status != "ok":
                continue
            try:
                permit(call.caller.principal, tool)
            except Failure as failure:  # a write that is done stays done
                done = Outcome(status="ok", text="(withheld)")
                progress.outcomes[step.id] = done if tool.writes else failed(failure)

    def _runner(self, call: Cleared, workflow: Workflow, opened: OpenProgress) -> Runner:
        caller, tools, progress = call.caller, self._catalog.tools, opened.progress

        def key(step: Step) -> str:
            return f"{progress.nonce}/{step.id}/{progress.tries.get(step.id, 0)}"

        def writes(step: Step) -> bool:
            return step.tool not in tools or tools[step.tool].writes

        async def run_step(step: Step, arguments: Json) -> Result:
            own = replace(
                caller,
                key=key(step),
                batch=progress.nonce,
                place=f"{progress.nonce}/{step.id}",
                arrived=now(),
                shorten=False,
                twins=Counter[str](),
            )
            asked = Call(own, step.tool or "", arguments, step.id, reads_only=not call.tool.writes)
            result = await self._path.run(asked)
            if result.spends_key and result.error:
                progress.written.discard(step.id)
            elif writes(step) and may_have_written(result):
                progress.written.add(step.id)
            return result

        defaults = {name: schema.get("default") for name, schema in workflow.inputs.items()}
        chinese = re.search(r"[\u4e00-\u9fff]", compact_json(call.arguments))
        return Runner(
            workflow.steps,
            defaults | call.arguments,
            progress.outcomes,
            progress.sent,
            call=run_step,
            delegate=lambda step, goal: self._delegate(caller, key(step), goal),
            writes=writes,
            save=opened.save,
            began=progress.began,
            language=call.arguments.get("language") or ("zh" if chinese else "en"),
        )


def _result(workflow: Workflow, runner: Runner, done_before: Collection[str]) -> Result:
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
