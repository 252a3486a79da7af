"""All that Temporal knows of a run: drive it until it ends, and wait when it waits.

The run's state is in the host's store, so this workflow holds none.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

NAME, DRIVE = "trunkline.run", "trunkline.drive"
HEARTBEAT = timedelta(seconds=10)
_FIRST_WAIT, _MAX_WAIT = 2, 300


@workflow.defn(name=NAME, sandboxed=False)
class DetachedRun:
    """The Temporal workflow of one detached run."""

    def __init__(self) -> None:
        self._woken = False
        self._replies: list[str] = []

    @workflow.signal
    def wake(self, reply: str | None) -> None:
        """`reply` is the handle of a stored answer to the open question."""
        self._woken = True
        if reply:
            self._replies.append(reply)

    @workflow.run
    async def run(self, run_id: str) -> str:
        wait = _FIRST_WAIT
        while True:
            replies, self._replies, self._woken = self._replies, [], False
            state: str = await workflow.execute_activity(  # pyright: ignore[reportUnknownMemberType]
                DRIVE,
                args=[run_id, " ".join(replies)],
                start_to_close_timeout=timedelta(days=7),
                heartbeat_timeout=HEARTBEAT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=15)),
            )
            if state in ("FINISHED", "FAILED"):
                return state
            if not self._woken and workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(run_id)
            # A decision wakes it. It also polls, in case that signal was lost.
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=wait)
            wait = _FIRST_WAIT if self._woken else min(wait * 1.5, _MAX_WAIT)
