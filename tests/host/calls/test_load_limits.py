import asyncio
from contextlib import ExitStack

import pytest

from trunkline.calls.load_limits import CircuitBreaker, ConcurrencyLimit, NoFreeSlot
from trunkline.registry.source_settings import BreakerSettings
from trunkline.sources.errors import NotSent


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def breaker_of(clock=None):
    return CircuitBreaker(BreakerSettings(failures=2, seconds=10), clock or Clock())


def run(breaker, *endings):
    for ending in endings:
        with breaker.guard() as call:
            call.was_answered = ending == "answered"


def refusal(breaker):
    try:
        with breaker.guard():
            return None
    except NotSent as error:
        return error


def test_only_failures_in_a_row_open_the_breaker():
    breaker = breaker_of(clock := Clock())
    run(breaker, "failed", "answered", "failed")
    assert refusal(breaker) is None
    run(breaker, "failed")
    clock.now += 4
    assert (
        str(refusal(breaker)) == "its last 2 calls got no answer, so no call is sent to it for 6 s"
    )
    assert refusal(breaker).retry_after == 6


def test_one_trial_goes_through_and_its_result_decides():
    breaker = breaker_of(clock := Clock())
    run(breaker, "failed", "failed")
    clock.now += 10
    with breaker.guard() as trial:
        assert "now testing" in str(refusal(breaker))
        trial.was_answered = False
    assert refusal(breaker).retry_after == 10
    clock.now += 10
    run(breaker, "answered", "failed")
    assert refusal(breaker) is None


def test_a_cancelled_trial_gives_way_to_the_next():
    breaker = breaker_of(clock := Clock())
    run(breaker, "failed", "failed")
    clock.now += 10
    with pytest.raises(asyncio.CancelledError), breaker.guard():
        raise asyncio.CancelledError
    run(breaker, "failed")
    assert refusal(breaker)


def test_calls_that_one_crash_hit_count_once():
    breaker = breaker_of()
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(breaker.guard()).was_answered = False
    assert refusal(breaker) is None
    run(breaker, "failed")
    assert refusal(breaker)


def test_a_call_whose_retry_was_answered_did_not_fail():
    breaker = breaker_of()
    for _ in range(3):
        with breaker.guard() as call:
            call.was_answered = False
            call.was_answered = True
    assert refusal(breaker) is None


async def test_calls_take_turns_under_the_cap():
    limit, inside, order, crowds = ConcurrencyLimit(3), set(), [], []

    async def attempt(n):
        async with limit.slot(30):
            inside.add(n)
            order.append(n)
            await asyncio.sleep(0)
            crowds.append(len(inside))
            inside.remove(n)

    await asyncio.gather(*map(attempt, range(20)))
    assert (max(crowds), order) == (3, list(range(20)))


async def test_a_free_slot_is_taken_without_a_turn_of_the_loop():
    turns = []
    asyncio.get_running_loop().call_soon(turns.append, 1)
    async with ConcurrencyLimit(1).slot(0):
        pass
    assert not turns


@pytest.mark.parametrize("handed_over", [False, True])
async def test_no_slot_is_lost_to_a_timeout_or_a_cancellation(handed_over):
    limit = ConcurrencyLimit(1)

    async def attempt(timeout):
        async with limit.slot(timeout):
            return "ran"

    async with limit.slot(1):
        with pytest.raises(NoFreeSlot, match=r"within 0\.01 s"):
            await attempt(0.01)
        waiting = asyncio.create_task(attempt(30))
        await asyncio.sleep(0)
        if not handed_over:
            waiting.cancel()
    waiting.cancel()
    await asyncio.wait([waiting])
    assert await attempt(0) == "ran"
