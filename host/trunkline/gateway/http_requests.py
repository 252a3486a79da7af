"""Reading an MCP message from an HTTP request, and checking the headers that go with it."""

from collections.abc import Callable
from functools import lru_cache

from mcp.shared import inbound
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.types import Receive, Scope

from trunkline.gateway.methods import check_stateless_meta
from trunkline.protocol.messages import find_request_id, is_request_id
from trunkline.sources.mcp.lines import MAX_MESSAGE_BYTES
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.protocol.errors import HEADER_MISMATCH, INVALID_REQUEST, PARSE_ERROR, RpcError

JSON, EVENT_STREAM = "application/json", "text/event-stream"
_TOO_LARGE = f"A message may have at most {MAX_MESSAGE_BYTES >> 20} MB."


class HttpRefusal(Exception):
    """A request that is answered with an error status before the gateway sees it."""

    def __init__(self, status: int, error: RpcError | str, request_id: object = None) -> None:
        super().__init__(status, error)
        error = RpcError(INVALID_REQUEST, error) if isinstance(error, str) else error
        self.status, self.answer = status, error.as_answer(request_id)


def read_headers(scope: Scope) -> dict[str, str]:
    """The values of a repeated header are joined, so that it matches no single value."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def check_accepts(headers: dict[str, str], *needed: str) -> None:
    if not _accepts(headers.get("accept", ""), needed):
        raise HttpRefusal(406, f"The Accept header must name {' and '.join(needed)}.")


async def read_message(headers: dict[str, str], receive: Receive) -> Json:
    """The JSON-RPC request, notification or answer in the body of a POST."""
    if headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise HttpRefusal(415, f"The Content-Type header must be {JSON}.")
    check_accepts(headers, JSON, EVENT_STREAM)
    body = await _read_body(headers, receive)
    try:
        message = from_json(body)
    except ValueError as error:
        refusal = RpcError(PARSE_ERROR, f"Parse error: {error}")
        raise HttpRefusal(400, refusal, find_request_id(body)) from None
    if not (is_object(message) and _is_message(message)):
        id_ = as_object(message).get("id")
        problem = "The body must be a single JSON-RPC message."
        raise HttpRefusal(400, problem, id_ if is_request_id(id_) else None)
    return message


def check_stateless_request(
    message: Json,
    scope: Scope,
    headers: dict[str, str],
    find_header_schema: Callable[[str], Json | None],
) -> None:
    """Raise `RpcError` unless the headers repeat the body. A proxy may have acted on them."""
    has_repeats = len(headers) < len(scope["headers"])
    if has_repeats and (
        name := inbound.find_duplicated_routing_header(Headers(scope=scope).items())
    ):
        raise RpcError(HEADER_MISMATCH, f"{name} header appears more than once")
    rejection = inbound.classify_inbound_request(message, headers=headers)
    if isinstance(rejection, inbound.InboundLadderRejection):
        raise RpcError(rejection.code, rejection.message, rejection.data)
    params = message["params"]
    check_stateless_meta(params)
    schema = (
        find_header_schema(str(params.get("name"))) if message["method"] == "tools/call" else None
    )
    if schema:
        arguments = as_object(params.get("arguments"))
        if rejection := inbound.validate_mcp_param_headers(schema, arguments, Headers(scope=scope)):
            raise RpcError(rejection.code, rejection.message, rejection.data)


@lru_cache(maxsize=64)
def _accepts(header: str, needed: tuple[str, ...]) -> bool:
    named = {part.partition(";")[0].strip().lower() for part in header.split(",")}
    return all(named & {kind, f"{kind.partition('/')[0]}/*", "*/*"} for kind in needed)


async def _read_body(headers: dict[str, str], receive: Receive) -> bytes:
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MAX_MESSAGE_BYTES:
        raise HttpRefusal(413, _TOO_LARGE)
    parts: list[bytes] = []
    size = 0
    while True:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise HttpRefusal(400, "The connection closed before the body had come.")
        parts.append(event.get("body", b""))
        size += len(parts[-1])
        if size > MAX_MESSAGE_BYTES:
            raise HttpRefusal(413, _TOO_LARGE)
        if not event.get("more_body"):
            return b"".join(parts)


def _is_message(message: Json) -> bool:
    if message.get("jsonrpc") != "2.0":
        return False
    if "method" not in message:
        return "id" in message and ("result" in message or "error" in message)
    params = message.get("params")
    has_fitting_id = "id" not in message or is_request_id(message["id"])
    return (
        isinstance(message["method"], str)
        and has_fitting_id
        and (params is None or is_object(params))
    )
