"""The console's routes, and the headers of every response."""

import logging
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from trunkline.console import api
from trunkline.console.i18n import _, choose_language, using_language
from trunkline.console.page_request import render_problem
from trunkline.console.pages import (
    account,
    approvals,
    chat,
    inbox,
    language,
    records,
    run,
    servers,
    sign_in,
    sources,
    tool_form,
    tools,
)
from trunkline.console.services import MAX_BODY_BYTES, ConsoleServices
from trunkline.guard.permissions import Identity
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Code, Failure

log = logging.getLogger(__name__)

_MODULES = (
    *(sign_in, language, account, chat, sources, run),
    *(tools, tool_form, inbox, approvals, records, servers, api),
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class Console:
    """The console as an ASGI app. It must be behind `AccessMiddleware`, which checks tokens."""

    def __init__(self, runtime: Runtime) -> None:
        self._services = ConsoleServices.of(runtime)
        routes = [
            *(route for module in _MODULES for route in module.ROUTES),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        self._app = Starlette(
            routes=[Mount(CONSOLE_PATH, routes=routes)],
            exception_handlers={HTTPException: _handle_http_error, Exception: _handle_bug},
            max_body_size=MAX_BODY_BYTES,
        )
        self._app.state.services = self._services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        if scope.get("path") == CONSOLE_PATH:
            scope = {**scope, "path": f"{CONSOLE_PATH}/"}
        chosen = choose_language(Request(scope)) if scope["type"] == "http" else "en"
        with using_language(chosen):
            await self._app(scope, receive, send_with_headers)

    def create_link_code(self, who: Identity) -> str:
        return self._services.sessions.create_link_code(who)

    def is_busy(self) -> bool:
        return self._services.is_busy()

    async def close(self) -> None:
        await self._services.close()


def _handle_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status = error.status_code
    message = {
        404: _("There is nothing at this address."),
        413: _(
            "A request may have %(size)s MB at most. Nothing was run.", size=MAX_BODY_BYTES >> 20
        ),
    }.get(status, error.detail)
    if request.url.path.startswith(f"{CONSOLE_PATH}/api/"):
        return api.failure_response(
            Failure(Code.NO_DATA if status == 404 else Code.INVALID_ARGUMENT, message), status
        )
    response = render_problem(request, status, message)
    response.headers.update(error.headers or {})
    return response


def _handle_bug(request: Request, error: Exception) -> Response:
    log.error("a page failed: %s", request.url.path, exc_info=error)
    message = _("Trunkline has a fault. If you sent something, look in Calls before you try again.")
    if request.url.path.startswith(f"{CONSOLE_PATH}/api/"):
        return api.failure_response(Failure(Code.DOWNSTREAM_ERROR, message), 500)
    return render_problem(request, 500, message)
