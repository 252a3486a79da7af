"""Who is signed in. It is all in a signed cookie, so any replica can answer."""

import hmac
import secrets
import time
from dataclasses import dataclass

import jwt
from starlette.requests import Request
from starlette.responses import Response

from trunkline.runtime.runtime import Runtime
from trunkline.web.access import CONSOLE_PATH
from trunkline.web.authentication import declares_credentials
from trunkline_common.errors import UsageError

_SECONDS = 12 * 3600
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Session:
    principal: str
    csrf: str


class Sessions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._secret = secrets.token_hex(32)
        """Stands in for the token of someone who came by a link. It ends with this process."""
        self._had_credentials = False
        self._invited: tuple[str, str, bytes] | None = None
        """A link's code, its principal, and their key when it was made."""
        self._signed_out: dict[str, float] = {}
        """The CSRF value of each such session, and when its cookie has surely expired."""

    def invite(self, principal: str) -> str:
        """The code for a link that works once."""
        self._invited = secrets.token_urlsafe(24), principal, self._key(principal, link=True)
        return self._invited[0]

    def redeem(self, code: str) -> str | None:
        if self._invited is None or not same(code, self._invited[0]):
            return None
        (_, principal, key), self._invited = self._invited, None
        try:
            return principal if key == self._key(principal, link=True) else None
        except UsageError:
            return None

    def begin(self, request: Request, response: Response, principal: str, *, link: bool) -> None:
        claims = {
            "sub": principal,
            "link": link,
            "csrf": secrets.token_urlsafe(18),
            "exp": int(time.time()) + _SECONDS,
        }
        signed = jwt.encode(claims, self._key(principal, link=link), "HS256")
        self.set_cookie(request, response, "session", signed)

    def of(self, request: Request) -> Session | None:
        signed = self.cookie(request, "session")
        try:
            message = jwt.decode(signed, options={"verify_signature": False})
            key = self._key(str(message.get("sub")), link=message.get("link") is True)
            claims = jwt.decode(signed, key, ["HS256"])
        except (jwt.InvalidTokenError, UsageError):
            return None
        if claims["csrf"] in self._signed_out:
            return None
        return Session(claims["sub"], claims["csrf"])

    def end(self, request: Request, response: Response, session: Session) -> None:
        now = time.time()
        self._signed_out = {csrf: at for csrf, at in self._signed_out.items() if at > now}
        self._signed_out[session.csrf] = now + _SECONDS
        self.set_cookie(request, response, "session", "")

    def is_own_token(self, principal: str, token: str) -> bool:
        """False for an issuer's JWT, which a session must not outlive."""
        return same(token, self._token(principal))

    def cookie(self, request: Request, kind: str) -> str:
        return request.cookies.get(_name(request, kind), "")

    def set_cookie(self, request: Request, response: Response, kind: str, value: str) -> None:
        """An empty value removes it."""
        address = self._runtime.policy.settings.gateway.url or ""
        secure = address.startswith("https:") and request.url.hostname not in _LOOPBACK
        response.set_cookie(
            _name(request, kind),
            value,
            max_age=_SECONDS if value else 0,
            path=CONSOLE_PATH,
            httponly=True,
            samesite="lax",
            secure=secure or request.headers.get("x-forwarded-proto") == "https",
        )

    def _token(self, principal: str) -> str:
        return (self._runtime.actor(principal).principal.settings.token or "").strip()

    def _key(self, principal: str, *, link: bool) -> bytes:
        token = self._token(principal)
        if not token and not link:
            raise UsageError(f"{principal} has no token.")
        secret = token
        if link:  # one that was printed while nobody had a token ends when someone gets one
            self._had_credentials |= declares_credentials(self._runtime.current_registry())
            secret = f"{self._secret} {self._had_credentials} {token}"
        return hmac.digest(secret.encode(), b"trunkline console session 1", "sha256")


def same(one: str, other: str) -> bool:
    return bool(one) and hmac.compare_digest(one.encode(errors="replace"), other.encode())


def _name(request: Request, kind: str) -> str:
    """Browsers share cookies between ports, and two consoles on one machine should not."""
    return f"trunkline_{kind}_{request.url.port or 0}"
