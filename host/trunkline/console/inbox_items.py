"""How much waits for a person."""

from trunkline.console.services import ConsoleServices
from trunkline.guard.permissions import Actor
from trunkline.store.rows import CallFilter
from trunkline_common.errors import TrunklineError

_MAX_COUNTED = 100


async def count_waiting(services: ConsoleServices, actor: Actor) -> int:
    """For the menu of every page, which may be the page that reports that the store is down."""
    try:
        pending = await services.approvals.newest(actor, pending=True, limit=_MAX_COUNTED)
        unused = await services.approvals.unused(actor, _MAX_COUNTED)
        unknown = await services.audit_log.find(actor, CallFilter(unsettled=True), _MAX_COUNTED)
    except TrunklineError:
        return 0
    return len(pending) + len(unknown) + sum(one.person == actor.person for one in unused)
