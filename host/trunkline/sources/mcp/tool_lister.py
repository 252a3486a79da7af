"""One server's list of tools: those of its main connection, and those that its sessions add."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from contextlib import suppress

import anyio

from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.errors import DeliveryError, SessionExpired
from trunkline.sources.listings import Listing
from trunkline.sources.mcp.connection import ServerConnection
from trunkline.sources.mcp.negotiation import ServerList, list_all
from trunkline.sources.mcp.refresher import ToolListRefresher
from trunkline.sources.source import ListChange, ToolSource
from trunkline_common.json_values import Json, as_object, compact_json, digest
from trunkline_common.protocol.errors import RpcError

log = logging.getLogger(__name__)


class ToolLister:
    """Lists the tools and publishes them, at a start and after each announced change."""

    def __init__(
        self, source: ToolSource, cache: DiskCache, main: Callable[[], ServerConnection | None]
    ) -> None:
        self._source, self._cache, self._main = source, cache, main
        self.refresher = ToolListRefresher(source.name, cache, self._list_again, source.health)
        self.relisting: asyncio.Task[None] | None = None
        self._session_tools: dict[tuple[str, str], list[object]] = {}
        """A server may offer more in one session, such as to a client that can elicit.

        They are kept when the session stops, since a call of one opens it again."""
        self._stale: set[ServerConnection] = set()
        """The connections on which a change of tools was announced."""
        self._requests, self._published_request = itertools.count(1), 0
        self._publishing = asyncio.Lock()

    async def list_main(self, main: ServerConnection) -> None:
        self._stale.discard(main)
        request = next(self._requests)
        try:
            listed = await list_all(main, "tools/list", "tools")
        except RpcError:
            if "tools" in main.capabilities:
                raise
            listed = ServerList([])
        async with self._publishing:
            if request > self._published_request:  # a slow answer must not replace a newer one
                self._published_request = request
                await self._publish(main, listed)
        self._source.health.check_passed()

    async def _publish(self, main: ServerConnection, listed: ServerList) -> None:
        private_tools, persons = self._private_tools(listed.items)
        await self.refresher.note_listed(listed.ttl)
        await self._remember_names(main, listed.items)
        await self._source.publish(
            Listing(
                listed.items + private_tools,
                main.protocol or "",
                main.capabilities,
                main.instructions,
                persons,
            )
        )

    async def include_session(self, session: ServerConnection) -> None:
        """List the tools of a session too, if that has not been done."""
        if session is not self._main() and _key_of(session) not in self._session_tools:
            self._stale.add(session)
            self.relist_if_stale(is_announced=False)
        if self.relisting:
            await asyncio.wait([self.relisting])

    def may_differ_for(self, listing: Listing, capabilities: Json, of_main: Json) -> bool:
        """Whether a session with these client capabilities may have other tools than all get."""
        known = self._cache.get("tool names")
        if (theirs := known.get(compact_json(capabilities))) is None:
            return bool(capabilities)
        public = [tool for tool in listing.tools if _name_of(tool) not in listing.private]
        return not theirs == _digest_of_names(public) == known.get(compact_json(of_main))

    def note_new_session(self, session: ServerConnection) -> None:
        if _key_of(session) in self._session_tools:
            self._stale.add(session)

    def note_change(self, connection: ServerConnection) -> None:
        self._stale.add(connection)
        self.relist_if_stale()

    def relist_if_stale(self, *, is_announced: bool = True) -> None:
        if self._stale and (main := self._main()) and self.relisting is None:
            self.relisting = asyncio.create_task(self._relist(main, is_announced=is_announced))

    def close(self) -> None:
        self.refresher.close()
        if self.relisting:
            self.relisting.cancel()

    async def _list_again(self, main: ServerConnection) -> None:
        try:
            await self.list_main(main)
        except SessionExpired:
            await self._source.list_tools()

    async def _relist(self, main: ServerConnection, *, is_announced: bool) -> None:
        source, before = self._source, self._source.listing
        try:
            with anyio.fail_after(source.settings.timeout):
                for _ in range(3):  # a server may announce a change every time that it is listed
                    if self._stale:
                        stale, self._stale = self._stale - {main}, set[ServerConnection]()
                        await asyncio.gather(*map(self._list_session, stale))
                        await self.list_main(main)
        except (DeliveryError, RpcError, TimeoutError) as error:
            if main.is_usable:  # else it is listed when it is next started
                why = str(error) or "it took too long"
                log.warning("%s changed its tools, but listing them failed: %s", source.name, why)
        finally:
            self.relisting = None
        if is_announced and source.listing is before:  # clients get the server's notice anyway
            source.shared.on_change(ListChange(source, "tools"))

    async def _list_session(self, session: ServerConnection) -> None:
        with suppress(DeliveryError, RpcError):
            tools = (await list_all(session, "tools/list", "tools")).items
            self._session_tools[_key_of(session)] = tools
            await self._remember_names(session, tools)

    async def _remember_names(self, connection: ServerConnection, tools: list[object]) -> None:
        if not connection.is_stateless:
            names = {compact_json(connection.client_capabilities): _digest_of_names(tools)}
            known = self._cache.get("tool names")
            await asyncio.to_thread(self._cache.put, known | names, "tool names")

    def _private_tools(self, public: list[object]) -> tuple[list[object], dict[str, list[str]]]:
        """The tools that only some sessions have, and the persons of those sessions by tool."""
        public_names = set(map(_name_of, public))
        definitions: dict[str, object] = {}
        persons: dict[str, list[str]] = {}
        for (person, _), tools in self._session_tools.items():
            for tool in tools:
                # A name has one definition, and that of one session may hold its person's data.
                name = _name_of(tool)
                if name not in public_names and definitions.setdefault(name, tool) == tool:
                    persons.setdefault(name, []).append(person)
        return list(definitions.values()), persons


def _key_of(session: ServerConnection) -> tuple[str, str]:
    owner = session.router.owner
    return owner.person if owner else "", compact_json(session.client_capabilities)


def _name_of(definition: object) -> str:
    return str(as_object(definition).get("name"))


def _digest_of_names(tools: list[object]) -> str:
    return digest(sorted(map(_name_of, tools)))
