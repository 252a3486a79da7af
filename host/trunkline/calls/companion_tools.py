"""The read tools that a write names in its `_meta`, and calling them with its arguments."""

from trunkline.catalog.catalog import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import Policy
from trunkline_common.json_values import Json, as_object


def find_companion(
    catalog: Catalog, policy: Policy, actor: Actor, tool: Tool, meta_key: str
) -> Tool | None:
    """None unless it is a read of the same server, which the actor may call with no approval."""
    if not (name := as_object(tool.definition.get("_meta")).get(meta_key)):
        return None
    for other in catalog.tools_of(tool.source):
        if other.own_name == name and not other.is_write:
            return other if actor.may_use(other) and not policy.needs_approval(other) else None
    return None


def arguments_for(companion: Tool, arguments: Json) -> Json:
    """Those of a write's arguments that its companion takes."""
    accepted = as_object(companion.portable.schema.get("properties"))
    return {name: value for name, value in arguments.items() if name in accepted}
