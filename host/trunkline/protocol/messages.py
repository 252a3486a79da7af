"""Building and encoding JSON-RPC messages."""

import json
import logging
from collections.abc import Awaitable, Callable
from typing import Literal, TypeGuard

from pydantic_core import to_json

from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import INTERNAL_ERROR, RpcError

log = logging.getLogger(__name__)

CANCELLED = "notifications/cancelled"

RequestId = str | int
LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
PostMessage = Callable[[Json], bool]
"""Sends a message without waiting. False if the other end certainly does not get it."""


def notification(method: str, params: Json | None = None) -> Json:
    message: Json = {"jsonrpc": "2.0", "method": method}
    if params is not None:
        message["params"] = params
    return message


def is_request_id(value: object) -> TypeGuard[RequestId]:
    return type(value) in (int, str)


def find_request_id(text: bytes) -> RequestId | None:
    """The id of a request that is refused as unreadable, so that its sender stops waiting.

    Python's own parser takes more than ours: deeper nesting, and half of a surrogate pair.
    """
    try:
        message = as_object(json.loads(text))
        id_ = message.get("id") if "method" in message else None
        to_json(id_)  # the answer must be able to carry it
    except (ValueError, RecursionError):
        return None
    return id_ if is_request_id(id_) else None


async def answer_to(request_id: RequestId, result: Awaitable[Json]) -> Json:
    """The message that answers a request. The text of a bug goes to the log, not to the peer."""
    try:
        return {"jsonrpc": "2.0", "id": request_id, "result": await result}
    except RpcError as error:
        return error.as_answer(request_id)
    except Exception:
        return _report_bug(request_id)


def encode_answer(answer: Json) -> bytes:
    """If it is no JSON, the request still gets an answer, which is an error."""
    try:
        return to_json(answer)
    except ValueError:
        return to_json(_report_bug(answer["id"]))


def as_event(message: bytes) -> bytes:
    """An encoded message, for an event stream."""
    return b"event: message\ndata: %s\n\n" % message


def _report_bug(request_id: object) -> Json:
    log.exception("a request failed")
    return RpcError(INTERNAL_ERROR, "Internal server error").as_answer(request_id)
