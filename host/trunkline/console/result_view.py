"""A tool's result as a page shows it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from trunkline.catalog.tool import Tool
from trunkline.console.labels import Style
from trunkline.console.links import Links
from trunkline.console.services import ConsoleServices
from trunkline.console.supplier_charts import BarChart, draw_history
from trunkline.console.values import Value, ValueReader, word_label
from trunkline.guard.permissions import Actor
from trunkline.sources.result import Result
from trunkline_common.json_values import Json, as_object, is_array, is_object

_MAX_TEXT_CHARS = 1_000_000
_MAX_FORMATTED_CHARS = 200_000
"""A longer result is shown as plain text."""
_VERDICT_STYLES: dict[str, Style] = {"good": "good", "warning": "wait", "bad": "bad"}
_RISK_STYLES: dict[str, Style] = {"low": "good", "high": "bad", "clear": "good", "match": "bad"}


@dataclass(frozen=True)
class Verdict:
    """The conclusion of a result, which stands above the rest."""

    text: str
    label: str | None
    style: Style


@dataclass(frozen=True)
class ReportView:
    """A skill's report. Its verdict and charts stand between two parts of its text."""

    before: str
    verdict: Verdict | None
    charts: list[BarChart]
    after: str


@dataclass(frozen=True)
class ResultView:
    """A successful result. It has a `report`, or a `value`, or else only `text`."""

    text: str
    data: object = None
    report: ReportView | None = None
    verdict: Verdict | None = None
    charts: Sequence[BarChart] = ()
    value: Value | None = None
    has_sample: bool = False
    next_cursor: str | None = None
    earlier_call: str | None = None
    """Set if this write was not run again."""

    @property
    def shown_text(self) -> str:
        return self.text[:_MAX_TEXT_CHARS]

    @property
    def is_cut(self) -> bool:
        return len(self.text) > _MAX_TEXT_CHARS


def view_result(
    services: ConsoleServices, actor: Actor, tool_name: str, result: Result
) -> ResultView:
    catalog = services.runtime.catalogs.known(actor.person)
    tool: Tool | None = catalog.tools.get(tool_name)
    text, earlier = result.text, result.earlier_call
    if len(text) > _MAX_FORMATTED_CHARS or (data := _data_of(result)) is None:
        return ResultView(text, earlier_call=earlier)
    fields = dict(as_object(data))
    if tool and tool.is_workflow and isinstance(report := fields.get("report"), str) and report:
        return ResultView(text, data, view_report(report, data), earlier_call=earlier)
    permitted = [*filter(actor.may_use, catalog.tools_of(tool.source))] if tool else []
    reader = ValueReader(Links(permitted).find)
    if not fields:
        return ResultView(text, data, value=reader.read(data), earlier_call=earlier)
    has_sample = isinstance(fields.get("sample"), bool) and fields.pop("sample")
    cursor = fields.pop("next_cursor", None)
    if charts := draw_history(fields.get("history")):
        del fields["history"]
    return ResultView(
        text,
        data,
        verdict=_take_verdict(fields),
        charts=charts,
        value=reader.read(fields) if fields else None,
        has_sample=has_sample,
        next_cursor=cursor if isinstance(cursor, str) else None,
        earlier_call=earlier,
    )


def view_report(text: str, result: object) -> ReportView:
    """`text` holds a skill's report, and `result` is that skill's structured result, if any."""
    fields = as_object(result)
    charts = draw_history(as_object(fields.get("data")).get("history"))
    verdict = as_object(fields.get("verdict"))
    conclusion = str(verdict.get("text") or "")
    if not conclusion or conclusion not in text:
        return ReportView(text, None, charts, "")
    before, _conclusion, after = text.partition(conclusion)
    label, _line_end, rest = conclusion.partition("\n")
    style = _VERDICT_STYLES.get(str(verdict.get("level")), "busy")
    shown = Verdict(rest, label, style) if rest else Verdict(label, None, style)
    return ReportView(before, shown, charts, after)


def _data_of(result: Result) -> object:
    """Many servers give JSON only as text."""
    if result.data is not None:
        return result.data
    with suppress(ValueError, RecursionError):
        parsed = json.loads(result.text)
        if is_object(parsed) or is_array(parsed):
            return parsed
    return None


def _take_verdict(fields: Json) -> Verdict | None:
    """A result with a `summary` and a risk level, or the status of a screening."""
    if not isinstance(fields.get("summary"), str):
        return None
    text, key = fields.pop("summary"), "status" if "matches" in fields else "risk_level"
    if not isinstance(level := fields.get(key), str):
        return Verdict(text, None, "busy")
    del fields[key]
    label = word_label(f"{level}_risk" if key == "risk_level" else level)
    return Verdict(text, label, _RISK_STYLES.get(level, "wait"))
