"""The registry's keys for OAuth: signing in to a server, and the issuer that the gateway trusts."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from trunkline.registry.fields import Section, StringList, Text
from trunkline.registry.personal_secrets import refuse_references

SESSION_SECONDS = 12 * 3600
"""The longest that a sign-in to the console lasts."""

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_OWN_PARAMETERS = (
    *("client_id", "code_challenge", "code_challenge_method", "redirect_uri"),
    *("resource", "response_type", "scope", "state"),
)
_CONSOLE_PARAMETERS = {*_OWN_PARAMETERS, "nonce", "response_mode"} - {"resource", "scope"}

Provider = Literal["entra", "google"]


class OAuthSettings(Section):
    """How Trunkline signs in to a server with OAuth."""

    per_person: bool = False
    """Each person signs in with their own account. Default: all share one sign-in."""
    client_id: Annotated[Text, AfterValidator(refuse_references)] | None = None
    """Needed if the authorization server does not support dynamic client registration."""
    client_secret: Annotated[Text, AfterValidator(refuse_references)] | None = None
    scopes: StringList = []
    """The OAuth scopes to request. Default: those that the server asks for."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The loopback port of the redirect address, if it must be a fixed one."""
    redirect_uri: str | None = None
    """The client's registered redirect address, such as `http://localhost:8123/callback`. With no
    port, any free port is used."""
    provider: Provider | None = None
    """Sign in as Microsoft Entra ID or Google needs it. Default: by the issuer's host name."""
    issuer: str | None = None
    """The authorization server to use. Default: the one that the server names."""
    resource: Annotated[str, Field(pattern=r"^[^\s#@\\]+$")] | Literal[False] | None = None
    """The `resource` to request a token for, or false to send none. Default: the server's URL."""
    assume_pkce: bool = False
    """Sign in although the issuer's metadata lists no PKCE method. S256 is always sent."""
    offline_access: bool = True
    """Ask for a refresh token."""
    authorization_params: dict[str, Text | None] = {}
    """More parameters for the authorization request, such as `audience`. Null removes one."""

    @field_validator("authorization_params")
    @classmethod
    def _check_params(cls, params: dict[str, str | None]) -> dict[str, str | None]:
        _refuse_parameters(params, _OWN_PARAMETERS)
        return params

    @field_validator("redirect_uri")
    @classmethod
    def _check_redirect_uri(cls, uri: str | None) -> str | None:
        if uri is not None and not is_loopback_redirect(uri):
            raise ValueError(
                "must be an http address on localhost, 127.0.0.1 or [::1], "
                "such as http://localhost:8123/callback"
            )
        return uri

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        written = urlsplit(self.redirect_uri or "").port
        if self.port and written and self.port != written:
            raise ValueError("`port` differs from the port in `redirect_uri`: remove `port`")
        return self


class IssuerSettings(Section):
    """The identity provider whose JWTs the gateway accepts."""

    url: str
    """An OpenID Connect or OAuth issuer."""
    audience: str | list[str] | None = None
    """What a token's `aud` must name, or a list of alternatives. Default: the gateway's `url`."""
    scopes: StringList = []
    """The OAuth scopes that clients are told to request. Default: those in principals' `claims`."""
    person_claim: Annotated[str, Field(min_length=1)] | None = None
    """The claim that names the person, such as `email`. Default: `sub`."""
    client_id: Annotated[Text, AfterValidator(refuse_references)] | None = None
    """The console's client at the issuer. With it, people sign in to the console there."""
    client_secret: Annotated[Text, AfterValidator(refuse_references)] | None = None
    authorization_params: dict[str, Text | None] = {}
    """More parameters for the console's authorization request. Null removes `resource`."""
    session_seconds: Annotated[int, Field(ge=60, le=SESSION_SECONDS)] = SESSION_SECONDS
    """How long a sign-in to the console lasts before the issuer is asked again."""

    @field_validator("authorization_params")
    @classmethod
    def _check_params(cls, params: dict[str, str | None]) -> dict[str, str | None]:
        _refuse_parameters(params, _CONSOLE_PARAMETERS)
        if "openid" not in (params.get("scope", "openid") or "").split():
            raise ValueError("`scope` must include openid")
        return params

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        if self.client_secret and self.client_id is None:
            raise ValueError("`client_secret` goes with `client_id`")
        return self

    @field_validator("scopes")
    @classmethod
    def _split_scopes(cls, written: list[str]) -> list[str]:
        scopes = " ".join(written).split()
        if not all(map(is_oauth_scope, scopes)):
            raise ValueError("an OAuth scope is printable ASCII, with no quote or backslash")
        return scopes


def _refuse_parameters(params: Collection[str], own: Collection[str]) -> None:
    if taken := [name for name in params if name in own]:
        raise ValueError(f"`{taken[0]}` cannot be set here, because Trunkline sets it")


def is_oauth_scope(text: str) -> bool:
    """Whether it is one scope, by the grammar of RFC 6749."""
    return re.fullmatch(r"[!#-\[\]-~]+", text) is not None


def is_loopback_redirect(uri: str) -> bool:
    """Whether `login` can listen at this redirect address."""
    try:
        parts = urlsplit(uri)
        _ = parts.port
    except ValueError:
        return False
    is_plain = not any(character in "@#{}" or character.isspace() for character in uri)
    return is_plain and parts.scheme == "http" and parts.hostname in _LOOPBACK_HOSTS
