"""Results and failures in the form that the client's protocol revision needs."""

from trunkline.calls.resource_lists import RESOURCE_NOT_FOUND
from trunkline.calls.result_check import output_problem
from trunkline.catalog.tool import Tool
from trunkline.gateway.client_request import ClientRequest
from trunkline.sources.errors import ProtocolFailure
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.protocol.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    URL_ELICITATION_REQUIRED,
    RpcError,
)
from trunkline_common.protocol.revisions import SERVER_INFO_META_KEY

_CACHEABLE_METHODS = (
    *("server/discover", "tools/list", "prompts/list", "skills/list", "skills/get"),
    *("resources/list", "resources/templates/list", "resources/read"),
)
_DONE_BUT_FLAGGED = (
    "The write succeeded. Do not repeat it. This is marked as an error only because the result "
    "does not fit the tool's output schema."
)
_HOP_BY_HOP_KEYS = ("resultType", "ttlMs", "cacheScope", "_meta")


def tool_result_for_client(result: Result, *, is_stateless: bool) -> Json:
    # Each revision defines one of these two as a protocol error that its client can act on.
    actionable = MISSING_REQUIRED_CLIENT_CAPABILITY if is_stateless else URL_ELICITATION_REQUIRED
    if isinstance(result.error, ProtocolFailure) and result.error.error.code == actionable:
        raise result.error.error
    raw = result.raw if "content" in result.raw else result.raw | {"content": result.content}
    if not is_stateless and result.data is not None and not is_object(result.data):
        return {k: v for k, v in raw.items() if k != "structuredContent"} | {
            "content": result.content
        }
    return raw


async def flag_if_it_breaks_schema(tool: Tool, result: Result) -> Result:
    """For a write. A strict client raises on such a result, and shows none of it, unless flagged.

    Some check even an error's structured content, so that goes as text.
    """
    if await output_problem(tool, result) is None:
        return result
    content = [text_block(_DONE_BUT_FLAGGED), *result.with_data_in_content().content]
    return Result({"content": content, "isError": True}).with_meta_of(result)


def input_required(questions: Json, state: str) -> Json:
    return {"resultType": "input_required", "inputRequests": questions, "requestState": state}


def finalize_result(result: Json, method: str, server_info: Json | None) -> Json:
    """Replace the fields that were meant for us with those for our client.

    `server_info` is given for a stateless client, and goes in each of its results.
    """
    if result.get("resultType") == "input_required":
        return result | {"_meta": {SERVER_INFO_META_KEY: server_info}}
    sent = {key: value for key, value in result.items() if key not in _HOP_BY_HOP_KEYS}
    meta = {k: v for k, v in as_object(result.get("_meta")).items() if k != SERVER_INFO_META_KEY}
    if server_info is None:
        return sent | {"_meta": meta} if meta else sent
    if method in _CACHEABLE_METHODS:  # what a caller sees depends on who they are
        sent |= {"ttlMs": result.get("ttlMs", 0), "cacheScope": "private"}
    meta[SERVER_INFO_META_KEY] = server_info
    return sent | {"resultType": "complete", "_meta": meta}


def to_protocol_error(failure: Failure, request: ClientRequest) -> RpcError:
    """Only a tool's result can hold a failure. For other methods it is a protocol error."""
    uri = request.params.get("uri")
    is_missing = failure.code is Code.NO_DATA
    if isinstance(failure, ProtocolFailure):
        is_missing |= failure.error.code in (RESOURCE_NOT_FOUND, INVALID_PARAMS)
        if not (is_missing and uri):
            return failure.error
    data = failure.as_dict() | ({"uri": uri} if uri else {})
    if is_missing and uri and request.session:
        return RpcError(RESOURCE_NOT_FOUND, failure.as_text(), data)
    is_clients_error = is_missing or failure.code in (Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED)
    return RpcError(INVALID_PARAMS if is_clients_error else INTERNAL_ERROR, failure.as_text(), data)
