"""How many calls a principal may make in a minute."""

import math

from trunkline.guard.permissions import Principal
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure


async def limit_rate(store: Store, principal: Principal) -> None:
    most = principal.settings.calls_per_minute
    if most and (wait := await store.write(lambda t: t.rates.take(principal.name, most))):
        raise Failure(
            Code.UNAVAILABLE,
            f"{principal.name} has reached the rate limit of {most} calls a minute. Nothing was "
            f"changed. Try again in {math.ceil(wait)} s.",
            retry_after=math.ceil(wait),
        )
