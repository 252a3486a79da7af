"""Who may learn why a server is down, or why the registry is invalid."""

from trunkline.guard.permissions import LOCAL, Actor
from trunkline.sources.source import ToolSource


def may_see_reasons(actor: Actor) -> bool:
    """A reason may hold a command, the host's PATH, a server's stderr or an internal address."""
    return actor.has("audit") or actor.principal.name == LOCAL


def start_error_for(actor: Actor, source: ToolSource) -> str | None:
    """Why the source cannot be started, as far as this actor may know."""
    return source.start_error if may_see_reasons(actor) else source.error
