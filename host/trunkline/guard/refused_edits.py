"""What is in force after a refused edit: what it takes away applies, and nothing is added."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from glob import escape
from typing import TypeVar

from trunkline.guard.masks import compile_mask_patterns
from trunkline.guard.permissions import LOCAL, Principal, Principals
from trunkline.guard.rules import Rules
from trunkline.registry.loader import Registry, find_source_files
from trunkline.registry.sandbox_settings import stricter_sandbox
from trunkline.registry.schema import AnySourceSettings, PrincipalSettings, RecordSettings, Settings
from trunkline.registry.source_settings import ServerSettings, ToolSettings
from trunkline_common.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class NarrowedRegistry(Registry):
    """The last valid registry, with only the restrictions of later, invalid edits applied."""

    accepted: Registry
    """The last one that was accepted whole."""


def narrow(in_force: Registry, edited: Registry) -> NarrowedRegistry:
    """Each limit is the stricter of the two. Values with no such order are the edit's."""
    old, new = in_force.settings, edited.settings
    disabled = in_force.disabled | edited.disabled
    principals = _principals(in_force, edited)
    for name in principals.keys() - old.principals.keys() - {LOCAL}:
        disabled["principals", name] = f"{name} was added by an edit that was refused."

    def is_valid(check: Callable[[Registry], object], **settings: object) -> bool:
        alone = Settings(servers={}).model_copy(update=settings)
        try:
            check(replace(edited, settings=alone))
        except UsageError:
            return False
        return True

    rules = [r for r in new.rules if r not in old.rules and is_valid(Rules, rules=[r])]
    masks = [
        m
        for m in new.record.mask
        if is_valid(compile_mask_patterns, record=RecordSettings(mask=[m]))
    ]
    record = {
        "mask": _union(old.record.mask, masks),
        "mask_results": old.record.mask_results or new.record.mask_results,
    }
    gateway = {
        "issuer": new.gateway.issuer,
        "origins": [origin for origin in old.gateway.origins if origin in new.gateway.origins],
    }
    keeps_shipped_skills = new.loads_shipped_skills or not old.loads_shipped_skills
    changes = {
        "principals": principals,
        "servers": {
            name: _server(server, new.servers[name])
            for name, server in old.servers.items()
            if name in new.servers
        },
        "hooks": _union(old.hooks, new.hooks),
        "rules": old.rules + rules,
        "approve": _union(old.approve, new.approve),
        "pins": max(old.pins, new.pins, key=("off", "warn", "enforce").index),
        "skills": [folder for folder in old.skills if folder in new.skills],
        "shipped_skills": old.shipped_skills if keeps_shipped_skills else False,
        "record": old.record.model_copy(update=record),
        "notify": [one for one in old.notify if any(one.url == kept.url for kept in new.notify)],
        "gateway": old.gateway.model_copy(update=gateway),
    }
    narrowed = replace(
        _as_narrowed(in_force),
        document=edited.document,
        settings=old.model_copy(update=changes),
        disabled=disabled,
        secrets=in_force.secrets | edited.secrets,
        defaults=in_force.defaults | edited.defaults,
        watched_files=tuple(_union([*in_force.watched_files], [*edited.watched_files])),
    )
    return replace(narrowed, source_files=find_source_files(narrowed))


def lock_out(in_force: Registry, reason: str) -> NarrowedRegistry:
    """The same registry with every principal disabled."""
    disabled = {("principals", name): reason for name in Principals(in_force).all}
    return replace(_as_narrowed(in_force), disabled=in_force.disabled | disabled)


def is_no_wider(one: PrincipalSettings, other: PrincipalSettings) -> bool:
    """Whether the first principal's own settings allow nothing that the other's do not."""
    both = _principal(one, other)
    return (
        set(both.scopes) >= set(one.scopes)
        and both.deny == one.deny
        and both.allow == one.allow
        and other.attributes == one.attributes
        and both.self_approve == one.self_approve
        and both.calls_per_minute == one.calls_per_minute
    )


def _as_narrowed(registry: Registry) -> NarrowedRegistry:
    if isinstance(registry, NarrowedRegistry):
        return registry
    values = {field.name: getattr(registry, field.name) for field in fields(Registry)}
    return NarrowedRegistry(**values, accepted=registry)


def _principals(in_force: Registry, edited: Registry) -> dict[str, PrincipalSettings]:
    """In the edit's order, with the edit's claims, because those decide whom a JWT names."""
    old, new = Principals(in_force).all, Principals(edited).all
    names = list(edited.settings.principals)
    if LOCAL in in_force.settings.principals and LOCAL not in names:
        names.append(LOCAL)
    return {
        name: _principal(
            old[name].settings if name in old else PrincipalSettings(), new[name].settings
        )
        for name in names
    }


def _principal(old: PrincipalSettings, new: PrincipalSettings) -> PrincipalSettings:
    had, has = Principal("", old).has, Principal("", new).has
    rates = [rate for rate in (old.calls_per_minute, new.calls_per_minute) if rate]
    changes = {
        "token": old.token if old.token == new.token else "",
        "scopes": _common(old.scopes, had, new.scopes, has),
        "allow": _common_globs(old.allow, new.allow),
        "deny": _union(old.deny, new.deny),
        "attributes": old.attributes | new.attributes,  # one that is gone would limit nothing
        "self_approve": old.self_approve and new.self_approve,
        "calls_per_minute": min(rates, default=None),
    }
    return new.model_copy(update=changes)


def _server(old: AnySourceSettings, new: AnySourceSettings) -> AnySourceSettings:
    default = ToolSettings()
    changes: dict[str, object] = {
        "enabled": old.enabled and new.enabled,
        "prefix": old.prefix,  # deny lists and rules that stay in force use it
        "only": _common_globs(old.only, new.only),
        "approve": _stricter(old.approve, new.approve),
        "trusted": new.trusted if old.is_trusted or not new.is_trusted else False,
        "tools": {
            name: _tool(old.tools.get(name, default), new.tools.get(name, default))
            for name in old.tools | new.tools
        },
    }
    if isinstance(old, ServerSettings) and isinstance(new, ServerSettings):
        changes |= {
            "roots": old.roots if new.roots == "client" else new.roots,
            "sandbox": stricter_sandbox(old.sandbox, new.sandbox),
            "per_principal": old.per_principal or new.per_principal,
            "forward_principal": _stricter(old.forward_principal, new.forward_principal),
        }
    elif type(old) is not type(new):  # the new kind may lack the old one's sandbox
        changes["enabled"] = False
    return new.model_copy(update=changes)


def _tool(old: ToolSettings, new: ToolSettings) -> ToolSettings:
    changes = {
        "enabled": old.enabled and new.enabled,
        "effect": max(old.effect, new.effect, key=("read", None, "write", "destructive").index),
        "scope": new.scope or old.scope,
        "approve": _stricter(old.approve, new.approve),
        "fixed": old.fixed | new.fixed,
    }
    return old.model_copy(update=changes)


def _stricter(old: bool | None, new: bool | None) -> bool | None:
    return max(old, new, key=(False, None, True).index)


def _common(
    old: list[str], in_old: Callable[[str], bool], new: list[str], in_new: Callable[[str], bool]
) -> list[str]:
    """The globs of each list that the other list covers."""
    kept = [glob for glob in old if glob in new or in_new(glob)]
    return _union(kept, list(filter(in_old, new)))


def _common_globs(old: list[str] | None, new: list[str] | None) -> list[str] | None:
    """None stands for all names."""
    if old is None or new is None:
        return old if new is None else new
    return _common(old, _matcher(old), new, _matcher(new))


def _matcher(globs: list[str]) -> Callable[[str], bool]:
    def covers(other: str) -> bool:
        # As text `a*` matches `a?`, although it stands for more names.
        wider = globs if escape(other) == other else [g for g in globs if not {"?", "["} & set(g)]
        return any(fnmatchcase(other, glob) for glob in wider)

    return covers


def _union(first: list[T], second: list[T]) -> list[T]:
    return first + [item for item in second if item not in first]
