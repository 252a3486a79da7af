"""JSON as it comes off the wire: narrowing it, writing it and fingerprinting it."""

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
    """The value if it is an object, else an empty one."""
    return value if is_object(value) else {}


def as_array(value: object) -> list[Any]:
    return value if is_array(value) else []


def compact_json(value: object) -> str:
    return _COMPACT.encode(value)


def digest(value: object) -> str:
    """The same for equal values, whatever the order of their keys."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()
