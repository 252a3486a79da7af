"""Stopping a run in the middle of a step. Any process can ask for that through the store."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.outcome import Problem
from trunkline.agent.states import StopRun
from trunkline.agent.wording import say
from trunkline_common.errors import Failure

_POLL_SECONDS, _WRITE_POLL_SECONDS = 0.3, 0.05
_WRITE_WAIT_SECONDS = 2
"""How long a write that was sent may take to answer, before its outcome becomes unknown."""


def stopped_by_user(active: ActiveRun) -> StopRun:
    why = say(active, "The run was stopped on request.", "已按要求停止。")
    advice = say(active, "Ask again if you still want it.", "如仍需要，请重新提出请求。")
    return StopRun(Problem("stopped"), why, advice)


@asynccontextmanager
async def stoppable(active: ActiveRun) -> AsyncGenerator[None]:
    """Cancels the block and raises `StopRun` once the user has asked for that."""
    if active.run.parent:  # a sub-agent is cancelled with its parent's step
        yield
        return
    scope = asyncio.timeout(None)
    try:
        async with scope:
            watcher = asyncio.create_task(_expire_on_request(active, scope))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not scope.expired():
            raise
        raise stopped_by_user(active) from None


async def _expire_on_request(active: ActiveRun, scope: asyncio.Timeout) -> None:
    id_, store = active.run.id, active.deps.store
    while not active.is_stopping:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(Failure):
            if await store.read(lambda t: t.runs.is_stop_requested(id_)):
                active.is_stopping = True
    with suppress(TimeoutError):
        async with asyncio.timeout(_WRITE_WAIT_SECONDS):
            while _is_writing(active):  # noqa: ASYNC110
                await asyncio.sleep(_WRITE_POLL_SECONDS)
    scope.reschedule(asyncio.get_running_loop().time())


def _is_writing(active: ActiveRun) -> bool:
    running = active.deps.audit_log.running.values()
    return any(one.is_in_journal and one.call.caller.run_id == active.run.id for one in running)
