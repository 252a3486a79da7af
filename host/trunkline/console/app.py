"""The console's routes, and the headers of every response."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from trunkline.console import api
from trunkline.console.pages import chat, inbox, records, servers, sign_in, tools
from trunkline.console.renderer import render
from trunkline.console.services import MAX_BODY_BYTES, ConsoleServices
from trunkline.console.sessions import ConsoleSessions
from trunkline.guard.permissions import Identity
from trunkline.host import Host
from trunkline.runtime.background_runs import BackgroundRuns
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.errors import Code, Failure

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
        self._sessions = ConsoleSessions(runtime.current_policy)
        self._background_runs = BackgroundRuns(
            runtime.current_policy, runtime.agent, runtime.approvals
        )
        routes = [
            *(r for m in (sign_in, chat, tools, inbox, records, servers, api) for r in m.ROUTES),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        self._app = Starlette(
            routes=[Mount(CONSOLE_PATH, routes=routes)],
            exception_handlers={HTTPException: _handle_http_error},
            max_body_size=MAX_BODY_BYTES,
        )
        self._app.state.services = ConsoleServices(
            host=Host(runtime),
            policy=runtime.current_policy,
            agent=runtime.agent,
            approvals=runtime.approvals,
            audit_log=runtime.audit_log,
            authorizer=runtime.authorizer,
            background_runs=self._background_runs,
            sessions=self._sessions,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        if scope.get("path") == CONSOLE_PATH:
            scope = {**scope, "path": f"{CONSOLE_PATH}/"}
        await self._app(scope, receive, send_with_headers)

    def create_link_code(self, who: Identity) -> str:
        return self._sessions.create_link_code(who)

    def is_busy(self) -> bool:
        return self._background_runs.is_busy()

    async def close(self) -> None:
        await self._background_runs.close()


def _handle_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status = error.status_code
    message = {
        404: "There is nothing at this address.",
        413: f"A request may have {MAX_BODY_BYTES >> 20} MB at most. Nothing was run.",
    }.get(status, error.detail)
    if request.url.path.startswith(f"{CONSOLE_PATH}/api/"):
        return api.failure_response(
            Failure(Code.NO_DATA if status == 404 else Code.INVALID_ARGUMENT, message), status
        )
    return HTMLResponse(
        render("problem.html", page=None, code=status, message=message), status, error.headers
    )
