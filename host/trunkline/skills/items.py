"""The items of a step that has `each`: their stored form, and what is said about them."""

from typing import Any

from pydantic import BaseModel

from trunkline.guard.failures import without_advice
from trunkline.skills.steps import StepError, StepOutcome
from trunkline.store.rows import storable
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_object

ITEM_ERROR = "item_error"
"""The only key of an entry of `results` whose item failed. Its other fields have no value."""
_MAX_FAILURES_NAMED = 10
_MAX_REASON_CHARS = 300


class Item(BaseModel):
    """One call of a step that has `each`."""

    index: int
    """Its place in the list that `each` gave, which `when` does not change."""
    label: str
    """A short form of its value."""
    arguments: Json
    outcome: StepOutcome | None = None

    @property
    def is_waiting(self) -> bool:
        return self.outcome is not None and self.outcome.status == "waiting"

    @property
    def is_done(self) -> bool:
        return self.outcome is not None and self.outcome.status == "ok"

    def call_id(self, step_id: str) -> str:
        return f"{step_id}[{self.index}]"

    def name(self, step_id: str) -> str:
        return f"{self.call_id(step_id)} ({self.label})"


class ItemList(BaseModel):
    """The items of one step. It is stored when the step starts and ends, and not for each item."""

    items: list[Item]
    is_write: bool
    source: str = ""
    """The `Step.item_source` that it was made from."""
    max_sent: int = 0
    """No write after this many items was sent. While they are being sent, it is all of them."""

    @property
    def done(self) -> list[Item]:
        return [item for item in self.items if item.is_done]

    @property
    def not_done(self) -> list[Item]:
        return [item for item in self.items if not item.is_done]

    @property
    def not_reached(self) -> list[Item]:
        """The writes that were surely never tried."""
        return [item for item in self.items[self.max_sent :] if item.outcome is None]

    @property
    def is_begun(self) -> bool:
        """Whether a write may have been sent, or a person has been asked about one."""
        return self.max_sent > 0 or any(item.is_waiting for item in self.items)

    def replace_unsent(self, items: list[Item], source: str) -> bool:
        """False, with no change, unless `items` starts with those that may have been sent."""
        sent = self.items[: self.max_sent]
        if _as_calls(items[: len(sent)]) != _as_calls(sent):
            return False
        self.items, self.source = [*sent, *items[len(sent) :]], source
        return True

    def keep_results_of(self, earlier: "ItemList") -> None:
        """Take the result of each item that an earlier try did with the same arguments."""
        done = {item.index: item for item in earlier.done}
        for item in self.items:
            if item.index in done and done[item.index].arguments == item.arguments:
                item.outcome = done[item.index].outcome

    def results(self) -> list[Json]:
        """The value of `steps.ID.results`. A failed item keeps its place."""
        return [_as_entry(item.outcome) for item in self.items if item.outcome]

    def finished(self, step_id: str) -> StepOutcome:
        """The outcome of a step whose items all have one. It is partial if some of them failed."""
        lines: list[str] = []
        failures: list[tuple[Item, StepError]] = []
        for item in self.items:
            assert item.outcome
            if item.outcome.error:
                failures.append((item, item.outcome.error))
                lines.append(f"[{item.name(step_id)} gave no result]")
            else:
                lines.append(item.outcome.text)
        if not failures:
            return StepOutcome(status="ok", text="\n".join(lines))
        message = _describe_failures(step_id, failures, len(self.items))
        error = StepError(code=failures[0][1].code, message=message)
        if len(failures) == len(self.items):
            return StepOutcome(status="failed", text=message, error=error)
        return StepOutcome(status="partial", text="\n".join(lines), error=error)

    def stopped_at(self, step_id: str, item: Item) -> StepOutcome:
        """The outcome of a step that this item stopped. It has the item's code and details."""
        assert item.outcome and item.outcome.error
        cause, done = item.outcome.error.as_failure(), len(self.done)
        counts = f"{done:,} of {len(self.items):,} items done"
        if self.is_write and self.max_sent > done + 1:
            counts = f"at least {counts} (a try that was cut off may have sent more)"
        elif self.is_write and (later := len(self.items) - done - 1):
            counts += f" and the {later:,} after it not sent"
        failure = Failure(cause.code, f"At {item.name(step_id)}, with {counts}: {cause.message}")
        failure.details = cause.details
        return StepOutcome.of_failure(failure)


def is_failed_entry(value: Any) -> bool:
    return as_object(value).keys() == {ITEM_ERROR}


def _as_calls(items: list[Item]) -> list[tuple[int, Json]]:
    return [(item.index, item.arguments) for item in items]


def _as_entry(outcome: StepOutcome) -> Json:
    if outcome.error:
        return {ITEM_ERROR: {"code": outcome.error.code.value, "message": outcome.text}}
    return outcome.as_variable()


def _describe_failures(step_id: str, failures: list[tuple[Item, StepError]], total: int) -> str:
    parts = [f"{len(failures):,} of {total:,} items gave no result."]
    for item, error in failures[:_MAX_FAILURES_NAMED]:
        reason = without_advice(error.message).rstrip(".")
        if len(reason) > _MAX_REASON_CHARS:  # a secret that is cut in two could not be masked
            reason = error.code.value
        parts.append(f"{item.name(step_id)}: {reason}.")
    if len(failures) > _MAX_FAILURES_NAMED:
        parts.append(f"{len(failures) - _MAX_FAILURES_NAMED:,} more are not listed.")
    return storable(" ".join(parts))
