"""How well the agent does on labelled tasks."""

import json
import statistics
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from trunkline.agent import facts
from trunkline.agent.runs import MOST_GOAL_CHARS, Run
from trunkline.agent.states import State
from trunkline.guard.approvals import Approver
from trunkline.guard.expressions import EvaluationError, Expression
from trunkline.host import Host
from trunkline.registry.schema import StringList
from trunkline.store.rows import OK
from trunkline_common.errors import Code, UsageError
from trunkline_common.json_values import Json
from trunkline_common.progress import track
from trunkline_common.tables import read_records

SCORES = ("tool_choice", "valid_arguments", "success", "seconds", "tokens")


class Case(BaseModel, extra="forbid"):
    task: Annotated[str, Field(pattern=r"\S", max_length=MOST_GOAL_CHARS)]
    tags: StringList = []
    mode: Literal["auto", "react", "plan"] = "auto"
    tools: StringList | None = None
    """It must call each of these; none at all, if the list is empty."""
    contains: StringList = []
    """What the answer must say, in any letter case."""
    expect: str | None = None
    """CEL over `answer` and `calls`. The agent is not told it."""
    state: State = State.FINISHED


def case_of(run: Run, tags: list[str]) -> Case:
    """Its slips, and its searches for tools, are not asked of the next run."""
    called = [c["tool"] for c in run.calls if c["server"] != "trunkline" and c["status"] == OK]
    return Case(
        task=run.goal,
        tags=tags,
        mode=run.mode if run.mode in ("react", "plan") else "auto",
        tools=list(dict.fromkeys(called)) if called or not run.calls else None,
        contains=facts.identifiers(run.answer or "")[:3],
        state=State(run.state),
    )


async def evaluate(host: Host, path: Path, principal: str, approve: Approver | None) -> Json:
    scored: list[Json] = []
    for case in track(_read_cases(path), "Asking"):
        started = time.perf_counter()
        run = await host.ask(case.task, principal=principal, mode=case.mode, approve=approve)
        scored.append(_score(case, run) | {"seconds": round(time.perf_counter() - started, 2)})
    groups = {"all": scored} | {
        tag: [one for one in scored if tag in one["tags"]]
        for tag in sorted({tag for one in scored for tag in one["tags"]})
    }
    tags = [
        {"tag": tag, "cases": len(group)} | {name: _mean(group, name) for name in SCORES}
        for tag, group in groups.items()
    ]
    return {"format": 1, "tags": tags, "cases": scored}


def compared(result: Json, earlier: Json) -> Json:
    rows = {row["tag"]: row for row in earlier["tags"]}
    passed = {case["task"]: case["success"] for case in earlier["cases"]}
    for row in result["tags"]:
        old = rows.get(row["tag"], {})
        both = [name for name in SCORES if row[name] is not None and old.get(name) is not None]
        row["change"] = {name: round(row[name] - old[name], 3) for name in both}
    for case in result["cases"]:
        same = passed.get(case["task"], case["success"]) == case["success"]
        case["change"] = None if same else "fixed" if case["success"] else "broken"
    return result


def read_result(path: Path) -> Json:
    try:
        result = json.loads(path.read_bytes())
        tags = [{name: row[name] for name in ("tag", *SCORES)} for row in result["tags"]]
        cases = [{name: case[name] for name in ("task", "success")} for case in result["cases"]]
        return {"tags": tags, "cases": cases}
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(f"{path} is not a result saved by `eval tasks --json`.") from None


def _score(case: Case, run: Run) -> Json:
    called, answer = {call["tool"] for call in run.calls}, run.answer or ""
    wrong = (Code.INVALID_ARGUMENT, Code.UNKNOWN_TOOL)
    valid = [call["status"] not in wrong for call in run.calls]
    chosen = None if case.tools is None else called >= set(case.tools) if case.tools else not called
    why = [f"it ended {run.state}"] * (run.state != case.state)
    why += [f"it called {', '.join(sorted(called)) or 'nothing'}"] * (chosen is False)
    why += [
        f"the answer lacks {text}" for text in case.contains if text.lower() not in answer.lower()
    ]
    try:
        if (
            case.expect
            and Expression(case.expect).value({"answer": answer, "calls": run.calls}) is not True
        ):
            why.append("expect does not hold")
    except EvaluationError as cause:
        why.append(f"expect could not be judged: {cause}")
    return {
        "task": case.task,
        "tags": case.tags,
        "run": run.id,
        "tool_choice": chosen,
        "valid_arguments": statistics.fmean(valid) if valid else None,
        "success": not why,
        "why": "; ".join(why),
        "tokens": run.usage["input_tokens"] + run.usage["output_tokens"],
    }


def _mean(group: list[Json], name: str) -> float | None:
    values = [one[name] for one in group if one[name] is not None]
    return round(statistics.fmean(values), 3) if values else None


def _read_cases(path: Path) -> list[Case]:
    """All are read before any runs."""
    cases: list[Case] = []
    for line, record in read_records(path):
        try:
            cases.append(case := Case.model_validate({k.lower(): v for k, v in record.items()}))
            Expression(case.expect or "true")
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"{path}, line {line}: {first['loc'][0]}: {first['msg']}.") from None
        except ValueError as error:
            raise UsageError(f"{path}, line {line}: expect does not compile: {error}.") from None
    if not cases:
        raise UsageError(f"{path} has no cases.")
    return cases
