"""Helpers for untyped JSON: type guards, compact encoding and a digest."""

import hashlib
import json
from typing import Any, TypeGuard

Json = dict[str, Any]

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_CANONICAL = json.JSONEncoder(separators=(",", ":"), sort_keys=True)


def is_object(value: object) -> TypeGuard[Json]:
    return isinstance(value, dict)


def is_array(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list)


def as_object(value: object) -> Json:
    """Return the value if it is an object, or else an empty object."""
    return value if is_object(value) else {}


def as_array(value: object) -> list[Any]:
    return value if is_array(value) else []


def compact_json(value: object) -> str:
    return _COMPACT.encode(value)


def digest(value: object) -> str:
    """Return a SHA-256 digest that does not depend on the order of an object's keys."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()
