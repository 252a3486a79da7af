"""Whether to try a call again is the host's decision, never a model's."""

import asyncio
import random
from collections.abc import Awaitable, Callable

import anyio

from trunkline.calls.call import Cleared
from trunkline.calls.flow import Crowded, Flow
from trunkline.calls.output import output_problem, with_warning
from trunkline.calls.result import Result
from trunkline.calls.sending import Delivery, Withdrawn, attempt, explain, unavailable
from trunkline.calls.telemetry import Telemetry
from trunkline.upstream.faults import CannotStart, Fault, Rejected
from trunkline.upstream.server import Server

_BUDGET = 10
"""A call, with its progress, pauses and retries, gets this many times its timeout."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 60


class Sender:
    def __init__(self, retries: int, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self.configure(retries)
        self.builtins: dict[str, Callable[[Cleared], Awaitable[Result]]] = {}

    def configure(self, retries: int) -> None:
        self._retries, self._flows = retries, dict[Server, Flow]()

    async def read(self, call: Cleared) -> Result:
        if call.tool.builtin:
            return await self.builtins[call.tool.own_name](call)
        try:
            return await self.send(Delivery(call, call.arguments))
        except Fault as fault:
            raise explain(fault, call.tool) from None

    async def send(self, delivery: Delivery) -> Result:
        """The server's answer, checked against its schema. Raises the last `Fault`."""
        tool = delivery.call.tool
        delivery.last = anyio.current_time() + tool.timeout * _BUDGET
        result = await self._persist(delivery)
        delivery.answered = True
        problem = await output_problem(tool, result)
        if problem and tool.writes:
            return with_warning(result, problem)
        if problem:
            result = await self._persist(delivery)
            if problem := await output_problem(tool, result):
                raise unavailable(tool.server.name, f"its output broke its own schema ({problem})")
        return result

    async def _persist(self, delivery: Delivery) -> Result:
        tool, server = delivery.call.tool, delivery.call.tool.server
        retries = self._retries if not tool.writes or tool.idempotency_key else 0
        flow = self._flows.get(server) or self._flows.setdefault(
            server, Flow(server.name, server.settings)
        )
        with flow.breaker() as breaker:
            tried = 0
            while True:
                try:
                    async with flow.slot(tool.timeout):
                        before = anyio.current_time()  # starting has a timeout of its own
                        await server.link(delivery.call.caller.channel)
                        delivery.last += anyio.current_time() - before
                        result = await attempt(delivery, self._telemetry.carrier())
                except Fault as fault:
                    server.refresher.note_failed_call()
                    pause = _pause(fault, tried) if tried < retries else None
                    if pause is None or anyio.current_time() + pause >= delivery.last:
                        if delivery.call.trail.attempts and not isinstance(
                            fault, Rejected | Crowded | Withdrawn
                        ):
                            breaker.failed()
                        raise
                    tried += 1
                    await asyncio.sleep(pause)
                else:
                    breaker.answered()
                    if result.error:
                        server.refresher.note_failed_call()
                    return result


def _pause(fault: Fault, tried: int) -> float | None:
    """Seconds before the next attempt, or None if there is no point in one."""
    pointless = isinstance(fault, CannotStart | Rejected | Withdrawn)
    if pointless or (fault.retry_after or 0) > _LONGEST_PAUSE:
        return None
    backoff = min(_FIRST_PAUSE * 2**tried, 10) * random.uniform(0.5, 1)
    return (fault.retry_after or 0) + backoff
