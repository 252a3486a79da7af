"""A tool's definition is pinned when first seen, so that a server cannot change it unnoticed."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from trunkline.catalog.catalog import Catalog
from trunkline.catalog.names import plain_name
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.portable import MalformedSchema
from trunkline.catalog.tool import Tool, read_tool
from trunkline.guard.failures import denied, unavailable
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy, Policy
from trunkline.guard.reasons import may_see_reasons
from trunkline.guard.source_ids import load_source_id
from trunkline.guard.tool_changes import PinChangeRow, ServerChanges, ToolChange
from trunkline.notifications.outbox import Outbox
from trunkline.registry.document import format_suggestion
from trunkline.sources.listings import Listing, Unaccepted
from trunkline.sources.output_wrapping import differ_only_by_revision
from trunkline.sources.source import ToolSource
from trunkline.store.events import StoreEvent, StoreEventKind
from trunkline.store.rows import storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_object

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

_MAX_LISTING_AGE = {"enforce": 2, "warn": 30, "off": 30}
"""Seconds. A call to a remote source whose list is older waits for a new list."""


class Pins:
    """The guard that compares lists of tools with the pins. Under `enforce` it blocks changes."""

    def __init__(
        self, policy: CurrentPolicy, store: Store, catalogs: Catalogs, outbox: Outbox
    ) -> None:
        self._policy, self._store, self._catalogs = policy, store, catalogs
        self._outbox = outbox
        self._compared_under = WeakKeyDictionary[ToolSource, Policy]()
        """The policy under which each source's list was last compared with the store."""
        self._store_failures = WeakKeyDictionary[ToolSource, Failure]()

    def max_listing_age(self) -> float:
        return _MAX_LISTING_AGE[self._mode]

    def needs_review(self, tool: Tool) -> bool:
        """Whether the store may know better than the catalog if the tool is accepted."""
        if not tool.is_external:
            return False
        if not self._is_compared(tool.source):
            return True
        return not tool.accepted and (self._mode != "warn" or tool.keeps_pinned_effect)

    def check(self, tool: Tool, policy: Policy) -> None:
        if policy.settings.pins != "enforce" or not tool.is_external:
            return
        self._raise_store_failure(tool.source)
        if not tool.accepted:
            what = f"{tool.name} is new"
            if tool.pinned:
                what = f"The definition of {tool.name} changed"
            raise denied(
                f"{what}, and a person must review it before it can be used. Tell the user."
            )

    async def review_all(self, catalog: Catalog) -> None:
        """Before tools are listed. A warning can wait until a source starts; a refusal cannot."""
        outdated = list(filter(self._is_outdated, catalog.sources.values()))
        await asyncio.gather(*(source.review_pins() for source in outdated))
        if self._mode == "enforce":
            for source in outdated:
                self._raise_store_failure(source)

    def may_show(self, tool: Tool) -> bool:
        """Under `enforce` a changed tool is not shown either: its description may be harmful."""
        return tool.accepted or self._mode != "enforce"

    async def changes(self, actor: Actor) -> list[PinChangeRow]:
        """Lists every server again. One that does not answer is left out."""
        catalog = await self._catalogs.of(actor.person)
        sources = catalog.sources.values()
        await asyncio.gather(*(self.check_source(catalog, source) for source in sources))
        found = await self.known_changes(actor, catalog, sources)
        return [row for server in found for row in server.rows()]

    async def check_source(self, catalog: Catalog, source: ToolSource, max_age: float = 0) -> None:
        """`ToolSource.check`, on a new connection if the old one may be behind the pins."""
        await source.check(max_age)
        with suppress(Failure):  # the store is down, and comparing will say so
            if source.is_listing_confirmed and await self._may_be_behind(catalog, source):
                await source.reconnect()

    async def known_changes(
        self, actor: Actor, catalog: Catalog, sources: Iterable[ToolSource]
    ) -> list[ServerChanges]:
        """What the actor may see of the changes that `check_source` found. It asks no server."""
        found: list[ServerChanges] = []
        for source in sources:
            if not source.is_listing_confirmed or await self._may_be_behind(catalog, source):
                continue
            changes = await self._changes_of(catalog, source)
            if not actor.is_reviewer:
                # The pinned definition of a personal server's tool may be another person's.
                tools = changes.tools if source.base is source else []
                usable = [one for one in tools if one.tool and actor.may_use(one.tool)]
                changes = replace(changes, tools=usable)
            if changes.tools:
                found.append(changes)
        return found

    async def accept(self, actor: Actor, name: str, seen: str | None = None) -> list[PinChangeRow]:
        """Accept the tools of the source with this name as they are now.

        With `seen`, only if that is still the `digest` of its changes.
        """
        self._check_may_accept(actor)
        catalog = await self._catalogs.of(actor.person)
        sources = catalog.sources
        if name not in sources:
            raise UsageError(f"There is no server {name!r}. {format_suggestion(name, sources)}")
        await self.check_source(catalog, source := sources[name])
        if source.refusal:
            advice = "Or review its tools as a person who has credentials, with --person."
            raise Failure(source.refusal.code, f"{source.refusal.message} {advice}")
        if not source.is_listing_confirmed:
            outage = source.outage if may_see_reasons(actor) else None
            raise unavailable(name, outage.reason if outage else None)
        if await self._may_be_behind(catalog, source):
            raise unavailable(
                name, "it must restart to list its present tools, and a call still runs"
            )
        changes = await self._changes_of(catalog, source)
        if seen is not None and seen != changes.digest:
            message = f"The tools of {name} have changed since they were shown. Review them again."
            raise Failure(Code.CONFLICT, message)
        self._check_may_accept(actor)  # a reload may have come during the wait

        def job(t: "Transaction") -> None:
            for one in changes.tools:
                if one.is_unaccepted:
                    t.pins.accept(source.id, one.definition, actor.person)
            if changes.tools and changes.listed_names is not None:
                t.pins.accept_names(source.id, changes.listed_names, actor.person)

        await self._store.write(job)
        await source.review_pins()
        self._store.announce(StoreEvent(StoreEventKind.PINS_ACCEPTED, name))
        return changes.rows()

    async def compare(self, source: ToolSource, listing: Listing) -> Unaccepted:
        """Every list of tools passes here before anyone sees it."""
        policy = self._policy()
        if policy.settings.pins == "off":
            self._compared_under[source] = policy
            return {}
        last = source.listing if self._is_compared(source) else None
        if last and last.tools == listing.tools and not last.unaccepted:
            return {}
        try:
            unaccepted, is_current = await self._look_up(
                source, listing, policy, is_just_listed=listing is not source.listing
            )
        except Failure as failure:
            self._compared_under.pop(source, None)
            self._store_failures[source] = failure
            return _compare_with_last_listing(source, listing)
        new = [name for name in unaccepted if not last or name not in last.unaccepted]
        if new and is_current:
            message = "%s changed or added %s. `trunkline pins list` shows how."
            log.warning(message, source.name, ", ".join(new[:10]))
            now_listed = _by_name(listing)
            self._outbox.note_pin_change(
                source.name, {n: (unaccepted[n], now_listed[n]) for n in new}
            )
        self._compared_under[source] = policy
        self._store_failures.pop(source, None)
        return unaccepted

    @property
    def _mode(self) -> str:
        return self._policy().settings.pins

    def _is_compared(self, source: ToolSource) -> bool:
        return self._compared_under.get(source) is self._policy()

    def _is_outdated(self, source: ToolSource) -> bool:
        if source.listing is None:
            return False
        if source.listing.unaccepted:
            return True
        return not self._is_compared(source) and (self._mode == "enforce" or source.is_ready)

    def _raise_store_failure(self, source: ToolSource) -> None:
        if failure := self._store_failures.get(source):
            raise type(failure)(failure.code, failure.message)

    def _check_may_accept(self, actor: Actor) -> None:
        if not self._policy().current_actor(actor).has("approve"):
            raise denied(f"{actor.person} needs the scope `approve` to accept a changed tool.")

    async def _may_be_behind(self, catalog: Catalog, source: ToolSource) -> bool:
        """Whether its list differs from pins that were accepted after it got that list.

        The difference would then run backwards, and accepting it would pin the old tools.
        """
        await load_source_id(source, self._catalogs.shared, self._store)
        if await self._store.read(lambda t: _is_current(t, source)):
            return False
        return bool((await self._changes_of(catalog, source)).tools)

    async def _changes_of(self, catalog: Catalog, source: ToolSource) -> ServerChanges:
        listing, policy = source.listing, self._policy()
        assert listing
        # Read with the list, since the server may publish another while the store is asked.
        tools = {tool.own_name: tool for tool in catalog.tools_of(source)}
        listed, public = _by_name(listing), _public_names(source, listing)
        unaccepted, _ = await self._look_up(source, listing, policy, is_just_listed=True)

        def job(t: "Transaction") -> tuple[list[Json], set[str], list[Json]]:
            names = t.pins.names(source.id)
            if names is None or public is None or policy.settings.pins == "off":
                return t.pins.pending(source.id), set(), []
            gone = sorted(set(names["accepted"]).difference(map(storable, listed)))
            return (
                t.pins.pending(source.id),
                {name for name in public if storable(name) not in names["accepted"]},
                [one for name in gone if (one := t.pins.definition(source.id, name))],
            )

        held, added, removed = await self._store.read(job)
        changes = [
            ToolChange(
                "changed" if unaccepted.get(name) else "added",
                tool.name,
                tool.definition,
                unaccepted.get(name),
                tool,
                is_unaccepted=name in unaccepted,
            )
            for name, tool in tools.items()
            if name in unaccepted or name in added
        ]
        # A server may offer a tool in one client's session alone, where only a gateway sees it.
        changes += [
            ToolChange("added", plain_name(source.prefix, one["name"]), one, is_unaccepted=True)
            for one in held
            if one["name"] not in tools and source.settings.offers(one["name"])
        ]
        changes += [
            _removal(source, policy.masks.credentials.answer(one))
            for one in removed
            if source.settings.offers(one["name"])
        ]
        return ServerChanges(source, changes, public)

    async def _look_up(
        self, source: ToolSource, listing: Listing, policy: Policy, *, is_just_listed: bool
    ) -> tuple[Unaccepted, bool]:
        """What differs from the pins, and whether the list is newer than they are."""
        await load_source_id(source, self._catalogs.shared, self._store)
        by_name, mask = _by_name(listing), policy.masks.credentials.answer
        hold_new, public = policy.settings.pins == "enforce", _public_names(source, listing)

        def job(t: "Transaction") -> tuple[Unaccepted, bool]:
            is_current, definitions = _is_current(t, source), list(by_name.values())
            is_latest = is_current and is_just_listed
            changed = t.pins.compare(
                source.id, definitions, mask, hold_new=hold_new, is_current=is_latest
            )
            if is_latest and public is not None:
                t.pins.note_listed(source.id, public)
            return changed, is_current

        changed, is_current = await self._store.write(job)
        unaccepted = {
            name: pinned
            for name, pinned in changed.items()
            if not (pinned and differ_only_by_revision(pinned, by_name[name]))
        }
        return unaccepted, is_current


def _is_current(t: "Transaction", source: ToolSource) -> bool:
    """False for a list from the cache, or from before a person last accepted the server's tools."""
    if source.listed_since is None:
        return False
    accepted = t.pins.last_accepted(source.id)
    return accepted is None or accepted <= source.listed_since


def _public_names(source: ToolSource, listing: Listing) -> list[str] | None:
    """The tools that every client gets. None if the list is one person's, or one client's."""
    if source.base is not source or source.shared.stdio_client is not None:
        return None
    return [name for name in _by_name(listing) if name not in listing.private]


def _removal(source: ToolSource, pinned: Json) -> ToolChange:
    tool = None
    with suppress(MalformedSchema):
        tool = read_tool(source, pinned)
    return ToolChange("removed", plain_name(source.prefix, pinned["name"]), pinned, tool=tool)


def _compare_with_last_listing(source: ToolSource, listing: Listing) -> Unaccepted:
    """While the store is down, a change is still found against what the source listed before."""
    last = source.listing or source.cached_listing()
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
