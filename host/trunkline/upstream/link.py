"""One live connection to a server. Requests and results are plain JSON, so that they pass whole."""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions, Dispatcher, ProgressFnT
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from trunkline.registry.schema import ServerSettings
from trunkline.upstream.answers import cleaned
from trunkline.upstream.channel import Channel
from trunkline.upstream.child import Child, run_child
from trunkline.upstream.faults import Fault, Lost, NotSent, SessionGone, Unproven
from trunkline.upstream.remote import Exchange, exchange, open_remote
from trunkline.upstream.switchboard import Switchboard
from trunkline_common.json_values import Json

CLIENT_INFO = {"name": "trunkline", "version": version("trunkline")}


class Link:
    def __init__(
        self, dispatcher: Dispatcher[Any], child: Child | None, board: Switchboard
    ) -> None:
        self.child, self.board = child, board
        self.declared = board.roots.capabilities(board.owner)
        """The client capabilities that an old server is told of."""
        self.shuns_probe = False
        self.protocol: str | None = None
        self.capabilities: Json = {}
        self.instructions: str | None = None
        self.ended = asyncio.Event()
        self._dispatcher = dispatcher
        self._log_level: str | None = None
        self._last_used = time.monotonic()
        self._busy = 0
        self._retired = False

    @property
    def modern(self) -> bool:
        return self.protocol in MODERN_PROTOCOL_VERSIONS

    @property
    def usable(self) -> bool:
        return not self._retired and not self.ended.is_set()

    @property
    def idle_for(self) -> float:
        return 0 if self._busy else time.monotonic() - self._last_used

    @contextmanager
    def in_use(self) -> Generator[None]:
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self._last_used = time.monotonic()
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Take no new requests, and end when those under way have."""
        self._retired = True
        if not self._busy:
            self.ended.set()

    async def request(
        self,
        method: str,
        params: Json,
        *,
        channel: Channel | None = None,
        on_progress: ProgressFnT | None = None,
        headers: Mapping[str, str] | None = None,
        once: bool = False,
    ) -> Json:
        """The result. Raises `MCPError` for the server's own error, `Fault` for no answer.

        `once` is for a request that may change something.
        """
        if self.ended.is_set():
            raise NotSent("the link had closed")
        options: CallOptions = {"on_progress": on_progress} if on_progress else {}
        with self.in_use(), self.board.serving(channel):
            if self.modern:
                declared = self.board.roots.capabilities(channel)
                meta: Json = {types.CLIENT_CAPABILITIES_META_KEY: declared}
                if channel and channel.log_level:
                    meta[types.LOG_LEVEL_META_KEY] = channel.log_level
                params = params | {"_meta": params.get("_meta", {}) | meta}
            elif channel and channel.log_level not in (None, self._log_level):
                await self._set_log_level(channel.log_level)
            return await self.send(method, params, self.protocol, options, headers, once=once)

    async def _set_log_level(self, level: str | None) -> None:
        self._log_level = level
        if "logging" in self.capabilities:
            with anyio.move_on_after(2), suppress(MCPError, Fault):
                await self.send("logging/setLevel", {"level": level}, self.protocol, {})

    async def send(
        self,
        method: str,
        params: Json,
        protocol: str | None,
        options: CallOptions,
        headers: Mapping[str, str] | None = None,
        *,
        once: bool = False,
    ) -> Json:
        """A request in a given revision, which does not keep a retired link alive.

        Every answer of a server passes here, and leaves with its secrets masked.
        """
        if protocol in MODERN_PROTOCOL_VERSIONS:
            envelope: Json = {
                types.PROTOCOL_VERSION_META_KEY: protocol,
                types.CLIENT_INFO_META_KEY: CLIENT_INFO,
                types.CLIENT_CAPABILITIES_META_KEY: {},
            }
            params = {**params, "_meta": envelope | params.get("_meta", {})}
        if self.child is None:
            options["headers"] = _headers(method, params, protocol) | dict(headers or {})
        token = exchange.set(http := Exchange(once=once, is_a_call=method == "tools/call"))
        try:
            raw = await self._dispatcher.send_raw_request(method, params, options)
        except MCPError as error:
            mask = self.board.secrets().in_errors
            error.error.message, error.error.data = mask.text(error.message), mask.value(error.data)
            if fault := await self._fault(error, http):
                fault.args = (mask.text(str(fault)),)
                raise fault from None
            raise
        except Fault as fault:
            if isinstance(fault, NotSent):
                self.retire()
                if self.child:  # why it stopped says more than its closed input
                    fault.args = (await self.child.epitaph(),)
            fault.args = (self.board.secrets().in_errors.text(str(fault)),)
            raise
        finally:
            exchange.reset(token)
        secrets = self.board.secrets()
        mask = secrets.in_errors if raw.get("isError") else secrets.in_results
        return await cleaned(raw, method, mask)

    async def notify(self, method: str) -> None:
        headers = _headers(method, {}, self.protocol)
        await self._dispatcher.notify(method, None, {"headers": headers})

    async def _fault(self, error: MCPError, http: Exchange) -> Fault | None:
        if isinstance(error, SessionNotFoundError):
            self.retire()
            return SessionGone("it no longer knows our session")
        if fault := http.fault(error.__cause__):
            return fault
        if isinstance(error, ConnectionClosedError) and self.child:
            self.ended.set()
            return Lost(await self.child.epitaph())
        if isinstance(error, ConnectionClosedError):
            return Lost(f"no readable answer came ({error.message[:200]})")
        return None if http.proves_an_answer(error.code) else Unproven(error)

    async def run(self, *, task_status: Any) -> None:
        try:
            board, intercept = self.board, partial(self.board.intercept, self)
            await self._dispatcher.run(board.asked, board.told, intercept, task_status=task_status)
        finally:
            self.ended.set()


@asynccontextmanager
async def open_link(
    name: str, settings: ServerSettings, folder: Path, board: Switchboard
) -> AsyncGenerator[Link]:
    """A link that has not negotiated yet."""
    async with AsyncExitStack() as stack:
        if settings.command:
            child = await stack.enter_async_context(run_child(settings, folder))
            link = Link(child.pipes, child, board)
        else:
            streams = await stack.enter_async_context(
                open_remote(settings, name, lambda token: board.secrets().learn(token))
            )
            link = Link(JSONRPCDispatcher[Any](*streams), None, board)
        tasks = await stack.enter_async_context(anyio.create_task_group())
        await tasks.start(link.run)
        yield link
        tasks.cancel_scope.cancel()


def _headers(method: str, params: Json, protocol: str | None) -> dict[str, str]:
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: protocol} if protocol else {}
    if protocol in MODERN_PROTOCOL_VERSIONS:
        headers[inbound.MCP_METHOD_HEADER] = method
        if key := inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
    return headers
