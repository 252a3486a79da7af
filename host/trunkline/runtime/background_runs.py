"""Runs that continue after the HTTP request that started them has ended."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trunkline.agent.active_run import RunCallbacks
from trunkline.agent.events import EventListener, RunEvent
from trunkline.agent.runs import Agent, Run
from trunkline.agent.states import State
from trunkline.calls.identity import request_digest
from trunkline.guard.approvals import Approvals
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.store.retries import MIN_RETRY_DELAY
from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.json_values import Json

log = logging.getLogger(__name__)

_MAX_RUNS_PER_PERSON = 20


@dataclass(frozen=True)
class StartedRun:
    """A run that this process runs for a request."""

    task: asyncio.Task[Run]
    id: asyncio.Future[str]
    """Empty if it was refused before it began."""
    since: float


@dataclass(frozen=True)
class _Owner:
    person: str | None = None
    subject: str | None = None


class BackgroundRuns:
    """The runs that this process runs in tasks of their own, which no disconnect cancels."""

    def __init__(self, policy: CurrentPolicy, agent: Agent, approvals: Approvals) -> None:
        """From now on, a decision in any process continues the runs that wait for it."""
        self._policy, self._agent = policy, agent
        self._tasks: dict[asyncio.Task[Any], _Owner] = {}
        self._by_request: dict[str, StartedRun] = {}
        self._waking = asyncio.create_task(self._wake_on_decisions(approvals))

    def is_busy(self) -> bool:
        return bool(self._tasks)

    def start(
        self,
        actor: Actor,
        work: Callable[[], Coroutine[Any, Any, Run]],
        subject: str | None = None,
    ) -> asyncio.Task[Run]:
        """While it lasts, the same person is refused another with the same `subject`."""

        async def run_and_recheck() -> Run:
            run = await work()
            if run.state == State.WAITING_APPROVAL:  # a decision may have come just as it stopped
                owner = self._policy().actor(run.principal, run.person)
                return await self._agent.resume(owner, run.id, RunCallbacks(), None)
            return run

        subjects = [one.subject for one in self._tasks.values() if one.person == actor.person]
        if subject and subject in subjects:
            raise Failure(Code.CONFLICT, "This was sent already, and is still running.")
        if len(subjects) >= _MAX_RUNS_PER_PERSON:
            raise Failure(
                Code.UNAVAILABLE,
                f"{actor.person} has {_MAX_RUNS_PER_PERSON} runs in progress. Wait for one to end.",
            )
        return self._keep(asyncio.create_task(run_and_recheck()), _Owner(actor.person, subject))

    def start_or_join(
        self,
        actor: Actor,
        request: Json,
        ask: Callable[[EventListener], Coroutine[Any, Any, Run]],
    ) -> tuple[StartedRun, bool]:
        """The run for a request, and whether it is that of an identical one which still runs.

        `ask` takes a listener for the run's events.
        """
        key, loop = request_digest("ask", request, actor.identity), asyncio.get_running_loop()
        first = self._by_request.get(key)
        if first and loop.time() - first.since >= MIN_RETRY_DELAY.total_seconds():
            return first, True
        id_: asyncio.Future[str] = loop.create_future()

        def on_event(event: RunEvent) -> None:
            if event["type"] == "start" and not id_.done():
                id_.set_result(event["run"])

        def on_end(_: object) -> None:
            if not id_.done():
                id_.set_result("")
            if self._by_request.get(key) is run:
                del self._by_request[key]

        run = StartedRun(self.start(actor, lambda: ask(on_event)), id_, loop.time())
        run.task.add_done_callback(on_end)
        self._by_request.setdefault(key, run)
        return run, False

    async def wake(self, approval_id: str) -> None:
        """Continue the runs that wait for this decision, each as its own person."""
        for id_ in await self._agent.waiting_for(approval_id):
            if (owner := _Owner(subject=id_)) not in self._tasks.values():
                self._keep(asyncio.create_task(self._resume_while_decided(id_)), owner)

    async def close(self) -> None:
        """A run that is stopped here is stored, and can be resumed."""
        self._waking.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _wake_on_decisions(self, approvals: Approvals) -> None:
        async for approval_id in approvals.decisions():
            with suppress(Failure):
                await self.wake(approval_id)

    async def _resume_while_decided(self, id_: str) -> None:
        if await self._agent.resume_unattended(id_) is State.WAITING_APPROVAL:
            await self._agent.resume_unattended(id_)  # a decision may have come as it stopped

    def _keep(self, task: asyncio.Task[Any], owner: _Owner) -> asyncio.Task[Any]:
        self._tasks[task] = owner
        task.add_done_callback(self._on_task_end)
        return task

    def _on_task_end(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            level = logging.INFO if isinstance(error, TrunklineError) else logging.ERROR
            log.log(level, "a run stopped: %s", error, exc_info=error)
