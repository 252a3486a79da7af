"""A tool's definition is pinned when first seen, so that a server cannot change it unnoticed."""

import asyncio
import difflib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from trunkline.catalog.names import plain_name
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal
from trunkline.guard.server_ids import identify_server
from trunkline.store.store import Store
from trunkline.upstream.listing import Listing
from trunkline.upstream.server import Server, Unaccepted
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)

_MAX_LISTING_AGE = {"enforce": 2, "warn": 30, "off": 30}
"""Seconds. A call to a remote server whose list is older waits for a new list."""


@dataclass(frozen=True)
class _Change:
    server: Server
    name: str
    definition: Json
    pinned: Json | None

    def as_row(self) -> Json:
        old, new = (
            json.dumps(one, indent=2, sort_keys=True, ensure_ascii=False).splitlines()
            if one
            else []
            for one in (self.pinned, self.definition)
        )
        diff = "\n".join(difflib.unified_diff(old, new, "accepted", "now", lineterm=""))
        own_name = self.definition["name"]
        return {"server": self.server.name, "tool": own_name, "name": self.name, "diff": diff}


class Pins:
    """Compares each list of tools with the pins, and under `enforce` blocks what differs."""

    def __init__(self, mode: str, store: Store, catalog: Catalog) -> None:
        self.mode, self._store, self._catalog = mode, store, catalog
        self._compared: set[Server] = set()
        """The servers whose present list was held against the store, in this mode."""
        self._trouble: dict[Server, Failure] = {}
        catalog.around.compare = self._compare
        catalog.around.max_listing_age = _MAX_LISTING_AGE[mode]

    def is_settled(self, tool: Tool) -> bool:
        """False if the store may know better than the catalog whether the tool is accepted."""
        if not tool.served:
            return True
        if tool.server not in self._compared:
            return False
        return tool.accepted or (self.mode == "warn" and not tool.keeps_pinned_effect)

    def check(self, tool: Tool) -> None:
        if self.mode != "enforce" or not tool.served:
            return
        if failure := self._trouble.get(tool.server):
            raise Failure(failure.code, failure.message)
        if not tool.accepted:
            what = (
                f"The definition of {tool.name} changed" if tool.pinned else f"{tool.name} is new"
            )
            said = f"{what}, and a person must review it before it can be used. Tell the user."
            raise Failure(Code.PERMISSION_DENIED, said)

    async def catch_up(self) -> None:
        """Before tools are listed. A warning can wait until a server starts; a refusal cannot."""
        behind = [
            server
            for server in self._catalog.servers.values()
            if server.listing and (server not in self._compared or server.listing.unaccepted)
            if self.mode == "enforce" or server.ready or server.listing.unaccepted
        ]
        await asyncio.gather(*(server.review() for server in behind))
        for server in behind:
            if self.mode == "enforce" and (failure := self._trouble.get(server)):
                raise Failure(failure.code, failure.message)

    def offers(self, tool: Tool) -> bool:
        """Under `enforce` a changed tool is not shown either: its description may be the harm."""
        return tool.accepted or self.mode != "enforce"

    async def changes(self, who: Principal) -> list[Json]:
        changes = await self._changes(self._catalog.servers.values())
        if not (who.has("approve") or who.has("audit")):
            tools = self._catalog.tools
            changes = [one for one in changes if one.name in tools and who.may_use(tools[one.name])]
        return [change.as_row() for change in changes]

    async def accept(self, server: Server, who: Principal) -> list[Json]:
        if not who.has("approve"):
            said = f"{who.name} needs the scope `approve` to accept a changed tool."
            raise Failure(Code.PERMISSION_DENIED, said)
        changes = await self._changes([server])
        await self._store.write(
            lambda t: [t.pins.accept(server.id, one.definition, who.name) for one in changes]
        )
        await server.review()
        self._store.announce("accepted", server.name)
        return [change.as_row() for change in changes]

    async def _changes(self, servers: Iterable[Server]) -> list[_Change]:
        changes: list[_Change] = []
        for server in [server for server in servers if server.listing]:
            await server.refresh(0)
            listing = server.listing
            assert listing
            unaccepted = await self._look_up(server, listing)
            tools = {tool.own_name: tool for tool in self._catalog.tools_of(server)}
            changes += [
                _Change(server, tools[name].name, tools[name].definition, pinned)
                for name, pinned in unaccepted.items()
                if name in tools
            ]
            # A server may offer a tool in one client's session alone, where only a gateway sees it.
            changes += [
                _Change(server, plain_name(server.prefix, one["name"]), one, None)
                for one in await self._store.read(lambda t, id_=server.id: t.pins.held(id_))
                if one["name"] not in tools and server.settings.offers(one["name"])
            ]
        return changes

    async def _compare(self, server: Server, listing: Listing) -> Unaccepted:
        if self.mode == "off":
            self._compared.add(server)
            return {}
        last = server.listing if server in self._compared else None
        if last and last.tools == listing.tools and not last.unaccepted:
            return {}
        try:
            unaccepted = await self._look_up(server, listing)
        except Failure as failure:
            self._compared.discard(server)
            self._trouble[server] = failure
            return _by_the_last_listing(server, listing)
        if news := [name for name in unaccepted if not last or name not in last.unaccepted]:
            said = "%s changed or added %s. `trunkline pins list` shows how."
            log.warning(said, server.name, ", ".join(news[:10]))
        self._compared.add(server)
        self._trouble.pop(server, None)
        return unaccepted

    async def _look_up(self, server: Server, listing: Listing) -> Unaccepted:
        await identify_server(server, self._catalog, self._store)
        definitions, hold_new = list(_by_name(listing).values()), self.mode == "enforce"
        mask = self._catalog.around.secrets.in_results.answer
        return await self._store.write(
            lambda t: t.pins.compare(server.id, definitions, mask, hold_new=hold_new)
        )


def _by_the_last_listing(server: Server, listing: Listing) -> Unaccepted:
    """While the store is away, a change is still seen against what the server listed before."""
    last = server.listing or server.noted_listing()
    pinned = _by_name(last) | last.unaccepted if last else {}
    return {
        name: pinned[name]
        for name, definition in _by_name(listing).items()
        if name in pinned and pinned[name] != definition
    }


def _by_name(listing: Listing) -> dict[str, Json]:
    named: dict[str, Json] = {}
    for definition in map(as_object, listing.tools):
        if isinstance(name := definition.get("name"), str) and name:
            named.setdefault(name, definition)
    return named
