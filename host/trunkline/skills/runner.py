"""Running steps in the order of their dependencies, for workflows and for plans."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime

from trunkline.calls.children import may_have_written
from trunkline.calls.resolver import check_source_is_up
from trunkline.catalog.catalog import Catalog
from trunkline.guard.expressions import EvaluationError
from trunkline.guard.permissions import Actor, check_permission
from trunkline.guard.reasons import may_see_reasons
from trunkline.guard.timeouts import PausableTimeout
from trunkline.registry.document import find_similar
from trunkline.skills.item_calls import CallItem, end_at_timeout, read_items, write_items
from trunkline.skills.item_values import evaluate_items
from trunkline.skills.items import ItemList
from trunkline.skills.step_retries import find_steps_to_run_again
from trunkline.skills.steps import (
    MAX_CONCURRENT_CALLS,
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
from trunkline_common.errors import Code, Failure, first_error
from trunkline_common.json_values import Json

_FAILED_CHECK = "Its result did not pass the step's `check`."


@dataclass
class StepRunner:
    """Runs a list of steps. It changes `outcomes`, `sent` and `item_lists` in place."""

    steps: Sequence[Step]
    inputs: Json
    outcomes: dict[str, StepOutcome]
    """They are added as steps end."""
    sent: dict[str, SentStep]
    """The writes that were begun, and are not known to be done or to have failed."""
    item_lists: dict[str, ItemList]
    """Those of the steps with `each` that were begun. A list of writes changes only by an edit."""
    call: Callable[[Step, Json], Awaitable[Result]]
    call_item: CallItem
    delegate: Callable[[Step, str], Awaitable[StepOutcome]]
    is_write: Callable[[Step], bool]
    save: Callable[[], Awaitable[None]]
    began: datetime
    """What `now` is, on every try: a write whose arguments changed would be another write."""
    language: str = "en"
    prepare_writes: Callable[[Step, ItemList], Awaitable[None]] | None = None
    """It gets a new list of writes before that is saved."""

    def reopen(self, *also: StepStatus) -> dict[str, StepOutcome]:
        """Before `run` continues an earlier try: remove and return the outcomes to try again.

        `also` has the statuses that are final, and are tried again all the same.
        """
        for id_, listed in list(self.item_lists.items()):
            is_done = id_ in self.outcomes and self.outcomes[id_].is_final
            if listed.is_write and not listed.is_begun and not is_done:
                del self.item_lists[id_]
        open_ = {id_: o for id_, o in self.outcomes.items() if not o.is_final or o.status in also}
        failed = {
            step.id for step, _ in self.with_status("failed", "partial", "blocked") if step.optional
        }
        failed -= self._reads_that_failed_steps_need()
        again = find_steps_to_run_again(
            self.steps,
            unfinished=open_.keys() - failed,
            failed=open_.keys() & failed,
            begun_writes={step.id for step in self.steps if self._has_begun_to_write(step)},
        )
        return {id_: self.outcomes.pop(id_) for id_ in again if id_ in self.outcomes}

    async def run(self, deadline: float | None = None) -> None:
        """Each step that has no outcome gets one. Independent steps run concurrently."""
        overall, waiting = PausableTimeout(deadline), set[str]()
        slots, tasks = asyncio.Semaphore(MAX_CONCURRENT_CALLS), dict[str, asyncio.Task[None]]()

        async def run_when_ready(step: Step) -> None:
            if earlier := [tasks[id_] for id_ in step.dependencies if id_ in tasks]:
                await asyncio.wait(earlier)
            is_begun = step.id in self.sent or self.write_list(step) is not None
            has_slot_per_item = step.each is not None and not (is_begun or self.is_write(step))
            async with nullcontext() if has_slot_per_item else slots:
                outcome = None if is_begun else self._outcome_if_blocked(step, waiting)
                outcome = outcome or await self._run_with_timeout(step, overall, slots)
            self.outcomes[step.id] = outcome
            if outcome.status == "ok":
                self.sent.pop(step.id, None)
            await self.save()

        try:
            async with asyncio.TaskGroup() as group:
                for step in self.steps:
                    if step.id not in self.outcomes:
                        tasks[step.id] = group.create_task(run_when_ready(step))
        except* Failure as failures:
            raise first_error(failures) from None

    def variables(self) -> Json:
        """A step that gave no result is absent, so `has(steps.x)` is false for it."""
        done = {
            id_: self._as_variable(id_, outcome)
            for id_, outcome in self.outcomes.items()
            if outcome.has_result
        }
        return {"inputs": self.inputs, "steps": done, "language": self.language, "now": self.began}

    def write_list(self, step: Step) -> ItemList | None:
        """The step's items, if they are writes and have been evaluated."""
        listed = self.item_lists.get(step.id)
        return listed if listed and listed.is_write else None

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

    def _reads_that_failed_steps_need(self) -> set[str]:
        """Unless these are tried again, the required steps that read them can never succeed."""
        stuck = [step for step, _ in self.with_status("failed", required=True)]
        needed = {id_ for step in stuck if not self._has_begun_to_write(step) for id_ in step.reads}
        failed = self.with_status("failed")
        return {step.id for step, _ in failed if step.id in needed and not self.is_write(step)}

    def _has_begun_to_write(self, step: Step) -> bool:
        if self.write_list(step):
            return True
        outcome = self.outcomes.get(step.id)
        if outcome and outcome.status == "failed" and outcome.error:
            details = outcome.error.details
            if details.stopped_partway:  # it is a workflow or code, which knows best
                return details.has_written
        if step.id in self.sent:
            return True
        if outcome is None or outcome.status in ("skipped", "blocked"):
            return False
        return bool(step.goal) or (self.is_write(step) and outcome.status != "failed")

    def _as_variable(self, step_id: str, outcome: StepOutcome) -> Json:
        listed = self.item_lists.get(step_id)
        if listed is None:
            return outcome.as_variable()
        whole = outcome.as_variable() if outcome.status == "ok" else {}  # its text has gaps
        return whole | {"results": listed.results()}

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

    async def _run_with_timeout(
        self, step: Step, overall: PausableTimeout, slots: asyncio.Semaphore
    ) -> StepOutcome:
        if overall.is_expired:
            return StepOutcome.of_failure(
                Failure(Code.TIMEOUT, "The deadline passed before it could start.")
            )
        try:
            try:
                async with overall.running(), PausableTimeout(step.timeout).running():
                    outcome = await self._run_step(step, slots)
            except TimeoutError:
                outcome = self._outcome_at_timeout(step)
            return self._checked(step, outcome)
        except EvaluationError as cause:
            absent = (
                find_references(step.expressions(), "steps")
                - set(self.variables()["steps"])
                - {step.id}
            )
            is_skipped = absent and all(self.outcomes[id_].status == "skipped" for id_ in absent)
            if is_skipped and not self.write_list(step):
                return StepOutcome(status="skipped")
            why = f"the step {min(absent)} gave no result" if absent else str(cause)
            return StepOutcome.of_failure(
                Failure(Code.INVALID_ARGUMENT, f"An expression has no value: {why}.")
            )

    def _outcome_at_timeout(self, step: Step) -> StepOutcome:
        if listed := self.item_lists.get(step.id):
            return end_at_timeout(step, listed)
        is_one_call = step.each is None or step.id in self.sent
        return StepOutcome.of_timeout(may_have_written=is_one_call and self.is_write(step))

    async def _run_step(self, step: Step, slots: asyncio.Semaphore) -> StepOutcome:
        if sent := self.sent.get(step.id):
            if step.each is None:
                return await self._write(step, sent)
            if sent.may_have_left:
                return _edited_after_writes(1)
            del self.sent[step.id]  # an edit gave it `each` while it waited for approval
        if listed := self.write_list(step):
            if listed.source == step.item_source:
                return await write_items(step, listed, self.call_item, self.save)
            if listed.max_sent:
                return await self._continue_edited(step, listed)
            del self.item_lists[step.id]
        variables, earlier_reads = self.variables(), self.item_lists.pop(step.id, None)
        if not _meets_condition(step, variables):
            return StepOutcome(status="skipped")
        if step.goal:
            return await self.delegate(step, compile_template(step.goal).text(variables))
        if step.each is not None:
            return await self._run_items(step, variables, earlier_reads, slots)
        arguments = evaluate_templates(step.arguments, variables)
        if self.is_write(step):
            return await self._write(step, SentStep(arguments=arguments))
        return StepOutcome.of_result(await self.call(step, arguments))

    async def _run_items(
        self, step: Step, variables: Json, earlier_reads: ItemList | None, slots: asyncio.Semaphore
    ) -> StepOutcome:
        try:
            items = await asyncio.to_thread(evaluate_items, step, variables)
        except Failure as refusal:
            return StepOutcome.of_failure(refusal)
        listed = ItemList(items=items, is_write=self.is_write(step), source=step.item_source)
        if not listed.is_write:
            if earlier_reads:  # a read that is made again would need another approval
                listed.keep_results_of(earlier_reads)
            self.item_lists[step.id] = listed
            return await read_items(step, listed, self.call_item, slots)
        if self.prepare_writes:
            await self.prepare_writes(step, listed)
        self.item_lists[step.id] = listed
        return await write_items(step, listed, self.call_item, self.save)

    async def _continue_edited(self, step: Step, listed: ItemList) -> StepOutcome:
        """An edit may change or leave out the items that were not sent, and no others."""
        variables = self.variables()
        try:
            is_wanted = _meets_condition(step, variables)
            items = await asyncio.to_thread(evaluate_items, step, variables) if is_wanted else None
        except Failure as refusal:
            return StepOutcome.of_failure(refusal)
        items = listed.done if items is None else items
        if not listed.replace_unsent(items, step.item_source):
            return _edited_after_writes(listed.max_sent)
        return await write_items(step, listed, self.call_item, self.save)

    def _checked(self, step: Step, outcome: StepOutcome) -> StepOutcome:
        if not (outcome.has_result and step.check):
            return outcome
        variables = self.variables()
        variables["steps"][step.id] = self._as_variable(step.id, outcome)
        if compile_condition(step.check).value(variables) is True:
            return outcome
        if not self.write_list(step):
            self.item_lists.pop(step.id, None)  # a later try reads them again
        message = in_language(step.otherwise or "", self.language) or _FAILED_CHECK
        inputs = sorted(find_references(step.expressions(), "inputs"))
        return StepOutcome.of_failure(
            Failure(Code.NO_DATA, compile_template(message).text(variables), inputs=inputs)
        )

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


def may_write(catalog: Catalog, step: Step) -> bool:
    """A step whose tool is not known may write, and so may a sub-agent."""
    tool = catalog.find_known(step.tool or "")
    return tool is None or tool.is_write


def _meets_condition(step: Step, variables: Json) -> bool:
    """A `when` that reads `item` is for the items, and not for the step."""
    if not step.when or step.item_filter:
        return True
    return compile_condition(step.when).value(variables) is True


def _edited_after_writes(sent: int) -> StepOutcome:
    message = (
        f"It was edited after some of its writes were sent ({sent:,}), and no longer starts with "
        "them, so nothing more was sent. Undo the edit, and leave out later items with `when`."
    )
    return StepOutcome.of_failure(Failure(Code.CONFLICT, message))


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
