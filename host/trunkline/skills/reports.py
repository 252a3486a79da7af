"""A workflow's report: text with expressions, in sections that may repeat or be left out."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from trunkline.guard.expressions import EvaluationError, Expression, as_text
from trunkline.registry.schema import Section
from trunkline.skills.runner import StepRunner
from trunkline.skills.steps import Wording, bare, expression, in_language, reads, template
from trunkline_common.json_values import Json, as_array, is_array

_UNCHECKED = {"en": "Could not be checked:", "zh": "未能核查："}
_BREAK = "\0"
"""Stands for a value's own line break until the line's indent is known."""


class Passage(Section):
    let: dict[str, str] = {}
    """Names for CEL values, which this passage and later ones can read."""
    text: Wording | None = None
    when: str | None = None
    each: str | None = None
    """A CEL list. The text is written for each `item` of it."""
    unique: bool = False
    limit: Annotated[int, Field(ge=1)] | None = None
    heading: Wording | None = None
    """Written first, after an empty line, unless there is nothing under it."""
    otherwise: Wording | None = None
    """Written instead of the text, if `when` is false or the list is empty."""

    @property
    def wordings(self) -> list[Wording]:
        return [one for one in (self.heading, self.text, self.otherwise) if one]

    def expressions(self) -> list[Expression]:
        texts = [
            t for one in self.wordings for t in ([one] if isinstance(one, str) else one.values())
        ]
        sources = (*self.let.values(), self.when, self.each)
        conditions = [expression(bare(source)) for source in sources if source]
        return conditions + [part for text in texts for part in template(text).expressions]


def write_report(passages: Sequence[Passage], runner: StepRunner) -> str:
    """A passage about a step that gave no result is left out, and the end says so."""
    variables, language, lines = runner.variables(), runner.language, list[str]()
    named = {name for passage in passages for name in passage.let}
    for passage in passages:
        unset = named.difference(variables, passage.let)
        try:
            for name, source in passage.let.items():
                variables[name] = expression(bare(source)).value(variables)
            lines += _lines(passage, variables, language)
        except EvaluationError as cause:
            used = passage.expressions()
            lacks_value = any(one.names & unset for one in used)
            if reads(used, "steps") <= set(variables["steps"]) and not lacks_value:
                lines.append(f"[A part of this report could not be written: {cause}.]")
    if missing := runner.having("failed", "blocked", "unknown"):
        lines += ["", in_language(_UNCHECKED, language)]
        lines += [f"- {step.tool or step.id}: {outcome.text}" for step, outcome in missing]
    return "\n".join(lines).strip()


def _lines(passage: Passage, variables: Json, language: str) -> list[str]:
    items: list[Any] = [None]
    if passage.when and expression(bare(passage.when)).value(variables) is not True:
        items = []
    elif passage.each:
        items = as_array(expression(bare(passage.each)).value(variables))
    lines: list[str] = []
    if passage.text is not None:
        lines = [_filled(passage.text, variables | {"item": item}, language) for item in items]
    lines = (list(dict.fromkeys(lines)) if passage.unique else lines)[: passage.limit]
    if not items and passage.otherwise is not None:
        lines = [_filled(passage.otherwise, variables, language)]
    if lines and passage.heading is not None:
        return ["", _filled(passage.heading, variables, language), *lines]
    return lines


def _filled(wording: Wording, variables: Json, language: str) -> str:
    """A value of several lines keeps the indent of the line that it stands in."""
    text = template(in_language(wording, language)).text(variables, _shown).removesuffix("\n")
    lines: list[str] = []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip(" -")))
        lines += [part.rstrip() for part in line.replace(_BREAK, f"\n{indent}").split("\n")]
    return "\n".join(lines)


def _shown(value: Any) -> str:
    if is_array(value):
        return ", ".join(map(_shown, value))
    return "" if value is None else re.sub(r"\r\n?|\n", _BREAK, as_text(value))
