"""What a Python function returned, as the result of a call."""

from typing import Any

from pydantic_core import from_json, to_json

from trunkline.sources.result import Result, text_block
from trunkline_common.yaml_values import without_surrogates

MAX_BYTES = 64 << 20


class UnusableValue(Exception):
    """A value cannot be a result. The message completes "it returned ..."."""


def to_result(value: object) -> Result:
    """Raises `UnusableValue`, or the `Failure` of a result that has one."""
    if isinstance(value, Result):
        if value.error:
            raise value.error
        return Result.from_server(from_json(_encode(value.raw)))
    if value is None:
        return Result({"content": []})
    encoded = _encode(without_surrogates(value) if type(value) is str else value)
    data = from_json(encoded)
    if isinstance(data, str):
        return Result({"content": [text_block(data)]})
    return Result({"content": [text_block(encoded.decode())], "structuredContent": data})


def _encode(value: object) -> bytes:
    try:
        encoded = to_json(value, by_alias=True, inf_nan_mode="strings", fallback=_as_plain_value)
    except Exception as error:  # a serializer of the user's may raise anything
        raise UnusableValue(f"a value that JSON cannot carry ({str(error)[:300]})") from None
    if len(encoded) > MAX_BYTES:
        raise UnusableValue(f"more than {MAX_BYTES >> 20} MB")
    return encoded


def _as_plain_value(value: Any) -> object:
    if hasattr(value, "tolist"):  # the arrays and numbers of numpy
        return value.tolist()
    if hasattr(value, "keys") and hasattr(value, "__getitem__") and not hasattr(value, "to_dict"):
        return dict(value)  # a mapping that is no dict, such as a row of sqlite3
    raise TypeError(f"it holds a {type(value).__name__}")
