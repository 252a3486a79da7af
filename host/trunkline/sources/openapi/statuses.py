"""What a status other than success means, and whether it proves that a write did not run."""

import re
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import from_json

from trunkline.sources.errors import (
    DeliveryError,
    FailedWhileRunning,
    Lost,
    RateLimited,
    RefusedBeforeSending,
)
from trunkline.sources.openapi.client import HttpReply
from trunkline.sources.openapi.responses import compact_text, decode_text
from trunkline.sources.retry_after import seconds_until
from trunkline_common.errors import Code, Failure

_REFUSALS: dict[int, Code] = {
    **dict.fromkeys((400, 413, 414, 415, 416, 422, 428, 431), Code.INVALID_ARGUMENT),
    **dict.fromkeys((401, 403, 407, 451), Code.PERMISSION_DENIED),
    **dict.fromkeys((404, 410), Code.NO_DATA),
    **dict.fromkeys((409, 412, 423), Code.CONFLICT),
    **dict.fromkeys((402, 405, 406, 411, 417, 421, 426), Code.DOWNSTREAM_ERROR),
}
"""By these statuses an API, or a proxy before it, says that it did not act on the request."""
_NO_ANSWER = (408, 502, 503, 504)
_MAX_MESSAGE_CHARS, _MAX_REASON_CHARS = 2000, 300
_MAX_CHARS_TO_READ = 1 << 20
_PAGE_TITLE = re.compile(r"<title[^<>]*>([^<]*)", re.IGNORECASE)


class ApiAccessDenied(RefusedBeforeSending):
    """The API refused the credentials. Nothing ran, so the write's key can be used again."""

    quotes_source = True


class _ApiRateLimited(RateLimited):
    quotes_source = True


class _NoAnswerBehindProxy(Lost):
    quotes_source = True


def error_for(
    reply: HttpReply, mask: Callable[[str], str], *, is_write: bool
) -> Failure | DeliveryError:
    status, message = reply.status, _message_of(reply, mask)
    retry_after = _retry_after(reply)
    reason = _with_message(f"it answered {reply.status_line}", message, _MAX_REASON_CHARS)
    if status == 429 or (status == 403 and retry_after is not None):
        return _ApiRateLimited(reason, retry_after)
    if status in _NO_ANSWER:
        return _NoAnswerBehindProxy(reason, retry_after)
    if 300 <= status < 400:
        target = mask(reply.headers.get("location", "no address"))[:_MAX_MESSAGE_CHARS]
        redirect = f"answered with a redirect ({reply.status_line}) to {target}"
        if is_write:
            return FailedWhileRunning(f"it {redirect}, and a write is never sent on")
        return Failure(Code.DOWNSTREAM_ERROR, f"The API {redirect}, which was not followed.")
    if status >= 500 or (is_write and status not in _REFUSALS):
        return FailedWhileRunning(reason, retry_after)
    code = _REFUSALS.get(status, Code.DOWNSTREAM_ERROR)
    text = _with_message(f"The API answered {reply.status_line}", message, _MAX_MESSAGE_CHARS)
    failure = Failure(code, text if message else f"{text}.", http_status=status)
    return ApiAccessDenied(failure) if code is Code.PERMISSION_DENIED else failure


def _retry_after(reply: HttpReply) -> float | None:
    seconds = seconds_until(reply.headers.get("retry-after"))
    if seconds is None and reply.headers.get("x-ratelimit-remaining") == "0":
        with suppress(ValueError):
            reset = int(reply.headers.get("x-ratelimit-reset", ""))
            # Some APIs give the time, and others the seconds until then.
            return max(0, reset - time.time()) if reset > 1e9 else max(0, reset)
    return seconds


def _message_of(reply: HttpReply, mask: Callable[[str], str]) -> str:
    """It is masked before it is cut, since no mask would match the first part of a secret."""
    text = (decode_text(reply) or "")[:_MAX_CHARS_TO_READ].strip()
    if "html" in reply.headers.get("content-type", "") and (title := _PAGE_TITLE.search(text)):
        text = title[1]
    with suppress(ValueError):
        from_json(text)
        text = compact_text(text)
    return " ".join(mask(text).split())


def _with_message(start: str, message: str, max_chars: int) -> str:
    if len(message) > max_chars:
        message = f"{message[:max_chars]} ..."
    return f"{start}: {message}" if message else start
