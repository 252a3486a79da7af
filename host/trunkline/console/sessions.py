"""Console sessions. They are in the store, so each one holds and ends on every replica.

A cookie has a random secret. The CSRF value is derived from that, and the row's id from the CSRF
value. So a form shows which session it came from, and the store has neither value.
"""

import hashlib
import hmac
import secrets
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from trunkline.console.cookies import Cookies
from trunkline.guard.permissions import Identity
from trunkline.registry.sign_in_settings import SESSION_SECONDS
from trunkline.runtime.runtime import Runtime
from trunkline.store.rows import now
from trunkline.store.sessions import SessionRow
from trunkline.web.access import CONSOLE_ACCESS, ConsoleAccess, CurrentAccess
from trunkline.web.authentication import AccessRefused, declares_credentials
from trunkline_common.json_values import Json

_REMEMBERED = timedelta(days=7)
"""How long a session's row stays, to tell whose form a tab that was left open has sent."""
_MAX_SESSIONS_PER_PERSON = 1000

SignInMethod = Literal["token", "link", "issuer"]


@dataclass(frozen=True)
class _Admission:
    """How a session began. It holds while the registry would still admit the same."""

    method: SignInMethod
    began: float
    proof: str
    """Of the token or the issuer's settings. Without the cookie, it is of no use for guessing."""
    claims: Json


@dataclass(frozen=True)
class ConsoleSession:
    """A signed-in browser."""

    who: Identity
    csrf: str
    admission: _Admission = field(repr=False)


@dataclass(frozen=True)
class _SignInLink:
    code: str
    who: Identity
    credential: str | None
    """What its session would have depended on when the link was made."""


class ConsoleSessions:
    """Begins, finds and ends sessions. Its async methods raise `Failure` if the store is down."""

    def __init__(self, runtime: Runtime) -> None:
        self._policy, self._store = runtime.current_policy, runtime.store
        self._secret = secrets.token_hex(32)
        """The sessions that began with a link depend on this, so they end with this process."""
        self._had_credentials = False
        self._link: _SignInLink | None = None

    def create_link_code(self, who: Identity) -> str:
        """The code for a sign-in link that works once."""
        self._link = _SignInLink(secrets.token_urlsafe(24), who, self._link_credential(who))
        return self._link.code

    def redeem_link_code(self, code: str) -> Identity | None:
        """Whom the link signs in. None if the code is wrong or no longer valid."""
        link = self._link
        if link is None or not is_same_secret(code, link.code):
            return None
        self._link = None
        is_valid = link.credential and link.credential == self._link_credential(link.who)
        return link.who if is_valid else None

    async def begin(
        self,
        request: Request,
        response: Response,
        who: Identity,
        method: SignInMethod,
        claims: Json | None = None,
    ) -> None:
        """The browser's earlier session ends, because nobody could sign out of it any more."""
        secret, cookies = secrets.token_urlsafe(), self.cookies(request)
        proof = _sign(secret, self._credential(request, who, method) or "")
        admission = _Admission(method, now().timestamp(), proof, claims or {})
        id_ = _row_id(_csrf_of(secret))
        row = SessionRow(id_, who.person, who.principal, asdict(admission), now() + _REMEMBERED)
        await self._store.write(
            lambda t: t.sessions.add(row, "session", limit=_MAX_SESSIONS_PER_PERSON)
        )
        if earlier := cookies.get("session"):
            await self._store.write(lambda t: t.sessions.end(_row_id(_csrf_of(earlier))))
        # The cookie outlasts the session, so that the person can be told that it has ended.
        cookies.put(response, "session", secret, int(_REMEMBERED.total_seconds()))

    async def find(self, request: Request) -> ConsoleSession | None:
        if not (secret := self.cookies(request).get("session")):
            return None
        row = await self._row(csrf := _csrf_of(secret))
        if row is None or not row.data:
            return None
        session = ConsoleSession(Identity(row.principal, row.person), csrf, _Admission(**row.data))
        return session if self.is_admitted(request, session) else None

    async def owner_of(self, csrf: str) -> Identity | None:
        """Who was given a form with this CSRF value. Their session may have ended."""
        row = await self._row(csrf)
        return row and Identity(row.principal, row.person)

    def is_admitted(self, request: Request, session: ConsoleSession) -> bool:
        """By the clock and the current registry. Only `find` knows of a sign-out."""
        admission, access, seconds = session.admission, access_of(request), SESSION_SECONDS
        credential = self._credential(request, session.who, admission.method)
        secret = self.cookies(request).get("session")
        if not credential or not is_same_secret(admission.proof, _sign(secret, credential)):
            return False
        if admission.method == "issuer" and access.issuer_client:
            seconds = access.issuer_client.settings.session_seconds
            try:
                if access.authenticator.identify_claims(admission.claims) != session.who:
                    return False
            except AccessRefused:
                return False
        return now().timestamp() < admission.began + seconds

    async def end(self, session: ConsoleSession) -> None:
        await self._store.write(lambda t: t.sessions.end(_row_id(session.csrf)))

    async def end_all_of(self, person: str) -> None:
        await self._store.write(lambda t: t.sessions.end_all_of(person))

    def is_own_token(self, principal: str, token: str) -> bool:
        """False for an issuer's JWT, which a session must not outlive."""
        return is_same_secret(token, self._token(principal) or "")

    def cookies(self, request: Request) -> Cookies:
        return Cookies(request, self._policy().settings.gateway)

    async def _row(self, csrf: str) -> SessionRow | None:
        return await self._store.read(lambda t: t.sessions.get(_row_id(csrf)))

    def _credential(self, request: Request, who: Identity, method: SignInMethod) -> str | None:
        """What a session depends on. Empty or None if nobody can sign in that way now."""
        if method == "issuer":
            client = access_of(request).issuer_client
            return client and client.fingerprint
        return self._link_credential(who) if method == "link" else self._token(who.principal)

    def _link_credential(self, who: Identity) -> str | None:
        """A link that was printed while nobody had a token ends when someone gets one."""
        self._had_credentials |= declares_credentials(self._policy().registry)
        token = self._token(who.principal)
        return None if token is None else f"{self._secret} {self._had_credentials} {token}"

    def _token(self, name: str) -> str | None:
        """None if the principal was removed or is disabled."""
        principal = self._policy().principals.find(name)
        return principal and (principal.settings.token or "").strip()


def access_of(request: Request) -> ConsoleAccess:
    current: CurrentAccess = request.scope[CONSOLE_ACCESS]
    return current()


def is_same_secret(one: str, other: str) -> bool:
    return bool(one) and hmac.compare_digest(_bytes(one), _bytes(other))


def _csrf_of(secret: str) -> str:
    return hmac.new(b"trunkline console form", _bytes(secret), "sha256").hexdigest()


def _row_id(csrf: str) -> str:
    return f"session_{hashlib.sha256(_bytes(csrf)).hexdigest()}"


def _sign(secret: str, text: str) -> str:
    return hmac.new(_bytes(secret), _bytes(text), "sha256").hexdigest()


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
