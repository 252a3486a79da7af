"""The settings that a registry adds to an IDE's server, under one of its names or several."""

import glob
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from trunkline.registry.document import KeyPath
from trunkline.registry.ide.sameness import CONNECTION_KEYS
from trunkline.registry.sandbox_settings import stricter_sandbox
from trunkline.registry.source_settings import Effect, ServerSettings, ToolSettings
from trunkline_common.json_values import Json, as_object, is_object

_KEYS_OF_ONE_NAME = (*CONNECTION_KEYS, "prefix")
_TIME_LIMITS = ("timeout", "start_timeout", "idle_seconds")
_APPROVALS = (False, None, True)
_EFFECTS: tuple[Effect | None, ...] = ("read", None, "write", "destructive")
# Under one name, these hold for the server. Two values of one are a conflict.
_KEYS_SET_ONCE = ("scope", "name", "idempotency_key", "status_tool", "protocol")
# A value of these can allow more than no value does.
_LOOSENING_KEYS = (
    *("approve", "trusted", "sandbox", "roots", "per_principal", "forward_principal"),
    *("concurrency", "max_connections", "breaker", "effect", "repeatable", "cache"),
)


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


def combine_additions(settings: Json, first: Json, other: Json) -> Json:
    """The additions of two names as one, with the first's connection and prefix.

    The stricter value wins, and a key that a name lacks counts as its default. Each must be
    valid with the IDE's `settings`. Raises `ConflictingAdditions`.
    """
    one, another = _validate(settings, first), _validate(settings, other)
    combined = {key: value for key, value in first.items() if key in _KEYS_OF_ONE_NAME}
    for key in first | other:
        if key in _TIME_LIMITS:
            combined[key] = _shortest(_stated(one, key), _stated(another, key))
        elif key not in _KEYS_OF_ONE_NAME:
            combined[key] = _stricter_for_server(key, one, another)
    try:
        _validate(settings, combined)
    except ValidationError:  # as when each gives another tool the same new name
        raise ConflictingAdditions("tools") from None
    return combined


def find_overruled(settings: Json, written: Json, combined: Json) -> Iterator[KeyPath]:
    """The keys of one name's additions that gave way to a stricter value in `combined`."""
    asked, given = _validate(settings, written), _validate(settings, combined)
    for key in _LOOSENING_KEYS:
        attribute = "is_trusted" if key == "trusted" else key
        if key in written and getattr(asked, attribute) != getattr(given, attribute):
            yield (key,)
        for name, tool in asked.tools.items():
            if _stated(tool, key) not in (None, getattr(given.tools[name], key, None)):
                yield "tools", name, key


def is_switched_off(settings: Json, additions: Json) -> bool:
    return not _validate(settings, additions).enabled


def _validate(settings: Json, additions: Json) -> ServerSettings:
    """Without the IDE's time limits, so that only those of the additions count as stated."""
    rest = {key: value for key, value in additions.items() if key not in _KEYS_OF_ONE_NAME}
    connection = {key: value for key, value in settings.items() if key in CONNECTION_KEYS}
    return ServerSettings.model_validate(connection | rest)


def _stated(settings: ServerSettings | ToolSettings, key: str) -> Any:
    return getattr(settings, key) if key in settings.model_fields_set else None


def _stricter_for_server(key: str, one: ServerSettings, other: ServerSettings) -> object:
    match key:
        case "tools":
            return {name: _combine_tool(name, one, other) for name in one.tools | other.tools}
        case "trusted":
            return one.is_trusted and other.is_trusted
        case "max_connections":
            return min(one.connection_limit, other.connection_limit)
        case "sandbox":
            sandbox = stricter_sandbox(one.sandbox, other.sandbox)
            return sandbox.model_dump() if sandbox else False
        case "breaker":
            return {
                "failures": min(one.breaker.failures, other.breaker.failures),
                "seconds": max(one.breaker.seconds, other.breaker.seconds),
            }
        case _:
            return _stricter(key, getattr(one, key), getattr(other, key))


def _combine_tool(name: str, server: ServerSettings, other_server: ServerSettings) -> Json:
    one, other = (each.tools.get(name, ToolSettings()) for each in (server, other_server))
    keys = sorted((one.model_fields_set | other.model_fields_set) - {"timeout"})
    combined = {key: _stricter(key, getattr(one, key), getattr(other, key)) for key in keys}
    if one.timeout or other.timeout:
        combined["timeout"] = _shortest(
            one.timeout or _stated(server, "timeout"),
            other.timeout or _stated(other_server, "timeout"),
        )
    return combined


def _stricter(key: str, one: Any, other: Any) -> object:
    """A key that is not named here is a conflict, so that a new one cannot loosen anything."""
    if one == other:
        return one
    match key:
        case "enabled" | "repeatable":
            return False
        case "per_principal" | "always":
            return True
        case "approve":  # without it the registry's `approve` list applies, which false overrides
            return max(one, other, key=_APPROVALS.index)
        case "forward_principal" if None in (one, other):
            return one or other or None
        case "effect":
            return _stricter_effect(one, other)
        case "concurrency":
            return min(one, other)
        case "cache":
            return None if None in (one, other) else min(one, other)
        case "roots" if (one, other) in ((None, "client"), ("client", None)):
            return None
        case "only":
            return _in_both(one, other)
        case "fixed" if one | other == other | one:
            return one | other
        case "description" | "summary" | "keywords":
            return one or other
        case _ if key in _KEYS_SET_ONCE and None in (one, other):
            return other if one is None else one
        case _:
            raise ConflictingAdditions(key)


def _stricter_effect(one: Effect | None, other: Effect | None) -> Effect | None:
    """With no value the server's annotations decide, and they may say read or destructive."""
    if {one, other} == {"write", None}:
        return "destructive"
    return one if _EFFECTS.index(one) > _EFFECTS.index(other) else other


def _shortest(*limits: float | None) -> float | None:
    return min(filter(None, limits), default=None)


def _in_both(one: list[str] | None, other: list[str] | None) -> list[str] | None:
    if one is None or other is None:
        return other if one is None else one
    for names, globs in ((one, other), (other, one)):
        if all(glob.escape(name) == name for name in names):
            return [name for name in names if any(fnmatchcase(name, each) for each in globs)]
    raise ConflictingAdditions("only")
