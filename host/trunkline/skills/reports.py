"""A workflow's report: text with expressions, in sections that may repeat or be left out."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from trunkline.guard.expressions import EvaluationError, Expression, as_text
from trunkline.registry.schema import Section
from trunkline.skills.runner import StepRunner
from trunkline.skills.steps import (
    LocalizedText,
    compile_condition,
    compile_template,
    find_references,
    in_language,
)
from trunkline_common.json_values import Json, as_array, is_array

_NOT_CHECKED_HEADING = {"en": "Could not be checked:", "zh": "未能核查："}
_LINE_BREAK = "\0"
"""A placeholder for a value's own line break until the line's indent is known."""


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

    @property
    def texts(self) -> list[LocalizedText]:
        return [one for one in (self.heading, self.text, self.otherwise) if one]

    def expressions(self) -> list[Expression]:
        texts: list[str] = []
        for localized in self.texts:
            texts += [localized] if isinstance(localized, str) else localized.values()
        sources = (*self.let.values(), self.when, self.each)
        conditions = [compile_condition(source) for source in sources if source]
        return conditions + [part for text in texts for part in compile_template(text).expressions]


def write_report(sections: Sequence[ReportSection], runner: StepRunner) -> str:
    """A section about a step that gave no result is left out, and the end says so."""
    variables, language, lines = runner.variables(), runner.language, list[str]()
    named = {name for section in sections for name in section.let}
    for section in sections:
        unset = named.difference(variables, section.let)
        try:
            for name, source in section.let.items():
                variables[name] = compile_condition(source).value(variables)
            lines += _write_section(section, variables, language)
        except EvaluationError as cause:
            used = section.expressions()
            lacks_value = any(one.names & unset for one in used)
            if find_references(used, "steps") <= set(variables["steps"]) and not lacks_value:
                lines.append(f"[A part of this report could not be written: {cause}.]")
    if missing := runner.with_status("failed", "blocked", "unknown"):
        lines += ["", in_language(_NOT_CHECKED_HEADING, language)]
        lines += [f"- {step.tool or step.id}: {outcome.text}" for step, outcome in missing]
    return "\n".join(lines).strip()


def _write_section(section: ReportSection, variables: Json, language: str) -> list[str]:
    items: list[Any] = [None]
    if section.when and compile_condition(section.when).value(variables) is not True:
        items = []
    elif section.each:
        items = as_array(compile_condition(section.each).value(variables))
    lines: list[str] = []
    if section.text is not None:
        lines = [_write_text(section.text, variables | {"item": item}, language) for item in items]
    lines = (list(dict.fromkeys(lines)) if section.unique else lines)[: section.limit]
    if not items and section.otherwise is not None:
        lines = [_write_text(section.otherwise, variables, language)]
    if lines and section.heading is not None:
        return ["", _write_text(section.heading, variables, language), *lines]
    return lines


def _write_text(localized: LocalizedText, variables: Json, language: str) -> str:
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
