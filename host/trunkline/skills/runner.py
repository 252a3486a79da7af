"""The one runner of steps, for workflows and for plans."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from trunkline.calls.children import may_have_written
from trunkline.catalog.catalog import Catalog
from trunkline.guard.expressions import EvaluationError
from trunkline.guard.permissions import Principal, check_permission
from trunkline.guard.timeouts import PausableTimeout
from trunkline.registry.document import find_similar
from trunkline.skills.steps import (
    SentStep,
    Step,
    StepOutcome,
    bare,
    expression,
    fill,
    in_language,
    reads,
    template,
)
from trunkline.sources.result import Result
from trunkline.store.rows import storable
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object

_AT_ONCE = 16
_KEPT = ("ok", "skipped", "unknown")


@dataclass
class StepRunner:
    steps: Sequence[Step]
    inputs: Json
    outcomes: dict[str, StepOutcome]
    """Those of an earlier try are facts, unless they failed. It is filled in as steps end."""
    sent: dict[str, SentStep]
    """The writes that were begun, and are not known to be done or to have failed."""
    call: Callable[[Step, Json], Awaitable[Result]]
    delegate: Callable[[Step, str], Awaitable[StepOutcome]]
    writes: Callable[[Step], bool]
    save: Callable[[], Awaitable[None]]
    began: datetime
    """What `now` is, on every try: a write whose arguments changed would be another write."""
    language: str = "en"

    async def run(self, deadline: float | None = None) -> None:
        """Independent steps run side by side, and every step gets an outcome."""
        for id_ in [id_ for id_, old in self.outcomes.items() if old.status not in _KEPT]:
            del self.outcomes[id_]
        overall = PausableTimeout(deadline)
        slots, tasks = asyncio.Semaphore(_AT_ONCE), dict[str, asyncio.Task[None]]()

        async def in_turn(step: Step) -> None:
            if earlier := [tasks[id_] for id_ in step.after if id_ in tasks]:
                await asyncio.wait(earlier)
            async with slots:
                obstacle = None if step.id in self.sent else self._obstacle(step)
                self.outcomes[step.id] = obstacle or await self._timed(step, overall)
            if self.outcomes[step.id].status == "ok":
                self.sent.pop(step.id, None)
            await self.save()

        try:
            async with asyncio.TaskGroup() as group:
                for step in self.steps:
                    if step.id not in self.outcomes:
                        tasks[step.id] = group.create_task(in_turn(step))
        except* Failure as failures:
            raise failures.exceptions[0] from None

    def variables(self) -> Json:
        """A step that gave no result is absent, so that `has(steps.x)` tells."""
        done = {id_: _seen(one) for id_, one in self.outcomes.items() if one.status == "ok"}
        return {"inputs": self.inputs, "steps": done, "language": self.language, "now": self.began}

    def having(self, *statuses: str, required: bool = False) -> list[tuple[Step, StepOutcome]]:
        ended = ((step, self.outcomes[step.id]) for step in self.steps if step.id in self.outcomes)
        return [(s, o) for s, o in ended if o.status in statuses and not (required and s.optional)]

    def _obstacle(self, step: Step) -> StepOutcome | None:
        for other in self.steps:
            status = other.id in step.after and self.outcomes[other.id].status
            if status == "waiting" or (status == "blocked" and self._waits(other)):
                return StepOutcome(
                    status="blocked", text=f"It waits for the step {other.id}.", data="waits"
                )
            if status in ("failed", "blocked", "unknown") and not other.optional:
                return StepOutcome(status="blocked", text=f"It needs the step {other.id}.")
        return None

    def _waits(self, step: Step) -> bool:
        return self.outcomes[step.id].data == "waits"

    async def _timed(self, step: Step, overall: PausableTimeout) -> StepOutcome:
        if overall.is_expired:
            return failed(Failure(Code.TIMEOUT, "The deadline passed before it could start."))
        try:
            async with overall.running(), PausableTimeout(step.timeout).running():
                return await self._perform(step)
        except EvaluationError as cause:
            absent = reads(step.expressions(), "steps") - set(self.variables()["steps"]) - {step.id}
            if absent and all(self.outcomes[id_].status == "skipped" for id_ in absent):
                return StepOutcome(status="skipped")
            why = f"the step {min(absent)} gave no result" if absent else str(cause)
            return failed(Failure(Code.INVALID_ARGUMENT, f"An expression has no value: {why}."))
        except TimeoutError:
            if self.writes(step):
                said = "It ran out of time, and may have happened. Do not send it again."
                return failed(Failure(Code.OUTCOME_UNKNOWN, said))
            return failed(Failure(Code.TIMEOUT, "It ran out of time."))

    async def _perform(self, step: Step) -> StepOutcome:
        variables = self.variables()
        if sent := self.sent.get(step.id):
            outcome = await self._write(step, sent)
        elif step.when and expression(bare(step.when)).value(variables) is not True:
            return StepOutcome(status="skipped")
        elif step.goal:
            outcome = await self.delegate(step, template(step.goal).text(variables))
        elif self.writes(step):
            arguments = fill(step.arguments, variables)
            outcome = await self._write(step, SentStep(arguments=arguments))
        else:
            outcome = outcome_of(await self.call(step, fill(step.arguments, variables)))
        if outcome.status == "ok" and step.check:
            variables["steps"][step.id] = _seen(outcome)
            if expression(bare(step.check)).value(variables) is not True:
                said = in_language(step.otherwise, self.language) or "Its result will not do."
                asks = sorted(reads(step.expressions(), "inputs"))
                return failed(Failure(Code.NO_DATA, template(said).text(variables), inputs=asks))
        return outcome

    async def _write(self, step: Step, sent: SentStep) -> StepOutcome:
        """Whatever other steps give on a later try, this one is sent as it was the first time."""
        may_have_left = sent.may_have_left
        if not may_have_left:
            self.sent[step.id], sent.may_have_left = sent, True
            await self.save()
        result = await self.call(step, sent.arguments)
        # A refusal says nothing of an earlier try.
        if not may_have_written(result) and (result.spends_key or not may_have_left):
            if result.error and result.error.code is Code.APPROVAL_REQUIRED:
                sent.may_have_left = False  # what a person approves is what is then sent
            else:
                del self.sent[step.id]
        return outcome_of(result)

    def recall_arguments(self, begun: Collection[str]) -> None:
        """For progress that was stored without them: the outcomes so far still give the same."""
        for step, _ in self.having("unknown", "failed"):
            if step.id in begun and step.id not in self.sent and step.tool:
                with suppress(EvaluationError):
                    arguments = fill(step.arguments, self.variables())
                    self.sent[step.id] = SentStep(arguments=arguments, may_have_left=True)


def outcome_of(result: Result) -> StepOutcome:
    if result.error:
        return failed(result.error)
    text, earlier = storable(result.text), result.earlier_call
    return StepOutcome(status="ok", text=text, data=result.data, earlier_call=earlier)


def failed(failure: Failure) -> StepOutcome:
    error, text = failure.as_dict(), storable(failure.message)
    if failure.code is Code.APPROVAL_REQUIRED:
        return StepOutcome(status="waiting", text=text, error=error)
    unknown = failure.code is Code.OUTCOME_UNKNOWN
    return StepOutcome(status="unknown" if unknown else "failed", text=text, error=error)


async def check_tools(catalog: Catalog, who: Principal, steps: Sequence[Step]) -> None:
    """Refuse before anything runs. An optional step may lack its server, or the permission."""
    named = [(step, step.tool) for step in steps if step.tool]
    tools = await asyncio.gather(*(catalog.find(name) for _, name in named))
    for (step, name), tool in zip(named, tools, strict=True):
        owners = catalog.possible_owners(name)
        down = next((server for server in owners if server.error), None)
        if tool and not step.optional:
            check_permission(who, tool)
        if down and not step.optional and (tool is None or tool.source is down):
            said = f"The step {step.id} needs the server {down.name}, which is down: {down.error}."
            raise Failure(Code.UNAVAILABLE, f"{said} This call ran no step.")
        if tool is None and not down and (owners or not step.optional):
            close = find_similar(name, (n for n, t in catalog.tools.items() if who.may_use(t)), 3)
            advice = f" The nearest are: {', '.join(close)}." if close else ""
            raise Failure(Code.UNKNOWN_TOOL, f"The step {step.id} names no tool: {name}.{advice}")


def _seen(outcome: StepOutcome) -> Json:
    return {"text": outcome.text} | as_object(outcome.data)
