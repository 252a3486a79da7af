"""Matching a JWT's claims to a principal and a person."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from trunkline.guard.permissions import LOCAL, is_person_name
from trunkline.guard.refused_edits import is_no_wider
from trunkline.registry.loader import Registry
from trunkline.registry.sign_in_settings import is_oauth_scope
from trunkline_common.json_values import Json, as_object, is_array, is_object

_VARIABLE = re.compile(r"\$\{[^}]*\}")
_LIST_PUNCTUATION = re.compile(r'[,;\[\]"]')
_SUBJECT = "sub"
_SCOPE_CLAIMS = ("scope", "scp")


class UndecidedError(Exception):
    """A token's claims do not show which principal or person it belongs to."""


@dataclass(frozen=True)
class _Uncertainty:
    """The reason why a claim neither matches a principal nor rules them out."""

    cause: str
    is_withheld: bool = False


class ClaimMatcher:
    """Matches a JWT against the `claims` of a registry's principals, in their order."""

    def __init__(self, registry: Registry) -> None:
        self._principals = registry.settings.principals
        self._required = {
            name: claims
            for name in self._principals
            if (claims := _required_claims(registry, name))
        }
        self._enabled = [
            claims
            for name, claims in self._required.items()
            if ("principals", name) not in registry.disabled
        ]
        self._issuer = registry.settings.gateway.issuer
        self._rules_use_principal = any("principal" in r.require for r in registry.settings.rules)

    def principal(self, claims: Json) -> str | None:
        """The first principal whose claims all match.

        A principal whose match is uncertain is skipped only for one with no more permissions.
        Otherwise this raises `UndecidedError`.
        """
        skipped: dict[str, _Uncertainty] = {}
        for name, required in self._required.items():
            outcomes = [_match(claims, claim, globs) for claim, globs in required.items()]
            if False in outcomes:
                continue
            if uncertainties := [
                outcome for outcome in outcomes if isinstance(outcome, _Uncertainty)
            ]:
                skipped[name] = max(uncertainties, key=lambda uncertainty: uncertainty.is_withheld)
                continue
            self._check_skipped(skipped, name)
            return name
        self._check_skipped(skipped, None)
        return None

    def person(self, claims: Json, principal: str) -> str:
        """Who acts in the principal. Raises `UndecidedError` if the claim names nobody."""
        claim = self._issuer.person_claim if self._issuer else None
        values = _claim_values(claims, claim or _SUBJECT)
        if not values and claim is None:
            return principal
        claim, name = claim or _SUBJECT, _as_text(values[0]) if len(values) == 1 else None
        if name is None or not is_person_name(name):
            raise UndecidedError(f"The token is valid, but its `{claim}` claim names no person.")
        if not _is_verified(claims, claim):
            raise UndecidedError(f"The token is valid, but its `{claim}` is not verified.")
        if name.startswith(f"{claim}:") or self._is_name_of_another(name, claim, principal):
            return f"{claim}:{name}"
        return name

    def named_scopes(self) -> list[str]:
        """The OAuth scopes that the principals' claims name in full."""
        return _named_scopes(self._enabled)

    def named_claims(self) -> set[str]:
        """The claims that decide the principal and the person."""
        person = self._issuer.person_claim if self._issuer else None
        return {person or _SUBJECT}.union(*self._required.values())

    def lacking_scopes(self, claims: Json) -> list[str]:
        """The OAuth scopes of the principals whose other claims the token matches."""
        lacking: list[dict[str, list[str]]] = []
        for required in self._enabled:
            unmatched = {
                claim: globs
                for claim, globs in required.items()
                if _match(claims, claim, globs) is not True
            }
            if unmatched.keys() <= set(_SCOPE_CLAIMS):
                lacking.append(unmatched)
        return _named_scopes(lacking)

    def _is_name_of_another(self, name: str, claim: str, principal: str) -> bool:
        """Whoever uses a principal's token, or `--as` alone, is the person of that name."""
        if name == LOCAL:
            return True
        if (named := self._principals.get(name)) is None:
            return False
        return named.token is not None or (name != principal and named.claims.get(claim) != [name])

    def _check_skipped(self, skipped: dict[str, _Uncertainty], match: str | None) -> None:
        for name, uncertainty in skipped.items():
            if (
                match is None
                or uncertainty.is_withheld
                or self._rules_use_principal
                or not is_no_wider(self._principals[match], self._principals[name])
            ):
                message = f"The token is valid, but does not show whether it belongs to {name}"
                raise UndecidedError(f"{message}: {uncertainty.cause}.")


def _named_scopes(requirements: list[dict[str, list[str]]]) -> list[str]:
    globs = [
        glob
        for required in requirements
        for claim in _SCOPE_CLAIMS
        for glob in required.get(claim, [])
    ]
    return [
        glob
        for glob in dict.fromkeys(globs)
        if is_oauth_scope(glob) and not any(sign in glob for sign in "*?[")
    ]


def _required_claims(registry: Registry, name: str) -> dict[str, list[str]]:
    """A disabled principal keeps its place. A variable in its claims may stand for anything."""
    claims = registry.settings.principals[name].claims
    if ("principals", name) not in registry.disabled:
        return claims
    written = as_object(as_object(registry.document.data).get("principals")).get(name)
    return {
        claim: [_VARIABLE.sub("*", str(glob)) for glob in _as_list(globs)]
        for claim, globs in (claims or as_object(as_object(written).get("claims"))).items()
    }


def _match(claims: Json, name: str, globs: list[str]) -> bool | _Uncertainty:
    def matches(text: str) -> bool:
        return any(fnmatchcase(text, glob) for glob in globs)

    items = _claim_values(claims, name)
    if items and not _is_verified(claims, name):
        return _Uncertainty(f"its `{name}` is not verified")
    texts = [text for item in items if (text := _as_text(item)) is not None]
    if any(map(matches, texts)):
        return True
    if _is_withheld(claims, name):
        cause = (
            f"the issuer left out its `{name}` claim, as it does for someone in too many groups "
            "(group overage). Have the issuer send only this application's groups, or use roles"
        )
        return _Uncertainty(cause, is_withheld=True)
    if texts and "" in globs:
        return _Uncertainty(
            f"the registry's value for `{name}` is empty, as after an emptied variable"
        )
    if len(texts) < len(items):
        return _Uncertainty(f"its `{name}` claim is neither text nor a list of texts")
    for text in texts:
        parts = [part.strip() for part in _LIST_PUNCTUATION.split(text)] + text.split()
        if not is_array(claims.get(name)) and any(map(matches, filter(None, parts))):
            return _Uncertainty(f"its `{name}` claim holds several values in one text")
        if "@" in text and any(fnmatchcase(text.lower(), glob.lower()) for glob in globs):
            return _Uncertainty(f"its `{name}` claim differs only in letter case")
    return False


def _is_verified(claims: Json, name: str) -> bool:
    """At some issuers, anyone can type in an address."""
    return str(claims.get(f"{name}_verified", True)).lower() == "true"


def _claim_values(claims: Json, name: str) -> list[object]:
    """A claim's values. A dotted name that is not a claim itself leads into objects."""
    value: object = claims
    path = [name] if name in claims else name.split(".")
    for part in path:
        if value is not None and not is_object(value):
            return [{}] if value else []  # what should have been an object cannot be compared
        value = as_object(value).get(part)
    if name in _SCOPE_CLAIMS and isinstance(value, str):
        return list(value.split())
    return [item for item in _as_list(value) if item is not None]


def _as_list(value: object) -> list[object]:
    return value if is_array(value) else [value]


def _as_text(item: object) -> str | None:
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    if isinstance(item, int | float):
        return json.dumps(item)
    return item if isinstance(item, str) else None


def _is_withheld(claims: Json, name: str) -> bool:
    """Whether the issuer left the claim out: a distributed claim, or Entra ID's group overage."""
    if as_object(claims.get("_claim_names")).keys() & {name, name.partition(".")[0]}:
        return True
    has_groups = str(claims.get("hasgroups")).lower() == "true"
    return f"{name}:src1" in claims or (name == "groups" and has_groups)
