"""Finding the server that has a resource or a prompt."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from urllib.parse import unquote

from trunkline.calls.call import Caller
from trunkline.calls.resource_links import ResourceLinks
from trunkline.calls.resource_lists import (
    PROMPTS,
    RESOURCES,
    TEMPLATES,
    ListEntry,
    ListKind,
    ResourceLists,
    readable_servers,
    servers_with,
    uri_prefix_of,
)
from trunkline.catalog.catalog import Catalog, could_have, start
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import unavailable
from trunkline.guard.permissions import Actor, check_name, check_permission
from trunkline.guard.policy import Policy
from trunkline.sources.mcp.server import McpServer
from trunkline_common.errors import Code, Failure


@dataclass(frozen=True)
class ResolvedAddress:
    """The server that has a resource or a prompt, and the tool that stands for it in guards."""

    server: McpServer
    target: Tool
    address: str
    """As its server knows it."""
    uri_prefix: str = ""
    is_listed: bool = True
    is_guess: bool = False
    """Whether the server has neither listed nor named it, and is not the only one."""
    title: str | None = None
    """What its server's list calls this very resource."""


class OwnerSearch:
    """One caller's search for the owner of one address."""

    def __init__(
        self,
        kind: ListKind,
        address: str,
        caller: Caller,
        policy: Policy,
        catalog: Catalog,
        lists: ResourceLists,
        links: ResourceLinks,
    ) -> None:
        self._kind, self._address, self._caller = kind, address, caller
        self._policy, self._catalog, self._lists, self._links = policy, catalog, lists, links
        self._actor, self._uri_prefix = policy.current_actor(caller.actor), ""

    async def candidates(self) -> AsyncGenerator[list[ResolvedAddress]]:
        """Groups of equally likely owners, the likeliest first. No server comes twice."""
        groups = self._prompt_owners() if self._kind is PROMPTS else self._resource_owners()
        principal = self._actor.principal
        async for group in groups:
            for found in group:
                # These lists have names, and only the server's lists say which name a URI has.
                is_limited = principal.settings.deny or not principal.allows_all_of(found.server)
                if self._kind is RESOURCES and is_limited:
                    self._check_lists_are_complete(found.server)
            if group:
                yield group

    def not_found(self) -> Failure:
        """The reason may be a missing permission, or a server that is down."""
        try:
            self._check_nothing_is_hidden()
        except Failure as failure:
            return failure
        what, name = "prompt" if self._kind is PROMPTS else "resource", self._actor.principal.name
        message = f"There is no {what} {self._address[:200]!r} that {name} may read."
        return Failure(Code.NO_DATA, message)

    async def _prompt_owners(self) -> AsyncGenerator[list[ResolvedAddress]]:
        for fresh in (False, True):
            if fresh:  # an idle server's list may be from before it had this prompt
                owners = self._catalog.possible_owners(self._address)
                await start(server for server in self._readable() if server in owners)
            entries = await self._entries(self._readable(), PROMPTS, fresh=fresh)
            named = [e for e in entries if self._address in (e.shown_address, e.unique_address)]
            named = named or [e for e in entries if self._address in e.target.alias_names]
            if chosen := _choose(named, self._actor):
                yield [ResolvedAddress(chosen[0].server, chosen[0].target, chosen[0].address)]
                return

    async def _resource_owners(self) -> AsyncGenerator[list[ResolvedAddress]]:
        servers, uri = self._readable(), self._address
        if addressed := [one for one in servers if uri.startswith(uri_prefix_of(one))]:
            servers, self._uri_prefix = addressed, uri_prefix_of(addressed[0])
            uri = uri.removeprefix(self._uri_prefix)
        names = await self._links.servers_that_named(self._caller, uri)
        naming = [one for one in servers if one.name in names or len(servers) == 1]
        if not all(one.settings.is_trusted for one in naming):
            # A server that is not trusted cannot take a URI from another by naming it.
            listing = {entry.server for entry in await self._with_uri(servers, uri, fresh=False)}
            naming = [s for s in naming if s.settings.is_trusted or s in listing or not listing]
        if naming:
            yield [found for one in naming for found in await self._listed_or_not(one, uri)]
        servers = [one for one in servers if one not in naming]
        listed = await self._listed(servers, uri)
        yield listed
        servers = [one for one in servers if all(one is not found.server for found in listed)]
        similar = await self._with_similar_addresses(servers, uri)
        yield await self._unlisted(similar, uri, is_guess=True)
        if not listed:
            # A URI may say much, so a server that is not trusted is never sent one on a chance.
            trusted = [one for one in servers if one.settings.is_trusted and one not in similar]
            yield await self._unlisted(trusted, uri, is_guess=True)

    async def _listed_or_not(self, server: McpServer, uri: str) -> list[ResolvedAddress]:
        return await self._listed([server], uri) or await self._unlisted([server], uri)

    async def _listed(self, servers: list[McpServer], uri: str) -> list[ResolvedAddress]:
        """The first server that lists the URI, or else all that have a template for it."""
        for fresh in (False, True):
            same = await self._with_uri(servers, uri, fresh=fresh)
            if not (chosen := _choose(same, self._actor)[:1]):
                templates = await self._entries(servers, TEMPLATES, fresh=fresh)
                covering = [one for one in templates if one.address == uri or one.covers(uri)]
                chosen = _choose(covering, self._actor)
            if chosen:
                return [
                    ResolvedAddress(e.server, e.target, uri, self._uri_prefix, title=e.title)
                    for e in chosen
                ]
        return []

    async def _with_uri(
        self, servers: list[McpServer], uri: str, *, fresh: bool
    ) -> list[ListEntry]:
        resources = await self._entries(servers, RESOURCES, fresh=fresh)
        return [entry for entry in resources if unquote(entry.address) == unquote(uri)]

    async def _with_similar_addresses(self, servers: list[McpServer], uri: str) -> list[McpServer]:
        """Many servers let `{path}` hold slashes, and serve more under a scheme than they list."""
        templates = await self._entries(servers, TEMPLATES)
        similar = [one for one in templates if uri.startswith(one.address.partition("{")[0])]
        if not similar:
            entries = templates + await self._entries(servers, RESOURCES)
            similar = [one for one in entries if _scheme_of(one.address) == _scheme_of(uri)]
        return list(dict.fromkeys(entry.server for entry in similar))

    async def _unlisted(
        self, servers: list[McpServer], uri: str, *, is_guess: bool = False
    ) -> list[ResolvedAddress]:
        found: list[ResolvedAddress] = []
        # The caller chooses the name of an unlisted URI, and could make it fit a narrow glob.
        for server in filter(self._actor.principal.allows_all_of, servers):
            target = ListEntry(server, RESOURCES, {"name": uri[:200]}).target
            listed = [e for k in (RESOURCES, TEMPLATES) for e in await self._entries([server], k)]
            # The URI might be another spelling of one that is guarded.
            if not any(self._is_guarded_more(entry.target, target) for entry in listed):
                address = ResolvedAddress(
                    server, target, uri, self._uri_prefix, is_listed=False, is_guess=is_guess
                )
                found.append(address)
        return found

    def _is_guarded_more(self, listed: Tool, unlisted: Tool) -> bool:
        policy = self._policy
        skips_approval = policy.needs_approval(listed) and not policy.needs_approval(unlisted)
        skips_a_rule = not policy.rules.covers_as_well(listed, unlisted)
        return skips_approval or skips_a_rule or not self._actor.may_use(listed)

    def _check_nothing_is_hidden(self) -> None:
        principal, address = self._actor.principal, self._address
        if self._kind is PROMPTS:
            if self._catalog.is_left_out(address):
                check_name(self._actor, address)
            for server in servers_with(PROMPTS, self._catalog):
                if address.startswith(f"{server.prefix}__") and not principal.may_read_from(server):
                    entry = ListEntry(server, PROMPTS, {"name": address.partition("__")[2]})
                    check_permission(self._actor, entry.target)
        for source in self._catalog.sources.values():
            could_have_it = self._kind is RESOURCES or could_have(source, address)
            if could_have_it and isinstance(source, McpServer) and principal.may_read_from(source):
                if source.refusal and self._kind is RESOURCES:
                    continue  # most persons lack credentials for some server, and for good
                self._check_lists_are_complete(source)

    def _check_lists_are_complete(self, server: McpServer) -> None:
        if reason := self._lists.why_incomplete(server, self._kind, self._actor):
            raise unavailable(server.name, reason)

    def _readable(self) -> list[McpServer]:
        return readable_servers(self._kind, self._catalog, self._actor.principal)

    async def _entries(
        self, servers: list[McpServer], kind: ListKind, *, fresh: bool = False
    ) -> list[ListEntry]:
        return await self._lists.of(servers, kind, self._actor, self._caller.channel, fresh=fresh)


def _choose(matches: list[ListEntry], actor: Actor) -> list[ListEntry]:
    """One for each server whose entry the principal's list showed. In a server, a denial wins."""
    denied = [entry for entry in matches if not actor.may_use(entry.target)]
    forbidden = {entry.server for entry in denied}
    allowed: dict[McpServer, ListEntry] = {}
    for entry in matches:
        if entry.server not in forbidden:
            allowed.setdefault(entry.server, entry)
    return list(allowed.values()) or denied[:1]


def _scheme_of(uri: str) -> str:
    return uri.partition(":")[0].lower()
