"""Who may learn why a server or the store is down, or why the registry is invalid."""

from trunkline.guard.permissions import LOCAL, Actor
from trunkline.sources.source import ToolSource
from trunkline.store.store import StoreFailure
from trunkline_common.errors import Failure

_STORE_IS_DOWN = "The host's store is unavailable. Try later, or tell the user."


def may_see_reasons(actor: Actor) -> bool:
    """A reason may hold a command, the host's PATH, a server's stderr or an internal address."""
    return actor.has("audit") or actor.principal.name == LOCAL


def start_error_for(actor: Actor, source: ToolSource) -> str | None:
    """Why the source cannot be started, as far as this actor may know."""
    return source.start_error if may_see_reasons(actor) else source.error


def hide_store_reason(actor: Actor, failure: Failure) -> Failure:
    """The failure as this actor may know it. It may be the store's own, or quote the store's."""
    cause: BaseException | None = failure
    while cause and not isinstance(cause, StoreFailure):
        cause = cause.__context__
    if cause is None or may_see_reasons(actor):
        return failure
    message = failure.message.replace(str(cause), _STORE_IS_DOWN)
    return Failure(failure.code, message, **failure.details)
