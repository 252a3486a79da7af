"""Python values from the sandbox, as JSON values."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any, cast

from trunkline.code_mode.limits import MAX_VALUE_CHARS, MAX_VALUE_ITEMS
from trunkline.guard.arguments import MAX_DEPTH
from trunkline_common.json_values import Json, compact_json

QUICK_CHARS = 20_000
"""A value up to this size is converted on the event loop."""
_MAX_INTEGER_BITS = 10_000
_PUNCTUATION_CHARS = 4

_Check = Callable[[str], None]


class NotJson(ValueError):
    """A value that JSON cannot carry. The message goes on from its name, as in "is too large"."""


class _TooLarge(NotJson):
    def __init__(self) -> None:
        size = f"{MAX_VALUE_CHARS >> 20} MB or {MAX_VALUE_ITEMS:,} items"
        super().__init__(f"is larger than {size}")


async def as_json(value: object, check_text: _Check = lambda _: None) -> tuple[Any, int]:
    """A copy that has only JSON's types, and about how many characters it takes."""
    try:
        return _Converter(QUICK_CHARS, check_text).run(value)
    except _TooLarge:
        return await asyncio.to_thread(_Converter(MAX_VALUE_CHARS, check_text).run, value)


class _Converter:
    """It counts as it goes: a small list that holds one object many times can be huge as JSON."""

    def __init__(self, max_chars: int, check_text: _Check) -> None:
        self._max_chars, self._check_text = max_chars, check_text
        self._chars = self._items = 0

    def run(self, value: object) -> tuple[Any, int]:
        return self._convert(value, 0), self._chars

    def _convert(self, value: object, depth: int) -> Any:
        if isinstance(value, date | time):
            value = value.isoformat()
        elif isinstance(value, Decimal | timedelta | PurePath):
            value = str(value)
        elif isinstance(value, Exception):
            value = f"{type(value).__name__}: {value}"
        self._chars += _length_of(value) + _PUNCTUATION_CHARS
        self._items += 1
        if self._chars > self._max_chars or self._items > MAX_VALUE_ITEMS:
            raise _TooLarge
        if isinstance(value, str):
            self._check_text(value)
        if depth > MAX_DEPTH:
            raise NotJson(f"is nested more than {MAX_DEPTH} deep")
        if isinstance(value, float) and not math.isfinite(value):
            raise NotJson(f"holds {value}, which JSON cannot carry")
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple | set | frozenset):
            items = [self._convert(item, depth + 1) for item in cast(Iterable[object], value)]
            # A set's order differs between processes, and a write must be the same in each.
            return _in_order(items) if isinstance(value, set | frozenset) else items
        fields = getattr(value, "attributes", value)  # those of an instance of the code's class
        if isinstance(fields, Mapping):
            return self._convert_mapping(cast(Mapping[object, object], fields), depth)
        kind = "bytes" if isinstance(value, bytes) else "a function or a class"
        raise NotJson(f"holds {kind}, which JSON cannot carry")

    def _convert_mapping(self, mapping: Mapping[object, object], depth: int) -> Json:
        converted: Json = {}
        for key, item in mapping.items():
            name = self._convert(key, depth + 1)
            name = name if isinstance(name, str) else compact_json(name)
            if name in converted:
                raise NotJson(f"has two keys that are both {name[:100]!r} in JSON")
            converted[name] = self._convert(item, depth + 1)
        return converted


def _length_of(value: object) -> int:
    if isinstance(value, int):
        if value.bit_length() > _MAX_INTEGER_BITS:
            raise NotJson("holds an integer of more than 3,000 digits")
        return value.bit_length() // 3
    return len(value) if isinstance(value, str) else 0


def _in_order(items: list[Any]) -> list[Any]:
    are_numbers = all(isinstance(item, int | float) for item in items)
    return sorted(items) if are_numbers else sorted(items, key=compact_json)
