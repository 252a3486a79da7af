"""A server on stdio that lists and calls its tools for a stateless client without the SDK.

Importing the SDK takes longer than all the rest of a server's start, and a host that starts a
server for one call sends nothing else. The SDK is loaded for the first other message, such as a
request for a resource, and serves the whole connection of a client that opens a session.
"""

import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectSendStream
from pydantic_core import from_json, to_json

from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.protocol import errors, revisions
from trunkline_common.protocol.revisions import LATEST_STATELESS_REVISION, PROTOCOL_VERSION_META_KEY
from trunkline_common.server_kit.caller import PRINCIPAL_KEY
from trunkline_common.server_kit.identity import identify_caller
from trunkline_common.server_kit.tool import ToolSet
from trunkline_common.standard_streams import read_until_end, take_stdio

if TYPE_CHECKING:
    from trunkline_common.server_kit.sdk_server import SdkServer

_CAPABILITIES: Json = {
    "extensions": {PRINCIPAL_KEY: {}},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "tools": {"listChanged": True},
}
_LIST_FILTERS = ("toolsListChanged", "promptsListChanged", "resourcesListChanged")
_NOT_CACHEABLE: Json = {"cacheScope": "private", "ttlMs": 0}

_RequestId = str | int


@dataclass(frozen=True)
class _Request:
    id: _RequestId
    method: str
    meta: Json
    params: Json
    """Without `_meta`."""


class _Output:
    """The server's end of stdout. Each write is a whole message, from any thread."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()

    async def write(self, line: str | bytes) -> None:
        await anyio.to_thread.run_sync(
            self._write, line.encode() if isinstance(line, str) else line
        )

    async def flush(self) -> None:
        """`write` has done it. The SDK calls both."""

    def _write(self, line: bytes) -> None:
        with self._lock, suppress(BrokenPipeError):  # the client is gone, and stdin ends too
            self._file.write(line)
            self._file.flush()


class StdioServer:
    """The one connection of a server on stdio. It gives the SDK what it does not answer itself."""

    def __init__(
        self, tools: ToolSet, info: Json, instructions: str | None, sdk: Callable[[], "SdkServer"]
    ) -> None:
        self._tools, self._info, self._instructions, self._load_sdk = tools, info, instructions, sdk
        self._is_stateless = False
        """Whether the client's first message was answered here."""
        self._open_requests: dict[_RequestId, anyio.CancelScope] = {}
        self._to_sdk: MemoryObjectSendStream[str] | None = None
        stdin, stdout = take_stdio()
        self._input = os.fdopen(stdin, encoding="utf-8", errors="replace", closefd=False)
        self._output = _Output(os.fdopen(stdout, "wb", closefd=False))

    async def serve(self) -> None:
        """Until stdin ends. A tool that still runs then is cancelled, and waited for."""
        async with anyio.create_task_group() as tasks:
            async for line in read_until_end(self._input.readline):
                if not await self._take(_parse(line), tasks):
                    await self._give_to_sdk(line, tasks)
            if self._to_sdk:
                self._to_sdk.close()
            for id_, scope in list(self._open_requests.items()):
                scope.cancel()
                await self._refuse(id_, errors.CONNECTION_CLOSED, "Connection closed")

    async def _take(self, message: Json, tasks: TaskGroup) -> bool:
        """False if the message is for the SDK."""
        if self._to_sdk and not self._is_stateless:
            return False
        if (request := _as_request(message)) is None:
            return self._cancel(message)
        if handler := self._handler_of(request):
            self._is_stateless = True
            scope = self._open_requests[request.id] = anyio.CancelScope()
            tasks.start_soon(self._answer, request.id, handler, scope)
            return True
        return self._is_stateless and await self._refuse_session_request(request)

    def _handler_of(self, request: _Request) -> Callable[[], Awaitable[Json]] | None:
        """None for another method, and for any doubt about the request. The SDK words the error."""
        capabilities = request.meta.get(revisions.CLIENT_CAPABILITIES_META_KEY)
        revision = request.meta.get(PROTOCOL_VERSION_META_KEY)
        if revision != LATEST_STATELESS_REVISION or not is_object(capabilities):
            return None
        params = request.params
        match request.method:
            case "server/discover" if not params:
                return self._discover
            case "tools/list" if not params:
                return self._list_tools
            case "tools/call" if _is_plain_call(params):
                return lambda: self._call_tool(request)
            case "subscriptions/listen" if _is_plain_subscription(params):
                return lambda: self._listen(request)
            case _:
                return None

    async def _answer(
        self, id_: _RequestId, handler: Callable[[], Awaitable[Json]], scope: anyio.CancelScope
    ) -> None:
        with scope:
            result = await handler()
            if self._open_requests.get(id_) is scope:
                del self._open_requests[id_]
            stamp = {
                "resultType": "complete",
                "_meta": {revisions.SERVER_INFO_META_KEY: self._info},
            }
            await self._send({"id": id_, "result": result | stamp})

    async def _discover(self) -> Json:
        found = {
            "capabilities": _CAPABILITIES,
            "supportedVersions": [LATEST_STATELESS_REVISION],
            **_NOT_CACHEABLE,
        }
        return found | {"instructions": self._instructions} if self._instructions else found

    async def _list_tools(self) -> Json:
        return {"tools": self._tools.definitions(), **_NOT_CACHEABLE}

    async def _call_tool(self, request: _Request) -> Json:
        name, arguments = request.params["name"], as_object(request.params.get("arguments"))
        return await self._tools.call(name, arguments, lambda: identify_caller(request.meta))

    async def _listen(self, request: _Request) -> Json:
        """Our servers' lists never change, so the stream is silent until it is cancelled."""
        params = request.params | {"_meta": {revisions.SUBSCRIPTION_ID_META_KEY: request.id}}
        await self._send({"method": "notifications/subscriptions/acknowledged", "params": params})
        await anyio.sleep_forever()
        return {}

    def _cancel(self, message: Json) -> bool:
        """Whether it is the cancellation of a request that was taken here."""
        if message.get("method") != "notifications/cancelled" or not self._is_stateless:
            return False
        id_ = as_object(message.get("params")).get("requestId")
        if isinstance(id_, _RequestId) and (scope := self._open_requests.pop(id_, None)):
            scope.cancel()
            return True
        return self._to_sdk is None

    async def _refuse_session_request(self, request: _Request) -> bool:
        """The SDK has not seen how the connection began, so it would open a session for one."""
        if request.method == "initialize":
            text = f"This connection uses {LATEST_STATELESS_REVISION}, which has no `initialize`."
            data = {
                "supported": [LATEST_STATELESS_REVISION],
                "requested": request.params.get("protocolVersion"),
            }
            await self._refuse(request.id, errors.UNSUPPORTED_PROTOCOL_VERSION, text, data=data)
        elif PROTOCOL_VERSION_META_KEY not in request.meta:
            await self._refuse(
                request.id, errors.INVALID_PARAMS, f"`_meta` lacks {PROTOCOL_VERSION_META_KEY}."
            )
        else:
            return False
        return True

    async def _give_to_sdk(self, line: str, tasks: TaskGroup) -> None:
        if self._to_sdk is None:
            server = await anyio.to_thread.run_sync(self._load_sdk)
            self._to_sdk, lines = anyio.create_memory_object_stream[str]()
            tasks.start_soon(server.serve_lines, lines, self._output)
        await self._to_sdk.send(line)

    async def _refuse(self, id_: _RequestId, code: int, message: str, data: object = None) -> None:
        await self._send(errors.RpcError(code, message, data).as_answer(id_))

    async def _send(self, message: Json) -> None:
        await self._output.write(to_json({"jsonrpc": "2.0"} | message, inf_nan_mode="null") + b"\n")


def _parse(line: str) -> Json:
    try:
        return as_object(from_json(line))
    except ValueError:
        return {}


def _as_request(message: Json) -> _Request | None:
    id_, method, params = message.get("id"), message.get("method"), message.get("params")
    if message.get("jsonrpc") != "2.0" or not isinstance(method, str):
        return None
    if not isinstance(id_, _RequestId) or isinstance(id_, bool):
        return None
    others = dict(as_object(params))
    return _Request(id_, method, as_object(others.pop("_meta", None)), others)


def _is_plain_call(params: Json) -> bool:
    has_name = isinstance(params.get("name"), str)
    has_arguments = is_object(params.get("arguments", {}))
    return has_name and has_arguments and params.keys() <= {"name", "arguments"}


def _is_plain_subscription(params: Json) -> bool:
    wanted = params.get("notifications")
    if not is_object(wanted) or len(params) > 1:
        return False
    return all(name in _LIST_FILTERS and value is True for name, value in wanted.items())
