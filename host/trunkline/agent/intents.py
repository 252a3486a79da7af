"""What a request is for."""

import re
from dataclasses import dataclass, field
from typing import Literal

from trunkline.agent.drive import Drive
from trunkline.skills.shelf import Skill
from trunkline_common.json_values import Json

SURE = 0.65


@dataclass(frozen=True)
class Intent:
    kind: Literal["skill", "unsure", "direct", "react", "plan"]
    """`unsure`: the likely skills would act differently, so the user chooses."""
    why: str
    confidence: float = 0
    skills: list[Skill] = field(default_factory=list[Skill])
    """The likeliest first. For `react` and `plan`, their tools are offered first."""
    inputs: Json = field(default_factory=dict[str, object])
    """Those of the first skill that the request gives."""
    phrasings: list[str] = field(default_factory=list[str])
    """Other ways to search for the same thing."""


async def recognise(drive: Drive, text: str, skills: list[Skill]) -> Intent:
    """`skills` are the workflows that the principal may run."""
    for skill in skills:
        if (inputs := _by_example(skill, text)) is not None:
            return Intent("skill", f"it reads like an example of {skill.name}", 1, [skill], inputs)
    return Intent("react", "no skill fits")


def inputs_in(drive: Drive, skill: Skill, text: str, asked: list[str]) -> Json:
    """The skill's inputs in a request, or in the reply to a question for those `asked`."""
    return {asked[0]: text} if asked else _by_example(skill, text) or {}


def _by_example(skill: Skill, text: str) -> Json | None:
    for example in skill.workflow.examples if skill.workflow else []:
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(example))
        if found := re.search(pattern, text[:2000], re.IGNORECASE):
            return found.groupdict()
    return None
