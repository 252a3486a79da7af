"""The result of intent recognition."""

from dataclasses import dataclass, field
from typing import Literal

from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json


@dataclass(frozen=True)
class Intent:
    """How a request should be handled: by a skill, by asking the user, or by a model."""

    kind: Literal["skill", "unsure", "direct", "react", "plan"]
    """`unsure`: the likely skills would act differently, so the user chooses."""
    why: str
    confidence: float = 0
    skills: list[Skill] = field(default_factory=list[Skill])
    """The likeliest first. For `react` and `plan`, their tools are offered first."""
    inputs: Json = field(default_factory=dict[str, object])
    """For the first skill. None for one that the request refers to but does not settle."""
    options: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """What such an input may be."""
    not_applied: list[str] = field(default_factory=list[str])
    """The words of the request that the first skill has no input for."""
    phrasings: list[str] = field(default_factory=list[str])
    """Other ways to search for the same thing."""
    is_exact: bool = False
    """The request is one of the skill's examples, or the user has chosen the skill."""
    offer: "Intent | None" = None
    """A skill that nearly fits, for the case that a fallback skill finds nothing."""
    unknown_name: str | None = None
    """A name that would have made a skill fit, if its server knew it."""
