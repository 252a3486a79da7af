"""Listing, finding, reading and watching the resources and prompts of all servers."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn
from urllib.parse import unquote

from cachetools import FIFOCache
from mcp import MCPError, types

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.call import Call, Caller
from trunkline.calls.pipeline import CallPipeline
from trunkline.calls.resource_lists import (
    PROMPTS,
    RESOURCES,
    TEMPLATES,
    ListEntry,
    ListKind,
    ResourceLists,
    uri_prefix_of,
)
from trunkline.catalog.catalog import LIST_WAIT_SECONDS, Catalog
from trunkline.catalog.names import could_own
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import unavailable
from trunkline.guard.permissions import Actor, check_permission
from trunkline.guard.policy import CurrentPolicy
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import DeliveryError
from trunkline.sources.mcp.server import McpServer
from trunkline.sources.mcp.subscriptions import watch_resource
from trunkline.sources.result import Result
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array, as_object

_MAX_LINKS = 10_000


@dataclass(frozen=True)
class ResolvedAddress:
    """The server that has a resource or a prompt, and the tool that stands for it in guards."""

    server: McpServer
    target: Tool
    address: str
    """As its server knows it."""
    uri_prefix: str = ""


class ResourceProxy:
    """The resources and prompts of all servers, under the same guards as tools."""

    def __init__(
        self,
        policy: CurrentPolicy,
        catalog: Catalog,
        authorizer: Authorizer,
        pipeline: CallPipeline,
        audit_log: AuditLog,
    ) -> None:
        self._policy, self._catalog, self._authorizer = policy, catalog, authorizer
        self._pipeline, self._audit_log = pipeline, audit_log
        self._lists = ResourceLists(catalog)
        self._linked = FIFOCache[tuple[str, str], str](_MAX_LINKS)
        """The server whose result gave a URI, by principal and URI."""

    def forget_lists(self, source: ToolSource | None = None) -> None:
        """Those of one source, or of all."""
        self._lists.forget(source)

    async def entries(self, kind: ListKind, channel: ClientChannel) -> list[Json]:
        await self._catalog.discover(LIST_WAIT_SECONDS)
        actor = self._actor(channel)
        entries = await self._lists.of(
            self._readable(kind, actor), kind, actor.principal, channel, fresh=True
        )
        entries = [entry for entry in entries if actor.may_use(entry.target)]
        if kind is RESOURCES:  # a resource's name and address may say as much as its text
            entries = [e for e in entries if self._is_allowed(actor, e.target, {"uri": e.address})]
        uses = Counter(entry.shown_address for entry in entries)
        return [
            e.listed
            | {
                "name": e.target.name,
                kind.address: e.shown_address if uses[e.shown_address] == 1 else e.unique_address,
            }
            for e in entries
        ]

    def note_links(self, call: Call, result: Result) -> None:
        """Remember which server's result linked to a URI, so that a read of it goes there."""
        tool = self._catalog.tools.get(call.name)
        for block in as_array(result.raw.get("content")):
            if tool and as_object(block).get("type") == "resource_link":
                self._linked[call.actor.principal.name, str(block.get("uri"))] = tool.source.name

    async def read(
        self, kind: ListKind, params: Json, caller: Caller, channel: ClientChannel
    ) -> Result:
        address = params[kind.address]
        arguments = {"uri": address} if kind is RESOURCES else params.get("arguments")
        try:
            found = await self.find(kind, address, channel)
        except Failure as failure:
            result = Result.failed(failure)
            self._audit_log.add(Call(caller, address, arguments), result)
            return result
        if kind is RESOURCES:
            arguments = {"uri": found.address}
        target, responses = found.target, params.get("inputResponses")
        call = Call(caller, target.name, arguments, target=target, input_responses=responses)
        result = await self._pipeline.run(call)
        if found.uri_prefix:
            for part in as_array(result.raw.get("contents")):
                part["uri"] = found.uri_prefix + str(part.get("uri"))
        return result

    async def complete(self, params: Json, channel: ClientChannel) -> Json:
        ref = params["ref"]
        kind, key = (PROMPTS, "name") if ref["type"] == "ref/prompt" else (RESOURCES, "uri")
        found = await self.find(kind, ref[key], channel)
        actor, server = self._actor(channel), found.server
        # Completions are a server's data too. A rule that needs an argument refuses them.
        self._authorizer.check_request(
            actor, found.target, {"uri": found.address} if kind is RESOURCES else {}
        )
        if server.listing and "completions" in server.listing.capabilities:
            asked = params | {
                "ref": ref | {key: found.address},
                "_meta": actor.principal.meta_for(server),
            }
            with suppress(DeliveryError, TimeoutError):
                async with asyncio.timeout(server.settings.timeout):
                    return await server.request("completion/complete", asked, channel=channel)
        return {"completion": {"values": []}}

    async def watch(
        self,
        uri: str,
        channel: ClientChannel,
        on_update: Callable[[str], None],
        started: asyncio.Event,
    ) -> None:
        """Until cancelled, across restarts and reloads. Raises `Failure` if it may not be read."""
        pause = 0.5
        while True:
            try:
                found = await self.find(RESOURCES, uri, channel)
            except Failure as failure:
                if failure.code is not Code.UNAVAILABLE or not started.is_set():
                    raise
                await asyncio.sleep(pause := min(pause * 2, 30))
                continue
            actor, server = self._actor(channel), found.server
            self._authorizer.check_request(actor, found.target, {"uri": found.address})

            def updated(changed: str, found: ResolvedAddress = found) -> None:
                if self._policy().principals.find(channel.principal) is None:
                    return
                if self._is_allowed(self._actor(channel), found.target, {"uri": changed}):
                    on_update(found.uri_prefix + changed)

            try:
                connection = await server.connection(channel)
                if not as_object(connection.capabilities.get("resources")).get("subscribe"):
                    return
                await watch_resource(
                    connection, found.address, actor.principal.meta_for(server), updated, started
                )
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND and not started.is_set():
                    raise
                return
            except DeliveryError:
                started.set()
            await asyncio.sleep(pause := min(pause * 2, 30))

    async def find(self, kind: ListKind, address: str, channel: ClientChannel) -> ResolvedAddress:
        await self._catalog.discover(LIST_WAIT_SECONDS)
        actor = self._actor(channel)
        readable = self._readable(kind, actor)
        found = await self._find_listed(kind, address, readable, channel, fresh=False)
        if found is None:
            found = await self._find_listed(kind, address, readable, channel, fresh=True)
        if found is None and kind is RESOURCES:
            found = await self._find_unlisted(address, readable, channel)
        if found is None:
            self._raise_not_found(kind, address, actor)
        # A deny list has names, and only the server's lists say which name a URI has.
        if kind is RESOURCES and actor.principal.settings.deny:
            self._check_lists_are_complete(found.server, kind, actor)
        return found

    def _raise_not_found(self, kind: ListKind, address: str, actor: Actor) -> NoReturn:
        """The reason may be a missing permission, or a server that is down."""
        principal = actor.principal
        if kind is PROMPTS:
            for server in self._lists.servers(kind):
                if address.startswith(f"{server.prefix}__") and not principal.may_read_from(server):
                    entry = ListEntry(server, kind, {"name": address.partition("__")[2]})
                    check_permission(principal, entry.target)
        for source in self._catalog.sources.values():
            could_have_it = kind is RESOURCES or could_own(source.prefix, address)
            if could_have_it and isinstance(source, McpServer) and principal.may_read_from(source):
                self._check_lists_are_complete(source, kind, actor)
        what = "prompt" if kind is PROMPTS else "resource"
        message = f"There is no {what} {address[:200]!r} that {principal.name} may read."
        raise Failure(Code.NO_DATA, message)

    def _is_allowed(self, actor: Actor, target: Tool, arguments: Json) -> bool:
        try:
            self._authorizer.check_request(actor, target, arguments)
        except Failure:
            return False
        return True

    def _check_lists_are_complete(self, server: McpServer, kind: ListKind, actor: Actor) -> None:
        if reason := self._lists.why_incomplete(server, kind, actor.principal):
            raise unavailable(server.name, reason)

    async def _find_listed(
        self,
        kind: ListKind,
        address: str,
        servers: list[McpServer],
        channel: ClientChannel,
        *,
        fresh: bool,
    ) -> ResolvedAddress | None:
        actor = self._actor(channel)
        if kind is PROMPTS:
            entries = await self._lists.of(servers, kind, actor.principal, channel, fresh=fresh)
            entry = _choose(
                [e for e in entries if address in (e.shown_address, e.unique_address)], actor
            )
            return entry and ResolvedAddress(entry.server, entry.target, entry.address)
        servers, uri_prefix = self._candidates(address, servers, actor)
        uri = address.removeprefix(uri_prefix)
        listed = await self._lists.of(servers, RESOURCES, actor.principal, channel, fresh=fresh)
        entry = _choose(
            [entry for entry in listed if unquote(entry.address) == unquote(uri)], actor
        )
        if entry is None:
            templates = await self._lists.of(
                servers, TEMPLATES, actor.principal, channel, fresh=fresh
            )
            entry = _choose([t for t in templates if t.address == uri or t.covers(uri)], actor)
        return entry and ResolvedAddress(entry.server, entry.target, uri, uri_prefix)

    async def _find_unlisted(
        self, address: str, servers: list[McpServer], channel: ClientChannel
    ) -> ResolvedAddress | None:
        """A server need not list all that it serves. It is asked if it is the only candidate."""
        actor = self._actor(channel)
        servers, uri_prefix = self._candidates(address, servers, actor)
        if len(servers) != 1:
            return None
        uri, policy = address.removeprefix(uri_prefix), self._policy()
        needs_approval = policy.needs_approval
        target = ListEntry(servers[0], RESOURCES, {"name": uri[:200]}).target
        for kind in (RESOURCES, TEMPLATES):  # it might be another spelling of a guarded one
            for entry in await self._lists.of(servers, kind, actor.principal, channel, fresh=False):
                skips_approval = needs_approval(entry.target) and not needs_approval(target)
                skips_a_rule = not policy.rules.covers_as_well(entry.target, target)
                if skips_approval or skips_a_rule or not actor.may_use(entry.target):
                    return None
        return ResolvedAddress(servers[0], target, uri, uri_prefix)

    def _candidates(
        self, address: str, servers: list[McpServer], actor: Actor
    ) -> tuple[list[McpServer], str]:
        for server in servers:
            if address.startswith(uri_prefix := uri_prefix_of(server)):
                return [server], uri_prefix
        linked = self._linked.get((actor.principal.name, address))
        return [server for server in servers if linked in (None, server.name)], ""

    def _readable(self, kind: ListKind, actor: Actor) -> list[McpServer]:
        return [
            server for server in self._lists.servers(kind) if actor.principal.may_read_from(server)
        ]

    def _actor(self, channel: ClientChannel) -> Actor:
        return self._policy().actor(channel.principal)


def _choose(matches: list[ListEntry], actor: Actor) -> ListEntry | None:
    """The one that the principal's list showed. Within one server, a denial wins."""
    denied = [entry for entry in matches if not actor.may_use(entry.target)]
    forbidden = {entry.server for entry in denied}
    candidates = [entry for entry in matches if entry.server not in forbidden] + denied
    return candidates[0] if candidates else None
