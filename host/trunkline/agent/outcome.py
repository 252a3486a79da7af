"""What happened in a run, as typed facts. A front end puts them in its own words.

`Run.reason` and `Run.warnings` say the same in sentences for a terminal, with tools and commands.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from trunkline.registry.redaction import Redactor
from trunkline.skills.reports import Source

ProblemKind = Literal[
    "stopped",
    "replaced",
    "withdrawn",
    "no_model",
    "model_unavailable",
    "model_failed",
    "no_progress",
    "limit",
    "too_long",
    "skill_failed",
    "cannot_continue",
]
WarningKind = Literal[
    "injected_request",
    "injected_result",
    "lookup_failed",
    "partial",
    "cut_off",
    "unsupported",
    "unread",
    "unexpected",
    "write",
    "other",
]
WriteKind = Literal["done", "done once", "held", "failed", "unknown"]


@dataclass(frozen=True)
class Problem:
    """Why a run ended without an answer."""

    kind: ProblemKind
    subject: str = ""
    """Who withdrew the request, or the message of the skill's failure."""
    code: str | None = None
    """The error code of the skill's failure."""

    def masked(self, mask: Redactor) -> Self:
        return replace(self, subject=mask.text(self.subject))


@dataclass(frozen=True)
class RunWarning:
    """A reason to doubt a run's answer."""

    kind: WarningKind
    text: str
    """As in `Run.warnings`."""
    subject: str = ""
    """The phrase, the figures or the keys that it is about."""

    def masked(self, mask: Redactor) -> Self:
        return replace(self, text=mask.text(self.text), subject=mask.text(self.subject))


@dataclass(frozen=True)
class Exchange:
    """A question that a run asked, and what the user said to it."""

    question: str
    reply: str | None
    """None if the run ended without one."""
    sources: list[Source] = field(default_factory=list[Source])
    """What the question cites."""

    def masked(self, mask: Redactor) -> Self:
        question, reply = mask.text(self.question), mask.value(self.reply)
        return replace(self, question=question, reply=reply, sources=mask.value(self.sources))


@dataclass(frozen=True)
class Choice:
    """One of the replies that an open question offers."""

    kind: Literal["yes", "no", "option"]
    label: str
    reply: str
    """The text that chooses it."""

    def masked(self, mask: Redactor) -> Self:
        label = mask.text(self.label)
        return replace(self, label=label, reply=label if self.reply == self.label else self.reply)


@dataclass(frozen=True)
class WriteSummary:
    """What is now known of one of a run's writes."""

    kind: WriteKind
    tool: str
    call_id: str | None
    """None for a step of a plan that was never called."""
    is_earlier: bool = False
    """An earlier turn of the conversation made it."""
