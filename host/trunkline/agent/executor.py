"""Storing a new run, and running a stored one. A lease lets only one process do that at a time."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from trunkline.agent import memory
from trunkline.agent.active_run import ActiveRun, AgentDeps, ParentLink, RunCallbacks
from trunkline.agent.data import RunData
from trunkline.agent.machine import fail, run_loop
from trunkline.agent.messages import CallAnswer, ChatMessage
from trunkline.agent.mode_states import PlanState, StartState
from trunkline.agent.outcome import Problem
from trunkline.agent.providers.addresses import naming_addresses
from trunkline.agent.refusals import decline
from trunkline.agent.serialization import dump_run, load_run
from trunkline.agent.states import ENDED, ENDED_OR_WAITING, Move, State, StopRun
from trunkline.agent.stopping import stopped_by_user
from trunkline.agent.tool_choice import ASK_USER
from trunkline.agent.wording import say
from trunkline.guard.reasons import may_see_reasons
from trunkline.store.locks import run_lock
from trunkline.store.rows import LEASE, NewTransition, StoredRun, now, storable
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_NO_PARENT = ParentLink()


@dataclass(frozen=True)
class Reply:
    """What the user says to a run's open question."""

    text: str
    moves: int
    """The run's number of moves when the reply came, which identifies the question."""
    label: str | None = None
    """What the user saw themselves send, if that is not the text, such as a button's label."""


class RunExecutor:
    """Runs the loop for stored runs, and stores each move."""

    def __init__(self, deps: Callable[[], AgentDeps]) -> None:
        self._deps = deps
        self._unmasked: dict[str, RunData] = {}
        """New runs that are stored masked, until this process starts to run them."""

    async def create(self, run: RunData, *, detached: bool = False) -> None:
        """Store a new run, unless it is there already. A worker needs the request unmasked."""
        deps = await self._deps().for_person(run.person)
        row = StoredRun(
            id=run.id,
            conversation=run.conversation,
            principal=run.principal,
            person=run.person,
            goal=storable(deps.masks.for_record.text(run.goal)[:500]),
            state=run.state.value,
            parent=run.parent,
            data=run.model_dump_json() if detached else dump_run(run, deps.masks),
        )
        existing = await deps.store.write(
            lambda t: t.runs.get(run.id) or t.runs.add(row), run_lock(run.id)
        )
        if deps.masks.masks_results and not (existing or detached):
            self._unmasked[run.id] = run

    async def run_sub_agent(
        self, child: RunData, callbacks: RunCallbacks, parent_link: ParentLink
    ) -> RunData:
        await self.create(child)
        return await self.execute(
            child.id, callbacks, None, parent_link, model=child.options.model, may_retry=True
        )

    async def is_resumable(self, run: RunData) -> bool:
        """A later turn of the conversation may have made the writes that this run had left."""
        if run.resume_point is None or run.work_is_masked:
            return False
        if run.parent:
            return True
        last, is_stopped = await self._deps().store.read(
            lambda t: (t.runs.last_of(run.conversation), t.runs.is_stop_requested(run.id))
        )
        return last is not None and last.id == run.id and not is_stopped

    async def execute(
        self,
        id_: str,
        callbacks: RunCallbacks,
        reply: Reply | None = None,
        parent_link: ParentLink = _NO_PARENT,
        *,
        is_replaced: bool = False,
        model: str | None = None,
        may_retry: bool = False,
    ) -> RunData:
        """Continue from the stored state, until the run ends or waits.

        If it `is_replaced` by a new request, its open question is withdrawn, and it ends.
        `model` replaces its main model from now on. With `may_retry`, a run that failed because
        a model was unavailable continues too.
        """
        async with self._lease(id_) as (owner, run):
            deps = await self._deps().for_person(run.person)
            root_id = run.parent or id_

            async def save(move: NewTransition | None = None) -> None:
                if move:
                    move = replace(move, why=storable(deps.masks.for_record.text(move.why))[:2000])
                state, data = run.state.value, dump_run(run, deps.masks)
                is_saved, is_stopped = await deps.store.write(
                    lambda t: (
                        t.runs.save(id_, owner, state, data, move),
                        t.runs.is_stop_requested(root_id),
                    ),
                    run_lock(id_),
                )
                if not is_saved:
                    raise Failure(Code.CONFLICT, f"Another process has taken over {id_}.")
                active.is_stopping |= is_stopped

            if run.state is State.WAITING_INPUT and reply and reply.moves != run.moves:
                message = "The question has changed meanwhile, so this reply was not used."
                raise Failure(Code.CONFLICT, message)
            run.options.model = model or run.options.model
            deps = replace(deps, models=deps.models.with_main(run.options.model))
            actor = deps.policy().actor(run.principal, run.person, run.client)
            active = ActiveRun(run, actor, deps, callbacks, parent_link, save, self.run_sub_agent)
            active.is_stopping = await deps.store.read(lambda t: t.runs.is_stop_requested(root_id))
            if active.is_stopping and run.state not in ENDED:
                first_move = await fail(active, stopped_by_user(active))
            elif is_replaced:
                first_move = _withdraw_question(active)
            elif may_retry and await self.is_resumable(run):
                active.is_retried = True
                first_move = _undo_failure(run)
            else:
                first_move = await _end_wait(active, reply)
            if first_move or run.state not in ENDED_OR_WAITING:
                with naming_addresses(may_see_reasons(actor)):
                    await run_loop(active, save, first_move)
                if run.state is State.FINISHED and run.parent is None:
                    await memory.learn(active)
                    await save()
        return run

    @asynccontextmanager
    async def _lease(self, id_: str) -> AsyncGenerator[tuple[str, RunData]]:
        """Wait until the lease of a dead process expires. A live one renews it, so this fails."""
        store, owner = self._deps().store, secrets.token_hex(8)

        def claim(t: "Transaction") -> StoredRun | None:
            return t.runs.get(id_) if t.runs.claim(id_, owner) else None

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE.total_seconds() / 5)
                with suppress(Failure):
                    await store.write(lambda t: t.runs.claim(id_, owner), run_lock(id_))

        renewal, deadline = None, now() + LEASE * 1.1
        try:
            while not (row := await store.write(claim, run_lock(id_))):
                if now() > deadline:
                    raise Failure(Code.CONFLICT, f"Another process is running {id_}.")
                await asyncio.sleep(0.2)
            renewal = asyncio.create_task(renew())
            unmasked = self._unmasked.pop(id_, None)  # another process may have stopped it since
            yield owner, unmasked if unmasked and row.state == State.INIT else load_run(row.data)
        finally:
            if renewal:
                renewal.cancel()
            store.write_soon(lambda t: t.runs.release(id_, owner), run_lock(id_))


def _withdraw_question(active: ActiveRun) -> Move | None:
    run = active.run
    if run.state is not State.WAITING_INPUT:
        return None
    note = say(active, "(Not answered, so nothing was done.)", "（未回答，没有做任何操作。）")
    reply = f"{run.wait.question}\n{note}"
    run.close_question(None)
    run.mode_state, run.output.problem = StartState(), Problem("replaced")
    return decline(active, reply, "a new request replaced it")


def _undo_failure(run: RunData) -> Move:
    point, run.resume_point = run.resume_point, None
    assert point
    run.output.reason, run.output.problem, run.output.warnings = None, None, point.warnings
    return Move(point.state, "the model is tried again")


async def _end_wait(active: ActiveRun, reply: Reply | None) -> Move | None:
    """The move that ends a wait, if what the run waits for has come."""
    if active.run.state is State.WAITING_APPROVAL:
        return await _end_wait_for_approval(active)
    if active.run.state is State.WAITING_INPUT and reply is not None:
        active.run.close_question(reply.label or reply.text)
        return Move(_add_reply(active, reply.text), "the user answered")
    return None


async def _end_wait_for_approval(active: ActiveRun) -> Move | None:
    wait = active.run.wait
    asked = await active.deps.store.read(lambda t: list(map(t.approvals.get, wait.approval_ids)))
    is_undecided = all(one and one.status == "pending" and not one.is_expired for one in asked)
    if asked and is_undecided and not active.callbacks.approve:
        return None
    wait.approval_ids = []
    if withdrawn := [one for one in asked if one and one.status == "withdrawn"]:
        why = (
            f"{withdrawn[0].withdrawn_by} withdrew the request: {withdrawn[0].summary.rstrip('.')}."
        )
        return await fail(
            active,
            StopRun(
                Problem("withdrawn", withdrawn[0].withdrawn_by or ""),
                why,
                "Ask again if you still want it.",
            ),
        )
    return Move(State.CALLING_TOOL, "the call is checked again")


def _add_reply(active: ActiveRun, reply: str) -> State:
    """Give the reply to the step that asked, and return that step's state."""
    run = active.run
    run.replies += 1
    active.add_evidence(reply)
    if isinstance(run.mode_state, StartState):
        run.mode_state.reply = reply
        return State.INIT
    for call in run.context.open_calls:
        if call.name == ASK_USER.name:
            call.answer = CallAnswer(body=f"The user says: {reply}")
            return State.CALLING_TOOL
    run.state_as(PlanState).planner_messages.append(ChatMessage.of("user", reply))
    run.context.history.append(ChatMessage.of("user", reply))
    return State.PLANNING
