"""The canonical form of a JSON value."""

from typing import Any

from trunkline_common.json_values import is_array, is_object


def canonical(value: Any) -> Any:
    """5.0 is 5, in JSON Schema and for a model that tries again."""
    if is_object(value):
        return {key: canonical(item) for key, item in value.items()}
    if is_array(value):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
