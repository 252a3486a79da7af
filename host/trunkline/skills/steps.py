"""Steps, as a workflow or a plan lists them, and what is checked before any of them runs."""

import graphlib
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from trunkline.guard.expressions import Expression, Template, Variables
from trunkline.registry.schema import Seconds, Section, StringList
from trunkline_common.json_values import Json, is_array, is_object

MOST_STEPS = 200
Wording = str | dict[str, str]
"""Text, or text by language."""

_READS = re.compile(r"""(?<![\w.])(steps|inputs)(?:\.(\w+)|\[["']([^"']+)["']\])""")
_QUOTED = re.compile(r"""(?<!\[)(?:"[^"]*"|'[^']*')(?!\])""")

template = lru_cache(2048)(Template)
expression = lru_cache(2048)(Expression)


class Step(Section):
    id: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
    needs: StringList = []
    """Steps that come first. One whose result it reads does anyway."""
    optional: bool = False
    timeout: Seconds | None = None
    when: str | None = None
    """A CEL condition. If it is false, the step is skipped."""
    tool: str | None = None
    arguments: Json = {}
    goal: str | None = None
    """A task for a sub-agent."""
    check: str | None = None
    """A CEL condition on its own result. If it is false, the step has failed."""
    otherwise: Wording | None = None
    """What is said then."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.tool) == bool(self.goal):
            raise ValueError("needs either `tool` or `goal`, and not both")
        return self

    def expressions(self) -> list[Expression]:
        """Raises ValueError for one that does not compile."""
        texts = _texts([self.arguments, self.goal, self.otherwise])
        conditions = [expression(bare(source)) for source in (self.when, self.check) if source]
        return conditions + [part for text in texts for part in template(text).expressions]

    @property
    def after(self) -> set[str]:
        return {*self.needs, *reads(self.expressions(), "steps") - {self.id}}


class StepOutcome(BaseModel):
    status: Literal["ok", "skipped", "failed", "blocked", "unknown", "waiting"]
    text: str = ""
    data: Any = None
    error: Json | None = None
    """The `code`, the `message` and any details."""
    earlier_call: str | None = None
    """If its write was not run again, the call whose result this is."""


class SentStep(BaseModel):
    """A write as it was first put to the guards. Sent with other arguments, it would run twice."""

    arguments: Json
    may_have_left: bool = False
    """False while it only waits for approval."""


def problems(steps: Sequence[Step], inputs: Collection[str]) -> Iterator[tuple[int, str]]:
    """Each with the place of its step."""
    ids = [step.id for step in steps]
    if len(steps) > MOST_STEPS:
        yield 0, f"there are more than {MOST_STEPS} steps"
        return
    graph: dict[str, set[str]] = {}
    for place, step in enumerate(steps):
        if ids.index(step.id) != place:
            yield place, f"the id {step.id} is used twice"
        try:
            graph[step.id] = step.after
            own = step.model_copy(update={"check": None, "otherwise": None}).expressions()
        except ValueError as error:
            yield place, f"an expression does not compile: {error}"
            continue
        graph[step.id] |= reads(own, "steps")
        yield from ((place, f"there is no step {id_}") for id_ in step.needs if id_ not in ids)
        yield from ((place, said) for said in bad_references(step.expressions(), ids, inputs))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        yield ids.index(cycle.args[1][0]), f"steps form a cycle: {' > '.join(cycle.args[1])}"


def bad_references(
    expressions: Sequence[Expression], ids: Collection[str], inputs: Collection[str], *more: str
) -> Iterator[str]:
    names = {name for one in expressions for name in one.names}
    for name in sorted(names - {"inputs", "steps", "language", "now", *more}):
        yield f"there is no variable {name}. Use inputs.NAME or steps.ID"
    for kind, known in (("steps", ids), ("inputs", inputs)):
        for name in sorted(reads(expressions, kind).difference(known)):
            yield f"there is no {kind}.{name}. There are: {', '.join(known) or 'none'}"


def reads(expressions: Sequence[Expression], kind: str) -> set[str]:
    found = (m for one in expressions for m in _READS.finditer(_QUOTED.sub("", one.source)))
    return {match[2] or match[3] for match in found if match[1] == kind}


def fill(value: Any, variables: Variables) -> Any:
    """Only what the author wrote is evaluated: a value that it yields is never looked into."""
    if is_object(value):
        return {key: fill(item, variables) for key, item in value.items()}
    if is_array(value):
        return [fill(item, variables) for item in value]
    return template(value).value(variables) if isinstance(value, str) else value


def bare(condition: str) -> str:
    """A condition may be written with `${{ }}` round it, as an argument is."""
    text = condition.strip()
    return text[3:-2] if text.startswith("${{") and text.endswith("}}") else text


def in_language(wording: Any, language: str) -> Any:
    if not is_object(wording):
        return wording
    return wording.get(language) or wording.get("en") or next(iter(wording.values()), "")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if is_object(value) else value if is_array(value) else ():
        yield from _texts(item)
