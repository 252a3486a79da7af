"""Runs and calls: lists with filters, and a page for each call."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar
from urllib.parse import urlencode

from starlette.responses import Response

from trunkline.agent.states import State
from trunkline.calls.code_argument import split_code
from trunkline.catalog.workflow_tools import SKILLS_SOURCE
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.results.values import Value, ValueReader
from trunkline.console.services import ConsoleServices
from trunkline.console.views.call import (
    CallState,
    call_state,
    shows_failure,
    summarize_arguments,
    tell_history,
)
from trunkline.console.views.list_filters import Period, name_test, read_period, tool_test
from trunkline.store.call_tree import MAX_TREE_CALLS
from trunkline.store.rows import (
    STATUSES,
    UNKNOWN,
    CallFilter,
    CallRow,
    ListCursor,
    ListFilter,
    RunFilter,
    RunRow,
    is_disputed,
)
from trunkline_common.json_values import is_array, is_object

RowT = TypeVar("RowT", CallRow, RunRow)
FilterT = TypeVar("FilterT", bound=ListFilter)

_PAGE_SIZE, _MAX_INNER_CALLS, _MAX_WORDS = 50, 50, 10
_TREE_FIELDS = ("inner_calls", "earlier_inner_calls")
_FILTERS = ("tool", "status", "request", "state", "by", "from", "from_time", "to", "to_time")


@dataclass(frozen=True)
class _RowPage(Generic[RowT]):
    rows: Sequence[RowT]
    period: Period
    is_filtered: bool
    newest: str | None = None
    """Like `newer` and `older`, the query string of that page, if it is another one."""
    newer: str | None = None
    older: str | None = None


async def list_runs(page: PageRequest, services: ConsoleServices) -> Response:
    words = tuple(page.query_param("request").split()[:_MAX_WORDS])
    listed = await _read_page(
        page,
        RunFilter(state=page.query_param("state") or None, words=words),
        lambda wanted, limit: services.agent.newest(page.actor, wanted, limit),
    )
    status = 400 if listed.period.errors else 200
    return await page.render(
        "runs.html",
        status,
        states=list(State.__members__),
        listed=listed,
        declined=await services.agent.find_declined(listed.rows),
    )


async def list_calls(page: PageRequest, services: ConsoleServices) -> Response:
    tool = page.query_param("tool")
    listed = await _read_page(
        page,
        CallFilter(
            tool_fits=tool_test(tool) if tool else None, status=page.query_param("status") or None
        ),
        lambda wanted, limit: services.audit_log.find(page.actor, wanted, limit),
    )
    return await page.render(
        "calls.html",
        400 if listed.period.errors else 200,
        statuses=STATUSES,
        listed=listed,
        summarize_arguments=summarize_arguments,
        is_shipped=services.is_shipped,
        states=await _states_of(services, listed.rows),
    )


async def show_call(page: PageRequest, services: ConsoleServices) -> Response:
    audit_log, actor = services.audit_log, page.actor
    shows_all = bool(page.query_param("all"))
    limit = MAX_TREE_CALLS if shows_all else _MAX_INNER_CALLS
    call = await audit_log.get(actor, page.path_param("id"), limit)
    history = tell_history(call)
    ids = [call["parent"], *call["to_settle"], *(entry.call_id for entry in history)]
    related = await audit_log.related(actor, ids)
    inner = [*call["inner_calls"]["calls"], *call["earlier_inner_calls"]["calls"]]
    code, arguments = split_code(call["tool"], call["arguments"])
    is_shipped = services.is_shipped(call["tool"])
    reader = ValueReader(is_exact=True, is_shipped=is_shipped)
    return await page.render(
        "call.html",
        call=call,
        own_fields={key: value for key, value in call.items() if key not in _TREE_FIELDS},
        history=history,
        related=related,
        code=code,
        is_skill=call["server"] == SKILLS_SOURCE,
        address_of_all=None if shows_all else "?all=1",
        summarize_arguments=summarize_arguments,
        is_shipped=services.is_shipped,
        states=await _states_of(services, [call, *inner, *related.values()]),
        is_disputed=is_disputed(call),
        shows_failure=shows_failure(call),
        arguments=reader.read(arguments) if arguments else None,
        answer=_read_answer(call["answer"], ValueReader(is_shipped=is_shipped)),
    )


async def _states_of(services: ConsoleServices, calls: Sequence[CallRow]) -> dict[str, CallState]:
    approvals = await services.audit_log.approvals_of(calls)
    return {call["id"]: call_state(call, approvals.get(call["id"])) for call in calls}


def _read_answer(answer: str | None, reader: ValueReader) -> Value | None:
    """None unless it is whole JSON. The record keeps only the start of an answer."""
    with suppress(ValueError, RecursionError):
        data = json.loads(answer or "")
        if is_object(data) or is_array(data):
            return reader.read(data)
    return None


async def _read_page(
    page: PageRequest,
    wanted: FilterT,
    fetch: Callable[[FilterT, int], Awaitable[Sequence[RowT]]],
) -> _RowPage[RowT]:
    given = {name: value for name in _FILTERS if (value := page.query_param(name))}
    period, is_filtered = read_period(page), bool(given)
    if period.errors:
        return _RowPage([], period, is_filtered)
    wanted = _with_person(page, replace(wanted, since=period.since, until=period.until))
    rows, has_newer, has_older = await _fetch_at(_read_cursor(page), wanted, fetch)
    if period.since or period.until:
        given["zone"] = period.zone
    return _RowPage(
        rows,
        period,
        is_filtered,
        newest=urlencode(given) if has_newer else None,
        newer=urlencode(given | {"newer": rows[0]["id"]}) if has_newer else None,
        older=urlencode(given | {"older": rows[-1]["id"]}) if has_older else None,
    )


async def _fetch_at(
    cursor: ListCursor | None,
    wanted: FilterT,
    fetch: Callable[[FilterT, int], Awaitable[Sequence[RowT]]],
) -> tuple[Sequence[RowT], bool, bool]:
    """The rows, and whether there are newer and older ones. With none there, the first page."""
    rows = await fetch(replace(wanted, cursor=cursor), _PAGE_SIZE + 1)
    has_more = len(rows) > _PAGE_SIZE
    if cursor is None:
        return rows[:_PAGE_SIZE], False, has_more
    if not rows:
        return await _fetch_at(None, wanted, fetch)
    if cursor.direction == "newer":
        return rows[-_PAGE_SIZE:], has_more, True
    return rows[:_PAGE_SIZE], True, has_more


def _read_cursor(page: PageRequest) -> ListCursor | None:
    for direction in ("older", "newer"):
        if id_ := page.query_param(direction):
            return ListCursor(direction, id_)
    return None


def _with_person(page: PageRequest, wanted: FilterT) -> FilterT:
    """Someone who may list only their own rows is refused another's name, as anywhere else."""
    if not (typed := page.query_param("by")):
        return wanted
    fits, actor = name_test(typed), page.actor
    status = wanted.status if isinstance(wanted, CallFilter) else None
    settles = actor.has("approve") and (status or "").upper() == UNKNOWN
    if actor.has("audit") or settles:
        return replace(wanted, by_fits=fits)
    return wanted if fits(actor.person) else replace(wanted, by=typed)


ROUTES = [
    page_route("/runs", list_runs),
    page_route("/calls", list_calls),
    page_route("/calls/{id}", show_call),
]
