"""The two kinds of `RpcConnection` understand each other. One of them is the SDK's dispatcher.

Each test runs with either kind as the sender.
"""

import asyncio
from contextlib import asynccontextmanager

import anyio
import pytest

from trunkline.protocol.messages import notification
from trunkline.sources.mcp.line_reader import LineReader
from trunkline.sources.mcp.pipes import PipeConnection
from trunkline.sources.mcp.rpc_connection import InboundHandlers
from trunkline.sources.mcp.sdk_connection import SdkConnection
from trunkline_common.protocol.errors import RpcError


class Handler:
    def __init__(self, pipes):
        self.pipes, self.notified = pipes, asyncio.Queue()
        self.waiting, self.cancelled = asyncio.Event(), asyncio.Event()

    async def on_request(self, _id, method, params):
        if method == "refuse":
            raise RpcError(-32001, "No.", {"why": "asked to"})
        if method == "wait":
            self.waiting.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()
        return {"text": params["text"]}

    def on_notification(self, method, params):
        self.notified.put_nowait((method, params))


@asynccontextmanager
async def connected(pipes_send):
    to_sdk = asyncio.Queue()
    pipes = PipeConnection(lambda data: to_sdk.put_nowait(data) is None)

    class ToPipes(LineReader):
        async def send(self, item):
            text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            pipes.feed(text.encode() + b"\n")

    sdk, handler = SdkConnection(LineReader(to_sdk.get), ToPipes(None)), Handler(pipes)
    async with asyncio.timeout(30), anyio.create_task_group() as tasks:
        for peer in (pipes, sdk):
            await tasks.start(
                peer.run, InboundHandlers(handler.on_request, handler.on_notification)
            )
        yield (pipes if pipes_send else sdk), handler
        tasks.cancel_scope.cancel()


both_ways = pytest.mark.parametrize("pipes_send", [True, False])


@both_ways
async def test_a_request_gets_its_result(pipes_send):
    async with connected(pipes_send) as (sender, _):
        assert await sender.request("echo", {"text": "你好"}, {}) == {"text": "你好"}


@both_ways
async def test_a_request_gets_its_progress(pipes_send):
    progress = asyncio.Queue()
    options = {"request_id": "r", "on_progress": lambda *values: progress.put_nowait(values)}
    async with connected(pipes_send) as (sender, handler):
        request = asyncio.create_task(sender.request("wait", {}, options))
        await handler.waiting.wait()
        params = {"progressToken": "r", "progress": 1, "total": 2, "message": "half"}
        if pipes_send:
            handler.pipes.open_requests.take_progress(params)
        else:
            handler.pipes.post(notification("notifications/progress", params))
        assert await progress.get() == (1, 2, "half")
        request.cancel()
    assert handler.notified.empty()


@both_ways
async def test_an_error_keeps_its_code_and_data(pipes_send):
    async with connected(pipes_send) as (sender, _):
        with pytest.raises(RpcError) as raised:
            await sender.request("refuse", {}, {})
    assert (raised.value.code, raised.value.data) == (-32001, {"why": "asked to"})


@both_ways
@pytest.mark.parametrize("method", ["notifications/note", "notifications/message"])
async def test_a_notification_reaches_the_handler_once(pipes_send, method):
    async with connected(pipes_send) as (sender, handler):
        await sender.notify(method, None)
        assert await handler.notified.get() == (method, {})
        await sender.request("echo", {"text": ""}, {})
        assert handler.notified.empty()


@both_ways
async def test_a_cancellation_reaches_the_handler(pipes_send):
    async with connected(pipes_send) as (sender, handler):
        request = asyncio.create_task(sender.request("wait", {}, {}))
        await handler.waiting.wait()
        request.cancel()
        await handler.cancelled.wait()
        assert request.cancelled() and handler.notified.empty()
