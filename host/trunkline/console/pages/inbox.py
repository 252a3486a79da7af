"""What waits for a person: approvals, and writes whose outcome is unknown."""

from starlette.responses import JSONResponse, Response

from trunkline.agent.runs import Run
from trunkline.console.visit import Visit, go_back, page_route
from trunkline.store.rows import Approval
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

_MAX_WAITING, _MAX_DECIDED = 100, 15


async def show(visit: Visit) -> Response:
    host, who = visit.host, visit.who
    pending = await host.approvals(principal=who)
    unknown = await host.calls(principal=who, unsettled=True, limit=_MAX_WAITING + 1)
    return await visit.page(
        "inbox.html",
        pending=pending[::-1][:_MAX_WAITING],
        total=len(pending),
        unknown=unknown[:_MAX_WAITING],
        more_unknown=len(unknown) > _MAX_WAITING,
        decided=await _decisions(visit, _MAX_DECIDED),
    )


async def status(visit: Visit) -> Response:
    """For a form that waits to be sent again."""
    approval = await find_approval(visit, visit.part("id"))
    return JSONResponse({"status": approval and approval["status"]})


async def decide(visit: Visit) -> Response:
    id_ = visit.part("id")
    if _chose(visit, "approve", "reject"):
        await visit.host.approve(id_, principal=visit.who)
    else:
        await visit.host.reject(id_, reason=visit.sent("reason"), principal=visit.who)
    await visit.background_runs.wake(id_)
    return go_back(visit.sent("next"), "/inbox")


async def settle(visit: Visit) -> Response:
    applied = _chose(visit, "applied", "not-applied")
    await visit.host.settle(visit.part("id"), applied=applied, principal=visit.who)
    return go_back(visit.sent("next"), "/inbox")


async def approvals_of(visit: Visit, run: Run) -> list[Json]:
    ids = run.approval_ids if run.state == "WAITING_APPROVAL" else []
    return list(filter(None, [await find_approval(visit, id_) for id_ in ids]))


async def find_approval(visit: Visit, id_: str) -> Json | None:
    approval = await visit.runtime.approvals.find(visit.actor, id_)
    return _shown(approval) if approval else None


async def _decisions(visit: Visit, limit: int) -> list[Json]:
    """One's own approval comes with the `runs` that wait for it."""
    shown = list(map(_shown, await visit.runtime.approvals.latest_decisions(visit.actor, limit)))
    for one in shown:
        unused = one["status"] == "approved" and one["principal"] == visit.who
        one["runs"] = await visit.runtime.agent.waiting_for(one["id"]) if unused else []
    return shown


def _shown(approval: Approval) -> Json:
    if approval.status in ("pending", "approved") and approval.is_expired:
        return {**approval.as_row(), "status": "expired"}
    return dict(approval.as_row())


def _chose(visit: Visit, yes: str, no: str) -> bool:
    if (choice := visit.sent("choice")) not in (yes, no):
        raise UsageError(f"The choice must be {yes} or {no}.")
    return choice == yes


ROUTES = [
    page_route("/inbox", show),
    page_route("/approvals/{id}", status),
    page_route("/approvals/{id}", decide, "POST"),
    page_route("/calls/{id}/settle", settle, "POST"),
]
