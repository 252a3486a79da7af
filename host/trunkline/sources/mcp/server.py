"""An MCP server of the registry: its tools, and which connection serves which caller."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

import anyio
from mcp import MCPError
from mcp.shared.dispatcher import ProgressFnT

from trunkline.registry.loader import Registry
from trunkline.registry.schema import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import CannotStart, DeliveryError, SessionExpired
from trunkline.sources.listings import Listing
from trunkline.sources.mcp.connection import ServerConnection, open_connection
from trunkline.sources.mcp.inbound import InboundRouter
from trunkline.sources.mcp.negotiation import list_all
from trunkline.sources.mcp.own_servers import search_environment
from trunkline.sources.mcp.reconnector import ConnectionRecipe, Reconnector
from trunkline.sources.mcp.refresher import POLL_SECONDS, ToolListRefresher
from trunkline.sources.mcp.roots import RootsSetting
from trunkline.sources.mcp.rounds import CallRounds
from trunkline.sources.mcp.subscriptions import listen_for_changes
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline.sources.source import ListChange, ListName, Location, SharedState, ToolSource
from trunkline_common.json_values import Json, as_object, compact_json
from trunkline_common.server_kit.caller import PRINCIPAL_KEY

log = logging.getLogger(__name__)

_MAX_SESSION_TRIES = 10
_SKIP_PROBE_SECONDS = 86_400
"""How long a server that exited on `server/discover`, or ignored it, is not sent it again."""
_ADDRESS_KEYS = {"command", "args", "url"}
_ACCOUNT_KEYS = _ADDRESS_KEYS | {"env", "cwd", "headers"}
_CONNECTION_KEYS = _ADDRESS_KEYS | {"env", "headers", "transport", "oauth", "roots", "protocol"}


class McpServer(ToolSource[ToolRequest]):
    """An MCP server, as a child process or at a URL.

    All callers share its main connection, unless it speaks a revision that has sessions.
    """

    masks_credentials = True  # `ServerConnection` and `InboundRouter` do it, also for questions

    def __init__(self, name: str, registry: Registry, shared: SharedState) -> None:
        settings = registry.settings.servers[name]
        super().__init__(name, settings, shared)
        self.server_settings = settings
        """`settings`, with the type that has the keys of an MCP server."""
        self._folder = registry.locate(settings.cwd or ".")
        self._roots = RootsSetting.of(settings, registry)
        self._search_env = search_environment(settings, registry)
        self._connection_key = _connection_key(settings, registry)
        self.cache = shared.cache.namespace([name, self._connection_key])
        self._main = Reconnector(self._recipe(None))
        self._main_is_taken = False
        self._sessions: dict[tuple[str, str], Reconnector] = {}
        """By principal and client capabilities."""
        self._session_tools: dict[ServerConnection, list[object]] = {}
        """A server may offer more in one session, such as to a client that can elicit."""
        self._refresher = ToolListRefresher(name, self._list)
        self._relisting: asyncio.Task[None] | None = None
        self._stale: set[ServerConnection] = set()
        """The connections on which a change of tools was announced."""

    async def list_tools(self) -> None:
        await self.connection()

    async def call(self, request: ToolRequest) -> Result:
        rounds = CallRounds(
            request, self.request, self._roots, self.shared.secrets, over_http=self.is_remote
        )
        return await rounds.run()

    async def close(self) -> None:
        self._refresher.close()
        if self._relisting:
            self._relisting.cancel()
        await asyncio.gather(*(one.close() for one in {self._main, *self._sessions.values()}))

    @property
    def error(self) -> str | None:
        return self.disabled_reason or self._main.error

    @property
    def stderr_tail(self) -> str:
        return self._main.stderr_tail

    @property
    def is_ready(self) -> bool:
        return self._main.live is not None and self._relisting is None

    @property
    def is_idle(self) -> bool:
        return self.listing is not None and self._main.live is None

    @property
    def is_remote(self) -> bool:
        return bool(self.server_settings.url)

    @property
    def reads_caller(self) -> bool:
        """Whether it declares that it applies the caller's scopes and attributes."""
        declared = self.listing.capabilities if self.listing else {}
        return any(
            PRINCIPAL_KEY in as_object(declared.get(key)) for key in ("extensions", "experimental")
        )

    @property
    def is_told_the_caller(self) -> bool:
        if self.server_settings.forward_principal is not None:
            return self.server_settings.forward_principal
        return self.server_settings.command is not None and self.reads_caller

    @property
    def location(self) -> Location:
        def as_text(keys: set[str]) -> str:
            return json.dumps(self.server_settings.model_dump(include=keys), sort_keys=True)

        return Location(as_text(_ADDRESS_KEYS), as_text(_ACCOUNT_KEYS))

    def reconfigure(self, registry: Registry) -> bool:
        settings = registry.settings.servers[self.name]
        if _connection_key(settings, registry) != self._connection_key:
            return False
        if search_environment(settings, registry) != self._search_env:
            return False
        self.settings = self.server_settings = settings
        return True

    async def connect(self, channel: ClientChannel | None) -> None:
        await self.connection(channel)

    async def refresh(self, max_age: float | None = None) -> None:
        connection = self._main.live
        if connection is None or not self.is_remote:
            return
        if max_age is None:
            max_age = self.shared.max_listing_age()
        await self._refresher.refresh(connection, max_age, self.settings.timeout)

    def note_failed_call(self) -> None:
        self._refresher.note_failed_call()

    def cached_listing(self) -> Listing | None:
        try:
            return Listing(**self.cache.get("listing"))
        except TypeError:
            return None

    async def connection(self, channel: ClientChannel | None = None) -> ServerConnection:
        """The live connection for a caller, with `listing` up to date. Raises `CannotStart`."""
        if self._relisting:
            await asyncio.wait([self._relisting])
        if self.disabled_reason:
            raise CannotStart(self.disabled_reason)
        main = self._main.live or await self._main.connection()
        if channel is None or main.is_stateless or not self.server_settings.per_principal:
            return main
        connection = await self._session_of(channel).connection()
        connection.router.owner = channel
        return connection

    async def request(
        self,
        method: str,
        params: Json,
        *,
        channel: ClientChannel | None = None,
        on_progress: ProgressFnT | None = None,
        headers: Mapping[str, str] | None = None,
        is_write: bool = False,
        before_send: Callable[[], None] = lambda: None,
    ) -> Json:
        """`before_send` may raise `NotSent`: a server that has restarted may list other tools."""
        for _ in range(_MAX_SESSION_TRIES):
            connection = await self.connection(channel)
            before_send()
            with suppress(SessionExpired):  # nothing ran, so even a write may be sent again
                return await connection.request(
                    method,
                    params,
                    channel=channel,
                    on_progress=on_progress,
                    headers=headers,
                    is_write=is_write,
                )
        raise SessionExpired("it keeps forgetting our session")

    async def notify_roots_changed(self, principal: str) -> None:
        sessions = {one for (owner, _), one in self._sessions.items() if owner == principal}
        if self.shared.stdio_client is not None:
            sessions.add(self._main)
        for session in sessions:
            live = session.live
            if live and not live.is_stateless and "roots" in live.client_capabilities:
                await live.notify("notifications/roots/list_changed")

    async def _cache_listing(self, listing: Listing) -> None:
        await asyncio.to_thread(self.cache.put, vars(listing), "listing")

    def _session_of(self, channel: ClientChannel) -> Reconnector:
        """A server with sessions does not say which call it asks about, so none is shared."""
        capabilities = self._roots.capabilities(channel)
        key = (channel.principal, compact_json(capabilities))
        if key not in self._sessions:
            main = self._main.live
            # What is listed on the main connection is shown to all, so it suits only a sole caller.
            is_sole_caller = channel.on_stdio or channel.principal == "local"
            is_alike = main is not None and main.client_capabilities == capabilities
            if is_sole_caller and is_alike and not self._main_is_taken:
                self._sessions[key], self._main_is_taken = self._main, True
            else:
                self._sessions[key] = Reconnector(self._recipe(channel))
        return self._sessions[key]

    def _recipe(self, owner: ClientChannel | None) -> ConnectionRecipe:
        """For the main connection, or for the session of its `owner`."""

        def open_() -> AbstractAsyncContextManager[ServerConnection]:
            client = owner or self.shared.stdio_client
            router = InboundRouter(client, self._roots, self.shared.secrets)
            env = self._search_env | self.server_settings.env
            settings = self.server_settings.model_copy(update={"env": env})
            return open_connection(self.name, settings, self._folder, router, self._on_list_changed)

        async def prepare(connection: ServerConnection) -> None:
            if owner is None:
                await self._list(connection)
                if connection.skips_probe and self._should_probe():
                    self.cache.put({"until": time.time() + _SKIP_PROBE_SECONDS}, "old")

        async def listen(connection: ServerConnection) -> None:
            if self._stale:
                self._on_list_changed(connection, "tools")
            listening = listen_for_changes(connection, partial(self._on_list_changed, connection))
            if owner is None and self.is_remote:
                await asyncio.gather(listening, self._poll())
            else:
                await listening

        return ConnectionRecipe(
            settings=lambda: self.server_settings,
            open=open_,
            should_probe=lambda: owner is None and self._should_probe(),
            prepare=prepare,
            listen=listen,
            mask=lambda text: self.shared.secrets().in_errors.text(text),
        )

    async def _poll(self) -> None:
        """So that clients learn of a change. A server that stops when idle is not polled."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not self.server_settings.idle_seconds:
                await self.refresh(POLL_SECONDS / 2)

    def _should_probe(self) -> bool:
        return self.cache.get("old").get("until", 0) < time.time()

    async def _list(self, connection: ServerConnection) -> None:
        self._stale.discard(connection)
        try:
            tools = await list_all(connection, "tools/list", "tools")
        except MCPError:
            if "tools" in connection.capabilities:
                raise
            tools = []
        private_tools, principals = self._private_tools(tools)
        listing = Listing(
            tools + private_tools,
            connection.protocol or "",
            connection.capabilities,
            connection.instructions,
            principals,
        )
        self._refresher.note_listed()
        await self.publish(listing)

    def _private_tools(self, public: list[object]) -> tuple[list[object], dict[str, list[str]]]:
        """The tools that only some sessions have, and the principals of those sessions by tool."""
        self._session_tools = {c: tools for c, tools in self._session_tools.items() if c.is_usable}
        public_names = set(map(_name_of, public))
        definitions: dict[str, object] = {}
        principals: dict[str, list[str]] = {}
        for connection, tools in self._session_tools.items():
            owner = connection.router.owner
            for tool in tools:
                name = _name_of(tool)
                if owner and name not in public_names:
                    definitions.setdefault(name, tool)
                    principals.setdefault(name, []).append(owner.principal)
        return list(definitions.values()), principals

    async def _list_session(self, connection: ServerConnection) -> None:
        with suppress(DeliveryError, MCPError):
            self._session_tools[connection] = await list_all(connection, "tools/list", "tools")

    def _on_list_changed(self, connection: ServerConnection, list_name: ListName) -> None:
        if list_name == "tools":
            self._stale.add(connection)
            if (main := self._main.live) and self.is_ready:
                self._relisting = asyncio.create_task(self._relist(main))
            return
        owner, principal = connection.router.owner, None
        if owner and not connection.is_stateless and self.server_settings.per_principal:
            principal = owner.principal
        self.shared.on_change(ListChange(self, list_name, principal))

    async def _relist(self, main: ServerConnection) -> None:
        before = self.listing
        try:
            with anyio.fail_after(self.settings.timeout):
                for _ in range(3):  # a server may announce a change every time that it is listed
                    if self._stale:
                        stale, self._stale = self._stale - {main}, set[ServerConnection]()
                        await asyncio.gather(*map(self._list_session, stale))
                        await self._list(main)
        except (DeliveryError, MCPError, TimeoutError) as error:
            if main.is_usable:  # else it is listed when it is next started
                why = str(error) or "it took too long"
                log.warning("%s changed its tools, but listing them failed: %s", self.name, why)
        finally:
            self._relisting = None
        if self.listing is before:  # clients get the server's notice even if we see no change
            self.shared.on_change(ListChange(self, "tools"))


def _connection_key(settings: ServerSettings, registry: Registry) -> object:
    """Equal for settings that reach the same server in the same way."""
    folder = registry.locate(settings.cwd or ".")
    return [settings.model_dump(include=_CONNECTION_KEYS, mode="json"), str(folder)]


def _name_of(definition: object) -> str:
    return str(as_object(definition).get("name"))
