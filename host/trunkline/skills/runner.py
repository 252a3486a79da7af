"""Running steps in the order of their dependencies, for workflows and for plans."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from trunkline.calls.children import may_have_written
from trunkline.calls.resolver import check_source_is_up
from trunkline.catalog.catalog import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.expressions import EvaluationError
from trunkline.guard.permissions import Actor, check_permission
from trunkline.guard.reasons import may_see_reasons
from trunkline.guard.timeouts import PausableTimeout
from trunkline.registry.document import find_similar
from trunkline.skills.steps import (
    SentStep,
    Step,
    StepOutcome,
    StepStatus,
    compile_condition,
    compile_template,
    evaluate_templates,
    find_references,
    in_language,
)
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object

_MAX_CONCURRENT_STEPS = 16
_FAILED_CHECK = "Its result did not pass the step's `check`."


@dataclass
class StepRunner:
    """Runs a list of steps. It changes `outcomes` and `sent` in place. Its owner stores them."""

    steps: Sequence[Step]
    inputs: Json
    outcomes: dict[str, StepOutcome]
    """The final outcomes of an earlier try are kept. The others are added as steps end."""
    sent: dict[str, SentStep]
    """The writes that were begun, and are not known to be done or to have failed."""
    call: Callable[[Step, Json], Awaitable[Result]]
    delegate: Callable[[Step, str], Awaitable[StepOutcome]]
    is_write: Callable[[Step], bool]
    save: Callable[[], Awaitable[None]]
    began: datetime
    """What `now` is, on every try: a write whose arguments changed would be another write."""
    language: str = "en"

    async def run(self, deadline: float | None = None) -> None:
        """Independent steps run concurrently, and every step gets an outcome."""
        for id_ in [id_ for id_, old in self.outcomes.items() if not old.is_final]:
            del self.outcomes[id_]
        overall, waiting = PausableTimeout(deadline), set[str]()
        slots, tasks = asyncio.Semaphore(_MAX_CONCURRENT_STEPS), dict[str, asyncio.Task[None]]()

        async def run_when_ready(step: Step) -> None:
            if earlier := [tasks[id_] for id_ in step.dependencies if id_ in tasks]:
                await asyncio.wait(earlier)
            async with slots:
                blocked = None if step.id in self.sent else self._outcome_if_blocked(step, waiting)
                self.outcomes[step.id] = blocked or await self._run_with_timeout(step, overall)
            if self.outcomes[step.id].status == "ok":
                self.sent.pop(step.id, None)
            await self.save()

        try:
            async with asyncio.TaskGroup() as group:
                for step in self.steps:
                    if step.id not in self.outcomes:
                        tasks[step.id] = group.create_task(run_when_ready(step))
        except* Failure as failures:
            raise failures.exceptions[0] from None

    def variables(self) -> Json:
        """A step that gave no result is absent, so `has(steps.x)` is false for it."""
        done = {id_: _as_variable(one) for id_, one in self.outcomes.items() if one.status == "ok"}
        return {"inputs": self.inputs, "steps": done, "language": self.language, "now": self.began}

    def with_status(
        self, *statuses: StepStatus, required: bool = False
    ) -> list[tuple[Step, StepOutcome]]:
        """In the order of the steps. With `required`, optional steps are left out."""
        return [
            (step, outcome)
            for step in self.steps
            if (outcome := self.outcomes.get(step.id))
            and outcome.status in statuses
            and not (required and step.optional)
        ]

    def _outcome_if_blocked(self, step: Step, waiting: set[str]) -> StepOutcome | None:
        """`waiting` has the steps that are blocked only until an approval. This may add to it."""
        dependencies = step.dependencies
        for other in self.steps:
            if other.id not in dependencies:
                continue
            status = self.outcomes[other.id].status
            if status == "waiting" or other.id in waiting:
                waiting.add(step.id)
                return StepOutcome(status="blocked", text=f"It waits for the step {other.id}.")
            if status in ("failed", "blocked", "unknown") and not other.optional:
                return StepOutcome(status="blocked", text=f"It needs the step {other.id}.")
        return None

    async def _run_with_timeout(self, step: Step, overall: PausableTimeout) -> StepOutcome:
        if overall.is_expired:
            return StepOutcome.of_failure(
                Failure(Code.TIMEOUT, "The deadline passed before it could start.")
            )
        try:
            async with overall.running(), PausableTimeout(step.timeout).running():
                return await self._run_step(step)
        except EvaluationError as cause:
            absent = (
                find_references(step.expressions(), "steps")
                - set(self.variables()["steps"])
                - {step.id}
            )
            if absent and all(self.outcomes[id_].status == "skipped" for id_ in absent):
                return StepOutcome(status="skipped")
            why = f"the step {min(absent)} gave no result" if absent else str(cause)
            return StepOutcome.of_failure(
                Failure(Code.INVALID_ARGUMENT, f"An expression has no value: {why}.")
            )
        except TimeoutError:
            if self.is_write(step):
                message = "It ran out of time, and may have happened. Do not send it again."
                return StepOutcome.of_failure(Failure(Code.OUTCOME_UNKNOWN, message))
            return StepOutcome.of_failure(Failure(Code.TIMEOUT, "It ran out of time."))

    async def _run_step(self, step: Step) -> StepOutcome:
        variables = self.variables()
        if sent := self.sent.get(step.id):
            outcome = await self._write(step, sent)
        elif step.when and compile_condition(step.when).value(variables) is not True:
            return StepOutcome(status="skipped")
        elif step.goal:
            outcome = await self.delegate(step, compile_template(step.goal).text(variables))
        elif self.is_write(step):
            arguments = evaluate_templates(step.arguments, variables)
            outcome = await self._write(step, SentStep(arguments=arguments))
        else:
            outcome = StepOutcome.of_result(
                await self.call(step, evaluate_templates(step.arguments, variables))
            )
        if outcome.status == "ok" and step.check:
            variables["steps"][step.id] = _as_variable(outcome)
            if compile_condition(step.check).value(variables) is not True:
                message = in_language(step.otherwise or "", self.language) or _FAILED_CHECK
                inputs = sorted(find_references(step.expressions(), "inputs"))
                return StepOutcome.of_failure(
                    Failure(Code.NO_DATA, compile_template(message).text(variables), inputs=inputs)
                )
        return outcome

    async def _write(self, step: Step, sent: SentStep) -> StepOutcome:
        """Whatever other steps give on a later try, this one is sent as it was the first time."""
        may_have_left = sent.may_have_left
        if not may_have_left:
            self.sent[step.id], sent.may_have_left = sent, True
            await self.save()
        result = await self.call(step, sent.arguments)
        # A refusal of this try does not show that an earlier try was not sent.
        if not may_have_written(result) and (result.is_stored_for_key or not may_have_left):
            if result.error and result.error.code is Code.APPROVAL_REQUIRED:
                sent.may_have_left = False  # what a person approves is what is then sent
            else:
                del self.sent[step.id]
        return StepOutcome.of_result(result)

    def restore_sent_arguments(self, begun: Collection[str]) -> None:
        """Fill in `sent` for progress that 0.1.0 stored, which had none.

        The stored outcomes are those of the first try, so they give the same arguments again.
        """
        for step, _ in self.with_status("unknown", "failed"):
            if step.id in begun and step.id not in self.sent and step.tool:
                with suppress(EvaluationError):
                    arguments = evaluate_templates(step.arguments, self.variables())
                    self.sent[step.id] = SentStep(arguments=arguments, may_have_left=True)


def may_write(tools: Mapping[str, Tool], step: Step) -> bool:
    """A step whose tool is not known may write, and so may a sub-agent."""
    tool = tools.get(step.tool or "")
    return tool is None or tool.is_write


async def check_tools(catalog: Catalog, actor: Actor, steps: Sequence[Step]) -> None:
    """Refuse before anything runs. An optional step may lack its server, or the permission."""
    named = [(step, step.tool) for step in steps if step.tool]
    tools = await asyncio.gather(*(catalog.find(name) for _, name in named))
    for (step, name), tool in zip(named, tools, strict=True):
        owners = catalog.possible_owners(name)
        down = next((server for server in owners if server.error), None)
        if tool and not step.optional:
            check_permission(actor, tool)
        if down and not step.optional and (tool is None or tool.source is down):
            if down.refusal:
                check_source_is_up(down, actor)
            state = f"down: {down.start_error}" if may_see_reasons(actor) else "unavailable"
            message = f"The step {step.id} needs the server {down.name}, which is {state}."
            raise Failure(Code.UNAVAILABLE, f"{message} This call ran no step.")
        if tool is None and not down and (owners or not step.optional):
            similar = find_similar(
                name, (n for n, t in catalog.tools.items() if actor.may_use(t)), 3
            )
            advice = f" Similar names: {', '.join(similar)}." if similar else ""
            raise Failure(
                Code.UNKNOWN_TOOL, f"The step {step.id} names an unknown tool: {name}.{advice}"
            )


def _as_variable(outcome: StepOutcome) -> Json:
    return {"text": outcome.text} | as_object(outcome.data)
