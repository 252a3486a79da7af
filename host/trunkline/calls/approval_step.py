"""The step of the pipeline that gets a person's approval for a call that needs one."""

import inspect
from functools import partial

from trunkline.calls.call import AuthorizedCall
from trunkline.calls.identity import tool_key
from trunkline.catalog.catalog import Catalog
from trunkline.guard.approvals import Approvals, NotApproved
from trunkline.guard.source_ids import load_source_id
from trunkline.store.rows import ApprovalSubject
from trunkline.store.store import Store


class ApprovalStep:
    """Asks for approval of authorized calls. It raises `Failure` while a call has none."""

    def __init__(self, approvals: Approvals, catalog: Catalog, store: Store) -> None:
        self._approvals, self._catalog, self._store = approvals, catalog, store

    async def obtain(self, call: AuthorizedCall) -> str | None:
        """The id of an approval that is not yet spent, or None if the call needs none."""
        call.check_again()  # a reload may have come since, and may ask for an approval
        call.trace.confirm_approval = None
        if not call.needs_approval:
            return None
        await load_source_id(call.tool.source, self._catalog, self._store)
        actor, approver = call.actor, call.with_check_again(call.caller.approve)
        subject = ApprovalSubject(
            actor.principal.name, call.approval_fingerprint, tool_key(actor, call.tool)
        )
        try:
            approval = await self._approvals.obtain(
                actor, call.question(), subject, approver, may_interrupt=_may_interrupt(call)
            )
        except NotApproved as refusal:
            call.trace.approval_id = refusal.approval_id
            raise
        call.trace.approval_id, call.trace.approved_by = approval.id, approval.decided_by
        if approval.stands:
            call.trace.confirm_approval = partial(self._approvals.check_not_withdrawn, approval.id)
        return approval.id

    async def obtain_and_spend(self, call: AuthorizedCall) -> None:
        """For a read or a workflow. A write's approval is spent as it enters the journal."""
        while id_ := await self.obtain(call):
            if await self._approvals.spend(id_, call.approval_fingerprint, call.trace.id):
                return


def _may_interrupt(call: AuthorizedCall) -> bool:
    """A thread cannot be stopped. A stateless client has no open request to take the result."""
    channel = call.caller.channel
    is_async = inspect.iscoroutinefunction(call.caller.approve)
    return is_async and (channel is None or channel.session is not None)
