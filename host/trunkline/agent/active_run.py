"""One process's hold on a run: the run's data, and what works on it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from trunkline.agent import facts
from trunkline.agent.data import Answer, Part, RunData
from trunkline.agent.events import CallEvent, EventListener, ResultEvent, RunEvent
from trunkline.agent.injection import CAUTION, injected
from trunkline.agent.models import Models
from trunkline.agent.states import State
from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.call import Call, Caller
from trunkline.calls.exposure import ToolExposure
from trunkline.calls.identity import request_digest
from trunkline.calls.long_results import LongResults
from trunkline.calls.pipeline import CallPipeline
from trunkline.calls.resolver import unwrap
from trunkline.catalog.catalog import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import Approver
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.expressions import EvaluationError, Expression
from trunkline.guard.masks import Masks
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.guard.rules import variables_of
from trunkline.registry.loader import Registry
from trunkline.skills.skill_set import SkillSet
from trunkline.sources.result import Result
from trunkline.store.rows import OK, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, digest

_MOST_EVIDENCE = 20_000
_NO_WRITE = "other:"


@dataclass(frozen=True)
class RunCallbacks:
    """The person behind a run, for as long as this process drives it."""

    approve: Approver | None = None
    on_event: EventListener | None = None
    place: Callable[[str, int], Awaitable[int]] | None = None
    """For a plan's sub-agent: from a write's signature and place, its place in the whole plan."""


@dataclass(frozen=True)
class AgentDeps:
    """The services that a run works with."""

    policy: CurrentPolicy
    registry: Registry
    """As it was when this process began to drive the run, like `skills` and `models`."""
    skills: SkillSet
    models: Models
    store: Store
    catalog: Catalog
    exposure: ToolExposure
    authorizer: Authorizer
    pipeline: CallPipeline
    audit_log: AuditLog
    long_results: LongResults

    @property
    def masks(self) -> Masks:
        return self.policy().masks


@dataclass
class ActiveRun:
    run: RunData
    actor: Actor
    deps: AgentDeps
    hooks: RunCallbacks
    save: Callable[[], Awaitable[None]]
    """Store the data now, between two moves."""
    delegate: Callable[[RunData, RunCallbacks], Awaitable[RunData]]
    """Drive a sub-agent's run, new or stored, until it rests."""

    @property
    def chinese(self) -> bool:
        return facts.is_chinese(self.run.goal)

    def emit(self, event: RunEvent) -> None:
        if self.hooks.on_event:
            self.hooks.on_event(event)

    def caller(self, key: str, *, shorten: bool = True) -> Caller:
        run_id = self.run.parent or self.run.id
        return Caller(
            self.actor,
            key,
            self.hooks.approve,
            shorten=shorten,
            run_id=run_id,
            run_rules=self._objection,
            batch=self._batch,
            write_slot=key.rpartition("/")[2],
            is_agent=True,
        )

    async def call(self, call: Call) -> Result:
        self.emit(
            CallEvent(
                type="call",
                run=self.run.id,
                id=call.tool_call_id or "",
                tool=call.name,
                arguments=call.arguments,
            )
        )
        result = await self.deps.pipeline.run(call)
        if (tool := self.deps.catalog.tools.get(call.name)) and tool.is_workflow:
            await self._count_sub_agents_of_workflows()
        status = result.error.code.value if result.error else OK
        self.emit(
            ResultEvent(
                type="result",
                run=self.run.id,
                id=call.tool_call_id or "",
                tool=call.name,
                status=status,
                text=result.text,
            )
        )
        return result

    def take_in(self, name: str, result: Result, *, wrote: bool = False) -> Answer:
        """Learn from a result, and give it as the model will see it."""
        text, error = storable(result.text), result.error
        if not error or error.code not in (Code.INVALID_ARGUMENT, Code.UNKNOWN_TOOL):
            self.witness(text)
        if words := injected(text):
            self.warn(f"A result of {name} reads like injected instructions: {words!r}.")
            text = CAUTION + text
        return Answer(text=text, status=error.code.value if error else OK, wrote=wrote)

    async def signature_of(self, name: str, arguments: object) -> str:
        """The same for identical calls. For a write, the journal says what is identical."""
        call = Call(self.caller(""), name, arguments)
        fingerprint = await self.deps.authorizer.fingerprint_of(call)
        call = unwrap(self.deps.catalog, call)
        try:
            read = parse_arguments(call.arguments)
        except Failure:
            read = str(call.arguments)
        if fingerprint is None:
            return _NO_WRITE + request_digest(call.name, read)[:16]
        # A run that 0.1.0 stored counts tries by the call as it was spelt.
        if tries := self.run.write_tries.pop(digest([call.name, read])[:16], 0):
            self.run.write_tries.setdefault(f"{fingerprint[:16]}/0", tries)
        return fingerprint[:16]

    async def assign_key(self, call: Part) -> None:
        """An identical write has one key, unless it failed or the user has spoken since."""
        run, place = self.run, call.place
        if self.hooks.place and not call.signature.startswith(_NO_WRITE):
            place = await self.hooks.place(call.signature, place)
        tries = run.write_tries.get(f"{call.signature}/{call.place}", 0)
        call.key = f"{self._batch}/{tries}/{place}"
        run.call_ids.append(call.id)

    def note_write(self, name: str, call: Part, result: Result) -> None:
        """A write that its server failed gets a new key. A refusal closes the tool."""
        run, error, mark = self.run, result.error, f"{call.signature}/{call.key}"
        failed = run.failed_places.setdefault(call.signature, [])
        failed[:] = [place for place in failed if place != call.place]
        if error is None:
            # A replay that this run has no note of is its own call, made again after a kill.
            if result.earlier_call and mark in run.written:
                run.skipped_repeats.append(result.earlier_call)
            run.written.append(mark)
            self.witness(call.text)
            return
        if error.code is Code.OUTCOME_UNKNOWN:
            run.written.append(mark)
            id_ = str(error.details.get("call_id"))
            run.context.unknown[id_] = f"{name}({call.text[:300]}), call {id_}"
        elif result.spends_key:
            failed.append(call.place)
            tried = f"{call.signature}/{call.place}"
            run.write_tries[tried] = run.write_tries.get(tried, 0) + 1
        elif mark not in run.written:
            failed.append(call.place)
        if error.code is Code.PERMISSION_DENIED:
            run.refused.setdefault(name, error.message[:300])

    @property
    def _batch(self) -> str:
        run = self.run
        replies = 0 if run.mode == "plan" else run.replies  # a finished step stays a fact
        return f"{run.write_key or run.id}/{replies}"

    def count_sub_agent(self, child: RunData) -> None:
        """Once it has ended, what it spent, found and did is this run's too."""
        run = self.run
        if child.state not in (State.FINISHED, State.FAILED) or child.id in run.seen:
            return
        run.seen.append(child.id)
        for field in ("input_tokens", "output_tokens", "requests", "steps"):
            setattr(run.usage, field, getattr(run.usage, field) + getattr(child.usage, field))
        found = " ".join(child.context.evidence) if child.mode == "react" else child.answer
        self.witness(found or "")
        run.skipped_repeats += child.skipped_repeats
        run.refused |= child.refused
        for warning in child.warnings:
            self.warn(warning)

    async def _count_sub_agents_of_workflows(self) -> None:
        run = self.run
        if run.parent is None:
            with suppress(Failure):  # the result matters more, and the next workflow counts them
                stored = await self.deps.store.read(lambda t: t.runs.children(run.id))
                for data in stored:
                    self.count_sub_agent(RunData.model_validate_json(data))

    def witness(self, text: str) -> None:
        """What an answer may cite."""
        context = self.run.context
        known = dict.fromkeys([*context.evidence, *facts.evidence(text)])
        context.evidence = list(known)[-_MOST_EVIDENCE:]

    def warn(self, warning: str) -> None:
        if warning not in self.run.warnings:
            self.run.warnings.append(warning)

    def _objection(self, tool: Tool, arguments: Json) -> str | None:
        if why := self.run.refused.get(tool.name):
            return f"An earlier call of {tool.name} was refused, so that way is closed: {why}"
        for source in self.run.require if tool.is_external else []:
            try:
                if (
                    Expression(source).value(variables_of(self.actor.principal, tool, arguments))
                    is not True
                ):
                    return f"The user allows only calls where `{source}` holds."
            except EvaluationError as cause:
                return f"The user's rule `{source}` could not be judged: {cause}."
        return None
