"""Who gets in to the gateway over HTTP, and as which principal."""

import hashlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline.registry.loading import Registry
from trunkline_common.errors import UsageError
from trunkline_common.serving.http import (
    LOOPBACK_NAMES,
    bearer_token,
    in_url,
    is_loopback,
    refusal,
    was_forwarded,
)

if TYPE_CHECKING:
    from trunkline.gateway.issuer import Issuer

log = logging.getLogger(__name__)

PRINCIPAL = "trunkline.principal"
"""The key of the ASGI scope that names an admitted request's principal."""

IDENTIFY = "trunkline.identify"
"""For pages: the key of what takes an Authorization header, and gives a name or a refusal."""

PAGES = "/console"

_METADATA = "/.well-known/oauth-protected-resource"


class Door:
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
        self._pages = pages
        self._app, self._current, self._bind_host, self._port = app, current, bind_host, port
        self._issuer: Issuer | None = None
        self._registry = current()
        self._entry: ASGIApp = _Entry(app, self._registry, bind_host, port, self._issuer_at, pages)

    def check(self, registry: Registry) -> None:
        """Raise `UsageError` if this registry would make the door refuse everyone."""
        _Entry(self._app, registry, self._bind_host, self._port, lambda _: None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if (registry := self._current()) is not self._registry or not self._port:
            self._port = self._port or scope["server"][1]  # the system chose it
            self._adopt(registry)
        return await self._entry(scope, receive, send)

    def _adopt(self, registry: Registry) -> None:
        self._registry = registry
        try:
            self._entry = _Entry(
                self._app, registry, self._bind_host, self._port, self._issuer_at, self._pages
            )
        except UsageError as error:
            log.error("Every HTTP request is refused until this is put right: %s", error)
            self._entry = refusal(503, "The gateway's settings are wrong. Its log says why.")

    def _issuer_at(self, url: str) -> "Issuer":
        """Its keys outlast a reload."""
        from trunkline.gateway.issuer import Issuer

        if self._issuer is None or self._issuer.url != url:
            self._issuer = Issuer(url)
        return self._issuer


class _Entry:
    """The checks of one version of the registry, with all that can be worked out beforehand."""

    def __init__(
        self,
        app: ASGIApp,
        registry: Registry,
        bind_host: str,
        port: int,
        issuer_at: Callable[[str], "Issuer | None"],
        pages: ASGIApp | None = None,
    ) -> None:
        gateway, self._principals = registry.settings.gateway, registry.settings.principals
        tokens = [principal.token for principal in self._principals.values()]
        self._open = gateway.issuer is None and all(token is None for token in tokens)
        _check_settings(registry, bind_host, is_open=self._open)
        self._app, self._pages = app, pages
        self._tokens = _tokens(registry)
        self._disabled = {place[1] for place in registry.disabled if place[0] == "principals"}
        # The SDK lets only the user who opened a session use it.
        self._users = {
            name: AuthenticatedUser(AccessToken(token="", client_id=name, scopes=[]))
            for name in ("local", *self._principals)
        }

        self._resource = gateway.url or f"http://{in_url(bind_host)}:{port}/mcp"
        own = urlsplit(self._resource)
        self._issuer = issuer_at(gateway.issuer.url) if gateway.issuer else None
        self._audience = (gateway.issuer and gateway.issuer.audience) or self._resource
        self._metadata_path = _METADATA + own.path.rstrip("/")
        self._challenge = 'Bearer realm="trunkline"'
        if self._issuer:
            address = f"{own.scheme}://{own.netloc}{self._metadata_path}"
            self._challenge = f'Bearer resource_metadata="{address}"'

        names = {*LOOPBACK_NAMES, in_url(bind_host).lower()}
        self._origins = {_origin(f"http://{name}:{port}") for name in names}
        self._origins.update(origin.lower().rstrip("/") for origin in gateway.origins)
        if gateway.url and not self._open:
            names.add(in_url(own.hostname or ""))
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self._admit
        if scope["path"] == "/health":
            answer = JSONResponse({"status": "ok"})
        elif self._open and was_forwarded(scope):
            answer = refusal(403, "Behind a proxy, the gateway needs tokens or an issuer.")
        elif self._names and _without_port(_header(scope, b"host")) not in self._names:
            answer = refusal(421, "The gateway does not go by this name. See gateway.url.")
        elif self._pages and f"{scope['path']}/".startswith(f"{PAGES}/"):
            answer, scope = self._pages, {**scope, IDENTIFY: self._identify}
        elif origin := _header(scope, b"origin"):
            answer = self._for_pages
            if origin.lower() not in self._origins:
                answer = refusal(403, "Pages of this origin may not call. See gateway.origins.")
        await answer(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/.well-known/"):
            return await self._metadata(scope["path"])(scope, receive, send)
        name = "local" if self._open else await self._identify(_header(scope, b"authorization"))
        if isinstance(name, Response):
            return await name(scope, receive, send)
        return await self._app({**scope, PRINCIPAL: name, "user": self._users[name]}, receive, send)

    async def _identify(self, authorization: str) -> str | Response:
        if not (token := bearer_token(authorization)):
            message = "Send your token as 'Authorization: Bearer TOKEN'."
            return refusal(401, message, {"WWW-Authenticate": self._challenge})
        name = self._tokens.get(_digest(token)) or await self._identify_jwt(token)
        if isinstance(name, str) and name in self._disabled:
            return refusal(403, f"The principal {name} is disabled: it needs an unset variable.")
        return name

    async def _identify_jwt(self, token: str) -> str | Response:
        if self._issuer is None:
            return self._invalid("No principal has this token.")
        from trunkline.gateway.issuer import BadToken, IssuerDown, principal_for

        try:
            claims = await self._issuer.verify(token, self._audience)
        except BadToken as error:
            return self._invalid(f"The token is refused: {error}.")
        except IssuerDown:
            message = "The issuer's keys could not be fetched. Try again shortly."
            return refusal(503, message, {"Retry-After": "10"})
        return principal_for(claims, self._principals) or refusal(
            403, "The token is valid, but its claims match no principal."
        )

    def _invalid(self, message: str) -> Response:
        challenge = f'{self._challenge}, error="invalid_token"'
        return refusal(401, message, {"WWW-Authenticate": challenge})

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


def _check_settings(registry: Registry, bind_host: str, *, is_open: bool) -> None:
    gateway, problem = registry.settings.gateway, registry.document.problem
    if is_open and not is_loopback(bind_host):
        raise UsageError(
            f"Other machines can reach {bind_host!r}, so callers must say who they are. "
            f"In {registry.path}, give a principal a `token`, or set `gateway.issuer`."
        )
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
    from trunkline.gateway.issuer import is_private_line

    if not _is_url(gateway.issuer.url) or not is_private_line(gateway.issuer.url):
        raise UsageError(problem(("gateway", "issuer", "url"), "it must be an https:// address."))
    if not gateway.url and not is_loopback(bind_host):
        reason = "it needs `gateway.url`, the address that callers use."
        raise UsageError(problem(("gateway", "issuer"), reason))


def _tokens(registry: Registry) -> dict[bytes, str]:
    names: dict[bytes, str] = {}
    for name, principal in registry.settings.principals.items():
        if token := (principal.token or "").strip():
            place = ("principals", name, "token")
            if not (token.isascii() and token.isprintable()):
                reason = "a header can carry only printable ASCII."
                raise UsageError(registry.document.problem(place, reason))
            if (first := names.setdefault(_digest(token), name)) != name:
                reason = f"{first} and {name} share a token. Give each their own."
                raise UsageError(registry.document.problem(place, reason))
    return names


def _digest(token: str) -> bytes:
    """Looked up in place of the token, so that the time taken says nothing of one."""
    return hashlib.sha256(token.encode()).digest()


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
