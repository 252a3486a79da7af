"""When two calls are the same. The journal, approvals, the agent and the gateway all ask here.

Stores hold these digests, and cannot compute them again from masked rows. So a change to any
needs a migration after which the old digests still match.
"""

from trunkline.catalog.tool import Tool
from trunkline.catalog.values import canonical
from trunkline.guard.permissions import Actor
from trunkline_common.json_values import Json, compact_json, digest


def fingerprint(person: str, tool: Tool, arguments: Json, source_id: str | None = None) -> str:
    """The same for one person's identical calls, whatever the source and tool are now named."""
    if tool.settings.fixed:
        arguments = arguments | _fixed_credentials(tool)
    return digest([person, source_id or tool.source.id, tool.own_name, canonical(arguments)])


def tool_key(actor: Actor, tool: Tool) -> str:
    """The same for the calls that one standing approval covers."""
    return digest([actor.person, actor.principal.name, tool.source.id, tool.method, tool.own_name])


def _fixed_credentials(tool: Tool) -> Json:
    """The fixed arguments that hold a credential, masked. Rotating one must free no hold."""
    mask = tool.source.shared.secrets().without_credentials
    written = {name: compact_json(value) for name, value in tool.settings.fixed.items()}
    return {name: masked for name, text in written.items() if (masked := mask(text)) != text}


def request_digest(name: object, arguments: object, *scope: object) -> str:
    """The same for identical requests with the same `scope`, where no tool is resolved."""
    return digest([name, canonical(arguments), *scope])
