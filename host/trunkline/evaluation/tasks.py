"""How well the agent does on labelled tasks."""

import json
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NotRequired, get_args

from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from trunkline.agent import facts
from trunkline.agent.active_run import INVALID_CALL_CODES
from trunkline.agent.data import Mode
from trunkline.agent.runs import MAX_GOAL_CHARS, Run
from trunkline.agent.states import State
from trunkline.catalog.builtin import BUILTIN_SOURCE
from trunkline.guard.expressions import EvaluationError, Expression
from trunkline.guard.questions import Approver
from trunkline.host import Host
from trunkline.registry.fields import StringList
from trunkline.store.rows import OK
from trunkline_common.errors import UsageError
from trunkline_common.progress import track
from trunkline_common.tables import read_records

ScoreName = Literal["tool_choice", "valid_arguments", "success", "seconds", "tokens"]
SCORES: tuple[ScoreName, ...] = get_args(ScoreName)


class TaskCase(BaseModel, extra="forbid"):
    """A task for the agent, with what is expected of its run. It is one line of a file of cases."""

    task: Annotated[str, Field(pattern=r"\S", max_length=MAX_GOAL_CHARS)]
    tags: StringList = []
    mode: Mode = "auto"
    tools: StringList | None = None
    """It must call each of these. If the list is empty, it must call none at all."""
    contains: StringList = []
    """What the answer must say, in any letter case."""
    expect: str | None = None
    """CEL over `answer` and `calls`. The agent is not told it."""
    state: State = State.FINISHED


class CaseScores(TypedDict):
    """The scores of one case. One that does not apply to it is None."""

    task: str
    tags: list[str]
    run: str
    tool_choice: bool | None
    valid_arguments: float | None
    success: bool
    why: str
    """What was not as expected."""
    tokens: int
    seconds: float
    change: NotRequired[Literal["fixed", "broken"] | None]


class TagScores(TypedDict):
    """The mean scores of the cases that have one tag."""

    tag: str
    cases: int
    tool_choice: float | None
    valid_arguments: float | None
    success: float | None
    seconds: float | None
    tokens: float | None
    change: NotRequired[dict[ScoreName, float]]


class TaskScores(TypedDict):
    """The result of `eval tasks`. Its rows have `change` once they are compared."""

    format: Literal[1]
    tags: list[TagScores]
    cases: list[CaseScores]


@dataclass(frozen=True)
class Baseline:
    """The part of an earlier result that a new one is compared with."""

    scores_by_tag: dict[str, dict[ScoreName, float | None]]
    success_by_task: dict[str, bool]


def make_case(run: Run, tags: list[str]) -> TaskCase:
    """A case that expects the same again, without the failed calls and the searches for tools."""
    called = [c["tool"] for c in run.calls if c["server"] != BUILTIN_SOURCE and c["status"] == OK]
    return TaskCase(
        task=run.task,
        tags=tags,
        mode=run.mode if run.mode in ("react", "plan") else "auto",
        tools=list(dict.fromkeys(called)) if called or not run.calls else None,
        contains=facts.find_identifiers(run.answer or "")[:3],
        state=State(run.state),
    )


async def evaluate(
    host: Host,
    path: Path,
    principal: str,
    approve: Approver | None,
    model: str | None = None,
    person: str | None = None,
) -> TaskScores:
    scored: list[CaseScores] = []
    for case in track(_read_cases(path), "Asking"):
        started = time.perf_counter()
        run = await host.ask(
            case.task,
            principal=principal,
            person=person,
            mode=case.mode,
            model=model,
            approve=approve,
        )
        scored.append(_score_case(case, run, time.perf_counter() - started))
    groups = {"all": scored}
    for tag in sorted({tag for one in scored for tag in one["tags"]}):
        groups[tag] = [one for one in scored if tag in one["tags"]]
    tags = [_score_tag(tag, group) for tag, group in groups.items()]
    return TaskScores(format=1, tags=tags, cases=scored)


def add_changes(result: TaskScores, baseline: Baseline) -> TaskScores:
    """Add `change` to each row of the result, and return the result."""
    for row in result["tags"]:
        earlier = baseline.scores_by_tag.get(row["tag"], {})
        row["change"] = changes = dict[ScoreName, float]()
        for name in SCORES:
            new, old = row[name], earlier.get(name)
            if new is not None and old is not None:
                changes[name] = round(new - old, 3)
    for case in result["cases"]:
        if baseline.success_by_task.get(case["task"], case["success"]) == case["success"]:
            case["change"] = None
        else:
            case["change"] = "fixed" if case["success"] else "broken"
    return result


def read_baseline(path: Path) -> Baseline:
    try:
        result = json.loads(path.read_bytes())
        return Baseline(
            {row["tag"]: {name: row[name] for name in SCORES} for row in result["tags"]},
            {case["task"]: case["success"] for case in result["cases"]},
        )
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(f"{path} is not a result saved by `eval tasks --json`.") from None


def _score_case(case: TaskCase, run: Run, seconds: float) -> CaseScores:
    valid_calls = sum(1 for call in run.calls if call["status"] not in INVALID_CALL_CODES)
    problems = list(_find_problems(case, run))
    return CaseScores(
        task=case.task,
        tags=case.tags,
        run=run.id,
        tool_choice=_chose_expected_tools(case, run),
        valid_arguments=valid_calls / len(run.calls) if run.calls else None,
        success=not problems,
        why="; ".join(problems),
        tokens=run.usage["input_tokens"] + run.usage["output_tokens"],
        seconds=round(seconds, 2),
    )


def _chose_expected_tools(case: TaskCase, run: Run) -> bool | None:
    if case.tools is None:
        return None
    called = {call["tool"] for call in run.calls}
    return called.issuperset(case.tools) if case.tools else not called


def _find_problems(case: TaskCase, run: Run) -> Iterator[str]:
    answer = run.answer or ""
    if run.state != case.state:
        yield f"it ended {run.state}"
    if _chose_expected_tools(case, run) is False:
        called = ", ".join(sorted({call["tool"] for call in run.calls}))
        yield f"it called {called or 'nothing'}"
    for text in case.contains:
        if text.lower() not in answer.lower():
            yield f"the answer lacks {text}"
    if case.expect:
        try:
            if Expression(case.expect).value({"answer": answer, "calls": run.calls}) is not True:
                yield "expect is not true"
        except EvaluationError as cause:
            yield f"expect could not be evaluated: {cause}"


def _score_tag(tag: str, cases: list[CaseScores]) -> TagScores:
    def mean(name: ScoreName) -> float | None:
        values = [float(value) for case in cases if (value := case[name]) is not None]
        return round(statistics.fmean(values), 3) if values else None

    return TagScores(
        tag=tag,
        cases=len(cases),
        tool_choice=mean("tool_choice"),
        valid_arguments=mean("valid_arguments"),
        success=mean("success"),
        seconds=mean("seconds"),
        tokens=mean("tokens"),
    )


def _read_cases(path: Path) -> list[TaskCase]:
    """All are checked before any runs."""
    cases: list[TaskCase] = []
    for line, record in read_records(path):
        try:
            case = TaskCase.model_validate({key.lower(): value for key, value in record.items()})
            Expression(case.expect or "true")
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"{path}, line {line}: {first['loc'][0]}: {first['msg']}.") from None
        except ValueError as error:
            raise UsageError(f"{path}, line {line}: expect does not compile: {error}.") from None
        cases.append(case)
    if not cases:
        raise UsageError(f"{path} has no cases.")
    return cases
