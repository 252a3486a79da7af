"""When a model is offered `read_resource`. A tool of no use distracts a small model."""

import re

from trunkline.agent.active_run import ActiveRun
from trunkline.calls.resource_lists import RESOURCES, readable_servers
from trunkline.catalog.builtin import READ_RESOURCE

_URI_START = re.compile(
    r"(?<![a-z0-9+.-])(?:([a-z][a-z0-9+.-]{0,99})://\S|urn:[a-z0-9-]{1,32}:\S)", re.IGNORECASE
)
_WEB_SCHEMES = ("http", "https", "ws", "wss", "ftp")


def should_offer_read_resource(active: ActiveRun, user_texts: list[str]) -> bool:
    """Once it is of use, it stays so for the rest of the conversation."""
    context, catalog, principal = active.run.context, active.deps.catalog, active.actor.principal
    if any(map(_names_resource, user_texts)):
        context.user_named_resource = True
    if not (context.links or context.user_named_resource):
        return False
    if READ_RESOURCE in catalog.tools:  # a server's own tool has the name
        return False
    has_any = readable_servers(RESOURCES, catalog, principal) or active.deps.skills.visible(
        principal
    )
    return bool(has_any) and active.actor.may_use(catalog.builtins[READ_RESOURCE])


def _names_resource(text: str) -> bool:
    return any(scheme.lower() not in _WEB_SCHEMES for scheme in _URI_START.findall(text))
