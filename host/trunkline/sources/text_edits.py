"""Changing the text of a result, so that its content and its structured data still agree."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from pydantic_core import from_json

from trunkline_common.json_values import Json, as_object, compact_json, is_array, is_object

_Change = Callable[[str], str]
_MIN_DISTINCT_CHARS = 16
"""A shorter text may be a part of another by chance."""
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_FREE_FORM_KEYS = ("structuredContent", "_meta")
_UNCHANGED_KEYS = ("type", "mimeType", "role", "resultType", "cacheScope", "data", "blob")
"""The protocol's own words, and binary data."""


def map_result_text(raw: Json, change: _Change) -> Json:
    """A copy of an MCP result with each text changed."""
    data = raw.get("structuredContent")
    new_data = map_value_text(data, change)

    def copy(key: str, value: Any) -> Any:
        if key in _FREE_FORM_KEYS:
            return new_data if value is data else map_value_text(value, change)
        if is_array(value):
            return [copy(key, item) for item in value]
        if is_object(value):
            return {name: copy(name, item) for name, item in value.items()}
        if not isinstance(value, str) or key in _UNCHANGED_KEYS:
            return value
        if key == "text" and (is_object(parsed := _parse(value)) or is_array(parsed)):
            # Value by value, so that no escape hides a match, and the text stays JSON.
            changed = new_data if parsed == data else map_value_text(parsed, change)
            return value if changed == parsed else compact_json(changed)
        return _checked(change(value))

    return copy("", raw)


def map_value_text(value: Any, change: _Change) -> Any:
    """Keys and numbers count as text too. A number that changes becomes a string."""
    if is_array(value):
        return [map_value_text(item, change) for item in value]
    if is_object(value):
        changed = {_checked(change(k)): map_value_text(item, change) for k, item in value.items()}
        if len(changed) < len(value):
            raise ValueError("the change gives two keys of an object the same name")
        return changed
    if value is None or isinstance(value, bool):
        return value
    text = _checked(change(str(value)))
    return value if text == str(value) else text


def with_plain_json(raw: Json) -> Json:
    r"""The result, with 张 in place of `\u5f20` in each text block that is JSON."""

    def plain(block: object) -> object:
        text = as_object(block).get("text")
        if not isinstance(text, str) or "\\u" not in text or _parse(text) is None:
            return block
        unescaped = _JSON_STRING.sub(lambda found: compact_json(from_json(found[0])), text)
        return as_object(block) | {"text": unescaped}

    return raw | {"content": [*map(plain, raw["content"])]} if is_array(raw.get("content")) else raw


def read_data_from_text(text: str, old_data: object, old_text: str) -> object:
    """The structured data for a result's new text. None unless the old text showed how to tell."""
    if old_data is None:
        return None
    if old_data == {"result": old_text}:  # as SDKs wrap a string
        return {"result": text}
    if len(old_text) >= _MIN_DISTINCT_CHARS and old_text in text:  # it was only added to
        return old_data
    if _parse_start(old_text) == old_data:
        if not is_object(old_data):
            return _parse_start(text)
        found = _parse_start(text[max(text.find("{"), 0) :])  # a note may come first
        return found if is_object(found) else None
    if old_data == {"result": _parse(old_text)} and (value := _parse(text)) is not None:
        return {"result": value}
    return None


def _checked(text: str) -> str:
    if not isinstance(cast(object, text), str):
        raise TypeError(f"the change must return a str, not {type(text).__name__}")
    return text


def _parse(text: str) -> object:
    with suppress(ValueError):
        return from_json(text, allow_inf_nan=False)
    return None


def _parse_start(text: str) -> object:
    """The JSON value that it starts with. Notes on links or images may follow."""
    with suppress(ValueError, RecursionError):
        return _parse(text[: json.JSONDecoder().raw_decode(text)[1]])
    return None
