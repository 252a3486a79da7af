"""The servers' health, their changed tools, and the last day's calls."""

from starlette.responses import Response

from trunkline.console.drawing import ceiling
from trunkline.console.visit import Visit, go, page_route
from trunkline.guard.pins import PinChangeRow
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest


async def show(visit: Visit) -> Response:
    servers = await visit.host.servers()
    hours, changes = await visit.runtime.audit_log.activity(visit.actor), await _changes(visit)
    return await visit.page(
        "servers.html",
        servers=servers,
        changes=changes,
        digests={server: digest(tools) for server, tools in changes.items()},
        hours=hours,
        most_calls=ceiling([hour["calls"] for hour in hours]),
        most_ms=ceiling([hour["p95_ms"] for hour in hours]),
    )


async def accept(visit: Visit) -> Response:
    server = visit.sent("server")
    if visit.sent("seen") != digest((await _changes(visit)).get(server)):
        raise Failure(Code.CONFLICT, f"The tools of {server} are no longer as shown. Look again.")
    await visit.host.accept_pins(server, principal=visit.who)
    return go("/servers")


async def _changes(visit: Visit) -> dict[str, list[PinChangeRow]]:
    by_server: dict[str, list[PinChangeRow]] = {}
    for change in await visit.host.pins(principal=visit.who):
        by_server.setdefault(change["server"], []).append(change)
    return by_server


ROUTES = [page_route("/servers", show), page_route("/servers/accept", accept, "POST")]
