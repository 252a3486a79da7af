"""Which servers have named a URI, in a result or in the definition of a tool."""

from collections.abc import Iterable, Mapping

from cachetools import FIFOCache

from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline_common.json_values import as_object

_MAX_LINKS = 10_000
_TEMPLATE_KEYS = ("ui/resourceUri", "openai/outputTemplate")
"""Older spellings of `ui.resourceUri`, the page that MCP Apps shows for a tool."""


class ResourceLinks:
    """A server need not list what it names, and two servers may mean different things by a URI."""

    def __init__(self, catalogs: Catalogs) -> None:
        self._catalogs = catalogs
        self._latest = FIFOCache[tuple[str, str], str](_MAX_LINKS)
        """The server that last gave a URI, by person and URI."""
        self._table: Mapping[str, Tool] | None = None
        self._in_definitions: dict[str, set[str]] = {}

    def note(self, person: str, server: str, uris: Iterable[str]) -> None:
        for uri in uris:
            self._latest[person, uri] = server

    def servers_that_named(self, person: str, uri: str) -> set[str]:
        if server := self._latest.get((person, uri)):
            return {server}
        if self._table is not (table := self._catalogs.searchable()):
            self._table, self._in_definitions = table, {}
            for tool in table.values():
                for named in uris_in_definition(tool):
                    self._in_definitions.setdefault(named, set()).add(tool.source.name)
        return self._in_definitions.get(uri, set())


def uris_in_definition(tool: Tool) -> list[str]:
    if not (meta := as_object(tool.definition.get("_meta"))):
        return []
    named = [as_object(meta.get("ui")).get("resourceUri"), *map(meta.get, _TEMPLATE_KEYS)]
    return [uri for uri in named if isinstance(uri, str)]


def uris_in_content(blocks: Iterable[object]) -> list[str]:
    """Those of links and of embedded resources."""
    named = (
        as_object(block.get("resource", block)).get("uri")
        for block in map(as_object, blocks)
        if block.get("type") in ("resource_link", "resource")
    )
    return [uri for uri in named if isinstance(uri, str)]
