"""A person's own secrets and sign-ins."""

import logging
from urllib.parse import quote

from mcp.client import oauth as sdk
from starlette.responses import Response

from trunkline.console import own_credentials
from trunkline.console.cookies import public_address
from trunkline.console.i18n import _
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.credentials import MAX_SECRET_CHARS
from trunkline.sources.mcp.oauth import OAuthAccount
from trunkline.sources.mcp.oauth_messages import find_advice, reason_of
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import digest

log = logging.getLogger(__name__)


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    return await _render(page, services)


async def set_secret(page: PageRequest, services: ConsoleServices) -> Response:
    name = page.form_value("name")
    rows = await own_credentials.list_secrets(services.runtime, page.actor)
    if not any(row["name"] == name and row["servers"] for row in rows):
        raise Failure(Code.NO_DATA, _("None of your servers needs this secret."))
    try:
        await services.host.set_secret(name, page.form_value("secret"), **page.who)
    except UsageError:
        return await _render(page, services, invalid=name)
    except Failure as failure:
        log.warning("A secret could not be saved: %s", failure.message)
        text = _("The secret could not be saved. Try again, or tell your administrator.")
        return page.redirect_with_notice("/account", text, "bad")
    return page.redirect_with_notice("/account", _("The secret %(name)s is saved.", name=name))


async def forget_secret(page: PageRequest, services: ConsoleServices) -> Response:
    name = page.form_value("name")
    rows = await own_credentials.list_secrets(services.runtime, page.actor)
    if not any(row["name"] == name and row["status"] != "missing" for row in rows):
        return page.redirect_with_notice("/account", _("That secret was already gone."), "plain")
    await services.host.forget_secret(name, **page.who)
    return page.redirect_with_notice("/account", _("The secret %(name)s is forgotten.", name=name))


async def start_sign_in(page: PageRequest, services: ConsoleServices) -> Response:
    """The CSP lets a form lead only to the console, so a page of ours sends the browser on."""
    server, settings = await _find_server(page, services)
    # An administrator registers a client's address by hand, so it must be known beforehand.
    has_client = settings.oauth and settings.oauth.client_id
    registered = _callback_address(page, services, server, "")
    address = (
        registered if has_client else _callback_address(page, services, server, "{issuer_hash}")
    )
    try:
        request = await _account(page, services, settings).start_at(address, _browser_id(page))
    except sdk.OAuthError as error:
        if isinstance(error, sdk.PreRegistrationRequiredError):
            error.redirect_uri = registered
        return _report(page, server, settings, error)
    response = await page.render("leaving.html", server=server, address=request.url)
    if response.status_code == 200:
        response.headers["Refresh"] = f"0; url={quote(request.url, safe='%/:?&=+,;@[]')}"
    return response


async def finish_sign_in(page: PageRequest, services: ConsoleServices) -> Response:
    server, settings = await _find_server(page, services)
    address = _callback_address(page, services, server, quote(page.path_param("issuer")))
    try:
        callback_url = f"{address}?{page.request.url.query}"
        await _account(page, services, settings).finish_at(callback_url, _browser_id(page))
    except sdk.OAuthError as error:
        return _report(page, server, settings, error)
    text = _("You are signed in to %(server)s.", server=server)
    return page.redirect_with_notice("/account", text)


async def sign_out(page: PageRequest, services: ConsoleServices) -> Response:
    server, settings = await _find_server(page, services)
    try:
        await _account(page, services, settings).sign_out()
    except sdk.OAuthError as error:
        log.warning("Signing out of %s failed: %s.", server, reason_of(error))
        text = _("Signing out of %(server)s did not work. Try again in a minute.", server=server)
        return page.redirect_with_notice("/account", text, "bad")
    text = _("You are signed out of %(server)s.", server=server)
    return page.redirect_with_notice("/account", text)


async def _render(page: PageRequest, services: ConsoleServices, invalid: str = "") -> Response:
    """`invalid` is the secret whose new value was refused."""
    runtime, actor = services.runtime, page.actor
    return await page.render(
        "account.html",
        400 if invalid else 200,
        secrets=await own_credentials.list_secrets(runtime, actor),
        refusing=await own_credentials.refusing_servers(runtime, actor),
        sign_ins=await own_credentials.list_sign_ins(runtime, actor),
        invalid=invalid,
        max_chars=MAX_SECRET_CHARS,
    )


async def _find_server(page: PageRequest, services: ConsoleServices) -> tuple[str, ServerSettings]:
    server = page.path_param("server")
    sign_ins = await own_credentials.list_sign_ins(services.runtime, page.actor)
    settings = services.policy().settings.mcp_servers.get(server)
    if settings is None or not any(one.server == server for one in sign_ins):
        raise Failure(Code.NO_DATA, _("You have no such server to sign in to."))
    return server, settings


def _account(
    page: PageRequest, services: ConsoleServices, settings: ServerSettings
) -> OAuthAccount:
    return OAuthAccount.of(settings, services.runtime.credentials, page.person)


def _callback_address(
    page: PageRequest, services: ConsoleServices, server: str, issuer: str
) -> str:
    parts = ["account", "sign-in", quote(server, safe=""), issuer, "callback"]
    path = "/" + "/".join(filter(None, parts))
    return public_address(page.request, services.policy().settings.gateway, path)


def _browser_id(page: PageRequest) -> str:
    """Only this session can finish the sign-in, so a link that is passed on gives nothing."""
    return digest(["console", page.session.csrf])


def _report(
    page: PageRequest, server: str, settings: ServerSettings, error: sdk.OAuthError
) -> Response:
    advice = find_advice(error, server, settings.oauth) or ""
    if isinstance(error, sdk.PreRegistrationRequiredError):
        advice = (
            f"Register a client at {error.issuer} with the redirect address "
            f"{error.redirect_uri}, and put its `client_id` under servers.{server}.oauth."
        )
    log.warning("Signing in to %s failed: %s. %s", server, reason_of(error), advice)
    is_outage = error.response is not None and error.response.is_server_error
    if is_outage or isinstance(error, sdk.OAuthUnavailableError):
        text = _("%(server)s is not answering. Try again in a minute.", server=server)
    elif error.reason == "access_denied":
        text = _("The sign-in to %(server)s was cancelled or refused.", server=server)
    elif error.reason == "expired" or (
        isinstance(error, sdk.AuthorizationFailedError) and not advice
    ):
        text = _("The sign-in to %(server)s was not completed. Start it again.", server=server)
    else:
        text = _(
            "Signing in to %(server)s is not set up correctly. Tell your administrator, who will "
            "find the reason in the log.",
            server=server,
        )
    return page.redirect_with_notice("/account", text, "bad")


ROUTES = [
    page_route("/account", show),
    page_route("/account", set_secret, "POST"),
    page_route("/account/forget", forget_secret, "POST"),
    page_route("/account/sign-in/{server}", start_sign_in, "POST"),
    page_route("/account/sign-in/{server}/callback", finish_sign_in),
    page_route("/account/sign-in/{server}/{issuer}/callback", finish_sign_in),
    page_route("/account/sign-out/{server}", sign_out, "POST"),
]
