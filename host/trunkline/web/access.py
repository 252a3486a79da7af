"""Who gets in to the gateway over HTTP, and as which principal."""

import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline.registry.loader import Registry
from trunkline.web.authentication import (
    GRANT,
    Authenticator,
    Grant,
    Refused,
    accepted_issuer,
    check_tokens,
    declares_credentials,
)
from trunkline.web.revocable_response import RESPONSE, RevocableResponse
from trunkline_common.errors import UsageError
from trunkline_common.server_kit.http import (
    LOOPBACK_NAMES,
    bearer_token,
    error_response,
    host_for_url,
    is_loopback,
    was_forwarded,
)

if TYPE_CHECKING:
    from trunkline.web.issuer import Issuer

log = logging.getLogger(__name__)

PRINCIPAL = "trunkline.principal"
"""The key of the ASGI scope that names an admitted request's principal."""

IDENTIFY = "trunkline.identify"
"""For pages: the key of what takes an Authorization header, and gives a grant or a refusal."""

PAGES = "/console"

_METADATA = "/.well-known/oauth-protected-resource"


class AccessMiddleware:
    """An ASGI wrapper. Raises `UsageError` if the registry does not fit the address.

    `pages` answers under /console. It is reached only by our own names, and signs people in itself.
    """

    def __init__(
        self,
        app: ASGIApp,
        current: Callable[[], Registry],
        bind_host: str,
        port: int,
        pages: ASGIApp | None = None,
    ) -> None:
        self._app, self._pages, self._current = app, pages, current
        self._bind_host, self._port = bind_host, port
        self._issuer: Issuer | None = None
        self._responses: dict[RevocableResponse, Grant] = {}
        self._registry = current()
        self._needs_tokens = declares_credentials(self._registry)
        """Once true, it stays so: the holder of a deleted token must not become `local`."""
        if not self._needs_tokens and not is_loopback(bind_host):
            raise UsageError(
                f"Other machines can reach {bind_host!r}, so callers must say who they are. "
                f"In {self._registry.path}, give a principal a `token`, or set `gateway.issuer`."
            )
        self.check(self._registry)
        self._policy = self._policy_of(self._registry)

    def check(self, registry: Registry) -> None:
        """Raise `UsageError` if this registry's settings are wrong for this address."""
        _check_settings(registry, self._bind_host)
        check_tokens(registry)

    def review(self) -> None:
        """Take up the current registry, and end the responses whose callers have lost access."""
        self._current_policy()
        for response, grant in self._responses.items():
            if not response.has_handler and (ending := grant.ending()):
                response.end(self._policy.unauthorized(ending.reason))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if not self._port:
            self._port = scope["server"][1]  # the system chose it
            self._policy = self._policy_of(self._registry)
        return await self._current_policy()(scope, receive, send)

    def _current_policy(self) -> "_Policy":
        if (registry := self._current()) is not self._registry:
            if declares_credentials(registry):
                self._needs_tokens = True
            elif declares_credentials(self._registry):
                log.warning("No token or issuer is left, so every HTTP request is refused.")
            self._registry, self._policy = registry, self._policy_of(registry)
        return self._policy

    def _policy_of(self, registry: Registry) -> "_Policy":
        return _Policy(
            registry,
            self._bind_host,
            self._port,
            is_open=not self._needs_tokens,
            issuer_at=self._issuer_at,
            current=lambda: self._current_policy().authenticator,
            serve=self._serve,
            pages=self._pages,
        )

    async def _serve(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        response = RevocableResponse(scope, receive, send)
        user = self._policy.user(grant.principal)
        admitted = {PRINCIPAL: grant.principal, GRANT: grant, RESPONSE: response, "user": user}
        self._responses[response] = grant
        try:
            await self._app({**scope, **admitted}, receive, response.send)
        finally:
            del self._responses[response]
        if response.ending:
            await response.ending

    def _issuer_at(self, url: str) -> "Issuer":
        """Its keys outlast a reload."""
        from trunkline.web.issuer import Issuer

        if self._issuer is None or self._issuer.url != url:
            self._issuer = Issuer(url)
        return self._issuer


class _Policy:
    """The checks of one version of the registry, with all that can be worked out beforehand."""

    def __init__(
        self,
        registry: Registry,
        bind_host: str,
        port: int,
        *,
        is_open: bool,
        issuer_at: Callable[[str], "Issuer"],
        current: Callable[[], Authenticator],
        serve: Callable[[Grant, Scope, Receive, Send], Awaitable[None]],
        pages: ASGIApp | None,
    ) -> None:
        gateway, self._open = registry.settings.gateway, is_open
        self._serve, self._pages = serve, pages
        self._users: dict[str, AuthenticatedUser] = {}

        self._resource = gateway.url or f"http://{host_for_url(bind_host)}:{port}/mcp"
        own = urlsplit(self._resource)
        issuer = accepted_issuer(registry)
        self._issuer = issuer_at(issuer.url) if issuer else None
        self._metadata_path = _METADATA + own.path.rstrip("/")
        self._challenge = 'Bearer realm="trunkline"'
        if self._issuer:
            address = f"{own.scheme}://{own.netloc}{self._metadata_path}"
            self._challenge = f'Bearer resource_metadata="{address}"'

        names = {*LOOPBACK_NAMES, host_for_url(bind_host).lower()}
        self._origins = {_origin(f"http://{name}:{port}") for name in names}
        self._origins.update(origin.lower().rstrip("/") for origin in gateway.origins)
        if gateway.url and not self._open:
            names.add(host_for_url(own.hostname or ""))
            self._origins.add(_origin(gateway.url))
        # Beyond loopback, only `url` tells us our name. Without it the token stops a rebound page.
        self._names = names if gateway.url or is_loopback(bind_host) else None
        self._for_pages = CORSMiddleware(
            self._admit,
            allow_origins=sorted(self._origins),
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id", "WWW-Authenticate"],
        )
        self.authenticator = Authenticator(
            registry,
            is_open=is_open,
            issuer=self._issuer,
            audience=(issuer and issuer.audience) or self._resource,
            origins=self._origins,
            current=current,
        )

    def user(self, name: str) -> AuthenticatedUser:
        """The SDK lets only the user who opened a session use it."""
        if name not in self._users:
            self._users[name] = AuthenticatedUser(AccessToken(token="", client_id=name, scopes=[]))
        return self._users[name]

    def unauthorized(self, message: str) -> Response:
        challenge = f'{self._challenge}, error="invalid_token"'
        return error_response(401, message, {"WWW-Authenticate": challenge})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self._admit
        if scope["path"] == "/health":
            answer = JSONResponse({"status": "ok"})
        elif self._open and was_forwarded(scope):
            answer = error_response(403, "Behind a proxy, the gateway needs tokens or an issuer.")
        elif self._names and _without_port(_header(scope, b"host")) not in self._names:
            answer = error_response(421, "The gateway does not go by this name. See gateway.url.")
        elif self._pages and f"{scope['path']}/".startswith(f"{PAGES}/"):
            answer, scope = self._pages, {**scope, IDENTIFY: self._identify}
        elif origin := _header(scope, b"origin"):
            answer = self._for_pages
            if origin.lower() not in self._origins:
                answer = error_response(
                    403, "Pages of this origin may not call. See gateway.origins."
                )
        await answer(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/.well-known/"):
            return await self._metadata(scope["path"])(scope, receive, send)
        origin = _header(scope, b"origin").lower()
        grant = await self._grant(_header(scope, b"authorization"), origin)
        if isinstance(grant, Response):
            return await grant(scope, receive, send)
        return await self._serve(grant, scope, receive, send)

    async def _identify(self, authorization: str) -> Grant | Response:
        """The console asks for a token even where the gateway does not."""
        if self._open:
            return self._token_needed()
        return await self._grant(authorization, "")

    async def _grant(self, authorization: str, origin: str) -> Grant | Response:
        token = bearer_token(authorization)
        if not token and not self._open:
            return self._token_needed()
        try:
            return await self.authenticator.grant(token, origin)
        except Refused as refused:
            if refused.status == 401:
                return self.unauthorized(str(refused))
            headers = {"Retry-After": "10"} if refused.status == 503 else None
            return error_response(refused.status, str(refused), headers)

    def _token_needed(self) -> Response:
        message = "Send your token as 'Authorization: Bearer TOKEN'."
        return error_response(401, message, {"WWW-Authenticate": self._challenge})

    def _metadata(self, path: str) -> Response:
        """RFC 9728. With no issuer there is none, so that a client does not start to sign in."""
        if self._issuer is None or path not in (_METADATA, self._metadata_path):
            return Response(status_code=404)
        return JSONResponse(
            {
                "resource": self._resource,
                "authorization_servers": [self._issuer.url],
                "bearer_methods_supported": ["header"],
            }
        )


def _check_settings(registry: Registry, bind_host: str) -> None:
    gateway, problem = registry.settings.gateway, registry.document.problem
    if gateway.url and not _is_url(gateway.url):
        raise UsageError(problem(("gateway", "url"), "it must be an http:// or https:// address."))
    if any("*" in origin or "://" not in origin for origin in gateway.origins):
        reason = "name each origin in full, such as https://app.example.com."
        raise UsageError(problem(("gateway", "origins"), reason))
    if gateway.issuer is None:
        for name, principal in registry.settings.principals.items():
            if principal.claims:
                reason = "claims need `gateway.issuer`."
                raise UsageError(problem(("principals", name, "claims"), reason))
        return
    from trunkline.web.issuer import is_private_line

    if not _is_url(gateway.issuer.url) or not is_private_line(gateway.issuer.url):
        raise UsageError(problem(("gateway", "issuer", "url"), "it must be an https:// address."))
    if not gateway.url and not is_loopback(bind_host):
        reason = "it needs `gateway.url`, the address that callers use."
        raise UsageError(problem(("gateway", "issuer"), reason))


def _header(scope: Scope, name: bytes) -> str:
    """A repeated header is joined, and so matches nothing."""
    return b", ".join([value for key, value in scope["headers"] if key == name]).decode("latin-1")


def _without_port(host: str) -> str:
    name, colon, port = host.lower().rpartition(":")
    return name if colon and port.isdigit() else host.lower()


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and text.isascii()
