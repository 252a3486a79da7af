"""What a server on stdio answers without the SDK is what the SDK would answer."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from trunkline_common.server_kit.caller import PRINCIPAL_KEY
from workspace import eventually

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
NOTES = """
import sys, time
from pathlib import Path
from pydantic import BaseModel
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.cancellation import is_cancelled
from trunkline_common.server_kit.service import Service

class Note(BaseModel):
    text: str
    score: float | None = None

service = Service("notes")

@service.tool(effect="read")
def echo(caller: Caller, text: str) -> Note:
    print("a stray line", flush=True)
    return Note(text=f"{caller.name}: {text}", score=float("nan"))

@service.tool(effect="write")
def crash() -> Note:
    return Note(text="\\ud800")

@service.tool(effect="read")
def has_sdk() -> Note:
    return Note(text=str("mcp" in sys.modules or "mcp_types" in sys.modules))

@service.tool(effect="read")
def wait() -> Note:
    Path("waiting").touch()
    while not is_cancelled():
        time.sleep(0.01)
    return Note(text="cancelled")

@service.resource("note://{key}")
def note(key: str) -> str:
    return key

service.serve()
"""


class Peer:
    def __init__(self, process, reader):
        self.process, self._reader = process, reader

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self._reader.submit(self.process.stdout.readline).result(60))

    def ask(self, method, meta=None, **params):
        self.send(id=1, method=method, params=params | {"_meta": META | (meta or {})})
        return self.receive()

    def has_sdk(self):
        return self.ask("tools/call", name="has_sdk")["result"]["structuredContent"]["text"]


@contextmanager
def started(folder, *command):
    command = command or (sys.executable, "-c", NOTES)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ThreadPoolExecutor(1) as reader, subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            yield Peer(process, reader)
        finally:
            process.kill()


@contextmanager
def started_on_the_sdk(folder, *command):
    with started(folder, *command) as peer:
        assert "result" in peer.ask("prompts/list")
        yield peer


@pytest.mark.parametrize("name", ["files", "knowledge", "suppliers", "tickets"])
def test_each_server_describes_itself_as_the_sdk_does(tmp_path, name):
    program = Path(sys.executable).with_name(f"trunkline-{name}")
    flags = {"files": ["."], "knowledge": ["--embeddings", "off"]}.get(name, [])
    answers = []
    for start in (started, started_on_the_sdk):
        with start(tmp_path, program, "serve", *flags) as peer:
            answers.append([peer.ask("server/discover"), peer.ask("tools/list")])
    assert answers[0] == answers[1]


def test_calls_and_mistakes_are_answered_as_the_sdk_does(tmp_path):
    def converse(peer):
        ann = {PRINCIPAL_KEY: {"name": "ann", "scopes": ["read"]}}
        return [
            peer.ask("server/discover"),
            peer.ask("tools/call", name="echo", arguments={"text": "你好"}),
            peer.ask("tools/call", ann, name="echo", arguments={"text": "hi"}),
            peer.ask("tools/call", ann, name="crash"),
            peer.ask("tools/call", {PRINCIPAL_KEY: 7}, name="echo"),
            peer.ask("tools/call", name="crash"),
            peer.ask("tools/call", name="echo", arguments={"other": 1}),
            peer.ask("tools/call", name="unknown"),
            peer.ask("tools/call", name="echo", arguments=[]),
            peer.ask("tools/call", {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}),
            peer.ask("resources/read", uri="note://a"),
            peer.ask("no/method"),
            peer.ask("subscriptions/listen", notifications={"toolsListChanged": True}),
        ]

    with started(tmp_path) as ours, started_on_the_sdk(tmp_path) as theirs:
        assert converse(ours) == converse(theirs)


def test_the_sdk_is_loaded_only_for_what_is_not_a_tool(tmp_path):
    with started(tmp_path) as peer:
        peer.ask("server/discover")
        peer.ask("tools/list")
        assert peer.has_sdk() == "False"
        assert peer.ask("resources/read", uri="note://a")["result"]["contents"][0]["text"] == "a"
        assert peer.has_sdk() == "True"


@pytest.mark.parametrize("start", [started, started_on_the_sdk])
def test_a_stateless_connection_opens_no_session(tmp_path, start):
    with start(tmp_path) as peer:
        peer.ask("server/discover")
        peer.send(id=2, method="initialize", params=HELLO)
        error = peer.receive()["error"]
        assert (error["code"], error["data"]["supported"]) == (-32022, ["2026-07-28"])
        peer.send(id=3, method="tools/list")
        assert peer.receive()["error"]["code"] == -32602
        assert "result" in peer.ask("resources/read", uri="note://a")


def test_a_session_is_served(tmp_path):
    with started(tmp_path) as peer:
        peer.send(id=1, method="initialize", params=HELLO)
        assert peer.receive()["result"]["protocolVersion"] == "2025-11-25"
        peer.send(method="notifications/initialized")
        peer.send(id=2, method="tools/call", params={"name": "echo", "arguments": {"text": "hi"}})
        assert peer.receive()["result"]["structuredContent"]["text"] == "local: hi"
        peer.process.stdin.close()
        assert peer.process.wait(60) == 0


def test_a_line_that_is_not_json_does_not_end_the_connection(tmp_path):
    with started(tmp_path) as peer:
        peer.ask("server/discover")
        print("{nonsense", file=peer.process.stdin, flush=True)
        peer.send(id=5, method="tools/list", params={"_meta": META})
        assert any(peer.receive().get("id") == 5 for _ in range(2))


@pytest.mark.parametrize("is_cancelled", [True, False])
def test_a_cancellation_or_the_end_of_input_stops_a_tool(tmp_path, is_cancelled):
    with started(tmp_path) as peer:
        peer.send(id="w", method="tools/call", params={"name": "wait", "_meta": META})
        eventually((tmp_path / "waiting").exists)
        if is_cancelled:
            peer.send(method="notifications/cancelled", params={"requestId": "w"})
        assert peer.has_sdk() == "False"
        peer.process.stdin.close()
        assert peer.process.wait(60) == 0
        codes = [json.loads(line)["error"]["code"] for line in peer.process.stdout]
        assert codes == ([] if is_cancelled else [-32000])


@pytest.mark.parametrize("start", [started, started_on_the_sdk])
def test_ctrl_c_ends_a_server_that_waits_for_input(tmp_path, start):
    with start(tmp_path, Path(sys.executable).with_name("trunkline-files"), "serve", ".") as peer:
        peer.ask("tools/list")
        peer.process.send_signal(signal.SIGINT)
        assert peer.process.wait(60) == 130
