"""What became of each write of a run. Code states it from the record, whatever the model says."""

from collections.abc import Iterator
from dataclasses import dataclass

from trunkline.agent.drive import Drive
from trunkline.catalog.composites import SERVER
from trunkline.guard.summaries import describe_arguments
from trunkline.store.rows import OK, RUNNING, UNKNOWN
from trunkline_common.json_values import Json, as_object, compact
from trunkline_common.terminal import printable

_MAX_DONE_SHOWN = 20
_REASON_CHARS = 200
_WORDS = {
    "heading": ("What became of each write:", "各项写入的结果："),
    "done": ("Done", "已完成"),
    "once": ("Done once, and its repeat was not sent", "已完成一次，重复的调用未发送"),
    "held": ("Not sent, as an identical write may have happened", "未发送，相同的写入可能已经生效"),
    "failed": ("Not done", "未完成"),
    "unknown": ("Unknown", "结果未知"),
    "more": ("Done, and not listed here", "已完成，未在此列出"),
}


@dataclass(frozen=True)
class WriteOutcome:
    """The last word on one write, which may have been tried several times."""

    kind: str
    call: Json

    def line(self, chinese: bool) -> str:
        call = self.call
        arguments = describe_arguments(as_object(call["arguments"]))
        line = f"{_WORDS[self.kind][chinese]}: {call['tool']}({arguments})"
        if self.kind != "failed":
            return line
        reason = " ".join(printable(call["answer"] or "").split())
        cut = "…" if len(reason) > _REASON_CHARS else ""
        return f"{line}. {call['status']}: {reason[:_REASON_CHARS]}{cut}".removesuffix(": ")


def write_outcomes(drive: Drive, calls: list[Json], unknown: list[Json]) -> list[WriteOutcome]:
    """`calls` are the run's rows in the record, oldest first. `unknown` are those to be settled."""
    run, unsettled = drive.run, {call["id"] for call in unknown}
    by_write: dict[object, WriteOutcome] = {}
    for call in _writes(drive, calls):
        step = call["tool_call_id"]
        same = call["tool"], compact(call["arguments"]), run.places.get(step, step)
        kind = _kind(call, unsettled)
        if same not in by_write or by_write[same].kind in ("failed", "held"):
            by_write[same] = WriteOutcome(kind, call)
        elif kind == "done" and call["attempts"] and by_write[same].kind == "done":
            by_write[call["id"]] = WriteOutcome(kind, call)  # again, after the user had spoken
    skipped = set(run.skipped_repeats)
    return [
        WriteOutcome("once", one.call) if one.kind == "done" and one.call["id"] in skipped else one
        for one in by_write.values()
    ]


def statement(outcomes: list[WriteOutcome], chinese: bool) -> str:
    """Empty if every write ran as the model asked, since the model was then told nothing else."""
    if all(one.kind == "done" for one in outcomes):
        return ""
    surplus = [one for one in outcomes if one.kind == "done"][_MAX_DONE_SHOWN:]
    lines = [one.line(chinese) for one in outcomes if one not in surplus]
    if surplus:
        lines.append(f"{_WORDS['more'][chinese]}: {len(surplus)}")
    return "\n- ".join([_WORDS["heading"][chinese], *lines])


def _writes(drive: Drive, calls: list[Json]) -> Iterator[Json]:
    run = drive.run
    for index, call in enumerate(calls):
        if run.parent and call["tool_call_id"] not in run.places:  # another sub-agent's
            continue
        later = (one for one in calls[index + 1 :] if one["status"] == OK)
        if call["effect"] is None:  # no such tool was found, and it may have been meant as a write
            if all(one["arguments"] != call["arguments"] for one in later):
                yield call
        elif call["effect"] == "read":
            continue
        elif call["server"] != SERVER:
            yield call
        elif call["status"] != OK and all(one["tool"] != call["tool"] for one in later):
            yield call  # a workflow: the record has those of its steps that were tried


def _kind(call: Json, unsettled: set[str]) -> str:
    if call["status"] == OK:
        return "done"
    if call["id"] in unsettled or call["status"] == RUNNING:
        return "unknown"
    if call["status"] == UNKNOWN:
        return "unknown" if call["server"] == SERVER else "held"
    return "failed"
