"""A request for approval as the pages show it."""

from dataclasses import dataclass
from typing import Literal, Self

from trunkline.agent.runs import Run
from trunkline.agent.states import State
from trunkline.console.services import ConsoleServices
from trunkline.guard.approvals import Approvals
from trunkline.guard.permissions import Actor
from trunkline.store.rows import Approval, ApprovalStatus, iso
from trunkline_common.json_values import Json


@dataclass(frozen=True)
class ApprovalView:
    """An approval for a template. Unlike a stored one, it can have the status "expired"."""

    id: str
    principal: str
    person: str
    tool: str
    summary: str
    status: ApprovalStatus | Literal["expired"]
    arguments: Json
    asked: str
    expires: str
    decided: str | None
    decided_by: str | None
    reason: str | None

    @classmethod
    def of(cls, approval: Approval) -> Self:
        is_expired = approval.status in ("pending", "approved") and approval.is_expired
        return cls(
            id=approval.id,
            principal=approval.principal,
            person=approval.person,
            tool=approval.tool,
            summary=approval.summary,
            status="expired" if is_expired else approval.status,
            arguments=approval.arguments,
            asked=iso(approval.asked),
            expires=iso(approval.expires),
            decided=iso(approval.decided) if approval.decided else None,
            decided_by=approval.decided_by,
            reason=approval.reason,
        )


async def find_approval(approvals: Approvals, actor: Actor, id_: str) -> ApprovalView | None:
    approval = await approvals.find(actor, id_)
    return ApprovalView.of(approval) if approval else None


async def find_approvals_of_run(
    services: ConsoleServices, actor: Actor, run: Run
) -> list[ApprovalView]:
    """Those that the run waits for."""
    if run.state != State.WAITING_APPROVAL:
        return []
    found = [await find_approval(services.approvals, actor, id_) for id_ in run.approval_ids]
    return [approval for approval in found if approval]
