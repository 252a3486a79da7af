"""A call of `skills__<name>`. A skill grants nothing: each step is a call of its caller's."""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from trunkline.calls.call import Call, Caller, Cleared
from trunkline.calls.path import CallPath
from trunkline.calls.result import Result, text_block
from trunkline.catalog.table import Catalog
from trunkline.skills.reports import write_report
from trunkline.skills.runner import Runner, check_tools
from trunkline.skills.shelf import Shelf, Workflow
from trunkline.skills.steps import Outcome, Step
from trunkline.store.rows import now
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact, digest

Delegate = Callable[[Caller, str, str], Awaitable[Outcome]]
"""Gives a goal to a sub-agent, named STEP/TRY. The same name leads to the same sub-agent again,
and the tries of a step repeat no write of each other's."""

_inside: ContextVar[tuple[str, ...]] = ContextVar("workflows", default=())
_FOR_GOOD = timedelta(days=36_500)


class _Progress(BaseModel):
    nonce: str
    outcomes: dict[str, Outcome] = {}
    tries: dict[str, int] = {}
    written: set[str] = set()
    """Steps whose write was, or may have been, carried out, even if they then failed."""
    began: datetime = Field(default_factory=now)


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
            return _result(skill.workflow, await self._run(call, skill.workflow))
        finally:
            _inside.reset(token)

    async def _run(self, call: Cleared, workflow: Workflow) -> Runner:
        """One that may write or wait keeps its progress, so the same call goes on from there."""
        caller, tools = call.caller, self._catalog.tools
        place = caller.twins[call.fingerprint] if caller.key else 0
        caller.twins[call.fingerprint] += 1
        id_ = digest([call.fingerprint, caller.key, place])
        progress = _Progress(nonce=id_ if caller.key else secrets.token_hex(16))
        used = [tools[step.tool] for step in workflow.steps if step.tool in tools]
        kept = call.tool.writes or any(map(self._path.approvals.needed, used))
        if kept:
            life = timedelta(seconds=self._path.journal.limits.approval_seconds)
            fresh, since = progress.model_dump_json(), now() - (_FOR_GOOD if caller.key else life)
            stored = await self._store.write(lambda t: t.workflows.open(id_, fresh, since))
            progress = _Progress.model_validate_json(stored)
            for step_id, outcome in list(progress.outcomes.items()):
                if outcome.status == "unknown":  # the journal says whether it is settled by now
                    del progress.outcomes[step_id]
                elif outcome.status == "failed":
                    del progress.outcomes[step_id]  # or a kill would have it counted again
                    if step_id not in progress.written:
                        progress.tries[step_id] = progress.tries.get(step_id, 0) + 1

        def key(step: Step) -> str:
            return f"{progress.nonce}/{step.id}/{progress.tries.get(step.id, 0)}"

        def writes(step: Step) -> bool:
            return step.tool not in tools or tools[step.tool].writes

        async def run_step(step: Step, arguments: Json) -> Result:
            own = replace(caller, key=key(step), shorten=False, twins=Counter[str]())
            asked = Call(own, step.tool or "", arguments, step.id, reads_only=not call.tool.writes)
            result = await self._path.run(asked)
            error = result.error  # one with `steps` is a workflow's, which goes on by its key
            ran = not error or error.code is Code.OUTCOME_UNKNOWN or "steps" in error.details
            if ran and writes(step):
                progress.written.add(step.id)
            return result

        async def save() -> None:
            if kept:
                data = progress.model_dump_json()
                await self._store.write(lambda t: t.workflows.save(id_, data))

        defaults = {name: schema.get("default") for name, schema in workflow.inputs.items()}
        chinese = re.search(r"[\u4e00-\u9fff]", compact(call.arguments))
        runner = Runner(
            workflow.steps,
            defaults | call.arguments,
            progress.outcomes,
            call=run_step,
            delegate=lambda step, goal: self._delegate(caller, key(step), goal),
            writes=writes,
            save=save,
            began=progress.began,
            language=call.arguments.get("language") or ("zh" if chinese else "en"),
        )
        await save()
        await runner.run(workflow.deadline)
        stopped = runner.having("waiting", "unknown") or runner.having(
            "failed", "blocked", required=True
        )
        wrote = progress.written or any(step.goal for step, _ in runner.having("ok", "failed"))
        if (
            kept
            and not caller.key
            and not (stopped and (wrote or runner.having("waiting", "unknown")))
        ):
            await self._store.write(lambda t: t.workflows.close(id_))
        return runner


def _result(workflow: Workflow, runner: Runner) -> Result:
    steps: Json = {}
    for step in workflow.steps:
        outcome = runner.outcomes[step.id]
        steps[step.id] = {"status": outcome.status} | (
            {"error": outcome.error} if outcome.error else {}
        )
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
        raise Failure(code, said, **error | {"steps": statuses})
    partial = bool(runner.having("failed", "blocked", "unknown"))
    return Result.of(
        {"report": write_report(workflow.report, runner), "partial": partial, "steps": steps}
    )
