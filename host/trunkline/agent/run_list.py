"""The list of runs. Reading it does not import the agent."""

from dataclasses import replace

from trunkline.agent.states import State
from trunkline.guard.permissions import Actor
from trunkline.registry.document import format_suggestion
from trunkline.store.rows import RunFilter, RunRow
from trunkline.store.store import Store
from trunkline_common.errors import UsageError


async def list_runs(store: Store, actor: Actor, wanted: RunFilter, limit: int) -> list[RunRow]:
    """Newest first. The state may be in any letter case."""
    state = wanted.state
    if state and state.upper() not in State.__members__:
        raise UsageError(
            f"There is no state {state!r}. {format_suggestion(state, State.__members__)}"
        )
    owner = actor.owner_filter(wanted.by)
    wanted = replace(wanted, person=owner, state=state.upper() if state else None)
    return await store.read(lambda t: t.runs.newest(wanted, limit))
