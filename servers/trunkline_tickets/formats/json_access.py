"""Reading values from JSON of unknown shape. A missing or mistyped value reads as empty."""

import math
import re
from typing import Any, cast

_WHOLE_NUMBER = re.compile(r"(\d{1,18})(\.0+)?")
_NAME_KEYS = ("displayName", "display_value", "login", "name", "value", "key", "id")


def text_at(record: Any, *keys: str) -> str:
    """The text under the first key that has any. A person or a status gives its name."""
    fields = as_object(record)
    for key in keys:
        value = fields.get(key)
        if isinstance(value, dict):
            names = map(as_object(value).get, _NAME_KEYS)
            value = next((name for name in names if name), None)
        if isinstance(value, float) and not math.isfinite(value):
            continue  # pandas writes NaN for an empty value, and 12.0 for 12.
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int | float) and value != "":
            return str(value)
    return ""


def number_at(record: Any, key: str) -> int | None:
    """A whole number, also if it is written as text."""
    found = _WHOLE_NUMBER.fullmatch(text_at(record, key).strip())
    return int(found[1]) if found else None


def parse_names(values: Any) -> list[str]:
    return [text_at({"": value}, "") for value in as_list(values)]


def present_fields(record: dict[str, Any], **keys: str) -> frozenset[str]:
    """The fields that the record has, filled or empty. Each is given with its possible keys."""
    return frozenset(
        name for name, own in keys.items() if not record.keys().isdisjoint(own.split())
    )


def as_object(value: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", value) if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return cast("list[Any]", value) if isinstance(value, list) else []
