"""The policy: all that one version of the registry decides about calls."""

from collections.abc import Callable
from dataclasses import replace
from typing import get_args

from trunkline.catalog.tool import Tool
from trunkline.guard.failures import DO_NOT_RETRY, denied
from trunkline.guard.hooks import Hooks
from trunkline.guard.masks import Masks
from trunkline.guard.permissions import (
    Actor,
    Principals,
    check_person_name,
)
from trunkline.guard.rules import Rules
from trunkline.registry.globs import Globs
from trunkline.registry.loader import Registry
from trunkline.registry.secrets import Secrets
from trunkline.registry.source_settings import Effect

ASSUMED = "assumed"
"""In `approve`: the tools whose effect neither the registry nor a trusted server states."""


class Policy:
    """A snapshot of the principals, hooks, rules, masks and limits. It is never changed.

    A reload builds a new one and swaps it in whole. Each call is checked under one snapshot, and
    checked again under the new one if that came while the call waited.
    """

    def __init__(
        self,
        registry: Registry,
        rules: Rules,
        earlier: "Policy | None" = None,
        only: Globs | None = None,
    ) -> None:
        """Raises `UsageError` for a mask that is not valid."""
        self.only: Globs | None = earlier.only if earlier else only
        """The tools that `serve --only` limits this process to, whatever the registry says."""
        self.registry, self.settings, self.rules = registry, registry.settings, rules
        self.principals = Principals(registry, self.only)
        self.secrets = Secrets(registry, earlier.secrets if earlier else None)
        self.masks = Masks(registry, self.secrets)
        self.hooks: Hooks = Hooks(registry)
        if earlier and earlier.hooks.version == self.hooks.version:
            self.hooks = earlier.hooks
        self._approve_globs = Globs(registry.settings.approve)
        self._approve_effects = set(registry.settings.approve)
        if "write" in self._approve_effects:  # a destructive call is a write too
            self._approve_effects.add("destructive")

    def actor(self, principal: str, person: str | None = None, client: str | None = None) -> Actor:
        """The person's default is the principal's own name.

        Raises `UsageError` for a principal who does not exist or is disabled.
        """
        if person is not None and person != principal:
            check_person_name(person)
        return Actor(self.principals.named(principal), person or principal, client)

    def why_not_decide(self, actor: Actor, person: str, principal: str) -> str | None:
        """Why the actor may not approve or settle a call that was made so. None if they may."""
        if person != actor.person:
            if actor.has("approve"):
                return None
            return f"{actor.person} needs the scope `approve` to decide on another's call."
        roles = (actor.principal, self.principals.all.get(principal, actor.principal))
        if all(role.settings.self_approve for role in roles):
            return None
        return f"{actor.person} may not decide on their own calls. Someone else must."

    def current_actor(self, actor: Actor) -> Actor:
        """The actor with this policy's permissions. A run or a workflow may outlast an edit."""
        principal = self.principals.find(actor.principal.name)
        if principal is None:
            raise denied(f"{actor.person} no longer has access. {DO_NOT_RETRY}")
        return actor if principal is actor.principal else replace(actor, principal=principal)

    @property
    def approves_by_name(self) -> bool:
        """Whether `approve` has a glob. Only that can make a resource need approval."""
        return bool(self._approve_effects - {*get_args(Effect), ASSUMED})

    def needs_approval(self, tool: Tool, *, by_agent: bool = False) -> bool:
        """An IDE or a program can ask before a tool of unknown effect. For the agent, we must."""
        if tool.settings.approve is not None:
            return tool.settings.approve
        if tool.is_external and tool.source_settings.approve is not None:
            return tool.source_settings.approve
        if tool.is_builtin:
            return False
        if self._approve_globs.match(*tool.all_names):
            return True
        if not tool.is_external:  # the steps of a workflow are approved one by one
            return False
        if tool.stated_effect is None and (by_agent or ASSUMED in self._approve_effects):
            return True
        return tool.effect in self._approve_effects


CurrentPolicy = Callable[[], Policy]
"""Returns the policy that is in force now. Services that outlive a reload are given this."""
