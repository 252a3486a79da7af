"""The fields of MCP's messages that the gateway relies on. Any other field passes unchecked."""

from functools import cache
from typing import Annotated, Any, Literal, Required

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from trunkline.protocol.messages import LogLevel
from trunkline_common.json_values import Json
from trunkline_common.protocol import revisions


class _Implementation(TypedDict):
    name: str
    version: str


class _ClientCapabilities(TypedDict, total=False):
    elicitation: Json | None
    sampling: Json | None
    roots: Json | None


class _Meta(TypedDict, total=False):
    progressToken: str | int | None


class _StatelessMeta(_Meta, total=False):
    version: Required[Annotated[str, Field(alias=revisions.PROTOCOL_VERSION_META_KEY)]]
    capabilities: Required[
        Annotated[_ClientCapabilities, Field(alias=revisions.CLIENT_CAPABILITIES_META_KEY)]
    ]
    client: Annotated[_Implementation | None, Field(alias=revisions.CLIENT_INFO_META_KEY)]
    log_level: Annotated[LogLevel | None, Field(alias=revisions.LOG_LEVEL_META_KEY)]


class StatelessParams(TypedDict):
    """What each request of a stateless client carries."""

    _meta: _StatelessMeta


class Params(TypedDict, total=False):
    """What any request may carry."""

    _meta: _Meta | None


class InitializeParams(Params):
    """Of `initialize`."""

    protocolVersion: str
    capabilities: _ClientCapabilities
    clientInfo: _Implementation


class ListParams(Params, total=False):
    """Of a request for a list."""

    cursor: str | None


class ElicitResult(TypedDict, total=False):
    """A client's answer to `elicitation/create`."""

    action: Required[Literal["accept", "decline", "cancel"]]
    content: dict[str, str | float | bool | list[str] | None] | None


class SamplingResult(TypedDict):
    """A client's answer to `sampling/createMessage`."""

    role: Literal["user", "assistant"]
    content: Json | list[Json]
    model: str


class _Root(TypedDict):
    uri: str


class RootsResult(TypedDict):
    """A client's answer to `roots/list`."""

    roots: list[_Root]


class _ResumableParams(Params, total=False):
    inputResponses: dict[str, ElicitResult | SamplingResult | RootsResult] | None
    requestState: str | None


class CallParams(_ResumableParams, total=False):
    """Of `tools/call`."""

    name: Required[str]
    arguments: Json | None


class PromptParams(_ResumableParams, total=False):
    """Of `prompts/get`."""

    name: Required[str]
    arguments: dict[str, str] | None


class ResourceParams(_ResumableParams):
    """Of a request that reads or watches a resource."""

    uri: str


class _PromptReference(TypedDict):
    type: Literal["ref/prompt"]
    name: str


class _ResourceReference(TypedDict):
    type: Literal["ref/resource"]
    uri: str


class _CompletedArgument(TypedDict):
    name: str
    value: str


class _CompletionContext(TypedDict, total=False):
    arguments: dict[str, str] | None


class CompleteParams(Params, total=False):
    """Of `completion/complete`."""

    ref: Required[_PromptReference | _ResourceReference]
    argument: Required[_CompletedArgument]
    context: _CompletionContext | None


class LevelParams(Params):
    """Of `logging/setLevel`."""

    level: LogLevel


class _SubscriptionFilter(TypedDict, total=False):
    toolsListChanged: bool | None
    promptsListChanged: bool | None
    resourcesListChanged: bool | None
    resourceSubscriptions: list[str] | None


class ListenParams(Params):
    """Of `subscriptions/listen`."""

    notifications: _SubscriptionFilter


class _ToolHints(TypedDict, total=False):
    title: str | None
    readOnlyHint: bool | None
    destructiveHint: bool | None
    idempotentHint: bool | None
    openWorldHint: bool | None


class _Icon(TypedDict, total=False):
    src: Required[str]
    mimeType: str | None
    sizes: list[str] | None
    theme: Literal["light", "dark"] | None


class ToolShape(TypedDict, total=False):
    """A tool's definition, as a strict client checks it."""

    name: Required[str]
    title: str | None
    description: str | None
    inputSchema: Required[Json]
    outputSchema: Json | None
    annotations: _ToolHints | None
    icons: list[_Icon] | None
    _meta: Json | None


def find_mismatch(shape: type, value: object) -> str | None:
    """Name the first field that does not fit, without its value. None if all fit."""
    try:
        _adapter(shape).validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part)[:100] for part in first["loc"])
        return f"{field}: {first['msg']}"
    return None


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
