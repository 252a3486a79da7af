"""What a Python function returned, as the result of a call."""

import inspect
from typing import Any

from pydantic_core import from_json, to_json

from trunkline.sources.result import Result, text_block
from trunkline_common.yaml_values import without_surrogates

MAX_BYTES = 64 << 20


class UnusableValue(Exception):
    """A value cannot be a result. The message completes "it returned ..."."""


class UnfinishedWork(Exception):
    """A value holds work that failed or never ran. The message completes "it returned ..."."""


def to_result(value: object) -> Result:
    """Raises `UnusableValue`, `UnfinishedWork`, or the `Failure` of a result that has one."""
    if isinstance(value, BaseException):
        raise UnfinishedWork(f"the exception {type(value).__name__}")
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
    strangers: list[object] = []

    def convert(part: Any) -> object:
        if hasattr(part, "tolist"):  # the arrays and numbers of numpy
            return part.tolist()
        if hasattr(part, "keys") and hasattr(part, "__getitem__") and not hasattr(part, "to_dict"):
            return dict(part)  # a mapping that is no dict, such as a row of sqlite3
        strangers.append(part)
        raise TypeError

    try:
        encoded = to_json(value, by_alias=True, inf_nan_mode="strings", fallback=convert)
    except Exception as error:
        if not strangers:  # a generator in it may have raised this
            raise UnfinishedWork(f"a value that could not be read ({str(error)[:300]})") from None
        what = f"a {type(strangers[0]).__name__}, which JSON cannot carry"
        if inspect.isawaitable(strangers[0]) or isinstance(strangers[0], BaseException):
            raise UnfinishedWork(what) from None
        raise UnusableValue(what) from None
    if len(encoded) > MAX_BYTES:
        raise UnusableValue(f"more than {MAX_BYTES >> 20} MB")
    return encoded
