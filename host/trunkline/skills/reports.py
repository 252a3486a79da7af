"""A workflow's report: text with expressions, in sections that may repeat or be left out."""

from collections.abc import Iterator, Sequence
from typing import Any

from trunkline.guard.expressions import Expression, Unjudgeable, as_text
from trunkline.registry.schema import Section
from trunkline.skills.runner import Runner
from trunkline.skills.steps import Wording, bare, expression, in_language, reads, template
from trunkline_common.json_values import Json, as_array, is_array

_UNCHECKED = {"en": "Could not be checked:", "zh": "未能核查："}


class Passage(Section):
    text: Wording
    when: str | None = None
    each: str | None = None
    """A CEL list. The text is written for each `item` of it."""
    otherwise: Wording | None = None
    """Written instead, if `when` is false or the list is empty."""

    def expressions(self) -> list[Expression]:
        wordings = (self.text, self.otherwise or "")
        texts = [t for one in wordings for t in ([one] if isinstance(one, str) else one.values())]
        conditions = [expression(bare(source)) for source in (self.when, self.each) if source]
        return conditions + [part for text in texts for part in template(text).expressions]


def write_report(passages: Sequence[Passage], runner: Runner) -> str:
    """A passage about a step that gave no result is left out, and the end says so."""
    variables, language, lines = runner.variables(), runner.language, list[str]()
    for passage in passages:
        try:
            lines += list(_lines(passage, variables, language))
        except Unjudgeable as cause:
            if reads(passage.expressions(), "steps") <= set(variables["steps"]):
                lines.append(f"[A part of this report could not be written: {cause}.]")
    if missing := runner.having("failed", "blocked", "unknown"):
        lines += ["", in_language(_UNCHECKED, language)]
        lines += [f"- {step.tool or step.id}: {outcome.text}" for step, outcome in missing]
    return "\n".join(lines).strip()


def _lines(passage: Passage, variables: Json, language: str) -> Iterator[str]:
    items: list[Any] = [None]
    if passage.when and expression(bare(passage.when)).value(variables) is not True:
        items = []
    elif passage.each:
        items = as_array(expression(bare(passage.each)).value(variables))
    for item in items:
        yield _filled(passage.text, variables | {"item": item}, language)
    if not items and passage.otherwise is not None:
        yield _filled(passage.otherwise, variables, language)


def _filled(wording: Wording, variables: Json, language: str) -> str:
    return template(in_language(wording, language)).text(variables, _shown).removesuffix("\n")


def _shown(value: Any) -> str:
    if is_array(value):
        return ", ".join(map(_shown, value))
    return "" if value is None else as_text(value)
