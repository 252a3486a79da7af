"""`PipeDispatcher` stands in for the SDK's dispatcher, whose interface is provisional.

Each test runs with ours on either end of a connection, and the SDK's on the other.
"""

import asyncio
import inspect
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import MCPError
from mcp.shared.dispatcher import DispatchContext, Dispatcher
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from trunkline.sources.mcp.lines import LineReader
from trunkline.sources.mcp.pipes import PipeDispatcher, PipeRequestContext


def members(protocol):
    return [name for name in dir(protocol) if not name.startswith("_")]


def test_ours_has_each_member_and_parameter_of_the_protocols():
    dispatcher = PipeDispatcher(bool)
    pairs = (Dispatcher, dispatcher), (DispatchContext, PipeRequestContext(dispatcher, 1, None))
    for protocol, ours in pairs:
        assert [name for name in members(protocol) if name not in dir(ours)] == []
        for name in members(protocol):
            if inspect.isfunction(wanted := getattr(protocol, name)):
                found = inspect.signature(getattr(type(ours), name)).parameters
                assert list(found) == list(inspect.signature(wanted).parameters)


class Handler:
    def __init__(self):
        self.notified, self.cancelled = asyncio.Queue(), asyncio.Event()
        self.waiting = asyncio.Event()

    async def on_request(self, ctx, method, params):
        if method == "refuse":
            raise MCPError(-32001, "No.", {"why": "asked to"})
        if method == "wait":
            self.waiting.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()
        await ctx.progress(1, 2, "half")
        return {"text": params["text"]}

    async def on_notify(self, ctx, method, params):
        self.notified.put_nowait((method, dict(params)))


@asynccontextmanager
async def connected(ours_sends):
    to_sdk = asyncio.Queue()
    ours = PipeDispatcher(lambda data: to_sdk.put_nowait(data) is None)

    class ToOurs(LineReader):
        async def send(self, item):
            ours.feed(
                item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
            )

    sdks, handler = JSONRPCDispatcher(LineReader(to_sdk.get), ToOurs(None)), Handler()
    async with asyncio.timeout(30), anyio.create_task_group() as tasks:
        for peer in (ours, sdks):
            await tasks.start(peer.run, handler.on_request, handler.on_notify)
        yield (ours if ours_sends else sdks), handler
        tasks.cancel_scope.cancel()


both_ways = pytest.mark.parametrize("ours_sends", [True, False])


@both_ways
async def test_a_request_gets_its_progress_and_its_result(ours_sends):
    progress = asyncio.Queue()

    async def on_progress(*values):
        progress.put_nowait(values)

    async with connected(ours_sends) as (sender, _):
        result = await sender.send_raw_request(
            "echo", {"text": "你好"}, {"on_progress": on_progress}
        )
        assert (result, await progress.get()) == ({"text": "你好"}, (1, 2, "half"))


@both_ways
async def test_an_error_keeps_its_code_and_data(ours_sends):
    async with connected(ours_sends) as (sender, _):
        with pytest.raises(MCPError) as raised:
            await sender.send_raw_request("refuse", None)
    assert (raised.value.code, raised.value.data) == (-32001, {"why": "asked to"})


@both_ways
async def test_a_notification_and_a_cancellation_reach_the_handler(ours_sends):
    async with connected(ours_sends) as (sender, handler):
        await sender.notify("notifications/note", {"n": 1})
        assert await handler.notified.get() == ("notifications/note", {"n": 1})
        request = asyncio.create_task(sender.send_raw_request("wait", None))
        await handler.waiting.wait()
        request.cancel()
        await handler.cancelled.wait()
