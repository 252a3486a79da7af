"""Asking the person who makes a call whether it may run."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta

from trunkline.guard.timeouts import timeouts_paused
from trunkline_common.json_values import Json

AN_HOUR = timedelta(hours=1)
"""The length of the standing approval that a prompt offers."""


@dataclass(frozen=True)
class Question:
    """A call that waits for a person's yes or no."""

    principal: str
    tool: str
    arguments: Json
    summary: str
    person: str
    id: str | None = field(default=None, compare=False)
    """That of its request for approval, or of the unknown write that it would repeat."""


Answer = bool | timedelta | None
"""Yes, no, yes to every call of the tool for that long, or no answer."""

Approver = Callable[[Question], Answer | Awaitable[Answer]]
"""Puts a question to the person who makes the call."""


async def ask(approver: Approver, question: Question) -> Answer:
    with timeouts_paused():
        if inspect.iscoroutinefunction(approver):
            answer: object = approver(question)
        else:  # it may block until the person answers, and other calls must continue
            answer = await asyncio.to_thread(approver, question)
        if inspect.isawaitable(answer):
            answer = await answer
    return answer if answer is None or isinstance(answer, timedelta) else answer is True
