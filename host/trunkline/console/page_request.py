"""A signed-in person's request for a page: reading it, checking it and answering it."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from trunkline.console.inbox_items import count_waiting
from trunkline.console.labels import Style
from trunkline.console.notices import Notice, clear_notice, find_notice, put_notice
from trunkline.console.renderer import render
from trunkline.console.services import (
    MAX_BODY_BYTES,
    ConsoleServices,
    HostArguments,
    http_status_of,
    services_of,
)
from trunkline.console.sessions import ConsoleSession, is_same_secret
from trunkline.guard.permissions import Actor
from trunkline.store.rows import storable
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Code, Failure, TrunklineError


class PageRequest:
    """A request with its session and its form. Templates get it as `page`."""

    def __init__(self, request: Request, session: ConsoleSession, form: FormData) -> None:
        self.request, self.session, self.form = request, session, form
        self.path, self.person = request.url.path, session.who.person
        self.who = HostArguments(principal=session.who.principal, person=self.person)
        services = self._services = services_of(request)
        self._policy, self._sessions = services.policy, services.sessions
        self.is_by_script = request.headers.get("x-requested-with") == "fetch"
        """console.js asks for it, to update a page that is already shown."""

    @property
    def actor(self) -> Actor:
        return self._policy().actor(*self.session.who, "console")

    def is_own(self, owner: str) -> bool:
        """Whether the signed-in person is the owner of a run or an approval."""
        return owner == self.person

    def why_not_decide(self, person: str, principal: str) -> str | None:
        """Why the signed-in person may not approve or settle a call that was made so."""
        return self._policy().why_not_decide(self.actor, person, principal)

    async def is_still_signed_in(self) -> bool:
        """An edit to the registry may have ended the session since the request came."""
        return await self._sessions.find(self.request) is not None

    def path_param(self, name: str) -> str:
        return storable(self.request.path_params.get(name, ""))

    def query_param(self, name: str) -> str:
        return storable(self.request.query_params.get(name, "").strip())

    def form_value(self, name: str) -> str:
        return str(self.form.get(name, "")).replace("\r\n", "\n")

    def render_fragment(self, template: str, **values: object) -> str:
        return render(template, page=self, request=self.request, **values)

    async def render(self, template: str, status: int = 200, **values: object) -> Response:
        """A whole page. Its menu shows how many items wait in the inbox."""
        waiting = await count_waiting(self._services, self.actor)
        if not await self.is_still_signed_in():
            message = (
                "You were signed out. If you sent a form, look in Calls before you send it again."
            )
            return render_problem(self.request, 403, message)
        notice = None if self.is_by_script else find_notice(self.request, self.session.csrf)
        html = self.render_fragment(template, waiting=waiting, notice=notice, **values)
        response = HTMLResponse(html, status)
        if notice:
            clear_notice(response)
        return response

    def redirect_with_notice(self, fallback: str, text: str, style: Style = "good") -> Response:
        """To the form's `next`, or else to a path in the console, which shows the text once."""
        response = redirect_back(self.form_value("next"), fallback)
        put_notice(response, Notice(text, style), self.session.csrf)
        return response


PageHandler = Callable[[PageRequest, ConsoleServices], Awaitable[Response]]


def page_route(path: str, handler: PageHandler, method: str = "GET") -> Route:
    """A route that needs a session. A POST also needs the CSRF value of one of our own forms."""

    async def endpoint(request: Request) -> Response:
        services = services_of(request)
        if (session := await services.sessions.find(request)) is None:
            address = f"{quote(request.url.path)}?{request.url.query}".rstrip("?")
            return redirect("/sign-in", next=address if method == "GET" else "")
        form = await read_form(request) if method == "POST" else FormData()
        page = PageRequest(request, session, form)
        if method == "POST" and not await page.is_still_signed_in():  # a form can be slow to arrive
            return redirect("/sign-in")
        try:
            if method == "POST" and not is_same_secret(page.form_value("csrf"), session.csrf):
                raise Failure(
                    Code.PERMISSION_DENIED,
                    "This form is from another site or an earlier sign-in. Open the page again.",
                )
            return await handler(page, services)
        except TrunklineError as error:
            status = http_status_of(error)
            return await page.render("problem.html", status, code=status, message=str(error))

    return Route(path, endpoint, methods=[method])


def render_problem(request: Request, status: int, message: str) -> Response:
    """An error page for someone who may not be signed in."""
    html = render("problem.html", page=None, request=request, code=status, message=message)
    return HTMLResponse(html, status)


async def read_form(request: Request) -> FormData:
    return await request.form(max_files=0, max_part_size=MAX_BODY_BYTES)


def redirect(path: str, **query: str) -> Response:
    """To a path in the console. Empty query values are left out."""
    address = f"{CONSOLE_PATH}{quote(path)}"
    if encoded := urlencode({name: value for name, value in query.items() if value}):
        address += f"?{encoded}"
    return RedirectResponse(address, 303)


def redirect_back(address: str, fallback: str) -> Response:
    """To the address that a form gave, if it is in the console."""
    if address.startswith(f"{CONSOLE_PATH}/"):
        return RedirectResponse(address, 303)
    return redirect(fallback)
