"""A schema that is made of parts, by `allOf` or `$ref`, as one schema."""

from collections.abc import Callable

from trunkline.catalog.references import follow
from trunkline_common.json_values import Json, as_array, as_object, is_object

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_MAX_REFERENCE_CHARS = 1000


def types_of(schema: Json) -> list[str]:
    stated = as_array(schema.get("type"))[:20] or [schema.get("type")]
    return list(dict.fromkeys(kind for kind in stated if kind in _TYPES))


def options_of(schema: Json) -> list[object]:
    return as_array(schema.get("anyOf")) or as_array(schema.get("oneOf"))


def required_of(schema: Json) -> list[str]:
    return [key for key in as_array(schema.get("required")) if isinstance(key, str)]


def target_of(root: Json, reference: object) -> Json:
    if isinstance(reference, str) and len(reference) <= _MAX_REFERENCE_CHARS:
        return follow(root, reference)
    return {}


def merge_parts(schema: Json, root: Json, count_steps: Callable[[int], None]) -> Json:
    """It may allow more than the parts do together. `count_steps` raises to stop the work."""
    if "allOf" not in schema and "$ref" not in schema:
        return schema
    merged: Json = {}
    waiting, seen = [schema], set[int]()
    for part in waiting:
        if id(part) in seen:
            continue
        seen.add(id(part))
        inner = as_array(part.get("allOf"))
        count_steps(1 + len(inner) + _size(part) + _size(merged))
        if target := target_of(root, part.get("$ref")):
            waiting.append(target)
        waiting += filter(is_object, inner)
        merged = _merge(merged, part)
    return {key: value for key, value in merged.items() if key not in ("allOf", "$ref")}


def _size(schema: Json) -> int:
    keys = len(as_object(schema.get("properties"))) + len(as_array(schema.get("required")))
    return (len(schema) + keys) // 10


def _merge(first: Json, second: Json) -> Json:
    merged = second | first
    ours, theirs = as_object(first.get("properties")), as_object(second.get("properties"))
    if ours and theirs:
        both = {key: {"allOf": [ours[key], theirs[key]]} for key in ours if key in theirs}
        merged["properties"] = ours | theirs | both
    elif theirs:
        merged["properties"] = theirs
    if "items" in first and is_object(second.get("items")):
        merged["items"] = {"allOf": [first["items"], second["items"]]}
    merged["required"] = required_of(first) + required_of(second)
    if shared := [kind for kind in types_of(first) if kind in types_of(second)]:
        merged["type"] = shared
    return merged
