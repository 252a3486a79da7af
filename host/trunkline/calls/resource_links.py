"""Which servers have named a URI, in a result or in the definition of a tool."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from hashlib import sha256

from cachetools import FIFOCache, LRUCache

from trunkline.calls.call import Caller
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.result import Result
from trunkline_common.json_values import Json, as_array, as_object

_MAX_LINKS, _MAX_SAVED_LINKS, _MAX_LINKS_OF_RUN, _MAX_RUNS = 10_000, 1000, 500, 1000
_SAVED_SECONDS = 24 * 3600
_CACHE_KEY = "resource links"
_TEMPLATE_KEYS = ("ui/resourceUri", "openai/outputTemplate")
"""Older spellings of `ui.resourceUri`, the page that MCP Apps shows for a tool."""

LinkTable = dict[str, str]
"""The server that gave each URI, oldest first. A URI may hold a secret, so the key is a digest."""


class ResourceLinks:
    """A server need not list what it names, and two servers may mean different things by a URI.

    Links are cached on disk too, because the next command is another process.
    """

    def __init__(self, catalogs: Catalogs, cache: DiskCache) -> None:
        self._catalogs, self._cache = catalogs, cache
        self._latest = FIFOCache[tuple[str, str], str](_MAX_LINKS)
        """The server that last gave a URI, by person and digest."""
        self._of_runs = LRUCache[tuple[str, str], LinkTable](_MAX_RUNS)
        self._unsaved: dict[str, LinkTable] = {}
        self._saving: asyncio.Task[None] | None = None
        self._table: Mapping[str, Tool] | None = None
        self._in_definitions: dict[str, set[str]] = {}

    def note(self, person: str, server: str, uris: Iterable[str]) -> None:
        """For this process only."""
        for uri in uris:
            self._latest[person, _digest_of(uri)] = server

    def note_result(self, caller: Caller, tool: Tool, result: Result) -> None:
        """Remember the URIs in a result, so that a read of one goes to the same server."""
        if not tool.is_external:  # the calls that it made were noted under their own servers
            return
        if in_definition := uris_in_definition(tool):
            self.note(caller.actor.person, tool.source.name, in_definition)
        self.note_content(caller, tool.source.name, as_array(result.raw.get("content")))

    def note_content(self, caller: Caller, server: str, blocks: Iterable[object]) -> None:
        """Note the URIs of links and of embedded resources."""
        person, links = caller.actor.person, LinkTable()
        for block in map(as_object, blocks):
            if (kind := block.get("type")) not in ("resource_link", "resource"):
                continue
            if isinstance(uri := as_object(block.get("resource", block)).get("uri"), str):
                key = _digest_of(uri)
                self._latest[person, key] = server
                if kind == "resource_link":
                    links[key] = server
        if not links:
            return
        if run_id := caller.run_id:
            earlier = self.of_run(person, run_id)
            self._of_runs[person, run_id] = _merge(earlier, links, _MAX_LINKS_OF_RUN)
        self._unsaved.setdefault(person, {}).update(links)
        if self._saving is None or self._saving.done():
            self._saving = asyncio.create_task(self._save())

    def of_run(self, person: str, run_id: str) -> LinkTable:
        """The links in the results of a run's calls, and of the calls that those made."""
        return dict(self._of_runs.get((person, run_id), {}))

    def restore_run(self, person: str, run_id: str, stored: LinkTable) -> None:
        """Add those that the run got in another process, or from earlier in its conversation."""
        if stored:
            newer = self.of_run(person, run_id)
            self._of_runs[person, run_id] = _merge(stored, newer, _MAX_LINKS_OF_RUN)

    async def servers_that_named(self, caller: Caller, uri: str) -> set[str]:
        person, key = caller.actor.person, _digest_of(uri)
        in_run = self.of_run(person, caller.run_id) if caller.run_id else {}
        if server := in_run.get(key) or self._latest.get((person, key)):
            return {server}
        if saved := (await asyncio.to_thread(self._load, person)).get(key):
            return {saved["server"]}
        if self._table is not (table := self._catalogs.searchable()):
            self._table, self._in_definitions = table, {}
            for tool in table.values():
                for named in uris_in_definition(tool):
                    self._in_definitions.setdefault(named, set()).add(tool.source.name)
        return self._in_definitions.get(uri, set())

    async def close(self) -> None:
        if self._saving:
            await self._saving

    async def _save(self) -> None:
        while self._unsaved:
            await asyncio.to_thread(self._add_to_cache, *self._unsaved.popitem())

    def _add_to_cache(self, person: str, links: LinkTable) -> None:
        expiry = time.time() + _SAVED_SECONDS
        kept = [(key, saved) for key, saved in self._load(person).items() if key not in links]
        added = [(key, {"server": server, "expiry": expiry}) for key, server in links.items()]
        self._cache.of(person).put(dict([*kept, *added][-_MAX_SAVED_LINKS:]), _CACHE_KEY)

    def _load(self, person: str) -> Json:
        saved, now = self._cache.of(person).get(_CACHE_KEY), time.time()
        return {key: one for key, one in saved.items() if as_object(one).get("expiry", 0) > now}


def uris_in_definition(tool: Tool) -> list[str]:
    if not (meta := as_object(tool.definition.get("_meta"))):
        return []
    named = [as_object(meta.get("ui")).get("resourceUri"), *map(meta.get, _TEMPLATE_KEYS)]
    return [uri for uri in named if isinstance(uri, str)]


def _digest_of(uri: str) -> str:
    return sha256(uri.encode(errors="replace")).hexdigest()[:32]


def _merge(older: LinkTable, newer: LinkTable, limit: int) -> LinkTable:
    kept = [(key, server) for key, server in older.items() if key not in newer]
    return dict([*kept, *newer.items()][-limit:])
