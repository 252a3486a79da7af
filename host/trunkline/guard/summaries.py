"""A call's values on one bounded line, for a person who must be able to trust what they see."""

import re
from typing import Any

from trunkline.guard.expressions import Template, Variables, as_text
from trunkline_common.json_values import Json, compact_json, is_array, is_object

MAX_CHARS = 800
"""About how many characters the values of one line share."""
_MIN_CHARS = 40
_MAX_DEPTH = 6
_PLAIN_KEY = re.compile(r"[\w-]{1,40}")
_BREAK = re.compile(r"\s*\n\s*")


def fill(template: Template, variables: Variables) -> str:
    """The template's text, in which each value has its share of the room."""
    room = max(MAX_CHARS // max(len(template.expressions), 1), _MIN_CHARS)

    def show(value: Any) -> str:
        return _clip(value, room) if isinstance(value, str) else _format(value, room)

    return _BREAK.sub(" ", template.text(variables, show)).strip()


def describe(name: str, arguments: Json) -> str:
    if not arguments:
        return f"Run {name} with no arguments"
    return f"Run {name} with {_format_items(arguments, MAX_CHARS)}"


def describe_arguments(arguments: Json) -> str:
    return _format_items(arguments, MAX_CHARS // 4)


def _format(value: Any, room: int, depth: int = 0) -> str:
    if (is_object(value) or is_array(value)) and room > _MIN_CHARS and depth < _MAX_DEPTH:
        inner = _format_items(value, room - 2, depth + 1)
        return f"{{{inner}}}" if is_object(value) else f"[{inner}]"
    return _clip(compact_json(value) if isinstance(value, str) else as_text(value), room)


def _format_items(values: Json | list[Any], room: int, depth: int = 0) -> str:
    """Short values are shown whole, and the long ones share what is left."""
    items: list[Any] = list(values.values()) if is_object(values) else list(values)
    keys = list(values)[:room] if is_object(values) else []
    labels = [f"{_key(str(key))}=" for key in keys] or [""] * min(len(items), room)
    lengths: list[int] = []
    for label, item in zip(labels, items, strict=False):
        length = len(as_text(item))
        if isinstance(item, str):
            length += 2  # its quotes
        if lengths and room < len(label) + min(length, _MIN_CHARS) + 2:
            break
        room -= len(label) + min(length, _MIN_CHARS) + 2
        lengths.append(length)
    parts = [""] * len(lengths)
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        reserved = min(lengths[index], _MIN_CHARS)
        shown = _format(items[index], reserved + room // (len(lengths) - done), depth)
        room -= len(shown) - reserved
        parts[index] = labels[index] + shown
    if left := len(items) - len(parts):
        parts.append(f"and {left:,} more not shown")
    return ", ".join(parts)


def _key(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else _format(key, _MIN_CHARS)


def _clip(text: str, room: int) -> str:
    """Both ends of a long text, since the end of a path or an account matters as much."""
    room = max(room, _MIN_CHARS)
    if len(text) <= room and len(whole := "".join(map(_visible, text))) <= room:
        return whole
    half = (room - 20) // 2
    head, tail = _prefix_that_fits(text[:half], half), _prefix_that_fits(text[-half:][::-1], half)
    return f"{''.join(head)}…({len(text) - len(head) - len(tail):,} more)…{''.join(tail[::-1])}"


def _prefix_that_fits(text: str, room: int) -> list[str]:
    pieces: list[str] = []
    for piece in map(_visible, text):
        if (room := room - len(piece)) < 0:
            break
        pieces.append(piece)
    return pieces


def _visible(character: str) -> str:
    """Line breaks, controls, and marks that reorder text or take no room, as escapes."""
    if character.isprintable() or character == "\u3000":
        return character
    return character.encode("unicode_escape").decode()
