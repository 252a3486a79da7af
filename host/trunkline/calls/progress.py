"""The progress of a call that makes child calls. It is stored, so the same call can continue."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Generic, TypeVar

from pydantic import BaseModel, Field

from trunkline.calls.call import AuthorizedCall
from trunkline.store.locks import Locks, progress_lock
from trunkline.store.retries import Ending, ProgressRequest
from trunkline.store.rows import LEASE_RENEWAL_SECONDS, now
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest

if TYPE_CHECKING:
    from trunkline.store.progress import ProgressClaim
    from trunkline.store.transaction import Transaction

_POLL_SECONDS = 0.1


class Progress(BaseModel):
    """What a parent call has done so far. It is stored as JSON, so new fields need defaults."""

    nonce: str = Field(default_factory=lambda: secrets.token_hex(16))
    """The start of its children's keys."""
    tries: dict[str, int] = {}
    """How often each step has failed without writing."""
    written: set[str] = set()
    """Steps whose write was, or may have been, carried out, even if they then failed."""
    approval_id: str | None = None
    """The approval of the parent call itself, which covers it until it is finished."""
    approved_by: str | None = None
    began: datetime = Field(default_factory=now)

    @property
    def has_written(self) -> bool:
        """Whether a write was, or may have been, sent."""
        return bool(self.written)

    def note_failed(self, step_id: str) -> None:
        """The step gets a new key, unless its write may have happened."""
        if step_id not in self.written:
            self.tries[step_id] = self.tries.get(step_id, 0) + 1


ProgressT = TypeVar("ProgressT", bound=Progress)


@dataclass
class OpenProgress(Generic[ProgressT]):
    """Progress that one call has claimed. With no `store`, it is kept only in memory."""

    progress: ProgressT
    store: Store | None = None
    id: str = ""
    owner: str = ""
    earlier_call: str | None = None
    """The call that last worked on it."""
    was_finished: bool = False
    joined: bool = False
    """This call is a retry of one that has just ended, and only takes its result."""
    ending: Ending = "no result"
    lock: Locks | None = None

    async def save(self) -> None:
        if self.store is None:
            return
        data, has_written = self.progress.model_dump_json(), self.progress.has_written
        await self._write(lambda t: t.progress.save(self.id, self.owner, data, has_written))

    async def save_calls(
        self, calls: dict[int, str] | None, *, has_written: bool, with_progress: bool = True
    ) -> None:
        """Add or replace some of the calls that are stored beside it. None removes them all."""
        data = self.progress.model_dump_json() if with_progress else None

        def job(t: "Transaction") -> bool:
            if is_owner := t.progress.save(self.id, self.owner, data, has_written):
                t.progress.save_calls(self.id, calls)
            return is_owner

        await self._write(job)

    async def _write(self, job: Callable[["Transaction"], bool]) -> None:
        if self.store and not await self.store.write(job, self.lock):
            raise Failure(Code.CONFLICT, "An identical call has taken over.")


@asynccontextmanager
async def open_progress(
    store: Store, call: AuthorizedCall, model: type[ProgressT], *, may_be_retry: bool
) -> AsyncGenerator[OpenProgress[ProgressT]]:
    """Claim the progress that an identical call left, or new progress. Wait while one runs.

    Without a key, a call that stopped can be continued for as long as an approval lasts, or for
    `KEPT_AFTER_WRITE`.
    """
    owner, lock = call.trace.id, progress_lock(call.fingerprint)
    claim = await _claim(store, call, model, may_be_retry)
    call.caller.progress_taken.add(claim.id)
    progress = model.model_validate_json(claim.data)
    opened = OpenProgress(
        progress, store, claim.id, owner, claim.earlier_call, claim.finished, lock=lock
    )
    if claim.action == "join":
        yield replace(opened, joined=True)
        return

    async def renew() -> None:
        while True:
            await asyncio.sleep(LEASE_RENEWAL_SECONDS)
            store.write_soon(lambda t: t.progress.renew(claim.id, owner), lock)

    renewing = asyncio.create_task(renew())
    try:
        yield opened
    finally:
        renewing.cancel()
        try:
            # If this fails, the lease expires, and the same call continues from what was saved.
            with suppress(Failure):
                await store.write(
                    lambda t: t.progress.release(claim.id, owner, opened.ending), lock
                )
        except asyncio.CancelledError:  # the caller gets no result, and may make the call again
            store.write_soon(lambda t: t.progress.release(claim.id, owner, "no result"), lock)
            raise


async def _claim(
    store: Store, call: AuthorizedCall, model: type[Progress], may_be_retry: bool
) -> "ProgressClaim":
    caller, position = call.caller, call.take_position()
    id_ = digest([call.fingerprint, caller.key, position if caller.key else 0])
    new_progress = (model(nonce=id_) if caller.key else model()).model_dump_json()
    request = ProgressRequest(
        id_,
        call_id=call.trace.id,
        fingerprint=call.fingerprint,
        keyed=caller.key is not None,
        may_be_retry=may_be_retry,
        arrived=caller.arrived,
        since=now() - timedelta(seconds=call.policy.settings.limits.approval_seconds),
        taken=caller.progress_taken,
    )
    while True:
        claim = await store.write(
            lambda t, request=request: t.progress.claim(request, new_progress),
            progress_lock(call.fingerprint),
        )
        if claim.action != "wait":
            return claim
        request = replace(request, awaited=claim.id)
        await asyncio.sleep(_POLL_SECONDS)
