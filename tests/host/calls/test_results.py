"""Results: checked against their schema, shortened for a model, and cached."""

import asyncio
import gc
import re

from trunkline.calls.call import CallTrace
from workspace import chat, code_of, error_in, until

CLERK = {"clerk": {"scopes": ["*"]}}
SAY = {"text": "hi"}
CACHED = {"say": {"cache": 600}}
LINES = "".join(f"line {n} 第{n}行\n" for n in range(400))


def reads(space):
    return sum(call["name"] == "say" for call in space.noted("call"))


async def stored(host, text=LINES):
    [message] = await host.route(chat(("u__say", {"text": text})))
    return message["content"], re.search(r"res_[A-Za-z0-9]+", message["content"])[0]


async def read(host, principal="local", **arguments):
    [message] = await host.route(chat(("read_result", arguments)), principal=principal)
    return message


async def test_a_read_that_breaks_its_schema_gets_one_more_try(space):
    async with space.open() as host:
        assert (await host.call("u__count", {"acts": ["misshape"]})).data == {"n": 1}
        assert code_of(await host.call("u__count", {"acts": ["misshape"] * 5})) == "UNAVAILABLE"
    assert len(space.noted("call")) == 4


async def test_a_write_that_breaks_its_schema_succeeded_with_a_warning(space):
    async with space.open() as host:
        result = await host.call("u__tally", {"acts": ["misshape"]}, key="k")
        assert (await host.call("u__tally", {"acts": ["misshape"]}, key="k")).text == result.text
    assert (result.error, len(space.noted("call"))) == (None, 1)
    assert "several" in result.text
    assert "schema" in result.text


async def test_a_finished_call_is_freed_without_the_garbage_collector(space):
    """A reference cycle would keep its arguments and its result, which may take megabytes."""

    def traces():
        return sum(type(one) is CallTrace for one in gc.get_objects())

    async with space.open() as host:
        await host.call("u__say", SAY)
        gc.disable()
        try:
            before = traces()
            for _ in range(20):
                assert (await host.call("u__say", SAY)).error is None
            assert traces() - before < 5
        finally:
            gc.enable()


async def test_route_shortens_a_long_result_and_call_does_not(space):
    async with space.open(limits={"result_chars": 1000}) as host:
        head, _ = await stored(host)
        assert head.startswith(LINES[:500])
        assert len(head) < 1500
        assert (await host.call("u__say", {"text": LINES})).text == LINES
        [fits] = await host.route(chat(("u__say", {"text": "x", "times": 1000})))
    assert fits["content"] == "x" * 1000


async def test_a_handle_is_read_by_its_owner_from_any_host(space):
    settings = {"limits": {"result_chars": 1000}, "principals": CLERK}
    async with space.open(**settings) as host:
        _, handle = await stored(host)
    async with space.open(**settings) as host:
        page = (await read(host, handle=handle, offset=3000, limit=200))["content"]
        assert LINES[3000:3200] in page
        assert LINES[3000:3220] not in page
        found = (await read(host, handle=handle, grep="第377行"))["content"]
        assert "line 377 第377行" in found
        assert "line 300 " not in found
        for wide in ({"limit": 10**6}, {"grep": "line"}):
            assert len((await read(host, handle=handle, **wide))["content"]) < 1500
        assert error_in(await read(host, "clerk", handle=handle))["code"] == "NO_DATA"
        assert error_in(await read(host, handle="res_0"))["code"] == "NO_DATA"
        assert error_in(await read(host, handle=handle, offset=-1))["code"] == "INVALID_ARGUMENT"


async def test_grep_shows_a_match_deep_in_one_long_line(space):
    async with space.open(limits={"result_chars": 1000}) as host:
        _, handle = await stored(host, "a" * 9000 + "NEEDLE-7" + "b" * 9000)
        assert "NEEDLE-7" in (await read(host, handle=handle, grep="NEEDLE"))["content"]


async def test_a_cached_read_is_one_principals_and_still_on_record(space):
    async with space.open({"u": space.stdio(tools=CACHED)}, principals=CLERK) as host:
        for who in ("local", "clerk") * 2:
            assert (await host.call("u__say", SAY, principal=who)).text == "hi"
        assert (await host.call("u__say", {"text": "ho"})).text == "ho"
        assert (reads(space), len(await host.calls())) == (3, 5)


async def test_changing_a_result_does_not_change_the_cached_one(space):
    async with space.open({"u": space.stdio(tools={"count": {"cache": 600}})}) as host:
        (await host.call("u__count")).data["n"] = 7
        assert (await host.call("u__count")).data == {"n": 1}


async def test_failures_and_writes_are_not_cached_and_the_rest_expires(space):
    tools = {"say": {"cache": 0.2}, "count": {"cache": 600}, "pay": {"cache": 600}}
    async with space.open({"u": space.stdio(tools=tools)}) as host:
        codes = [code_of(await host.call("u__count", {"acts": ["fail"]})) for _ in range(2)]
        assert codes == ["DOWNSTREAM_ERROR", None]
        for _ in range(2):
            await host.call("u__pay", {"amount": 1})
        await host.call("u__say", SAY)
        await asyncio.sleep(0.3)
        await host.call("u__say", SAY)
    assert (reads(space), len(space.noted("effect"))) == (2, 2)


async def test_anyones_write_drops_the_cached_reads_of_that_server_alone(space):
    servers = {"u": space.stdio(tools=CACHED), "v": space.stdio()}
    async with space.open(servers, principals=CLERK) as host:
        await host.call("u__say", SAY)
        for tool, acts, total in (("v__pay", [], 1), ("u__pay", [], 2), ("u__pay", ["die"], 3)):
            await host.call(tool, {"amount": 1, "acts": acts}, principal="clerk")
            await host.call("u__say", SAY)
            assert reads(space) == total


async def test_a_read_that_a_write_overtook_is_not_cached(space):
    slow = SAY | {"acts": ["await release"]}
    async with space.open({"u": space.stdio(tools=CACHED)}) as host:
        task = asyncio.create_task(host.call("u__say", slow))
        await until(lambda: reads(space))
        await host.call("u__pay", {"amount": 1})
        space.release()
        await task
        await host.call("u__say", slow)
    assert reads(space) == 2
