"""Console sessions. The whole session is in a signed cookie, so any replica can answer."""

import hmac
import math
import secrets
import time
from dataclasses import dataclass

import jwt
from cachetools import TTLCache
from starlette.requests import Request
from starlette.responses import Response

from trunkline.guard.permissions import Identity
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import CONSOLE_PATH
from trunkline.web.authentication import declares_credentials
from trunkline_common.errors import UsageError

_SESSION_SECONDS = 12 * 3600
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class ConsoleSession:
    """A signed-in browser."""

    who: Identity
    csrf: str


@dataclass(frozen=True)
class _SignInLink:
    code: str
    who: Identity
    key: bytes
    """The principal's signing key when the link was made."""


class ConsoleSessions:
    """Begins, finds and ends sessions. A cookie is signed with a key from the principal's token."""

    def __init__(self, runtime: Runtime) -> None:
        self._policy = runtime.current_policy
        self._secret = secrets.token_hex(32)
        """Signs the sessions that began with a link, so they end with this process."""
        self._had_credentials = False
        self._link: _SignInLink | None = None
        self._signed_out = TTLCache[str, bool](math.inf, _SESSION_SECONDS, timer=time.time)
        """The CSRF values of the sessions that were ended, until their cookies have expired."""

    def create_link_code(self, who: Identity) -> str:
        """The code for a sign-in link that works once."""
        key = self._signing_key(who.principal, by_link=True)
        self._link = _SignInLink(secrets.token_urlsafe(24), who, key)
        return self._link.code

    def redeem_link_code(self, code: str) -> Identity | None:
        """Whom the link signs in. None if the code is wrong or no longer valid."""
        link = self._link
        if link is None or not is_same_secret(code, link.code):
            return None
        self._link = None
        try:
            current_key = self._signing_key(link.who.principal, by_link=True)
        except UsageError:
            return None
        return link.who if link.key == current_key else None

    def begin(self, request: Request, response: Response, who: Identity, *, by_link: bool) -> None:
        claims = {
            "sub": who.principal,
            "person": who.person,
            "link": by_link,
            "csrf": secrets.token_urlsafe(18),
            "exp": int(time.time()) + _SESSION_SECONDS,
        }
        signed = jwt.encode(claims, self._signing_key(who.principal, by_link=by_link), "HS256")
        self.set_cookie(request, response, "session", signed)

    async def find(self, request: Request) -> ConsoleSession | None:
        signed = self.cookie(request, "session")
        try:
            unverified = jwt.decode(signed, options={"verify_signature": False})
            key = self._signing_key(
                str(unverified.get("sub")), by_link=unverified.get("link") is True
            )
            claims = jwt.decode(signed, key, ["HS256"])
        except (jwt.InvalidTokenError, UsageError):
            return None
        if claims["csrf"] in self._signed_out:
            return None
        # Whoever has a principal's token can sign a cookie, so only a link's cookie names a person.
        person = claims["person"] if claims.get("link") is True else claims["sub"]
        return ConsoleSession(Identity(claims["sub"], person), claims["csrf"])

    def end(self, request: Request, response: Response, session: ConsoleSession) -> None:
        self._signed_out[session.csrf] = True
        self.set_cookie(request, response, "session", "")

    def is_own_token(self, principal: str, token: str) -> bool:
        """False for an issuer's JWT, which a session must not outlive."""
        return is_same_secret(token, self._token(principal))

    def cookie(self, request: Request, kind: str) -> str:
        return request.cookies.get(_cookie_name(request, kind), "")

    def set_cookie(self, request: Request, response: Response, kind: str, value: str) -> None:
        """An empty value removes it."""
        address = self._policy().settings.gateway.url or ""
        is_https = address.startswith("https:") and request.url.hostname not in _LOOPBACK
        response.set_cookie(
            _cookie_name(request, kind),
            value,
            max_age=_SESSION_SECONDS if value else 0,
            path=CONSOLE_PATH,
            httponly=True,
            samesite="lax",
            secure=is_https or request.headers.get("x-forwarded-proto") == "https",
        )

    def _token(self, principal: str) -> str:
        settings = self._policy().principals.named(principal).settings
        return (settings.token or "").strip()

    def _signing_key(self, principal: str, *, by_link: bool) -> bytes:
        token = self._token(principal)
        if not token and not by_link:
            raise UsageError(f"{principal} has no token.")
        secret = token
        if by_link:  # a link that was printed while nobody had a token ends when someone gets one
            self._had_credentials |= declares_credentials(self._policy().registry)
            secret = f"{self._secret} {self._had_credentials} {token}"
        return hmac.digest(secret.encode(), b"trunkline console session 1", "sha256")


def is_same_secret(one: str, other: str) -> bool:
    return bool(one) and hmac.compare_digest(one.encode(errors="replace"), other.encode())


def _cookie_name(request: Request, kind: str) -> str:
    """Browsers share cookies between ports, so the name includes the port."""
    return f"trunkline_{kind}_{request.url.port or 0}"
