"""Approvals. One covers a person's call with exact arguments once, or a tool for a time."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Coroutine
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from trunkline.guard.failures import DO_NOT_RETRY, REFUSED_APPROVAL, denied
from trunkline.guard.masks import holds_masked_value
from trunkline.guard.permissions import Actor, Principal
from trunkline.guard.policy import CurrentPolicy
from trunkline.guard.questions import Answer, Approver, Question, ask
from trunkline.guard.summaries import describe
from trunkline.notifications.outbox import Outbox
from trunkline.store.locks import approval_lock
from trunkline.store.rows import (
    Approval,
    ApprovalStatus,
    ApprovalSubject,
    CallRow,
    new_id,
    now,
    storable,
)
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

MAX_STANDING = timedelta(days=30)
_MAX_LISTED = 10_000
_POLL_SECONDS = 0.5
_CLOCK_MARGIN = timedelta(minutes=2)
"""How far back a poll looks. Another machine's clock may be behind ours."""


class NotApproved(Failure):
    """A call whose request was rejected or withdrawn. The record links the call to that request."""

    def __init__(self, message: str, approval_id: str) -> None:
        super().__init__(Code.PERMISSION_DENIED, message, **{REFUSED_APPROVAL: approval_id})
        self.approval_id = approval_id


class Approvals:
    """The requests for approval: making, deciding, withdrawing and listing them."""

    def __init__(self, policy: CurrentPolicy, store: Store, outbox: Outbox) -> None:
        self._policy, self._store, self._outbox = policy, store, outbox

    async def obtain(
        self,
        actor: Actor,
        question: Question,
        subject: ApprovalSubject,
        approver: Approver | None,
        *,
        may_interrupt: bool,
    ) -> Approval:
        """An approval that the call can use. Raises `Failure` if there is none.

        With `may_interrupt`, a decision that is made elsewhere ends the approver's question.
        """
        approval = await self._store.write(
            lambda t: self._request(t, actor, question, subject), approval_lock(subject.fingerprint)
        )
        self_approve = actor.principal.settings.self_approve
        if approver and self_approve and approval.status == "pending":
            id_, asking = approval.id, ask(approver, replace(question, id=approval.id))
            answer = await (self._until_decided(id_, asking) if may_interrupt else asking)
            approval = await self._store.write(
                lambda t: self._answer(t, id_, actor, subject, answer)
            )
        if approval.status == "rejected":
            reason = f": {approval.reason.rstrip('.')}" if approval.reason else ""
            message = f"{approval.decided_by} rejected this call{reason}. It was not run."
            raise NotApproved(f"{message} {DO_NOT_RETRY}", approval.id)
        _raise_if_withdrawn(approval)
        if approval.status == "pending":
            who = "the user" if self_approve else "someone other than the user"
            raise Failure(
                Code.APPROVAL_REQUIRED,
                f"Not run: {who} must first approve this: {approval.summary.rstrip('.')}. "
                "Ask the user. Once it is approved, make the same call again.",
                approval_id=approval.id,
            )
        return approval

    async def spend(self, id_: str, fingerprint: str, call_id: str) -> bool:
        """False if it has expired or was withdrawn, or another call spent it first."""
        return await self._store.write(
            lambda t: t.approvals.spend(id_, fingerprint, call_id), approval_lock(fingerprint)
        )

    async def check_not_withdrawn(self, id_: str) -> None:
        if approval := await self._store.read(lambda t: t.approvals.get(id_)):
            _raise_if_withdrawn(approval)

    async def approve(self, actor: Actor, id_: str, duration: timedelta | None = None) -> Approval:
        """With a `duration`, its person may also call its tool for that long."""
        _check_duration(duration)

        def job(t: "Transaction") -> Approval:
            approval = _get(t, id_)
            self._check_may_decide(actor, approval)
            _raise_conflict(approval, _conflict(approval, actor, approved=True))
            return self._approve(t, approval, actor, duration)

        return await self._store.write(job)

    async def reject(self, actor: Actor, id_: str, reason: str = "") -> Approval:
        """If it is their own and they may not decide on it, it is withdrawn instead."""

        def job(t: "Transaction") -> Approval:
            approval = _get(t, id_)
            if actor.person == approval.person and self.why_not_decide(actor, approval):
                return self._withdraw(t, approval, actor)
            self._check_may_decide(actor, approval)
            _raise_conflict(approval, _conflict(approval, actor, approved=False))
            self._save(t, rejected := self._decided(approval, actor, "rejected", reason))
            return rejected

        return await self._store.write(job)

    async def withdraw(self, actor: Actor, id_: str) -> Approval:
        """Take back a request or a decision. The same call may then be requested again."""
        return await self._store.write(lambda t: self._withdraw(t, _get(t, id_), actor))

    async def undo_rejection(self, actor: Actor, id_: str) -> Approval:
        """The rejection stays on record, and a copy of its request waits. Returns that copy.

        If the arguments were masked when it was decided, nobody could see what they approve. There
        is then no copy, and the call can be requested again.
        """

        def job(t: "Transaction") -> Approval:
            rejected = _get(t, id_)
            if reason := _why_not_withdraw(rejected, actor):
                raise denied(reason)
            is_rejected = rejected.status == "rejected"
            _raise_conflict(rejected, _why_closed(rejected) if is_rejected else "is not rejected")
            t.approvals.update(
                undone := replace(rejected, expires=now(), withdrawn_by=actor.person)
            )
            if holds_masked_value(rejected.arguments):
                return undone
            copy = replace(
                rejected,
                id=new_id("apr"),
                status="pending",
                decided=None,
                decided_by=None,
                reason=None,
            )
            t.approvals.add_copy(copy, id_)
            t.forms.move(id_, copy.id)
            self._outbox.add_approval(t, copy)
            return copy

        return await self._store.write(job)

    async def find_latest(self, actor: Actor, id_: str) -> Approval | None:
        """As `find`, but after a rejection that was undone, the request that took its place."""
        approval = await self.find(actor, id_)
        if approval is None or approval.status != "rejected" or not approval.withdrawn_by:
            return approval
        return await self._store.read(lambda t: t.approvals.latest_copy(id_))

    def may_withdraw(self, actor: Actor, approval: Approval) -> bool:
        is_open = approval.stands or not _why_closed(approval)
        return is_open and not _why_not_withdraw(approval, actor)

    def why_not_decide(self, actor: Actor, approval: Approval) -> str | None:
        return self._policy().why_not_decide(actor, approval.person, approval.principal)

    async def find(self, actor: Actor, id_: str) -> Approval | None:
        """None unless it exists, and the actor may see it."""
        approval = await self._store.read(lambda t: t.approvals.get(id_))
        if approval and (actor.is_reviewer or approval.person == actor.person):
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

    async def standing(self, actor: Actor) -> list[Approval]:
        owner = None if actor.is_reviewer else actor.person
        standing = await self._store.read(lambda t: t.approvals.standing(owner))
        principals = self._policy().principals.all
        return [one for one in standing if _still_counts(one, principals.get(one.principal))]

    async def unused(self, actor: Actor, limit: int) -> list[Approval]:
        """Those that are approved and whose call has not been made, oldest first."""
        owner = None if actor.is_reviewer else actor.person
        return await self._store.read(lambda t: t.approvals.unused(owner, limit))

    async def latest_decisions(self, actor: Actor, limit: int, skip: int = 0) -> list[Approval]:
        owner = None if actor.is_reviewer else actor.person
        return await self._store.read(lambda t: t.approvals.decided(owner, skip=skip, limit=limit))

    async def is_for(self, approval: Approval, fingerprint: str | None) -> bool:
        """Whether a call with this fingerprint is the one that it approves."""
        stored = await self._store.read(lambda t: t.approvals.fingerprint_of(approval.id))
        return stored == fingerprint

    async def is_for_a_step(self, approval: Approval) -> bool:
        return await self._store.read(lambda t: t.approvals.is_for_a_step(approval))

    async def calls_that_used(self, used: list[Approval]) -> dict[str, CallRow]:
        """By approval id. Whoever may see an approval may learn how its call ended."""

        def job(t: "Transaction") -> dict[str, CallRow]:
            found = {one.id: t.calls.get(one.call_id) for one in used if one.call_id}
            return {id_: call for id_, call in found.items() if call}

        return await self._store.read(job)

    async def decisions(self) -> AsyncGenerator[str]:
        """The id of each request that any process decides or withdraws from now on."""
        started = since = now()
        seen = set[tuple[str, datetime]]()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            polled, earliest = now(), max(started, since - _CLOCK_MARGIN)
            try:
                changed = await self._store.read(
                    lambda t, earliest=earliest: t.approvals.changed_since(earliest)
                )
            except Failure as failure:
                log.debug("decisions were not read: %s", failure)
                continue
            for id_, _ in changed - seen:
                yield id_
            since, seen = polled, changed

    async def _until_decided(self, id_: str, asking: Coroutine[Any, Any, Answer]) -> Answer:
        """The answer, or None as soon as the request is decided elsewhere."""
        question = asyncio.create_task(asking)
        try:
            while not (await asyncio.wait([question], timeout=_POLL_SECONDS))[0]:
                with suppress(Failure):
                    if not await self.is_pending(id_) and not question.done():
                        return None
            return question.result()
        finally:
            question.cancel()

    def _check_may_decide(self, actor: Actor, approval: Approval) -> None:
        if reason := self.why_not_decide(actor, approval):
            raise denied(reason)

    def _expiry(self) -> datetime:
        return now() + timedelta(seconds=self._policy().settings.limits.approval_seconds)

    def _request(
        self, t: "Transaction", actor: Actor, question: Question, subject: ApprovalSubject
    ) -> Approval:
        current = t.approvals.find_current(subject)
        if current and current.status == "approved" and not _still_counts(current, actor.principal):
            t.approvals.update(replace(current, expires=now(), standing_until=None))
            current = None
        if current and current.status != "pending":
            return current
        if standing := _standing_for(t, actor, subject):
            return standing
        if current:
            t.approvals.set_tool(current.id, subject)
            return current
        # Until it is decided, only credentials are masked: a person must see what they approve.
        mask = self._policy().masks.of(actor.person).all_credentials
        approval = Approval(
            id=new_id("apr"),
            principal=question.principal,
            person=question.person,
            tool=question.tool,
            summary=storable(mask.text(question.summary)),
            status="pending",
            arguments=mask.value(question.arguments),
            asked=now(),
            expires=self._expiry(),
        )
        t.approvals.add(approval, subject)
        self._outbox.add_approval(t, self._masked(approval))
        return approval

    def _answer(
        self, t: "Transaction", id_: str, actor: Actor, subject: ApprovalSubject, answer: Answer
    ) -> Approval:
        """Store the caller's own answer, unless someone else decided in the meantime."""
        approval = t.approvals.get(id_)
        if approval is None or approval.is_expired:
            raise denied("The request for approval expired. Ask again.")
        if approval.status in ("rejected", "withdrawn"):
            return approval
        if answer is False:  # a no at the prompt is about this call, and the next one asks again
            refused = replace(self._decided(approval, actor, "rejected"), expires=now())
            if approval.status in ("pending", "approved") and not approval.stands:
                self._save(t, refused)
            return refused
        if approval.status == "covered":
            return _standing_for(t, actor, subject) or approval
        if answer is None or approval.status != "pending":
            return approval
        duration = None if answer is True else answer
        _check_duration(duration)
        return self._approve(t, approval, actor, duration)

    def _approve(
        self, t: "Transaction", approval: Approval, actor: Actor, duration: timedelta | None
    ) -> Approval:
        approved = self._decided(approval, actor, "approved")
        if duration:
            if (others := t.approvals.waiting_for_same_tool(approval.id)) is None:
                why = "is from an earlier release. To approve it for a time, make the call again"
                _raise_conflict(approval, why)
            for other in others or ():
                self._save(t, self._decided(other, actor, "covered", f"by {approval.id}"))
            approved = replace(approved, standing_until=now() + duration)
        self._save(t, approved)
        return approved

    def _withdraw(self, t: "Transaction", approval: Approval, actor: Actor) -> Approval:
        if reason := _why_not_withdraw(approval, actor):
            raise denied(reason)
        if not approval.stands:
            _raise_conflict(approval, _why_closed(approval))
        withdrawn = replace(
            self._masked(approval), status="withdrawn", withdrawn_by=actor.person, reason=None
        )
        self._save(t, withdrawn)
        return withdrawn

    def _save(self, t: "Transaction", decided: Approval) -> None:
        t.approvals.update(decided)
        self._outbox.add_approval(t, decided)

    def _decided(
        self, approval: Approval, actor: Actor, status: ApprovalStatus, reason: str = ""
    ) -> Approval:
        return replace(
            self._masked(approval),
            status=status,
            decided=now(),
            decided_by=actor.person,
            reason=storable(self._policy().masks.of(actor.person).for_record.text(reason)[:2000])
            or None,
            expires=self._expiry(),
            standing_until=None,
        )

    def _masked(self, approval: Approval) -> Approval:
        mask = self._policy().masks.of(approval.person).for_record
        arguments, summary = mask.value(approval.arguments), approval.summary
        if arguments != approval.arguments and "…" in summary:
            # A value that was cut in two no longer matches its pattern.
            summary = storable(describe(approval.tool, arguments))
        return replace(approval, arguments=arguments, summary=mask.text(summary))


def _get(t: "Transaction", id_: str) -> Approval:
    if (approval := t.approvals.get(id_)) is None:
        raise Failure(Code.NO_DATA, f"There is no approval {id_}, or it has expired.")
    return approval


def _standing_for(t: "Transaction", actor: Actor, subject: ApprovalSubject) -> Approval | None:
    standing = t.approvals.find_standing(subject)
    return next((one for one in standing if _still_counts(one, actor.principal)), None)


def _still_counts(given: Approval, principal: Principal | None) -> bool:
    """An approval that a person gave themselves ends when their role loses `self_approve`."""
    if principal is None:
        return False
    return principal.settings.self_approve or given.decided_by != given.person


def _raise_if_withdrawn(approval: Approval) -> None:
    if approval.status == "withdrawn":
        what = "approval" if approval.decided else "request"
        message = f"{approval.withdrawn_by} withdrew the {what}. The call was not run."
        raise NotApproved(message, approval.id)


def _check_duration(duration: timedelta | None) -> None:
    if duration is not None and not timedelta() < duration <= MAX_STANDING:
        raise UsageError(
            f"A standing approval lasts more than 0 s and {MAX_STANDING.days} d at most."
        )


def _raise_conflict(approval: Approval, conflict: str | None) -> None:
    if conflict:
        raise Failure(Code.CONFLICT, f"The approval {approval.id} {conflict}.")


def _why_closed(approval: Approval) -> str | None:
    """Why nothing can be done with it any more, as the end of a sentence."""
    if approval.status == "spent":
        advice = ". Withdraw it to end it early" if approval.stands else ""
        return f"was already used, by {approval.call_id}{advice}"
    if approval.status == "withdrawn":
        return f"was withdrawn by {approval.withdrawn_by}"
    if approval.status == "covered":
        return f"is covered {approval.reason}, a standing approval"
    return "has expired. Make the call again" if approval.is_expired else None


def _conflict(approval: Approval, actor: Actor, *, approved: bool) -> str | None:
    """Why this decision can no longer be made, as the end of a sentence."""
    if closed := _why_closed(approval):
        return closed
    if approved and approval.status == "approved":
        return f"was already given by {approval.decided_by}"
    if approval.status == "rejected" and approval.decided_by != actor.person:
        return f"was rejected by {approval.decided_by}, and only they can change that"
    return None


def _why_not_withdraw(approval: Approval, actor: Actor) -> str | None:
    if actor.person == approval.decided_by:
        return None
    if approval.status == "rejected":
        return f"{approval.id} was rejected, and only the person who rejected it can withdraw that."
    if actor.person == approval.person:
        return None
    if not actor.has("approve"):
        return f"{actor.person} needs the scope `approve` to withdraw another's approval."
    if approval.status == "pending":
        return f"Only {approval.person} can withdraw their request. You can reject it."
    return None
