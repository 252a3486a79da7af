"""Arguments cut to fit the record. Each long value is cut by itself, so the short ones all stay."""

from collections.abc import Callable, Iterable
from itertools import accumulate, takewhile
from typing import Any

from pydantic_core import to_json

from trunkline_common.json_values import Json, as_object, compact_json, is_array, is_object

_MIN_SHARE, _MAX_ITEM, _PUNCTUATION = 200, 2000, 8
_MASK_MARGIN = 10_000
"""Text is masked this far past the cut, so that the cut leaves no part of a secret."""


def cut_text(text: str, room: int, mask: Callable[[str], str]) -> str:
    masked = mask(text[: room + _MASK_MARGIN])
    if len(masked) <= room and len(text) <= room + _MASK_MARGIN:
        return masked
    return f"{masked[:room]}… ({len(text):,} characters in all)"


def cut_value(value: Any, room: int, mask: Callable[[Any], Any]) -> Any:
    """A masked copy of about `room` characters at most. Whatever is cut says so."""
    if isinstance(value, str):
        return cut_text(value, room, mask)
    if not (is_object(value) or is_array(value)) or _fits(value, room):
        return mask(value)
    if is_array(value):
        count = _count_that_fits(map(_min_size, value), room)
        cut = _cut_each(value[:count], room, mask)
        return cut if count == len(value) else [*cut, f"… ({len(value) - count:,} more)"]
    return _cut_object(as_object(value), room, mask)


def _fits(value: object, room: int) -> bool:
    """A character takes at least one byte, and bytes are counted much faster."""
    return len(to_json(value)) <= room or len(compact_json(value)) <= room


def _cut_object(value: Json, room: int, mask: Callable[[Any], Any]) -> Json:
    sizes = {key: len(key) + _min_size(item) for key, item in value.items()}
    shortest = sorted(sizes, key=sizes.__getitem__)  # its short values say most about a call
    kept = set(shortest[: _count_that_fits((sizes[key] for key in shortest), room)])
    keys = [key for key in value if key in kept]
    cut = _cut_each([value[key] for key in keys], room, mask)
    named = {cut_text(key, _MIN_SHARE, mask): item for key, item in zip(keys, cut, strict=True)}
    return named if len(keys) == len(value) else named | {"…": f"{len(value) - len(keys):,} more"}


def _min_size(value: Any) -> int:
    """What it takes if each of its texts is cut as far as any is."""
    if is_object(value):
        return min(sum(len(key) + _min_size(item) for key, item in value.items()), _MAX_ITEM)
    if is_array(value):
        return min(sum(map(_min_size, value)), _MAX_ITEM)
    return min(len(str(value)), _MIN_SHARE) + _PUNCTUATION


def _count_that_fits(sizes: Iterable[int], room: int) -> int:
    return max(sum(1 for _ in takewhile(lambda total: total <= room, accumulate(sizes))), 1)


def _cut_each(items: list[Any], room: int, mask: Callable[[Any], Any]) -> list[Any]:
    """Each gets what it needs, or an equal part of what the smaller ones leave."""
    sizes, cut = [len(compact_json(item)) for item in items], list(items)
    for done, index in enumerate(sorted(range(len(items)), key=sizes.__getitem__)):
        share = max(room // (len(items) - done), _min_size(items[index]))
        cut[index] = cut_value(items[index], share, mask)
        room -= min(sizes[index], share)
    return cut
