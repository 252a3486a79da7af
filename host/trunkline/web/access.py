"""Access control on HTTP: which requests are admitted, and as which principal."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline.registry.loader import Registry
from trunkline.runtime.health import is_store_reachable
from trunkline.runtime.runtime import Runtime
from trunkline.web.authentication import (
    GRANT,
    AccessRefused,
    Authenticator,
    Grant,
    accepted_issuer,
    check_tokens,
    declares_credentials,
)
from trunkline.web.guess_limit import UNGUESSABLE_CHARS, GuessLimit
from trunkline.web.oauth_scopes import RequestedScopes
from trunkline.web.revocable_response import RESPONSE, RevocableResponse
from trunkline_common.errors import UsageError
from trunkline_common.server_kit.http_access import (
    LOOPBACK_NAMES,
    EarlyChecks,
    StoreCheck,
    bearer_token,
    error_response,
    host_for_url,
    is_loopback,
    unauthorized,
)

if TYPE_CHECKING:
    from trunkline.web.issuer import Issuer
    from trunkline.web.issuer_client import IssuerClient

log = logging.getLogger(__name__)

IDENTIFY = "trunkline.identify"
"""The key of the ASGI scope that holds an `Identify`, for the console."""

Identify = Callable[[str], Awaitable[Grant | Response]]
"""Takes an Authorization header, and returns a grant or the response that refuses it."""

CONSOLE_ACCESS = "trunkline.console_access"
"""The key of the ASGI scope that holds a `CurrentAccess`, for the console."""

CONSOLE_PATH = "/console"

_SIGN_IN_PATH = "/sign-in/"
_METADATA_PATH = "/.well-known/oauth-protected-resource"


@dataclass(frozen=True)
class ConsoleAccess:
    """What the console needs to sign people in, by one version of the registry."""

    authenticator: Authenticator
    issuer_client: "IssuerClient | None"
    guesses: GuessLimit


CurrentAccess = Callable[[], ConsoleAccess]


class AccessMiddleware:
    """ASGI middleware that checks Host, Origin and the token, and answers the health probes.

    Requests under /console go to `console` after the Host check, because it signs people in itself.
    Those under /sign-in/ go to `sign_in_page` likewise, because a browser has no token.
    Raises `UsageError` if the registry is not safe to serve on this address.
    """

    def __init__(
        self,
        app: ASGIApp,
        current_registry: Callable[[], Registry],
        bind_host: str,
        port: int,
        console: ASGIApp | None = None,
        is_store_up: StoreCheck | None = None,
        sign_in_page: ASGIApp | None = None,
    ) -> None:
        self._early_checks = EarlyChecks(
            is_store_up, "Behind a proxy, the gateway needs tokens or an issuer."
        )
        self._app, self._console, self._current_registry = app, console, current_registry
        self._bind_host, self._port, self._sign_in_page = bind_host, port, sign_in_page
        self._issuer: Issuer | None = None
        self._guesses = GuessLimit()
        self._responses: dict[RevocableResponse, Grant] = {}
        self._registry = current_registry()
        self._needs_tokens = declares_credentials(self._registry)
        """Once true, it stays true: the holder of a deleted token must not become `local`."""
        if not self._needs_tokens and not is_loopback(bind_host):
            raise UsageError(
                f"Other machines can reach {bind_host!r}, so callers must authenticate. "
                f"In {self._registry.path}, give a principal a `token`, or set `gateway.issuer`."
            )
        self.check(self._registry)
        self._rules = self._build_rules(self._registry)

    @classmethod
    def for_runtime(
        cls,
        app: ASGIApp,
        runtime: Runtime,
        host: str,
        port: int,
        console: ASGIApp | None,
        sign_in_page: ASGIApp | None = None,
    ) -> Self:
        is_store_up = partial(is_store_reachable, runtime.store)
        return cls(app, runtime.current_registry, host, port, console, is_store_up, sign_in_page)

    def check(self, registry: Registry) -> None:
        """Raise `UsageError` if this registry's settings are wrong for this address."""
        _check_settings(registry, self._bind_host)
        check_tokens(registry)

    def review(self) -> None:
        """Apply the current registry, and end the responses whose callers have lost access."""
        self._current_rules()
        for response, grant in self._responses.items():
            if not response.has_handler and (loss := grant.access_loss()):
                response.end(self._rules.invalid_token(loss.reason))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if not self._port:
            self._port = scope["server"][1]  # port 0 lets the system choose
            self._rules = self._build_rules(self._registry)
        rules = self._current_rules()
        response = await self._early_checks.find_response(scope, needs_token=self._needs_tokens)
        return await (response or rules)(scope, receive, send)

    def _current_rules(self) -> "_AccessRules":
        if (registry := self._current_registry()) is not self._registry:
            if declares_credentials(registry):
                self._needs_tokens = True
            elif declares_credentials(self._registry):
                log.warning("No token or issuer is left, so every HTTP request is refused.")
            self._registry, self._rules = registry, self._build_rules(registry)
        return self._rules

    def _build_rules(self, registry: Registry) -> "_AccessRules":
        self._guesses.proxies = registry.settings.gateway.proxies
        return _AccessRules(
            registry,
            self._bind_host,
            self._port,
            is_open=not self._needs_tokens,
            get_issuer=self._get_issuer,
            guesses=self._guesses,
            current=lambda: self._current_rules().access,
            serve=self._serve,
            console=self._console,
            sign_in_page=self._sign_in_page,
        )

    async def _serve(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        response = RevocableResponse(scope, receive, send)
        admitted = {GRANT: grant, RESPONSE: response}
        self._responses[response] = grant
        try:
            await self._app({**scope, **admitted}, receive, response.send)
        finally:
            del self._responses[response]
        if response.closing:
            await response.closing

    def _get_issuer(self, url: str) -> "Issuer":
        """The same object is kept across reloads, so that its keys are not fetched again."""
        from trunkline.web.issuer import Issuer

        if self._issuer is None or self._issuer.url != url:
            self._issuer = Issuer(url)
        return self._issuer


class _AccessRules:
    """The access checks for one version of the registry, as an ASGI app."""

    def __init__(
        self,
        registry: Registry,
        bind_host: str,
        port: int,
        *,
        is_open: bool,
        get_issuer: Callable[[str], "Issuer"],
        guesses: GuessLimit,
        current: CurrentAccess,
        serve: Callable[[Grant, Scope, Receive, Send], Awaitable[None]],
        console: ASGIApp | None,
        sign_in_page: ASGIApp | None,
    ) -> None:
        gateway, self._is_open = registry.settings.gateway, is_open
        self._serve, self._console, self._sign_in_page = serve, console, sign_in_page
        self._guesses, self._current = guesses, current

        self._resource = gateway.url or f"http://{host_for_url(bind_host)}:{port}/mcp"
        parts = urlsplit(self._resource)
        issuer = accepted_issuer(registry)
        self._issuer = get_issuer(issuer.url) if issuer else None
        self._metadata_path = _METADATA_PATH + parts.path.rstrip("/")
        self._challenge = 'Bearer realm="trunkline"'
        if self._issuer:
            address = f"{parts.scheme}://{parts.netloc}{self._metadata_path}"
            self._challenge = f'Bearer resource_metadata="{address}"'

        names = {*LOOPBACK_NAMES, host_for_url(bind_host).lower()}
        self._origins = {_origin(f"http://{name}:{port}") for name in names}
        self._origins.update(origin.lower().rstrip("/") for origin in gateway.origins)
        if gateway.url and not self._is_open:
            names.add(host_for_url(parts.hostname or ""))
            self._origins.add(_origin(gateway.url))
        # Beyond loopback only `url` gives our host name. Without it, tokens prevent DNS rebinding.
        self._names = names if gateway.url or is_loopback(bind_host) else None
        self._admit_with_cors = CORSMiddleware(
            self._admit,
            allow_origins=sorted(self._origins),
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id", "WWW-Authenticate", "Retry-After"],
        )
        written = (issuer and issuer.audience) or self._resource
        audience = (written,) if isinstance(written, str) else tuple(written)
        self._authenticator = Authenticator(
            registry,
            is_open=is_open,
            issuer=self._issuer,
            audience=audience,
            origins=self._origins,
            current=lambda: current().authenticator,
        )
        self._scopes = RequestedScopes(issuer, audience[0], self._authenticator.named_scopes())
        client = None
        if self._issuer and issuer and issuer.client_id:
            from trunkline.web.issuer_client import IssuerClient

            client = IssuerClient(
                self._issuer,
                issuer,
                audience=audience,
                resource=self._resource,
                scopes=self._scopes.all,
                claims=self._authenticator.named_claims(),
            )
        self.access = ConsoleAccess(self._authenticator, client, guesses)

    def invalid_token(self, message: str) -> Response:
        return unauthorized(message, self._challenge_with(self._scopes.all, "invalid_token"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp = self._admit
        if self._names and _without_port(_header(scope, b"host")) not in self._names:
            app = error_response(
                421, "The gateway does not accept this host name. See gateway.url."
            )
        elif self._console and f"{scope['path']}/".startswith(f"{CONSOLE_PATH}/"):
            added = {IDENTIFY: partial(self._identify, scope), CONSOLE_ACCESS: self._current}
            app, scope = self._console, {**scope, **added}
        elif self._sign_in_page and scope["path"].startswith(_SIGN_IN_PATH):
            app = self._sign_in_page
        elif origin := _header(scope, b"origin"):
            app = self._admit_with_cors
            if origin.lower() not in self._origins:
                app = error_response(
                    403, "Requests from this origin are not allowed. See gateway.origins."
                )
        await app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/.well-known/"):
            metadata = await self._metadata(scope["path"])
            return await metadata(scope, receive, send)
        origin = _header(scope, b"origin").lower()
        grant = await self._grant(scope, _header(scope, b"authorization"), origin)
        if isinstance(grant, Response):
            return await grant(scope, receive, send)
        return await self._serve(grant, scope, receive, send)

    async def _identify(self, scope: Scope, authorization: str) -> Grant | Response:
        """The console asks for a token even where the gateway does not."""
        if self._is_open:
            return self._token_needed()
        return await self._grant(scope, authorization, "")

    async def _grant(self, scope: Scope, authorization: str, origin: str) -> Grant | Response:
        token = bearer_token(authorization)
        if not token and not self._is_open:
            return self._token_needed()
        if not self._is_open and (wait := self._guesses.wait_before(scope, token)):
            return _too_many_guesses(wait)
        try:
            grant = await self._authenticator.grant(token, origin)
        except AccessRefused as refusal:
            if refusal.status == 401:
                # A client renews an expired JWT only after a 401, and nobody guesses a signature.
                if not self._is_jwt(token) and (wait := self._guesses.note_wrong(scope, token)):
                    return _too_many_guesses(wait)
                return self.invalid_token(str(refusal))
            headers = {"Retry-After": "10"} if refusal.status == 503 else None
            if refusal.lacking_scopes:
                scopes = self._scopes.for_claims(refusal.lacking_scopes)
                headers = {"WWW-Authenticate": self._challenge_with(scopes, "insufficient_scope")}
            return error_response(refusal.status, str(refusal), headers)
        if not self._is_open:
            self._guesses.note_right(scope, token)
        return grant

    def _is_jwt(self, token: str) -> bool:
        return bool(self._issuer) and len(token) >= UNGUESSABLE_CHARS and token.count(".") == 2

    def _token_needed(self) -> Response:
        message = "Send your token as 'Authorization: Bearer TOKEN'."
        return unauthorized(message, self._challenge_with(self._scopes.all))

    def _challenge_with(self, scopes: list[str], error: str = "") -> str:
        params = {"scope": " ".join(scopes), "error": error}
        return ", ".join([self._challenge, *(f'{k}="{v}"' for k, v in params.items() if v)])

    async def _metadata(self, path: str) -> Response:
        """RFC 9728. With no issuer there is none, so that a client does not start to sign in."""
        if self._issuer is None or path not in (_METADATA_PATH, self._metadata_path):
            return Response(status_code=404)
        metadata = {
            "resource": self._resource,
            "authorization_servers": [await self._issuer.name()],
            "bearer_methods_supported": ["header"],
        }
        if self._scopes.all:
            metadata["scopes_supported"] = self._scopes.all
        return JSONResponse(metadata)


def _too_many_guesses(wait: int) -> Response:
    message = f"Too many wrong tokens were tried. Check yours, and try again in {wait} s."
    return error_response(429, message, {"Retry-After": str(wait)})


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
    from trunkline.web.issuer import is_secure_url

    if not _is_url(gateway.issuer.url) or not is_secure_url(gateway.issuer.url):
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
