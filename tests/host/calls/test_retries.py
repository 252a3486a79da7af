"""What the host tries again, and how it spares a server that is in trouble."""

import asyncio

import pytest

from workspace import code_of, until

SAY, PAY = {"text": "hi"}, {"amount": 5}
ONCE = {"pay_once": {"idempotency_key": "request_id"}}


def posts(space):
    return sum(entry["method"] == "tools/call" for entry in space.noted("http"))


@pytest.mark.parametrize(
    ("tool", "statuses", "code", "tries"),
    [
        ("say", [503, "drop"], None, 3),
        ("say", [429], None, 2),
        ("say", [500, 502, 504], "UNAVAILABLE", 3),
        ("say", [403], "PERMISSION_DENIED", 1),
        ("pay", [503], "OUTCOME_UNKNOWN", 1),
        ("pay", ["drop"], "OUTCOME_UNKNOWN", 1),
        ("pay_once", ["drop", 503], None, 3),
        ("pay_once", [429, 429, 429], "UNAVAILABLE", 3),
        # What a later try meets cannot show that the first one changed nothing.
        ("pay_once", ["drop", 429, 429], "OUTCOME_UNKNOWN", 3),
        ("pay_once", ["drop", 401], "OUTCOME_UNKNOWN", 2),
        ("pay_once", ["drop", 400], "OUTCOME_UNKNOWN", 2),
    ],
)
async def test_only_what_is_safe_is_tried_again(space, tool, statuses, code, tries):
    async with space.open({"u": space.http({"statuses": statuses}, tools=ONCE)}) as host:
        result = await host.call(f"u__{tool}", SAY if tool == "say" else PAY)
        assert [row["status"] for row in await host.calls()] == [code or "ok"]
    assert (code_of(result), posts(space)) == (code, tries)
    assert len(space.noted("effect")) <= 1


async def test_a_tools_own_failure_is_not_tried_again(space):
    async with space.open({"u": space.stdio(tools=ONCE, breaker={"failures": 1})}) as host:
        for tool, arguments in (("u__say", SAY), ("u__pay_once", PAY)):
            result = await host.call(tool, arguments | {"acts": ["fail"]})
            assert code_of(result) == "DOWNSTREAM_ERROR"
    assert len(space.noted("call")) == 2


@pytest.mark.parametrize("retries", [0, 2])
async def test_a_read_that_times_out_is_tried_as_often_as_the_limit_says(space, retries):
    async with space.open({"u": space.stdio(timeout=0.2)}, limits={"retries": retries}) as host:
        assert code_of(await host.call("u__say", SAY | {"acts": ["hang"] * 5})) == "TIMEOUT"
    assert len(space.noted("call")) == retries + 1


async def test_retry_after_is_waited_for(space):
    async with space.open({"u": space.http({"statuses": [429], "wait": "2"})}) as host:
        task = asyncio.create_task(host.call("u__say", SAY))
        await until(lambda: posts(space))
        await asyncio.wait([task], timeout=0.8)
        assert posts(space) == 1
        assert (await task).text == "hi"


@pytest.mark.parametrize("wait", ["3600", "inf"])
async def test_a_wait_longer_than_the_budget_is_left_to_the_caller(space, wait):
    async with space.open({"u": space.http({"statuses": [429], "wait": wait})}) as host:
        result = await host.call("u__say", SAY)
    assert (code_of(result), posts(space)) == ("UNAVAILABLE", 1)
    assert "Infinity" not in result.text
    assert wait == "inf" or result.error.details["retry_after"] == 3600


async def test_an_open_breaker_sends_nothing_and_closes_when_the_server_is_back(space):
    troubled = space.http({"statuses": [503, 503]}, breaker={"failures": 2, "seconds": 1})
    async with space.open({"u": troubled, "v": space.stdio()}, limits={"retries": 0}) as host:
        await host.tools()
        for tool, arguments in [("u__say", SAY)] * 3 + [("u__pay", PAY)]:
            assert code_of(await host.call(tool, arguments)) == "UNAVAILABLE"
        assert posts(space) == 2
        assert (await host.call("v__say", SAY)).text == "hi"
        await asyncio.sleep(1.1)
        assert (await host.call("u__pay", PAY)).text == "done"
        results = await asyncio.gather(*(host.call("u__say", SAY) for _ in range(3)))
    assert [result.text for result in results] == ["hi"] * 3


async def test_calls_past_the_cap_wait_and_a_write_that_never_got_a_turn_is_unavailable(space):
    server = space.stdio(concurrency=2, tools={"pay": {"timeout": 0.3}})
    async with space.open({"u": server}) as host:
        slow = [{"text": str(n), "acts": ["await release"]} for n in range(4)]
        tasks = [asyncio.create_task(host.call("u__say", arguments)) for arguments in slow]
        await until(lambda: len(space.noted("call")) >= 2)
        assert code_of(await host.call("u__pay", PAY, key="k")) == "UNAVAILABLE"
        assert len(space.noted("call")) == 2
        space.release()
        assert [result.text for result in await asyncio.gather(*tasks)] == list("0123")
        assert (await host.call("u__pay", PAY, key="k")).text == "done"


async def test_a_write_cancelled_while_it_waits_for_a_turn_is_not_held(space):
    async with space.open({"u": space.stdio(concurrency=1)}) as host:
        busy = asyncio.create_task(host.call("u__say", SAY | {"acts": ["await release"]}))
        await until(lambda: space.noted("call"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(host.call("u__pay", PAY), 0.3)
        space.release()
        await busy
        assert (await host.call("u__pay", PAY)).text == "done"


async def test_a_rate_limit_is_one_principals_across_hosts(space):
    people = {"clerk": {"scopes": ["*"], "calls_per_minute": 3}}
    async with space.open(principals=people) as one, space.open(principals=people) as other:
        await asyncio.gather(one.tools(), other.tools())
        calls = [host.call("u__say", SAY, principal="clerk") for host in (one, other) * 3]
        refused = [result.error for result in await asyncio.gather(*calls) if result.error]
        assert [error.code for error in refused] == ["UNAVAILABLE"] * 3
        assert all(0 < error.details["retry_after"] <= 60 for error in refused)
        assert (await one.call("u__say", SAY)).text == "hi"
