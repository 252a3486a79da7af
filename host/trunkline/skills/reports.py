"""A workflow's report: text with expressions, in sections that may repeat or be left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from pydantic import Field
from typing_extensions import TypedDict

from trunkline.guard.expressions import EvaluationError, Expression, as_text
from trunkline.guard.failures import without_advice
from trunkline.registry.fields import Section, StringList
from trunkline.skills.items import is_failed_entry
from trunkline.skills.steps import (
    LocalizedText,
    compile_condition,
    compile_template,
    find_references,
    in_language,
    template_expressions,
)
from trunkline_common.json_values import Json, as_array, is_array, is_object

if TYPE_CHECKING:
    from trunkline.skills.runner import StepRunner

DISPLAY = "trunkline/display"
_VERDICT_LEVELS = ("good", "warning", "bad", "neutral")
_NOT_CHECKED_HEADING = {"en": "Could not be checked:", "zh": "未能核查："}
_URI_CHARACTERS = "%/:#?=&@+"
_LINE_BREAK = "\0"
"""A placeholder for a value's own line break until the line's indent is known."""


class Source(TypedDict):
    """Something that an answer cites, such as a ticket, a passage or a row of a file."""

    title: str
    uri: str


class Verdict(TypedDict):
    """The lines of a report that hold its conclusion."""

    level: str
    text: str


class Table(TypedDict):
    """The lines of a report that list items, and those items."""

    text: str
    rows: list[Json]


class Display(TypedDict, total=False):
    """How a page can draw a report. It is in the result's `_meta`, so it costs a model nothing."""

    verdict: Verdict
    tables: list[Table]
    history: object


class SourceTemplate(Section):
    """What a section of a report cites."""

    each: str | None = None
    """A CEL list. There is one source for each `source` of it."""
    title: str
    uri: str


class ReportSection(Section):
    """One entry of a workflow's `report`."""

    let: dict[str, str] = {}
    """Names for CEL values, which this section and later ones can read."""
    text: LocalizedText | None = None
    when: str | None = None
    each: str | None = None
    """A CEL list. The text is written for each `item` of it."""
    unique: bool = False
    limit: Annotated[int, Field(ge=1)] | None = None
    heading: LocalizedText | None = None
    """Written first, after an empty line, unless there is nothing under it."""
    otherwise: LocalizedText | None = None
    """Written instead of the text, if `when` is false or the list is empty."""
    cites: SourceTemplate | None = None
    """It is listed once for each time that the text is written."""
    no_answer: bool = False
    """If the text is written, the report does not answer the request."""
    verdict: str | None = None
    """CEL for good, warning, bad or neutral. The first such text is the report's conclusion."""
    history: str | None = None
    """CEL for a supplier's `history`, which the console charts under the conclusion."""
    table: StringList = []
    """Keys of an `item`. The console draws them as a table, in place of the text."""

    @property
    def texts(self) -> list[LocalizedText]:
        return [one for one in (self.heading, self.text, self.otherwise) if one]

    def expressions(self) -> list[Expression]:
        sources, templates = [*self.let.values(), self.when, self.each], self.texts
        sources += [self.verdict, self.history]
        if self.cites:
            sources.append(self.cites.each)
            templates += [self.cites.title, self.cites.uri]
        conditions = [compile_condition(source) for source in sources if source]
        return conditions + template_expressions(templates)


@dataclass
class Report:
    """A report as it was written."""

    variables: Json
    """The runner's, and those of each `let`."""
    lines: list[str] = field(default_factory=list[str])
    sources: list[Source] = field(default_factory=list[Source])
    has_answer: bool = True
    display: Display = field(default_factory=Display)

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


def write_report(sections: Sequence[ReportSection], runner: "StepRunner") -> Report:
    """A section about a step that gave no result is left out, and the end says so."""
    report = write_sections(sections, runner.variables(), runner.language)
    if missing := runner.with_status("partial", "failed", "blocked", "unknown"):
        report.lines += ["", in_language(_NOT_CHECKED_HEADING, runner.language)]
        for step, outcome in missing:
            why = outcome.error.message if outcome.has_result and outcome.error else outcome.text
            report.lines.append(f"- {step.tool or step.id}: {without_advice(why)}")
    return report


def write_sections(sections: Sequence[ReportSection], variables: Json, language: str) -> Report:
    report = Report(variables | {"language": language})
    variables, named = report.variables, {name for section in sections for name in section.let}
    for section in sections:
        unset = named.difference(variables, section.let)
        try:
            for name, source in section.let.items():
                variables[name] = compile_condition(source).value(variables)
            _write_section(section, report, language)
        except EvaluationError as cause:
            used = section.expressions()
            lacks_value = any(one.names & unset for one in used)
            lacks_step = find_references(used, "steps").difference(variables.get("steps", ()))
            if not (lacks_step or lacks_value):
                report.lines.append(f"[A part of this report could not be written: {cause}.]")
    return report


def _write_section(section: ReportSection, report: Report, language: str) -> None:
    """The report changes only if every expression has a value."""
    variables, items = report.variables, _items(section, report.variables)
    lines: list[str] = []
    written: list[Any] = []
    sources: list[Source] = []
    for item in items:
        if section.text is None or len(lines) == section.limit:
            break
        if is_failed_entry(item):  # the end of the report names it
            continue
        scope = variables | {"item": item}
        line = write_text(section.text, scope, language)
        if not (section.unique and line in lines):
            lines.append(line)
            written.append(item)
            sources += _cite(section.cites, scope) if section.cites else []
    is_no_answer = section.no_answer and bool(lines)
    if not items and section.otherwise is not None:
        lines = [write_text(section.otherwise, variables, language)]
    display = _add_to_display(report.display, section, lines, written, variables)
    if lines and section.heading is not None:
        lines = ["", write_text(section.heading, variables, language), *lines]
    report.lines += lines
    report.display = display
    report.has_answer &= not is_no_answer
    for source in sources:
        if source not in report.sources:
            report.sources.append(source)


def _add_to_display(
    before: Display, section: ReportSection, lines: list[str], items: list[Any], variables: Json
) -> Display:
    display, text = before.copy(), "\n".join(lines).strip()
    if section.verdict and text and "verdict" not in display:
        if (level := compile_condition(section.verdict).value(variables)) not in _VERDICT_LEVELS:
            raise EvaluationError(f"a verdict is one of {', '.join(_VERDICT_LEVELS)}")
        display["verdict"] = Verdict(level=level, text=text)
    if section.history:
        display["history"] = compile_condition(section.history).value(variables)
    if section.table and items and all(map(is_object, items)):
        rows = [{key: item.get(key) for key in section.table} for item in items]
        display["tables"] = [*display.get("tables", []), Table(text=text, rows=rows)]
    return display


def _items(section: ReportSection, variables: Json) -> list[Any]:
    if section.when and compile_condition(section.when).value(variables) is not True:
        return []
    return as_array(compile_condition(section.each).value(variables)) if section.each else [None]


def _cite(template: SourceTemplate, variables: Json) -> list[Source]:
    scopes = [variables]
    if template.each:
        listed = as_array(compile_condition(template.each).value(variables))
        scopes = [variables | {"source": one} for one in listed]
    return [
        Source(
            title=" ".join(compile_template(template.title).text(scope).split()),
            uri=quote(compile_template(template.uri).text(scope), safe=_URI_CHARACTERS),
        )
        for scope in scopes
    ]


def write_text(localized: LocalizedText, variables: Json, language: str) -> str:
    """A value of several lines keeps the indent of the line that it is in."""
    text = (
        compile_template(in_language(localized, language))
        .text(variables, _format_value)
        .removesuffix("\n")
    )
    lines: list[str] = []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip(" -")))
        lines += [part.rstrip() for part in line.replace(_LINE_BREAK, f"\n{indent}").split("\n")]
    return "\n".join(lines)


def _format_value(value: Any) -> str:
    if is_array(value):
        return ", ".join(map(_format_value, value))
    return "" if value is None else re.sub(r"\r\n?|\n", _LINE_BREAK, as_text(value))
