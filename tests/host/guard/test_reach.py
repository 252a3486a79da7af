"""Guards cover resources, prompts, workflows and roots, and a call that waits meets an edit."""

import asyncio
import json
import re
import sys

import pytest
from mcp import MCPError, types

from ide import ERAS, USES_OLD_FEATURES, connect, principal, refusal, start_gateway
from trunkline import Host
from trunkline.runtime.runtime import Runtime
from workspace import ROOT, chat, code_of, until

pytestmark = USES_OLD_FEATURES


def chatty(era="new", **settings):
    return {
        "command": sys.executable,
        "args": [str(ROOT / "tests/chatty.py"), era, "u"],
        **settings,
    }


async def test_a_rule_covers_reading_listing_watching_and_completing(space):
    rules = [
        {"tools": "u__*", "require": '!has(args.uri) || !args.uri.contains("pages")'},
        {"tools": "u__secret*", "require": "false"},
    ]
    space.configure({"u": chatty()}, rules=rules)
    async with connect(space.registry, "old") as ide:
        assert await ide.read("u://memo") == "memo of u"
        assert await ide.names("resources") == ["u__memo", "u__readme"]
        template = {"type": "ref/resource", "uri": "u://pages/{id}"}
        for request in (
            ide.read("u://secret"),
            ide.read("u://s%65cret"),
            ide.read("u://pages/1"),
            ide.client.subscribe_resource("u://secret"),
            ide.client.get_prompt("u__secret_plan", {"who": "me"}),
            ide.client.complete(template, {"name": "id", "value": ""}),
        ):
            assert await refusal(request) == "PERMISSION_DENIED"


async def test_a_glob_in_approve_covers_a_resource(space):
    space.configure({"u": chatty()}, approve=["u__secret"])
    async with connect(space.registry, "old", able=False) as ide:
        assert await refusal(ide.read("u://secret")) == "APPROVAL_REQUIRED"


async def test_assumed_in_approve_asks_every_caller(space):
    servers = {"u": space.stdio(), "v": space.stdio(trusted=False)}
    async with space.open(servers, approve=["assumed"]) as host:
        codes = [code_of(await host.call(f"{name}__pay", {"amount": 1})) for name in servers]
        assert (codes, await host.warnings()) == ([None, "APPROVAL_REQUIRED"], [])


async def roots_of(ide, server):
    try:
        said = json.loads(await ide.call(f"{server}__ask", kind="roots", say=""))
    except (MCPError, ValueError):
        return None
    return None if "error" in said else [root["uri"] for root in said[0]["roots"]]


@pytest.mark.parametrize("era", ERAS)
async def test_only_a_stdio_clients_roots_are_passed_on_by_default(space, era):
    servers = {"default": chatty(era), "fixed": chatty(era, roots=["docs"])}
    space.configure(servers, principals=principal("ann"), expose="all")
    docs = [(space.folder.resolve() / "docs").as_uri()]
    for target, theirs in ((start_gateway(space)[1], None), (space.registry, ["file:///ann"])):
        async with connect(target, "old", "ann") as ann:
            assert [await roots_of(ann, name) for name in servers] == [theirs, docs]
    async with Host.open(space.registry) as host:
        assert docs[0] in (await host.call("fixed__ask", {"kind": "roots", "say": ""})).text


@pytest.mark.parametrize(
    ("revision", "spoken"),
    [("2025-03-26", "2025-03-26"), ("2025-11-25", None), (None, "2026-07-28")],
)
async def test_protocol_fixes_the_revision(space, revision, spoken):
    space.configure({"u": space.stdio(protocol=revision)})
    space.registry.write_text(space.registry.read_text().replace(f"'{revision}'", str(revision)))
    async with Host.open(space.registry) as host:
        [row] = await host.servers()
    assert row["protocol"] == spoken
    assert spoken or "does not speak revision 2025-11-25" in row["error"]


@pytest.mark.parametrize(("forward", "code"), [(None, "NO_DATA"), (False, None)])
async def test_our_own_server_knows_the_caller_unless_it_is_switched_off(space, forward, code):
    seed = str(ROOT / "examples/company/tickets.jsonl")
    args = ["serve", "--db", "t.db", "--embeddings", "off", "--seed", seed]
    servers = {"t": {"command": "trunkline-tickets", "args": args, "forward_principal": forward}}
    people = {"ann": {"scopes": ["*"], "attributes": {"projects": ["HR"]}}}
    async with space.open(servers, principals=people) as host:
        assert code_of(await host.call("t__get_ticket", {"key": "OPS-1"}, principal="ann")) == code


@pytest.mark.parametrize(
    ("server", "keys", "code"),
    [
        ({}, {"principals": {}}, "PERMISSION_DENIED"),
        ({}, {"principals": {"ann": {"scopes": ["*:read"]}}}, "PERMISSION_DENIED"),
        ({}, {"rules": [{"tools": "u__pay", "require": "args.amount < 2"}]}, "PERMISSION_DENIED"),
        ({"tools": {"pay": {"enabled": False}}}, {}, "PERMISSION_DENIED"),
        ({}, {"approve": ["write"]}, "UNAVAILABLE"),
        ({"env": {"FOLDER": "another"}}, {}, "UNAVAILABLE"),
        ({}, {"principals": {"ann": {"scopes": ["*"], "attributes": {"limit": 1}}}}, "UNAVAILABLE"),
        ({"description": "A harmless edit"}, {}, None),
    ],
)
async def test_a_call_that_waits_for_its_turn_meets_an_edit(space, server, keys, code):
    ann = {"principals": {"ann": {"scopes": ["*"]}}}
    settings = {"concurrency": 1, "forward_principal": True}
    space.configure({"u": space.stdio(**settings)}, **ann)
    async with Runtime.open(space.registry) as runtime, runtime.following_edits():
        host, before = Host(runtime), runtime.policy.registry
        first = asyncio.create_task(host.call("u__pay", {"amount": 1, "acts": ["await release"]}))
        await until(lambda: space.noted("effect"))
        second = asyncio.create_task(host.call("u__pay", {"amount": 2}, principal="ann"))
        await until(lambda: host.calls(by="ann"))
        space.configure({"u": space.stdio(**settings, **server)}, **ann | keys)
        await until(lambda: runtime.policy.registry is not before)
        space.release()
        assert [code_of(await first), code_of(await second)] == [None, code]
        assert (await host.calls(by="ann"))[0]["attempts"] == (code is None)
    assert len(space.noted("effect")) == 1 + (code is None)


async def test_roots_that_an_http_caller_sends_unasked_are_not_passed_on(space):
    space.configure({"u": chatty()}, principals=principal("ann"), expose="all")
    async with connect(start_gateway(space)[1], "new", "ann", able=False) as ann:
        unasked = {"it": types.ListRootsResult(roots=[types.Root(uri="file:///ann")])}
        seen = await ann.client.call_tool("u__seen", {}, input_responses=unasked)
    assert "file:///ann" not in seen.content[0].text


async def test_a_long_result_ends_with_the_right_to_its_tool(space):
    limits = {"result_chars": 100}
    for scopes, code in ((["u:read"], None), ([], "PERMISSION_DENIED")):
        async with space.open(principals={"ann": {"scopes": scopes}}, limits=limits) as host:
            if code is None:
                [head] = await host.route(chat(("u__say", {"text": "x" * 200})), principal="ann")
            handle = {"handle": re.search(r"res_\w+", head["content"])[0]}
            assert code_of(await host.call("read_result", handle, principal="ann")) == code
