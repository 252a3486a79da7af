"""The console as a client of an OpenID Connect issuer: the authorization code flow with PKCE."""

import base64
import hashlib
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from urllib.parse import quote_plus

import anyio
import httpx2
import jwt

from trunkline.registry.sign_in_settings import IssuerSettings
from trunkline.sources.mcp.oauth_providers import find_provider
from trunkline.web.issuer import (
    Audiences,
    BadToken,
    Issuer,
    IssuerDown,
    http_client,
    is_secure_url,
    read_json,
)
from trunkline_common.json_values import Json, as_array, digest

_TIMEOUT_SECONDS = 10
_SCOPE_BY_CLAIM = {
    "email": "email",
    "name": "profile",
    "preferred_username": "profile",
    "oid": "profile",
    "groups": "groups",
    "roles": "roles",
}
_OUTAGE_CODES = ("server_error", "temporarily_unavailable")
_REFUSAL_CODES = ("access_denied", "login_required", "consent_required", "interaction_required")


class SignInProblem(Enum):
    """Why a sign-in at the issuer failed, as far as the person needs to know."""

    DOWN = auto()
    REFUSED = auto()
    EXPIRED = auto()
    MISCONFIGURED = auto()


class IssuerSignInFailed(Exception):
    """A sign-in that gave no claims. The message is for the operator's log."""

    def __init__(self, problem: SignInProblem, message: str) -> None:
        super().__init__(message)
        self.problem = problem


@dataclass(frozen=True)
class SignInAttempt:
    """The random values of one sign-in. The browser keeps them, so any replica can finish it."""

    redirect_uri: str
    state: str = field(default_factory=partial(secrets.token_urlsafe, 18))
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)


class IssuerClient:
    """Signs people in at the issuer, by one version of the registry."""

    def __init__(
        self,
        issuer: Issuer,
        settings: IssuerSettings,
        *,
        audience: Audiences,
        resource: str,
        scopes: Sequence[str],
        claims: Collection[str],
    ) -> None:
        """`resource` and `scopes` are what an IDE asks for. `claims` are those that we match."""
        assert settings.client_id
        self._issuer, self.settings, self._client_id = issuer, settings, settings.client_id
        self._audience, self._scopes, self._claims = audience, scopes, claims
        self._is_entra = find_provider(None, issuer.url) == "entra"
        usual = None if self._is_entra else resource  # Entra ID takes the API from the scopes
        self._resource = settings.authorization_params.get("resource", usual)
        self.fingerprint = digest([issuer.url.rstrip("/"), self._client_id, sorted(audience)])
        """Changes with the settings under which claims were accepted."""

    async def authorization_url(self, attempt: SignInAttempt) -> str:
        """Raises `IssuerSignInFailed`."""
        metadata = await self._metadata(must_answer=True)
        challenge = hashlib.sha256(attempt.verifier.encode()).digest()
        params = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": attempt.redirect_uri,
            "scope": self._scope(metadata),
            "resource": self._resource,
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": base64.urlsafe_b64encode(challenge).decode().rstrip("="),
            "code_challenge_method": "S256",
        } | self.settings.authorization_params
        address = _endpoint(metadata, "authorization_endpoint")
        return str(address.copy_merge_params({k: v for k, v in params.items() if v is not None}))

    async def finish(self, attempt: SignInAttempt, answer: Mapping[str, str]) -> Json:
        """The person's claims, for the query that the browser brought back.

        The caller has matched its `state` to the attempt. Raises `IssuerSignInFailed`.
        """
        metadata = await self._metadata(must_answer=False)
        _check_answer(answer, metadata)
        try:
            with anyio.fail_after(_TIMEOUT_SECONDS):
                async with http_client() as http:
                    tokens = await self._redeem(http, metadata, attempt, answer.get("code", ""))
                    identity = await self._verify_id_token(tokens, metadata, attempt)
                    return await self._find_claims(http, metadata, tokens, identity)
        except (httpx2.HTTPError, TimeoutError, IssuerDown) as error:
            reason = str(error).partition("\n")[0] or "it did not answer"
            raise IssuerSignInFailed(SignInProblem.DOWN, reason) from None

    async def _metadata(self, *, must_answer: bool) -> Json:
        try:
            return await self._issuer.metadata(must_answer=must_answer)
        except IssuerDown:
            raise IssuerSignInFailed(SignInProblem.DOWN, "it gave no usable metadata") from None

    def _scope(self, metadata: Json) -> str:
        if written := self.settings.authorization_params.get("scope"):
            return written
        offered = as_array(metadata.get("scopes_supported")) or ["email", "profile"]
        needed = [scope for claim, scope in _SCOPE_BY_CLAIM.items() if claim in self._claims]
        scopes = ["openid", *(scope for scope in needed if scope in offered), *self._scopes]
        return " ".join(dict.fromkeys(scopes))

    async def _redeem(
        self, http: httpx2.AsyncClient, metadata: Json, attempt: SignInAttempt, code: str
    ) -> Json:
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": attempt.redirect_uri,
            "code_verifier": attempt.verifier,
            "client_id": self._client_id,
        }
        if self._resource:
            form["resource"] = self._resource
        auth = None
        if secret := self.settings.client_secret:
            methods = as_array(metadata.get("token_endpoint_auth_methods_supported"))
            if "client_secret_post" in methods and "client_secret_basic" not in methods:
                form["client_secret"] = secret
            else:  # RFC 6749, section 2.3.1
                auth = (quote_plus(form.pop("client_id")), quote_plus(secret))
        address = _endpoint(metadata, "token_endpoint")
        async with http.stream("POST", address, data=form, auth=auth) as reply:
            tokens = await _read_reply(reply)
        if not reply.is_success:
            is_used = tokens.get("error") == "invalid_grant"
            problem = SignInProblem.EXPIRED if is_used else SignInProblem.MISCONFIGURED
            raise IssuerSignInFailed(problem, f"its token endpoint answered {_error_of(tokens)}")
        return tokens

    async def _verify_id_token(self, tokens: Json, metadata: Json, attempt: SignInAttempt) -> Json:
        """OpenID Connect Core, section 3.1.3.7."""
        try:
            token = str(tokens.get("id_token"))
            claims = (await self._issuer.verify(token, (self._client_id,))).claims
        except BadToken as error:
            raise _misconfigured(f"its ID token is missing or refused: {error}") from None
        checks = {
            "iss": claims["iss"] == metadata["issuer"],
            "aud": set(as_array(claims["aud"])) <= {self._client_id, *self._audience},
            "azp": claims.get("azp", self._client_id) == self._client_id,
            "nonce": claims.get("nonce") == attempt.nonce,
            "iat": "iat" in claims,
            "sub": bool(claims.get("sub")),
        }
        if wrong := [name for name, is_right in checks.items() if not is_right]:
            raise _misconfigured(f"its ID token has a missing or wrong `{wrong[0]}`")
        return claims

    async def _find_claims(
        self, http: httpx2.AsyncClient, metadata: Json, tokens: Json, identity: Json
    ) -> Json:
        """An access token for the gateway decides alone, as it does when an IDE sends it."""
        access_token = str(tokens.get("access_token"))
        subject_types = as_array(metadata.get("subject_types_supported"))
        if claims := await self._claims_in(access_token, self._audience):
            # Entra ID's `sub` depends on the API, and not on the client.
            is_for_this_client = claims.get("sub") == identity["sub"] and not self._is_entra
            if subject_types == ["pairwise"] and is_for_this_client:
                self._check_person_is_not_subject()
            return claims
        if "pairwise" in subject_types:
            self._check_person_is_not_subject()
        granted = str(tokens.get("scope") or self._scope(metadata))
        return {
            **dict.fromkeys(("scope", "scp"), granted),
            **await self._claims_in(access_token, _audience_of(access_token)),
            **await _fetch_userinfo(http, metadata, access_token, identity["sub"]),
            **identity,
        }

    async def _claims_in(self, token: str, audience: Audiences) -> Json:
        """Empty unless it is a JWT of the issuer for this audience."""
        with suppress(BadToken):
            return (await self._issuer.verify(token, audience)).claims
        return {}

    def _check_person_is_not_subject(self) -> None:
        """With two names, one human could approve their own calls."""
        if self.settings.person_claim in (None, "sub"):
            raise _misconfigured(
                "it may give the console another `sub` than it gives an IDE (pairwise). Set "
                "`gateway.issuer.person_claim` to a claim that is the same for every client"
            )


def _check_answer(answer: Mapping[str, str], metadata: Json) -> None:
    if code := answer.get("error"):
        problem = SignInProblem.MISCONFIGURED
        if code in _REFUSAL_CODES:
            problem = SignInProblem.REFUSED
        elif code in _OUTAGE_CODES:
            problem = SignInProblem.DOWN
        raise IssuerSignInFailed(problem, f"it answered {_error_of(answer)}")
    must_name_itself = metadata.get("authorization_response_iss_parameter_supported") is True
    if ("iss" in answer or must_name_itself) and answer.get("iss") != metadata["issuer"]:
        raise _misconfigured("its answer has a missing or wrong `iss`")  # RFC 9207


async def _fetch_userinfo(
    http: httpx2.AsyncClient, metadata: Json, access_token: str, subject: str
) -> Json:
    if "userinfo_endpoint" not in metadata:
        return {}
    if not (access_token.isascii() and access_token.isprintable()):
        raise _misconfigured("its access token cannot be sent in a header")
    address = _endpoint(metadata, "userinfo_endpoint")
    headers = {"Authorization": f"Bearer {access_token}"}
    async with http.stream("GET", address, headers=headers) as reply:
        claims = await _read_reply(reply)
    # Without these claims, the person might be given another role than their own.
    if not reply.is_success or claims.get("sub") != subject:
        raise _misconfigured(
            f"its userinfo endpoint answered {reply.status_code}, without the ID token's `sub`"
        )
    return claims


async def _read_reply(reply: httpx2.Response) -> Json:
    """Empty if it is not JSON. An outage raises `HTTPStatusError`."""
    if reply.is_server_error or reply.status_code == 429:
        reply.raise_for_status()
    with suppress(ValueError):
        return await read_json(reply)
    return {}


def _audience_of(token: str) -> Audiences:
    with suppress(jwt.PyJWTError):
        audience = jwt.decode(token, options={"verify_signature": False}).get("aud")
        return tuple(map(str, as_array(audience) or [audience]))
    return ()


def _endpoint(metadata: Json, name: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        address = httpx2.URL(str(metadata.get(name)))
        if address.scheme in ("http", "https") and is_secure_url(str(address)):
            return address
    raise _misconfigured(f"its metadata has no https:// address as `{name}`")


def _error_of(answer: Mapping[str, object]) -> str:
    """Quoted, because a browser can send any text."""
    return repr(f"{answer.get('error')} {answer.get('error_description', '')}".strip()[:300])


def _misconfigured(message: str) -> IssuerSignInFailed:
    return IssuerSignInFailed(SignInProblem.MISCONFIGURED, message)
