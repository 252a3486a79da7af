"""A run's page, with its timeline and its graph of steps, and stopping and resuming a run."""

import asyncio

from starlette.responses import Response

from trunkline.console.page_request import PageRequest, page_route, redirect_back
from trunkline.console.services import ConsoleServices
from trunkline.console.views import charts
from trunkline.console.views.call import summarize_arguments
from trunkline.console.views.turn import make_turn
from trunkline.store.call_tree import tree_of

_MAX_CALLS = 50


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    run = await services.agent.show(page.actor, page.path_param("id"))
    calls = tree_of(run.calls, None if page.query_param("all") else _MAX_CALLS)
    return await page.render(
        "run.html",
        run=run,
        turn=await make_turn(page, services, run),
        timeline=charts.layout_timeline(run, calls["calls"]),
        left_out=calls["left_out"],
        summarize_arguments=summarize_arguments,
        is_shipped=services.is_shipped,
        graph=charts.layout_graph(services.agent.steps_of(run)),
    )


async def resume(page: PageRequest, services: ConsoleServices) -> Response:
    id_ = page.path_param("id")
    task = services.background_runs.start(page.actor, lambda: services.host.resume(id_, **page.who))
    await asyncio.wait([task], timeout=7)  # longer than the lease of a process that died
    if task.done():
        task.result()
    return redirect_back(page.form_value("next"), f"/runs/{id_}")


async def stop(page: PageRequest, services: ConsoleServices) -> Response:
    run = await services.agent.stop(page.actor, page.path_param("id"), services.approvals)
    return redirect_back(page.form_value("next"), f"/runs/{run.id}")


ROUTES = [
    page_route("/runs/{id}", show),
    page_route("/runs/{id}/resume", resume, "POST"),
    page_route("/runs/{id}/stop", stop, "POST"),
]
