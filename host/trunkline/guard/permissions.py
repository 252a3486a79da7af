"""Who may use what: principals with their scopes and deny lists, and the actor of a request."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from trunkline.catalog.tool import Tool
from trunkline.guard.failures import DO_NOT_RETRY, denied
from trunkline.registry.document import format_suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.schema import PrincipalSettings
from trunkline.sources.source import ToolSource
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json
from trunkline_common.server_kit.caller import PRINCIPAL_KEY

LOCAL = "local"
_NEVER_BY_GLOB = ("approve", "audit", "delegate")
_LOCAL_DEFAULT = PrincipalSettings(scopes=["*", "approve", "audit"])


class Globs:
    """A list of glob patterns, compiled as one."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")

    def match(self, *names: str) -> bool:
        return any(map(self._pattern.match, names))


@dataclass(frozen=True, eq=False)
class Principal:
    """A role in the registry, with its permissions. A reload makes new ones."""

    name: str
    settings: PrincipalSettings

    @cached_property
    def _scopes(self) -> Globs:
        return Globs(self.settings.scopes)

    @cached_property
    def deny_list(self) -> Globs:
        return Globs(self.settings.deny)

    def has(self, scope: str) -> bool:
        if scope in _NEVER_BY_GLOB:
            return scope in self.settings.scopes
        return self._scopes.match(scope)

    def may_read_from(self, source: ToolSource) -> bool:
        return self.has(f"{source.name}:read")

    def may_use(self, tool: Tool) -> bool:
        if tool.required_tools and not all(map(self.may_use, tool.required_tools)):
            return False
        if tool.only_for is not None and self.name not in tool.only_for:
            return False
        has_scope = tool.is_builtin or self.has(tool.scope)
        return has_scope and not self.deny_list.match(*tool.all_names)

    def meta_for(self, source: ToolSource) -> Json:
        """The `_meta` that tells a source who calls, if it is told. It sees only its own scopes."""
        if not source.is_told_the_caller:
            return {}
        scopes = [scope for scope in ("read", "write") if self.has(f"{source.name}:{scope}")]
        for scope in self.settings.scopes:
            owner, colon, rest = scope.partition(":")
            if scope == "*" or (colon and fnmatch.fnmatchcase(source.name, owner)):
                scopes.append(rest or "*")
        scopes = ["*"] if "*" in scopes else list(dict.fromkeys(scopes))
        caller = {"name": self.name, "attributes": self.settings.attributes, "scopes": scopes}
        return {PRINCIPAL_KEY: caller}


@dataclass(frozen=True, slots=True)
class Actor:
    """Who makes a request. Get one from `Policy.actor` or `Runtime.actor`."""

    principal: Principal
    """Decides what they may do."""
    person: str
    """Owns their approvals, keys, runs and memories. Today it is the principal's name."""
    client: str | None = None
    """The program that they use, if it gave its name."""

    def has(self, scope: str) -> bool:
        return self.principal.has(scope)

    def may_use(self, tool: Tool) -> bool:
        return self.principal.may_use(tool)

    def may_see_records_of(self, person: str) -> bool:
        return person == self.person or self.has("audit")

    def owner_filter(self, wanted: str | None = None) -> str | None:
        """Whose calls or runs to list for them, when they ask for `wanted`'s. None is everyone."""
        if self.has("audit"):
            return wanted
        if wanted not in (None, self.person):
            raise denied(f"{self.person} needs the scope `audit` to see the records of others.")
        return self.person

    @property
    def is_reviewer(self) -> bool:
        """Whether they may see everyone's approvals, and all changed tools."""
        return self.has("approve") or self.has("audit")

    def why_not_decide(self, owner: str) -> str | None:
        """Why they may not approve or settle a call of the owner's. None if they may."""
        if owner == self.person and not self.principal.settings.self_approve:
            return f"{self.person} may not decide on their own calls. Someone else must."
        if owner != self.person and not self.has("approve"):
            return f"{self.person} needs the scope `approve` to decide on another's call."
        return None


class Principals:
    """The principals of one version of the registry."""

    def __init__(self, registry: Registry) -> None:
        listed = {LOCAL: _LOCAL_DEFAULT} | registry.settings.principals
        self.all = {name: Principal(name, settings) for name, settings in listed.items()}
        self._disabled = registry.disabled

    def find(self, name: str) -> Principal | None:
        """None for one that was removed or is disabled."""
        return None if ("principals", name) in self._disabled else self.all.get(name)

    def named(self, name: str) -> Principal:
        if name not in self.all:
            raise UsageError(f"There is no principal {name!r}. {format_suggestion(name, self.all)}")
        if reason := self._disabled.get(("principals", name)):
            raise UsageError(reason)
        return self.all[name]


def check_permission(principal: Principal, tool: Tool) -> None:
    for required in tool.required_tools or ():
        check_permission(principal, required)
    if principal.may_use(tool):
        return
    if principal.deny_list.match(*tool.all_names):
        why = "it is on their deny list"
    elif principal.has(tool.scope):
        why = "its server offers it only in another's session"
    else:
        why = f"it needs {tool.scope}"
    raise denied(f"{principal.name} may not use {tool.name}: {why}. {DO_NOT_RETRY}")


def check_may_decide(actor: Actor, owner: str) -> None:
    if reason := actor.why_not_decide(owner):
        raise denied(reason)
