"""Example requests, from the skills that a person may run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trunkline.agent import facts
from trunkline.agent.intents.vocabulary import SLOT
from trunkline.agent.wording import input_title, skill_title
from trunkline.skills.skill_set import Skill

MAX_EXAMPLES = 8


@dataclass(frozen=True)
class Example:
    """A request that a skill understands."""

    skill: str
    title: str
    text: str
    placeholders: list[str]
    """The parts of the text, such as "[supplier]", that the user must replace."""


def choose_examples(skills: Sequence[Skill], language: str, first: Sequence[str]) -> list[Example]:
    """One for each skill. The user's own skills, and those with more examples, come earlier."""

    def order(skill: Skill) -> tuple[bool, bool, int]:
        return skill.name not in first, skill.is_shipped, -len(_examples_of(skill))

    by_text: dict[str, Example] = {}
    for skill in sorted(filter(_examples_of, skills), key=order):
        example = _best_example(skill, language)
        by_text.setdefault(example.text, example)
    return list(by_text.values())


def _examples_of(skill: Skill) -> list[str]:
    return skill.workflow.examples if skill.workflow else []


def _best_example(skill: Skill, language: str) -> Example:
    """In the language, if the skill has one in it."""
    assert skill.workflow
    inputs, examples = skill.workflow.inputs, skill.workflow.examples
    in_language = [one for one in examples if facts.is_chinese(one) == (language == "zh")]
    template = (in_language or examples)[0]

    def placeholder(slot: re.Match[str]) -> str:
        return f"[{input_title(skill, slot[1], language) if slot[1] in inputs else slot[1]}]"

    placeholders = [placeholder(slot) for slot in SLOT.finditer(template)]
    text = SLOT.sub(placeholder, template)
    return Example(skill.name, skill_title(skill, language), text, placeholders)
