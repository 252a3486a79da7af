"""The resources, templates and prompts that each server offers to each person."""

import asyncio
import logging
import math
import re
import time
from dataclasses import dataclass
from functools import cached_property

import anyio

from trunkline.catalog.catalog import Catalog
from trunkline.catalog.names import hashed_name, plain_name
from trunkline.catalog.portable import make_portable
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Actor, Identity, Principal
from trunkline.guard.reasons import may_see_reasons, start_error_for
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import DeliveryError, SessionExpired
from trunkline.sources.mcp.negotiation import ServerList, list_all
from trunkline.sources.mcp.server import McpServer
from trunkline.sources.source import ToolSource
from trunkline_common.json_values import Json, digest, is_object
from trunkline_common.protocol.errors import METHOD_NOT_FOUND, RpcError

log = logging.getLogger(__name__)

RESOURCE_NOT_FOUND = -32002
"""The error code for this in revisions up to 2025-11-25."""


@dataclass(frozen=True)
class ListKind:
    """One of the three lists, with the MCP methods that list and read its entries."""

    capability: str
    method: str
    key: str
    address: str
    """The field by which an entry is asked for."""
    read_method: str


PROMPTS = ListKind("prompts", "prompts/list", "prompts", "name", "prompts/get")
RESOURCES = ListKind("resources", "resources/list", "resources", "uri", "resources/read")
TEMPLATES = ListKind(
    "resources", "resources/templates/list", "resourceTemplates", "uriTemplate", "resources/read"
)
_ANY_ARGUMENTS = make_portable({})


@dataclass(frozen=True)
class ListEntry:
    """A resource, template or prompt in a server's list."""

    server: McpServer
    kind: ListKind
    listed: Json

    @property
    def address(self) -> str:
        return self.listed[self.kind.address]

    @property
    def title(self) -> str | None:
        """None for a template, whose name is not that of any one resource."""
        if self.kind is TEMPLATES:
            return None
        return str(self.listed.get("title") or self.listed["name"])

    @cached_property
    def target(self) -> Tool:
        name = self.listed["name"]
        named = plain_name(self.server.prefix, name)
        return Tool(
            named,
            self.server,
            self.server.settings,
            {"name": name},
            _ANY_ARGUMENTS,
            method=self.kind.read_method,
        )

    @property
    def shown_address(self) -> str:
        """URIs pass unchanged, so that links in results and in text still work."""
        return self.target.name if self.kind is PROMPTS else self.address

    @property
    def unique_address(self) -> str:
        """For an address that another server has too."""
        if self.kind is PROMPTS:
            return hashed_name(self.server.name, self.server.prefix, self.address)
        return uri_prefix_of(self.server) + self.address

    def covers(self, uri: str) -> bool:
        from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

        try:
            return UriTemplate.parse(self.address).match(uri) is not None
        except InvalidUriTemplate:
            return uri.startswith(self.address.partition("{")[0])


def uri_prefix_of(server: McpServer) -> str:
    """What is put before a URI that several servers have. The result is still a valid URI."""
    scheme = server.name
    if not re.fullmatch(r"[a-z][a-z0-9-]*", scheme):
        scheme = f"s{digest(server.name)[:8]}"
    return f"{scheme}.via-trunkline+"


@dataclass(frozen=True)
class _KnownList:
    entries: list[ListEntry]
    expiry: float


class ResourceLists:
    """The lists of each server for each person, cached until they change or expire."""

    def __init__(self) -> None:
        self._known: dict[tuple[McpServer, Identity, ListKind], _KnownList] = {}
        self._failed: dict[tuple[McpServer, Identity, ListKind], str] = {}

    def forget(self, server: ToolSource | None = None) -> None:
        self._known = {k: v for k, v in self._known.items() if server and k[0] is not server}
        if server is None:
            self._failed.clear()

    def why_incomplete(self, server: McpServer, kind: ListKind, actor: Actor) -> str | None:
        """Why the server may have more of this kind than is known."""
        if server.listing is None:
            return start_error_for(actor, server) or "it is still starting"
        kinds = (PROMPTS,) if kind is PROMPTS else (RESOURCES, TEMPLATES)
        for one in kinds:
            if why := self._failed.get((server, actor.identity, one)):
                return why if may_see_reasons(actor) else f"it did not list its {one.key}"
        return None

    async def of(
        self,
        servers: list[McpServer],
        kind: ListKind,
        actor: Actor,
        channel: ClientChannel | None,
        *,
        fresh: bool,
    ) -> list[ListEntry]:
        """With `fresh`, servers that are running are asked again."""
        lists = await asyncio.gather(
            *(self._list_of(s, kind, actor, channel, fresh) for s in servers)
        )
        return [entry for entries in lists for entry in entries]

    async def _list_of(
        self,
        server: McpServer,
        kind: ListKind,
        actor: Actor,
        channel: ClientChannel | None,
        fresh: bool,
    ) -> list[ListEntry]:
        key, meta = (server, actor.identity, kind), actor.meta_for(server)
        known = self._known.get(key)
        if known and time.time() < known.expiry and not (fresh and server.is_ready):
            return known.entries
        cached = server.cache.get(kind.key, actor.identity, meta) if server.is_idle else {}
        if not cached or cached.get("expiry", math.inf) < time.time():
            try:
                fetched = await _fetch(server, kind, actor, channel)
            except (DeliveryError, RpcError, TimeoutError) as error:
                why = f"it did not list its {kind.key} ({str(error)[:200] or 'it took too long'})"
                log.warning("%s: %s", server.name, why)
                self._failed[key] = why
                return known.entries if known else []
            cached: Json = {"listed": fetched.items}
            if fetched.ttl:
                cached["expiry"] = time.time() + fetched.ttl
            await asyncio.to_thread(server.cache.put, cached, kind.key, actor.identity, meta)
        self._failed.pop(key, None)
        entries = [
            ListEntry(server, kind, listed)
            for listed in cached["listed"]
            if is_object(listed)
            and all(isinstance(listed.get(k), str) for k in ("name", kind.address))
        ]
        self._known[key] = _KnownList(entries, cached.get("expiry", math.inf))
        return entries


def servers_with(kind: ListKind, catalog: Catalog) -> list[McpServer]:
    servers = [one for one in catalog.sources.values() if isinstance(one, McpServer)]
    return [s for s in servers if s.listing and kind.capability in s.listing.capabilities]


def readable_servers(kind: ListKind, catalog: Catalog, principal: Principal) -> list[McpServer]:
    return list(filter(principal.may_read_from, servers_with(kind, catalog)))


async def _fetch(
    server: McpServer, kind: ListKind, actor: Actor, channel: ClientChannel | None
) -> ServerList:
    with anyio.fail_after(server.settings.start_timeout + server.settings.timeout) as clock:
        try:
            connection = await server.connection(channel)
            meta = actor.meta_for(server)  # only a started server has said whether it reads it
            clock.deadline = anyio.current_time() + server.settings.timeout
            return await list_all(connection, kind.method, kind.key, meta)
        except SessionExpired:
            connection = await server.connection(channel)
            return await list_all(connection, kind.method, kind.key, actor.meta_for(server))
        except RpcError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return ServerList([])
