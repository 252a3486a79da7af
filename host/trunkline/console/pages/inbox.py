"""What waits for a person: approvals, and writes whose outcome is unknown."""

from dataclasses import dataclass

from starlette.responses import JSONResponse, Response

from trunkline.console.approval_view import ApprovalView, find_approval
from trunkline.console.page_request import (
    PageRequest,
    page_route,
    redirect_back,
)
from trunkline.console.services import ConsoleServices
from trunkline_common.errors import UsageError

_MAX_WAITING, _MAX_DECIDED = 100, 15


@dataclass(frozen=True)
class _Decision:
    approval: ApprovalView
    run_ids: list[str]
    """For one's own approval that is not yet used: the runs that wait for it."""


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    pending = await services.approvals.newest(page.actor, pending=True)
    unknown = await services.host.calls(**page.who, unsettled=True, limit=_MAX_WAITING + 1)
    return await page.render(
        "inbox.html",
        pending=[ApprovalView.of(approval) for approval in pending[::-1][:_MAX_WAITING]],
        total=len(pending),
        unknown=unknown[:_MAX_WAITING],
        more_unknown=len(unknown) > _MAX_WAITING,
        decided=await _latest_decisions(page, services),
    )


async def approval_status(page: PageRequest, services: ConsoleServices) -> Response:
    """A form that waits for an approval polls this, and then sends itself again."""
    approval = await find_approval(services.approvals, page.actor, page.path_param("id"))
    return JSONResponse({"status": approval.status if approval else None})


async def decide(page: PageRequest, services: ConsoleServices) -> Response:
    id_ = page.path_param("id")
    if page.form_value("choice") == "withdraw":
        await services.host.withdraw(id_, **page.who)
    elif _read_choice(page, "approve", "reject"):
        await services.host.approve(id_, **page.who)
    else:
        await services.host.reject(id_, reason=page.form_value("reason"), **page.who)
    await services.background_runs.wake(id_)
    return redirect_back(page.form_value("next"), "/inbox")


async def settle(page: PageRequest, services: ConsoleServices) -> Response:
    applied = _read_choice(page, "applied", "not-applied")
    await services.host.settle(page.path_param("id"), applied=applied, **page.who)
    return redirect_back(page.form_value("next"), "/inbox")


async def _latest_decisions(page: PageRequest, services: ConsoleServices) -> list[_Decision]:
    decisions: list[_Decision] = []
    for stored in await services.approvals.latest_decisions(page.actor, _MAX_DECIDED):
        approval, run_ids = ApprovalView.of(stored), list[str]()
        if approval.status == "approved" and page.is_own(approval.person):
            run_ids = await services.agent.waiting_for(approval.id)
        decisions.append(_Decision(approval, run_ids))
    return decisions


def _read_choice(page: PageRequest, yes: str, no: str) -> bool:
    if (choice := page.form_value("choice")) not in (yes, no):
        raise UsageError(f"The choice must be {yes} or {no}.")
    return choice == yes


ROUTES = [
    page_route("/inbox", show),
    page_route("/approvals/{id}", approval_status),
    page_route("/approvals/{id}", decide, "POST"),
    page_route("/calls/{id}/settle", settle, "POST"),
]
