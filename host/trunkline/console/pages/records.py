"""Runs and calls: lists with filters, and a page for each."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from starlette.responses import Response

from trunkline.agent.states import State
from trunkline.console.page_request import (
    PageRequest,
    page_route,
)
from trunkline.console.services import ConsoleServices
from trunkline.store.rows import STATUSES, CallRow, RunRow
from trunkline_common.errors import UsageError

_PAGE_SIZE = 50


@dataclass(frozen=True)
class _RowPage:
    rows: list[RunRow | CallRow]
    older: str | None
    """The query string of the next page, if there is one."""
    is_filtered: bool


async def list_runs(page: PageRequest, services: ConsoleServices) -> Response:
    by, state = page.query_param("by") or None, page.query_param("state") or None
    listed = await _fetch_rows(
        page,
        lambda until, limit: services.host.runs(
            **page.who, by=by, state=state, until=until, limit=limit
        ),
    )
    return await page.render("runs.html", states=list(State.__members__), listed=listed)


async def list_calls(page: PageRequest, services: ConsoleServices) -> Response:
    by, tool, status = (page.query_param(name) or None for name in ("by", "tool", "status"))
    listed = await _fetch_rows(
        page,
        lambda until, limit: services.host.calls(
            **page.who, by=by, tool=tool, status=status, until=until, limit=limit
        ),
    )
    return await page.render("calls.html", statuses=STATUSES, listed=listed)


async def show_call(page: PageRequest, services: ConsoleServices) -> Response:
    call = await services.host.call_record(page.path_param("id"), **page.who)
    return await page.render("call.html", call=call)


async def _fetch_rows(
    page: PageRequest,
    fetch: Callable[[datetime | None, int], Awaitable[Sequence[RunRow | CallRow]]],
) -> _RowPage:
    """Pages are cut by time, so all rows of one millisecond must be on the same page."""
    until, limit = _read_until(page), _PAGE_SIZE + 1
    rows = await fetch(until, limit)
    while len(rows) == limit and rows[-1]["started"] == rows[_PAGE_SIZE - 1]["started"]:
        limit *= 2
        rows = await fetch(until, limit)
    shown = [row for row in rows if row["started"] >= rows[:_PAGE_SIZE][-1]["started"]]
    older = None
    if len(shown) < len(rows):
        older = urlencode({**page.request.query_params, "until": shown[-1]["started"]})
    return _RowPage(shown, older, is_filtered=any(page.request.query_params.values()))


def _read_until(page: PageRequest) -> datetime | None:
    text = page.query_param("until") or page.query_param("day")
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
        if not page.query_param("until"):  # a day is included
            time += timedelta(days=1)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a date. Write it as 2026-01-31.") from None


ROUTES = [
    page_route("/runs", list_runs),
    page_route("/calls", list_calls),
    page_route("/calls/{id}", show_call),
]
