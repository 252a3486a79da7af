"""The gateway's transports on the bare wire: what they refuse, and when a request ends."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx2
import pytest

from ide import principal, running_gateway, token_of
from trunkline.gateway import http_sessions
from trunkline.gateway.http_requests import HttpRefusal
from trunkline.gateway.http_response import McpResponse
from trunkline.protocol.messages import notification
from trunkline.sources.mcp.pipes import PipeConnection
from trunkline.sources.mcp.rpc_connection import InboundHandlers
from trunkline_common.protocol import errors, revisions
from workspace import ROOT, Workspace, eventually, until

CHATTY = {"command": sys.executable, "args": [str(ROOT / "tests" / "chatty.py"), "new", "c"]}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
META = {
    revisions.PROTOCOL_VERSION_META_KEY: "2026-07-28",
    revisions.CLIENT_CAPABILITIES_META_KEY: {},
}
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
ROUTED = {"name": "inspect", "inputSchema": REGION, "annotations": {"readOnlyHint": True}}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("team"))
    servers = {"u": space.stdio(), "c": CHATTY, "r": space.stdio({"tools": [ROUTED]})}
    space.configure(servers, principals=principal("ann") | principal("bob"), expose="all")
    with running_gateway(space):
        yield space


def request(method, id_=1, **params):
    return {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}


def call(tool, id_=1, **arguments):
    return request("tools/call", id_, name=tool, arguments=arguments)


def bearer(name):
    return {"Authorization": f"Bearer {token_of(name)}"}


class Client(httpx2.AsyncClient):
    def __init__(self, url):
        headers = bearer("ann") | {"Accept": "application/json, text/event-stream"}
        super().__init__(headers=headers, timeout=30, verify=False, trust_env=False)
        self.url, self.is_stateless = url, True

    def build(self, message, **headers):
        if self.is_stateless:
            message = message | {"params": message["params"] | {"_meta": META}}
            routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": message["method"]}
            headers = routing | {"Mcp-Name": message["params"].get("name", "")} | headers
        return self.build_request("POST", self.url, json=message, headers=headers)

    async def ask(self, message, **headers):
        return await self.send(self.build(message, **headers))

    async def events(self):
        """What the server says that has happened to its calls."""
        return messages(await self.ask(call("c__seen", "seen")))[-1]["result"]["content"][0]["text"]

    async def until_seen(self, event):
        async def is_seen():
            return event in await self.events()

        await until(is_seen)


@asynccontextmanager
async def connected(team, kind):
    async with Client(team.url) as client:
        if kind == "session":
            client.is_stateless = False
            opened = await client.ask(request("initialize", **HELLO))
            assert opened.json()["result"]["protocolVersion"] == "2025-06-18"
            client.headers["Mcp-Session-Id"] = opened.headers["mcp-session-id"]
        yield client


def messages(response):
    lines = [line.removeprefix("data: ") for line in response.text.splitlines()]
    return [json.loads(line) for line in lines if line.startswith("{")]


def outcome(response):
    return response.status_code, messages(response)[-1].get("error", {}).get("code")


both_kinds = pytest.mark.parametrize("kind", ["session", "stateless"])


@both_kinds
@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", errors.PARSE_ERROR),
        (b'{"jsonrpc": "2.0", "id": 1, "meth', errors.PARSE_ERROR),
        (b"[" * 100_000, errors.PARSE_ERROR),
        (b'[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]', errors.INVALID_REQUEST),
        (b'{"id": 1, "method": "ping"}', errors.INVALID_REQUEST),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', errors.INVALID_REQUEST),
        (b'{"jsonrpc": "2.0", "id": true, "method": "ping"}', errors.INVALID_REQUEST),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": []}', errors.INVALID_REQUEST),
        (b'{"jsonrpc": "2.0", "id": 1}', errors.INVALID_REQUEST),
    ],
    ids=range(9),
)
async def test_a_body_that_is_no_message_is_refused(team, kind, body, code):
    async with connected(team, kind) as client:
        headers = client.build(request("ping")).headers
        del headers["content-length"]
        assert outcome(await client.post(team.url, content=body, headers=headers)) == (400, code)


@both_kinds
async def test_wrong_media_types_and_verbs_are_refused(team, kind):
    async with connected(team, kind) as client:
        listing = request("tools/list")
        assert (await client.ask(listing, Accept="text/html")).status_code == 406
        assert (await client.ask(listing, Accept="*/*")).status_code == 200
        assert (await client.ask(listing, **{"Content-Type": "text/plain"})).status_code == 415
        spelled = {"Content-Type": "Application/JSON; charset=utf-8"}
        assert (await client.ask(listing, **spelled)).status_code == 200
        refused = await client.put(team.url, headers={"MCP-Protocol-Version": "2026-07-28"})
        assert (refused.status_code, refused.headers["allow"]) == (405, "POST")


@both_kinds
async def test_a_wrong_method_or_parameter_is_named(team, kind):
    async with connected(team, kind) as client:
        unknown = outcome(await client.ask(request("tools/dance")))
        assert unknown == (200 if kind == "session" else 404, errors.METHOD_NOT_FOUND)
        wrong = await client.ask(request("tools/call", name="u__say", arguments=[1]))
        assert outcome(wrong) == (200, errors.INVALID_PARAMS)
        assert "arguments" in messages(wrong)[0]["error"]["message"]


def test_a_body_over_the_limit_is_refused_before_it_is_sent(team):
    address = urlsplit(team.url)
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: {address.netloc}\r\n"
        f"Authorization: Bearer {token_of('ann')}\r\n"
        f"Accept: */*\r\nContent-Type: application/json\r\nContent-Length: {65 << 20}\r\n\r\n"
    )
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


@both_kinds
async def test_a_large_message_passes_whole_in_both_directions(team, kind):
    text = "长" * 1_000_000
    async with connected(team, kind) as client:
        answer = messages(await client.ask(call("u__say", text=text)))[-1]
    assert answer["result"]["content"][0]["text"] == text


async def test_the_headers_of_a_stateless_request_must_repeat_its_body(team):
    async with connected(team, "stateless") as client:
        await client.ask(request("tools/list"))
        routed, mismatch = call("r__inspect", region="eu"), (400, errors.HEADER_MISMATCH)
        assert outcome(await client.ask(routed, **{"Mcp-Param-Region": "eu"})) == (200, None)
        assert outcome(await client.ask(routed, **{"Mcp-Param-Region": "us"})) == mismatch
        assert outcome(await client.ask(routed)) == mismatch
        assert outcome(await client.ask(call("u__inspect"), **{"Mcp-Name": "u__say"})) == mismatch
        twice = client.build(call("u__inspect"))
        twice.headers = httpx2.Headers([*twice.headers.multi_items(), ("Mcp-Name", "u__inspect")])
        assert outcome(await client.send(twice)) == mismatch


async def test_a_session_is_its_principals_alone_and_ends_with_a_delete(team):
    async with connected(team, "session") as client:
        for verb in ("POST", "GET", "DELETE"):
            other = await client.request(
                verb, team.url, json=request("ping"), headers=bearer("bob")
            )
            assert other.status_code == 404
        assert outcome(await client.ask(request("ping"))) == (200, None)
        async with client.stream("GET", team.url) as stream:
            assert (stream.status_code, (await client.get(team.url)).status_code) == (200, 409)
            running = asyncio.create_task(client.ask(call("c__hang", say="deleted")))
            await client.until_seen("began deleted")
            assert (await client.delete(team.url)).status_code == 200
            await stream.aread()
        assert outcome(await running) == (200, errors.REQUEST_CANCELLED)
        assert (await client.ask(request("ping"))).status_code == 404
        del client.headers["Mcp-Session-Id"]
        assert (await client.ask(request("ping"))).status_code == 400


async def test_a_malformed_initialize_begins_no_session(team):
    async with Client(team.url) as client:
        refused = await client.post(team.url, json=request("initialize", protocolVersion="1"))
        assert outcome(refused) == (200, errors.INVALID_PARAMS)
        assert "mcp-session-id" not in refused.headers


async def test_in_a_session_only_a_cancellation_ends_a_call(team):
    async with connected(team, "session") as client:
        response = await client.send(client.build(call("c__hang", 5, say="left")), stream=True)
        assert response.headers["content-type"] == "text/event-stream"
        await client.until_seen("began left")
        await response.aclose()
        await client.ask(notification("notifications/cancelled", {"requestId": 6}))
        await asyncio.sleep(0.2)
        assert "cancelled left" not in await client.events()
        cancelled = await client.ask(notification("notifications/cancelled", {"requestId": 5}))
        assert cancelled.status_code == 202
        await client.until_seen("cancelled left")


async def test_a_stateless_client_cancels_by_leaving(team):
    async with connected(team, "stateless") as client:
        running = asyncio.create_task(client.ask(call("c__hang", say="gone")))
        await client.until_seen("began gone")
        running.cancel()
        await client.until_seen("cancelled gone")


@both_kinds
async def test_calls_with_one_id_each_get_their_own_result(team, kind):
    async with connected(team, kind) as client:
        answers = await asyncio.gather(*(client.ask(call("u__say", text=t)) for t in "abcdefgh"))
    assert [messages(one)[-1]["result"]["content"][0]["text"] for one in answers] == [*"abcdefgh"]


async def test_a_slow_reader_loses_old_notifications_and_no_question():
    sent = []

    async def send(event):
        sent.append(event.get("body", b""))

    response = McpResponse(asyncio.Event().wait, send, 0)
    assert response.post(request("roots/list"))
    assert all(response.post(notification("n", {"n": n})) for n in range(5000))
    response.end({"id": 1, "result": {}})
    assert await response.run() and not response.post(notification("late"))
    first, *notices, last = messages(SimpleNamespace(text=b"".join(sent).decode()))
    assert (first["method"], last["result"]) == ("roots/list", {})
    assert [one["params"]["n"] for one in notices] == [*range(4001, 5000)]


def test_idle_sessions_end_and_make_room(monkeypatch):
    monkeypatch.setattr(http_sessions, "MAX_SESSIONS", 2)
    grant, ended = SimpleNamespace(who=("ann", "ann"), access_loss=lambda: None), []
    sessions = http_sessions.HttpSessions(ended.append)
    idle, busy, third = (http_sessions.HttpSession(grant) for _ in range(3))
    sessions.add(idle)
    sessions.add(busy)
    with pytest.raises(HttpRefusal, match="503"):
        sessions.add(third)
    sessions.end_those_over()
    assert ended == []
    monkeypatch.setattr(http_sessions, "IDLE_SECONDS", -1)
    with busy.in_use():
        sessions.end_those_over()
    assert ended == [idle.state]
    sessions.add(third)


def serve_on_stdio(space, **streams):
    command = [sys.executable, "-m", "trunkline", "serve", "--registry", str(space.registry)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return space.spawn(*command, **(pipes | streams), text=True)


def send(process, *lines):
    process.stdin.write("".join(f"{json.dumps(line)}\n" for line in lines))
    process.stdin.flush()


def statuses(space):
    return {row["tool"]: row["status"] for row in space.json("calls", "list", "--json")}


PAYING_CODE = call("run_code", 5, code="await u__pay(amount=1, acts=['await release'])")
CANCEL = notification("notifications/cancelled", {"requestId": 5})
TOO_DEEP = call("u__say", 7, text=json.loads("[" * 250 + "]" * 250))


async def test_a_cancellation_and_then_a_delete_let_a_sent_write_of_code_finish(space):
    space.configure(expose="code", embeddings="off", principals=principal("ann"))
    with running_gateway(space):
        async with connected(space, "session") as client:
            running = asyncio.create_task(client.ask(PAYING_CODE))
            await until(lambda: space.noted("effect"))
            await client.ask(CANCEL)
            await client.ask(CANCEL)
            await client.delete(space.url)
            space.release()
            assert outcome(await running) == (200, errors.REQUEST_CANCELLED)
    assert statuses(space) == {"u__pay": "ok", "run_code": "CANCELLED"}


@both_kinds
def test_a_client_that_cancels_and_leaves_stdio_lets_a_sent_write_of_code_finish(space, kind):
    space.configure(expose="code", embeddings="off")
    process = serve_on_stdio(space)
    if kind == "session":
        send(process, request("initialize", **HELLO), PAYING_CODE)
    else:
        meta = META | {revisions.CLIENT_CAPABILITIES_META_KEY: {"elicitation": {}}}
        send(process, request("tools/call", 5, **PAYING_CODE["params"], _meta=meta))
    eventually(lambda: space.noted("effect"), 60)
    send(process, CANCEL, request("tools/dance", 6))
    assert any(json.loads(line).get("id") == 6 for line in process.stdout)
    process.stdin.close()
    time.sleep(0.2)
    space.release()
    assert process.wait(30) == 0
    assert statuses(space) == {"u__pay": "ok", "run_code": "CANCELLED"}


async def test_no_request_runs_after_its_connection_has_ended():
    pipes, served = PipeConnection(lambda _: True), []

    async def on_request(id_, *_):
        served.append(id_)
        return {}

    running = asyncio.create_task(pipes.run(InboundHandlers(on_request, print)))
    await asyncio.sleep(0)
    pipes.end()
    await running
    pipes.feed(json.dumps(request("ping")).encode() + b"\n")
    await asyncio.sleep(0)
    assert served == []


@both_kinds
@pytest.mark.parametrize("message", [TOO_DEEP, call("u__say", 7, text="\ud83d")], ids=range(2))
async def test_the_refusal_of_an_unreadable_request_has_its_id(team, kind, message):
    async with connected(team, kind) as client:
        headers = client.build(request("ping")).headers
        del headers["content-length"]
        refusal = (await client.post(team.url, content=json.dumps(message), headers=headers)).json()
    assert (refusal["id"], refusal["error"]["code"]) == (7, errors.PARSE_ERROR)


def test_an_unreadable_request_on_stdio_is_answered(space):
    space.configure({})
    process = serve_on_stdio(space)
    send(process, TOO_DEEP, {"id": 8, "method": "ping"}, "no request", request("ping", 9))
    answers = [json.loads(process.stdout.readline()) for _ in range(3)]
    assert {one["id"]: "error" in one for one in answers} == {7: True, 8: True, 9: False}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_gateway_that_waits_on_a_terminal(space, number):
    space.configure({})
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "w") as keys, os.fdopen(terminal) as stdin:
        process = serve_on_stdio(space, stdin=stdin)
        print(json.dumps(request("ping")), file=keys, flush=True)
        assert json.loads(process.stdout.readline())["result"] == {}
        process.send_signal(number)
        assert process.wait(30) == 128 + number


def test_stdio_is_served_also_where_it_cannot_be_polled(space):
    space.configure({"u": space.stdio()}, expose="all")
    output = space.folder / "answers.jsonl"
    lines = [
        request("initialize", **HELLO),
        request("tools/dance", 2),
        call("u__say", 3, text="好"),
    ]
    with output.open("wb") as answers:
        process = serve_on_stdio(space, stdout=answers)
    send(process, *lines)
    eventually(lambda: b'"id":3' in output.read_bytes(), 60)
    process.stdin.close()
    assert process.wait(30) == 0
    _, unknown, said = [
        one for one in map(json.loads, output.read_bytes().splitlines()) if "id" in one
    ]
    assert unknown["error"]["code"] == errors.METHOD_NOT_FOUND
    assert said["result"]["content"][0]["text"] == "好"
