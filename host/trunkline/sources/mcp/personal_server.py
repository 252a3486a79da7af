"""A server that each person reaches with their own credentials."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, replace
from weakref import WeakSet

from cachetools import LRUCache

from trunkline.registry.loader import Registry
from trunkline.registry.personal_secrets import fill, names_in
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.credentials import SECRET, SIGN_IN, PersonalCredentials
from trunkline.sources.errors import (
    CannotStart,
    CredentialsRejected,
    Forbidden,
    NotSent,
    SignInNeeded,
)
from trunkline.sources.health import Outage, OutageKind
from trunkline.sources.listings import Listing
from trunkline.sources.mcp.connection import ServerConnection
from trunkline.sources.mcp.connection_limit import ConnectionLimit
from trunkline.sources.mcp.http_access import HttpAccess
from trunkline.sources.mcp.server import McpServer, connection_key, location_of
from trunkline.sources.refusals import (
    missing_secret,
    rejected_secrets,
    sign_in_needed,
    unreadable_credential,
    unusable_in_header,
)
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result
from trunkline.sources.source import ListChange, Location, SharedState, ToolSource
from trunkline_common.errors import Failure

MAX_ACCOUNTS = 10_000
"""An account with no connection holds little more than its list of tools."""
_MAX_SHARED_LISTS = 16
_MAX_OWN_LIST_AGE_SECONDS = 300


@dataclass
class _SharedList:
    """A list of tools that several persons got."""

    tools: list[object]
    listed_at: float = float("-inf")


class PersonalServer(ToolSource[ToolRequest]):
    """The registry's entry. It has no tools, and refuses nobody: only its accounts connect."""

    def __init__(self, name: str, registry: Registry, shared: SharedState) -> None:
        from trunkline.sources.mcp.remote import SharedHttpPool

        self.registry = registry
        self.server_settings = registry.settings.entry(name, ServerSettings)
        super().__init__(name, self.server_settings, shared)
        self.limit = ConnectionLimit(lambda: self.server_settings)
        self.http_pool = SharedHttpPool()
        self._connection_key = connection_key(self.server_settings, registry)
        self._by_person = LRUCache[str, Account](MAX_ACCOUNTS)
        self._accounts = WeakSet[Account]()
        """Also those that were replaced, and may still finish a call."""
        self._lists = deque[_SharedList](maxlen=_MAX_SHARED_LISTS)

    def account(self, person: str, credentials: PersonalCredentials | Failure) -> "Account":
        """The same one until the credentials that this server uses change."""
        known = self._by_person.get(person)
        if known and known.uses(credentials):
            return known
        if known:
            known.retire()
            self.shared.cache.of(person).clear()
        account = self._by_person[person] = Account(self, person, credentials)
        self._accounts.add(account)
        return account

    def share(self, tools: list[object]) -> _SharedList:
        """Most persons get the same tools, so one copy serves them all."""
        for known in self._lists:
            if known.tools == tools:
                return known
        self._lists.appendleft(_SharedList(tools))
        return self._lists[0]

    async def list_tools(self) -> None:
        """Nobody's credentials are at hand."""

    async def call(self, request: ToolRequest) -> Result:
        raise NotSent("it is called only with a person's own credentials")

    @property
    def location(self) -> Location:
        return location_of(self.server_settings)

    def reconfigure(self, registry: Registry) -> bool:
        settings = registry.settings.entry(self.name, ServerSettings)
        if connection_key(settings, registry) != self._connection_key:
            return False
        if not all(account.reconfigure(registry) for account in list(self._accounts)):
            return False
        self.registry, self.settings, self.server_settings = registry, settings, settings
        return True

    async def close(self) -> None:
        await asyncio.gather(*(account.close() for account in list(self._accounts)))
        await self.http_pool.close()


class Account(McpServer):
    """A personal server for one person, with their connections, tools and failures."""

    def __init__(
        self, server: PersonalServer, person: str, credentials: PersonalCredentials | Failure
    ) -> None:
        """`credentials` is a failure if the store could not be read."""
        self.server, self.person, self._credentials = server, person, credentials
        self._used = _used_by(server.server_settings, credentials)
        self._shared_list: _SharedList | None = None
        self._listed_at = float("-inf")
        self._rejection: Failure | None = None
        self.sign_in_tool: ToolSource | None = None
        """The catalog sets this. It closes with the account."""
        super().__init__(server.name, server.registry, self._own_state(), server.limit, person)
        self._lack = self._find_lack()
        self.disabled_reason = server.disabled_reason or (self._lack and self._lack.message)

    @property
    def base(self) -> ToolSource:
        return self.server

    @property
    def refusal(self) -> Failure | None:
        return None if self.server.disabled_reason else self._lack or self._rejection

    def uses(self, credentials: PersonalCredentials | Failure) -> bool:
        """Whether these are its own, in all that the server needs of them."""
        if credentials is self._credentials:
            return True
        return _used_by(self.server_settings, credentials) == self._used

    def retire(self) -> None:
        """Its connections end when their calls have. No new one is opened."""
        self.disabled_reason = f"the credentials of {self.person} changed while this call waited"
        self._pool.retire()

    async def close(self) -> None:
        if self.sign_in_tool:
            await self.sign_in_tool.close()
        await super().close()

    async def connection(self, channel: ClientChannel | None = None) -> ServerConnection:
        self.shared.stdio_client = self.server.shared.stdio_client
        try:
            return await super().connection(channel)
        except CannotStart as error:
            self._set_rejection(self._rejection_for(error.__cause__))
            raise

    async def connect(self, channel: ClientChannel | None) -> None:
        """The call may have waited for a person, and the secret may be gone by now."""
        if not self.uses(await self.shared.credentials.of(self.person)):
            self.retire()
        await super().connect(channel)

    async def call(self, request: ToolRequest) -> Result:
        try:
            result = await super().call(request)
        except CredentialsRejected as error:
            self._set_rejection(
                None if isinstance(error, Forbidden) else self._rejection_for(error)
            )
            raise
        self._set_rejection(None)
        return result

    async def refresh(self, max_age: float | None = None, *, client_asks: bool = False) -> None:
        is_routine = max_age is None and not client_asks and not self._lister.refresher.is_in_doubt
        if is_routine and self._is_list_confirmed_by_others():
            return
        await super().refresh(max_age, client_asks=client_asks)

    async def publish(self, listing: Listing) -> None:
        shared = self._shared_list = self.server.share(listing.tools)
        shared.listed_at = self._listed_at = time.monotonic()
        self._set_rejection(None)
        await super().publish(replace(listing, tools=shared.tools))

    def cached_listing(self) -> Listing | None:
        listing = super().cached_listing()
        return listing and replace(listing, tools=self.server.share(listing.tools).tools)

    def _report_health(self, outage: Outage | None) -> None:
        """Only a server that cannot be reached is down for all. Any other failure is personal."""
        if outage is None:
            self.server.health.check_passed()
        elif outage.kind is OutageKind.UNREACHABLE:
            self.server.health.check_failed(outage)
        elif outage.kind is OutageKind.CREDENTIALS:
            self._set_rejection(self._rejection_for(outage.cause))

    def _connection_settings(self) -> ServerSettings:
        settings, secrets = super()._connection_settings(), self._secrets()
        env = settings.env | fill(self.server_settings.env, secrets)
        return settings.model_copy(update={"env": env, "headers": fill(settings.headers, secrets)})

    def _http_access(self) -> HttpAccess:
        return replace(super()._http_access(), pool=self.server.http_pool)

    def _mask_token(self, token: str) -> None:
        self.server.shared.secrets().learn_personal(self.person, token)

    async def _listen(self, connection: ServerConnection) -> None:
        """A stream for each person would hold thousands of sockets open."""
        if self.is_remote:
            self._lister.relist_if_stale()
        else:
            await super()._listen(connection)

    def _is_list_confirmed_by_others(self) -> bool:
        """A redeployment shows in anyone's list. A change for this person alone does not."""
        if self._shared_list is None or self.server.registry.settings.pins == "enforce":
            return False
        now = time.monotonic()
        is_recent = now - self._shared_list.listed_at < self.shared.max_listing_age()
        return is_recent and now - self._listed_at < _MAX_OWN_LIST_AGE_SECONDS

    def _own_state(self) -> SharedState:
        shared, person = self.server.shared, self.person

        def on_change(change: ListChange) -> None:
            shared.on_change(replace(change, person=person))

        return replace(
            shared,
            cache=shared.cache.of(person).namespace(self._used),
            secrets=lambda: shared.secrets().of(person),
            on_change=on_change,
        )

    def _secrets(self) -> dict[str, str]:
        assert not isinstance(self._credentials, Failure)
        values = self._credentials.values.items()
        return {name: value for (kind, name), value in values if kind == SECRET and value}

    def _find_lack(self) -> Failure | None:
        if isinstance(self._credentials, Failure):
            return self._credentials
        settings, values = self.server_settings, self._credentials.values
        for kind, name in _needed_by(settings):
            if (kind, name) not in values and kind == SECRET:
                return missing_secret(self.name, self.person, name)
            if (kind, name) not in values:
                return sign_in_needed(self.name, self.person)
            if values[kind, name] is None:
                return unreadable_credential(
                    self.name, self.person, name if kind == SECRET else None
                )
        for name in names_in(settings.headers.values()):
            if not ((value := self._secrets()[name]).isascii() and value.isprintable()):
                return unusable_in_header(self.name, self.person, name)
        return None

    def _rejection_for(self, error: BaseException | None) -> Failure | None:
        if isinstance(error, SignInNeeded) and self.server_settings.signs_in_per_person:
            return sign_in_needed(self.name, self.person, again=True)
        if isinstance(error, CredentialsRejected) and (names := self.server_settings.secret_names):
            reason = self.shared.secrets().in_errors.text(str(error))
            return rejected_secrets(self.name, self.person, names, reason)
        return None

    def _set_rejection(self, rejection: Failure | None) -> None:
        was_rejected, self._rejection = self._rejection is not None, rejection
        if was_rejected != (rejection is not None):  # the tool for signing in comes or goes
            self.shared.on_change(ListChange(self, "tools"))


def _needed_by(settings: ServerSettings) -> list[tuple[str, str]]:
    needed = [(SECRET, name) for name in settings.secret_names]
    return [*needed, (SIGN_IN, settings.url or "")] if settings.signs_in_per_person else needed


def _used_by(settings: ServerSettings, credentials: PersonalCredentials | Failure) -> list[object]:
    """Differs if a credential that the server needs does. It has none of them in clear."""
    if isinstance(credentials, Failure):
        return [credentials.message]
    needed = _needed_by(settings)
    return [
        [one.encrypted, credentials.values[one.key[1:]] is None]
        for one in credentials.stored
        if one.key[1:] in needed
    ]
