"""Who may use what: principals with their scopes and lists of tools, and the actor of a request."""

import fnmatch
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trunkline.catalog.tool import Tool
from trunkline.guard.failures import DO_NOT_RETRY, denied
from trunkline.registry.document import format_suggestion
from trunkline.registry.globs import Globs
from trunkline.registry.loader import Registry
from trunkline.registry.schema import PrincipalSettings
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Failure, UsageError
from trunkline_common.json_values import Json
from trunkline_common.server_kit.caller import PRINCIPAL_KEY

LOCAL = "local"
MAX_PERSON_CHARS = 320
_NEVER_BY_GLOB = ("approve", "audit", "delegate")
_DENIED = "it is on their deny list"
_LOCAL_DEFAULT = PrincipalSettings(scopes=["*", "approve", "audit"])


class AllowList(NamedTuple):
    """Globs of which a tool must match one."""

    globs: Globs
    refusal: str
    """Why any other tool is refused."""


@dataclass(frozen=True, eq=False)
class Principal:
    """A role in the registry, with its permissions. A reload makes new ones."""

    name: str
    settings: PrincipalSettings
    only: Globs | None = None
    """See `Policy.only`."""

    @cached_property
    def _scopes(self) -> Globs:
        return Globs(self.settings.scopes)

    @cached_property
    def deny_list(self) -> Globs:
        return Globs(self.settings.deny)

    @cached_property
    def allow_lists(self) -> list[AllowList]:
        """A tool must be on each. Built-in tools need not: they reach only those that are."""
        lists: list[AllowList] = []
        if self.only is not None:
            lists.append(AllowList(self.only, "this gateway was started with --only, without it"))
        if self.settings.allow is not None:
            lists.append(AllowList(Globs(self.settings.allow), "it is not on their allow list"))
        return lists

    def has(self, scope: str) -> bool:
        if scope in _NEVER_BY_GLOB:
            return scope in self.settings.scopes
        return self._scopes.match(scope)

    def may_read_from(self, source: ToolSource) -> bool:
        return self._has_on(source, "read") and not self.why_not_reach(source)

    def may_use(self, tool: Tool) -> bool:
        if tool.required_tools and not all(map(self.may_use, tool.required_tools)):
            return False
        return self.has_scope_for(tool) and not self.why_excluded(tool)

    def has_scope_for(self, tool: Tool) -> bool:
        if server := tool.source.signs_in_to:
            return self.has_any_scope_on(server)
        if tool.is_builtin or self.has(tool.scope):
            return True
        if tool.settings.scope:
            return False
        return self._has_on(tool.source, "write" if tool.is_write else "read")

    def why_excluded(self, tool: Tool) -> str | None:
        """Why one of their lists keeps them from the tool, whatever their scopes."""
        if self.deny_list.match(*tool.all_names):
            return _DENIED
        if not self.allow_lists or tool.is_builtin:
            return None
        if server := tool.source.signs_in_to:
            return self.why_not_reach(server)
        return self._why_not_allowed(tool.served_names)

    def why_name_excluded(self, *names: str) -> str | None:
        """The same for a skill, or for a tool of which only the name is known."""
        return _DENIED if self.deny_list.match(*names) else self._why_not_allowed(names)

    def why_not_reach(self, source: ToolSource) -> str | None:
        """Why no tool of the source can be on their allow lists."""
        for globs, refusal in self.allow_lists:
            if not globs.could_match_under(source.served_prefixes):
                return refusal
        return None

    def allows_all_of(self, source: ToolSource) -> bool:
        return all(one.globs.match_all_under(source.served_prefixes) for one in self.allow_lists)

    def has_any_scope_on(self, source: ToolSource) -> bool:
        """Whether they may use some tool of it. Its tools need not be known."""
        own_scopes = [one.scope for one in source.settings.tools.values() if one.scope]
        has_usual_scope = self._has_on(source, "read") or self._has_on(source, "write")
        has_scope = has_usual_scope or any(map(self.has, own_scopes))
        return has_scope and not self.why_not_reach(source)

    def scopes_on(self, source: ToolSource) -> list[str]:
        """Without the source's name before them, as the source itself is told them."""
        scopes = [scope for scope in ("read", "write") if self._has_on(source, scope)]
        for scope in self.settings.scopes:
            owner, colon, rest = scope.partition(":")
            is_owner = any(fnmatch.fnmatchcase(name, owner) for name in source.served_names)
            if scope == "*" or (colon and is_owner):
                scopes.append(rest or "*")
        return ["*"] if "*" in scopes else list(dict.fromkeys(scopes))

    def _has_on(self, source: ToolSource, scope: str) -> bool:
        return any(self.has(f"{name}:{scope}") for name in source.served_names)

    def _why_not_allowed(self, names: tuple[str, ...]) -> str | None:
        return next((one.refusal for one in self.allow_lists if not one.globs.match(*names)), None)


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

    def __init__(self, registry: Registry, only: Globs | None = None) -> None:
        listed = {LOCAL: _LOCAL_DEFAULT} | registry.settings.principals
        self.all = {name: Principal(name, settings, only) for name, settings in listed.items()}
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
    if why := principal.why_excluded(tool):
        raise may_not_use(principal, tool.name, why)
    if principal.has_scope_for(tool):
        raise may_not_use(principal, tool.name, "its server offers it only in another's session")
    raise may_not_use(principal, tool.name, f"it needs {tool.scope}")


def check_name(actor: Actor, name: str) -> None:
    """For the stored result of a tool that this process does not have."""
    if why := actor.principal.why_name_excluded(name):
        raise may_not_use(actor.principal, name, why)


def may_not_use(principal: Principal, name: str, why: str) -> Failure:
    return denied(f"{principal.name} may not use {name[:200]}: {why}. {DO_NOT_RETRY}")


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
