"""The schema of a JSON merge patch (RFC 7396), in which null removes a field.

Documents mostly give a patch the schema of the resource, whose fields are not nullable.
"""

from collections.abc import Collection

from trunkline.sources.openapi.operations import base_media_type
from trunkline.sources.openapi.schemas import or_null
from trunkline_common.json_values import Json, is_object

_NOTE = "A field that is given as null is removed. Leave out the fields that stay as they are."


def is_merge_patch(media_type: str) -> bool:
    return base_media_type(media_type).endswith("merge-patch+json")


def as_patch_schema(tool_schema: Json, not_fields: Collection[str]) -> Json:
    """A tool's schema with nullable fields. `not_fields` are its arguments that are no fields."""
    patch = _with_nullable_fields(tool_schema)
    for name in not_fields:
        patch["properties"][name] = _with_nullable_fields(tool_schema["properties"][name])
    if "$defs" in patch:
        patch["$defs"] = {name: _with_nullable_fields(one) for name, one in patch["$defs"].items()}
    return patch | {"description": f"{patch.get('description', '')} {_NOTE}".strip()}


def _with_nullable_fields(schema: Json) -> Json:
    """A copy, since tools share schemas. A list is replaced whole, so its items are no patches."""
    copy = dict(schema)
    for keyword in ("properties", "patternProperties"):
        if keyword in schema:
            copy[keyword] = {name: _as_field(one) for name, one in schema[keyword].items()}
    if is_object(others := schema.get("additionalProperties")):
        copy["additionalProperties"] = _as_field(others)
    for keyword in ("allOf", "anyOf"):
        if keyword in schema:
            copy[keyword] = [_with_nullable_fields(part) for part in schema[keyword]]
    return copy


def _as_field(schema: Json) -> Json:
    return or_null(_with_nullable_fields(schema))
