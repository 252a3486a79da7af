"""Signing in and out."""

import secrets

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from trunkline.console.page_request import (
    PageRequest,
    page_route,
    read_form,
    redirect,
    redirect_back,
)
from trunkline.console.renderer import render
from trunkline.console.services import ConsoleServices, services_of
from trunkline.console.sessions import is_same_secret
from trunkline.web.access import IDENTIFY, Identify
from trunkline_common.server_kit.http_access import was_forwarded


async def sign_in_form(request: Request) -> Response:
    return _render_form(request, request.query_params.get("next", ""))


async def sign_in(request: Request) -> Response:
    sessions, form = services_of(request).sessions, await read_form(request)
    token, next_address = str(form.get("token", "")).strip(), str(form.get("next", ""))
    if not is_same_secret(str(form.get("csrf", "")), sessions.cookie(request, "visitor")):
        return _render_form(
            request, next_address, "The form had expired. Try again, with cookies allowed."
        )
    identify: Identify = request.scope[IDENTIFY]
    grant = await identify(f"Bearer {token}")
    if isinstance(grant, Response) or not sessions.is_own_token(grant.who.principal, token):
        return _render_form(request, next_address, "No principal has this token.")
    response = redirect_back(next_address, "/")
    sessions.begin(request, response, grant.who, by_link=False)
    return response


async def sign_in_by_link(request: Request) -> Response:
    sessions, code = services_of(request).sessions, request.query_params.get("code", "")
    response = redirect("/")
    who = None if was_forwarded(request.scope) else sessions.redeem_link_code(code)
    if who:
        sessions.begin(request, response, who, by_link=True)
    elif await sessions.find(request) is None:
        return _render_form(
            request, "", "This link is used up. Start the console again for a new one."
        )
    return response


async def sign_out(page: PageRequest, services: ConsoleServices) -> Response:
    response = redirect("/sign-in")
    services.sessions.end(page.request, response, page.session)
    return response


def _render_form(request: Request, next_address: str, error: str | None = None) -> Response:
    sessions = services_of(request).sessions
    csrf = sessions.cookie(request, "visitor") or secrets.token_urlsafe(18)
    html = render(
        "sign_in.html", page=None, request=request, csrf=csrf, next=next_address, error=error
    )
    response = HTMLResponse(html, 403 if error else 200)
    sessions.set_cookie(request, response, "visitor", csrf)
    return response


ROUTES = [
    Route("/sign-in", sign_in_form),
    Route("/sign-in", sign_in, methods=["POST"]),
    Route("/enter", sign_in_by_link),
    page_route("/sign-out", sign_out, "POST"),
]
