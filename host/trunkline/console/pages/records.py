"""Runs and calls: lists with filters, and a page for each."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from starlette.responses import Response

from trunkline.agent.states import State
from trunkline.console import drawing
from trunkline.console.pages.inbox import approvals_of
from trunkline.console.visit import Visit, page_route
from trunkline.store.rows import STATUSES, CallRow, RunRow
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

_PAGE = 50


async def runs(visit: Visit) -> Response:
    by, state = visit.asked("by") or None, visit.asked("state") or None
    listed = await _listed(
        visit,
        lambda until, limit: visit.host.runs(
            principal=visit.who, by=by, state=state, until=until, limit=limit
        ),
    )
    return await visit.page("runs.html", states=list(State.__members__), **listed)


async def calls(visit: Visit) -> Response:
    by, tool, status = (visit.asked(name) or None for name in ("by", "tool", "status"))
    listed = await _listed(
        visit,
        lambda until, limit: visit.host.calls(
            principal=visit.who, by=by, tool=tool, status=status, until=until, limit=limit
        ),
    )
    return await visit.page("calls.html", statuses=STATUSES, **listed)


async def run(visit: Visit) -> Response:
    run = await visit.host.run_record(visit.part("id"), principal=visit.who)
    return await visit.page(
        "run.html",
        run=run,
        approvals=await approvals_of(visit, run),
        timeline=drawing.timeline(run),
        graph=drawing.graph(visit.runtime.agent.steps_of(run)),
    )


async def call(visit: Visit) -> Response:
    call = await visit.host.call_record(visit.part("id"), principal=visit.who)
    return await visit.page("call.html", call=call)


async def _listed(
    visit: Visit, fetch: Callable[[datetime | None, int], Awaitable[Sequence[RunRow | CallRow]]]
) -> Json:
    """A page of `rows`, and the query for the `older` ones. A page never splits a millisecond."""
    until, limit = _until(visit), _PAGE + 1
    rows = await fetch(until, limit)
    while len(rows) == limit and rows[-1]["started"] == rows[_PAGE - 1]["started"]:
        rows = await fetch(until, limit := limit * 2)
    shown = [row for row in rows if row["started"] >= rows[:_PAGE][-1]["started"]]
    older = None
    if len(shown) < len(rows):
        older = urlencode({**visit.request.query_params, "until": shown[-1]["started"]})
    return {"rows": shown, "older": older, "filtered": any(visit.request.query_params.values())}


def _until(visit: Visit) -> datetime | None:
    text = visit.asked("until") or visit.asked("day")
    try:
        moment = datetime.fromisoformat(text) if text else None
        if moment and not visit.asked("until"):
            moment += timedelta(days=1)
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is no date. Write it as 2026-01-31.") from None


ROUTES = [
    page_route("/runs", runs),
    page_route("/runs/{id}", run),
    page_route("/calls", calls),
    page_route("/calls/{id}", call),
]
