"""Who is calling a server, and what they may do there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from trunkline_common.errors import Code, Failure

PRINCIPAL_KEY = "trunkline/principal"
"""The key in a request's `_meta`. A server that reads it declares a capability of that name."""
DELEGATE = "delegate"
"""The scope that lets an HTTP caller act for another principal. No glob grants it."""


@dataclass(frozen=True)
class Caller:
    """The identity of a request: a role, which has the rights, and the person who acts in it."""

    name: str
    """The role."""
    scopes: frozenset[str] = frozenset()
    """With no server prefix: `read`, `write` or `*`."""
    attributes: Mapping[str, Any] = field(default_factory=dict[str, Any])
    person: str = ""
    """Who asked. By default, the role's name."""
    approved_by: str | None = None
    """The person who approved this call in the host, if anyone did."""

    def __post_init__(self) -> None:
        if not self.person:
            object.__setattr__(self, "person", self.name)

    @property
    def decided_by(self) -> str:
        """The person who approved this call, or else the one who asked."""
        return self.approved_by or self.person

    def has_scope(self, scope: str) -> bool:
        if scope == DELEGATE:
            return DELEGATE in self.scopes
        return any(fnmatchcase(scope, granted) for granted in self.scopes)

    def require(self, scope: str) -> None:
        if not self.has_scope(scope):
            raise Failure(
                Code.PERMISSION_DENIED,
                f"{self.name} lacks the '{scope}' scope on this server. "
                "Do not retry; tell the user.",
            )


LOCAL = Caller("local", frozenset({"*"}))
