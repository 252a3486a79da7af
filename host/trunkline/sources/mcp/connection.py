"""One live connection to a server. Messages stay plain JSON, so that no field is lost."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import DeliveryError, Lost, NotSent, SessionExpired, UnconfirmedError
from trunkline.sources.mcp.answers import clean_answer
from trunkline.sources.mcp.child import ChildProcess, run_child
from trunkline.sources.mcp.exchange import HttpExchange, current_exchange
from trunkline.sources.mcp.http_access import HttpAccess
from trunkline.sources.mcp.inbound import InboundRouter
from trunkline.sources.mcp.rpc_connection import (
    InboundHandlers,
    OnProgress,
    RequestOptions,
    RpcConnection,
)
from trunkline.sources.mcp.sandbox import Sandbox
from trunkline.sources.server_log import ServerLog
from trunkline.sources.source import ListName
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    UNSUPPORTED_PROTOCOL_VERSION,
    ConnectionEnded,
    RpcError,
    UnknownSession,
)
from trunkline_common.protocol.revisions import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    LOG_LEVEL_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    STATELESS_REVISIONS,
)

HOST_INFO = {"name": "trunkline", "version": version("trunkline")}
_SESSION_LOST = "it no longer knows our session"
_PROBE_SECONDS = 5
_ERRORS_OF_ONE_REQUEST = (INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY)


class ServerConnection:
    """An open connection to an MCP server, with what was negotiated on it."""

    def __init__(
        self,
        rpc: RpcConnection,
        child: ChildProcess | None,
        router: InboundRouter,
        on_list_changed: "OnListChanged",
    ) -> None:
        self._on_list_changed = partial(on_list_changed, self)
        self.child, self.router = child, router
        self.client_capabilities = router.roots.capabilities(router.owner)
        """What `initialize` tells the server."""
        self.skips_probe = self.has_session_id = False
        self.chose_session = False
        """Whether it has a session although the server may speak the stateless revision too."""
        self.protocol: str | None = None
        self.capabilities: Json = {}
        self.instructions: str | None = None
        self.ended = asyncio.Event()
        self._rpc = rpc
        self._log_level: str | None = None
        self._last_used = time.monotonic()
        self._busy = self._watches = 0
        self._calls: list[Callable[[], bool]] = []
        """For each open request but those for the list of tools, whether it has timed out."""
        self._retired = False

    @property
    def is_stateless(self) -> bool:
        return self.protocol in STATELESS_REVISIONS

    def offers(self, capability: str, flag: str) -> bool:
        return bool(as_object(self.capabilities.get(capability)).get(flag))

    @property
    def offers_subscriptions(self) -> bool:
        return self.offers("resources", "subscribe")

    @property
    def is_usable(self) -> bool:
        return not self._retired and not self.ended.is_set()

    @property
    def has_open_call(self) -> bool:
        """That includes a write which has timed out, since the server may still be doing it."""
        return bool(self._calls)

    @property
    def may_queue_requests(self) -> bool:
        """Many a child process answers one request at a time, so a call delays any other."""
        return self.child is not None and not all(has_timed_out() for has_timed_out in self._calls)

    @property
    def idle_seconds(self) -> float:
        return 0 if self._busy or self._watches else time.monotonic() - self._last_used

    @contextmanager
    def in_use(self) -> Generator[None]:
        self._busy += 1
        try:
            yield
        finally:
            self._end_use()

    def _end_use(self) -> None:
        self._busy -= 1
        self._last_used = time.monotonic()
        if self._retired:
            self.retire()

    @contextmanager
    def watching(self) -> Generator[None]:
        """It is not idle meanwhile. But a watch never ends by itself, so `retire` does not wait."""
        self._watches += 1
        try:
            yield
        finally:
            self._watches -= 1
            self._last_used = time.monotonic()

    def retire(self) -> None:
        """Take no new requests, and end when the running ones have."""
        self._retired = True
        if not self._busy:
            self.ended.set()

    async def request(
        self,
        method: str,
        params: Json,
        *,
        channel: ClientChannel | None = None,
        on_progress: OnProgress | None = None,
        headers: Mapping[str, str] | None = None,
        is_write: bool = False,
        has_timed_out: Callable[[], bool] = lambda: False,
    ) -> Json:
        """The result. Raises `RpcError` for the server's own error, `DeliveryError` for no answer.

        `is_write` is for a request that may change something.
        """
        if self.ended.is_set():
            raise NotSent("the connection had closed")
        options: RequestOptions = {"on_progress": on_progress} if on_progress else {}
        is_call = method != "tools/list"
        self._busy += 1
        if is_call:
            self._calls.append(has_timed_out)
        try:
            with self.router.serving(channel):
                if self.is_stateless:
                    params = params | {
                        "_meta": params.get("_meta", {}) | self._client_meta(channel)
                    }
                elif channel and channel.log_level not in (None, self._log_level):
                    await self._set_log_level(channel.log_level)
                return await self.send(
                    method, params, self.protocol, options, headers, is_write=is_write
                )
        finally:
            if is_call:
                self._calls.remove(has_timed_out)
            self._end_use()

    def _client_meta(self, channel: ClientChannel | None) -> Json:
        meta: Json = {CLIENT_CAPABILITIES_META_KEY: self.router.roots.capabilities(channel)}
        if channel and channel.log_level:
            meta[LOG_LEVEL_META_KEY] = channel.log_level
        return meta

    async def _set_log_level(self, level: str | None) -> None:
        self._log_level = level
        if "logging" in self.capabilities:
            with anyio.move_on_after(2), suppress(RpcError, DeliveryError):
                await self.send("logging/setLevel", {"level": level}, self.protocol, {})

    async def send(
        self,
        method: str,
        params: Json,
        protocol: str | None,
        options: RequestOptions,
        headers: Mapping[str, str] | None = None,
        *,
        is_write: bool = False,
    ) -> Json:
        """A request in a given revision, which does not keep a retired connection alive.

        Every answer of a server passes here, and leaves with its secrets masked.
        """
        http = HttpExchange(is_write=is_write, is_tool_call=method == "tools/call")
        try:
            raw = await self._dispatch(method, params, protocol, options, headers, http)
        except RpcError as error:
            if self.protocol:
                await self._check_session(method, error, http)
            mask = self.router.secrets().in_errors
            error.message, error.data = mask.text(error.message), mask.value(error.data)
            if delivery_error := await self._delivery_error(error, http):
                delivery_error.args = (mask.text(str(delivery_error)),)
                raise delivery_error from None
            raise
        except DeliveryError as delivery_error:
            if isinstance(delivery_error, NotSent):
                self.retire()
                if self.child:  # why it stopped says more than its closed input
                    delivery_error.args = (await self.child.exit_reason(),)
            delivery_error.args = (self.router.secrets().in_errors.text(str(delivery_error)),)
            raise
        self.has_session_id |= http.has_session_id
        secrets = self.router.secrets()
        mask = secrets.in_errors if raw.get("isError") else secrets.in_results
        return await clean_answer(raw, method, mask)

    async def notify(self, method: str) -> None:
        await self._rpc.notify(method, self.protocol)

    async def announce_roots(self) -> None:
        await self.notify("notifications/roots/list_changed")

    async def wait_for_roots(self) -> None:
        """If the server's request for them failed, it is invited once to ask again."""

        async def ping() -> None:
            with suppress(RpcError, DeliveryError):
                await self.send("ping", {}, self.protocol, {"cancel_on_abandon": False})

        with self.in_use():
            await self.router.roots_wait.wait(ping)
            if self.router.roots_wait.has_failed:
                self.router.roots_wait.expect()
                await self.announce_roots()
            await self.router.roots_wait.wait(ping)

    async def _dispatch(
        self,
        method: str,
        params: Json,
        protocol: str | None,
        options: RequestOptions,
        headers: Mapping[str, str] | None,
        http: HttpExchange,
    ) -> Json:
        if protocol in STATELESS_REVISIONS:
            envelope: Json = {
                PROTOCOL_VERSION_META_KEY: protocol,
                CLIENT_INFO_META_KEY: HOST_INFO,
                CLIENT_CAPABILITIES_META_KEY: {},
            }
            params = {**params, "_meta": envelope | params.get("_meta", {})}
        options["revision"] = protocol
        if headers:
            options["headers"] = dict(headers)
        token = current_exchange.set(http)
        try:
            return await self._rpc.request(method, params, options)
        finally:
            current_exchange.reset(token)

    async def _check_session(self, method: str, error: RpcError, http: HttpExchange) -> None:
        """Retire the connection if a request that used to work is now refused like this one.

        That finds a lost session, and a server that now speaks another revision. Raises
        `SessionExpired` if the request may be sent again, and `Lost` if a write is in doubt.
        """
        if not http.may_mean_a_lost_session(error):
            return
        if self.is_stateless and error.code in _ERRORS_OF_ONE_REQUEST:
            return
        probe_method, probe = self._choose_probe(method, error, http), HttpExchange()
        try:
            with anyio.move_on_after(_PROBE_SECONDS), suppress(DeliveryError):
                await self._dispatch(probe_method, {}, self.protocol, {}, None, probe)
        except RpcError as again:
            is_alike = (probe.status, again.code) == (http.status, error.code)
            if not is_alike or again.code == METHOD_NOT_FOUND:
                return
            self.retire()
            if not http.is_write:
                raise SessionExpired(_SESSION_LOST) from None
            if (again.message, probe.error_text) != (error.message, http.error_text):
                raise Lost("it failed, and ended our session") from None
            is_wrong_revision = error.code == UNSUPPORTED_PROTOCOL_VERSION
            if http.proves_a_refusal and (http.blames_session(error) or is_wrong_revision):
                raise SessionExpired(_SESSION_LOST) from None

    def _choose_probe(self, method: str, error: RpcError, http: HttpExchange) -> str:
        """A plain HTTP 500 may be a fault of the list itself, and then the list proves nothing."""
        if http.status == 500 and not http.blames_session(error):
            if self.is_stateless:
                return "server/discover"
            if method == "tools/list":
                return "ping"
        return "tools/list" if "tools" in self.capabilities else "ping"

    async def _delivery_error(self, error: RpcError, http: HttpExchange) -> DeliveryError | None:
        if isinstance(error, UnknownSession):
            self.retire()
            return SessionExpired(_SESSION_LOST)
        if delivery_error := http.delivery_error(error.__cause__):
            return delivery_error
        if isinstance(error, ConnectionEnded) and self.child:
            self.ended.set()
            return Lost(await self.child.exit_reason())
        if isinstance(error, ConnectionEnded):
            return Lost(f"no readable answer came ({error.message[:200]})")
        return None if http.proves_an_answer(error.code) else UnconfirmedError(error)

    async def run(self, *, task_status: Any) -> None:
        on_notification = partial(self.router.on_notification, self._on_list_changed)
        try:
            await self._rpc.run(
                InboundHandlers(self.router.on_request, on_notification), task_status=task_status
            )
        finally:
            self.ended.set()


OnListChanged = Callable[[ServerConnection, ListName], None]


@asynccontextmanager
async def open_connection(
    settings: ServerSettings,
    folder: Path,
    sandbox: Sandbox | None,
    log: ServerLog,
    access: HttpAccess,
    router: InboundRouter,
    on_list_changed: OnListChanged,
) -> AsyncGenerator[ServerConnection]:
    """A connection that has not negotiated yet."""
    async with AsyncExitStack() as stack:
        if settings.command:
            child = await stack.enter_async_context(run_child(settings, folder, sandbox, log))
            connection = ServerConnection(child.pipes, child, router, on_list_changed)
        else:
            from trunkline.sources.mcp.remote import open_remote

            remote = await stack.enter_async_context(open_remote(settings, access))
            connection = ServerConnection(remote, None, router, on_list_changed)
        tasks = await stack.enter_async_context(anyio.create_task_group())
        await tasks.start(connection.run)
        yield connection
        tasks.cancel_scope.cancel()
