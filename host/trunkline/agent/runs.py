"""Runs as a caller sees them: asking, resuming, listing and showing."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from trunkline.agent.active_run import AgentDeps, RunCallbacks
from trunkline.agent.data import Answer, Budget, Mode, RunData
from trunkline.agent.driver import Driver
from trunkline.agent.states import AT_REST, State
from trunkline.guard.expressions import Expression
from trunkline.guard.permissions import Actor
from trunkline.registry.document import format_suggestion
from trunkline.skills.steps import Step
from trunkline.store.rows import CallRow, RunFilter, RunRow, TransitionRow, new_id, now, storable
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

MOST_GOAL_CHARS = 200_000
_MAX_SILENCE = timedelta(seconds=30)
_TEXTS = ("goal", "answer", "reason", "question", "form", "warnings", "plan")


@dataclass(frozen=True)
class Run:
    id: str
    conversation: str
    principal: str
    goal: str
    state: str
    mode: str
    answer: str | None
    reason: str | None
    """Why it stopped or waits, and what a person should do."""
    question: str | None
    form: Json | None
    """The JSON Schema of the inputs that the question asks for, if it is known."""
    approval_ids: list[str]
    warnings: list[str]
    plan: list[Json]
    transitions: list[TransitionRow]
    calls: list[CallRow]
    usage: Json

    def as_json(self) -> Json:
        return asdict(self)


def seems_abandoned(run: Run) -> bool:
    """Whether it should be moving and has not for a while. Its process may have died."""
    if run.state in AT_REST or not run.transitions:
        return False
    return now() - datetime.fromisoformat(run.transitions[-1]["at"]) > _MAX_SILENCE


@dataclass(frozen=True)
class Task:
    text: str
    mode: Mode = "auto"
    conversation: str | None = None
    constraints: Sequence[str] = ()
    require: Sequence[str] = ()
    expect: Sequence[str] = ()
    project: str | None = None
    document: str | None = None
    detached: bool = False


class Agent:
    def __init__(self, deps: Callable[[], AgentDeps]) -> None:
        self._deps, self.driver = deps, Driver(deps)

    async def ask(self, actor: Actor, task: Task, callbacks: RunCallbacks) -> Run:
        id_, reply = await self.begin(actor, task)
        if callbacks.on_event:
            callbacks.on_event({"type": "start", "run": id_})
        return await self.resume(actor, id_, callbacks, reply)

    async def drive(self, id_: str, reply: str | None = None) -> State:
        """Continue a run as its own principal, with nobody to ask. The caller checks who may."""
        return (await self.driver.drive(id_, RunCallbacks(), reply)).state

    async def stored_reply(self, id_: str, handle: str) -> str | None:
        """The text that the run's owner stored under a handle."""

        def job(t: "Transaction") -> str | None:
            run = t.runs.get(id_)
            stored = t.results.get(handle, run.principal) if run else None
            return stored.text if stored else None

        return await self._deps().store.read(job)

    async def full_results(self, actor: Actor, run: Run) -> dict[str, str]:
        """Results by call id. The audit log has only their start; the run's owner sees more."""
        whole: dict[str, str] = {}
        if run.principal == actor.person and (
            row := await self._deps().store.read(lambda t: t.runs.get(run.id))
        ):
            data = RunData.model_validate_json(row.data)
            calls = [call for message in data.context.history for call in message.calls]
            whole = {call.id: call.answer.text for call in calls if call.answer}
            whole |= {id_: outcome.text for id_, outcome in data.outcomes.items()}
        return {c["id"]: whole.get(c["tool_call_id"] or "") or c["answer"] or "" for c in run.calls}

    def steps_of(self, run: Run) -> list[Json]:
        """Those of its plan, or else of its skill, each with all that it comes `after`."""
        statuses = {step["id"]: step["status"] for step in run.plan}
        steps = [
            Step.model_validate({k: v for k, v in step.items() if k != "status"})
            for step in run.plan
        ]
        if run.mode == "skill":
            statuses = {call["tool_call_id"]: call["status"] for call in run.calls}
            called = {call["tool"] for call in run.calls[:1]}
            skills = self._deps().skills.skills.values()
            steps = next(
                (s.workflow.steps for s in skills if s.workflow and s.tool in called), steps
            )
        return [
            {
                "id": step.id,
                "does": step.tool or step.goal,
                "after": sorted(step.after),
                "status": statuses.get(step.id, "not run"),
            }
            for step in steps
        ]

    async def begin(self, actor: Actor, task: Task) -> tuple[str, str | None]:
        """The run to drive, and the reply for it if the text answers its question."""
        _check(task)
        deps, text = self._deps(), storable(task.text.strip())
        limits = deps.registry.settings.limits
        run = RunData(
            id=new_id("run"),
            conversation=storable(task.conversation or new_id("conv")),
            principal=actor.person,
            goal=text,
            budget=Budget(steps=limits.steps, seconds=limits.seconds, tokens=limits.tokens),
            mode=task.mode,
            project=task.project,
            constraints=list(map(storable, task.constraints)),
            require=list(task.require),
            expect=list(task.expect),
        )
        if row := task.conversation and await deps.store.read(
            lambda t: t.runs.last_of(run.conversation)
        ):
            if row.principal != actor.person:
                raise Failure(Code.PERMISSION_DENIED, "That conversation is another principal's.")
            last = RunData.model_validate_json(row.data)
            plain = not (task.constraints or task.require or task.expect or task.document)
            if last.state is State.WAITING_INPUT and plain:
                return last.id, text
            _carry_over(last, run)
        if task.document is not None:
            run.file = await deps.long_results.keep(actor, task.document)
        await self.driver.create(run, detached=task.detached)
        return run.id, None

    async def resume(self, actor: Actor, id_: str, hooks: RunCallbacks, reply: str | None) -> Run:
        """A run is its principal's alone."""
        row = await self._deps().store.read(lambda t: t.runs.get(storable(id_)))
        if row is None or row.parent or row.principal != actor.person:
            raise Failure(Code.NO_DATA, f"{actor.person} has no run {id_}.")
        await self.driver.drive(id_, hooks, reply and storable(reply))
        return await self.show(actor, id_)

    async def waiting_for(self, approval_id: str) -> list[str]:
        """The runs that a decision lets go on."""

        def job(t: "Transaction") -> list[str]:
            rows = t.runs.newest(RunFilter(state=State.WAITING_APPROVAL.value), 10_000)
            stored = filter(None, (t.runs.get(row["id"]) for row in rows))
            return [r.id for r in stored if approval_id in json.loads(r.data)["approval_ids"]]

        return await self._deps().store.read(job)

    async def newest(self, actor: Actor, wanted: RunFilter, limit: int) -> list[RunRow]:
        """The state may be in any letter case."""
        state = wanted.state
        if state and state.upper() not in State.__members__:
            raise UsageError(
                f"There is no state {state!r}. {format_suggestion(state, State.__members__)}"
            )
        owner = actor.owner_filter(wanted.principal)
        wanted = replace(wanted, principal=owner, state=state.upper() if state else None)
        return await self._deps().store.read(lambda t: t.runs.newest(wanted, limit))

    async def show(self, actor: Actor, id_: str) -> Run:
        deps = self._deps()
        row, moves = await deps.store.read(
            lambda t: (t.runs.get(storable(id_)), t.runs.transitions(storable(id_)))
        )
        if row is None or not actor.may_see_records_of(row.principal):
            raise Failure(Code.NO_DATA, f"There is no run {id_} that {actor.person} may see.")
        run = RunData.model_validate_json(row.data)
        shown = run.model_dump(mode="json", include=set(Run.__dataclass_fields__) - {"plan"})
        shown |= {
            "answer": run.answer if run.state is State.FINISHED else None,
            "reason": await self._reason(run),
            "plan": [
                step.model_dump(exclude_defaults=True)
                | {"status": run.outcomes[step.id].status if step.id in run.outcomes else "open"}
                for step in run.plan
            ],
        }
        masks = deps.masks  # an auditor sees what the record would show
        mask = masks.for_model if row.principal == actor.person else masks.for_record
        shown |= {name: mask.value(shown[name]) for name in _TEXTS}
        calls = [call.row for call in await deps.audit_log.of_run(run.id)]
        return Run(**shown, transitions=moves, calls=calls)

    async def _reason(self, run: RunData) -> str | None:
        if run.state is State.WAITING_INPUT:
            return (
                f"{run.question}\nAnswer with: trunkline ask --conversation {run.conversation} TEXT"
            )
        if run.state is not State.WAITING_APPROVAL:
            return run.reason
        asked = await self._deps().store.read(
            lambda t: list(map(t.approvals.get, run.approval_ids))
        )
        lines = [
            f"It waits for approval of: {a.summary}\n  trunkline approvals approve {a.id}"
            for a in asked
            if a and a.status == "pending"
        ]
        return "\n".join([*lines, f"  trunkline runs resume {run.id}"])


def _check(task: Task) -> None:
    if not 0 < len(task.text.strip()) <= MOST_GOAL_CHARS:
        raise UsageError(
            f"A request has 1 to {MOST_GOAL_CHARS:,} characters. Give more with --file."
        )
    if task.mode not in ("auto", "react", "plan"):
        raise UsageError(f"There is no mode {task.mode!r}. Use auto, react or plan.")
    allowed = {"require": {"args", "principal", "tool", "now"}, "expect": {"answer", "calls"}}
    for flag, names in allowed.items():
        for source in getattr(task, flag):
            try:
                unknown = Expression(source).names - names
            except ValueError as error:
                raise UsageError(f"--{flag} {source!r} does not compile: {error}.") from None
            if unknown:
                raise UsageError(
                    f"--{flag} knows {', '.join(sorted(names))}, and no {min(unknown)}."
                )


def _carry_over(last: RunData, run: RunData) -> None:
    """A later turn builds on what earlier ones found, and stays under their constraints."""
    run.context, run.project = last.context, run.project or last.project
    run.constraints = list(dict.fromkeys([*last.constraints, *run.constraints]))
    run.context.measured = (0, 0)
    for message in run.context.history:
        for call in message.calls:
            call.answer = call.answer or Answer(text="It has no result yet.", status="CANCELLED")
