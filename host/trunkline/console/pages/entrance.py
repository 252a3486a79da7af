"""Signing in and out."""

import secrets

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from trunkline.console.rendering import render
from trunkline.console.sessions import Sessions, same
from trunkline.console.visit import Visit, go, go_back, page_route, read_form
from trunkline.web.access import IDENTIFY
from trunkline.web.authentication import Grant
from trunkline_common.server_kit.http_access import was_forwarded


async def sign_in_form(request: Request) -> Response:
    return _form(request, request.query_params.get("next", ""))


async def sign_in(request: Request) -> Response:
    sessions, form = _sessions(request), await read_form(request)
    token, wanted = str(form.get("token", "")).strip(), str(form.get("next", ""))
    if not same(str(form.get("csrf", "")), sessions.cookie(request, "visitor")):
        return _form(request, wanted, "The form had expired. Try again, with cookies allowed.")
    grant: Grant | Response = await request.scope[IDENTIFY](f"Bearer {token}")
    if isinstance(grant, Response) or not sessions.is_own_token(grant.principal, token):
        return _form(request, wanted, "No principal has this token.")
    response = go_back(wanted, "/")
    sessions.begin(request, response, grant.principal, link=False)
    return response


async def enter(request: Request) -> Response:
    sessions, code = _sessions(request), request.query_params.get("code", "")
    response = go("/")
    if name := not was_forwarded(request.scope) and sessions.redeem(code):
        sessions.begin(request, response, name, link=True)
    elif sessions.of(request) is None:
        return _form(request, "", "This link is used up. Start the console again for a new one.")
    return response


async def sign_out(visit: Visit) -> Response:
    response = go("/sign-in")
    _sessions(visit.request).end(visit.request, response, visit.session)
    return response


def _form(request: Request, wanted: str, error: str | None = None) -> Response:
    sessions = _sessions(request)
    csrf = sessions.cookie(request, "visitor") or secrets.token_urlsafe(18)
    page = render("sign_in.html", visit=None, csrf=csrf, next=wanted, error=error)
    response = HTMLResponse(page, 403 if error else 200)
    sessions.set_cookie(request, response, "visitor", csrf)
    return response


def _sessions(request: Request) -> Sessions:
    return request.app.state.services.sessions


ROUTES = [
    Route("/sign-in", sign_in_form),
    Route("/sign-in", sign_in, methods=["POST"]),
    Route("/enter", enter),
    page_route("/sign-out", sign_out, "POST"),
]
