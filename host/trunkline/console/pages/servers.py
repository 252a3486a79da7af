"""The servers' health, their changed and blocked tools, and the last day's calls."""

from starlette.responses import Response

from trunkline.console.i18n import _
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices, http_status_of
from trunkline.console.views.charts import axis_maximum
from trunkline.runtime.overview import read_overview
from trunkline_common.errors import Code, Failure, TrunklineError

_UPDATE_MAX_AGE = 2
"""Seconds. So that many open pages share one check of each server."""


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    return await _render(page, services)


async def accept(page: PageRequest, services: ConsoleServices) -> Response:
    server = page.form_value("server")
    try:
        await services.runtime.pins.accept(page.actor, server, seen=page.form_value("seen"))
    except TrunklineError as error:
        return await _render(page, services, http_status_of(error), _why_not(error, server))
    return page.redirect_with_notice(
        "/servers", _("The changes to %(server)s are accepted.", server=server)
    )


async def _render(
    page: PageRequest, services: ConsoleServices, status: int = 200, problem: str = ""
) -> Response:
    runtime = services.runtime
    overview = await read_overview(runtime, page.actor, _UPDATE_MAX_AGE if page.is_by_script else 0)
    hours = [] if page.is_by_script else await services.audit_log.activity(page.actor)
    return await page.render(
        "servers.html",
        status,
        problem=problem,
        overview=overview,
        is_enforced=runtime.policy.settings.pins == "enforce",
        hours=hours,
        max_calls=axis_maximum([0, *(hour["calls"] for hour in hours)]),
        max_ms=axis_maximum([0, *(hour["p95_ms"] for hour in hours)]),
    )


def _why_not(error: TrunklineError, server: str) -> str:
    code = error.code if isinstance(error, Failure) else None
    if code is Code.CONFLICT:
        return _(
            "Nothing was accepted: the tools of %(server)s have changed since the page was shown. "
            "This is how they are now.",
            server=server,
        )
    if code is Code.PERMISSION_DENIED:
        return _("Nothing was accepted: you may not accept changes to %(server)s.", server=server)
    return _("Nothing was accepted: %(server)s is unavailable.", server=server)


ROUTES = [page_route("/servers", show), page_route("/servers/accept", accept, "POST")]
