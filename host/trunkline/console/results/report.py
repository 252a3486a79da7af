"""A skill's report as a page shows it: its text, with its verdict, charts and tables drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trunkline.console.labels import Style
from trunkline.console.results.links import Links
from trunkline.console.results.supplier_charts import BarChart, draw_history
from trunkline.console.results.values import Value, ValueReader
from trunkline_common.json_values import as_array, as_object

_VERDICT_STYLES: dict[str, Style] = {"good": "good", "warning": "wait", "bad": "bad"}


@dataclass(frozen=True)
class Verdict:
    """The conclusion of a result, which stands out, with the charts that go with it."""

    text: str
    label: str | None
    style: Style
    charts: Sequence[BarChart] = ()
    kind: Literal["verdict"] = "verdict"


@dataclass(frozen=True)
class Prose:
    """Markdown."""

    text: str
    links: dict[str, str]
    """The address for each key in it that has a page."""
    kind: Literal["prose"] = "prose"


ReportPart = Prose | Verdict | Value


def view_report(text: str, display: object, sources: object, links: Links) -> list[ReportPart]:
    """`display` is the report's `Display`. Lines that it cannot be matched with stay as text."""
    drawn: list[tuple[str, Verdict | Value]] = []
    shown, reader = as_object(display), ValueReader(links.find, is_shipped=links.has_lookups)
    if conclusion := str(as_object(shown.get("verdict")).get("text") or ""):
        style = _VERDICT_STYLES.get(str(as_object(shown["verdict"]).get("level")), "busy")
        charts = draw_history(shown.get("history"))
        label, _line_end, rest = conclusion.partition("\n")
        drawn.append((conclusion, Verdict(rest or label, label if rest else None, style, charts)))
    for table in map(as_object, as_array(shown.get("tables"))):
        drawn.append((str(table.get("text")), reader.read(table.get("rows"))))
    keys, parts = links.for_sources(as_array(sources)), list[ReportPart]()
    for lines, part in sorted(drawn, key=lambda one: text.find(one[0])):
        if lines and lines in text:
            before, _lines, text = text.partition(lines)
            parts += [Prose(before, keys), part]
    return [*parts, Prose(text, keys)]
