"""A tool's definition is pinned when first seen, so that a server cannot change it unnoticed."""

import asyncio
import difflib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from typing_extensions import TypedDict

from trunkline.catalog.catalog import Catalog, start
from trunkline.catalog.names import plain_name
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import denied
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy, Policy
from trunkline.guard.source_ids import load_source_id
from trunkline.notifications.outbox import Outbox
from trunkline.registry.document import format_suggestion
from trunkline.sources.listings import Listing, Unaccepted
from trunkline.sources.output_wrapping import differ_only_by_revision
from trunkline.sources.source import ToolSource
from trunkline.store.events import StoreEvent, StoreEventKind
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)

_MAX_LISTING_AGE = {"enforce": 2, "warn": 30, "off": 30}
"""Seconds. A call to a remote source whose list is older waits for a new list."""


class PinChangeRow(TypedDict):
    """A tool whose definition differs from the accepted one."""

    server: str
    tool: str
    """The server's own name for it."""
    name: str
    diff: str


@dataclass(frozen=True)
class _Change:
    source: ToolSource
    name: str
    definition: Json
    pinned: Json | None

    def as_row(self) -> PinChangeRow:
        old, new = _lines(self.pinned), _lines(self.definition)
        diff = "\n".join(difflib.unified_diff(old, new, "accepted", "now", lineterm=""))
        own_name = self.definition["name"]
        return {"server": self.source.name, "tool": own_name, "name": self.name, "diff": diff}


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
        catalog = await self._catalogs.of(actor.person)
        await catalog.discover()
        changes = await self._changes(catalog, catalog.sources.values())
        if not actor.is_reviewer:
            # The pinned definition of a personal server's tool may be another person's.
            tools, changes = catalog.tools, [c for c in changes if c.source.base is c.source]
            changes = [c for c in changes if c.name in tools and actor.may_use(tools[c.name])]
        return [change.as_row() for change in changes]

    async def accept(self, actor: Actor, name: str) -> list[PinChangeRow]:
        """Accept the tools of the source with this name as they are now."""
        catalog = await self._catalogs.of(actor.person)
        sources = catalog.sources
        if name not in sources:
            raise UsageError(f"There is no server {name!r}. {format_suggestion(name, sources)}")
        await start([source := sources[name]])
        if source.refusal:
            advice = "Or review its tools as a person who has credentials, with --person."
            raise Failure(source.refusal.code, f"{source.refusal.message} {advice}")
        if source.error:
            raise Failure(Code.UNAVAILABLE, f"{name} is down: {source.error}.")
        if not self._policy().current_actor(actor).has("approve"):
            raise denied(f"{actor.person} needs the scope `approve` to accept a changed tool.")
        changes = await self._changes(catalog, [source])
        await self._store.write(
            lambda t: [t.pins.accept(source.id, one.definition, actor.person) for one in changes]
        )
        await source.review_pins()
        self._store.announce(StoreEvent(StoreEventKind.PINS_ACCEPTED, name))
        return [change.as_row() for change in changes]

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
            unaccepted = await self._look_up(source, listing, policy)
        except Failure as failure:
            self._compared_under.pop(source, None)
            self._store_failures[source] = failure
            return _compare_with_last_listing(source, listing)
        if new := [name for name in unaccepted if not last or name not in last.unaccepted]:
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
            raise Failure(failure.code, failure.message)

    async def _changes(self, catalog: Catalog, sources: Iterable[ToolSource]) -> list[_Change]:
        changes: list[_Change] = []
        for source in [source for source in sources if source.listing]:
            await source.refresh(0)
            assert source.listing
            unaccepted = await self._look_up(source, source.listing, self._policy())
            tools = {tool.own_name: tool for tool in catalog.tools_of(source)}
            changes += [
                _Change(source, tools[name].name, tools[name].definition, pinned)
                for name, pinned in unaccepted.items()
                if name in tools
            ]
            # A server may offer a tool in one client's session alone, where only a gateway sees it.
            changes += [
                _Change(source, plain_name(source.prefix, one["name"]), one, None)
                for one in await self._store.read(lambda t, id_=source.id: t.pins.pending(id_))
                if one["name"] not in tools and source.settings.offers(one["name"])
            ]
        return changes

    async def _look_up(self, source: ToolSource, listing: Listing, policy: Policy) -> Unaccepted:
        await load_source_id(source, self._catalogs.shared, self._store)
        by_name, mask = _by_name(listing), policy.masks.credentials.answer
        hold_new = policy.settings.pins == "enforce"
        changed = await self._store.write(
            lambda t: t.pins.compare(source.id, list(by_name.values()), mask, hold_new=hold_new)
        )
        return {
            name: pinned
            for name, pinned in changed.items()
            if not (pinned and differ_only_by_revision(pinned, by_name[name]))
        }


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


def _lines(definition: Json | None) -> list[str]:
    if not definition:
        return []
    return json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False).splitlines()
