"""Who may use what: scopes and deny lists."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from trunkline.catalog.tool import Tool
from trunkline.registry.document import suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.schema import PrincipalSettings
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json

LOCAL = "local"
_BY_NAME_ONLY = ("approve", "audit", "delegate")
_LOCAL_DEFAULT = PrincipalSettings(scopes=["*", "approve", "audit"])


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")

    def match(self, *names: str) -> bool:
        return any(map(self._pattern.match, names))


@dataclass(frozen=True, eq=False)
class Principal:
    name: str
    settings: PrincipalSettings

    @cached_property
    def _scopes(self) -> Globs:
        return Globs(self.settings.scopes)

    @cached_property
    def denied(self) -> Globs:
        return Globs(self.settings.deny)

    def has(self, scope: str) -> bool:
        if scope in _BY_NAME_ONLY:
            return scope in self.settings.scopes
        return self._scopes.match(scope)

    def may_use(self, tool: Tool) -> bool:
        if tool.parts and not all(map(self.may_use, tool.parts)):
            return False
        if tool.only_for is not None and self.name not in tool.only_for:
            return False
        return (tool.builtin or self.has(tool.scope)) and not self.denied.match(*tool.spellings)

    def as_told_to(self, server: str) -> Json:
        """The caller as a server that is told of them sees them: only its own scopes."""
        scopes = [scope for scope in ("read", "write") if self.has(f"{server}:{scope}")]
        for scope in self.settings.scopes:
            owner, colon, rest = scope.partition(":")
            if scope == "*" or (colon and fnmatch.fnmatchcase(server, owner)):
                scopes.append(rest or "*")
        scopes = ["*"] if "*" in scopes else list(dict.fromkeys(scopes))
        return {"name": self.name, "attributes": self.settings.attributes, "scopes": scopes}


class Principals:
    def __init__(self, registry: Registry) -> None:
        listed = {LOCAL: _LOCAL_DEFAULT} | registry.settings.principals
        self.all = {name: Principal(name, settings) for name, settings in listed.items()}
        self._disabled = registry.disabled

    def find(self, name: str) -> Principal | None:
        """None for one that was removed or is disabled."""
        return None if ("principals", name) in self._disabled else self.all.get(name)

    def named(self, name: str) -> Principal:
        if name not in self.all:
            raise UsageError(f"There is no principal {name!r}. {suggestion(name, self.all)}")
        if reason := self._disabled.get(("principals", name)):
            raise UsageError(reason)
        return self.all[name]


def permit(principal: Principal, tool: Tool) -> None:
    for part in tool.parts or ():
        permit(principal, part)
    if not principal.may_use(tool):
        denied = principal.denied.match(*tool.spellings)
        why = "it is on their deny list" if denied else f"it needs {tool.scope}"
        if not denied and principal.has(tool.scope):
            why = "its server offers it only in another's session"
        raise Failure(
            Code.PERMISSION_DENIED,
            f"{principal.name} may not use {tool.name}: {why}. Do not try again; tell the user.",
        )
