"""An MCP server made of blocking functions. Each runs in a thread, after a scope check."""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_thread
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolResult,
    GetPromptResult,
    InputRequiredResult,
    TextContent,
    Tool,
)
from pydantic import AnyUrl, BaseModel

from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.garbage import end_start
from trunkline_common.logs import json_handler
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.http import Ping, serve_http
from trunkline_common.server_kit.identity import PrincipalExtension, identify_caller
from trunkline_common.server_kit.options import DEFAULT_HOST
from trunkline_common.server_kit.tokens import TokenFile
from trunkline_common.server_kit.tool import Effect, ServedTool

_ToolFunction = TypeVar("_ToolFunction", bound=Callable[..., BaseModel])
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Context = Context[Any, Any] | None

_log = logging.getLogger(__name__)
# The SDK calls resource and prompt functions itself, and passes no context to a fixed resource.
_current_caller: ContextVar[Caller] = ContextVar("reader")


class Service:
    """An MCP server whose tools, resources and prompts are plain functions.

    A function's parameter named `caller` receives the `Caller`, and appears in no schema.
    """

    def __init__(
        self, name: str, instructions: str | None = None, ping: Ping | None = None
    ) -> None:
        self.name, self._ping = name, ping
        self._tools: dict[str, ServedTool] = {}
        self.server: MCPServer[Any] = _Server(name, instructions, self._tools)

    def tool(
        self,
        *,
        effect: Effect,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
        scope: str | None = None,
        meta: dict[str, Any] | None = None,
    ) -> Callable[[_ToolFunction], _ToolFunction]:
        """Serve a function that returns a model. It needs `scope`: by default `read` or `write`."""

        def register(function: _ToolFunction) -> _ToolFunction:
            tool = ServedTool.of(
                function,
                effect=effect,
                name=name,
                title=title,
                description=description,
                idempotent=idempotent,
                scope=scope,
                meta=meta,
            )
            self._tools[tool.definition.name] = tool
            return function

        return register

    def resource(
        self, uri_template: str, *, mime_type: str | None = None
    ) -> Callable[[_Function], _Function]:
        """Serve a function that returns text, bytes or a model under a URI."""

        def register(function: _Function) -> _Function:
            self.server.resource(uri_template, mime_type=mime_type)(_with_caller(function))
            return function

        return register

    def prompt(self, function: _Function) -> _Function:
        self.server.prompt()(_with_caller(function))
        return function

    def serve(
        self, http: int | None = None, host: str = DEFAULT_HOST, tokens: Path | None = None
    ) -> None:
        """Serve on stdio, or on the port `http`, until the client disconnects or a signal."""
        _start_logging()
        end_start()
        if http is not None:
            token_file = TokenFile(tokens, self.name) if tokens else None
            serve_http(self.server, host, http, token_file, self._ping)
        elif tokens or host != DEFAULT_HOST:
            raise UsageError("--tokens and --host apply to HTTP only. Add --http PORT.")
        else:
            self.server.run()


class _Server(MCPServer[Any]):
    """Handles tools itself: the SDK ignores unknown arguments, and has another error format."""

    def __init__(self, name: str, instructions: str | None, tools: dict[str, ServedTool]) -> None:
        super().__init__(
            f"trunkline-{name}",
            instructions=instructions,
            version=version("trunkline"),
            log_level=None,
            extensions=[PrincipalExtension()],
        )
        self._tools = tools

    async def list_tools(self) -> list[Tool]:
        return [tool.definition for tool in self._tools.values()]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: _Context = None
    ) -> CallToolResult:
        tool = self._tools.get(name)
        try:
            if tool is None:
                known = ", ".join(self._tools)
                raise Failure(Code.UNKNOWN_TOOL, f"No tool is named {name[:100]!r}. Use: {known}.")
            return await anyio.to_thread.run_sync(tool.call, _caller_of(context), arguments)
        except Exception as error:
            text = _as_failure(error, is_write=tool is not None and tool.is_write).as_text()
            return CallToolResult(content=[TextContent(text=text)], is_error=True)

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
    return LOCAL if context is None else identify_caller(context.request_context)


def _as_failure(error: Exception, *, is_write: bool) -> Failure:
    """A write may crash after it has taken effect, and a plain failure would invite a repeat."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, TrunklineError):
        return Failure(Code.DOWNSTREAM_ERROR, str(error))
    _log.error("A tool crashed", exc_info=error)
    message = f"The tool failed with {type(error).__name__}. The server's log has the details."
    if is_write:
        return Failure(Code.OUTCOME_UNKNOWN, f"{message} The write may have happened.")
    return Failure(Code.DOWNSTREAM_ERROR, message)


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


def _start_logging() -> None:
    level = os.environ.get("LOG_LEVEL") or "warning"
    if level.upper() not in logging.getLevelNamesMapping():
        raise UsageError(f"LOG_LEVEL is {level!r}. Use debug, info, warning or error.")
    handlers = [json_handler() or logging.StreamHandler()]
    logging.basicConfig(
        level=level.upper(), handlers=handlers, format="%(levelname)s %(name)s: %(message)s"
    )
