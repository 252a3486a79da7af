"""The servers' health, their changed tools, and the last day's calls."""

from starlette.responses import Response

from trunkline.console.charts import axis_maximum
from trunkline.console.page_request import (
    PageRequest,
    page_route,
    redirect,
)
from trunkline.console.services import ConsoleServices
from trunkline.guard.pins import PinChangeRow
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    servers = await services.host.servers(person=page.person)
    hours, changes = (
        await services.audit_log.activity(page.actor),
        await _changes_by_server(page, services),
    )
    return await page.render(
        "servers.html",
        servers=servers,
        changes=changes,
        digests={server: digest(tools) for server, tools in changes.items()},
        hours=hours,
        max_calls=axis_maximum([hour["calls"] for hour in hours]),
        max_ms=axis_maximum([hour["p95_ms"] for hour in hours]),
    )


async def accept(page: PageRequest, services: ConsoleServices) -> Response:
    server = page.form_value("server")
    if page.form_value("seen") != digest((await _changes_by_server(page, services)).get(server)):
        raise Failure(
            Code.CONFLICT,
            f"The tools of {server} have changed since the page was shown. Open it again.",
        )
    await services.host.accept_pins(server, **page.who)
    return redirect("/servers")


async def _changes_by_server(
    page: PageRequest, services: ConsoleServices
) -> dict[str, list[PinChangeRow]]:
    by_server: dict[str, list[PinChangeRow]] = {}
    for change in await services.host.pins(**page.who):
        by_server.setdefault(change["server"], []).append(change)
    return by_server


ROUTES = [page_route("/servers", show), page_route("/servers/accept", accept, "POST")]
