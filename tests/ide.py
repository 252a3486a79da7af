"""A test client on the MCP SDK, for the old or the new protocol, and a gateway to connect to."""

import asyncio
import json
import re
import sys
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from workspace import eventually

ERAS = ("old", "new")
USES_OLD_FEATURES = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")


class Ide:
    """A connected client that records the requests, logs and notifications that it receives."""

    def __init__(self, era, name):
        self.era, self.name = era, name
        self.asked, self.logs, self.notifications = [], [], []
        self.answer = {"action": "accept", "content": {"word": name, "confirm": True}}
        self.may_answer = asyncio.Event()
        self.may_answer.set()
        self._listeners = []

    async def call(self, tool, meta=None, **arguments):
        return (await self.client.call_tool(tool, arguments, meta=meta)).content[0].text

    async def code(self, tool, **arguments):
        return json.loads(await self.call(tool, **arguments))["error"]["code"]

    async def read(self, uri):
        return (await self.client.read_resource(uri)).contents[0].text

    async def names(self, kind):
        listed = await getattr(self.client, f"list_{kind}")()
        return [entry.name for entry in getattr(listed, kind)]

    async def listen(self, *uris):
        """From now on, changes to lists and to these resources are recorded in `told`."""
        if self.era == "old":
            for uri in uris:
                await self.client.subscribe_resource(uri)
            return
        started = asyncio.Event()

        async def collect():
            kinds = {f"{kind}_list_changed": True for kind in ("tools", "prompts", "resources")}
            async with self.client.listen(**kinds, resource_subscriptions=uris) as events:
                started.set()
                async for event in events:
                    kind = type(event).__name__.removesuffix("ListChanged").lower()
                    self.notifications.append(getattr(event, "uri", kind))

        self._listeners.append(asyncio.create_task(collect()))
        await asyncio.wait_for(started.wait(), 30)

    async def _elicit(self, _, params):
        self.asked.append(params.message)
        if params.mode == "url":
            return types.ElicitResult(action=await self.open_link(params.url))
        self.schema = params.requested_schema
        await self.may_answer.wait()
        return types.ElicitResult(**self.answer)

    async def open_link(self, url):
        return "decline"

    async def _sample(self, _, params):
        self.asked.append(params.messages[0].content.text)
        content = types.TextContent(text=self.name)
        return types.CreateMessageResult(role="assistant", content=content, model="scripted")

    async def _roots(self, _):
        return types.ListRootsResult(roots=[types.Root(uri=f"file:///{self.name}")])

    async def _log(self, params):
        self.logs.append((params.level, params.data))

    async def _on_message(self, message):
        _, kind, *rest = getattr(message, "method", "/").split("/")
        if self.era == "old" and rest in (["list_changed"], ["updated"]):
            self.notifications.append(getattr(message.params, "uri", kind))


@asynccontextmanager
async def connect(target, era, name="local", *, able=True, token=None, headers=None):
    """Connect as the principal `name`. `target` is a URL, or a registry to serve on stdio.

    With `able=False`, the client declares no elicitation, sampling or roots.
    """
    ide = Ide(era, name)
    callbacks = {
        "elicitation_callback": ide._elicit,
        "sampling_callback": ide._sample,
        "list_roots_callback": ide._roots,
    }
    async with AsyncExitStack() as stack:
        if isinstance(target, str):
            headers = {"Authorization": f"Bearer {token or token_of(name)}", **(headers or {})}
            http = httpx2.AsyncClient(headers=headers, timeout=60, verify=False, trust_env=False)
            await stack.enter_async_context(http)
            transport = streamable_http_client(target, http_client=http)
        else:
            args = ["-m", "trunkline", "serve", "--registry", str(target), "--as", name]
            transport = StdioServerParameters(command=sys.executable, args=args)
        client = Client(
            transport,
            mode="legacy" if era == "old" else "auto",
            read_timeout_seconds=60,
            logging_callback=ide._log,
            log_level="info" if era == "new" else None,
            message_handler=ide._on_message,
            cache=None,
            **(callbacks if able else {}),
        )
        ide.client = await stack.enter_async_context(client)
        assert (client.protocol_version >= "2026") == (era == "new")
        try:
            yield ide
        finally:
            for task in ide._listeners:
                task.cancel()
            await asyncio.gather(*ide._listeners, return_exceptions=True)


async def refusal(request):
    """Trunkline's error code in the protocol error that the request must raise."""
    try:
        answer = await request
    except MCPError as error:
        return json.loads(error.message)["error"]["code"]
    raise AssertionError(f"it was answered: {answer}")


def token_of(name):
    return f"the-token-of-{name}-0123456789"


def principal(name, *scopes, **settings):
    return {name: {"token": token_of(name), "scopes": list(scopes or ["*"]), **settings}}


def start_gateway(space):
    """The process and its URL. Its stderr goes to gateway.log."""
    log = space.folder / "gateway.log"
    with log.open("w") as stderr:
        process = space.start("serve", "--http", 0, "--registry", space.registry, stderr=stderr)
    return process, eventually(lambda: re.search(r"(http://\S+)\n", log.read_text()), 60)[1]


@contextmanager
def running_gateway(space):
    """Serve at `space.url`. On exit, close the workspace and check the log for a traceback."""
    try:
        process, space.url = start_gateway(space)
        yield
        process.terminate()
        process.wait(30)
    finally:
        space.close()
    assert "Traceback" not in (space.folder / "gateway.log").read_text()
