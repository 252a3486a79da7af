"""MCP's reference servers answer through the gateway as they do directly."""

import asyncio
import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from bare_client import bare_client, gateway_of
from ide import USES_OLD_FEATURES, connect, running_gateway

pytestmark = USES_OLD_FEATURES
ARGUMENTS = {
    "echo": [{"message": "héllo 你好 😀"}],
    "get-annotated-message": [{"messageType": "error", "includeImage": True}],
    "get-resource-links": [{"count": 4}],
    "get-resource-reference": [{"resourceType": "Text", "resourceId": 2}],
    "get-structured-content": [{"location": "Chicago"}],
    "get-sum": [{"a": 0.1, "b": 2}],
    "gzip-file-as-resource": [
        {"name": "a.gz", "data": "data:text/plain,a", "outputType": kind}
        for kind in ("resource", "resourceLink")
    ],
    "trigger-long-running-operation": [{"duration": 0.1, "steps": 2}],
    "trigger-sampling-request": [{"prompt": "Say it"}],
    "trigger-url-elicitation": [
        {"url": "https://example.com/", "elicitationId": "e1", "errorPath": fails}
        for fails in (False, True)
    ],
}
PROMPT_ARGUMENTS = {
    "args-prompt": {"city": "上海"},
    "completable-prompt": {"department": "Engineering", "name": "Alice"},
    "resource-prompt": {"resourceType": "Text", "resourceId": "1"},
}
NEEDS_TASKS = "simulate-research-query"
"""It runs only as an MCP task, which does not pass through."""
LISTEN_ON_LOOPBACK = """
const { prototype } = require("net").Server, { listen } = prototype;
prototype.listen = function () { return listen.call(this, 0, "127.0.0.1", () => console.log(this.address().port)) };
"""  # noqa: E501


@pytest.fixture
def reference():
    if not (folder := os.environ.get("TEST_MCP_SERVERS")):
        pytest.skip("TEST_MCP_SERVERS is not set")
    return lambda name, *args: {
        "command": "node",
        "args": [str(Path(folder, f"server-{name}", "dist", "index.js")), *map(str, args)],
    }


def everything_on_http(space, reference):
    (space.folder / "loopback.cjs").write_text(LISTEN_ON_LOOPBACK)
    args = ["-r", "./loopback.cjs", *reference("everything", "streamableHttp")["args"]]
    process = space.spawn("node", *args, stdout=subprocess.PIPE, text=True)
    port = next(line for line in process.stdout if line.strip().isdigit())
    return {"url": f"http://127.0.0.1:{int(port)}/mcp", "trusted": True}


def steady(value):
    """Without the times and random ids that differ between two runs of the server."""
    text = json.dumps(value, sort_keys=True)
    return re.sub(r"\d+:\d\d:\d\d(\\u202f| )[AP]M|[0-9a-f]{8}-[0-9a-f-]{27}", "*", text)


async def all_answers(client, prefix):
    """By what was asked. Each name is without its prefix."""
    answers = {}

    async def listed(method, key):
        entries = (await client.request(method))[key]
        own = [one for one in entries if one["name"].startswith(prefix)]
        return {one["name"].removeprefix(prefix): one for one in own}

    tools = await listed("tools/list", "tools")
    tools.pop(NEEDS_TASKS, None)
    for name, tool in tools.items():
        answers["tool", name] = tool | {"name": name, "execution": None}
        for number, arguments in enumerate(ARGUMENTS.get(name, [{}])):
            call = {"name": prefix + name, "arguments": arguments}
            answers["call", name, number] = await client.request("tools/call", **call)
    environment = json.loads(answers.pop(("call", "get-env", 0))["content"][0]["text"])
    assert "PATH" in environment
    for name, prompt in (await listed("prompts/list", "prompts")).items():
        asked = {"name": prefix + name, "arguments": PROMPT_ARGUMENTS.get(name, {})}
        answers["prompt", name] = prompt | {"name": name}
        answers["get", name] = await client.request("prompts/get", **asked)
    answers["complete"] = await client.request(
        "completion/complete",
        ref={"type": "ref/prompt", "name": f"{prefix}completable-prompt"},
        argument={"name": "department", "value": "E"},
    )
    uris = []
    for resource in (await listed("resources/list", "resources")).values():
        answers["resource", resource["uri"]] = resource | {"name": None}
        uris.append(resource["uri"])
    for template in (await listed("resources/templates/list", "resourceTemplates")).values():
        answers["template", template["uriTemplate"]] = template | {"name": None}
        uris.append(template["uriTemplate"].format(resourceId=7))
    for uri in uris:
        answers["read", uri] = await client.request("resources/read", uri=uri)
        if "/dynamic/blob/" in uri:  # it encodes the time
            assert answers["read", uri]["contents"][0].pop("blob")
    answers["questions"] = [one for one in client.asked if one[0] != "roots/list"]
    return {key: steady(answer) for key, answer in answers.items()}


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_everything_answers_the_same_through_the_gateway(space, reference, transport):
    on_http = transport == "http"
    server = everything_on_http(space, reference) if on_http else reference("everything")
    async with bare_client(server, roots=[space.folder]) as client:
        direct = await all_answers(client, "")
    servers = {"e": server | {"roots": "client"}, "other": space.stdio()}
    space.configure(servers, expose="all", shipped_skills=False)
    space.run("tools")  # the cached list is then that of a client which cannot be asked
    with ExitStack() as stack:
        if on_http:
            stack.enter_context(running_gateway(space))
        gateway = {"url": space.url} if on_http else gateway_of(space)
        async with bare_client(gateway, roots=[space.folder]) as client:
            relayed = await all_answers(client, "e__")
    assert relayed == direct
    kinds = [key[0] for key in direct]
    assert [kinds.count(kind) for kind in ("tool", "prompt", "read")] == [16, 4, 10]
    failed = [key for key, answer in direct.items() if re.search('"error": {|"isError"', answer)]
    assert failed == [("call", "trigger-url-elicitation", 1)]


async def test_a_tool_of_a_session_is_called_with_no_list_and_after_an_idle_stop(space, reference):
    # Long enough for the session's process to start, on a busy machine, before the first stops.
    space.configure({"e": reference("everything") | {"idle_seconds": 4}})
    with running_gateway(space):
        async with bare_client({"url": space.url}) as client:
            for pause in (0, 5):
                await asyncio.sleep(pause)
                assert "好" in await client.call("e__trigger-sampling-request", prompt="a")


async def test_the_first_call_to_filesystem_has_the_clients_roots(space, reference):
    first, second = space.folder / "first", space.folder / "second"
    first.mkdir(), second.mkdir()
    space.configure({"fs": reference("filesystem", space.folder)})
    space.run("tools")
    for lists_first in (False, True):
        async with bare_client(gateway_of(space), roots=[first]) as client:
            if lists_first:
                await client.tools()
            assert (await client.call("fs__list_allowed_directories")).endswith("first")
            client.roots = [second]
            await client.notify("notifications/roots/list_changed")
            assert (await client.call("fs__list_allowed_directories")).endswith("second")


async def test_filesystem_gets_the_roots_of_a_stateless_client_or_the_registry(space, reference):
    (space.folder / "first").mkdir()
    filesystem = reference("filesystem", space.folder)
    space.configure({"fs": filesystem, "own": filesystem | {"roots": ["first"]}})
    async with connect(space.registry, "new") as ide:
        ide.name = str(space.folder / "first").lstrip("/")
        await ide.names("tools")  # the server starts and asks, when the client cannot be asked
        assert (await ide.call("fs__list_allowed_directories")).endswith("first")
    assert space.run("call", "own__list_allowed_directories").stdout.strip().endswith("first")
