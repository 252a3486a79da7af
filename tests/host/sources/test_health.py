"""A server's health follows its calls and checks, and only some callers are told the reason."""

import asyncio
import json
import os
import signal
import socket
import sys

import pytest

from remote_server import STATELESS, WITH_SESSIONS, RemoteServer, read_tool
from trunkline import Failure, Host
from trunkline.gateway.metrics import MetricsMiddleware
from trunkline.runtime.runtime import Runtime
from workspace import code_of, is_running, until

LOOK = read_tool("look", "Look it up.")
PAY = LOOK | {"name": "pay", "annotations": {"destructiveHint": False}}
ROLES = {"clerk": {"scopes": ["*"]}, "auditor": {"scopes": ["*", "audit"]}}
FAULTS = {
    "stopped": (RemoteServer.stop, RemoteServer.start, "could not be reached"),
    "rotated": (
        lambda remote: setattr(remote, "token", "second"),
        lambda remote: setattr(remote, "token", "first-token-value"),
        "HTTP 401",
    ),
    "behind a proxy": (
        lambda remote: remote.statuses.update({"*": 502}),
        lambda remote: remote.statuses.clear(),
        "HTTP 502",
    ),
}


@pytest.fixture
def remote():
    with RemoteServer([LOOK, PAY]) as server:
        yield server


def serving(space, remote):
    return space.open({"u": remote.entry()}, limits={"retries": 0}, principals=ROLES)


async def health(host):
    [row] = await host.servers()
    return row["status"], row["error"]


@pytest.mark.parametrize("revision", [STATELESS, WITH_SESSIONS])
@pytest.mark.parametrize("calls", [0, 7])
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_server_is_down_while_it_fails(space, remote, fault, calls, revision):
    remote.revision, (fail, recover, reason) = revision, FAULTS[fault]
    async with serving(space, remote) as host:
        assert await health(host) == ("up", None)
        fail(remote)
        for _ in range(calls):
            assert code_of(await host.call("u__look"))
        status, error = await health(host)
        assert status == "down" and reason in error
        recover(remote)
        assert await health(host) == ("up", None)
        assert code_of(await host.call("u__look")) is None


@pytest.mark.parametrize("status", [401, 503])
async def test_a_list_of_tools_does_not_hide_that_every_call_fails(space, remote, status):
    async with serving(space, remote) as host:
        remote.statuses["tools/call"] = status
        for _ in range(7):
            await host.call("u__look")
        assert (await health(host))[0] == "down"


@pytest.mark.parametrize("statuses", [{"tools/call": 403}, {"*": 429}])
async def test_a_forbidden_call_or_a_rate_limit_is_no_outage(space, remote, statuses):
    async with serving(space, remote) as host:
        await host.tools()
        remote.statuses = statuses
        for _ in range(7):
            assert code_of(await host.call("u__look"))
        assert await health(host) == ("up", None)


async def test_a_hung_server_is_down_while_a_write_waits_for_a_late_answer(space, remote):
    async with space.open({"u": remote.entry(timeout=0.3)}) as host:
        await host.tools()
        remote.hangs = {"*"}
        assert code_of(await host.call("u__pay")) == "OUTCOME_UNKNOWN"
        assert await health(host) == ("down", "it did not list its tools within 0.3 s")


@pytest.mark.skipif(sys.platform == "win32", reason="it needs SIGSTOP")
async def test_a_frozen_command_is_down_and_may_still_finish_its_write(space):
    async with space.open({"u": space.stdio(timeout=0.3)}) as host:
        await host.servers()
        os.kill(pid := space.noted("start")[-1]["pid"], signal.SIGSTOP)
        try:
            assert code_of(await host.call("u__pay", {"amount": 1})) == "OUTCOME_UNKNOWN"
            assert (await health(host))[0] == "down"
        finally:
            os.kill(pid, signal.SIGCONT)
        await until(lambda: space.noted("effect"))
        assert await health(host) == ("up", None)
    assert len(space.noted("start")) == 1


async def test_a_command_restarts_for_newer_pins_only_after_its_call_and_its_exit(space):
    tools = space.folder / "tools.json"
    tools.write_text(json.dumps([PAY]))
    async with space.open({"u": space.stdio({"tools from": str(tools)})}) as host:
        paying = asyncio.create_task(host.call("u__pay", {"acts": ["await release"]}))
        await until(lambda: space.noted("effect"))
        tools.write_text(json.dumps([PAY | {"description": "Newer."}]))
        async with Host.open(space.registry) as other:
            await other.accept_pins("u")
        starts = space.noted("start")
        assert await host.pins() == []
        with pytest.raises(Failure, match="a call still runs"):
            await host.accept_pins("u")
        assert space.noted("start") == starts
        space.release()
        assert code_of(await paying) is None
        tools.write_text(json.dumps([PAY]))  # as a process that has kept its old tools
        await host.pins()
        assert len(space.noted("start")) == len(starts) + 1 and not is_running(starts[0]["pid"])


async def test_one_slow_tool_is_no_outage_but_two_are(space, remote):
    entry = remote.entry(tools={"look": {"timeout": 0.05}, "pay": {"timeout": 0.05}})
    entry["breaker"] = {"failures": 2, "seconds": 0.001}
    async with space.open({"u": entry}, limits={"retries": 0}) as host:
        await host.tools()
        remote.hangs = {"tools/call"}
        for _ in range(3):
            assert code_of(await host.call("u__look"))
            assert await health(host) == ("up", None)
        await host.call("u__pay")
        assert (await health(host))[0] == "down"


@pytest.mark.parametrize("status", [401, 503])
async def test_one_failing_tool_is_no_outage_while_another_works(space, remote, status):
    async with serving(space, remote) as host:
        remote.statuses["look"] = status
        await host.call("u__look")
        assert await health(host) == ("up", None)
        assert code_of(await host.call("u__pay")) is None
        for _ in range(6):
            await host.call("u__look")
        assert await health(host) == ("up", None)
        remote.token = "second"
        assert (await health(host))[0] == "down"


@pytest.mark.parametrize("revision", [STATELESS, WITH_SESSIONS])
@pytest.mark.parametrize("status", [500, 503])
async def test_a_failing_list_stops_no_call_and_is_one_outage(space, remote, status, revision):
    remote.revision = revision
    async with serving(space, remote) as host:
        await host.tools()
        remote.statuses["tools/list"] = status
        assert await health(host) == ("down", f"it answered HTTP {status}")
        for _ in range(2):
            assert code_of(await host.call("u__look")) is None
            assert await health(host) == ("up", None)
        remote.statuses["*"] = status
        await host.call("u__look")
        assert (await health(host))[0] == "down"


@pytest.mark.parametrize("was_started", [True, False])
async def test_metrics_follow_an_outage_that_no_call_meets(space, remote, monkeypatch, was_started):
    monkeypatch.setattr("trunkline.sources.mcp.server.POLL_SECONDS", 0.02)
    space.configure({"u": remote.entry()})
    async with Runtime.open(space.registry) as runtime:
        metrics = MetricsMiddleware(None, runtime)

        def is_down():
            return [*metrics.collect()][-1].samples[0].value

        if not was_started:
            remote.stop()
        await Host(runtime).tools()
        remote.stop()
        await until(is_down)
        remote.start()
        await until(lambda: not is_down())


@pytest.mark.parametrize("tool", ["u__look", "u__pay"])
@pytest.mark.parametrize("fault", FAULTS)
async def test_only_an_auditor_is_told_why_a_call_failed(space, remote, fault, tool):
    fail, _, reason = FAULTS[fault]
    async with serving(space, remote) as host:
        await host.tools()
        fail(remote)
        result = await host.call(tool, principal="clerk")
        assert code_of(result) in ("UNAVAILABLE", "OUTCOME_UNKNOWN")
        [row] = await host.calls(principal="clerk")
        assert reason not in result.text + str(await host.call_record(row["id"], principal="clerk"))
        assert reason in (await host.call(tool, principal="auditor")).text


@pytest.mark.parametrize(
    ("tool", "arguments"), [("u__look", {}), ("describe_tools", {"names": ["u__look"]})]
)
async def test_only_an_auditor_is_told_why_a_server_cannot_start(space, tool, arguments):
    async with space.open({"u": {"command": "no-such-program"}}, principals=ROLES) as host:
        result = await host.call(tool, arguments, principal="clerk")
        assert (result.error.code, result.error.message) == (
            "UNAVAILABLE",
            "The server u is unavailable. Nothing was changed. Try later, or tell the user.",
        )
        assert "no-such-program" not in str(await host.calls(principal="clerk"))
        for principal in ("auditor", "local"):
            assert "no-such-program" in (await host.call(tool, arguments, principal=principal)).text


async def test_a_write_to_a_server_that_no_longer_starts_hides_the_reason(space, remote):
    async with serving(space, remote) as host:
        await host.tools()
    remote.stop()
    async with Host.open(space.registry) as host:
        result = await host.call("u__pay", principal="clerk")
        assert code_of(result) == "UNAVAILABLE" and "reached" not in result.text
        assert "could not be reached" in (await host.call("u__pay", principal="auditor")).text


async def test_a_workflow_tells_only_an_auditor_why_its_server_is_down(space):
    (skill := space.folder / "skills/job").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\nDo it.\n")
    (skill / "workflow.yaml").write_text("steps: [{id: look, tool: u__look}]\n")
    gone = {"u": {"command": "no-such-program"}}
    async with space.open(gone, principals=ROLES, skills=["skills"]) as host:
        assert "which is unavailable." in (await host.call("skills__job", principal="clerk")).text
        assert "no-such-program" in (await host.call("skills__job", principal="auditor")).text


async def test_a_rate_limit_is_named_to_anyone(space, remote):
    async with serving(space, remote) as host:
        remote.statuses["tools/call"] = 429
        assert "limiting requests" in (await host.call("u__look", principal="clerk")).text


@pytest.mark.parametrize("tool", ["u__pay", "skills__job"])
async def test_only_an_auditor_is_told_where_the_store_is(space, remote, tool):
    (skill := space.folder / "skills/job").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\nDo it.\n")
    (skill / "workflow.yaml").write_text("steps: [{id: pay, tool: u__pay}]\n")
    (space.folder / "internal.db").write_text("junk" * 100)
    keys = {"principals": ROLES, "store": "internal.db", "skills": ["skills"]}
    async with space.open({"u": remote.entry()}, **keys) as host:
        result = await host.call(tool, principal="clerk")
        assert code_of(result) == "UNAVAILABLE" and "internal.db" not in result.text
        for principal in ("auditor", "local"):
            assert "internal.db" in (await host.call(tool, principal=principal)).text


async def test_only_an_auditor_is_told_where_the_model_is(space):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/internal/v1"
        models = {"main": {"model": "m", "base_url": url, "context_window": 32000}}
        async with space.open({}, principals=ROLES, models=models, limits={"retries": 0}) as host:
            run = await host.ask("What is up today?", principal="clerk")
            assert run.problem.kind == "model_unavailable" and "internal" not in str(run)
            for principal in ("auditor", "local"):
                assert url in (await host.ask("What is up today?", principal=principal)).reason
