"""An MCP server made of blocking functions. Each runs in a thread, after a scope check."""

import logging
import os
import sys
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from pydantic import BaseModel

from trunkline_common.errors import UsageError
from trunkline_common.garbage import end_start
from trunkline_common.logs import json_handler
from trunkline_common.server_kit.options import DEFAULT_HOST
from trunkline_common.server_kit.stdio import StdioServer
from trunkline_common.server_kit.tool import Effect, ServedTool, ToolSet

if TYPE_CHECKING:
    from trunkline_common.server_kit.http import Ping
    from trunkline_common.server_kit.sdk_server import SdkServer

_ToolFunction = TypeVar("_ToolFunction", bound=Callable[..., BaseModel])
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Service:
    """An MCP server whose tools, resources and prompts are plain functions.

    A function's parameter named `caller` receives the `Caller`, and appears in no schema.
    """

    def __init__(
        self, name: str, instructions: str | None = None, ping: "Ping | None" = None
    ) -> None:
        self.name, self._ping = name, ping
        self._info = {"name": f"trunkline-{name}", "version": version("trunkline")}
        self._instructions, self._tools = instructions, ToolSet()
        self._resources: list[tuple[Callable[..., Any], str, str | None]] = []
        self._prompts: list[Callable[..., Any]] = []

    @cached_property
    def server(self) -> "SdkServer":
        """It has the resources and prompts that were added before its first use."""
        from trunkline_common.server_kit.sdk_server import SdkServer

        server = SdkServer(self._tools, self._info, self._instructions)
        for function, uri_template, mime_type in self._resources:
            server.add_resource_function(function, uri_template, mime_type)
        for function in self._prompts:
            server.add_prompt_function(function)
        return server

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
            self._tools.add(tool)
            return function

        return register

    def resource(
        self, uri_template: str, *, mime_type: str | None = None
    ) -> Callable[[_Function], _Function]:
        """Serve a function that returns text, bytes or a model under a URI."""

        def register(function: _Function) -> _Function:
            self._resources.append((function, uri_template, mime_type))
            return function

        return register

    def prompt(self, function: _Function) -> _Function:
        self._prompts.append(function)
        return function

    def serve(
        self, http: int | None = None, host: str = DEFAULT_HOST, tokens: Path | None = None
    ) -> None:
        """Serve on stdio, or on the port `http`, until the client disconnects or a signal."""
        _start_logging()
        if http is not None:
            self._serve_http(http, host, tokens)
        elif tokens or host != DEFAULT_HOST:
            raise UsageError("--tokens and --host apply to HTTP only. Add --http PORT.")
        else:
            self._serve_stdio()

    def _serve_http(self, port: int, host: str, tokens: Path | None) -> None:
        from trunkline_common.server_kit.http import serve_http
        from trunkline_common.server_kit.tokens import TokenFile

        server, token_file = self.server, TokenFile(tokens, self.name) if tokens else None
        end_start()
        serve_http(server, host, port, token_file, self._ping)

    def _serve_stdio(self) -> None:
        end_start()
        # `StdioServer` is untried on Windows, and only the SDK makes spans if tracing is set up.
        if sys.platform == "win32" or "opentelemetry.sdk.trace" in sys.modules:
            self.server.run()
        else:
            stdio = StdioServer(self._tools, self._info, self._instructions, lambda: self.server)
            anyio.run(stdio.serve)


def _start_logging() -> None:
    level = os.environ.get("LOG_LEVEL") or "warning"
    if level.upper() not in logging.getLevelNamesMapping():
        raise UsageError(f"LOG_LEVEL is {level!r}. Use debug, info, warning or error.")
    handlers = [json_handler() or logging.StreamHandler()]
    logging.basicConfig(
        level=level.upper(), handlers=handlers, format="%(levelname)s %(name)s: %(message)s"
    )
