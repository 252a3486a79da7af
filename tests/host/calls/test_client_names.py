"""The record names the client of each call."""

import json
import re

import httpx2
import yaml
from mcp import types

from bare_client import bare_client
from console_client import open_console
from ide import running_gateway
from trunkline import Host
from trunkline.store.rows import now

SECRET = "sk-0123456789abcdefghij"


def call_statelessly(url, client, tool, key=None, **arguments):
    """As the simplest request of revision 2026-07-28, which takes the fast path."""
    meta = {
        types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
        types.CLIENT_CAPABILITIES_META_KEY: {},
        types.CLIENT_INFO_META_KEY: {"name": client, "version": "1"},
        "trunkline/key": key,
    }
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    headers = {
        "accept": "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": tool,
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    answer = httpx2.post(url, content=body, headers=headers, timeout=60, trust_env=False)
    assert not answer.json()["result"].get("isError")


async def test_each_front_end_is_named_and_the_name_is_no_part_of_a_write(space, both_stores):
    (folder := space.folder / "skills" / "job").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\n")
    steps = [{"id": "a", "tool": "u__count"}]
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps}))
    space.configure({"u": space.stdio(env={"API_KEY": SECRET})}, skills=["skills"])
    with running_gateway(space):
        call_statelessly(space.url, "Cursor", "u__pay", "k", amount=1)
        call_statelessly(space.url, "Zed", "u__pay", "k", amount=1)
        call_statelessly(space.url, "编辑器", "skills__job")
        call_statelessly(
            space.url, f"a\0\n\x1b\u202e {SECRET} " + "x" * 100_000, "u__say", text="a"
        )
        async with bare_client({"url": space.url}, {}) as client:
            await client.call("u__inspect")
    space.run("call", "u__payment_status", "request_id=r")
    async with Host.open(space.registry) as host:
        await host.call("u__tally")
        rows = await host.calls()
        assert [row["relation"] for row in await host.calls(client="z?d")] == ["replayed"]
    clients = {row["tool"]: row["client"] for row in rows}
    odd, in_session = clients.pop("u__say"), clients.pop("u__inspect")
    assert odd.isprintable() and len(odd) < 150 and SECRET not in odd and "***" in odd
    # With a shared store, any replica may get the call of a client that it has not met.
    assert re.fullmatch("python-httpx.*" if space.defaults else "bare", in_session)
    assert clients == {
        "u__pay": "Cursor",
        "skills__job": "编辑器",
        "u__count": "编辑器",
        "u__payment_status": "cli",
        "u__tally": "python",
    }
    assert [effect["name"] for effect in space.noted("effect")] == ["pay", "tally"]
    exported = map(json.loads, space.run("calls", "export").stdout.splitlines())
    assert {row["id"]: row["client"] for row in exported} == {r["id"]: r["client"] for r in rows}


async def test_the_console_shows_the_client_and_a_row_from_an_older_spool_has_none(space):
    space.configure(principals={"ada": {"token": "ada", "scopes": ["*"]}})
    row = {"principal": "ada", "person": "ada", "tool": "t", "status": "ok", "attempts": 1}
    rows = [row | {"id": "old"}, row | {"id": "new", "client": "<b>Zed"}]
    async with open_console(space) as web:
        await web.sign_in("ada")
        await web.runtime.store.write(lambda t: t.calls.add([r | {"started": now()} for r in rows]))
        assert "<bdi>&lt;b&gt;Zed</bdi>" in (await web.get("/calls/new")).text
        assert "<dt>Client</dt>" not in (await web.get("/calls/old")).text
