"""Who is calling a server, and what they may do there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from trunkline_common.errors import Code, Failure

PRINCIPAL_KEY = "trunkline/principal"
"""The key of a request's `_meta`, and of the capability that a server declares if it reads it."""
DELEGATE = "delegate"


@dataclass(frozen=True)
class Caller:
    """`scopes` are for one server and lack its prefix: `read`, `write`, `*`."""

    name: str
    scopes: frozenset[str] = frozenset()
    attributes: Mapping[str, Any] = field(default_factory=dict[str, Any])

    def may(self, scope: str) -> bool:
        if scope == DELEGATE:
            return DELEGATE in self.scopes
        return any(fnmatchcase(scope, granted) for granted in self.scopes)

    def require(self, scope: str) -> None:
        if not self.may(scope):
            raise Failure(
                Code.PERMISSION_DENIED,
                f"{self.name} lacks the '{scope}' scope on this server. "
                "Do not retry; tell the user.",
            )


LOCAL = Caller("local", frozenset({"*"}))
