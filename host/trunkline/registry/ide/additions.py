"""The settings that a registry adds to an IDE's server, under one of its names or several."""

import glob
from fnmatch import fnmatchcase
from typing import Any

from trunkline.registry.fields import as_list
from trunkline.registry.ide.sameness import CONNECTION_KEYS
from trunkline_common.json_values import Json, as_array, as_object, is_object

_APPROVALS = (False, None, True)
_EFFECTS = ("read", "write", "destructive")


class ConflictingAdditions(Exception):
    """Two names of a server have different values for a key, and neither is the stricter."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


def with_additions(settings: Json, additions: Json) -> Json:
    theirs, ours = as_object(settings.get("oauth")), as_object(additions.get("oauth"))
    if "port" in ours or ours.get("client_id") not in (None, theirs.get("client_id")):
        # The IDE's redirect address is registered only for the IDE's OAuth client.
        settings = settings | {"oauth": {k: v for k, v in theirs.items() if k != "redirect_uri"}}
    if additions.get("oauth") is True and is_object(settings.get("oauth")):
        additions = additions | {"oauth": {}}  # `true` must not widen the IDE's scopes
    both = [key for key in ("env", "headers", "oauth") if is_object(additions.get(key))]
    merged = {key: as_object(settings.get(key)) | additions[key] for key in both}
    return settings | additions | merged


def combine_additions(first: Json, other: Json) -> Json:
    """Those of both names, with the first's connection and prefix. Both must be valid.

    Raises `ConflictingAdditions`.
    """
    shared = {key: value for key, value in other.items() if key not in (*CONNECTION_KEYS, "prefix")}
    return _combine(first, shared)


def _combine(first: Json, other: Json) -> Json:
    both = {key: _stricter(key, first.get(key), other.get(key)) for key in first | other}
    # `sandbox:` with no value asks for a sandbox.
    return {key: value for key, value in both.items() if value is not None or key == "sandbox"}


def _stricter(key: str, one: Any, other: Any) -> object:
    if key == "approve":  # without it the registry's `approve` list applies, which false overrides
        return max(one, other, key=_APPROVALS.index)
    if key == "tools":
        one, other = as_object(one), as_object(other)
        return {name: _combine(one.get(name, {}), other.get(name, {})) for name in one | other}
    if one is None or other is None or one == other:
        return other if one is None else one
    match key:
        case "enabled" | "trusted" | "repeatable":
            return False
        case "effect":
            return max(one, other, key=_EFFECTS.index)
        case "timeout" | "start_timeout" | "idle_seconds" | "concurrency" | "cache":
            return min(one, other)
        case "description" | "summary" | "keywords" | "always":
            return one
        case "only":
            return _in_both(as_array(as_list(one)), as_array(as_list(other)))
        case _:
            raise ConflictingAdditions(key)


def _in_both(one: list[str], other: list[str]) -> list[str]:
    for names, globs in ((one, other), (other, one)):
        if all(glob.escape(name) == name for name in names):
            return [name for name in names if any(fnmatchcase(name, each) for each in globs)]
    raise ConflictingAdditions("only")
