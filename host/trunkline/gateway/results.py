"""Results and failures in the form of the client's era."""

from mcp import MCPError, types

from trunkline.gateway.channels import Context
from trunkline.sources.errors import ProtocolFailure
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, is_object

_CACHEABLE = (
    *("server/discover", "tools/list", "prompts/list", "skills/list", "skills/get"),
    *("resources/list", "resources/templates/list", "resources/read"),
)
_OF_ONE_HOP = ("resultType", "ttlMs", "cacheScope", "_meta")
_OLD_NOT_FOUND = -32002


def tool_result(result: Result, *, modern: bool) -> Json:
    # Each era knows one of these two as a protocol error that its client can act on.
    actionable = (
        types.MISSING_REQUIRED_CLIENT_CAPABILITY if modern else types.URL_ELICITATION_REQUIRED
    )
    if isinstance(result.error, ProtocolFailure) and result.error.error.code == actionable:
        raise result.error.error
    raw = result.raw if "content" in result.raw else result.raw | {"content": result.content}
    if not modern and result.data is not None and not is_object(result.data):
        return {k: v for k, v in raw.items() if k != "structuredContent"} | {
            "content": result.content
        }
    return raw


def finished(result: Json, method: str, server_info: Json | None) -> Json:
    """`server_info` is for the stateless era, whose results all carry it."""
    if result.get("resultType") == "input_required":
        return result | {"_meta": {types.SERVER_INFO_META_KEY: server_info}}
    sent = {key: value for key, value in result.items() if key not in _OF_ONE_HOP}
    meta = {
        k: v for k, v in as_object(result.get("_meta")).items() if k != types.SERVER_INFO_META_KEY
    }
    if server_info is None:
        return sent | {"_meta": meta} if meta else sent
    if method in _CACHEABLE:  # what a caller sees depends on who they are
        sent |= {"ttlMs": result.get("ttlMs", 0), "cacheScope": "private"}
    meta[types.SERVER_INFO_META_KEY] = server_info
    return sent | {"resultType": "complete", "_meta": meta}


def as_error(failure: Failure, ctx: Context, *, modern: bool) -> MCPError:
    """Only a tool's result can hold a failure. For other methods it is a protocol error."""
    uri = (ctx.params or {}).get("uri")
    missing = failure.code is Code.NO_DATA
    if isinstance(failure, ProtocolFailure):
        missing |= failure.error.code in (_OLD_NOT_FOUND, types.INVALID_PARAMS)
        if not (missing and uri):
            return failure.error
    data = failure.as_dict() | ({"uri": uri} if uri else {})
    if missing and uri and not modern:
        return MCPError(_OLD_NOT_FOUND, failure.as_text(), data)
    theirs = missing or failure.code in (Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED)
    return MCPError(
        types.INVALID_PARAMS if theirs else types.INTERNAL_ERROR, failure.as_text(), data
    )
