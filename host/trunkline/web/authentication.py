"""Authentication: the caller that a bearer token names, and whether its access still holds."""

import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trunkline.guard.permissions import LOCAL, Identity
from trunkline.guard.refused_edits import NarrowedRegistry
from trunkline.registry.loader import Registry
from trunkline.registry.sign_in_settings import IssuerSettings
from trunkline.web.claims import ClaimMatcher, UndecidedError
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.web.issuer import Audiences, Issuer, VerifiedToken

GRANT = "trunkline.grant"
"""The key of the ASGI scope that holds an admitted request's `Grant`."""


class AccessRefused(Exception):
    """A request that is not admitted, with the HTTP status for it."""

    def __init__(self, status: int, message: str, lacking_scopes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.lacking_scopes = lacking_scopes
        """The OAuth scopes with which the same person would be admitted."""


class NoPrincipal(AccessRefused):
    """Valid claims that match no principal."""


@dataclass(frozen=True)
class AccessLoss:
    """The reason why a caller's access has ended."""

    reason: str
    is_renewable: bool = False
    """The JWT has only expired, and its client may come back with a new one."""


@dataclass(frozen=True)
class _Jwt:
    token: "VerifiedToken"
    issuer: "Issuer"
    audience: "Audiences"


_Credential = bytes | _Jwt | None
"""A token's digest, a JWT, or nothing on a gateway that needs no token."""


@dataclass(eq=False, slots=True)
class Grant:
    """The access that one request was given. An edit or a JWT's expiry can end it."""

    who: Identity
    credential: _Credential
    origin: str
    checked_by: "Authenticator"
    revocation: AccessLoss | None = None

    def access_loss(self) -> AccessLoss | None:
        """None while the caller would still be admitted as the same principal and person."""
        if not self.revocation and (current := self.checked_by.current()) is not self.checked_by:
            self.checked_by = current
            if not current.still_allows(self):
                self.revocation = AccessLoss("The caller's access was revoked.")
        if self.revocation or not isinstance(jwt := self.credential, _Jwt):
            return self.revocation
        if time.time() >= jwt.token.expires:
            return AccessLoss("The token has expired.", is_renewable=True)
        if not jwt.issuer.still_publishes(jwt.token.key):
            return AccessLoss(
                "The issuer withdrew the key that signed the token.", is_renewable=True
            )
        return None


class Authenticator:
    """Finds the principal of a token, by one version of the registry.

    `current` returns the authenticator of the newest version.
    """

    def __init__(
        self,
        registry: Registry,
        *,
        is_open: bool,
        issuer: "Issuer | None",
        audience: "Audiences",
        origins: Collection[str],
        current: Callable[[], "Authenticator"],
    ) -> None:
        self.current, self._is_open, self._origins = current, is_open, origins
        self._issuer, self._audience = issuer, audience
        self._disabled = {
            key_path[1] for key_path in registry.disabled if key_path[0] == "principals"
        }
        self._tokens = {_digest(token): name for name, token in _tokens(registry).items()}
        self._matchers = [ClaimMatcher(registry)]
        if isinstance(registry, NarrowedRegistry):  # a refused edit gives nobody a new principal
            self._matchers.append(ClaimMatcher(registry.accepted))

    def named_scopes(self) -> list[str]:
        return self._matchers[0].named_scopes()

    def named_claims(self) -> set[str]:
        return self._matchers[0].named_claims()

    def has_tokens(self) -> bool:
        return bool(self._tokens)

    async def grant(self, token: str, origin: str) -> Grant:
        """Raises `AccessRefused`."""
        credential: _Credential = None if self._is_open else _digest(token)
        if self._issuer and credential not in self._tokens:
            credential = await self._verify(self._issuer, token)
        grant = Grant(self._identify(credential), credential, origin, self)
        if loss := grant.access_loss():  # the registry may have changed while keys were fetched
            raise AccessRefused(401, loss.reason)
        return grant

    def still_allows(self, grant: Grant) -> bool:
        if grant.origin and grant.origin not in self._origins:
            return False
        try:
            return self._identify(grant.credential) == grant.who
        except AccessRefused:
            return False

    def identify_claims(self, claims: Json) -> Identity:
        """Whom the issuer's verified claims name. Raises `AccessRefused`."""
        try:
            name = self._principal_for(claims)
            self._check_enabled(name)
            return Identity(name, self._matchers[-1].person(claims, name))
        except UndecidedError as error:
            raise AccessRefused(403, str(error)) from None

    async def _verify(self, issuer: "Issuer", token: str) -> _Jwt:
        from trunkline.web.issuer import BadToken, IssuerDown

        try:
            return _Jwt(await issuer.verify(token, self._audience), issuer, self._audience)
        except BadToken as error:
            raise AccessRefused(401, f"The token is refused: {error}.") from None
        except IssuerDown:
            message = "The issuer's keys could not be fetched. Try again shortly."
            raise AccessRefused(503, message) from None

    def _identify(self, credential: _Credential) -> Identity:
        if isinstance(credential, _Jwt):
            if credential.issuer is not self._issuer or credential.audience != self._audience:
                raise AccessRefused(401, "The token's issuer or audience is no longer accepted.")
            return self.identify_claims(credential.token.claims)
        if credential is None and self._is_open:
            name = LOCAL
        elif credential is None or (name := self._tokens.get(credential)) is None:
            raise AccessRefused(401, "No principal has this token.")
        self._check_enabled(name)
        return Identity(name, name)

    def _check_enabled(self, name: str) -> None:
        if name in self._disabled:
            message = f"The principal {name} is disabled, by an unset variable or a refused edit."
            raise AccessRefused(403, message)

    def _principal_for(self, claims: Json) -> str:
        name, *others = (matcher.principal(claims) for matcher in self._matchers)
        if name is None and (lacking := self._matchers[0].lacking_scopes(claims)):
            message = f"The token is valid, but lacks a scope: {', '.join(lacking)}."
            raise AccessRefused(403, message, lacking)
        if name is None or any(other != name for other in others):
            raise NoPrincipal(403, "The token is valid, but its claims match no principal.")
        return name


def declares_credentials(registry: Registry) -> bool:
    """Whether it has an issuer or a token, even an empty one."""
    settings = registry.settings
    tokens = (principal.token for principal in settings.principals.values())
    return settings.gateway.issuer is not None or any(token is not None for token in tokens)


def accepted_issuer(registry: Registry) -> IssuerSettings | None:
    """The registry's issuer, unless a refused edit added or changed it."""
    issuer = registry.settings.gateway.issuer
    if issuer is None or not isinstance(registry, NarrowedRegistry):
        return issuer
    accepted = registry.accepted.settings.gateway.issuer
    keys = {"url", "audience", "person_claim"}
    if not accepted or accepted.model_dump(include=keys) != issuer.model_dump(include=keys):
        return None
    if accepted.client_id != issuer.client_id:
        return accepted.model_copy(update={"client_id": None})
    return accepted


def check_tokens(registry: Registry) -> None:
    """Raise `UsageError` for a token that cannot be sent, or that two principals share."""
    owners: dict[str, str] = {}
    for name, token in _tokens(registry).items():
        key_path = ("principals", name, "token")
        if not (token.isascii() and token.isprintable()):
            reason = "a header can carry only printable ASCII."
            raise UsageError(registry.document.problem(key_path, reason))
        if (first := owners.setdefault(token, name)) != name:
            reason = f"{first} and {name} share a token. Give each their own."
            raise UsageError(registry.document.problem(key_path, reason))


def _tokens(registry: Registry) -> dict[str, str]:
    written = {name: one.token or "" for name, one in registry.settings.principals.items()}
    return {name: token.strip() for name, token in written.items() if token.strip()}


def _digest(token: str) -> bytes:
    """Looked up in place of the token, so that timing reveals nothing about a token."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
