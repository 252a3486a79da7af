"""A run's page, with its timeline and its graph of steps."""

from starlette.responses import Response

from trunkline.console import charts
from trunkline.console.approval_view import find_approvals_of_run
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    run = await services.host.run_record(page.path_param("id"), **page.who)
    return await page.render(
        "run.html",
        run=run,
        approvals=await find_approvals_of_run(services, page.actor, run),
        timeline=charts.layout_timeline(run),
        graph=charts.layout_graph(services.agent.steps_of(run)),
    )


ROUTES = [page_route("/runs/{id}", show)]
