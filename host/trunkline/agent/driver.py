"""Starting a run or taking one up. One process drives it at a time, under a lease."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from trunkline.agent import memory
from trunkline.agent.active_run import ActiveRun, AgentDeps, RunCallbacks
from trunkline.agent.data import Answer, Message, RunData
from trunkline.agent.machine import run_until_rest
from trunkline.agent.masking import masked
from trunkline.agent.prompts import ASK_USER
from trunkline.agent.states import AT_REST, Move, State
from trunkline.store.rows import LEASE, NewTransition, StoredRun, now, storable
from trunkline_common.errors import Code, Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction


class Driver:
    def __init__(self, deps: Callable[[], AgentDeps]) -> None:
        self._deps = deps
        self._unmasked: dict[str, RunData] = {}
        """New runs that are stored masked, until this process starts to drive them."""

    async def create(self, run: RunData, *, detached: bool = False) -> None:
        """Store a new run, unless it is there already. A worker needs the request unmasked."""
        deps = self._deps()
        row = StoredRun(
            id=run.id,
            conversation=run.conversation,
            principal=run.principal,
            goal=storable(deps.masks.for_record.text(run.goal)[:500]),
            state=run.state.value,
            parent=run.parent,
            data=run.model_dump_json() if detached else _stored(run, deps),
        )
        stored = await deps.store.write(lambda t: t.runs.get(run.id) or t.runs.add(row))
        if deps.masks.masks_results and not (stored or detached):
            self._unmasked[run.id] = run

    async def delegate(self, run: RunData, hooks: RunCallbacks) -> RunData:
        await self.create(run)
        return await self.drive(run.id, hooks)

    async def drive(self, id_: str, hooks: RunCallbacks, reply: str | None = None) -> RunData:
        """Go on from wherever the run stands, until it ends or waits."""
        deps = self._deps()
        async with self._lease(id_) as (driver, run):

            async def keep(move: NewTransition | None = None) -> None:
                if move:
                    move = replace(move, why=storable(deps.masks.for_record.text(move.why))[:2000])
                state, data = run.state.value, _stored(run, deps)
                if not await deps.store.write(
                    lambda t: t.runs.save(id_, driver, state, data, move)
                ):
                    raise Failure(Code.CONFLICT, f"Another process has taken over {id_}.")

            drive = ActiveRun(
                run, deps.policy().actor(run.principal), deps, hooks, keep, self.delegate
            )
            waking = await _waking(drive, reply)
            if waking or run.state not in AT_REST:
                await run_until_rest(drive, keep, waking)
                if run.state is State.FINISHED and run.parent is None:
                    await memory.learn(drive)
                    await keep()
        return run

    @asynccontextmanager
    async def _lease(self, id_: str) -> AsyncGenerator[tuple[str, RunData]]:
        """A dead driver's lease is waited out. A live one's is renewed, and that is refused."""
        store, driver = self._deps().store, secrets.token_hex(8)

        def claim(t: "Transaction") -> StoredRun | None:
            return t.runs.get(id_) if t.runs.claim(id_, driver) else None

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE.total_seconds() / 5)
                with suppress(Failure):
                    await store.write(lambda t: t.runs.claim(id_, driver))

        renewing, patience = None, now() + LEASE * 1.1
        try:
            while not (row := await store.write(claim)):
                if now() > patience:
                    raise Failure(Code.CONFLICT, f"Another process is driving {id_}.")
                await asyncio.sleep(0.2)
            renewing = asyncio.create_task(renew())
            yield driver, self._unmasked.pop(id_, None) or RunData.model_validate_json(row.data)
        finally:
            if renewing:
                renewing.cancel()
            store.write_soon(lambda t: t.runs.release(id_, driver))


def _stored(run: RunData, deps: AgentDeps) -> str:
    masks = deps.masks
    if masks.masks_results:
        return masked(run, masks.for_record).model_dump_json()
    data = run.model_dump_json()
    if run.state in (State.FINISHED, State.FAILED) and masks.credentials.may_change(data):
        return masked(run, masks.credentials).model_dump_json()
    return data


async def _waking(drive: ActiveRun, reply: str | None) -> Move | None:
    """The move that ends a wait, if what it waited for has come."""
    run = drive.run
    if run.state is State.WAITING_APPROVAL:
        asked = await drive.deps.store.read(lambda t: list(map(t.approvals.get, run.approval_ids)))
        undecided = all(a and a.status == "pending" and not a.is_expired for a in asked)
        if asked and undecided and not drive.hooks.approve:
            return None
        run.approval_ids = []
        return Move(State.CALLING_TOOL, "the call is put to the guard again")
    if run.state is not State.WAITING_INPUT or reply is None:
        return None
    run.question, run.form, run.replies = None, None, run.replies + 1
    drive.witness(reply)
    if run.pending is not None:
        run.pending["reply"] = reply
        return Move(State.INIT, "the user answered")
    history = run.context.history
    for call in history[-1].calls:
        if call.name == ASK_USER.name and call.answer is None:
            call.answer = Answer(text=f"The user says: {reply}")
            return Move(State.CALLING_TOOL, "the user answered")
    run.plan_talk.append(Message.of("user", reply))
    history.append(Message.of("user", reply))
    return Move(State.PLANNING, "the user answered")
