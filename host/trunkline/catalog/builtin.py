"""The host's own tools. They have no prefix and need no scope."""

from trunkline_common.json_values import Json


def _define(name: str, description: str, required: Json, optional: Json) -> Json:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    hints = {"readOnlyHint": True}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


DEFINITIONS = [
    _define(
        "read_result",
        "Read more of a long result that was cut, by its handle.",
        {"handle": {"type": "string", "description": "res_..."}},
        {
            "offset": {"type": "integer", "minimum": 0, "description": "In characters."},
            "limit": {"type": "integer", "minimum": 1, "description": "In characters."},
            "grep": {
                "type": "string",
                "maxLength": 1000,
                "description": "Only lines that match this regular expression, in any case.",
            },
        },
    ),
]
