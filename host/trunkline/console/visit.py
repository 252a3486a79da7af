"""One request for a page: who makes it, what they sent, and how it is answered."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from trunkline.agent.runs import seems_abandoned
from trunkline.console.rendering import render
from trunkline.console.sessions import Session, Sessions, same
from trunkline.guard.permissions import Actor
from trunkline.host import Host
from trunkline.runtime.background_runs import BackgroundRuns
from trunkline.runtime.runtime import Runtime
from trunkline.store.rows import storable
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Code, Failure, TrunklineError

MAX_BYTES = 4 << 20

_STATUS = {
    Code.INVALID_ARGUMENT: 400,
    Code.PERMISSION_DENIED: 403,
    Code.UNKNOWN_TOOL: 404,
    Code.NO_DATA: 404,
    Code.CONFLICT: 409,
}


@dataclass(frozen=True)
class Services:
    host: Host
    runtime: Runtime
    background_runs: BackgroundRuns
    sessions: Sessions


@dataclass(frozen=True)
class Visit:
    request: Request
    host: Host
    runtime: Runtime
    background_runs: BackgroundRuns
    session: Session
    form: FormData

    @property
    def who(self) -> str:
        return self.session.principal

    @property
    def actor(self) -> Actor:
        return self.runtime.actor(self.who, "console")

    seems_abandoned = staticmethod(seems_abandoned)

    def is_signed_in(self) -> bool:
        """Still: an edit to the registry may have ended the session since the request came."""
        services: Services = self.request.app.state.services
        return services.sessions.of(self.request) is not None

    def part(self, name: str) -> str:
        """Of the path."""
        return storable(self.request.path_params.get(name, ""))

    def asked(self, name: str) -> str:
        """In the query."""
        return storable(self.request.query_params.get(name, "").strip())

    def sent(self, name: str) -> str:
        return str(self.form.get(name, "")).replace("\r\n", "\n")

    def fragment(self, template: str, **values: object) -> str:
        return render(template, visit=self, **values)

    async def page(self, template: str, status: int = 200, **values: object) -> Response:
        try:
            waiting = len(await self.host.approvals(principal=self.who))
            waiting += len(await self.host.calls(principal=self.who, unsettled=True))
        except TrunklineError:  # this may be the page that says so
            waiting = 0
        if not self.is_signed_in():
            message = (
                "You were signed out. If you sent a form, look in Calls before you send it again."
            )
            return HTMLResponse(render("problem.html", visit=None, code=403, message=message), 403)
        return HTMLResponse(self.fragment(template, waiting=waiting, **values), status)


def page_route(
    path: str, answer: Callable[[Visit], Awaitable[Response]], method: str = "GET"
) -> Route:
    """Only for someone who is signed in, and a POST only from one of our own forms."""

    async def endpoint(request: Request) -> Response:
        services: Services = request.app.state.services
        if (session := services.sessions.of(request)) is None:
            wanted = f"{quote(request.url.path)}?{request.url.query}".rstrip("?")
            return go("/sign-in", next=wanted if method == "GET" else "")
        form = await read_form(request) if method == "POST" else FormData()
        visit = Visit(
            request, services.host, services.runtime, services.background_runs, session, form
        )
        if method == "POST" and not visit.is_signed_in():  # a form can be slow to arrive
            return go("/sign-in")
        try:
            if method == "POST" and not same(visit.sent("csrf"), session.csrf):
                message = (
                    "This form is from another site or an earlier sign-in. Open the page again."
                )
                raise Failure(Code.PERMISSION_DENIED, message)
            return await answer(visit)
        except TrunklineError as error:
            status = status_of(error)
            return await visit.page("problem.html", status, code=status, message=str(error))

    return Route(path, endpoint, methods=[method])


async def read_form(request: Request) -> FormData:
    return await request.form(max_files=0, max_part_size=MAX_BYTES)


def status_of(error: TrunklineError) -> int:
    return _STATUS.get(error.code, 503) if isinstance(error, Failure) else 400


def go(path: str, **query: str) -> Response:
    given = urlencode({name: value for name, value in query.items() if value})
    return RedirectResponse(f"{CONSOLE_PATH}{quote(path)}{'?' * bool(given)}{given}", 303)


def go_back(address: str, otherwise: str) -> Response:
    """To an address that a form named, if it is one of ours."""
    return (
        RedirectResponse(address, 303) if address.startswith(f"{CONSOLE_PATH}/") else go(otherwise)
    )
