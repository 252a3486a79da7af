"""The states of a run, and the moves that are allowed from each."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trunkline.agent.outcome import Problem


class State(StrEnum):
    """Where a run is in its loop. The values are public and stored."""

    INIT = "INIT"
    PLANNING = "PLANNING"
    CALLING_TOOL = "CALLING_TOOL"
    VALIDATING_RESULT = "VALIDATING_RESULT"
    VERIFYING = "VERIFYING"
    NEED_REPLAN = "NEED_REPLAN"
    WAITING_APPROVAL = "WAITING_APPROVAL"
    WAITING_INPUT = "WAITING_INPUT"
    FINISHED = "FINISHED"
    FAILED = "FAILED"


S = State
MOVES: dict[State, set[State]] = {
    S.INIT: {S.PLANNING, S.VERIFYING, S.WAITING_INPUT, S.FAILED},
    S.PLANNING: {S.CALLING_TOOL, S.VERIFYING, S.NEED_REPLAN, S.WAITING_INPUT, S.FAILED},
    S.CALLING_TOOL: {S.VALIDATING_RESULT, S.WAITING_APPROVAL, S.WAITING_INPUT, S.FAILED},
    S.VALIDATING_RESULT: {S.PLANNING, S.NEED_REPLAN, S.VERIFYING, S.WAITING_INPUT, S.FAILED},
    S.VERIFYING: {S.FINISHED, S.NEED_REPLAN, S.FAILED},
    S.NEED_REPLAN: {S.PLANNING, S.FAILED},
    S.WAITING_APPROVAL: {S.CALLING_TOOL, S.FAILED},
    S.WAITING_INPUT: {S.INIT, S.PLANNING, S.CALLING_TOOL, S.FAILED},
    S.FINISHED: set(),
    S.FAILED: {S.PLANNING, S.CALLING_TOOL},  # only if a model was unavailable
}
WAITING = {S.WAITING_APPROVAL, S.WAITING_INPUT}
ENDED = {S.FINISHED, S.FAILED}
ENDED_OR_WAITING = ENDED | WAITING


@dataclass(frozen=True)
class Move:
    """The next state that a step asks for, with the reason that `runs show` prints."""

    to: State
    why: str


class StopRun(Exception):
    """Raised by a step when the run cannot continue. `advice` says what a person should do."""

    def __init__(
        self, problem: "Problem", why: str, advice: str, *, resume_at: State | None = None
    ) -> None:
        """With `resume_at`, a person can later have the run continue in that state."""
        super().__init__(why)
        self.problem, self.why, self.advice, self.resume_at = problem, why, advice, resume_at
