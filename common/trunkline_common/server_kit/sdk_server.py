"""A service on the SDK's server, which has its resources, prompts, sessions and HTTP."""

import functools
import inspect
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from anyio.streams.memory import MemoryObjectReceiveStream
from mcp.server.extension import Extension
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, CallToolResult, GetPromptResult, InputRequiredResult, Tool
from pydantic import AnyUrl

from trunkline_common.errors import Failure
from trunkline_common.json_values import Json
from trunkline_common.server_kit.caller import LOCAL, PRINCIPAL_KEY, Caller
from trunkline_common.server_kit.identity import identify_caller
from trunkline_common.server_kit.tool import ToolSet

_Context = Context[Any, Any] | None

# The SDK calls resource and prompt functions itself, and passes no context to a fixed resource.
_current_caller: ContextVar[Caller] = ContextVar("reader")


class _PrincipalExtension(Extension):
    """The capability that asks a host to say who is calling."""

    identifier = PRINCIPAL_KEY


class SdkServer(MCPServer[Any]):
    """Handles tools itself: the SDK ignores unknown arguments, and has another error format."""

    def __init__(self, tools: ToolSet, info: Json, instructions: str | None) -> None:
        super().__init__(
            info["name"],
            instructions=instructions,
            version=info["version"],
            log_level=None,
            extensions=[_PrincipalExtension()],
        )
        self._tools = tools

    def add_resource_function(
        self, function: Callable[..., Any], uri_template: str, mime_type: str | None
    ) -> None:
        self.resource(uri_template, mime_type=mime_type)(_with_caller(function))

    def add_prompt_function(self, function: Callable[..., Any]) -> None:
        self.prompt()(_with_caller(function))

    async def serve_lines(self, lines: MemoryObjectReceiveStream[str], output: object) -> None:
        """As on stdio. `output` has the `write` and `flush` of an async file."""
        server = self._lowlevel_server
        async with lines, stdio_server(cast(Any, lines), cast(Any, output)) as streams:
            await server.run(*streams, server.create_initialization_options())

    async def list_tools(self) -> list[Tool]:
        return list(map(Tool.model_validate, self._tools.definitions()))

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: _Context = None
    ) -> CallToolResult:
        result = await self._tools.call(name, arguments, lambda: _caller_of(context))
        return CallToolResult.model_validate(result)

    async def read_resource(
        self, uri: AnyUrl | str, context: _Context = None
    ) -> Iterable[ReadResourceContents] | InputRequiredResult:
        with _require_read(context):
            return await super().read_resource(uri, context)

    async def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, context: _Context = None
    ) -> GetPromptResult | InputRequiredResult:
        with _require_read(context):
            return await super().get_prompt(name, arguments, context)


def _caller_of(context: _Context) -> Caller:
    if context is None:
        return LOCAL
    request = context.request_context
    http_caller: Caller | None = None if request.request is None else request.request.user
    return identify_caller(request.meta or {}, http_caller)


@contextmanager
def _as_protocol_error() -> Generator[None]:
    """Resources and prompts have no error result, so a failure's JSON is the error's message."""
    try:
        yield
    except Failure as failure:
        raise MCPError(code=INVALID_PARAMS, message=failure.as_text()) from None


@contextmanager
def _require_read(context: _Context) -> Generator[None]:
    """Check the caller's `read` scope, and make the caller available to `_with_caller`."""
    with _as_protocol_error():
        caller = _caller_of(context)
        caller.require("read")
    token = _current_caller.set(caller)
    try:
        yield
    finally:
        _current_caller.reset(token)


def _with_caller(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` for the SDK: `caller` is filled in, and removed from the signature."""
    signature = inspect.signature(function, eval_str=True)
    visible = [parameter for name, parameter in signature.parameters.items() if name != "caller"]

    @functools.wraps(function)
    def call(**arguments: Any) -> Any:
        if "caller" in signature.parameters:
            arguments["caller"] = _current_caller.get()
        with _as_protocol_error():
            return function(**arguments)

    vars(call)["__signature__"] = signature.replace(parameters=visible)
    return call
