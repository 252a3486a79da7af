"""A server's health follows its calls and checks, and only some callers are told the reason."""

import pytest

from remote_server import STATELESS, WITH_SESSIONS, RemoteServer, read_tool
from trunkline import Host
from trunkline.gateway.metrics import MetricsMiddleware
from trunkline.runtime.runtime import Runtime
from workspace import code_of, until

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
        assert code_of(await host.call("u__look"))
        assert await health(host) == ("up", None)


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
