"""Which events there are, and what they hold. A host sends its own events before it stops."""

import json
from datetime import datetime, timedelta
from subprocess import PIPE

import pytest

from trunkline import Host
from workspace import code_of, eventually, until

ROLES = {"staff": {"scopes": ["*"]}, "manager": {"scopes": ["approve"]}}
STAFF, MANAGER = {"principal": "staff", "person": "u-1"}, {"principal": "manager", "person": "u-2"}
LOST = {"amount": 1, "acts": ["die"]}


async def ask(host, table):
    result = await host.call("u__wipe", {"table": table}, **STAFF)
    return result.error.details["approval_id"]


async def test_a_request_and_each_kind_of_decision_are_announced(space, both_stores, receiver):
    async with space.open(principals=ROLES) as host:
        ids = [await ask(host, table) for table in "abca"]
        await host.reject(ids[1], reason="not now", **MANAGER)
        await host.withdraw(ids[2], **STAFF)
        await host.approve(ids[0], duration=timedelta(hours=1), **MANAGER)
        await until(lambda: len(receiver.events()) >= 6)
    requested = receiver.events("approval.requested")
    assert [one["id"] for one in requested] == ids[:3]
    assert datetime.fromisoformat(requested[0].pop("expires")).tzinfo
    assert requested[0] == {
        "id": ids[0],
        **STAFF,
        "tool": "u__wipe",
        "summary": 'Run u__wipe with table="a"',
        "status": "pending",
        **dict.fromkeys(["decided_by", "withdrawn_by", "reason", "standing_until"]),
    }
    rejected, withdrawn, approved = receiver.events("approval.decided")
    assert (approved["status"], approved["decided_by"]) == ("approved", "u-2")
    assert approved["standing_until"]
    assert (rejected["status"], rejected["reason"]) == ("rejected", "not now")
    assert (withdrawn["status"], withdrawn["withdrawn_by"]) == ("withdrawn", "u-1")
    assert set(receiver.requests[0].json) == {"type", "timestamp", "data"}


async def test_a_lost_write_is_announced_and_its_held_repeat_is_not(space, both_stores, receiver):
    async with space.open(principals=ROLES) as host:
        first = await host.call("u__pay", LOST, **STAFF)
        assert code_of(await host.call("u__pay", LOST, **STAFF)) == "OUTCOME_UNKNOWN"
    async with Host.open(space.registry) as host:
        assert code_of(await host.call("u__pay", LOST, **STAFF)) == "OUTCOME_UNKNOWN"
    (data,) = receiver.events()
    assert data.pop("reason") and data.pop("started")
    assert data == {"id": first.error.details["call_id"], **STAFF, "tool": "u__pay", "server": "u"}


def test_a_command_announces_its_lost_write_before_it_exits(space, receiver):
    space.configure()
    space.run("call", "u__pay", json.dumps(LOST), status=1)
    assert [data["tool"] for data in receiver.events("outcome.unknown")] == ["u__pay"]


async def test_the_write_of_a_killed_host_is_announced_by_the_next(
    space, both_stores, receiver, advance
):
    space.configure()
    killed = space.start("call", "u__pay", json.dumps({"amount": 1, "acts": ["hang"]}))
    eventually(lambda: space.noted("effect"))
    killed.kill()
    killed.wait(30)
    advance(10)
    async with Host.open(space.registry), Host.open(space.registry):
        await until(receiver.events)
    (data,) = receiver.events("outcome.unknown")
    assert "host stopped" in data["reason"]


class Switchable:
    """A server that a test stops and starts."""

    def __init__(self, space, kind):
        self.space, self.kind, self.flag = space, kind, space.folder / "up"
        if kind == "command":
            entry = space.stdio()
            script = ['test -e "$0" && exec "$@"', str(self.flag), entry["command"]]
            self.entry = {"command": "sh", "args": ["-c", *script, *entry["args"]]}
            self.flag.touch()
        else:
            self.entry = space.http()
            self.port = self.entry["url"].split(":")[-1].removesuffix("/mcp")

    def stop(self):
        if self.kind == "command":
            self.flag.unlink()
        else:
            self.space.processes[-1].kill()
            self.space.processes[-1].wait(30)

    def start(self):
        if self.kind == "command":
            self.flag.touch()
            return
        entry = self.space.stdio({"http": True})
        source = (
            "import runpy, sys, http.server as h; S = h.ThreadingHTTPServer;"
            f"h.ThreadingHTTPServer = lambda _, handler: S(('127.0.0.1', {self.port}), handler);"
            "sys.argv.pop(0); runpy.run_path(sys.argv[0])"
        )
        started = self.space.spawn(entry["command"], "-c", source, *entry["args"][1:], stdout=PIPE)
        started.stdout.readline()


async def say(host):
    return code_of(await host.call("u__say", {"text": "x"}))


@pytest.mark.parametrize("kind", ["command", "url"])
async def test_each_outage_is_announced_once(space, both_stores, receiver, kind):
    server = Switchable(space, kind)
    space.configure({"u": server.entry}, limits={"retries": 0})
    for outages in (1, 2):
        async with Host.open(space.registry) as host:
            assert await say(host) is None
        server.stop()
        for _ in range(2):
            async with Host.open(space.registry) as host:
                assert await say(host) and await say(host)
        assert len(receiver.events("server.down")) == outages
        server.start()
    assert all(data["server"] == "u" and data["reason"] for data in receiver.events())


async def test_a_replica_that_missed_an_outage_still_announces_the_next(space, receiver, advance):
    server = Switchable(space, "url")
    async with space.open({"u": server.entry}, limits={"retries": 0}) as replica:
        assert await say(replica) is None
        server.stop()
        async with Host.open(space.registry) as host:
            assert await say(host)
        server.start()
        advance(10)
        assert await say(replica) is None
        server.stop()
        assert await say(replica)
    assert len(receiver.events("server.down")) == 2


async def test_each_change_of_a_tool_is_announced_once(space, both_stores, receiver):
    file = space.folder / "tools.json"
    space.configure({"u": space.stdio({"tools from": str(file)})})

    async def list_tools(*, accept=False, **descriptions):
        schema = {"type": "object"}
        tools = [
            {"name": name, "description": text, "inputSchema": schema}
            for name, text in descriptions.items()
        ]
        file.write_text(json.dumps(tools))
        async with Host.open(space.registry) as host:
            await host.servers()
            if accept:
                await host.accept_pins("u")

    await list_tools(a="old", b="old")
    await list_tools(a="new", b="old")
    await list_tools(a="new", b="old")
    await list_tools(a="new", b="new", accept=True)
    await list_tools(a="old", b="new", accept=True)
    await list_tools(a="new", b="new")
    assert receiver.events() == [{"server": "u", "tools": [name]} for name in "abaa"]


async def test_patterns_and_secrets_are_masked(space, both_stores, receiver, monkeypatch):
    card, shared, own = "4111111111111111", "made-up-shared-value", "made-up-own-value"
    monkeypatch.setenv("CRM_SECRET", shared)
    server = space.stdio(env={"CRM_SECRET": "${CRM_SECRET}"})
    personal = space.stdio(env={"KEY": "${{ secrets.crm }}"})
    servers = {"u": server, "p": personal}
    async with space.open(servers, principals=ROLES, record={"mask": [r"\d{16}"]}) as host:
        await host.set_secret("crm", own, **STAFF)
        id_ = await ask(host, f"visible {card} {shared} {own}")
        await host.reject(id_, reason=f"visible {card} {shared} {own}", **MANAGER)
    requested, decided = receiver.events()
    for text in (requested["summary"], decided["summary"], decided["reason"]):
        assert "visible" in text
        assert not [value for value in (card, shared, own) if value in text]


async def test_no_part_of_a_masked_value_shows_where_a_summary_is_cut(space, receiver):
    async with space.open(principals=ROLES, record={"mask": [r"\d{16}"]}) as host:
        await ask(host, " ".join(["4111111111111111"] * 300))
    assert "11" not in receiver.events()[0]["summary"]
