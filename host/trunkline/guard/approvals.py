"""A person's approval, which covers one caller, tool and exact arguments, once."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from trunkline.guard.failures import DO_NOT_RETRY, denied
from trunkline.guard.permissions import Actor, check_may_decide
from trunkline.guard.policy import CurrentPolicy
from trunkline.guard.timeouts import timeouts_paused
from trunkline.store.events import StoreEvent, StoreEventKind
from trunkline.store.rows import Approval, new_id, now, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_MAX_LISTED = 10_000
_MAX_SCANNED_FOR_DECISIONS = 300


@dataclass(frozen=True)
class Question:
    """A call that waits for a person's yes or no."""

    principal: str
    tool: str
    arguments: Json
    summary: str


Approver = Callable[[Question], bool | Awaitable[bool | None] | None]
"""Puts a question to the person who makes the call. None means that they gave no answer."""


async def ask(approver: Approver, question: Question) -> bool | None:
    with timeouts_paused():
        if inspect.iscoroutinefunction(approver):
            answer: object = approver(question)
        else:  # it may block until the person answers, and other calls must continue
            answer = await asyncio.to_thread(approver, question)
        if inspect.isawaitable(answer):
            answer = await answer
    return None if answer is None else answer is True


class Approvals:
    """The requests for approval: making, deciding and listing them."""

    def __init__(self, policy: CurrentPolicy, store: Store) -> None:
        self._policy, self._store = policy, store

    async def obtain(
        self, actor: Actor, question: Question, fingerprint: str, approver: Approver | None
    ) -> str:
        """The id of an approval that is not yet spent. Raises `Failure` if there is none."""
        approval = await self._store.write(lambda t: self._request(t, question, fingerprint))
        id_, self_approve = approval.id, actor.principal.settings.self_approve
        if approver and self_approve and approval.status == "pending":
            answer = await ask(approver, question)
            if answer is not None:
                approval = await self._store.write(lambda t: self._answer(t, id_, actor, answer))
        if approval.status == "rejected":
            reason = f": {approval.reason.rstrip('.')}" if approval.reason else ""
            raise denied(
                f"{approval.decided_by} rejected this call{reason}. It was not run. {DO_NOT_RETRY}"
            )
        if approval.status == "pending":
            who = "the user" if self_approve else "someone other than the user"
            raise Failure(
                Code.APPROVAL_REQUIRED,
                f"Not run: {who} must first approve this: {approval.summary.rstrip('.')}. "
                "Ask the user. Once it is approved, make the same call again.",
                approval_id=id_,
            )
        return id_

    async def spend(self, id_: str, call_id: str) -> bool:
        """False if it has expired, or another call spent it first."""
        return await self._store.write(lambda t: t.approvals.spend(id_, call_id))

    async def decide(self, actor: Actor, id_: str, *, approved: bool, reason: str = "") -> Approval:
        def job(t: "Transaction") -> Approval:
            approval = t.approvals.get(id_)
            if approval is None:
                raise Failure(Code.NO_DATA, f"There is no approval {id_}, or it has expired.")
            if approved or actor.person != approval.principal:  # anyone may withdraw their own
                check_may_decide(actor, approval.principal)
            if conflict := _conflict(approval, actor, approved):
                raise Failure(Code.CONFLICT, f"The approval {id_} {conflict}.")
            t.approvals.update(decided := self._decided(approval, actor, approved, reason))
            return decided

        decided = await self._store.write(job)
        self._store.announce(StoreEvent(StoreEventKind.APPROVAL_DECIDED, id_))
        return decided

    async def find(self, actor: Actor, id_: str) -> Approval | None:
        """None unless it exists, and the actor may see it."""
        approval = await self._store.read(lambda t: t.approvals.get(id_))
        if approval and (actor.is_reviewer or approval.principal == actor.person):
            return approval
        return None

    async def is_pending(self, id_: str) -> bool:
        approval = await self._store.read(lambda t: t.approvals.get(id_))
        return approval is not None and approval.status == "pending"

    async def newest(
        self, actor: Actor, *, pending: bool, limit: int = _MAX_LISTED
    ) -> list[Approval]:
        owner = None if actor.is_reviewer else actor.person
        return await self._store.read(
            lambda t: t.approvals.newest(owner, pending=pending, limit=limit)
        )

    async def latest_decisions(self, actor: Actor, limit: int) -> list[Approval]:
        requests = await self.newest(actor, pending=False, limit=_MAX_SCANNED_FOR_DECISIONS)
        decided = [approval for approval in requests if approval.decided]
        decided.sort(key=lambda approval: approval.decided or approval.asked)
        return decided[::-1][:limit]

    def _expiry(self) -> datetime:
        return now() + timedelta(seconds=self._policy().settings.limits.approval_seconds)

    def _request(self, t: "Transaction", question: Question, fingerprint: str) -> Approval:
        if approval := t.approvals.find_current(fingerprint):
            return approval
        # Until it is decided, only credentials are masked: a person must see what they approve.
        mask = self._policy().masks.credentials
        approval = Approval(
            id=new_id("apr"),
            principal=question.principal,
            tool=question.tool,
            summary=storable(mask.text(question.summary)),
            status="pending",
            arguments=mask.value(question.arguments),
            asked=now(),
            expires=self._expiry(),
        )
        t.approvals.add(approval, fingerprint)
        return approval

    def _answer(self, t: "Transaction", id_: str, actor: Actor, approved: bool) -> Approval:
        """Store the caller's own answer, unless someone else decided in the meantime."""
        approval = t.approvals.get(id_)
        if approval is None or approval.is_expired:
            raise denied("The request for approval expired. Ask again.")
        if approval.status == "rejected" or _conflict(approval, actor, approved):
            return approval
        decided = self._decided(approval, actor, approved, "")
        if not approved:  # a no at the prompt is about this call, and the next one asks again
            decided = replace(decided, expires=now())
        t.approvals.update(decided)
        return decided

    def _decided(self, approval: Approval, actor: Actor, approved: bool, reason: str) -> Approval:
        mask = self._policy().masks.for_record
        return replace(
            approval,
            status="approved" if approved else "rejected",
            decided=now(),
            decided_by=actor.person,
            reason=storable(mask.text(reason)[:2000]) or None,
            expires=self._expiry(),
            arguments=mask.value(approval.arguments),
            summary=mask.text(approval.summary),
        )


def _conflict(approval: Approval, actor: Actor, approved: bool) -> str | None:
    """Why this decision can no longer be made, as the end of a sentence."""
    if approval.status == "spent":
        return f"was already used, by {approval.call_id}"
    if approval.is_expired:
        return "has expired. Make the call again"
    if approved and approval.status == "approved":
        return f"was already given by {approval.decided_by}"
    if approval.status == "rejected" and approval.decided_by != actor.person:
        return f"was rejected by {approval.decided_by}, and only they can change that"
    return None
