"""A signed-in person's request for a page: reading it, checking it and answering it."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Match, Route

from trunkline.console.draft_view import with_draft
from trunkline.console.drafts import Drafts
from trunkline.console.i18n import _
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
from trunkline.guard.reasons import may_see_reasons
from trunkline.runtime.waiting_forms import CLIENT
from trunkline.store.rows import storable
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Failure, TrunklineError

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 0.2
"""How often a long request, such as a stream, asks the store whether its session was ended."""


class PageRequest:
    """A request with its session and its form. Templates get it as `page`."""

    def __init__(self, request: Request, session: ConsoleSession, form: FormData) -> None:
        self.request, self.session, self.form = request, session, form
        self.path, self.person = request.url.path, session.who.person
        self.who = HostArguments(principal=session.who.principal, person=self.person)
        services = self._services = services_of(request)
        self._policy, self._sessions = services.policy, services.sessions
        self.is_by_script = _is_by_script(request)
        """console.js asks for it, to update a page that is already shown."""
        self._found_at = time.monotonic()

    @property
    def actor(self) -> Actor:
        return self._policy().actor(*self.session.who, CLIENT)

    def is_own(self, owner: str) -> bool:
        """Whether the signed-in person is the owner of a run or an approval."""
        return owner == self.person

    def why_not_decide(self, person: str, principal: str) -> str | None:
        """Why the signed-in person may not approve or settle a call that was made so."""
        return self._policy().why_not_decide(self.actor, person, principal)

    async def is_still_signed_in(self) -> bool:
        """A sign-out or an edit to the registry may have ended the session meanwhile."""
        if time.monotonic() - self._found_at > _RECHECK_SECONDS:
            with suppress(Failure):  # this may be the page that reports the store's failure
                if await self._sessions.find(self.request) is None:
                    return False
            self._found_at = time.monotonic()
        return self._sessions.is_admitted(self.request, self.session)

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
            if self.request.method == "GET":
                return _ask_to_sign_in(self.request)
            message = _(
                "You were signed out. If you sent a form, look in Calls before you send it again."
            )
            return render_problem(self.request, 403, message)
        notice = None if self.is_by_script else find_notice(self.request, self.session.csrf)
        around: dict[str, object] = {
            "waiting": waiting,
            "notice": notice,
            "refused_edit": self._services.runtime.refused_edit,
            "sees_reasons": may_see_reasons(self.actor),
        }
        html = self.render_fragment(template, **around, **values)
        if self.request.method == "GET" and not self.is_by_script:
            with suppress(Failure):
                if draft := await Drafts(self.request).take(self.person):
                    html = with_draft(html, draft)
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


def page_route(
    path: str, handler: PageHandler, method: str = "GET", *, keeps_draft: bool = True
) -> Route:
    """A route that needs a session. A POST also needs the CSRF value of one of our own forms."""

    async def endpoint(request: Request) -> Response:
        services = services_of(request)
        # A form can be slow to arrive, so the session is looked up after it.
        form = await read_form(request) if method == "POST" else FormData()
        try:
            session = await services.sessions.find(request)
            if session is None and not (method == "POST" and keeps_draft):
                return _ask_to_sign_in(request)
            if session is None or (method == "POST" and not _is_form_of(session, form)):
                return await _refuse_form(request, session, form)
        except Failure as failure:
            return render_store_outage(request, failure)
        page = PageRequest(request, session, form)
        try:
            return await handler(page, services)
        except TrunklineError as error:
            status = http_status_of(error)
            return await page.render("problem.html", status, code=status, message=str(error))

    return Route(path, endpoint, methods=[method])


def render_store_outage(request: Request, failure: Failure) -> Response:
    log.warning("The console cannot check sessions: %s", failure.message)
    message = _("Trunkline cannot reach its database, so nothing was done. Try again in a minute.")
    return render_problem(request, 503, message)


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


def _is_by_script(request: Request) -> bool:
    return request.headers.get("x-requested-with") == "fetch"


def _is_form_of(session: ConsoleSession, form: FormData) -> bool:
    return is_same_secret(str(form.get("csrf", "")), session.csrf)


def _ask_to_sign_in(request: Request) -> Response:
    if _is_by_script(request):
        return render_problem(request, 401, _("Your session has ended, so this was not sent."))
    had_session = services_of(request).sessions.cookies(request).get("session")
    address = _address_of(request) if request.method == "GET" else ""
    return redirect("/sign-in", next=address, why="ended" if had_session else "")


async def _refuse_form(
    request: Request, session: ConsoleSession | None, form: FormData
) -> Response:
    """For a form that is not from the current session. Its owner gets it back as a draft."""
    if _is_by_script(request):
        return _ask_to_sign_in(request)
    owner = None
    if request.headers.get("sec-fetch-site", "same-origin") == "same-origin":
        owner = await services_of(request).sessions.owner_of(str(form.get("csrf", "")))
    if session and (owner is None or owner.person != session.who.person):
        message = _(
            "This form is from another site or another sign-in, so it was not sent. "
            "Open the page again."
        )
        page = PageRequest(request, session, FormData())
        return await page.render("problem.html", 403, code=403, message=message)
    if owner is None:
        return redirect("/sign-in", why="not-kept")
    address = _page_with_form(request, form)
    response = RedirectResponse(address, 303)
    if session is None:
        response = redirect("/sign-in", next=address, why="kept")
    await Drafts(request).keep(response, owner, form, address)
    return response


def _page_with_form(request: Request, form: FormData) -> str:
    """A form names its page as `next`, or else is sent to that page's own address."""
    if (address := str(form.get("next", ""))).startswith(f"{CONSOLE_PATH}/"):
        return address
    as_get = {**request.scope, "method": "GET"}
    routes = [route for mount in request.app.routes for route in mount.routes]
    if any(route.matches(as_get)[0] is Match.FULL for route in routes):
        return _address_of(request)
    return f"{CONSOLE_PATH}/chat"


def _address_of(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return f"{quote(request.scope['path'])}?{query}".rstrip("?")
