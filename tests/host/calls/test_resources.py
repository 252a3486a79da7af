"""A program lists and reads resources and prompts, under the gateway's guards."""

import json
import re
import shutil

import pytest

from library_server import LONG, MEMO, library_servers, write_skill
from trunkline import Host, Result, UsageError
from workspace import chat, code_of


@pytest.fixture
async def servers():
    async with library_servers() as entries:
        yield entries


async def test_lists_show_what_the_principal_may_read(space, servers):
    write_skill(space, "guide")
    principals = {"ann": {"scopes": ["a:read"], "deny": ["a__secret", "a__dialogue"]}}
    rules = [{"tools": "a__log", "require": "false"}]
    async with space.open(servers, principals=principals, rules=rules) as host:
        assert "skill://guide/SKILL.md" in [row["uri"] for row in await host.resources()]
        assert "skills__guide" in [row["name"] for row in await host.prompts()]
        uris = [row["uri"] for row in await host.resources(principal="ann")]
        assert uris == ["a://memo", "a://trap", "a://picture"]
        [template] = await host.resource_templates(principal="ann")
        assert template["uriTemplate"] == "a://pages/{id}"
        [prompt] = await host.prompts(principal="ann")
        assert prompt["name"] == "a__greet" and prompt["arguments"][0]["name"] == "who"
        for uri in ("a://secret", "a://log", "b://memo", "skill://guide/SKILL.md"):
            assert code_of(await host.read_resource(uri, principal="ann")), uri
        assert code_of(await host.get_prompt("a__dialogue", principal="ann")) == "PERMISSION_DENIED"


async def test_a_read_is_approved_hooked_masked_limited_and_recorded(space, servers):
    def after_call(call, result):
        return result.map_text(lambda text: text.replace("March", "April"))

    space.configure(
        servers,
        approve=["a__memo"],
        record={"mask": ["Leipzig"], "mask_results": True},
        principals={"ann": {"scopes": ["*"], "calls_per_minute": 1}},
    )
    async with Host.open(space.registry, hooks=[after_call]) as host:
        assert code_of(await host.read_resource("a://memo")) == "APPROVAL_REQUIRED"
        memo = await host.read_resource("a://memo", person="bo", approve=lambda _: True)
        assert memo.text == MEMO.replace("Leipzig", "***").replace("March", "April")
        [row] = await host.calls(by="bo")
        assert (row["tool"], row["client"], row["status"]) == ("a__memo", "python", "ok")
        assert (await host.read_resource("a://pages/1", principal="ann")).text == "page 1"
        assert code_of(await host.read_resource("a://pages/2", principal="ann")) == "UNAVAILABLE"


async def test_a_prompt_has_messages_with_roles(space, servers):
    write_skill(space, "guide")
    async with space.open(servers) as host:
        dialogue = await host.get_prompt("a__dialogue")
        assert isinstance(dialogue, Result)
        said = [(one["role"], one["text"]) for one in dialogue.messages]
        assert said == [("user", "Hello?"), ("assistant", "Hello.")]
        assert (await host.get_prompt("a__greet", {"who": 7})).text == "Greet 7."
        guide = await host.get_prompt("skills__guide", '{"arguments": "care"}')
        assert guide.text == "Do guide with care."
        missing = await host.get_prompt("a__nothing")
        assert code_of(missing) == "NO_DATA" and missing.messages == []
        assert code_of(await host.get_prompt("a__greet", "{")) == "INVALID_ARGUMENT"


async def test_what_cannot_be_an_address_is_refused(space):
    async with space.open({}) as host:
        for address in (None, 7, b"a://memo", "", " ", "a://" + "x" * 8000, "a://\ud800"):
            for read in (host.read_resource, host.get_prompt):
                with pytest.raises(UsageError, match="must"):
                    await read(address)
        assert code_of(await host.read_resource("no\0uri")) == "NO_DATA"
        assert code_of(await host.call("read_resource", {"uri": "x" * 8001})) == "INVALID_ARGUMENT"


async def test_a_link_leads_to_its_server_for_its_person_also_in_the_next_process(space, servers):
    async with space.open(servers) as host:
        assert code_of(await host.read_resource("gift:1")) == "NO_DATA"
        await host.call("b__link", {"uri": "gift:1"})
        await host.route(chat(("a__link", {"uri": "gift:2"})))
        assert (await host.read_resource("gift:1")).text == "gift:1 from b"
        assert code_of(await host.read_resource("gift:1", person="bo")) == "NO_DATA"
    cache = space.folder / ".trunkline" / "cache"
    assert not any("gift:" in path.read_text() for path in cache.iterdir())
    async with space.open(servers) as host:
        assert (await host.read_resource("gift:2")).text == "gift:2 from a"
    shutil.rmtree(cache)
    async with space.open(servers) as host:
        assert code_of(await host.read_resource("gift:2")) == "NO_DATA"


async def test_a_workflow_follows_the_link_of_its_earlier_step(space, servers):
    steps = [
        {"id": "find", "tool": "b__link", "arguments": {"uri": "gift:3"}},
        {"id": "open", "needs": ["find"], "tool": "read_resource", "arguments": {"uri": "gift:3"}},
    ]
    write_skill(space, "fetch", workflow=json.dumps({"steps": steps}))
    async with space.open(servers) as host:
        assert "gift:3 from b" in (await host.call("skills__fetch")).text
        assert (await host.read_resource("gift:3")).text == "gift:3 from b"


async def test_the_tool_cuts_long_text_and_keeps_a_manual_skill_from_a_model(space, servers):
    write_skill(space, "guide")
    write_skill(space, "manual", "disable-model-invocation: true\n")
    async with space.open(servers) as host:
        for uri in ("a://log", "skill://guide/long.txt"):
            assert (await host.call("read_resource", {"uri": uri})).text == LONG
            [cut] = await host.route(chat(("read_resource", {"uri": uri})))
            assert "the very end" not in cut["content"]
            handle = re.search(r"res_\w+", cut["content"])[0]
            rest = await host.call("read_result", {"handle": handle, "grep": "very"})
            assert "the very end" in rest.text
        picture = await host.call("read_resource", {"uri": "a://picture"})
        assert [block["type"] for block in picture.content] == ["image"]
        manual = "skill://manual/SKILL.md"
        assert code_of(await host.call("read_resource", {"uri": manual})) == "NO_DATA"
        assert "Do manual" in (await host.read_resource(manual)).text


async def test_code_follows_a_link_and_gets_the_text_alone(space, servers):
    code = (
        'await call("b__link", {"uri": "gift:4"})\n'
        'text = await call("read_resource", {"uri": "gift:4"})\n'
        "text.upper()"
    )
    async with space.open(servers, expose="code", embeddings="off") as host:
        assert "GIFT:4 FROM B" in (await host.call("run_code", {"code": code})).text
