"""Cleaning a server's answers before they are passed on: valid JSON, with secrets masked."""

import asyncio
import math
from typing import Any

from pydantic_core import from_json, to_json

from trunkline.registry.redaction import Redactor
from trunkline_common.json_values import Json, as_array, is_array, is_object

_MAX_MASKED_ON_THE_LOOP, _MAX_SEARCHED_ON_THE_LOOP = 100_000, 500_000
"""In bytes. Searching for a secret is far quicker than masking it, and usually finds none."""
_BYTES_PER_STEP = 1000


async def clean_answer(raw: Json, method: str, mask: Redactor) -> Json:
    written = to_json(raw)
    if _may_hold_nan(raw, written):
        # In a schema, a `maximum` of null would be wrong, and infinity is no limit anyway.
        raw = _without_nan(raw) if method == "tools/list" else with_finite_numbers(raw)
    if len(written) <= _MAX_MASKED_ON_THE_LOOP:
        return mask.answer(raw, written)
    if len(written) <= _MAX_SEARCHED_ON_THE_LOOP and not mask.may_change(written.decode()):
        return raw
    return await asyncio.to_thread(mask.answer, raw, written)


def with_finite_numbers(message: Json) -> Json:
    """With null for NaN and infinity, which Python writes and JSON cannot carry any further."""
    if not _may_hold_nan(message, to_json(message)):
        return message
    return from_json(to_json(message, inf_nan_mode="null"))


def _may_hold_nan(message: Json, written: bytes) -> bool:
    """A few long texts are quicker to walk than to search, and many short values are not."""
    unseen: list[object] = [message]
    steps = len(written) // _BYTES_PER_STEP
    while unseen and len(unseen) <= steps:
        value, steps = unseen.pop(), steps - 1
        if isinstance(value, float) and not math.isfinite(value):
            return True
        unseen += value.values() if is_object(value) else as_array(value)
    return bool(unseen) and (b"NaN" in written or b"Infinity" in written)


def _without_nan(value: Any) -> Any:
    def is_kept(item: object) -> bool:
        return not isinstance(item, float) or math.isfinite(item)

    if is_object(value):
        return {key: _without_nan(item) for key, item in value.items() if is_kept(item)}
    return [_without_nan(item) for item in value if is_kept(item)] if is_array(value) else value
