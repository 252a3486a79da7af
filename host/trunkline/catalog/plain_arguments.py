"""Accepting arguments whose schema asks only for names and types, as that of most calls does.

A general validator takes a tenth of a relayed call for them. It still judges all other arguments,
and alone says what is wrong.
"""

from trunkline_common.json_values import Json, as_object, is_array, is_object

_NOTES = {"title", "description", "default", "examples", "deprecated", "$comment"}
_OBJECT_KEYWORDS = {"type", "properties", "required", "additionalProperties", "$schema", "$defs"}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


class PlainArguments:
    """The arguments that a schema allows by their type alone."""

    def __init__(self, schema: Json) -> None:
        required = schema.get("required", [])
        self._is_plain = (
            schema.keys() <= _OBJECT_KEYWORDS | _NOTES
            and schema.get("type", "object") == "object"
            and is_array(required)
            and all(isinstance(name, str) for name in required)
        )
        self._required = frozenset[str](required if self._is_plain else ())
        properties = as_object(schema.get("properties"))
        self._types = {name: _allowed_types(rule) for name, rule in properties.items()}

    def accepts(self, arguments: Json) -> bool:
        """True only if they are valid. False proves nothing."""
        if not (self._is_plain and self._required <= arguments.keys()):
            return False
        return all(type(value) in self._types.get(name, ()) for name, value in arguments.items())


def _allowed_types(rule: object) -> tuple[type, ...]:
    if not is_object(rule) or rule.keys() - _NOTES != {"type"}:
        return ()
    names = rule["type"] if is_array(rule["type"]) else [rule["type"]]
    return tuple(kind for name in names for kind in _PYTHON_TYPES.get(str(name), ()))
