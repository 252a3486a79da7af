"""A cap on the work of checking one value, so that a slow check stalls no other call."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

MAX_SECONDS = 30
_SECONDS_ON_THE_LOOP = 0.005

# Threads of their own: the store's reads must not wait behind these.
_threads = ThreadPoolExecutor(2, thread_name_prefix="validation")


class TooSlow(Exception):
    """A check did not finish within its time limit."""


@dataclass
class _Budget:
    deadline: float


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


def check_time_limit() -> None:
    """Called at each step of a check. Raises `TooSlow`."""
    if (budget := _budget.get()) and time.monotonic() > budget.deadline:
        raise TooSlow


async def run_with_time_limit(check: Callable[[], T]) -> T:
    """Run it here if it is quick, else again in a thread. Raises `TooSlow` after `MAX_SECONDS`."""
    try:
        return _within(_Budget(time.monotonic() + _SECONDS_ON_THE_LOOP), check)
    except TooSlow:
        budget = _Budget(math.inf)

    def in_thread() -> T:
        budget.deadline = min(budget.deadline, time.monotonic() + MAX_SECONDS)
        return _within(budget, check)

    try:
        return await asyncio.wrap_future(_threads.submit(in_thread))
    finally:
        budget.deadline = 0  # a cancelled call frees its thread


def _within(budget: _Budget, check: Callable[[], T]) -> T:
    token = _budget.set(budget)
    try:
        return check()
    finally:
        _budget.reset(token)
