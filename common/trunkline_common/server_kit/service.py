"""A server made of plain, blocking functions, each run in a thread for a checked caller."""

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
from trunkline_common.logs import json_handler
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.http import Ping, serve_http
from trunkline_common.server_kit.identity import PrincipalExtension, identify
from trunkline_common.server_kit.options import DEFAULT_HOST
from trunkline_common.server_kit.tokens import Tokens
from trunkline_common.server_kit.tool import Effect, ServedTool

_ToolFunction = TypeVar("_ToolFunction", bound=Callable[..., BaseModel])
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Context = Context[Any, Any] | None

_log = logging.getLogger(__name__)
# The SDK calls resource and prompt functions itself, and passes no context to a fixed resource.
_reader: ContextVar[Caller] = ContextVar("reader")


class Service:
    """A function's parameter named `caller` is filled with the `Caller`, and is in no schema."""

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
            )
            self._tools[tool.definition.name] = tool
            return function

        return register

    def resource(
        self, uri_template: str, *, mime_type: str | None = None
    ) -> Callable[[_Function], _Function]:
        """Serve a function that returns text, bytes or a model under a URI."""

        def register(function: _Function) -> _Function:
            self.server.resource(uri_template, mime_type=mime_type)(_for_reader(function))
            return function

        return register

    def prompt(self, function: _Function) -> _Function:
        self.server.prompt()(_for_reader(function))
        return function

    def serve(
        self, http: int | None = None, host: str = DEFAULT_HOST, tokens: Path | None = None
    ) -> None:
        """Answer on stdio, or on the port `http`, until the client leaves or a signal comes."""
        _start_logging()
        if http is not None:
            known = Tokens(tokens, self.name) if tokens else None
            serve_http(self.server, host, http, known, self._ping)
        elif tokens or host != DEFAULT_HOST:
            raise UsageError("--tokens and --host apply to HTTP only. Add --http PORT.")
        else:
            self.server.run()


class _Server(MCPServer[Any]):
    """The SDK's own tools ignore unknown arguments and word their errors in another form."""

    def __init__(self, name: str, instructions: str | None, tools: dict[str, ServedTool]) -> None:
        super().__init__(
            f"trunkline-{name}",
            instructions=instructions,
            version=version("trunkline"),
            log_level=None,
            extensions=[PrincipalExtension()],
        )
        self._served = tools

    async def list_tools(self) -> list[Tool]:
        return [tool.definition for tool in self._served.values()]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: _Context = None
    ) -> CallToolResult:
        try:
            if name not in self._served:
                known = ", ".join(self._served)
                raise Failure(Code.UNKNOWN_TOOL, f"No tool is named {name[:100]!r}. Use: {known}.")
            call = self._served[name].call
            return await anyio.to_thread.run_sync(call, _caller(context), arguments)
        except Exception as error:
            text = _as_failure(error).as_text()
            return CallToolResult(content=[TextContent(text=text)], is_error=True)

    async def read_resource(
        self, uri: AnyUrl | str, context: _Context = None
    ) -> Iterable[ReadResourceContents] | InputRequiredResult:
        with _reading(context):
            return await super().read_resource(uri, context)

    async def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, context: _Context = None
    ) -> GetPromptResult | InputRequiredResult:
        with _reading(context):
            return await super().get_prompt(name, arguments, context)


def _caller(context: _Context) -> Caller:
    return LOCAL if context is None else identify(context.request_context)


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, TrunklineError):
        return Failure(Code.DOWNSTREAM_ERROR, str(error))
    _log.error("A tool crashed", exc_info=error)
    message = f"The tool failed with {type(error).__name__}. The server's log has the details."
    return Failure(Code.DOWNSTREAM_ERROR, message)


@contextmanager
def _as_protocol_error() -> Generator[None]:
    """Resources and prompts have no error result, so the error form is the error's message."""
    try:
        yield
    except Failure as failure:
        raise MCPError(code=INVALID_PARAMS, message=failure.as_text()) from None


@contextmanager
def _reading(context: _Context) -> Generator[None]:
    with _as_protocol_error():
        caller = _caller(context)
        caller.require("read")
    token = _reader.set(caller)
    try:
        yield
    finally:
        _reader.reset(token)


def _for_reader(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as the SDK should see it: with `caller` filled in, and out of its signature."""
    signature = inspect.signature(function, eval_str=True)
    shown = [parameter for name, parameter in signature.parameters.items() if name != "caller"]

    @functools.wraps(function)
    def call(**arguments: Any) -> Any:
        if "caller" in signature.parameters:
            arguments["caller"] = _reader.get()
        with _as_protocol_error():
            return function(**arguments)

    vars(call)["__signature__"] = signature.replace(parameters=shown)
    return call


def _start_logging() -> None:
    level = os.environ.get("LOG_LEVEL") or "warning"
    if level.upper() not in logging.getLevelNamesMapping():
        raise UsageError(f"LOG_LEVEL is {level!r}. Use debug, info, warning or error.")
    handlers = [json_handler() or logging.StreamHandler()]
    logging.basicConfig(
        level=level.upper(), handlers=handlers, format="%(levelname)s %(name)s: %(message)s"
    )
