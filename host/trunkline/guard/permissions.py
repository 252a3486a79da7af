"""Who may use what: principals with their scopes and deny lists, and the actor of a request."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
MAX_PERSON_CHARS = 320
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
        if server := tool.source.signs_in_to:
            has_scope = self.has_any_scope_on(server)
        else:
            has_scope = tool.is_builtin or self.has(tool.scope)
        return has_scope and not self.deny_list.match(*tool.all_names)

    def has_any_scope_on(self, source: ToolSource) -> bool:
        """Whether they may use some tool of it. Its tools need not be known."""
        own_scopes = [one.scope for one in source.settings.tools.values() if one.scope]
        return any(map(self.has, [f"{source.name}:read", f"{source.name}:write", *own_scopes]))

    def scopes_on(self, source: ToolSource) -> list[str]:
        """Without the source's name before them, as the source itself is told them."""
        scopes = [scope for scope in ("read", "write") if self.has(f"{source.name}:{scope}")]
        for scope in self.settings.scopes:
            owner, colon, rest = scope.partition(":")
            if scope == "*" or (colon and fnmatch.fnmatchcase(source.name, owner)):
                scopes.append(rest or "*")
        return ["*"] if "*" in scopes else list(dict.fromkeys(scopes))


class Identity(NamedTuple):
    """The names of a caller. Unlike an `Actor`, they stay the same across reloads."""

    principal: str
    person: str


@dataclass(frozen=True, slots=True)
class Actor:
    """Who makes a request. Get one from `Policy.actor` or `Runtime.actor`."""

    principal: Principal
    """Decides what they may do."""
    person: str
    """Owns their approvals, keys, sessions, runs, memories and credentials."""
    client: str | None = None
    """The program that they use, if it gave its name."""

    @property
    def identity(self) -> Identity:
        return Identity(self.principal.name, self.person)

    def has(self, scope: str) -> bool:
        return self.principal.has(scope)

    def may_use(self, tool: Tool) -> bool:
        if tool.only_for is not None and self.person not in tool.only_for:
            return False
        return self.principal.may_use(tool) and all(map(self.may_use, tool.required_tools or ()))

    def meta_for(self, source: ToolSource, approved_by: str | None = None) -> Json:
        """The `_meta` that tells a source who calls, if it is told. It sees only its own scopes."""
        if not source.is_told_the_caller:
            return {}
        name, attributes = self.principal.name, self.principal.settings.attributes
        caller = {
            "name": name,
            "attributes": attributes,
            "scopes": self.principal.scopes_on(source),
        }
        if self.person != name:
            caller["person"] = self.person
        if approved_by:
            caller["approved_by"] = approved_by
        return {PRINCIPAL_KEY: caller}

    def may_see_records_of(self, person: str) -> bool:
        return person == self.person or self.has("audit")

    def owner_filter(self, by: str | None = None) -> str | None:
        """The person to whom a list of calls or runs is limited. None if they may see all."""
        if self.has("audit"):
            return None
        if by not in (None, self.person, self.principal.name):
            raise denied(f"{self.person} needs the scope `audit` to see the records of others.")
        return self.person

    @property
    def is_reviewer(self) -> bool:
        """Whether they may see everyone's approvals, and all changed tools."""
        return self.has("approve") or self.has("audit")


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


def check_permission(actor: Actor, tool: Tool) -> None:
    for required in tool.required_tools or ():
        check_permission(actor, required)
    if actor.may_use(tool):
        return
    principal = actor.principal
    if principal.deny_list.match(*tool.all_names):
        why = "it is on their deny list"
    elif principal.has(tool.scope):
        why = "its server offers it only in another's session"
    else:
        why = f"it needs {tool.scope}"
    raise denied(f"{principal.name} may not use {tool.name}: {why}. {DO_NOT_RETRY}")


def is_person_name(text: object) -> bool:
    """A name with spaces around it, or an invisible character, could pass for another's."""
    if not isinstance(text, str) or not 0 < len(text) <= MAX_PERSON_CHARS:
        return False
    return text.isprintable() and text == text.strip()


def check_person_name(text: object) -> None:
    if not is_person_name(text):
        raise UsageError(
            f"A person's name is 1 to {MAX_PERSON_CHARS} printable characters, with no space at "
            "either end."
        )
