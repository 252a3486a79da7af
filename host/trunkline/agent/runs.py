"""Runs as a caller sees them: asking, resuming, listing and showing."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from trunkline.agent.data import Answer, Budget, Mode, RunData
from trunkline.agent.drive import Hooks, Tools
from trunkline.agent.driver import Driver
from trunkline.agent.states import State
from trunkline.guard.expressions import Expression
from trunkline.guard.permissions import Principal
from trunkline.store.rows import as_json, new_id, storable
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

MOST_GOAL_CHARS = 200_000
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
    transitions: list[Json]
    calls: list[Json]
    usage: Json

    def as_json(self) -> Json:
        return asdict(self)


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


class Runs:
    def __init__(self, tools: Callable[[], Tools], principal: Callable[[str], Principal]) -> None:
        self._tools, self.driver = tools, Driver(tools, principal)

    async def begin(self, who: Principal, task: Task) -> tuple[str, str | None]:
        """The run to drive, and the reply for it if the text answers its question."""
        _check(task)
        tools, text = self._tools(), storable(task.text.strip())
        limits = tools.registry.settings.limits
        run = RunData(
            id=new_id("run"),
            conversation=storable(task.conversation or new_id("conv")),
            principal=who.name,
            goal=text,
            budget=Budget(steps=limits.steps, seconds=limits.seconds, tokens=limits.tokens),
            mode=task.mode,
            project=task.project,
            constraints=list(map(storable, task.constraints)),
            require=list(task.require),
            expect=list(task.expect),
        )
        if row := task.conversation and await tools.store.read(
            lambda t: t.runs.last_of(run.conversation)
        ):
            if row["principal"] != who.name:
                raise Failure(Code.PERMISSION_DENIED, "That conversation is another principal's.")
            last = RunData.model_validate_json(row["data"])
            plain = not (task.constraints or task.require or task.expect or task.document)
            if last.state is State.WAITING_INPUT and plain:
                return last.id, text
            _carry_over(last, run)
        if task.document is not None:
            run.file = await tools.path.long_results.keep(who.name, task.document)
        await self.driver.create(run, detached=task.detached)
        return run.id, None

    async def resume(self, who: Principal, id_: str, hooks: Hooks, reply: str | None) -> Run:
        """A run is its principal's alone."""
        row = await self._tools().store.read(lambda t: t.runs.get(storable(id_)))
        if row is None or row["parent"] or row["principal"] != who.name:
            raise Failure(Code.NO_DATA, f"{who.name} has no run {id_}.")
        await self.driver.drive(id_, hooks, reply and storable(reply))
        return await self.show(who, id_)

    async def waiting_for(self, approval_id: str) -> list[str]:
        """The runs that a decision lets go on."""

        def job(t: "Transaction") -> list[str]:
            rows = t.runs.newest({"state": State.WAITING_APPROVAL.value}, None, 10_000)
            stored = filter(None, (t.runs.get(row["id"]) for row in rows))
            return [r["id"] for r in stored if approval_id in json.loads(r["data"])["approval_ids"]]

        return await self._tools().store.read(job)

    async def newest(self, wanted: Json, until: datetime | None, limit: int) -> list[Json]:
        rows = await self._tools().store.read(lambda t: t.runs.newest(wanted, until, limit))
        return list(map(as_json, rows))

    async def show(self, who: Principal, id_: str) -> Run:
        tools = self._tools()
        row, moves = await tools.store.read(
            lambda t: (t.runs.get(storable(id_)), t.runs.moves(storable(id_)))
        )
        if row is None or not (row["principal"] == who.name or who.has("audit")):
            raise Failure(Code.NO_DATA, f"There is no run {id_} that {who.name} may see.")
        run = RunData.model_validate_json(row["data"])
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
        record = tools.path.record  # an auditor sees what the record would show
        mask = record.mask_for_model if row["principal"] == who.name else record.mask
        shown |= {name: mask.value(shown[name]) for name in _TEXTS}
        rows = await tools.path.record.of_run(run.id)
        calls = [as_json({k: v for k, v in row.items() if k != "write"}) for row in rows]
        return Run(**shown, transitions=list(map(as_json, moves)), calls=calls)

    async def _reason(self, run: RunData) -> str | None:
        if run.state is State.WAITING_INPUT:
            return (
                f"{run.question}\nAnswer with: trunkline ask --conversation {run.conversation} TEXT"
            )
        if run.state is not State.WAITING_APPROVAL:
            return run.reason
        asked = await self._tools().store.read(
            lambda t: list(map(t.approvals.get, run.approval_ids))
        )
        lines = [
            f"It waits for approval of: {a['summary']}\n  trunkline approvals approve {a['id']}"
            for a in asked
            if a and a["status"] == "pending"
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
