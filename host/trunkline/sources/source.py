"""The interface of everything that provides tools.

A subclass of `ToolSource` needs only `list_tools` and `call`. Its tools get permissions, pins,
rules, approval, masks, the journal and the audit log. docs/architecture.md lists the other edits.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, Generic, Literal

from typing_extensions import TypeVar

from trunkline.registry.aliases import Alias
from trunkline.registry.loader import Registry
from trunkline.registry.secrets import Secrets
from trunkline.registry.source_settings import SourceSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.credentials import Credentials
from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.errors import CannotStart
from trunkline.sources.health import Health, Outage, OutageKind
from trunkline.sources.listings import Listing, Unaccepted
from trunkline.sources.result import Result
from trunkline.store.rows import StoredId, now
from trunkline.store.store import StoreFailure
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json

RequestT = TypeVar("RequestT", default=Any)

ListName = Literal["tools", "prompts", "resources"]
LIST_NAMES: tuple[ListName, ...] = ("tools", "prompts", "resources")


@dataclass(frozen=True)
class ListChange:
    """An event: one of a source's lists has changed."""

    source: "ToolSource"
    list_name: ListName
    person: str | None = None
    """Set if it changed only in this person's own session."""


@dataclass
class SharedState:
    """What all sources of one host share. The functions give the values that are now in force."""

    cache: DiskCache
    secrets: Callable[[], Secrets]
    compare_with_pins: Callable[["ToolSource", Listing], Awaitable[Unaccepted]]
    max_listing_age: Callable[[], float]
    """Seconds for which a remote source's list is used. It may be redeployed without notice."""
    on_change: Callable[[ListChange], None]
    on_health: Callable[[str, str | None], None]
    """Takes a source's name, and why it is down or None if it works."""
    credentials: Credentials
    stdio_client: ClientChannel | None = None
    """The gateway's one client, on stdio. Servers start with its capabilities."""


@dataclass(frozen=True)
class Location:
    """Where a source is, as text. The store recognises a source by this after a rename."""

    address: str
    """Such as its command or URL."""
    connection: str
    """The address, and all else that selects an account there."""


class ToolSource(ABC, Generic[RequestT]):
    """A provider of tools, such as an MCP server.

    `call` takes a `ToolRequest`, except in an `InternalSource`.
    """

    is_builtin: ClassVar[bool] = False
    """True only for the host's own tools, which need no scope and no approval."""

    masks_credentials: ClassVar[bool] = False
    """True if it masks all that it returns. Otherwise the host masks its results and its tools."""

    errors_settle_repeats: ClassVar[bool] = True
    """False if it may refuse the repeat of a write because the first attempt was applied."""

    def __init__(self, name: str, settings: SourceSettings, shared: SharedState) -> None:
        self.name, self.settings, self.shared = name, settings, shared
        self.listing: Listing | None = None
        """Its tools, once they are known."""
        self.listed_since: datetime | None = None
        """Since when its connection has listed these tools. None if they are from the cache."""
        self.health = Health(self._report_health)
        self.disabled_reason: str | None = None
        """The catalog sets this if the source's entry needs a variable that is unset."""
        self.aliases: tuple[Alias, ...] = ()
        """The other names of the registry's entry. The catalog sets this on the `base` source."""
        self.stored_id: StoredId | None = None
        """Set when it is first needed. It stays the same when the source is renamed."""
        self.signs_in_to: ToolSource[Any] | None = None
        """For the source of a sign-in tool. Any scope on that server allows the tool."""

    @abstractmethod
    async def list_tools(self) -> None:
        """Start if necessary, and give the tools to `publish`. Raises `CannotStart`."""

    @abstractmethod
    async def call(self, request: RequestT) -> Result:
        """Run one attempt at a call.

        Raises `Failure` if the source refused it, `NotSent` if it certainly did not run, and `Lost`
        if it may have run. Any other exception is a bug: it reaches the caller, and a write
        then has an unknown outcome.
        """

    async def close(self) -> None:
        """Release what the source holds."""

    @property
    def base(self) -> "ToolSource":
        """The source for the registry's entry. That is another one only for a person's account."""
        return self

    @property
    def id(self) -> str:
        return stored.id if (stored := self.base.stored_id) else self.name

    @property
    def prefix(self) -> str:
        return self.settings.prefix_for(self.name)

    @property
    def served_names(self) -> list[str]:
        """The names by which a scope may grant it."""
        return [self.name, *(one.name for one in self.base.aliases if one.is_served)]

    @property
    def served_prefixes(self) -> list[str]:
        """The prefixes with which its tools may be called."""
        return [self.prefix, *(one.prefix for one in self.base.aliases if one.is_served)]

    @property
    def start_error(self) -> str | None:
        """Why it cannot be started. It may name commands and paths: see `may_see_reasons`."""
        return self.disabled_reason

    @property
    def error(self) -> str | None:
        """Set while there is a `start_error`, in words that any caller may be shown."""
        if self.start_error is None:
            return None
        if self.refusal and not isinstance(self.refusal, StoreFailure):
            return self.refusal.message
        return "it cannot be started or reached"

    @property
    def outage(self) -> Outage | None:
        """Set while it is down: it cannot be started, or its calls or checks fail."""
        if self.disabled_reason:
            return Outage(OutageKind.DISABLED, self.disabled_reason, since=None)
        if self.start_error and not self.health.outage:
            return Outage(OutageKind.CANNOT_START, self.start_error, since=None)
        return self.health.outage

    @property
    def refusal(self) -> Failure | None:
        """Set while its person lacks credentials that work. It says how to get them."""
        return None

    @property
    def stderr_tail(self) -> str:
        """The end of what it logged when it last failed to start. See `may_see_reasons`."""
        return ""

    @property
    def is_ready(self) -> bool:
        """Whether it is running, and `listing` is current."""
        return self.listing is not None

    @property
    def is_listing_confirmed(self) -> bool:
        """Whether it is ready, and the last request for its tools gave `listing`."""
        return self.is_ready and not self.start_error

    @property
    def pending_seconds(self) -> float | None:
        """How long it has been starting or listing its tools. None if it is doing neither."""
        return None

    @property
    def is_idle(self) -> bool:
        """Whether it is not running, and `listing` is from when it last was."""
        return False

    @property
    def has_expired_listing(self) -> bool:
        """Whether `listing` is from older code, or past the time that the source gave it."""
        return False

    @property
    def is_told_the_caller(self) -> bool:
        """Whether a request's `meta` says who is calling."""
        return False

    @property
    def location(self) -> Location:
        return Location(self.name, self.name)

    def declared_idempotency_key(self, definition: Json) -> str | None:
        """The argument by which this tool detects a repeated write, if the source itself knows."""
        return None

    def reconfigure(self, registry: Registry) -> bool:
        """Take the settings of an edited registry. False if a new source must be made instead."""
        return False

    async def connect(self, channel: ClientChannel | None) -> None:
        """Get ready for a call of this client's. The call's timeout is not running yet."""

    async def list_tools_for(self, channel: ClientChannel) -> None:
        """List the tools that only a client with these capabilities gets. Raises `CannotStart`."""

    async def refresh(self, max_age: float | None = None, *, client_asks: bool = False) -> None:
        """List the tools again if the list is older than `max_age` seconds, or than is usual.

        If `client_asks` for the list, it should be as new as it would be from the source itself.
        """

    async def check(self, max_age: float = 0) -> None:
        """Start it, or ask for its tools again, unless that was tried within `max_age` seconds.

        `outage` and `listing` then say what was found.
        """
        if not self.disabled_reason:
            with suppress(CannotStart):
                await self.list_tools()

    def check_soon(self, *, keeps_failing: bool = False) -> None:
        """Check in the background, since a call has put its health in doubt."""

    async def reconnect(self) -> None:
        """As `check`, on a new connection. An old process or session keeps its old tools.

        A source may keep its old connection while a call runs there.
        """
        await self.check()

    def note_failed_call(self) -> None:
        """A call failed, which may mean that the tools have changed."""

    def cached_listing(self) -> Listing | None:
        """What it listed in an earlier run of the host."""
        return None

    def current_cached_listing(self) -> Listing | None:
        """`cached_listing`, if nothing suggests that a start would now give another."""
        return None

    def use_cached_listing(self) -> None:
        if self.listing is None and not self.disabled_reason:
            self.listing = self.cached_listing()

    async def publish(self, listing: Listing) -> None:
        """Make a new list of tools known. It is compared with the pins before anyone sees it."""
        if not self.masks_credentials:
            listing = replace(listing, tools=self.shared.secrets().in_results.value(listing.tools))
        if not (self.listed_since and self.listing and self.listing.tools == listing.tools):
            self.listed_since = now()
        unaccepted = await self.shared.compare_with_pins(self, listing)
        await self._set_listing(replace(listing, unaccepted=unaccepted))

    async def review_pins(self) -> None:
        """Compare the tools with the pins again, since another process may have changed those."""
        if listing := self.listing:
            unaccepted = await self.shared.compare_with_pins(self, listing)
            if self.listing is listing:
                await self._set_listing(replace(listing, unaccepted=unaccepted))

    def _report_health(self, outage: Outage | None) -> None:
        self.shared.on_health(self.name, outage.reason if outage else None)

    async def _set_listing(self, listing: Listing) -> None:
        if listing != self.listing:
            self.listing = listing
            self.shared.on_change(ListChange(self, "tools"))
            await self._cache_listing(listing)

    async def _cache_listing(self, listing: Listing) -> None:
        """Keep it for `cached_listing`."""
