"""The outcome of each write of a run. It comes from the audit log, and not from the model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from trunkline.agent.active_run import LOOKUP_CALL_ID, ActiveRun
from trunkline.agent.code_rows import find_superseded, is_code
from trunkline.agent.data import RunData
from trunkline.agent.old_formats import identify_old_write
from trunkline.agent.outcome import WriteKind, WriteSummary
from trunkline.agent.unsent_items import describe_unsent_items
from trunkline.agent.write_keys import describe_unknown_write
from trunkline.catalog.catalog import Catalog
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.guard.summaries import describe_arguments
from trunkline.store.rows import CANCELLED, OK, RUNNING, UNKNOWN, CallRow, RunCall
from trunkline_common.json_values import Json, as_object, compact_json
from trunkline_common.terminal import printable

_MAX_SHOWN = 20
_MAX_REASON_CHARS = 200
_ENGLISH = {
    "heading": "The outcome of each write:",
    "done": "Done",
    "done once": "Done once, and its repeat was not sent",
    "held": "Not sent, as an identical write may have happened",
    "failed": "Not done",
    "unknown": "Unknown",
    "continued": "This went on from unfinished work earlier in the conversation. The writes that "
    "were made then were not made again. To make them again, ask once more.",
    "more": ", and not listed here",
}
_CHINESE = {
    "heading": "各项写入的结果：",
    "done": "已完成",
    "done once": "已完成一次，重复的调用未发送",
    "held": "未发送，相同的写入可能已经生效",
    "failed": "未完成",
    "unknown": "结果未知",
    "continued": "本次接续了对话中此前未完成的工作，当时已完成的写入没有重复执行。"
    "如需再次执行，请重新提出请求。",
    "more": "，未在此列出",
}


@dataclass(frozen=True)
class CallHistory:
    """What the audit log holds for a run."""

    calls: list[RunCall]
    """Oldest first. For a sub-agent, these are all the calls of its parent."""
    unsettled: list[CallRow]
    """The writes of the whole conversation whose outcome is still unknown."""


@dataclass(frozen=True)
class _WriteOutcome:
    """The final outcome of one write, which may have been tried several times."""

    kind: WriteKind
    tool: str
    arguments: Json
    status: str
    reason: str
    row: CallRow | None = None
    """None for a step that was never called."""

    @classmethod
    def of(cls, kind: WriteKind, row: CallRow) -> "_WriteOutcome":
        arguments, reason = as_object(row["arguments"]), row["answer"] or ""
        return cls(kind, row["tool"], arguments, row["status"], reason, row)

    @property
    def was_not_made(self) -> bool:
        return self.kind in ("failed", "held")

    @property
    def is_finished_workflow(self) -> bool:
        is_workflow = self.row is not None and _makes_calls(self.row)
        return is_workflow and self.kind in ("done", "done once")

    def describe(self, labels: dict[str, str]) -> str:
        line = f"{labels[self.kind]}: {self.tool}({describe_arguments(self.arguments)})"
        if self.kind != "failed":
            return line
        reason = " ".join(printable(self.reason).split())
        if len(reason) > _MAX_REASON_CHARS:
            reason = reason[:_MAX_REASON_CHARS] + "…"
        return f"{line}. {self.status}: {reason}" if reason else f"{line}. {self.status}"


async def read_call_history(active: ActiveRun) -> CallHistory:
    """It also updates the context's unknown writes, because a person may have settled some."""
    run = active.run
    calls = await active.deps.audit_log.of_run(run.parent or run.id)
    calls = [call for call in calls if call.row["tool_call_id"] != LOOKUP_CALL_ID]
    ids = list(run.context.unknown_writes)
    if run.parent is None:
        ids += [call.row["id"] for call in calls]
    unsettled = await active.deps.store.read(lambda t: t.calls.unsettled(ids))
    run.context.unknown_writes = {
        row["id"]: describe_unknown_write(row["tool"], compact_json(row["arguments"]), row["id"])
        for row in unsettled
    }
    return CallHistory(calls, unsettled)


def may_have_written(history: CallHistory) -> bool:
    """The call of a workflow or of code does not count, because its writes are calls too."""
    return any(
        call.row["effect"] not in (None, "read") and call.row["status"] in (OK, RUNNING, UNKNOWN)
        for call in history.calls
        if not _makes_calls(call.row)
    )


def report_writes(active: ActiveRun, history: CallHistory) -> list[str]:
    """Paragraphs for the user. A write that was not made also becomes a warning of the run.

    No check can tell whether a model's answer admits a failure, so code states it each time.
    """
    labels = _CHINESE if active.is_chinese else _ENGLISH
    outcomes = _find_outcomes(active.run, active.deps.catalog, history)
    if not active.run.parent:
        for outcome in [one for one in outcomes if one.was_not_made][:_MAX_SHOWN]:
            active.warn("write", outcome.describe(labels))
    paragraphs = [labels["continued"]] if active.run.writes.has_continued else []
    if any(outcome.kind != "done" for outcome in outcomes):
        paragraphs.append(_list_outcomes(outcomes, labels))
    return paragraphs + [_explain_unsettled(row, active.is_chinese) for row in history.unsettled]


def summarize_writes(run: RunData, catalog: Catalog, history: CallHistory) -> list[WriteSummary]:
    """For a run that has ended. A person may have settled a write since."""
    own = {call.row["id"] for call in history.calls}
    earlier = [row for row in history.unsettled if row["id"] not in own]
    return [
        WriteSummary(one.kind, one.tool, one.row["id"] if one.row else None)
        for one in _find_outcomes(run, catalog, history)
        if one.row is None or not _makes_calls(one.row)  # each step has its own
    ] + [WriteSummary("unknown", row["tool"], row["id"], is_earlier=True) for row in earlier]


def _find_outcomes(run: RunData, catalog: Catalog, history: CallHistory) -> list[_WriteOutcome]:
    return [
        *_outcomes_of_calls(run, catalog, history),
        *_steps_never_called(run, catalog, history.calls),
    ]


def _list_outcomes(outcomes: list[_WriteOutcome], labels: dict[str, str]) -> str:
    """A loop can make a thousand writes, so only the first of each kind are listed."""
    counts, lines = Counter[WriteKind](), list[str]()
    for one in outcomes:
        counts[one.kind] += 1
        if counts[one.kind] <= _MAX_SHOWN:
            lines.append(one.describe(labels))
    for kind, count in counts.items():
        if count > _MAX_SHOWN:
            lines.append(f"{labels[kind]}{labels['more']}: {count - _MAX_SHOWN}")
    return "\n- ".join([labels["heading"], *lines])


def _explain_unsettled(row: CallRow, is_chinese: bool) -> str:
    write = f"{row['tool']} {compact_json(row['arguments'])[:200]}"
    command = f"`trunkline calls settle {row['id']} --applied` / `--not-applied`"
    if is_chinese:
        return f"OUTCOME_UNKNOWN：{write} 已发出但没有回应，可能已经生效。核实后请运行 {command}。"
    return f"OUTCOME_UNKNOWN: {write} may have happened. Check it, then run {command}."


def _outcomes_of_calls(run: RunData, catalog: Catalog, history: CallHistory) -> list[_WriteOutcome]:
    unsettled = {row["id"] for row in history.unsettled}
    skipped = set(run.writes.skipped_repeats)
    outcomes: list[_WriteOutcome] = []
    last_tries: dict[str, tuple[int, str]] = {}  # for each write: its outcome's index, its batch
    for call in _own_writes(run, catalog, history.calls):
        write, _, batch = (call.write or identify_old_write(call.row)).partition("/")
        kind = "done once" if call.row["id"] in skipped else _classify(call.row, unsettled)
        index, last_batch = last_tries.get(write, (None, None))
        if index is None and call.write:  # its last try may be from before an upgrade
            index, last_batch = last_tries.pop(identify_old_write(call.row), (None, None))
        if index is not None and outcomes[index].was_not_made:
            outcomes[index] = _WriteOutcome.of(kind, call.row)
        elif index is None or batch != last_batch:  # after the user's reply, it is a new write
            index = len(outcomes)
            outcomes.append(_WriteOutcome.of(kind, call.row))
        last_tries[write] = index, batch
    # A workflow that succeeded adds nothing to the lines of its steps.
    return [outcome for outcome in outcomes if not outcome.is_finished_workflow]


def _own_writes(run: RunData, catalog: Catalog, calls: list[RunCall]) -> Iterator[RunCall]:
    own_ids, left_out = set[str](), find_superseded(calls, catalog)
    tool_call_ids = set(run.writes.tool_call_ids)
    for index, call in enumerate(calls):
        row = call.row
        is_own = row["tool_call_id"] in tool_call_ids or row["parent"] in own_ids
        if run.parent and not is_own:
            continue
        if is_code(row):
            own_ids.add(row["id"])
        if row["id"] in left_out:
            continue
        if row["effect"] is None:  # no such tool was found, and it may have been meant as a write
            later = (one.row["arguments"] for one in calls[index + 1 :] if one.row["status"] == OK)
            if call.write and row["arguments"] not in later:
                yield call
        elif row["effect"] != "read":
            yield call


def _makes_calls(row: CallRow) -> bool:
    return row["server"] == SKILLS_SOURCE or is_code(row)


def _steps_never_called(
    run: RunData, catalog: Catalog, calls: list[RunCall]
) -> Iterator[_WriteOutcome]:
    """A plan's write that was blocked, or whose arguments had no value, is not in the audit log."""
    plan = run.plan
    called = {(call.row["tool_call_id"], call.row["tool"]) for call in calls}
    for item, reason in describe_unsent_items(plan, called):
        yield _WriteOutcome("failed", item.tool, item.arguments, CANCELLED, reason)
    for step in plan.steps:
        if step.id in plan.item_lists:
            continue
        tool, outcome = catalog.tools.get(step.tool or ""), plan.outcomes.get(step.id)
        if tool is None or not tool.is_write or (step.id, step.tool) in called:
            continue
        if outcome is None or outcome.status not in ("ok", "skipped"):
            reason = outcome.text if outcome else "The run stopped first."
            yield _WriteOutcome("failed", tool.name, step.arguments, CANCELLED, reason)


def _classify(row: CallRow, unsettled: set[str]) -> WriteKind:
    if row["status"] == OK:
        return "done"
    if row["id"] in unsettled or row["status"] == RUNNING:
        return "unknown"
    if row["status"] == UNKNOWN or row["relation"] == "held":
        return "unknown" if _makes_calls(row) else "held"
    return "failed"
