"""Signing in, with a token, a one-time link or the company's issuer, and signing out."""

import base64
import json
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import astuple
from typing import Literal

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from trunkline.console.cookies import public_address
from trunkline.console.drafts import Drafts
from trunkline.console.page_request import (
    PageRequest,
    page_route,
    read_form,
    redirect,
    redirect_back,
    render_store_outage,
)
from trunkline.console.renderer import render
from trunkline.console.services import ConsoleServices, services_of
from trunkline.console.sessions import SignInMethod, access_of, is_same_secret
from trunkline.guard.permissions import Identity
from trunkline.web.access import IDENTIFY, Identify
from trunkline.web.authentication import AccessRefused, NoPrincipal
from trunkline.web.issuer_client import IssuerSignInFailed, SignInAttempt, SignInProblem
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json
from trunkline_common.server_kit.http_access import is_loopback, was_forwarded

log = logging.getLogger(__name__)

_CALLBACK_PATH = "/sign-in/callback"
_ATTEMPT_SECONDS = 900
_MAX_NEXT_CHARS = 1000
"""A longer address would not fit in a cookie."""

_Reason = Literal[
    "expired-form",
    "wrong-token",
    "disabled",
    "used-link",
    "too-many",
    "issuer-down",
    "issuer-refused",
    "issuer-expired",
    "issuer-misconfigured",
    "no-role",
    "unclear-role",
]
"""Why the sign-in page is shown. sign_in.html has a text for each."""
_REASON_BY_PROBLEM: dict[SignInProblem, _Reason] = {
    SignInProblem.DOWN: "issuer-down",
    SignInProblem.REFUSED: "issuer-refused",
    SignInProblem.EXPIRED: "issuer-expired",
    SignInProblem.MISCONFIGURED: "issuer-misconfigured",
}


async def sign_in_form(request: Request) -> Response:
    query = request.query_params
    return _render_form(request, query.get("next", ""), query.get("why", ""))


async def sign_in_by_token(request: Request) -> Response:
    sessions, form = services_of(request).sessions, await read_form(request)
    token, next_address = str(form.get("token", "")).strip(), str(form.get("next", ""))
    if not is_same_secret(str(form.get("csrf", "")), sessions.cookies(request).get("visitor")):
        return _refuse(request, next_address, "expired-form")
    identify: Identify = request.scope[IDENTIFY]
    grant = await identify(f"Bearer {token}")
    if isinstance(grant, Response):
        if grant.status_code == 429:
            return _refuse(request, next_address, "too-many", int(grant.headers["Retry-After"]))
        reason = "disabled" if grant.status_code == 403 else "wrong-token"
        return _refuse(request, next_address, reason)
    if not sessions.is_own_token(grant.who.principal, token):
        return _refuse(request, next_address, "wrong-token")
    return await _begin(request, grant.who, "token", next_address)


async def sign_in_by_link(request: Request) -> Response:
    sessions, code = services_of(request).sessions, request.query_params.get("code", "")
    if not was_forwarded(request.scope) and (who := sessions.redeem_link_code(code)):
        return await _begin(request, who, "link", "")
    if await sessions.find(request):
        return redirect("/")
    if wait := access_of(request).guesses.note_wrong(request.scope, code):
        return _refuse(request, "", "too-many", wait)
    return _refuse(request, "", "used-link")


async def go_to_issuer(request: Request) -> Response:
    """A link leads here, and not a form: the CSP lets a form lead only to the console."""
    services, next_address = services_of(request), request.query_params.get("next", "")
    if (client := access_of(request).issuer_client) is None:
        return redirect("/sign-in", next=next_address)
    gateway = services.policy().settings.gateway
    attempt = SignInAttempt(public_address(request, gateway, _CALLBACK_PATH))
    try:
        response = RedirectResponse(await client.authorization_url(attempt), 303)
    except IssuerSignInFailed as error:
        return _report(error, next_address)
    kept = [*astuple(attempt), next_address if len(next_address) <= _MAX_NEXT_CHARS else ""]
    value = base64.urlsafe_b64encode(json.dumps(kept).encode()).decode()
    cookies = services.sessions.cookies(request)
    cookies.put(response, f"issuer-{attempt.state}", value, _ATTEMPT_SECONDS)
    return response


async def return_from_issuer(request: Request) -> Response:
    """Each attempt has a cookie that is named for its state, so several tabs can sign in."""
    sessions = services_of(request).sessions
    cookies, state = sessions.cookies(request), request.query_params.get("state", "")
    if (found := _read_attempt(cookies.get(f"issuer-{state}"))) is None:
        is_signed_in = await sessions.find(request)  # such as after the Back button
        return redirect("/") if is_signed_in else redirect("/sign-in", why="issuer-expired")
    response = await _finish_attempt(request, *found)
    cookies.put(response, f"issuer-{state}", "")
    return response


async def sign_out(page: PageRequest, services: ConsoleServices) -> Response:
    await services.sessions.end(page.session)
    return _signed_out(page, services, "signed-out")


async def sign_out_everywhere(page: PageRequest, services: ConsoleServices) -> Response:
    await services.sessions.end_all_of(page.person)
    return _signed_out(page, services, "signed-out-everywhere")


def _signed_out(page: PageRequest, services: ConsoleServices, why: str) -> Response:
    response = redirect("/sign-in", why=why)
    services.sessions.cookies(page.request).put(response, "session", "")
    return response


def _read_attempt(cookie: str) -> tuple[SignInAttempt, str] | None:
    """With the address to go to afterwards."""
    with suppress(ValueError, TypeError):
        *values, next_address = map(str, json.loads(base64.urlsafe_b64decode(cookie)))
        return SignInAttempt(*values), next_address
    return None


async def _finish_attempt(request: Request, attempt: SignInAttempt, next_address: str) -> Response:
    if (client := access_of(request).issuer_client) is None:
        return redirect("/sign-in", next=next_address)
    try:
        claims = await client.finish(attempt, request.query_params)
        access = access_of(request)
        if not access.issuer_client or access.issuer_client.fingerprint != client.fingerprint:
            raise IssuerSignInFailed(SignInProblem.EXPIRED, "its settings were changed meanwhile")
        who = access.authenticator.identify_claims(claims)
    except IssuerSignInFailed as error:
        return _report(error, next_address)
    except AccessRefused as refusal:
        log.warning("A sign-in to the console was refused. %s", refusal)
        why = "no-role" if isinstance(refusal, NoPrincipal) else "unclear-role"
        return redirect("/sign-in", next=next_address, why=why)
    return await _begin(request, who, "issuer", next_address, claims)


def _report(error: IssuerSignInFailed, next_address: str) -> Response:
    log.warning("A sign-in to the console failed at the issuer: %s.", error)
    return redirect("/sign-in", next=next_address, why=_REASON_BY_PROBLEM[error.problem])


async def _begin(
    request: Request,
    who: Identity,
    method: SignInMethod,
    next_address: str,
    claims: Json | None = None,
) -> Response:
    response = redirect_back(next_address or await Drafts(request).newest_page(who.person), "/")
    await services_of(request).sessions.begin(request, response, who, method, claims)
    return response


def _refuse(request: Request, next_address: str, why: _Reason, wait: int = 0) -> Response:
    response = _render_form(request, next_address, why, wait)
    response.status_code = 429 if wait else 403
    if wait:
        response.headers["Retry-After"] = str(wait)
    return response


def _render_form(request: Request, next_address: str, why: str, wait: int = 0) -> Response:
    cookies, access = services_of(request).sessions.cookies(request), access_of(request)
    csrf = cookies.get("visitor") or secrets.token_urlsafe(18)
    caller = request.client.host if request.client else ""
    html = render(
        "sign_in.html",
        page=None,
        request=request,
        csrf=csrf,
        next=next_address,
        why=why,
        wait=wait,
        has_issuer=access.issuer_client is not None,
        has_tokens=access.authenticator.has_tokens(),
        is_on_this_machine=is_loopback(caller) and not was_forwarded(request.scope),
    )
    response = HTMLResponse(html)
    cookies.put(response, "visitor", csrf)
    return response


def _route(path: str, handler: Callable[[Request], Awaitable[Response]], method: str) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await handler(request)
        except Failure as failure:
            return render_store_outage(request, failure)

    return Route(path, endpoint, methods=[method])


ROUTES = [
    _route("/sign-in", sign_in_form, "GET"),
    _route("/sign-in", sign_in_by_token, "POST"),
    _route("/sign-in/issuer", go_to_issuer, "GET"),
    _route(_CALLBACK_PATH, return_from_issuer, "GET"),
    _route("/enter", sign_in_by_link, "GET"),
    page_route("/sign-out", sign_out, "POST", keeps_draft=False),
    page_route("/sign-out/everywhere", sign_out_everywhere, "POST"),
]
