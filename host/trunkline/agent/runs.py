"""The agent's entry point: asking, resuming, listing and showing runs."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NotRequired, cast, get_args

from typing_extensions import TypedDict

from trunkline.agent import subagents
from trunkline.agent.active_run import LOOKUP_CALL_ID, AgentDeps, ParentLink, RunCallbacks
from trunkline.agent.choices import list_choices
from trunkline.agent.conversations import find_conversations
from trunkline.agent.data import Budget, Mode, RunData, RunOptions, Understanding
from trunkline.agent.examples import Example, choose_examples
from trunkline.agent.executor import Reply, RunExecutor
from trunkline.agent.intents.recognizer import matcher_of
from trunkline.agent.mode_states import PlanState, StartState
from trunkline.agent.model_choice import ModelChoice
from trunkline.agent.outcome import Choice, Exchange, Problem, RunWarning, WriteSummary
from trunkline.agent.replies import is_new_request
from trunkline.agent.run_list import list_runs
from trunkline.agent.serialization import load_run
from trunkline.agent.short_replies import is_yes
from trunkline.agent.states import ENDED, ENDED_OR_WAITING, State
from trunkline.agent.unfinished_work import hand_over
from trunkline.agent.write_outcomes import CallHistory, summarize_writes
from trunkline.calls.call import AuthorizedCall
from trunkline.guard.approvals import Approvals
from trunkline.guard.expressions import Expression
from trunkline.guard.permissions import Actor
from trunkline.skills.reports import Source
from trunkline.skills.steps import Step, StepOutcome
from trunkline.skills.workflows import GoalStep
from trunkline.store.call_tree import attention_rank
from trunkline.store.rows import (
    UNKNOWN,
    CallRow,
    RunCall,
    RunFilter,
    RunRow,
    StoredRun,
    TransitionRow,
    new_id,
    now,
    storable,
)
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.runs import ConversationRow
    from trunkline.store.transaction import Transaction

MAX_GOAL_CHARS = 200_000
_MAX_TIME_WITHOUT_MOVE = timedelta(seconds=30)


class UsageRow(TypedDict):
    """What a run has used, with its sub-agents."""

    input_tokens: int
    output_tokens: int
    requests: int
    steps: int
    seconds: float


class PlanStepRow(TypedDict):
    """A step of a run's plan. A field that has its default value is left out."""

    id: str
    status: str
    """The status of its outcome, or `open` if it has none yet."""
    tool: NotRequired[str]
    arguments: NotRequired[Json]
    each: NotRequired[str | list[Any]]
    goal: NotRequired[str]
    needs: NotRequired[list[str]]
    optional: NotRequired[bool]
    timeout: NotRequired[float]
    when: NotRequired[str]
    check: NotRequired[str]
    otherwise: NotRequired[str | dict[str, str]]


class StepSummary(TypedDict):
    """A step of a plan or a skill, for drawing their graph."""

    id: str
    does: str
    """Its tool, or its sub-agent's goal."""
    after: list[str]
    """The steps that it depends on."""
    status: str


@dataclass(frozen=True)
class Run:
    """The agent's work on one request: its state, its answer or question, and what it did."""

    id: str
    conversation: str
    principal: str
    person: str
    goal: str
    """The request, as it was typed."""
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
    plan: list[PlanStepRow]
    transitions: list[TransitionRow]
    calls: list[CallRow]
    usage: UsageRow
    understood: Understanding | None
    """The skill and the inputs that the request was read as, if it was."""
    sources: list[Source]
    """Exactly what the answer cites."""
    declined: bool
    """It is FAILED although nothing went wrong, and `reason` is a reply to the user."""
    lookups: list[CallRow]
    """The calls that found what the request names. They are not in `calls`."""
    resumable: bool = False
    """It is FAILED because a model was unavailable, and `resume` continues it."""
    task: str = ""
    """What it worked on. It is the goal, unless a reply asked for something else."""
    display: Json | None = None
    """The verdict, tables and chart of the report in `answer`, for a page to draw."""
    exchanges: list[Exchange] = field(default_factory=list[Exchange])
    """The questions that are no longer open, with their replies, oldest first."""
    choices: list[Choice] = field(default_factory=list[Choice])
    """The replies that `question` offers."""
    question_sources: list[Source] = field(default_factory=list[Source])
    message: str | None = None
    """The answer or the refusal alone. The fields below have what `answer` and `reason` add."""
    problem: Problem | None = None
    typed_warnings: list[RunWarning] = field(default_factory=list[RunWarning])
    writes: list[WriteSummary] = field(default_factory=list[WriteSummary])
    """Empty until it has ended."""
    suggested_skills: list[str] = field(default_factory=list[str])
    """Those whose examples the reply lists."""

    def as_json(self) -> Json:
        return asdict(self)


def seems_abandoned(run: Run) -> bool:
    """Whether it should be running and has not moved for a while. Its process may have died."""
    if run.state in ENDED_OR_WAITING or not run.transitions:
        return False
    return now() - datetime.fromisoformat(run.transitions[-1]["at"]) > _MAX_TIME_WITHOUT_MOVE


@dataclass(frozen=True)
class RunRequest:
    """What a caller asks of the agent. The fields are the arguments of `Host.ask`."""

    text: str
    mode: Mode = "auto"
    conversation: str | None = None
    constraints: Sequence[str] = ()
    require: Sequence[str] = ()
    expect: Sequence[str] = ()
    project: str | None = None
    document: str | None = None
    model: str | None = None
    detached: bool = False
    """A worker will run it."""
    language: str = "en"
    """For the replies, if the text shows no language."""
    label: str | None = None
    """If the text is a reply, what the user saw themselves send, such as a button's label."""

    @property
    def may_be_a_reply(self) -> bool:
        return not (self.constraints or self.require or self.expect or self.document)


class Agent:
    """Starts, continues and shows runs. It checks that the actor may do so."""

    def __init__(self, deps: Callable[[], AgentDeps]) -> None:
        self._deps, self._executor = deps, RunExecutor(deps)

    async def ask(self, actor: Actor, request: RunRequest, callbacks: RunCallbacks) -> Run:
        id_, reply = await self.begin(actor, request)
        if callbacks.on_event:
            callbacks.on_event({"type": "start", "run": id_})
        await self._executor.execute(id_, callbacks, reply, model=request.model)
        return await self.show(actor, id_)

    async def begin(self, actor: Actor, request: RunRequest) -> tuple[str, Reply | None]:
        """Store a new run and return its id.

        If the conversation waits for a reply, return that run's id and the reply instead.
        """
        _check_request(request)
        self._check_model(request.model, runs_here=not request.detached)
        deps, text = self._deps(), storable(request.text.strip())
        run = RunData(
            id=new_id("run"),
            conversation=storable(request.conversation or new_id("conv")),
            principal=actor.principal.name,
            person=actor.person,
            client=actor.client,
            goal=text,
            budget=Budget.of(deps.registry.settings.limits),
            mode=request.mode,
            options=RunOptions(
                project=request.project,
                constraints=list(map(storable, request.constraints)),
                require=list(request.require),
                expect=list(request.expect),
                model=request.model,
                language=request.language,
            ),
        )
        if request.conversation and (last := await self._last_run(actor, run.conversation)):
            if last.state is State.WAITING_INPUT:
                if await self._is_reply(last, request):
                    _check_same_principal(actor, last.id, last.principal)
                    return last.id, Reply(
                        text, last.moves, request.label and storable(request.label)
                    )
                if isinstance(last.mode_state, StartState):
                    await self._executor.execute(last.id, RunCallbacks(), is_replaced=True)
            _continue_conversation(last, run)
        if request.document is not None:
            run.options.file = await deps.long_results.keep(actor, request.document)
        await self._executor.create(run, detached=request.detached)
        return run.id, None

    async def resume(
        self,
        actor: Actor,
        id_: str,
        callbacks: RunCallbacks,
        reply: str | None,
        model: str | None = None,
    ) -> Run:
        """Only a run's owner may resume it."""
        self._check_model(model, runs_here=True)
        row = await self._own_run(actor, id_)
        _check_same_principal(actor, id_, row.principal)
        answer = None if reply is None else Reply(storable(reply), load_run(row.data).moves)
        await self._executor.execute(id_, callbacks, answer, model=model, may_retry=True)
        return await self.show(actor, id_)

    async def stop(self, actor: Actor, id_: str, approvals: Approvals) -> Run:
        """End one's own run for good, in whichever process it runs, and withdraw its requests.

        A run that has ended stays as it is.
        """
        id_ = (await self._own_run(actor, id_)).id
        if await self._deps().store.write(lambda t: t.runs.request_stop(id_)):
            try:
                run = await self._executor.execute(id_, RunCallbacks())
            except Failure as failure:
                if failure.code is not Code.CONFLICT:  # else its process is slow, and will stop it
                    raise
            else:
                await self._withdraw_requests(actor, run, approvals)
        return await self.show(actor, id_)

    async def _withdraw_requests(self, actor: Actor, run: RunData, approvals: Approvals) -> None:
        """A standing approval stays, and so does a request that another run also waits for."""
        for id_ in run.wait.approval_ids:
            approval = await approvals.find(actor, id_)
            is_open = approval and approval.status in ("pending", "approved")
            if approval and is_open and not approval.stands and not await self.waiting_for(id_):
                with suppress(Failure):  # it has expired, or was decided just now
                    await approvals.withdraw(actor, id_)

    async def resume_unattended(self, id_: str, reply_handles: Sequence[str] = ()) -> State:
        """Continue a run as its owner, with nobody to ask. The caller must check who may."""
        reply = await self._choose_stored_reply(id_, reply_handles) if reply_handles else None
        return (await self._executor.execute(id_, RunCallbacks(), reply)).state

    async def store_reply(self, actor: Actor, reply: Reply) -> str:
        """Return a handle for `resume_unattended`."""
        return f"{await self._deps().long_results.keep(actor, reply.text)}@{reply.moves}"

    async def run_goal_step(self, workflow_call: AuthorizedCall, step: GoalStep) -> StepOutcome:
        """Give a workflow's `goal` step to a sub-agent."""
        caller = workflow_call.caller
        child = await subagents.make_for_workflow(self._deps(), caller, step)
        link = ParentLink(call_id=workflow_call.trace.id)
        child = await self._executor.run_sub_agent(child, RunCallbacks(caller.approve), link)
        return subagents.as_step_outcome(child)

    async def _choose_stored_reply(self, id_: str, handles: Sequence[str]) -> Reply | None:
        """The last reply to the open question. A yes never overrides a no or a correction."""

        def read(t: "Transaction") -> list[Reply]:
            if (row := t.runs.get(id_)) is None:
                return []
            moves = load_run(row.data).moves
            current = (one.partition("@")[0] for one in handles if one.endswith(f"@{moves}"))
            stored = filter(None, (t.results.get(handle, row.person) for handle in current))
            return [Reply(one.text, moves) for one in stored]

        replies = await self._deps().store.read(read)
        preferred = [reply for reply in replies if not is_yes(reply.text)] or replies
        return preferred[-1] if preferred else None

    async def waiting_for(self, approval_id: str) -> list[str]:
        """The ids of the runs that wait for this approval."""

        def read(t: "Transaction") -> list[str]:
            waiting = t.runs.newest(RunFilter(state=State.WAITING_APPROVAL.value), 10_000)
            rows = filter(None, (t.runs.get(row["id"]) for row in waiting))
            # The search in the text saves loading the many runs that do not have the id.
            runs = (load_run(row.data) for row in rows if approval_id in row.data)
            return [run.id for run in runs if approval_id in run.wait.approval_ids]

        return await self._deps().store.read(read)

    async def newest(self, actor: Actor, wanted: RunFilter, limit: int) -> list[RunRow]:
        return await list_runs(self._deps().store, actor, wanted, limit)

    async def find_declined(self, rows: Sequence[RunRow]) -> set[str]:
        """The ids of the runs that ended with a plain refusal. Their state is FAILED too."""

        def job(t: "Transaction") -> set[str]:
            failed = (t.runs.get(row["id"]) for row in rows if row["state"] == State.FAILED)
            outputs = {one.id: json.loads(one.data).get("output", {}) for one in failed if one}
            return {id_ for id_, output in outputs.items() if output.get("declined")}

        return await self._deps().store.read(job)

    async def conversations(
        self, actor: Actor, search: str = "", *, offset: int = 0, limit: int
    ) -> "list[ConversationRow]":
        """The actor's own, the most recent first. Each has all the words of `search`."""
        deps, page = await self._deps().for_person(actor.person), slice(offset, offset + limit)
        mask = deps.masks.for_model
        return await deps.store.read(
            lambda t: find_conversations(t, actor.person, mask, search, page)
        )

    async def examples(self, actor: Actor, language: str) -> list[Example]:
        """One request for each skill that the actor may run."""
        deps = await self._deps().for_person(actor.person)
        return choose_examples(deps.runnable_skills(actor), language, ())

    async def show(self, actor: Actor, id_: str) -> Run:
        deps = self._deps()
        row, transitions = await deps.store.read(
            lambda t: (t.runs.get(storable(id_)), t.runs.transitions(storable(id_)))
        )
        if row is None or not actor.may_see_records_of(row.person):
            raise Failure(Code.NO_DATA, f"There is no run {id_} that {actor.person} may see.")
        run, deps = load_run(row.data), await deps.for_person(row.person)
        # An auditor sees only what the audit log would show.
        mask = deps.masks.for_model if row.person == actor.person else deps.masks.for_record
        recorded = await deps.audit_log.of_run(run.id)
        calls = [call for call in recorded if call.row["tool_call_id"] != LOOKUP_CALL_ID]
        output, is_finished = run.output, run.state is State.FINISHED
        resumable = await self._executor.is_resumable(run)
        return Run(
            id=run.id,
            conversation=run.conversation,
            principal=run.principal,
            person=run.person,
            goal=mask.value(run.request),
            state=run.state.value,
            mode=run.mode,
            answer=mask.value(output.answer) if is_finished else None,
            reason=mask.value(await self._explain_state(run, resumable)),
            question=mask.value(run.wait.question),
            form=mask.value(run.wait.form),
            approval_ids=[] if run.state in ENDED else run.wait.approval_ids,
            warnings=mask.value(run.output.warnings),
            plan=mask.value(_plan_rows(run.plan)),
            transitions=transitions,
            calls=[call.row for call in calls],
            usage=cast(UsageRow, run.usage.model_dump(mode="json")),
            understood=mask.value(run.output.understood),
            sources=mask.value(output.sources) if is_finished else [],
            declined=run.output.declined,
            lookups=[call.row for call in recorded if call.row["tool_call_id"] == LOOKUP_CALL_ID],
            resumable=resumable,
            task=mask.value(run.goal),
            display=mask.value(output.display) if is_finished else None,
            exchanges=[exchange.masked(mask) for exchange in run.exchanges],
            choices=[choice.masked(mask) for choice in list_choices(run, deps.skills)],
            question_sources=mask.value(run.wait.sources),
            message=mask.value(_plain_message(run)),
            problem=output.problem and output.problem.masked(mask),
            typed_warnings=[warning.masked(mask) for warning in output.list_warnings()],
            writes=await _read_writes(deps, run, calls),
            suggested_skills=output.suggested_skills,
        )

    def steps_of(self, run: Run) -> list[StepSummary]:
        """The steps of the run's plan, or else of its skill."""
        if run.mode == "skill":
            statuses = _statuses_of_steps(run.calls)
            steps = self._steps_of_skill(run.calls[0]["tool"]) if run.calls else []
        else:
            statuses = {row["id"]: row["status"] for row in run.plan}
            steps = [
                Step.model_validate({key: value for key, value in row.items() if key != "status"})
                for row in run.plan
            ]
        return [
            StepSummary(
                id=step.id,
                does=step.tool or step.goal or "",
                after=sorted(step.dependencies),
                status=statuses.get(step.id, "not run"),
            )
            for step in steps
        ]

    def _steps_of_skill(self, tool: str) -> list[Step]:
        for skill in self._deps().skills.skills.values():
            if skill.workflow and skill.tool == tool:
                return skill.workflow.steps
        return []

    async def _is_reply(self, waiting: RunData, request: RunRequest) -> bool:
        """A model that asked a question judges the reply by itself."""
        if not request.may_be_a_reply:
            return False
        state, skills, text = waiting.mode_state, self._deps().skills, request.text.strip()
        if request.label or not isinstance(state, StartState) or state.question is None:
            return True
        question = state.question
        return not await asyncio.to_thread(
            lambda: is_new_request(matcher_of(skills), question, storable(text))
        )

    async def _own_run(self, actor: Actor, id_: str) -> StoredRun:
        row = await self._deps().store.read(lambda t: t.runs.get(id_))
        if row is None or row.parent or row.person != actor.person:
            raise Failure(Code.NO_DATA, f"{actor.person} has no run {id_}.")
        return row

    async def _last_run(self, actor: Actor, conversation: str) -> RunData | None:
        row = await self._deps().store.read(lambda t: t.runs.last_of(conversation))
        if row is None:
            return None
        if row.person != actor.person:
            raise Failure(Code.PERMISSION_DENIED, "That conversation is another person's.")
        return load_run(row.data)

    def _check_model(self, model: str | None, *, runs_here: bool) -> None:
        """A worker has keys of its own."""
        if model is None:
            return
        ModelChoice.parse(model)
        if runs_here and (why := self._deps().models.with_main(model).why_unavailable()):
            raise UsageError(why)

    async def _explain_state(self, run: RunData, resumable: bool) -> str | None:
        if resumable:
            label = "继续请运行：" if run.language == "zh" else "Then continue with: "
            return f"{run.output.reason}\n{label}trunkline runs resume {run.id}"
        if run.state is State.WAITING_INPUT:
            command = f"trunkline ask --conversation {run.conversation} TEXT"
            label = "回答请运行：" if run.language == "zh" else "Answer with: "
            return f"{run.wait.question}\n{label}{command}"
        if run.state is not State.WAITING_APPROVAL:
            return run.output.reason
        approvals = await self._deps().store.read(
            lambda t: list(map(t.approvals.get, run.wait.approval_ids))
        )
        lines = [
            f"It waits for approval of: {one.summary}\n  trunkline approvals approve {one.id}"
            for one in approvals
            if one and one.status == "pending"
        ]
        return "\n".join([*lines, f"  trunkline runs resume {run.id}"])


def _plain_message(run: RunData) -> str | None:
    output = run.output
    if run.state is State.FINISHED:
        return output.message or output.answer
    return (output.message or output.reason) if output.declined and not output.problem else None


async def _read_writes(deps: AgentDeps, run: RunData, calls: list[RunCall]) -> list[WriteSummary]:
    if run.state not in ENDED:
        return []
    ids = [call.row["id"] for call in calls if call.row["status"] == UNKNOWN]
    ids += run.context.unknown_writes
    unsettled = await deps.store.read(lambda t: t.calls.unsettled(ids)) if ids else []
    return summarize_writes(run, deps.catalog, CallHistory(calls, unsettled))


def _statuses_of_steps(calls: list[CallRow]) -> dict[str, str]:
    """For a skill, whose call is the first. A step with `each` has its worst item's status."""
    inner = {call["id"] for call in calls if call["tool"] != calls[0]["tool"]}
    last_tries = {call["tool_call_id"]: call for call in calls if call["parent"] not in inner}
    worst_last = sorted(last_tries.values(), key=attention_rank, reverse=True)
    return {(call["tool_call_id"] or "").partition("[")[0]: call["status"] for call in worst_last}


def _plan_rows(plan: PlanState) -> list[PlanStepRow]:
    rows: list[PlanStepRow] = []
    for step in plan.steps:
        outcome = plan.outcomes.get(step.id)
        status = outcome.status if outcome else "open"
        rows.append(cast(PlanStepRow, step.model_dump(exclude_defaults=True) | {"status": status}))
    return rows


def _check_same_principal(actor: Actor, id_: str, principal: str) -> None:
    """A run continues with the permissions that it began with, which its person may have lost."""
    if principal != actor.principal.name:
        message = f"{id_} was started as {principal}, and can be continued only as {principal}."
        raise Failure(Code.PERMISSION_DENIED, message)


def _check_request(request: RunRequest) -> None:
    if not 0 < len(request.text.strip()) <= MAX_GOAL_CHARS:
        raise UsageError(
            f"A request must have 1 to {MAX_GOAL_CHARS:,} characters. Give longer text with --file."
        )
    if request.mode not in get_args(Mode):
        raise UsageError(f"There is no mode {request.mode!r}. Use auto, react or plan.")
    _check_conditions("--require", request.require, {"args", "principal", "tool", "now"})
    _check_conditions("--expect", request.expect, {"answer", "calls"})


def _check_conditions(flag: str, sources: Sequence[str], variables: set[str]) -> None:
    for source in sources:
        try:
            unknown = Expression(source).names - variables
        except ValueError as error:
            raise UsageError(f"{flag} {source!r} does not compile: {error}.") from None
        if unknown:
            known = ", ".join(sorted(variables))
            raise UsageError(f"{flag} has no variable {min(unknown)}. Use one of: {known}.")


def _continue_conversation(last: RunData, run: RunData) -> None:
    """A later run builds on what earlier ones found, and stays under their constraints."""
    options = run.options
    options.project = options.project or last.options.project
    options.model = options.model or last.options.model
    options.constraints = list(dict.fromkeys([*last.options.constraints, *options.constraints]))
    hand_over(last)
    run.context = last.context
    run.context.measured = None
    run.context.cancel_open_calls("It has no result yet.")
