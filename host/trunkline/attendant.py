"""What a face that stays up needs beside `Host`: runs that outlive a request, and fuller views."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from trunkline.agent.data import RunData
from trunkline.agent.drive import Hooks
from trunkline.agent.runs import Run
from trunkline.agent.states import AT_REST, State
from trunkline.calls.call import Call, Caller
from trunkline.calls.offer import describe
from trunkline.calls.resolving import resolve
from trunkline.guard.approvals import check_may_decide
from trunkline.guard.permissions import permit
from trunkline.parts import Parts
from trunkline.skills.steps import Step
from trunkline.store.rows import TOGETHER, as_json, now, storable
from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.json_values import Json, digest

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 20
"""Runs of one principal that this process drives."""
_SILENCE = timedelta(seconds=30)


@dataclass(frozen=True)
class StartedRun:
    """A run that this process drives for a request."""

    task: asyncio.Task[Run]
    id: asyncio.Future[str]
    """Empty if it was refused before it began."""
    since: float


class Attendant:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._driving: dict[asyncio.Task[Any], tuple[str | None, str | None]] = {}
        self._started: dict[str, StartedRun] = {}

    def busy(self) -> bool:
        return bool(self._driving)

    def keep_going(
        self,
        principal: str,
        work: Callable[[], Coroutine[Any, Any, Run]],
        subject: str | None = None,
    ) -> asyncio.Task[Run]:
        """Drive a run in a task of its own, which no closed connection cancels.

        While it lasts, the same principal is refused another with the same `subject`.
        """

        async def drive() -> Run:
            run = await work()
            if run.state == State.WAITING_APPROVAL:  # a decision may have come as it lay down
                who = self._parts.principals.named(run.principal)
                return await self._parts.runs.resume(who, run.id, Hooks(), None)
            return run

        theirs = [about for name, about in self._driving.values() if name == principal]
        if subject and subject in theirs:
            raise Failure(Code.CONFLICT, "This was sent already, and is under way.")
        if len(theirs) >= _MOST_AT_ONCE:
            said = f"{principal} has {_MOST_AT_ONCE} runs under way. Wait for one to end."
            raise Failure(Code.UNAVAILABLE, said)
        return self._hold(asyncio.create_task(drive()), principal, subject)

    def start_or_join(
        self,
        principal: str,
        request: Json,
        ask: Callable[[Callable[[Json], None]], Coroutine[Any, Any, Run]],
    ) -> tuple[StartedRun, bool]:
        """The run for a request, and whether it is that of an identical one which is under way.

        `ask` takes a listener for the run's events.
        """
        key, loop = digest([principal, request]), asyncio.get_running_loop()
        first = self._started.get(key)
        if first and loop.time() - first.since >= TOGETHER.total_seconds():
            return first, True
        id_: asyncio.Future[str] = loop.create_future()

        def note(event: Json) -> None:
            if event["type"] == "start" and not id_.done():
                id_.set_result(event["run"])

        def ended(_: object) -> None:
            note({"type": "start", "run": ""})
            if self._started.get(key) is run:
                del self._started[key]

        run = StartedRun(self.keep_going(principal, lambda: ask(note)), id_, loop.time())
        run.task.add_done_callback(ended)
        self._started.setdefault(key, run)
        return run, False

    async def wake(self, approval_id: str) -> None:
        """Go on with the runs that a decision frees, each as its own principal."""
        for id_ in await self._parts.runs.waiting_for(approval_id):
            self._hold(asyncio.create_task(self._parts.runs.driver.drive(id_, Hooks())))

    async def close(self) -> None:
        """What is stopped here is stored, and can be resumed."""
        for task in self._driving:
            task.cancel()
        await asyncio.gather(*self._driving, return_exceptions=True)

    def abandoned(self, run: Run) -> bool:
        """Whether it should be moving and has not for a while. Its process may have died."""
        moved = [datetime.fromisoformat(move["at"]) for move in run.transitions[-1:]]
        return run.state not in AT_REST and any(now() - at > _SILENCE for at in moved)

    def has(self, principal: str, scope: str) -> bool:
        return self._parts.principals.named(principal).has(scope)

    def obstacle(self, principal: str, owner: str) -> str | None:
        """Why the guard would not let this principal approve or settle a call of the owner's."""
        try:
            check_may_decide(self._parts.principals.named(principal), owner)
        except Failure as failure:
            return failure.message
        return None

    async def approval(self, principal: str, id_: str) -> Json | None:
        row = await self._parts.store.read(lambda t: t.approvals.get(storable(id_)))
        return _aged(row) if row and self._asker(principal) in (None, row["principal"]) else None

    async def decisions(self, principal: str, limit: int) -> list[Json]:
        """The latest, among the newest requests that one may see. Own `runs` may wait for each."""
        only = self._asker(principal)
        rows = await self._parts.store.read(
            lambda t: t.approvals.newest(only, pending=False, limit=300)
        )
        decided = sorted((r for r in rows if r["decided"]), key=lambda r: r["decided"])
        latest = list(map(_aged, decided[::-1][:limit]))
        for one in latest:
            unused = one["status"] == "approved" and one["principal"] == principal
            one["runs"] = await self._parts.runs.waiting_for(one["id"]) if unused else []
        return latest

    async def tool(self, principal: str, name: str) -> Json:
        """Its description and schema. Raises as a call of it would."""
        who = self._parts.principals.named(principal)
        tool = await resolve(self._parts.catalog, Call(Caller(who), name, None))
        permit(who, tool)
        self._parts.path.pins.check(tool)
        more = {"server": tool.server.name, "tool": tool.own_name}
        return describe(tool) | more | {"needs_approval": self._parts.path.approvals.needed(tool)}

    async def results(self, principal: str, run: Run) -> dict[str, str]:
        """Results by call id. The record has only their heads; the run's owner may see more."""
        whole: dict[str, str] = {}
        if run.principal == principal and (
            row := await self._parts.store.read(lambda t: t.runs.get(run.id))
        ):
            data = RunData.model_validate_json(row["data"])
            calls = [call for message in data.context.history for call in message.calls]
            whole = {call.id: call.answer.text for call in calls if call.answer}
            whole |= {id_: outcome.text for id_, outcome in data.outcomes.items()}
        return {c["id"]: whole.get(c["tool_call_id"]) or c["answer"] or "" for c in run.calls}

    def steps(self, run: Run) -> list[Json]:
        """Those of its plan, or else of its skill, each with all that it comes `after`."""
        statuses = {step["id"]: step["status"] for step in run.plan}
        steps = [
            Step.model_validate({k: v for k, v in step.items() if k != "status"})
            for step in run.plan
        ]
        if run.mode == "skill":
            statuses = {call["tool_call_id"]: call["status"] for call in run.calls}
            called = {call["tool"] for call in run.calls[:1]}
            skills = self._parts.skills.skills.values()
            steps = next(
                (s.workflow.steps for s in skills if s.workflow and s.tool in called), steps
            )
        return [
            {
                "id": step.id,
                "does": step.tool or step.goal,
                "after": sorted(step.after),
                "status": statuses.get(step.id, "not run"),
            }
            for step in steps
        ]

    async def activity(self, principal: str) -> list[Json]:
        """Calls, errors and latency in each of the last 24 hours. Everyone's need `audit`."""
        only, hour = None if self.has(principal, "audit") else principal, timedelta(hours=1)
        this = now().replace(minute=0, second=0, microsecond=0)
        starts = [this - hour * back for back in reversed(range(24))]
        rows = await self._parts.store.read(
            lambda t: [t.calls.activity(only, start, start + hour) for start in starts]
        )
        return list(map(as_json, rows))

    def _asker(self, principal: str) -> str | None:
        """Whose requests for approval this principal may see. None is everyone's."""
        return None if self.has(principal, "approve") or self.has(principal, "audit") else principal

    def _hold(
        self, task: asyncio.Task[Any], principal: str | None = None, subject: str | None = None
    ) -> asyncio.Task[Any]:
        self._driving[task] = principal, subject
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        del self._driving[task]
        if not task.cancelled() and (error := task.exception()):
            level = logging.INFO if isinstance(error, TrunklineError) else logging.ERROR
            log.log(level, "a run stopped: %s", error, exc_info=error)


def _aged(approval: Json) -> Json:
    lapsed = approval["status"] in ("pending", "approved") and approval["expires"] <= now()
    return as_json(approval | ({"status": "expired"} if lapsed else {}))
