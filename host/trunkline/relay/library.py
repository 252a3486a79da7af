"""Listing, finding, reading and watching the resources and prompts of all servers."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from mcp import MCPError, types

from trunkline.calls.call import Call, Caller
from trunkline.calls.result import Result
from trunkline.calls.sending import identity_meta, unavailable
from trunkline.catalog.names import could_own
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Principal, permit
from trunkline.parts import Parts
from trunkline.relay.lists import PROMPTS, RESOURCES, TEMPLATES, Entry, Kind, Lists, mark_of
from trunkline.upstream.channel import Channel
from trunkline.upstream.faults import Fault
from trunkline.upstream.server import Server
from trunkline.upstream.watching import watch_resource
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array, as_object

PATIENCE = 25
"""Seconds that a list waits for a server that was never listed. Clients give up at 30 or 60."""
_MOST_LINKS = 10_000


@dataclass(frozen=True)
class Found:
    target: Tool
    address: str
    """As its server knows it."""
    mark: str = ""


class Library:
    def __init__(self, parts: Parts) -> None:
        self._parts, self.lists = parts, Lists(parts.catalog)
        self._linked: dict[tuple[str, str], str] = {}
        """The server whose result gave a principal a URI."""

    async def entries(self, kind: Kind, channel: Channel) -> list[Json]:
        await self._parts.catalog.discover(PATIENCE)
        who = self._who(channel)
        entries = await self.lists.of(self._readable(kind, who), kind, who, channel, fresh=True)
        entries = [entry for entry in entries if who.may_use(entry.target)]
        if kind is RESOURCES:  # a resource's name and address may say as much as its text
            entries = [e for e in entries if self._allowed(who, e.target, {"uri": e.address})]
        uses = Counter(entry.usual for entry in entries)
        return [
            e.listed
            | {"name": e.target.name, kind.address: e.usual if uses[e.usual] == 1 else e.distinct}
            for e in entries
        ]

    def note_links(self, principal: str, server: Server, result: Result) -> None:
        for block in as_array(result.raw.get("content")):
            if as_object(block).get("type") == "resource_link":
                self._linked[principal, str(block.get("uri"))] = server.name
                if len(self._linked) > _MOST_LINKS:
                    del self._linked[next(iter(self._linked))]

    async def read(self, kind: Kind, params: Json, caller: Caller, channel: Channel) -> Result:
        address = params[kind.address]
        arguments = {"uri": address} if kind is RESOURCES else params.get("arguments")
        try:
            found = await self.find(kind, address, channel)
        except Failure as failure:
            with self._parts.path.record.keeping(Call(caller, address, arguments)) as kept:
                kept.result = Result.failed(failure)
            return kept.result
        if kind is RESOURCES:
            arguments = {"uri": found.address}
        target, responses = found.target, params.get("inputResponses")
        call = Call(caller, target.name, arguments, target=target, responses=responses)
        result = await self._parts.path.run(call)
        for part in as_array(result.raw.get("contents")) if found.mark else []:
            part["uri"] = found.mark + str(part.get("uri"))
        return result

    async def complete(self, params: Json, channel: Channel) -> Json:
        ref = params["ref"]
        kind, key = (PROMPTS, "name") if ref["type"] == "ref/prompt" else (RESOURCES, "uri")
        found = await self.find(kind, ref[key], channel)
        who, server = self._who(channel), found.target.server
        # Completions are a server's data too. A rule that needs an argument refuses them.
        self._permit(who, found.target, {"uri": found.address} if kind is RESOURCES else {})
        if server.listing and "completions" in server.listing.capabilities:
            asked = params | {
                "ref": ref | {key: found.address},
                "_meta": identity_meta(who, server),
            }
            with suppress(Fault, TimeoutError):
                async with asyncio.timeout(server.settings.timeout):
                    return await server.request("completion/complete", asked, channel=channel)
        return {"completion": {"values": []}}

    async def watch(
        self, uri: str, channel: Channel, on_update: Callable[[str], None], begun: asyncio.Event
    ) -> None:
        """Until cancelled, across restarts and reloads. Raises `Failure` if it may not be read."""
        pause = 0.5
        while True:
            try:
                found = await self.find(RESOURCES, uri, channel)
            except Failure as failure:
                if failure.code is not Code.UNAVAILABLE or not begun.is_set():
                    raise
                await asyncio.sleep(pause := min(pause * 2, 30))
                continue
            who, server = self._who(channel), found.target.server
            self._permit(who, found.target, {"uri": found.address})

            def updated(changed: str, found: Found = found) -> None:
                who = self._parts.principals.find(channel.principal)
                if who and self._allowed(who, found.target, {"uri": changed}):
                    on_update(found.mark + changed)

            try:
                link = await server.link(channel)
                if not as_object(link.capabilities.get("resources")).get("subscribe"):
                    return
                await watch_resource(
                    link, found.address, identity_meta(who, server), updated, begun
                )
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND and not begun.is_set():
                    raise
                return
            except Fault:
                begun.set()
            await asyncio.sleep(pause := min(pause * 2, 30))

    async def find(self, kind: Kind, address: str, channel: Channel) -> Found:
        await self._parts.catalog.discover(PATIENCE)
        who = self._who(channel)
        readable = self._readable(kind, who)
        found = await self._listed(kind, address, readable, channel, False)
        found = found or await self._listed(kind, address, readable, channel, True)
        if not found and kind is RESOURCES:
            found = await self._unlisted(address, readable, channel)
        if found:
            if kind is RESOURCES and who.settings.deny:  # only its lists say which name a URI has
                self._check_known(found.target.server, kind, who)
            return found
        for server in self.lists.servers(kind):
            if (
                server not in readable
                and kind is PROMPTS
                and address.startswith(f"{server.prefix}__")
            ):
                permit(who, Entry(server, kind, {"name": address.partition("__")[2]}).target)
        for server in self._parts.catalog.servers.values():
            if who.has(f"{server.name}:read") and (
                kind is RESOURCES or could_own(server.prefix, address)
            ):
                self._check_known(server, kind, who)
        what = "prompt" if kind is PROMPTS else "resource"
        raise Failure(
            Code.NO_DATA, f"There is no {what} {address[:200]!r} that {who.name} may read."
        )

    def _permit(self, who: Principal, target: Tool, arguments: Json) -> None:
        permit(who, target)
        self._parts.path.rules.check(who, target, arguments)

    def _allowed(self, who: Principal, target: Tool, arguments: Json) -> bool:
        try:
            self._permit(who, target, arguments)
        except Failure:
            return False
        return True

    def _check_known(self, server: Server, kind: Kind, who: Principal) -> None:
        if reason := self.lists.trouble(server, kind, who):
            raise unavailable(server.name, reason)

    async def _listed(
        self, kind: Kind, address: str, servers: list[Server], channel: Channel, fresh: bool
    ) -> Found | None:
        who = self._who(channel)
        if kind is PROMPTS:
            entries = await self.lists.of(servers, kind, who, channel, fresh=fresh)
            entry = _meant([e for e in entries if address in (e.usual, e.distinct)], who)
            return entry and Found(entry.target, entry.address)
        servers, mark = self._narrowed(address, servers, who)
        uri = address.removeprefix(mark)
        listed = await self.lists.of(servers, RESOURCES, who, channel, fresh=fresh)
        entry = _meant([entry for entry in listed if unquote(entry.address) == unquote(uri)], who)
        if entry is None:
            templates = await self.lists.of(servers, TEMPLATES, who, channel, fresh=fresh)
            entry = _meant([t for t in templates if t.address == uri or t.covers(uri)], who)
        return entry and Found(entry.target, uri, mark)

    async def _unlisted(
        self, address: str, servers: list[Server], channel: Channel
    ) -> Found | None:
        """A server need not list all that it serves. It is asked if no other could be meant."""
        who = self._who(channel)
        servers, mark = self._narrowed(address, servers, who)
        if len(servers) != 1:
            return None
        uri, path = address.removeprefix(mark), self._parts.path
        needs_approval = path.approvals.needed
        target = Entry(servers[0], RESOURCES, {"name": uri[:200]}).target
        for kind in (RESOURCES, TEMPLATES):  # it might be another spelling of a guarded one
            for entry in await self.lists.of(servers, kind, who, channel, fresh=False):
                skips_approval = needs_approval(entry.target) and not needs_approval(target)
                skips_a_rule = not path.rules.cover_alike(entry.target, target)
                if skips_approval or skips_a_rule or not who.may_use(entry.target):
                    return None
        return Found(target, uri, mark)

    def _narrowed(
        self, address: str, servers: list[Server], who: Principal
    ) -> tuple[list[Server], str]:
        for server in servers:
            if address.startswith(mark := mark_of(server)):
                return [server], mark
        linked = self._linked.get((who.name, address))
        return [server for server in servers if linked in (None, server.name)], ""

    def _readable(self, kind: Kind, who: Principal) -> list[Server]:
        return [server for server in self.lists.servers(kind) if who.has(f"{server.name}:read")]

    def _who(self, channel: Channel) -> Principal:
        return self._parts.principals.named(channel.principal)


def _meant(matches: list[Entry], who: Principal) -> Entry | None:
    """The one that the principal's list showed. Within one server, a denial wins."""
    denied = [entry for entry in matches if not who.may_use(entry.target)]
    closed = {entry.server for entry in denied}
    return next(iter([entry for entry in matches if entry.server not in closed] + denied), None)
