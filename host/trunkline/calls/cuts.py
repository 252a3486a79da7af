"""Arguments cut to fit the record. Each long value is cut by itself, so the short ones all stay."""

from collections.abc import Callable
from typing import Any

from trunkline_common.json_values import compact, is_array, is_object

_MIN_SHARE = 200
_MASK_MARGIN = 10_000
"""Text is masked this far past the cut, so that the cut leaves no half of a secret."""


def cut_text(text: str, room: int, mask: Callable[[str], str]) -> str:
    masked = mask(text[: room + _MASK_MARGIN])
    if len(masked) <= room and len(text) <= room + _MASK_MARGIN:
        return masked
    return f"{masked[:room]}… ({len(text):,} characters in all)"


def cut_value(value: Any, room: int, mask: Callable[[Any], Any]) -> Any:
    """A masked copy of about `room` characters at most. Whatever is cut says so."""
    if isinstance(value, str):
        return cut_text(value, room, mask)
    if not (is_object(value) or is_array(value)) or len(compact(value)) <= room:
        return mask(value)
    items: list[Any] = list(value.values()) if is_object(value) else list(value)
    kept = items[: max(room // _MIN_SHARE, 1)]
    if is_object(value) and len(kept) < len(items):  # its short values say most about a call
        shortest = sorted(value, key=lambda key: len(key) + len(compact(value[key])))
        value = {key: value[key] for key in shortest[: len(kept)]}
        kept = list(value.values())
    shares = _shares([len(compact(item)) for item in kept], room)
    cut = [cut_value(item, share, mask) for item, share in zip(kept, shares, strict=True)]
    more = f"{len(items) - len(kept):,} more" if len(kept) < len(items) else None
    if is_object(value):
        keys = (cut_text(key, _MIN_SHARE, mask) for key in value)
        return dict(zip(keys, cut, strict=True)) | ({"…": more} if more else {})
    return [*cut, f"… ({more})"] if more else cut


def _shares(sizes: list[int], room: int) -> list[int]:
    """Each gets what it needs, or an equal part of what the smaller ones leave."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = max(room // (len(sizes) - done), _MIN_SHARE)
        room -= min(sizes[index], shares[index])
    return shares
