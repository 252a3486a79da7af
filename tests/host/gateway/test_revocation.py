"""Streams, sessions and calls under way when their caller loses access."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import types

from ide import ERAS, USES_OLD_FEATURES, connect, principal, refusal, running_gateway, token_of
from identity import URL
from trunkline import Host
from trunkline.store.rows import RUNNING
from workspace import Workspace, until

pytestmark = USES_OLD_FEATURES
CHATTY = {
    "command": sys.executable,
    "args": [str(Path(__file__).parents[2] / "chatty.py"), "new", "c"],
}
HELLO = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "test", "version": "1"}}
LISTEN = {"notifications": {"toolsListChanged": True, "resourceSubscriptions": ["c://memo"]}}
WORKFLOW = """
steps:
  - {id: first, tool: u__pay, arguments: {to: first, amount: 1, acts: [await release]}}
  - {id: second, needs: [first], tool: u__pay, arguments: {to: second, amount: 1}}
"""


class Client:
    """MCP on bare HTTP, so that a test sees when a stream ends."""

    def __init__(self, http, url, token):
        self.http, self.url, self.token, self.session = http, url, token, {}

    async def send(self, method, body=None, **headers):
        accept = {"Accept": "application/json, text/event-stream"}
        headers |= accept | self.session | {"Authorization": f"Bearer {self.token}"}
        body = body and {"jsonrpc": "2.0", **body}
        request = self.http.build_request(method, self.url, json=body, headers=headers)
        return await self.http.send(request, stream=True)

    async def request(self, method, params, capabilities=None, **meta):
        headers = {}
        if not self.session:
            headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
            headers |= {"Mcp-Name": params["name"]} if "name" in params else {}
            meta[types.PROTOCOL_VERSION_META_KEY] = "2026-07-28"
            meta[types.CLIENT_CAPABILITIES_META_KEY] = capabilities or {}
        body = {"id": time.monotonic_ns(), "method": method, "params": params | {"_meta": meta}}
        return await self.send("POST", body, **headers)

    async def call(self, tool, arguments, **more):
        """The last message of the response."""
        response = await self.request("tools/call", {"name": tool, "arguments": arguments}, **more)
        assert response.status_code == 200
        return (await messages(response))[-1]

    async def initialize(self):
        params = HELLO | {"capabilities": {"elicitation": {}}}
        opened = await self.send("POST", {"id": 0, "method": "initialize", "params": params})
        await opened.aread()
        if id_ := opened.headers.get("mcp-session-id"):
            self.session["Mcp-Session-Id"] = id_
        self.session["MCP-Protocol-Version"] = "2025-11-25"
        await (await self.send("POST", {"method": "notifications/initialized"})).aread()

    async def status(self):
        response = await self.request("tools/list", {})
        await response.aread()
        return response.status_code


async def messages(response):
    """It waits for the end of the response."""
    text = (await asyncio.wait_for(response.aread(), 30)).decode()
    lines = [line.removeprefix("data: ") for line in text.splitlines()]
    return [json.loads(line) for line in lines if line.startswith("{")]


def code_in(message):
    return message["error"]["data"]["code"]


class Team(Workspace):
    def edit(self, principals, **keys):
        servers = {"u": self.stdio(), "one": self.stdio(concurrency=1), "c": CHATTY}
        people = principal("boss") | principals
        self.configure(servers, principals=people, expose="all", skills=["skills"], **keys)

    @asynccontextmanager
    async def client(self, token, client_kind="new"):
        async with httpx2.AsyncClient(timeout=30, verify=False, trust_env=False) as http:
            client = Client(http, self.url, token)

            async def is_in():
                return await client.status() == 200

            await until(is_in)
            if client_kind == "old":
                await client.initialize()
            yield client

    def effects(self, word):
        return sum(word in entry["arguments"].values() for entry in self.noted("effect"))

    async def statuses(self, who):
        async with Host.open(self.registry) as host:
            return [row["status"] for row in await host.calls(by=who, tool="*__pay")]


def serving(folder, **defaults):
    space = Team(folder)
    space.defaults = defaults
    (skill := folder / "skills" / "twice").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: twice\ndescription: Pay twice\n---\n")
    (skill / "workflow.yaml").write_text(WORKFLOW)
    space.edit({})
    with running_gateway(space):
        yield space
    assert "Error" not in (folder / "gateway.log").read_text()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    yield from serving(tmp_path_factory.mktemp("team"))


@pytest.fixture
def team(gateway):
    (gateway.folder / "release").unlink(missing_ok=True)
    yield gateway
    gateway.release()


@pytest.fixture
def replica(tmp_path):
    yield from serving(tmp_path, gateway={"replicated": True})


async def test_streams_sessions_and_questions_end_with_their_token(team):
    team.edit(principal("ann"))
    async with (
        team.client(token_of("ann"), "old") as old,
        team.client(token_of("ann")) as new,
        team.client(token_of("boss")) as boss,
    ):
        await messages(await old.request("resources/subscribe", {"uri": "c://memo"}))
        stream = await old.send("GET")
        listen, other = [await one.request("subscriptions/listen", LISTEN) for one in (new, boss)]
        wipe = {"name": "u__wipe", "arguments": {"table": "asked"}}
        asking = await old.request("tools/call", wipe)
        able = {"elicitation": {}}
        parked = (await new.call("u__wipe", {"table": "parked"}, capabilities=able))["result"]

        team.edit({"ann": {"token": "rotated", "scopes": ["*"]}})
        await messages(stream)
        assert code_in((await messages(listen))[-1]) == "PERMISSION_DENIED"
        assert code_in((await messages(asking))[-1]) == "PERMISSION_DENIED"
        old.token = new.token = "rotated"
        assert await old.status() == 404
        yes = {"confirm": {"action": "accept", "content": {"confirm": True}}}
        answer = {"requestState": parked["requestState"], "inputResponses": yes}
        again = {"name": "u__wipe", "arguments": {"table": "parked"}} | answer
        [refused] = await messages(await new.request("tools/call", again, able))
        assert "requestState is unknown" in refused["error"]["message"]
        assert team.effects("asked") == team.effects("parked") == 0

        await boss.call("c__touch", {})
        async for line in other.aiter_lines():
            if "resources/updated" in line:
                break
        else:
            pytest.fail("another principal's stream ended too")
        await other.aclose()


async def cut_off_a_write(team, name, client_kind, **more):
    team.edit(principal(name))
    async with team.client(token_of(name), client_kind) as client:
        sent = {"to": name, "amount": 1, "acts": ["await release"]}
        call = asyncio.create_task(client.call("one__pay", sent, **more))
        await until(lambda: team.effects(name))
        queued = asyncio.create_task(client.call("one__pay", {"to": "queued", "amount": 1}, **more))

        async def has(*statuses):
            return await team.statuses(name) == list(statuses)

        await until(lambda: has(RUNNING, RUNNING))
        team.edit({name: {"scopes": ["*"]}})
        assert code_in(await call) == "OUTCOME_UNKNOWN"
        await queued
    team.release()

    async def first_is_ok():
        return (await team.statuses(name))[-1] == "ok"

    await until(first_is_ok)
    assert (team.effects(name), team.effects("queued")) == (1, 0)


@pytest.mark.parametrize(
    ("name", "client_kind", "more"),
    [
        ("session", "old", {}),
        ("express", "new", {}),
        ("streamed", "new", {"progressToken": 1, "capabilities": {"elicitation": {}}}),
    ],
)
async def test_a_sent_write_keeps_its_outcome_and_a_queued_one_is_not_sent(
    team, name, client_kind, more
):
    await cut_off_a_write(team, name, client_kind, **more)


async def test_a_sent_write_keeps_its_outcome_on_a_replica(replica):
    await cut_off_a_write(replica, "stateless", "old")


async def test_a_workflow_stops_after_the_write_that_was_sent(team):
    team.edit(principal("flo"))
    async with team.client(token_of("flo")) as client:
        call = asyncio.create_task(client.call("skills__twice", {}))
        await until(lambda: team.effects("first"))
        team.edit({"flo": {"scopes": ["*"]}})
        assert code_in(await call) == "OUTCOME_UNKNOWN"
    team.release()

    async def has_ended():
        async with Host.open(team.registry) as host:
            return await host.calls(by="flo", tool="skills__twice")

    await until(has_ended)
    assert (await team.statuses("flo"))[-1] == "ok"
    assert team.effects("second") == 0


async def test_a_read_that_is_running_ends_with_its_scope(team):
    team.edit(principal("rea"))
    async with team.client(token_of("rea")) as client:
        call = asyncio.create_task(client.call("u__say", {"text": "x", "acts": ["await release"]}))
        await until(lambda: any(one["name"] == "say" for one in team.noted("call")))
        team.edit(principal("rea", "c:read"))
        assert code_in(await call) == "PERMISSION_DENIED"


async def test_streams_end_with_a_jwt_its_claims_and_its_issuer(team, issuer):
    def edit(group, **gateway):
        staff = {"staff": {"claims": {"groups": group}, "scopes": ["*"]}}
        team.edit(staff, gateway={"url": URL, **gateway})

    edit("it-*", issuer={"url": issuer.url})
    lasting = issuer.token()
    async with team.client(lasting, "old") as old, team.client(lasting) as new:
        old.token = new.token = issuer.token(exp=int(time.time()) + 3)
        for stream in [await old.send("GET"), await new.request("subscriptions/listen", LISTEN)]:
            assert stream.status_code == 200
            await messages(stream)
        old.token = new.token = lasting
        stream = await old.send("GET")  # the session goes on with a renewed token
        assert stream.status_code == 200
        edit("sales", issuer={"url": issuer.url})
        await messages(stream)
        new.token = issuer.token(groups=["sales"])
        stream = await new.request("subscriptions/listen", LISTEN)
        assert stream.status_code == 200
        edit("sales")
        assert code_in((await messages(stream))[-1]) == "PERMISSION_DENIED"


@pytest.mark.parametrize("client_kind", ERAS)
async def test_on_stdio_a_removed_principal_is_refused_until_it_is_back(tmp_path, client_kind):
    space = Team(tmp_path)
    space.edit(principal("ann"))
    async with connect(space.registry, client_kind, "ann") as ann:
        sent = {"to": "slow", "amount": 1, "acts": ["await release"]}
        write = asyncio.create_task(refusal(ann.call("u__pay", **sent)))
        read = asyncio.create_task(refusal(ann.call("u__say", text="x", acts=["hang"])))
        await until(lambda: len(space.noted("call")) == 2)
        space.edit({})
        assert await read == "PERMISSION_DENIED"
        assert await refusal(ann.names("tools")) == "PERMISSION_DENIED"
        space.release()
        assert await write == "OUTCOME_UNKNOWN"
        assert await space.statuses("ann") == ["ok"]
        space.edit(principal("ann"))

        async def is_back():
            [answer] = await asyncio.gather(ann.call("u__say", text="hi"), return_exceptions=True)
            return answer == "hi"

        await until(is_back)
