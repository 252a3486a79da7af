"""The machine: every state, and the moves that are allowed from it."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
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
    S.INIT: {S.PLANNING, S.WAITING_INPUT, S.FAILED},
    S.PLANNING: {S.CALLING_TOOL, S.VERIFYING, S.NEED_REPLAN, S.WAITING_INPUT, S.FAILED},
    S.CALLING_TOOL: {S.VALIDATING_RESULT, S.WAITING_APPROVAL, S.WAITING_INPUT, S.FAILED},
    S.VALIDATING_RESULT: {S.PLANNING, S.NEED_REPLAN, S.VERIFYING, S.WAITING_INPUT, S.FAILED},
    S.VERIFYING: {S.FINISHED, S.NEED_REPLAN, S.FAILED},
    S.NEED_REPLAN: {S.PLANNING, S.FAILED},
    S.WAITING_APPROVAL: {S.CALLING_TOOL, S.FAILED},
    S.WAITING_INPUT: {S.INIT, S.PLANNING, S.CALLING_TOOL, S.FAILED},
    S.FINISHED: set(),
    S.FAILED: set(),
}
WAITING = {S.WAITING_APPROVAL, S.WAITING_INPUT}
AT_REST = WAITING | {S.FINISHED, S.FAILED}


@dataclass(frozen=True)
class Move:
    to: State
    why: str


class Stop(Exception):
    """The run cannot go on."""

    def __init__(self, why: str, advice: str) -> None:
        super().__init__(why)
        self.why, self.advice = why, advice
