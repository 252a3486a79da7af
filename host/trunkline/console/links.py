"""Which values of a result are links, and to which page."""

from urllib.parse import quote, urlencode

from trunkline.catalog.tool import Tool
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.json_values import Json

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


class Links:
    """The links in a result of one server."""

    def __init__(self, permitted: list[Tool]) -> None:
        """`permitted` are the reader's tools on that server."""
        self._lookups = {one.own_name: one for one in permitted if is_lookup(one)}

    def find(self, key: str, holder: Json) -> str | None:
        lookup = self._lookups.get(_LOOKUP_BY_KEY.get(key, ""))
        is_supplier = "name" in holder and ("risk_level" in holder or "status_reason" in holder)
        if lookup and isinstance(holder[key], str) and (key != "id" or is_supplier):
            query = urlencode({"id": holder[key]}, errors="replace")
            return f"{CONSOLE_PATH}/show/{quote(lookup.name)}?{query}"
        uri = holder.get("uri")
        if isinstance(uri, str) and key == next(
            one for one in _TITLE_KEYS if holder.get(one) or one == "uri"
        ):
            return f"{CONSOLE_PATH}/source?{urlencode({'uri': uri}, errors='replace')}"
        return None


def is_lookup(tool: Tool) -> bool:
    return tool.own_name in LOOKUPS and not tool.is_write
