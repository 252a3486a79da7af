"""One server of the registry: what it offers, and which link serves which caller."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
from mcp import MCPError
from mcp.shared.dispatcher import ProgressFnT

from trunkline.registry.schema import ServerSettings
from trunkline.registry.secrets import Secrets
from trunkline.upstream.channel import Channel
from trunkline.upstream.faults import CannotStart, Fault, SessionGone
from trunkline.upstream.line import Line, Plan
from trunkline.upstream.link import Link, open_link
from trunkline.upstream.listing import Listing, Notes
from trunkline.upstream.negotiation import list_all
from trunkline.upstream.refresher import POLL_SECONDS, Refresher
from trunkline.upstream.roots import Roots
from trunkline.upstream.switchboard import Switchboard
from trunkline.upstream.watching import listen_for_changes
from trunkline_common.json_values import Json, as_object, compact_json
from trunkline_common.server_kit.caller import PRINCIPAL_KEY

log = logging.getLogger(__name__)

_SESSION_TRIES = 10
_OLD_FOR_SECONDS = 86_400
"""How long a server that fell over the probe, or ignored it, is not probed again."""
_CONNECTION = {
    "command",
    "args",
    "env",
    "url",
    "headers",
    "transport",
    "oauth",
    "roots",
    "protocol",
}

Unaccepted = dict[str, Json | None]


async def _nothing_pinned(_server: "Server", _listing: Listing) -> Unaccepted:
    return {}


@dataclass
class Surroundings:
    """What all servers of one host share."""

    notes: Notes
    on_change: Callable[["Server", str], None]
    """Told "tools", "prompts" or "resources"."""
    secrets: Secrets
    compare: Callable[["Server", Listing], Awaitable[Unaccepted]] = _nothing_pinned
    """Holds a list of tools against the pins, before anyone sees it."""
    max_listing_age: float = POLL_SECONDS
    """Seconds for which a remote server's list is believed. It may be redeployed unannounced."""
    client: Channel | None = None
    """The gateway's one client, on stdio. Servers start with its capabilities."""
    own_listeners: list[Callable[["Server", str, str], None]] = field(
        default_factory=list[Callable[["Server", str, str], None]]
    )
    """Told a principal, and "prompts" or "resources", of a change in that principal's session."""


def connection_of(settings: ServerSettings, folder: Path) -> object:
    """Equal for settings that reach the same server in the same way."""
    return [settings.model_dump(include=_CONNECTION, mode="json"), str(folder)]


class Server:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        folder: Path,
        disabled: str | None,
        around: Surroundings,
        roots: Roots = Roots(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.name, self.settings, self.disabled, self.roots = name, settings, disabled, roots
        self.id, self.identified = name, False
        """What the store knows it by, once that is looked up. It outlasts a rename of the key."""
        self.former_ids: tuple[str, ...] = ()
        self.connection = connection_of(settings, folder)
        self.notes = around.notes.about([name, self.connection])
        self.listing: Listing | None = None
        self._folder, self._around = folder, around
        self._home = Line(self._plan(None))
        """The line that lists the tools. All callers share it unless the server is an old one."""
        self._home_taken = False
        self._own_lines: dict[tuple[str, str], Line] = {}
        self._relisting: asyncio.Task[None] | None = None
        self.refresher = Refresher(name, self._list)
        self._stale: set[Link] = set()
        self._own_tools: dict[Link, list[object]] = {}
        """An old server may offer more in one session, such as to a client that can elicit."""

    @property
    def prefix(self) -> str:
        return self.name if self.settings.prefix is None else self.settings.prefix

    @property
    def error(self) -> str | None:
        return self.disabled or self._home.error

    @property
    def secrets(self) -> Secrets:
        return self._around.secrets

    @property
    def last_words(self) -> str:
        return self._home.last_words

    @property
    def ready(self) -> bool:
        """Whether it is running, and its listing is the current one."""
        return self._home.live is not None and self._relisting is None

    @property
    def resting(self) -> bool:
        """Whether it is not running, and what it last listed is known."""
        return self.listing is not None and self._home.live is None

    @property
    def reads_caller(self) -> bool:
        """Whether it declares that it applies the caller's scopes and attributes."""
        declared = self.listing.capabilities if self.listing else {}
        return any(
            PRINCIPAL_KEY in as_object(declared.get(key)) for key in ("extensions", "experimental")
        )

    @property
    def is_told_the_caller(self) -> bool:
        if self.settings.forward_principal is not None:
            return self.settings.forward_principal
        return self.settings.command is not None and self.reads_caller

    async def refresh(self, max_age: float | None = None) -> None:
        """List a running remote server's tools again, if its list is too old to be believed."""
        link = self._home.live
        if link is None or link.child:
            return
        if max_age is None:
            max_age = self._around.max_listing_age
        await self.refresher.refresh(link, max_age, self.settings.timeout)

    async def review(self) -> None:
        """Hold its tools against the pins again, which another process may have changed."""
        if listing := self.listing:
            unaccepted = await self._around.compare(self, listing)
            if self.listing is listing:
                await self._publish(replace(listing, unaccepted=unaccepted))

    def recall(self) -> None:
        """Take the listing of an earlier run, until the server is started and says otherwise."""
        if self.listing is None and not self.disabled:
            self.listing = self.noted_listing()

    def noted_listing(self) -> Listing | None:
        try:
            return Listing(**self.notes.get("listing"))
        except TypeError:
            return None

    async def link(self, channel: Channel | None = None) -> Link:
        """The live link for a caller, with `listing` up to date. Raises `CannotStart`."""
        if self._relisting:
            await asyncio.wait([self._relisting])
        if self.disabled:
            raise CannotStart(self.disabled)
        home = self._home.live or await self._home.link()
        if channel is None or home.modern or not self.settings.per_principal:
            return home
        link = await self._line_of(channel).link()
        link.board.owner = channel
        return link

    async def request(
        self,
        method: str,
        params: Json,
        *,
        channel: Channel | None = None,
        on_progress: ProgressFnT | None = None,
        headers: Mapping[str, str] | None = None,
        once: bool = False,
        before_sending: Callable[[], None] = lambda: None,
    ) -> Json:
        """`before_sending` may raise `NotSent`. A server that started anew may list other tools."""
        for _ in range(_SESSION_TRIES):
            link = await self.link(channel)
            before_sending()
            with suppress(SessionGone):  # nothing ran, so even a write may be sent again
                return await link.request(
                    method,
                    params,
                    channel=channel,
                    on_progress=on_progress,
                    headers=headers,
                    once=once,
                )
        raise SessionGone("it keeps forgetting our session")

    async def roots_changed(self, principal: str) -> None:
        own = [line for (owner, _), line in self._own_lines.items() if owner == principal]
        if self._around.client is not None:
            own.append(self._home)
        for line in set(own):
            if (link := line.live) and not link.modern and "roots" in link.declared:
                await link.notify("notifications/roots/list_changed")

    async def close(self) -> None:
        self.refresher.close()
        if self._relisting:
            self._relisting.cancel()
        await asyncio.gather(*(line.close() for line in {self._home, *self._own_lines.values()}))

    def _line_of(self, channel: Channel) -> Line:
        """An old server keeps state by session, and cannot say whose request it asks about."""
        declared = self.roots.capabilities(channel)
        key = (channel.principal, compact_json(declared))
        if key not in self._own_lines:
            home = self._home.live
            # What is listed on that line is everyone's, so only a lone principal may use it.
            is_alone = channel.on_stdio or channel.principal == "local"
            fits = is_alone and not self._home_taken and home and home.declared == declared
            self._own_lines[key] = self._home if fits else Line(self._plan(channel))
            self._home_taken |= bool(fits)
        return self._own_lines[key]

    def _plan(self, owner: Channel | None) -> Plan:
        def open_() -> AbstractAsyncContextManager[Link]:
            client = owner or self._around.client
            board = Switchboard(client, self._noticed, self.roots, lambda: self.secrets)
            return open_link(self.name, self.settings, self._folder, board)

        async def prepare(link: Link) -> None:
            if owner is None:
                await self._list(link)
                if link.shuns_probe and self._probes():
                    self.notes.put({"until": time.time() + _OLD_FOR_SECONDS}, "old")

        async def attend(link: Link) -> None:
            if self._stale:
                self._noticed(link, "tools")
            listening = listen_for_changes(link, lambda kind: self._noticed(link, kind))
            await (listening if owner or link.child else asyncio.gather(listening, self._poll()))

        return Plan(
            lambda: self.settings,
            open_,
            lambda: not owner and self._probes(),
            prepare,
            attend,
            lambda text: self.secrets.in_errors.text(text),
        )

    async def _poll(self) -> None:
        """So that clients hear of a change. A server that is to stop when idle is left alone."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not self.settings.idle_seconds:
                await self.refresh(POLL_SECONDS / 2)

    def _probes(self) -> bool:
        return self.notes.get("old").get("until", 0) < time.time()

    async def _list(self, link: Link) -> None:
        self._stale.discard(link)
        try:
            tools = await list_all(link, "tools/list", "tools")
        except MCPError:
            if "tools" in link.capabilities:
                raise
            tools = []
        self._own_tools = {own: more for own, more in self._own_tools.items() if own.usable}
        shared, private = (
            {str(as_object(tool).get("name")) for tool in tools},
            dict[str, list[str]](),
        )
        for own, more in self._own_tools.items():
            for tool in more:
                if own.board.owner and (name := str(as_object(tool).get("name"))) not in shared:
                    tools += [] if name in private else [tool]
                    private.setdefault(name, []).append(own.board.owner.principal)
        listing = Listing(link.protocol or "", link.capabilities, link.instructions, tools, private)
        listing = replace(listing, unaccepted=await self._around.compare(self, listing))
        self.refresher.note_listed()
        await self._publish(listing)

    async def _publish(self, listing: Listing) -> None:
        if listing != self.listing:
            self.listing = listing
            self._around.on_change(self, "tools")
            await asyncio.to_thread(self.notes.put, vars(listing), "listing")

    async def _list_own(self, link: Link) -> None:
        with suppress(Fault, MCPError):
            self._own_tools[link] = await list_all(link, "tools/list", "tools")

    def _noticed(self, link: Link, kind: str) -> None:
        if kind != "tools":
            owner = link.board.owner
            if owner is None or link.modern or not self.settings.per_principal:
                return self._around.on_change(self, kind)
            for listener in self._around.own_listeners:
                listener(self, owner.principal, kind)
            return None
        self._stale.add(link)
        if (home := self._home.live) and self.ready:
            self._relisting = asyncio.create_task(self._relist(home))
        return None

    async def _relist(self, link: Link) -> None:
        before = self.listing
        try:
            with anyio.fail_after(self.settings.timeout):
                for _ in range(3):  # a server may announce a change every time that it is listed
                    if self._stale:
                        stale, self._stale = self._stale - {link}, set[Link]()
                        await asyncio.gather(*map(self._list_own, stale))
                        await self._list(link)
        except (Fault, MCPError, TimeoutError) as error:
            if link.usable:  # else it is listed when it is next started
                why = str(error) or "it took too long"
                log.warning("%s changed its tools, but listing them failed: %s", self.name, why)
        finally:
            self._relisting = None
        if self.listing is before:  # its word passes through, even if we see no change
            self._around.on_change(self, "tools")
