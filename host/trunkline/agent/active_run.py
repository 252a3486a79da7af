"""A run while one process works on it: its data, the services, and the caller's callbacks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from trunkline.agent import facts
from trunkline.agent.data import RunData, Usage
from trunkline.agent.events import CallEvent, EventListener, ResultEvent, RunEvent
from trunkline.agent.injection import INJECTION_NOTICE, find_injection
from trunkline.agent.messages import CallAnswer, CallKey
from trunkline.agent.models import Models
from trunkline.agent.outcome import RunWarning, WarningKind
from trunkline.agent.serialization import load_run
from trunkline.agent.states import ENDED
from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.call import Call, Caller
from trunkline.calls.exposure import ToolExposure
from trunkline.calls.long_results import LongResults
from trunkline.calls.pipeline import CallPipeline
from trunkline.calls.resource_links import ResourceLinks
from trunkline.catalog.catalog import Catalog
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline.guard.expressions import EvaluationError, Expression
from trunkline.guard.masks import Masks
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.guard.questions import Approver
from trunkline.guard.rules import variables_of
from trunkline.registry.loader import Registry
from trunkline.skills.skill_set import Skill, SkillSet
from trunkline.sources.result import Result
from trunkline.store.rows import OK, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

INVALID_CALL_CODES = (Code.INVALID_ARGUMENT, Code.UNKNOWN_TOOL)
"""The errors which say that the model wrote a call wrongly."""
LOOKUP_CALL_ID = "host:lookup"
"""The `tool_call_id` of the calls that find what a request names. No step can have it."""
_MAX_EVIDENCE = 20_000


@dataclass(frozen=True)
class RunCallbacks:
    """How a run reaches its caller, for as long as this process works on it."""

    approve: Approver | None = None
    on_event: EventListener | None = None


@dataclass(frozen=True)
class ParentLink:
    """What a sub-agent gets from the plan or workflow that runs it. It is not stored."""

    call_id: str | None = None
    """The call of the workflow. Another call may continue the same sub-agent later."""
    position_in_plan: Callable[[str, int], Awaitable[int]] | None = None
    """From a write's signature and its position in a message, its position in the whole plan."""


@dataclass(frozen=True)
class AgentDeps:
    """The services that a run works with."""

    policy: CurrentPolicy
    registry: Registry
    """As it was when this process began to work on the run, like `skills` and `models`."""
    skills: SkillSet
    models: Models
    store: Store
    catalogs: Catalogs
    exposure: ToolExposure
    authorizer: Authorizer
    pipeline: CallPipeline
    audit_log: AuditLog
    long_results: LongResults
    links: ResourceLinks
    person: str = ""
    """Whose run it is, once that is known."""

    async def for_person(self, person: str) -> Self:
        """With the tools that the person's own credentials give, and those credentials masked."""
        await self.catalogs.of(person)
        return replace(self, person=person)

    @property
    def catalog(self) -> Catalog:
        return self.catalogs.known(self.person)

    @property
    def masks(self) -> Masks:
        return self.policy().masks.of(self.person)

    def runnable_skills(self, actor: Actor) -> list[Skill]:
        """By what is known of the servers so far. The call itself is guarded like any other."""
        tools = self.catalog.tools
        return [
            skill
            for skill in self.skills.skills.values()
            if skill.workflow and skill.tool in tools and actor.may_use(tools[skill.tool])
        ]


@dataclass
class ActiveRun:
    """A run whose lease this process holds. Every step of the loop is given one."""

    run: RunData
    actor: Actor
    deps: AgentDeps
    callbacks: RunCallbacks
    parent_link: ParentLink
    save: Callable[[], Awaitable[None]]
    """Store the data now, between two moves."""
    run_sub_agent: Callable[[RunData, RunCallbacks, ParentLink], Awaitable[RunData]]
    """Start or continue a sub-agent, until it ends or waits."""
    is_retried: bool = False
    """This process resumed it after its model was unavailable."""
    is_stopping: bool = False
    """The user has asked to stop it."""

    @property
    def is_chinese(self) -> bool:
        return self.language == "zh"

    @property
    def language(self) -> str:
        return self.run.language

    def runnable_skills(self) -> list[Skill]:
        return self.deps.runnable_skills(self.actor)

    def emit(self, event: RunEvent) -> None:
        if self.callbacks.on_event:
            self.callbacks.on_event(event)

    def caller(self, key: CallKey | None, *, shorten: bool = True) -> Caller:
        return Caller(
            self.actor,
            key.text if key else None,
            self.callbacks.approve,
            shorten=shorten,
            run_id=self.run.parent or self.run.id,
            parent_id=self.parent_link.call_id,
            run_rules=self._find_refusal,
            batch=key.batch if key else self.run.batch,
            write_slot=str(key.position) if key else None,
            is_agent=True,
        )

    async def call(self, call: Call) -> Result:
        """Send a call through the pipeline, with an event before and after it."""
        run, id_, name = self.run.id, call.tool_call_id or "", call.name
        self.emit(CallEvent(type="call", run=run, id=id_, tool=name, arguments=call.arguments))
        self._sync_links()
        result = await self.deps.pipeline.run(call, for_model=call.caller.shorten)
        self._sync_links()
        if (tool := self.deps.catalog.tools.get(name)) and tool.is_workflow:
            await self._count_sub_agents_of_workflows()
        status = _status_of(result)
        self.emit(
            ResultEvent(type="result", run=run, id=id_, tool=name, status=status, text=result.text)
        )
        return result

    def _sync_links(self) -> None:
        """The run stores its links, so that it can follow them in another process."""
        run, links = self.run, self.deps.links
        owner = run.parent or run.id
        links.restore_run(run.person, owner, run.context.links)
        run.context.links = links.of_run(run.person, owner)

    def record_result(self, name: str, result: Result, *, is_write: bool = False) -> CallAnswer:
        """Add a result to the evidence, and return it as the model will see it."""
        text, status = storable(result.text), _status_of(result)
        if status not in INVALID_CALL_CODES:  # such an error repeats what the model made up
            self.add_evidence(text)
        if phrase := find_injection(text):
            warning = f"A result of {name} reads like injected instructions: {phrase!r}."
            self.warn("injected_result", warning, phrase)
            text = INJECTION_NOTICE + text
        return CallAnswer(body=text, status=status, is_write=is_write)

    def add_evidence(self, text: str) -> None:
        """The answer may cite the identifiers and figures in this text."""
        known, evidence = self._known_evidence, self.run.context.evidence
        new = [one for one in dict.fromkeys(facts.find_evidence(text)) if one not in known]
        known.update(new)
        evidence += new
        known.difference_update(evidence[:-_MAX_EVIDENCE])
        del evidence[:-_MAX_EVIDENCE]

    @cached_property
    def _known_evidence(self) -> set[str]:
        return set(self.run.context.evidence)

    def warn(self, kind: WarningKind, text: str, subject: str = "") -> None:
        output = self.run.output
        if text not in output.warnings:
            output.warnings.append(text)
            output.typed_warnings.append(RunWarning(kind, text, subject))

    def count_sub_agent(self, child: RunData) -> None:
        """Once a sub-agent has ended, add what it used, found and did to this run."""
        run = self.run
        if child.state not in ENDED or child.id in run.counted_sub_agents:
            return
        run.usage.add_sub_agent(child.usage, run.stopped_sub_agents.pop(child.id, Usage()))
        if child.resume_point:
            run.stopped_sub_agents[child.id] = child.usage
        else:
            run.counted_sub_agents.append(child.id)
        if child.mode == "react":
            self.add_evidence(" ".join(child.context.evidence))
        else:
            self.add_evidence(child.output.answer or "")
        run.writes.skipped_repeats += child.writes.skipped_repeats
        if child.context.unfinished or child.writes.has_continued:
            run.context.unfinished = child.context.unfinished
            run.writes.has_continued |= child.writes.has_continued
        run.writes.refused_tools |= child.writes.refused_tools
        for warning in child.output.list_warnings():
            self.warn(warning.kind, warning.text, warning.subject)

    async def _count_sub_agents_of_workflows(self) -> None:
        run = self.run
        if run.parent is None:
            with suppress(Failure):  # the result matters more, and the next workflow counts them
                for stored in await self.deps.store.read(lambda t: t.runs.children(run.id)):
                    self.count_sub_agent(load_run(stored))

    def _find_refusal(self, tool: Tool, arguments: Json) -> str | None:
        """Why the run's own rules refuse a call, if they do."""
        if self.is_stopping:
            return "The run was stopped first."
        if why := self.run.writes.refused_tools.get(tool.name):
            return f"An earlier call of {tool.name} was refused, so this one is refused too: {why}"
        if tool.is_builtin or tool.is_workflow:  # the calls that they make are checked
            return None
        for source in self.run.options.require:
            try:
                variables = variables_of(self.actor, tool, arguments)
                if Expression(source).value(variables) is not True:
                    return f"The user allows only calls where `{source}` is true."
            except EvaluationError as cause:
                return f"The user's rule `{source}` could not be evaluated: {cause}."
        return None


def _status_of(result: Result) -> str:
    return result.error.code.value if result.error else OK
