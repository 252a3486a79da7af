"""Listing, reading and watching the resources and prompts of all servers."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.call import Call, Caller
from trunkline.calls.pipeline import CallPipeline
from trunkline.calls.resource_links import ResourceLinks
from trunkline.calls.resource_lists import (
    PROMPTS,
    RESOURCE_NOT_FOUND,
    RESOURCES,
    ListKind,
    ResourceLists,
    readable_servers,
    uri_prefix_of,
)
from trunkline.calls.resource_owners import OwnerSearch, ResolvedAddress
from trunkline.catalog.catalog import LIST_WAIT_SECONDS
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.guard.reasons import hide_store_reason
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import DeliveryError, ProtocolFailure
from trunkline.sources.mcp.subscriptions import watch_resource
from trunkline.sources.result import Result
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_array, as_object
from trunkline_common.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, RpcError

_NO_SUCH_RESOURCE = "-no-such-resource"
_NOT_FOUND_CODES = (RESOURCE_NOT_FOUND, INVALID_PARAMS, METHOD_NOT_FOUND)


@dataclass(frozen=True)
class ResourceAnswer:
    """The result of a read, with what is known of the resource or prompt that gave it."""

    result: Result
    target: Tool | None = None
    """What stands for it in guards. None for a failure, and for a skill's file."""
    title: str | None = None


class ResourceProxy:
    """The resources and prompts of all servers, under the same guards as tools."""

    def __init__(
        self,
        policy: CurrentPolicy,
        catalogs: Catalogs,
        authorizer: Authorizer,
        pipeline: CallPipeline,
        audit_log: AuditLog,
        links: ResourceLinks,
    ) -> None:
        self._policy, self._catalogs, self._authorizer = policy, catalogs, authorizer
        self._pipeline, self._audit_log = pipeline, audit_log
        self._lists, self._links = ResourceLists(), links

    def forget_lists(self, source: ToolSource | None = None) -> None:
        """Those of one source, or of all."""
        self._lists.forget(source)

    async def entries(
        self, kind: ListKind, actor: Actor, channel: ClientChannel | None
    ) -> list[Json]:
        catalog = await self._catalogs.of(actor.person)
        await catalog.discover(LIST_WAIT_SECONDS)
        actor = self._policy().current_actor(actor)
        servers = readable_servers(kind, catalog, actor.principal)
        entries = await self._lists.of(servers, kind, actor, channel, fresh=True)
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

    async def read(self, kind: ListKind, params: Json, caller: Caller) -> ResourceAnswer:
        try:
            return await self._read_from_owner(kind, params, caller)
        except Failure as failure:
            address, result = (
                params[kind.address],
                Result.failed(hide_store_reason(caller.actor, failure)),
            )
            arguments = {"uri": address} if kind is RESOURCES else params.get("arguments")
            self._audit_log.add(Call(caller, address, arguments, reads_only=True), result)
            return ResourceAnswer(result)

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
                "_meta": actor.meta_for(server),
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
                if (connection := await server.watching_connection(channel)) is None:
                    return
                await watch_resource(
                    connection, found.address, actor.meta_for(server), updated, started
                )
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND and not started.is_set():
                    raise
                return
            except DeliveryError:
                started.set()
            await asyncio.sleep(pause := min(pause * 2, 30))

    async def find(self, kind: ListKind, address: str, channel: ClientChannel) -> ResolvedAddress:
        """The likeliest owner, for a request whose answer cannot show whether it is right."""
        search = await self._search(kind, address, Caller(self._actor(channel), channel=channel))
        async with aclosing(search.candidates()) as groups:
            group = await anext(groups, None)
        if group is None or (group[0].is_guess and len(group) > 1):
            raise search.not_found()
        return group[0]

    async def _search(self, kind: ListKind, address: str, caller: Caller) -> OwnerSearch:
        catalog = await self._catalogs.of(caller.actor.person)
        await catalog.discover(LIST_WAIT_SECONDS)
        return OwnerSearch(kind, address, caller, self._policy(), catalog, self._lists, self._links)

    async def _read_from_owner(
        self, kind: ListKind, params: Json, caller: Caller
    ) -> ResourceAnswer:
        """Where several servers may have it, all are asked, and only agreeing answers count."""
        search, refusal = await self._search(kind, params[kind.address], caller), None
        async with aclosing(search.candidates()) as groups:
            async for group in groups:
                results = await asyncio.gather(
                    *(self._try_owner(found, kind, params, caller) for found in group)
                )
                asked = list(zip(group, results, strict=True))
                if answers := [(found, result) for found, result in asked if not result.error]:
                    return self._agreed_answer(answers, caller)
                if failed := [result for found, result in asked if not _lacks_it(found, result)]:
                    return ResourceAnswer(failed[0])
                if not group[0].is_guess:
                    refusal = refusal or results[0]
        if refusal:
            return ResourceAnswer(refusal)
        raise search.not_found()

    async def _try_owner(
        self, found: ResolvedAddress, kind: ListKind, params: Json, caller: Caller
    ) -> Result:
        """Some servers answer any URI, with nothing or with the one resource that they have."""
        result = await self._read_from(found, kind, params, caller)
        if not found.is_guess or result.error:
            return result
        if contents := _without_uris(result):
            made_up = replace(found, address=found.address + _NO_SUCH_RESOURCE)
            if _without_uris(await self._read_from(made_up, kind, params, caller)) != contents:
                return result
        return Result.failed(Failure(Code.NO_DATA, "The server answers any URI alike."))

    async def _read_from(
        self, found: ResolvedAddress, kind: ListKind, params: Json, caller: Caller
    ) -> Result:
        arguments = {"uri": found.address} if kind is RESOURCES else params.get("arguments")
        target, responses = found.target, params.get("inputResponses")
        call = Call(caller, target.name, arguments, target=target, input_responses=responses)
        result = await self._pipeline.run(call)
        if found.uri_prefix:
            for part in as_array(result.raw.get("contents")):
                part["uri"] = found.uri_prefix + str(part.get("uri"))
        return result

    def _agreed_answer(
        self, answers: list[tuple[ResolvedAddress, Result]], caller: Caller
    ) -> ResourceAnswer:
        found, result = answers[0]
        if any(other.raw.get("contents") != result.raw.get("contents") for _, other in answers):
            choices = " or ".join(uri_prefix_of(one.server) + one.address for one, _ in answers)
            message = f"Several servers have a resource with this URI. Read {choices}."
            raise Failure(Code.INVALID_ARGUMENT, message)
        messages = map(as_object, as_array(result.raw.get("messages")))
        self._links.note_content(
            caller, found.server.name, (one.get("content") for one in messages)
        )
        if found.is_guess:
            self._links.note(caller.actor.person, found.server.name, [found.address])
        return ResourceAnswer(result, found.target, found.title)

    def _is_allowed(self, actor: Actor, target: Tool, arguments: Json) -> bool:
        try:
            self._authorizer.check_request(actor, target, arguments)
        except Failure:
            return False
        return True

    def _actor(self, channel: ClientChannel) -> Actor:
        return self._policy().actor(channel.principal, channel.person)


def _lacks_it(found: ResolvedAddress, result: Result) -> bool:
    """Servers differ in their error for an unknown URI, so for an unlisted one any means that."""
    if isinstance(result.error, ProtocolFailure):
        return not found.is_listed or result.error.error.code in _NOT_FOUND_CODES
    code = result.error and result.error.code
    return found.is_guess and code in (Code.PERMISSION_DENIED, Code.NO_DATA)


def _without_uris(result: Result) -> list[Json]:
    return [as_object(part) | {"uri": None} for part in as_array(result.raw.get("contents"))]
