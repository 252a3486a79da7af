import asyncio
from contextlib import ExitStack

import pytest

from trunkline.calls.flow import Crowded, Flow
from trunkline.registry.schema import ServerSettings
from trunkline.upstream.faults import NotSent


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def flow_of(clock=None, concurrency=1):
    breaker = {"failures": 2, "seconds": 10}
    settings = ServerSettings(command="x", concurrency=concurrency, breaker=breaker)
    return Flow("u", settings, clock or Clock())


def run(flow, *verdicts):
    for verdict in verdicts:
        with flow.breaker() as call:
            getattr(call, verdict)()


def refusal(flow):
    try:
        with flow.breaker():
            return None
    except NotSent as fault:
        return fault


def test_only_failures_in_a_row_open_the_breaker():
    flow = flow_of(clock := Clock())
    run(flow, "failed", "answered", "failed")
    assert refusal(flow) is None
    run(flow, "failed")
    clock.now += 4
    assert str(refusal(flow)) == "its last 2 calls got no answer, so it is left alone for 6 s"
    assert refusal(flow).retry_after == 6


def test_one_trial_goes_through_and_its_verdict_decides():
    flow = flow_of(clock := Clock())
    run(flow, "failed", "failed")
    clock.now += 10
    with flow.breaker() as trial:
        assert "now trying" in str(refusal(flow))
        trial.failed()
    assert refusal(flow).retry_after == 10
    clock.now += 10
    run(flow, "answered", "failed")
    assert refusal(flow) is None


def test_a_cancelled_trial_gives_way_to_the_next():
    flow = flow_of(clock := Clock())
    run(flow, "failed", "failed")
    clock.now += 10
    with pytest.raises(asyncio.CancelledError), flow.breaker():
        raise asyncio.CancelledError
    run(flow, "failed")
    assert refusal(flow)


def test_calls_that_one_crash_hit_count_once():
    flow = flow_of()
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(flow.breaker()).failed()
    assert refusal(flow) is None
    run(flow, "failed")
    assert refusal(flow)


def test_a_call_whose_retry_was_answered_did_not_fail():
    flow = flow_of()
    for _ in range(3):
        with flow.breaker() as call:
            call.failed()
            call.answered()
    assert refusal(flow) is None


async def test_calls_take_turns_under_the_cap():
    flow, inside, order, crowds = flow_of(concurrency=3), set(), [], []

    async def attempt(n):
        async with flow.slot(30):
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
    async with flow_of().slot(0):
        pass
    assert not turns


@pytest.mark.parametrize("handed_over", [False, True])
async def test_no_slot_is_lost_to_a_timeout_or_a_cancellation(handed_over):
    flow = flow_of()

    async def attempt(timeout):
        async with flow.slot(timeout):
            return "ran"

    async with flow.slot(1):
        with pytest.raises(Crowded, match=r"within 0\.01 s"):
            await attempt(0.01)
        waiting = asyncio.create_task(attempt(30))
        await asyncio.sleep(0)
        if not handed_over:
            waiting.cancel()
    waiting.cancel()
    await asyncio.wait([waiting])
    assert await attempt(0) == "ran"
