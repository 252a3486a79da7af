"""A workflow's progress, kept in the store so that the same call goes on where it stopped."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from trunkline.calls.call import Cleared
from trunkline.skills.steps import Outcome, SentStep
from trunkline.store.rows import LEASE, WorkflowCall, now
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest

if TYPE_CHECKING:
    from trunkline.store.workflows import Claim

_POLL_SECONDS = 0.1


class Progress(BaseModel):
    """What a workflow has done. It is stored as JSON, so new fields need defaults."""

    nonce: str = Field(default_factory=lambda: secrets.token_hex(16))
    outcomes: dict[str, Outcome] = {}
    tries: dict[str, int] = {}
    sent: dict[str, SentStep] = {}
    written: set[str] = set()
    """Steps whose write was, or may have been, carried out, even if they then failed."""
    approval_id: str | None = None
    """The approval of the workflow itself, which covers it until it is finished."""
    began: datetime = Field(default_factory=now)

    def reopen(self) -> None:
        """Before it goes on: what failed is tried again, and the journal answers for the rest."""
        self.written |= {id_ for id_, sent in self.sent.items() if sent.may_have_left}
        for id_, outcome in list(self.outcomes.items()):
            if outcome.status in ("unknown", "failed"):
                del self.outcomes[id_]
            if outcome.status == "failed" and id_ not in self.written:
                self.tries[id_] = self.tries.get(id_, 0) + 1


@dataclass
class OpenProgress:
    """One call's hold on a workflow's progress."""

    progress: Progress
    store: Store | None = None
    id: str = ""
    owner: str = ""
    earlier_call: str | None = None
    """The call that last worked on it."""
    was_finished: bool = False
    joined: bool = False
    """This call is a retry of one that has just ended, and only takes its result."""
    ending: Literal["no result", "stopped", "finished"] = "no result"

    async def save(self) -> None:
        if self.store is None:
            return
        data = self.progress.model_dump_json()
        if not await self.store.write(lambda t: t.workflows.save(self.id, self.owner, data)):
            raise Failure(Code.CONFLICT, "Another call has taken over this workflow.")


@asynccontextmanager
async def open_progress(
    store: Store, call: Cleared, life: timedelta, *, joins: bool
) -> AsyncGenerator[OpenProgress]:
    """Without a key, a workflow that stopped is gone on with for as long as `life`."""
    owner = call.trail.id
    claim = await _claim(store, call, life, joins)
    call.caller.progress_taken.add(claim.id)
    progress = Progress.model_validate_json(claim.data)
    opened = OpenProgress(progress, store, claim.id, owner, claim.earlier_call, claim.finished)
    if claim.action == "join":
        yield replace(opened, joined=True)
        return

    async def renew() -> None:
        while True:
            await asyncio.sleep(LEASE.total_seconds() / 5)
            store.write_soon(lambda t: t.workflows.renew(claim.id, owner))

    renewing = asyncio.create_task(renew())
    try:
        yield opened
    finally:
        renewing.cancel()
        ended = None if opened.ending == "no result" else now()
        finished = opened.ending == "finished"
        # If this fails, the lease runs out, and the same call goes on from what was saved.
        with suppress(Failure):
            await store.write(
                lambda t: t.workflows.release(claim.id, owner, ended, finished=finished)
            )


async def _claim(store: Store, call: Cleared, life: timedelta, joins: bool) -> "Claim":
    caller, place = call.caller, call.take_place()
    id_ = digest([call.fingerprint, caller.key, place if caller.key else 0])
    fresh = (Progress(nonce=id_) if caller.key else Progress()).model_dump_json()
    asked = WorkflowCall(
        id_,
        call_id=call.trail.id,
        fingerprint=call.fingerprint,
        keyed=caller.key is not None,
        joins=joins,
        arrived=caller.arrived,
        since=now() - life,
        taken=frozenset(caller.progress_taken),
    )
    while True:
        claim = await store.write(lambda t, asked=asked: t.workflows.claim(asked, fresh))
        if claim.action != "wait":
            return claim
        asked = replace(asked, awaited=claim.id)
        await asyncio.sleep(_POLL_SECONDS)
