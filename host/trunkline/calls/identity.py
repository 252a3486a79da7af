"""When two calls are the same. The journal, approvals, the agent and workflows all ask here."""

from trunkline.catalog.tool import Tool
from trunkline.catalog.values import canonical
from trunkline_common.json_values import Json, digest


def fingerprint(principal: str, tool: Tool, arguments: Json, server_id: str | None = None) -> str:
    """The same for identical calls of one principal, whatever the server and tool are now named.

    Stores hold these, and cannot compute them again from masked rows: a change needs a migration
    that still matches the old ones.
    """
    return digest([principal, server_id or tool.server.id, tool.own_name, canonical(arguments)])
