"""Which values of a result are links, and to which page."""

from collections.abc import Collection, Iterable
from typing import Self
from urllib.parse import quote, unquote, urlencode

from trunkline.catalog.catalog import Catalog
from trunkline.catalog.tool import Tool
from trunkline.console.labels import is_shipped
from trunkline.guard.permissions import Actor
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.json_values import Json, as_object

LOOKUPS = {
    "get_ticket": "key",
    "query_supplier_risk": "supplier_id",
    "get_contract": "number",
    "list_payments": "invoice",
}
"""The only tools that a link calls, with their argument. Any site can make a link."""
_LOOKUP_BY_KEY = {
    "key": "get_ticket",
    "supplier_id": "query_supplier_risk",
    "id": "query_supplier_risk",
    "contract": "get_contract",
    "invoice": "list_payments",
}
_TITLE_KEYS = ("key", "title", "document", "name", "uri")
_TICKET_URI = "ticket:///"
_READABLE_URIS = (_TICKET_URI, "knowledge:///")


class Links:
    """The links in a result. They lead only to what the reader may see."""

    def __init__(self, lookups: Iterable[Tool] = ()) -> None:
        self._lookups = {one.own_name: one for one in lookups}

    @classmethod
    def to_servers(cls, catalog: Catalog, actor: Actor, servers: Collection[str | None]) -> Self:
        """For a result that came from these servers."""
        sources = [source for name, source in catalog.sources.items() if name in servers]
        tools = (tool for source in sources for tool in catalog.tools_of(source))
        return cls(tool for tool in tools if is_lookup(tool) and actor.may_use(tool))

    @property
    def has_lookups(self) -> bool:
        """Whether the result came from a shipped server."""
        return bool(self._lookups)

    def find(self, key: str, holder: Json) -> str | None:
        lookup = self._lookups.get(_LOOKUP_BY_KEY.get(key, ""))
        is_supplier = "name" in holder and ("risk_level" in holder or "status_reason" in holder)
        if lookup and isinstance(holder[key], str) and (key != "id" or is_supplier):
            query = urlencode({"id": holder[key]}, errors="replace")
            return f"{CONSOLE_PATH}/show/{quote(lookup.name)}?{query}"
        uri, title_key = holder.get("uri"), next(filter(holder.get, _TITLE_KEYS), None)
        if isinstance(uri, str) and uri.startswith(_READABLE_URIS) and key == title_key:
            return f"{CONSOLE_PATH}/source?{urlencode({'uri': uri}, errors='replace')}"
        return None

    def for_sources(self, sources: Iterable[object]) -> dict[str, str]:
        """The address for the key of each ticket that an answer cites."""
        uris = [str(as_object(source).get("uri")) for source in sources]
        keys = {
            unquote(uri.removeprefix(_TICKET_URI)): uri
            for uri in uris
            if uri.startswith(_TICKET_URI)
        }
        found = {
            key: self.find("key", {"key": key, "uri": uri}) for key, uri in keys.items() if key
        }
        return {key: address for key, address in found.items() if address}


def is_lookup(tool: Tool) -> bool:
    return tool.own_name in LOOKUPS and not tool.is_write and is_shipped(tool)
