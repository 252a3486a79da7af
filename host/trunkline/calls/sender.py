"""Sending a call to its source, with retries. Those are the host's decision, never a model's."""

import asyncio
import random
from weakref import WeakKeyDictionary

from trunkline.calls.after_hooks import run_after_hooks, run_after_hooks_on_reason
from trunkline.calls.attempt import Attempt, Delivery, failure_for
from trunkline.calls.call import AuthorizedCall
from trunkline.calls.load_limits import CircuitBreaker, ConcurrencyLimit, NoFreeSlot
from trunkline.calls.result_check import InvalidOutput, check_result
from trunkline.calls.telemetry import Telemetry
from trunkline.guard.reasons import hide_store_reason, may_see_reasons
from trunkline.sources.errors import (
    CannotStart,
    CredentialsRejected,
    DeliveryError,
    FailedWhileRunning,
    Forbidden,
    Lost,
    ProtocolFailure,
    RateLimited,
    RefusedBeforeSending,
    TimedOut,
)
from trunkline.sources.health import Outage
from trunkline.sources.result import Result
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Failure

_FIRST_RETRY_SECONDS, _MAX_BACKOFF_SECONDS, _MAX_RETRY_AFTER_SECONDS = 0.2, 10, 60


class Sender:
    """The step that sends a call under its source's limits, retries it, and checks its result."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._breakers = WeakKeyDictionary[ToolSource, CircuitBreaker]()
        self._concurrency = WeakKeyDictionary[ToolSource, ConcurrencyLimit]()

    def reset_limits(self) -> None:
        self._breakers.clear()
        self._concurrency.clear()

    async def read(self, call: AuthorizedCall) -> Result:
        try:
            return await self.send(Delivery(call, call.arguments))
        except DeliveryError as error:
            raise failure_for(error, call.tool) from None

    async def send(self, delivery: Delivery) -> Result:
        """The source's answer, after its check and the hooks.

        Raises the last `DeliveryError` if there is none.
        """
        try:
            result = await self._send_and_check(delivery)
        except InvalidOutput as failure:  # its message quotes the result
            result = Result.failed(failure)
        except DeliveryError as error:
            await run_after_hooks_on_reason(delivery.call, error)
            raise
        return await run_after_hooks(delivery.call, result)

    async def _send_and_check(self, delivery: Delivery) -> Result:
        result = await self._send_with_retries(delivery)
        delivery.was_answered = True
        try:
            return await check_result(delivery.call.tool, result)
        except InvalidOutput:  # only a read raises this, so it is safe to try once more
            return await check_result(delivery.call.tool, await self._send_with_retries(delivery))

    async def _send_with_retries(self, delivery: Delivery) -> Result:
        call, source = delivery.call, delivery.call.tool.source
        breaker, concurrency = self._limits_of(source)
        breaker.note_recoveries(source.health.recoveries)
        with breaker.guard() as report:
            retries = 0
            while True:
                try:
                    async with concurrency.slot(call.tool.timeout):
                        with delivery.total_time.paused():  # starting has a timeout of its own
                            await source.connect(call.caller.channel)
                            await _confirm_approval(call)
                        result = await Attempt(delivery, self._telemetry.carrier()).run()
                except DeliveryError as error:
                    source.note_failed_call()
                    delay = _retry_delay(call, error, retries)
                    if delay is None or delivery.total_time.expires_within(delay):
                        if call.trace.attempts and _counts_for_breaker(error):
                            report.was_answered = False
                        await _note_no_answer(call, error, breaker)
                        if _may_name_internals(error) and not may_see_reasons(call.actor):
                            error.hide_reason()
                        raise
                    retries += 1
                    await asyncio.sleep(delay)
                else:
                    report.was_answered = True
                    if not isinstance(result.error, ProtocolFailure):  # a proxy may have sent it
                        _note_answer(call)
                    if result.error:
                        source.note_failed_call()
                    return result

    def _limits_of(self, source: ToolSource) -> tuple[CircuitBreaker, ConcurrencyLimit]:
        """Each person's account has its own breaker, so that nobody's failures stop others."""
        if source not in self._breakers:
            self._breakers[source] = CircuitBreaker(source.settings.breaker)
        if source.base not in self._concurrency:
            self._concurrency[source.base] = ConcurrencyLimit(source.settings.concurrency)
        return self._breakers[source], self._concurrency[source.base]


async def _confirm_approval(call: AuthorizedCall) -> None:
    if call.trace.confirm_approval and not call.trace.attempts:
        try:
            await call.trace.confirm_approval()
        except Failure as failure:
            raise RefusedBeforeSending(hide_store_reason(call.actor, failure)) from None


def _note_answer(call: AuthorizedCall) -> None:
    source = call.tool.source
    was_down = source.health.outage is not None
    source.health.call_answered(call.tool.name)
    if was_down:  # shows whether its list works again too
        source.check_soon()


async def _note_no_answer(
    call: AuthorizedCall, error: DeliveryError, breaker: CircuitBreaker
) -> None:
    """Tell the source's health what a call's last attempt found."""
    source, opens_breaker = call.tool.source, breaker.opens_at_next_failure
    if not call.trace.attempts or source.refusal or isinstance(error, FailedWhileRunning):
        return
    if not isinstance(error, Forbidden | RateLimited | NoFreeSlot | RefusedBeforeSending):
        outage = Outage.of(str(error), error)
        source.health.call_failed(call.tool.name, outage, opens_breaker=opens_breaker)
    if isinstance(error, CredentialsRejected):
        await source.refresh(0)  # shows whether it refuses every request, or only calls
    elif isinstance(error, Lost):
        source.check_soon(keeps_failing=opens_breaker)


def _may_name_internals(error: DeliveryError) -> bool:
    return not isinstance(error, TimedOut | RateLimited | NoFreeSlot | RefusedBeforeSending)


def _counts_for_breaker(error: DeliveryError) -> bool:
    return not isinstance(
        error, CredentialsRejected | FailedWhileRunning | NoFreeSlot | RefusedBeforeSending
    )


def _retry_delay(call: AuthorizedCall, error: DeliveryError, retries: int) -> float | None:
    """Seconds before the next attempt, or None if there must be none."""
    if call.tool.is_write and not call.tool.idempotency_key:
        return None
    if retries >= call.policy.settings.limits.retries:
        return None
    if isinstance(error, CannotStart | CredentialsRejected | RefusedBeforeSending):
        return None
    retry_after = error.retry_after or 0
    if retry_after > _MAX_RETRY_AFTER_SECONDS:
        return None
    backoff = min(_FIRST_RETRY_SECONDS * 2**retries, _MAX_BACKOFF_SECONDS)
    return retry_after + backoff * random.uniform(0.5, 1)
