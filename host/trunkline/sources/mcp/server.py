"""An MCP server of the registry, as a source of tools."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property, partial

from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import CannotStart, SessionExpired
from trunkline.sources.health import Outage, OutageKind
from trunkline.sources.listings import Listing
from trunkline.sources.mcp.connection import ServerConnection, open_connection
from trunkline.sources.mcp.connection_limit import ConnectionLimit
from trunkline.sources.mcp.http_access import HttpAccess
from trunkline.sources.mcp.inbound import InboundRouter
from trunkline.sources.mcp.last_start import LastStart
from trunkline.sources.mcp.negotiation import Opening
from trunkline.sources.mcp.own_servers import search_environment
from trunkline.sources.mcp.pool import ConnectionPool
from trunkline.sources.mcp.program_version import ProgramVersion, read_program_version
from trunkline.sources.mcp.programs import own_program_name
from trunkline.sources.mcp.reconnector import ConnectionRecipe
from trunkline.sources.mcp.refresher import POLL_SECONDS
from trunkline.sources.mcp.revisions import RevisionChoice, shows_only_a_question
from trunkline.sources.mcp.roots import RootsSetting
from trunkline.sources.mcp.rounds import CallRounds
from trunkline.sources.mcp.rpc_connection import OnProgress
from trunkline.sources.mcp.sandbox import Sandbox
from trunkline.sources.mcp.stderr import mask_stderr
from trunkline.sources.mcp.subscriptions import listen_for_changes
from trunkline.sources.mcp.tool_lister import ToolLister
from trunkline.sources.output_wrapping import has_wrapped_output, unwrap_output
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline.sources.server_log import ServerLog
from trunkline.sources.source import ListChange, ListName, Location, SharedState, ToolSource
from trunkline_common.json_values import Json, as_object, compact_json
from trunkline_common.protocol.errors import RpcError
from trunkline_common.protocol.revisions import STATELESS_REVISIONS
from trunkline_common.server_kit.caller import PRINCIPAL_KEY

_MAX_SESSION_TRIES = 10
_PERSONAL_IDLE_SECONDS = 900
_ADDRESS_KEYS = {"command", "args", "url"}
_ACCOUNT_KEYS = _ADDRESS_KEYS | {"env", "cwd", "headers"}
_CONNECTION_KEYS = _ADDRESS_KEYS | {
    "env",
    "headers",
    "transport",
    "oauth",
    "roots",
    "protocol",
    "sandbox",
}


class McpServer(ToolSource[ToolRequest]):
    """An MCP server, as a child process or at a URL."""

    masks_credentials = True  # `ServerConnection` and `InboundRouter` do it, also for questions

    def __init__(
        self,
        name: str,
        registry: Registry,
        shared: SharedState,
        limit: ConnectionLimit | None = None,
        person: str | None = None,
    ) -> None:
        """With a `person`, all its connections are theirs, and count towards `limit`."""
        settings = registry.settings.entry(name, ServerSettings)
        super().__init__(name, settings, shared)
        self.server_settings = settings
        """`settings`, with the type that has the keys of an MCP server."""
        self._limit, self._person = limit or ConnectionLimit(lambda: self.server_settings), person
        self._folder = registry.locate(settings.cwd or ".")
        self._roots = RootsSetting.of(settings, registry)
        self._sandbox = Sandbox.of(settings, registry)
        self._log = ServerLog(registry, name, self._mask_stderr, person)
        self._search_env = search_environment(settings, registry)
        entry = registry.included.get(name)
        self._inherited_env = entry.inherited_env if entry else {}
        self._connection_key = connection_key(settings, registry)
        self.cache = shared.cache.namespace([name, self._connection_key])
        self._revisions = RevisionChoice(
            lambda: self.server_settings, self._roots, self.cache, self._never_asks
        )
        self._pool = ConnectionPool(
            lambda: self.server_settings,
            self._roots,
            self._revisions,
            self._recipe,
            has_one_caller=person is not None,
        )
        self._main = self._pool.main
        self._lister = ToolLister(self, self.cache, lambda: self._main.live)
        self._polling: asyncio.Task[None] | None = None
        self._last_start = LastStart(self.cache, self._read_program_version)
        self._is_listing_of_old_code = False

    async def list_tools(self) -> None:
        await self.connection()

    async def list_tools_for(self, channel: ClientChannel) -> None:
        if self.listing is None or self._is_stateless:
            return
        theirs, of_main = map(self._roots.capabilities, (channel, self.shared.stdio_client))
        if self._lister.may_differ_for(self.listing, theirs, of_main):
            await self._lister.include_session(await self.connection(channel))

    async def call(self, request: ToolRequest) -> Result:
        send = partial(
            self.request,
            unwraps=has_wrapped_output(request.definition),
            has_timed_out=request.monitor.has_timed_out,
        )
        rounds = CallRounds(
            request, send, self._roots, self.shared.secrets, over_http=self.is_remote
        )
        return await rounds.run()

    async def close(self) -> None:
        self._lister.close()
        await self._pool.close()
        if self._polling:
            self._polling.cancel()
        if not self.is_remote:
            await asyncio.to_thread(self._log.flush)

    @property
    def start_error(self) -> str | None:
        return self.disabled_reason or self._main.error

    @property
    def stderr_tail(self) -> str:
        return self._main.stderr_tail

    @property
    def is_ready(self) -> bool:
        return self._main.live is not None and self._lister.relisting is None

    @property
    def is_listing_confirmed(self) -> bool:
        return self.is_ready and not self._lister.refresher.has_failed

    @property
    def pending_seconds(self) -> float | None:
        starting = self._main.starting_seconds
        return self._lister.refresher.pending_seconds if starting is None else starting

    @property
    def is_idle(self) -> bool:
        return self.listing is not None and self._main.live is None

    @property
    def has_expired_listing(self) -> bool:
        return self._is_listing_of_old_code or self._lister.refresher.has_expired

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
        return location_of(self.server_settings)

    def reconfigure(self, registry: Registry) -> bool:
        settings = registry.settings.entry(self.name, ServerSettings)
        if connection_key(settings, registry) != self._connection_key:
            return False
        if search_environment(settings, registry) != self._search_env:
            return False
        self.settings = self.server_settings = settings
        self._log.reconfigure(registry)
        return True

    async def connect(self, channel: ClientChannel | None) -> None:
        await self._ready_connection(channel)

    async def refresh(self, max_age: float | None = None, *, client_asks: bool = False) -> None:
        if (main := self._main.live) is None:
            return
        refresher = self._lister.refresher
        if max_age is None:
            max_age = refresher.max_age(main, client_asks=client_asks)
            if self.is_remote:
                max_age = min(max_age, self.shared.max_listing_age())
        await refresher.refresh(main, max_age, self.settings.timeout)

    async def check(self, max_age: float = 0) -> None:
        if main := self._main.live:
            if not main.may_queue_requests:
                await self._lister.refresher.check(main, max_age, self.settings.timeout)
            if self._main.error:  # it had lost our session, and a new start has just failed
                return
        if not self._main.failed_within(max_age):
            with suppress(CannotStart):
                await self.connection()

    def check_soon(self, *, keeps_failing: bool = False) -> None:
        """A child process may still work on the call that timed out, so it is given more time."""
        if (self.is_remote or keeps_failing) and (main := self._main.live):
            self._lister.refresher.start(main, self.settings.timeout)

    async def reconnect(self) -> None:
        if main := self._main.live:
            if main.child and main.has_open_call:  # two copies may need the same lock or port
                return
            main.retire()
        await self.check()

    def note_failed_call(self) -> None:
        if self.is_remote:
            self._lister.refresher.note_failed_call()

    def cached_listing(self) -> Listing | None:
        try:
            return Listing(**self.cache.get("listing"))
        except TypeError:
            return None

    def use_cached_listing(self) -> None:
        if self.listing is None:
            super().use_cached_listing()
            if self.listing and not self.is_remote:
                self._is_listing_of_old_code = self._last_start.has_code_changed()

    def current_cached_listing(self) -> Listing | None:
        """A URL may be redeployed without notice, and our gateway follows another registry."""
        if self.is_remote or self.has_expired_listing:
            return None
        if own_program_name(self.server_settings, self._folder) == "trunkline":
            return None
        listing = self.cached_listing()
        return listing if listing and self._last_start.would_list(listing) else None

    async def connection(self, channel: ClientChannel | None = None) -> ServerConnection:
        """The live connection for a caller, with `listing` up to date. Raises `CannotStart`."""
        if self._lister.relisting:
            await asyncio.wait([self._lister.relisting])
        if self.disabled_reason:
            raise CannotStart(self.disabled_reason)
        return await self._pool.connection(channel)

    async def watching_connection(self, channel: ClientChannel) -> ServerConnection | None:
        """The connection on which the server reports updates of resources, if there is one."""
        connection = await self.connection(channel)
        if not connection.offers_subscriptions and self._is_stateless:
            connection = await self.connection()
        return connection if connection.offers_subscriptions else None

    async def request(
        self,
        method: str,
        params: Json,
        *,
        channel: ClientChannel | None = None,
        on_progress: OnProgress | None = None,
        headers: Mapping[str, str] | None = None,
        is_write: bool = False,
        before_send: Callable[[], None] = lambda: None,
        has_timed_out: Callable[[], bool] = lambda: False,
        unwraps: bool = False,
    ) -> Json:
        """`before_send` may raise `NotSent`: a server that has restarted may list other tools.

        With `unwraps`, an output that a session wraps is given as the stateless list describes it.
        """
        has_switched = False

        def resends_after(error: str) -> bool:
            nonlocal has_switched
            if has_switched or not self._revisions.switch_if_needed(connection, channel, error):
                return False
            has_switched = True
            return not is_write or shows_only_a_question(error)

        for _ in range(_MAX_SESSION_TRIES):
            connection = await self._ready_connection(channel)
            before_send()
            try:
                answer = await connection.request(
                    method,
                    params,
                    channel=channel,
                    on_progress=on_progress,
                    headers=headers,
                    is_write=is_write,
                    has_timed_out=has_timed_out,
                )
            except SessionExpired:  # nothing ran, so even a write may be sent again
                continue
            except RpcError as error:
                if resends_after(error.message):
                    continue
                raise
            if answer.get("isError") and resends_after(compact_json(answer.get("content"))):
                continue
            return unwrap_output(answer) if unwraps and connection.chose_session else answer
        raise SessionExpired("it keeps forgetting our session")

    def sessions_with_roots(self, person: str) -> list[ServerConnection]:
        on_stdio = self.shared.stdio_client is not None
        sessions = self._pool.live_sessions(person, with_main=on_stdio)
        return [session for session in sessions if "roots" in session.client_capabilities]

    @property
    def _is_stateless(self) -> bool:
        return self.listing is not None and self.listing.protocol in STATELESS_REVISIONS

    def _never_asks(self) -> bool:
        """Our four servers never ask a client anything. A gateway of ours may."""
        return self._is_our_server or self.reads_caller

    @cached_property
    def _is_our_server(self) -> bool:
        return own_program_name(self.server_settings, self._folder) not in (None, "trunkline")

    async def _ready_connection(self, channel: ClientChannel | None) -> ServerConnection:
        connection = await self.connection(channel)
        if connection.router.roots_wait.is_pending:
            await connection.wait_for_roots()
        return connection

    async def _cache_listing(self, listing: Listing) -> None:
        await asyncio.to_thread(self.cache.put, vars(listing), "listing")

    def _recipe(self, owner: ClientChannel | None) -> ConnectionRecipe:
        """For the main connection, or for the session of its `owner`."""

        person = self._person or (owner.person if owner else None)

        def open_() -> AbstractAsyncContextManager[ServerConnection]:
            if owner is None:
                self._last_start.note_starting()
            router = InboundRouter(
                owner or self.shared.stdio_client, self._roots, self.shared.secrets
            )
            connecting = open_connection(
                self._connection_settings(),
                self._folder,
                self._sandbox,
                self._log,
                self._http_access(),
                router,
                self._on_list_changed,
            )
            return self._limit.open(person, connecting) if person else connecting

        def idle_seconds() -> float | None:
            """Sessions of principals are few, and may hold state that their callers rely on."""
            is_one_of_many = owner and not owner.on_stdio and owner.person != owner.principal
            default = _PERSONAL_IDLE_SECONDS if self._person or is_one_of_many else None
            return self.server_settings.idle_seconds or default

        def opening() -> Opening:
            if owner is None:
                return self._revisions.opening_of_main(self.shared.stdio_client)
            return Opening.HANDSHAKE_FIRST if self._is_stateless else Opening.HANDSHAKE_ONLY

        async def prepare(connection: ServerConnection) -> None:
            if owner is None:
                self.listed_since = None
                await self._lister.list_main(connection)
                self._revisions.note_main(connection)
            else:
                self._lister.note_new_session(connection)

        return ConnectionRecipe(
            settings=lambda: self.server_settings,
            open=open_,
            opening=opening,
            prepare=prepare,
            listen=self._listen,
            mask=lambda text: self.shared.secrets().in_errors.text(text),
            idle_seconds=idle_seconds,
            on_start=self._note_start if owner is None else None,
        )

    def _connection_settings(self) -> ServerSettings:
        env = self._inherited_env | self._search_env | self.server_settings.env
        return self.server_settings.model_copy(update={"env": env})

    def _read_program_version(self) -> ProgramVersion | None:
        if self.is_remote:
            return None
        return read_program_version(self._connection_settings(), self._folder)

    def _http_access(self) -> HttpAccess:
        if not self.server_settings.oauth:
            return HttpAccess()
        from trunkline.sources.mcp.oauth import OAuthAccount, StoredTokenAuth

        tokens = OAuthAccount.of(self.server_settings, self.shared.credentials, self._person or "")
        return HttpAccess(StoredTokenAuth(tokens, self.name, self._mask_token))

    def _mask_stderr(self, text: str) -> str:
        return mask_stderr(self.shared.secrets(), text)

    def _mask_token(self, token: str) -> None:
        self.shared.secrets().learn(token)

    async def _listen(self, connection: ServerConnection) -> None:
        self._lister.relist_if_stale()
        await listen_for_changes(connection, partial(self._on_list_changed, connection))

    def _note_start(self, error: str | None, cause: BaseException | None) -> None:
        if error is not None:
            self.health.check_failed(Outage.of(error, cause, OutageKind.CANNOT_START))
            self._last_start.note_failed()
        elif self.listing:
            self._is_listing_of_old_code = False
            for_one_client = self.shared.stdio_client is not None
            self._last_start.note_started(self.listing, for_one_client=for_one_client)
        # A poll for each person would send thousands of requests.
        if self.is_remote and self._person is None and self._polling is None:
            self._polling = asyncio.create_task(self._poll())

    async def _poll(self) -> None:
        """So that a change, an outage and its end are found although nobody calls.

        A server that stops when idle is polled only while it is down.
        """
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self.outage or not self.server_settings.idle_seconds:
                await self.check(POLL_SECONDS / 2)

    def _on_list_changed(self, connection: ServerConnection, list_name: ListName) -> None:
        if list_name == "tools":
            self._lister.note_change(connection)
            return
        owner, person = connection.router.owner, None
        if owner and not connection.is_stateless and self.server_settings.per_principal:
            person = owner.person
        self.shared.on_change(ListChange(self, list_name, person))


def location_of(settings: ServerSettings) -> Location:
    def as_text(keys: set[str]) -> str:
        return json.dumps(settings.model_dump(include=keys), sort_keys=True)

    return Location(as_text(_ADDRESS_KEYS), as_text(_ACCOUNT_KEYS))


def connection_key(settings: ServerSettings, registry: Registry) -> object:
    """Equal for settings that reach the same server in the same way."""
    folder = registry.locate(settings.cwd or ".")
    return [settings.model_dump(include=_CONNECTION_KEYS, mode="json"), str(folder)]
