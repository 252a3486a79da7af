"""A tool's result as a page shows it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from trunkline.catalog.tool import Tool
from trunkline.console.labels import Style, is_shipped
from trunkline.console.results.links import Links
from trunkline.console.results.report import ReportPart, Verdict, view_report
from trunkline.console.results.supplier_charts import draw_history
from trunkline.console.results.values import Value, ValueReader, word_label
from trunkline.console.services import ConsoleServices
from trunkline.guard.permissions import Actor
from trunkline.skills.reports import DISPLAY
from trunkline.sources.result import Result
from trunkline_common.json_values import Json, as_object, is_array, is_object

_MAX_TEXT_CHARS = 1_000_000
_MAX_FORMATTED_CHARS = 200_000
"""A longer result is shown as plain text."""
_RISK_STYLES: dict[str, Style] = {"low": "good", "high": "bad", "clear": "good", "match": "bad"}


@dataclass(frozen=True)
class ResultView:
    """A successful result. It has a `report`, or a `value`, or else only `text`."""

    text: str
    data: object = None
    report: Sequence[ReportPart] = ()
    verdict: Verdict | None = None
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
    used = [*(tool.required_tools or ()), tool] if tool else []
    links = Links.to_servers(catalog, actor, {one.source.name for one in used})
    if tool and tool.is_workflow and isinstance(report := fields.get("report"), str) and report:
        display = as_object(result.raw.get("_meta")).get(DISPLAY)
        parts = view_report(report, display, fields.get("sources"), links)
        return ResultView(text, data, parts, earlier_call=earlier)
    reader = ValueReader(links.find, is_shipped=is_shipped(tool))
    if not (fields and reader.is_shipped):
        return ResultView(text, data, value=reader.read(data), earlier_call=earlier)
    has_sample = isinstance(fields.get("sample"), bool) and fields.pop("sample")
    cursor = fields.pop("next_cursor", None)
    return ResultView(
        text,
        data,
        verdict=_take_verdict(fields),
        value=reader.read(fields) if fields else None,
        has_sample=has_sample,
        next_cursor=cursor if isinstance(cursor, str) else None,
        earlier_call=earlier,
    )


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
    if charts := draw_history(fields.get("history")):
        del fields["history"]
    label = word_label(f"{level}_risk" if key == "risk_level" else level)
    return Verdict(text, label, _RISK_STYLES.get(level, "wait"), charts)
