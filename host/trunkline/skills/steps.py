"""Steps, as a workflow or a plan lists them, and what is checked before any of them runs."""

import graphlib
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from trunkline.guard.expressions import Expression, Template, Variables
from trunkline.guard.failures import FailureDetails
from trunkline.registry.fields import Seconds, Section, StringList
from trunkline.sources.result import Result
from trunkline.store.rows import storable
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, digest, is_array, is_object

_MAX_STEPS = 200
MAX_ITEMS = 1000
MAX_CONCURRENT_CALLS = 16
LocalizedText = str | dict[str, str]
"""Text, or a mapping from language to text."""
StepStatus = Literal["ok", "partial", "skipped", "failed", "blocked", "unknown", "waiting"]
"""`partial` is for an optional step with `each`, some of whose reads failed."""

_REFERENCE = re.compile(r"""(?<![\w.])(steps|inputs)(?:\.(\w+)|\[["']([^"']+)["']\])""")
_QUOTED = re.compile(r"""(?<!\[)(?:"[^"]*"|'[^']*')(?!\])""")

compile_template = lru_cache(2048)(Template)


class Step(Section):
    """One step of a workflow or a plan: a tool call, or a task for a sub-agent."""

    id: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
    needs: StringList = []
    """Steps that must end first. A step whose result it reads need not be listed."""
    optional: bool = False
    timeout: Seconds | None = None
    when: str | None = None
    """A CEL condition. If it is false, the step is skipped, or the item if it reads `item`."""
    each: str | list[Any] | None = None
    """A list, or CEL that gives one. The tool is called once for each `item` of it."""
    tool: str | None = None
    arguments: Json = {}
    goal: str | None = None
    """A task for a sub-agent."""
    check: str | None = None
    """A CEL condition on its own result. If it is false, the step has failed."""
    otherwise: LocalizedText | None = None
    """The error message if `check` is false."""

    @field_validator("each", mode="before")
    @classmethod
    def _check_each(cls, value: object) -> object:
        if not (value is None or isinstance(value, str) or is_array(value)):
            raise ValueError("must be a list, or CEL that gives a list")
        return None if value == "" else value  # a model may fill in every key

    @model_validator(mode="after")
    def _check_tool_or_goal(self) -> Self:
        if bool(self.tool) == bool(self.goal):
            raise ValueError("needs either `tool` or `goal`, and not both")
        if self.goal and self.each is not None:
            raise ValueError("`each` needs a `tool`. For a sub-agent, put the list in its `goal`")
        return self

    def expressions(self) -> list[Expression]:
        """Raises ValueError for one that does not compile."""
        conditions = [compile_condition(source) for source in (self.when, self.check) if source]
        if isinstance(self.each, str):
            conditions.append(compile_condition(self.each))
        else:
            conditions += template_expressions(self.each)
        return conditions + template_expressions([self.arguments, self.goal, self.otherwise])

    @property
    def item_filter(self) -> Expression | None:
        """Its `when`, if that is a condition on each item and not on the step."""
        if self.when and "item" in (condition := compile_condition(self.when)).names:
            return condition
        return None

    @property
    def item_source(self) -> str:
        """A digest of what its items are made from."""
        return digest([self.each, self.when, self.arguments])

    @property
    def reads(self) -> set[str]:
        """The other steps whose results its expressions use."""
        return find_references(self.expressions(), "steps") - {self.id}

    @property
    def dependencies(self) -> set[str]:
        return {*self.needs, *self.reads}


class StepError(BaseModel, extra="allow"):
    """Why a step gave no result. Its JSON is that of a `Failure`, so the extra keys are details."""

    code: Code
    message: str

    @property
    def details(self) -> FailureDetails:
        return FailureDetails.of(self.as_failure())

    def as_failure(self) -> Failure:
        failure = Failure(self.code, self.message)
        failure.details.update(self.model_extra or {})
        return failure


class StepOutcome(BaseModel):
    """How a step ended. It is stored with a workflow's progress, and with a run's plan."""

    status: StepStatus
    text: str = ""
    data: Any = None
    error: StepError | None = None
    earlier_call: str | None = None
    """If its write was not run again, the call whose result this is."""

    @classmethod
    def of_result(cls, result: Result) -> Self:
        if result.error:
            return cls.of_failure(result.error)
        text = storable(result.text)
        return cls(status="ok", text=text, data=result.data, earlier_call=result.earlier_call)

    @classmethod
    def of_failure(cls, failure: Failure) -> Self:
        statuses: dict[Code, StepStatus] = {
            Code.APPROVAL_REQUIRED: "waiting",
            Code.OUTCOME_UNKNOWN: "unknown",
        }
        return cls(
            status=statuses.get(failure.code, "failed"),
            text=storable(failure.message),
            error=StepError.model_validate(failure.as_dict()),
        )

    @classmethod
    def of_timeout(cls, *, may_have_written: bool) -> Self:
        if may_have_written:
            message = "It ran out of time, and may have happened. Do not send it again."
            return cls.of_failure(Failure(Code.OUTCOME_UNKNOWN, message))
        return cls.of_failure(Failure(Code.TIMEOUT, "It ran out of time."))

    @property
    def has_result(self) -> bool:
        return self.status in ("ok", "partial")

    @property
    def is_final(self) -> bool:
        """Whether the runner keeps it when the steps are run again."""
        return self.status in ("ok", "partial", "skipped", "unknown")

    def as_variable(self) -> Json:
        return {"text": self.text} | as_object(self.data)


class SentStep(BaseModel):
    """A write step as it was first called. Sent with other arguments, it would run twice."""

    arguments: Json
    may_have_left: bool = False
    """False while it only waits for approval."""


def find_step_problems(steps: Sequence[Step], inputs: Collection[str]) -> Iterator[tuple[int, str]]:
    """Each problem comes with the index of its step."""
    ids = [step.id for step in steps]
    if len(steps) > _MAX_STEPS:
        yield 0, f"there are more than {_MAX_STEPS} steps"
        return
    graph: dict[str, set[str]] = {}
    for index, step in enumerate(steps):
        if ids.index(step.id) != index:
            yield index, f"the id {step.id} is used twice"
        try:
            graph[step.id] = step.dependencies
            own = step.model_copy(update={"check": None, "otherwise": None}).expressions()
        except ValueError as error:
            yield index, f"an expression does not compile: {error}"
            continue
        graph[step.id] |= find_references(own, "steps")
        yield from ((index, f"there is no step {id_}") for id_ in step.needs if id_ not in ids)
        wrong = find_bad_references(step.expressions(), ids, inputs, "item")
        yield from ((index, message) for message in (*wrong, *_find_item_problems(step)))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        yield ids.index(cycle.args[1][0]), f"steps form a cycle: {' > '.join(cycle.args[1])}"


def _find_item_problems(step: Step) -> Iterator[str]:
    if step.each is None:
        if any("item" in one.names for one in step.expressions()):
            yield "there is no variable item, because the step has no `each`"
        return
    for_whole_step = step.model_copy(update={"when": None, "arguments": {}}).expressions()
    if any("item" in one.names for one in for_whole_step):
        yield (
            "item has a value only in `arguments` and `when`. "
            f"`check` and `otherwise` can read steps.{step.id}.results"
        )
    if is_array(step.each) and len(step.each) > MAX_ITEMS:
        yield f"`each` has {len(step.each):,} items, and the limit is {MAX_ITEMS:,}"


def find_bad_references(
    expressions: Sequence[Expression], ids: Collection[str], inputs: Collection[str], *more: str
) -> Iterator[str]:
    names = {name for one in expressions for name in one.names}
    for name in sorted(names - {"inputs", "steps", "language", "now", *more}):
        yield f"there is no variable {name}. Use inputs.NAME or steps.ID"
    for kind, known in (("steps", ids), ("inputs", inputs)):
        for name in sorted(find_references(expressions, kind).difference(known)):
            yield f"there is no {kind}.{name}. There are: {', '.join(known) or 'none'}"


def find_references(expressions: Sequence[Expression], kind: str) -> set[str]:
    """The names that follow `steps.` or `inputs.`, whichever `kind` says."""
    found = (m for one in expressions for m in _REFERENCE.finditer(_QUOTED.sub("", one.source)))
    return {match[2] or match[3] for match in found if match[1] == kind}


def template_expressions(value: Any) -> list[Expression]:
    """Those in all the strings of a JSON value."""
    return [part for text in _strings_in(value) for part in compile_template(text).expressions]


def evaluate_templates(value: Any, variables: Variables) -> Any:
    """Only what the author wrote is evaluated. An expression inside a resulting value is not."""
    if is_object(value):
        return {key: evaluate_templates(item, variables) for key, item in value.items()}
    if is_array(value):
        return [evaluate_templates(item, variables) for item in value]
    return compile_template(value).value(variables) if isinstance(value, str) else value


@lru_cache(2048)
def compile_condition(source: str) -> Expression:
    """It may be written with `${{ }}` around it, as an argument is."""
    text = source.strip()
    return Expression(text[3:-2] if text.startswith("${{") and text.endswith("}}") else text)


def in_language(localized: LocalizedText, language: str) -> str:
    if isinstance(localized, str):
        return localized
    return localized.get(language) or localized.get("en") or next(iter(localized.values()), "")


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif is_object(value):
        yield from _strings_in(list(value.values()))
    elif is_array(value):
        for item in value:
            yield from _strings_in(item)
