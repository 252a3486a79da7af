"""The resources, templates and prompts that each server offers to each principal."""

import asyncio
import logging
import re
from dataclasses import dataclass
from functools import cached_property

import anyio
from mcp import MCPError, types
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from trunkline.calls.sending import identity_meta
from trunkline.catalog.names import hashed_name, plain_name
from trunkline.catalog.portable import make_portable
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal
from trunkline.upstream.channel import Channel
from trunkline.upstream.faults import Fault, SessionGone
from trunkline.upstream.negotiation import list_all
from trunkline.upstream.server import Server
from trunkline_common.json_values import Json, digest, is_object

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kind:
    capability: str
    method: str
    key: str
    address: str
    """The field by which an entry is asked for."""
    read_by: str


PROMPTS = Kind("prompts", "prompts/list", "prompts", "name", "prompts/get")
RESOURCES = Kind("resources", "resources/list", "resources", "uri", "resources/read")
TEMPLATES = Kind(
    "resources", "resources/templates/list", "resourceTemplates", "uriTemplate", "resources/read"
)
_ANY_ARGUMENTS = make_portable({})


@dataclass(frozen=True)
class Entry:
    server: Server
    kind: Kind
    listed: Json

    @property
    def address(self) -> str:
        return self.listed[self.kind.address]

    @cached_property
    def target(self) -> Tool:
        name = self.listed["name"]
        named = plain_name(self.server.prefix, name)
        return Tool(named, self.server, {"name": name}, _ANY_ARGUMENTS, method=self.kind.read_by)

    @property
    def usual(self) -> str:
        """URIs pass unchanged, so that links in results and in text stay good."""
        return self.target.name if self.kind is PROMPTS else self.address

    @property
    def distinct(self) -> str:
        """For an address that another server has too."""
        if self.kind is PROMPTS:
            return hashed_name(self.server.name, self.server.prefix, self.address)
        return mark_of(self.server) + self.address

    def covers(self, uri: str) -> bool:
        try:
            return UriTemplate.parse(self.address).match(uri) is not None
        except InvalidUriTemplate:
            return uri.startswith(self.address.partition("{")[0])


def mark_of(server: Server) -> str:
    """Goes before a URI's scheme, and leaves a valid one."""
    plain = re.fullmatch(r"[a-z][a-z0-9-]*", server.name)
    return f"{server.name if plain else 's' + digest(server.name)[:8]}.via-trunkline+"


class Lists:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: dict[tuple[Server, str, Kind], list[Entry]] = {}
        self._failed: dict[tuple[Server, str, Kind], str] = {}

    def forget(self, server: Server | None = None) -> None:
        self._known = {k: v for k, v in self._known.items() if server and k[0] is not server}
        if server is None:
            self._failed.clear()

    def trouble(self, server: Server, kind: Kind, who: Principal) -> str | None:
        """Why the server may have more of this kind than is known."""
        if server.listing is None:
            return server.error or "it is still starting"
        kinds = (PROMPTS,) if kind is PROMPTS else (RESOURCES, TEMPLATES)
        return next(filter(None, (self._failed.get((server, who.name, k)) for k in kinds)), None)

    def servers(self, kind: Kind) -> list[Server]:
        servers = self._catalog.servers.values()
        return [s for s in servers if s.listing and kind.capability in s.listing.capabilities]

    async def of(
        self, servers: list[Server], kind: Kind, who: Principal, channel: Channel, *, fresh: bool
    ) -> list[Entry]:
        """With `fresh`, servers that are running are asked again."""
        lists = await asyncio.gather(*(self._one(s, kind, who, channel, fresh) for s in servers))
        return [entry for entries in lists for entry in entries]

    async def _one(
        self, server: Server, kind: Kind, who: Principal, channel: Channel, fresh: bool
    ) -> list[Entry]:
        key, meta = (server, who.name, kind), identity_meta(who, server)
        if key in self._known and not (fresh and server.ready):
            return self._known[key]
        noted = server.notes.get(kind.key, who.name, meta) if server.resting else {}
        if not noted:
            try:
                noted = {"listed": await _ask(server, kind, who, channel)}
            except (Fault, MCPError, TimeoutError) as error:
                why = f"it did not list its {kind.key} ({str(error)[:200] or 'it took too long'})"
                log.warning("%s: %s", server.name, why)
                self._failed[key] = why
                return self._known.get(key, [])
            await asyncio.to_thread(server.notes.put, noted, kind.key, who.name, meta)
        self._failed.pop(key, None)
        self._known[key] = entries = [
            Entry(server, kind, listed)
            for listed in noted["listed"]
            if is_object(listed)
            and all(isinstance(listed.get(k), str) for k in ("name", kind.address))
        ]
        return entries


async def _ask(server: Server, kind: Kind, who: Principal, channel: Channel) -> list[object]:
    with anyio.fail_after(server.settings.start_timeout + server.settings.timeout) as clock:
        try:
            link = await server.link(channel)
            meta = identity_meta(who, server)  # only a started server has said whether it reads it
            clock.deadline = anyio.current_time() + server.settings.timeout
            return await list_all(link, kind.method, kind.key, meta)
        except SessionGone:
            link = await server.link(channel)
            return await list_all(link, kind.method, kind.key, identity_meta(who, server))
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise
            return []
