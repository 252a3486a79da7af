"""Which requests a client may make in its revision, and with which parameters."""

from trunkline.gateway import skills_extension
from trunkline.gateway.client_request import ClientRequest
from trunkline.protocol import shapes
from trunkline_common.json_values import Json
from trunkline_common.protocol.errors import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    UNSUPPORTED_PROTOCOL_VERSION,
    RpcError,
)
from trunkline_common.protocol.revisions import PROTOCOL_VERSION_META_KEY, STATELESS_REVISIONS

_IN_ALL_REVISIONS: dict[str, type] = {
    "tools/list": shapes.ListParams,
    "tools/call": shapes.CallParams,
    "prompts/list": shapes.ListParams,
    "prompts/get": shapes.PromptParams,
    "resources/list": shapes.ListParams,
    "resources/templates/list": shapes.ListParams,
    "resources/read": shapes.ResourceParams,
    "completion/complete": shapes.CompleteParams,
    **dict.fromkeys(skills_extension.METHODS, shapes.Params),
}
IN_A_SESSION = _IN_ALL_REVISIONS | {
    "initialize": shapes.InitializeParams,
    "ping": shapes.Params,
    "logging/setLevel": shapes.LevelParams,
    "resources/subscribe": shapes.ResourceParams,
    "resources/unsubscribe": shapes.ResourceParams,
}
STATELESS = _IN_ALL_REVISIONS | {
    "server/discover": shapes.Params,
    "subscriptions/listen": shapes.ListenParams,
}
_BEFORE_INITIALIZE = ("initialize", "ping")


def check_request(request: ClientRequest) -> None:
    """Raise `RpcError` unless the client may make this request now."""
    session = request.session
    shape = (IN_A_SESSION if session else STATELESS).get(request.method)
    if shape is None:
        raise RpcError(METHOD_NOT_FOUND, "Method not found", request.method)
    _check_shape(shape, request.params)
    if session and not session.is_initialized and request.method not in _BEFORE_INITIALIZE:
        raise RpcError(INVALID_PARAMS, "Send initialize first.")


def check_stateless_meta(params: Json) -> None:
    """Raise `RpcError` unless `_meta` has the client's capabilities, and a revision of ours."""
    _check_shape(shapes.StatelessParams, params)
    check_stateless_revision(params["_meta"][PROTOCOL_VERSION_META_KEY])


def check_stateless_revision(revision: str) -> None:
    if revision not in STATELESS_REVISIONS:
        data = {"supported": list(STATELESS_REVISIONS), "requested": revision}
        raise RpcError(UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", data)


def _check_shape(shape: type, params: Json) -> None:
    if mismatch := shapes.find_mismatch(shape, params):
        raise RpcError(INVALID_PARAMS, f"Invalid request parameters: {mismatch}")
