"""The principal that a JWT's claims name."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from trunkline.guard.refused_edits import is_no_wider
from trunkline.registry.loader import Registry
from trunkline_common.json_values import Json, as_object, is_array, is_object

_VARIABLE = re.compile(r"\$\{[^}]*\}")
_LIST_PUNCTUATION = re.compile(r'[,;\[\]"]')


class UndecidedError(Exception):
    """The token does not show whether it is of a principal that comes before the others."""


@dataclass(frozen=True)
class _Doubt:
    """Why a claim neither matches nor rules a principal out."""

    cause: str
    withheld: bool = False


class ClaimMatcher:
    """The `claims` of a registry's principals, in order."""

    def __init__(self, registry: Registry) -> None:
        self._principals = registry.settings.principals
        self._wanted = {
            name: claims for name in self._principals if (claims := _wanted(registry, name))
        }
        self._rules_tell_apart = any("principal" in r.require for r in registry.settings.rules)

    def principal(self, claims: Json) -> str | None:
        """The first whose every claim matches. Raises `UndecidedError` rather than pass one over.

        Only one that a claim leaves in doubt is passed over, for one who may do no more.
        """
        passed_over: dict[str, _Doubt] = {}
        for name, wanted in self._wanted.items():
            verdicts = [_match(claims, claim, globs) for claim, globs in wanted.items()]
            if False in verdicts:
                continue
            if doubts := [verdict for verdict in verdicts if isinstance(verdict, _Doubt)]:
                passed_over[name] = max(doubts, key=lambda doubt: doubt.withheld)
                continue
            self._check_passed_over(passed_over, name)
            return name
        self._check_passed_over(passed_over, None)
        return None

    def _check_passed_over(self, passed_over: dict[str, _Doubt], match: str | None) -> None:
        for name, doubt in passed_over.items():
            if (
                match is None
                or doubt.withheld
                or self._rules_tell_apart
                or not is_no_wider(self._principals[match], self._principals[name])
            ):
                said = f"The token is valid, but does not show whether it is of {name}"
                raise UndecidedError(f"{said}: {doubt.cause}.")


def _wanted(registry: Registry, name: str) -> dict[str, list[str]]:
    """A disabled principal keeps its place. A variable in its claims may stand for anything."""
    claims = registry.settings.principals[name].claims
    if ("principals", name) not in registry.disabled:
        return claims
    written = as_object(as_object(registry.document.data).get("principals")).get(name)
    return {
        claim: [_VARIABLE.sub("*", str(glob)) for glob in (globs if is_array(globs) else [globs])]
        for claim, globs in (claims or as_object(as_object(written).get("claims"))).items()
    }


def _match(claims: Json, name: str, globs: list[str]) -> bool | _Doubt:
    def fits(text: str) -> bool:
        return any(fnmatchcase(text, glob) for glob in globs)

    items = _items(claims, name)
    verified = claims.get(f"{name}_verified", True)
    if items and verified is not True and str(verified).lower() != "true":
        return _Doubt(f"its `{name}` is not verified")  # anyone can type in an address
    texts = [text for item in items if (text := _as_text(item)) is not None]
    if any(map(fits, texts)):
        return True
    if _is_withheld(claims, name):
        cause = (
            f"the issuer left out its `{name}` claim, as it does for someone in too many groups "
            "(group overage). Have the issuer send only this application's groups, or use roles"
        )
        return _Doubt(cause, withheld=True)
    if texts and "" in globs:
        return _Doubt(f"the registry's value for `{name}` is empty, as after an emptied variable")
    if len(texts) < len(items):
        return _Doubt(f"its `{name}` claim is neither text nor a list of texts")
    for text in texts:
        parts = [part.strip() for part in _LIST_PUNCTUATION.split(text)] + text.split()
        if not is_array(claims.get(name)) and any(map(fits, filter(None, parts))):
            return _Doubt(f"its `{name}` claim holds several values in one text")
        if "@" in text and any(fnmatchcase(text.lower(), glob.lower()) for glob in globs):
            return _Doubt(f"its `{name}` claim differs only in letter case")
    return False


def _items(claims: Json, name: str) -> list[object]:
    """A claim's values. A dotted name that is not a claim itself leads into objects."""
    value: object = claims
    for part in [name] if name in claims else name.split("."):
        if value is not None and not is_object(value):
            return [{}] if value else []  # what should have been an object cannot be compared
        value = as_object(value).get(part)
    if name in ("scope", "scp") and isinstance(value, str):
        return list(value.split())
    return [item for item in (value if is_array(value) else [value]) if item is not None]


def _as_text(item: object) -> str | None:
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    if isinstance(item, int | float):
        return json.dumps(item)
    return item if isinstance(item, str) else None


def _is_withheld(claims: Json, name: str) -> bool:
    """By OpenID Connect's distributed claims, or by Entra ID's other marks of an overage."""
    if as_object(claims.get("_claim_names")).keys() & {name, name.partition(".")[0]}:
        return True
    has_groups = str(claims.get("hasgroups")).lower() == "true"
    return f"{name}:src1" in claims or (name == "groups" and has_groups)
