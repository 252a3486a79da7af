"""What became of each write of a run. Code states it from the record, whatever the model says."""

from collections.abc import Iterator
from dataclasses import dataclass

from trunkline.agent.active_run import ActiveRun
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.guard.summaries import describe_arguments
from trunkline.store.rows import CANCELLED, OK, RUNNING, UNKNOWN
from trunkline_common.json_values import Json, as_object, digest
from trunkline_common.terminal import printable

_MAX_DONE_SHOWN = 20
_REASON_CHARS = 200
_ENGLISH = {
    "heading": "What became of each write:",
    "done": "Done",
    "once": "Done once, and its repeat was not sent",
    "held": "Not sent, as an identical write may have happened",
    "failed": "Not done",
    "unknown": "Unknown",
    "more": "Done, and not listed here",
}
_CHINESE = {
    "heading": "各项写入的结果：",
    "done": "已完成",
    "once": "已完成一次，重复的调用未发送",
    "held": "未发送，相同的写入可能已经生效",
    "failed": "未完成",
    "unknown": "结果未知",
    "more": "已完成，未在此列出",
}


@dataclass(frozen=True)
class WriteOutcome:
    """The last word on one write, which may have been tried several times."""

    kind: str
    call: Json

    def line(self, chinese: bool) -> str:
        call = self.call
        arguments = describe_arguments(as_object(call["arguments"]))
        line = f"{_words(chinese)[self.kind]}: {call['tool']}({arguments})"
        if self.kind != "failed":
            return line
        reason = " ".join(printable(call["answer"] or "").split())
        cut = "…" if len(reason) > _REASON_CHARS else ""
        return f"{line}. {call['status']}: {reason[:_REASON_CHARS]}{cut}".removesuffix(": ")


def write_outcomes(drive: ActiveRun, calls: list[Json], unknown: list[Json]) -> list[WriteOutcome]:
    """`calls` are the run's rows in the record, oldest first. `unknown` are those to be settled."""
    unsettled, skipped = {call["id"] for call in unknown}, set(drive.run.skipped_repeats)
    outcomes: list[WriteOutcome] = []
    last: dict[str, tuple[int, str]] = {}  # for each write, its line and the batch of that
    for call in _writes(drive, calls):
        named = call["write"] or digest([call["tool"], call["arguments"]])  # 0.1.0 stored none
        write, _, batch = named.partition("/")
        kind = "once" if call["id"] in skipped else _kind(call, unsettled)
        line, its_batch = last.get(write, (None, None))
        if line is not None and outcomes[line].kind in ("failed", "held"):
            outcomes[line] = WriteOutcome(kind, call)
        elif line is None or batch != its_batch:  # after the user has spoken, it is a new write
            line = len(outcomes)
            outcomes.append(WriteOutcome(kind, call))
        last[write] = line, batch
    done = ("done", "once")
    # A workflow that succeeded adds nothing to the lines of its steps.
    shown = [one for one in outcomes if one.call["server"] != SKILLS_SOURCE or one.kind not in done]
    return [*shown, *_steps_never_called(drive, calls)]


def statement(outcomes: list[WriteOutcome], chinese: bool) -> str:
    """Empty if every write ran as the model asked, since the model was then told nothing else."""
    if all(one.kind == "done" for one in outcomes):
        return ""
    surplus = [one for one in outcomes if one.kind == "done"][_MAX_DONE_SHOWN:]
    lines = [one.line(chinese) for one in outcomes if one not in surplus]
    if surplus:
        lines.append(f"{_words(chinese)['more']}: {len(surplus)}")
    return "\n- ".join([_words(chinese)["heading"], *lines])


def _writes(drive: ActiveRun, calls: list[Json]) -> Iterator[Json]:
    run = drive.run
    for index, call in enumerate(calls):
        if run.parent and call["tool_call_id"] not in run.call_ids:  # another sub-agent's
            continue
        if call["effect"] is None:  # no such tool was found, and it may have been meant as a write
            later = (one["arguments"] for one in calls[index + 1 :] if one["status"] == OK)
            if call["write"] and call["arguments"] not in later:
                yield call
        elif call["effect"] != "read":
            yield call


def _steps_never_called(drive: ActiveRun, calls: list[Json]) -> Iterator[WriteOutcome]:
    """A plan's write that was blocked, or whose arguments had no value, is not in the record."""
    run, called = drive.run, {(call["tool_call_id"], call["tool"]) for call in calls}
    for step in run.plan:
        tool, outcome = drive.deps.catalog.tools.get(step.tool or ""), run.outcomes.get(step.id)
        has_run = (step.id, step.tool) in called or (
            outcome and outcome.status in ("ok", "skipped")
        )
        if tool and tool.is_write and not has_run:
            why = outcome.text if outcome else "The run stopped first."
            row = {"tool": tool.name, "arguments": step.arguments, "answer": why}
            yield WriteOutcome("failed", row | {"status": CANCELLED})


def _kind(call: Json, unsettled: set[str]) -> str:
    if call["status"] == OK:
        return "done"
    if call["id"] in unsettled or call["status"] == RUNNING:
        return "unknown"
    if call["status"] == UNKNOWN:
        return "unknown" if call["server"] == SKILLS_SOURCE else "held"
    return "failed"


def _words(chinese: bool) -> dict[str, str]:
    return _CHINESE if chinese else _ENGLISH
