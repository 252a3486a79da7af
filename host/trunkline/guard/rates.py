"""The limit on how many calls someone may make in a minute."""

import math

from trunkline.guard.permissions import Actor
from trunkline.store.locks import rate_lock
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure


async def check_rate(store: Store, actor: Actor) -> None:
    if not (limit := actor.principal.settings.calls_per_minute):
        return
    if wait := await store.write(
        lambda t: t.rates.take(actor.person, limit), rate_lock(actor.person)
    ):
        raise Failure(
            Code.UNAVAILABLE,
            f"{actor.person} has reached the rate limit of {limit} calls a minute. Nothing was "
            f"changed. Try again in {math.ceil(wait)} s.",
            retry_after=math.ceil(wait),
        )
