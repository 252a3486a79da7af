import json
import subprocess

import pytest

import trunkline
from trunkline import UsageError
from workspace import chat, code_of

PICTURE = {"text": "", "acts": ["picture"] * 9}
INTERN = {"intern": {"scopes": ["*:read"], "deny": "u__insp*", "attributes": {"floor": 2}}}


def test_the_public_names_are_these():
    names = ["Code", "Failure", "HookCall", "Host", "Question", "Result", "Run"]
    names += ["TrunklineError", "UsageError", "tool"]
    assert trunkline.__all__ == names and all(getattr(trunkline, name) for name in names)


async def test_reads_run_side_by_side_and_come_back_in_order(space):
    meeting = [("u__say", {"text": word, "acts": ["meet"]}) for word in "abc"]
    async with space.open() as host:
        replies = await host.route(chat(*meeting))
    assert replies == [
        {"role": "tool", "tool_call_id": f"id{n}", "content": word} for n, word in enumerate("abc")
    ]


async def test_a_write_keeps_its_place(space):
    slow = ("u__say", {"text": "before", "acts": ["report"]})
    async with space.open() as host:
        await host.route(chat(slow, ("u__pay", {"amount": 1}), ("u__say", {"text": "after"})))
    assert [call["name"] for call in space.noted("call")] == ["say", "pay", "say"]


async def test_calls_that_share_an_id_or_lack_one_all_run(space):
    message = chat(*[("u__say", {"text": word}) for word in "abc"])
    message["tool_calls"][1]["id"] = "id0"
    del message["tool_calls"][2]["id"]
    async with space.open() as host:
        replies = [(r["tool_call_id"], r["content"]) for r in await host.route(message)]
    assert replies == [("id0", "a"), ("id0", "b"), ("call_2", "c")]


async def test_the_openai_sdks_own_objects_are_read(space):
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    choice = {"index": 0, "finish_reason": "tool_calls", "message": chat(("u__say", PICTURE))}
    item = {"type": "function_call", "call_id": "c", "name": "u__say"}
    response = Response.construct(output=[item | {"arguments": json.dumps(PICTURE)}])
    async with space.open() as host:
        completion = ChatCompletion.construct(choices=[choice])
        for reply in (completion, completion.choices[0].message):
            assert (await host.route(reply))[0]["content"].startswith("[image: image/png")
        for reply in (response, response.output):
            [output] = await host.route(reply)
            assert (output["call_id"], output["output"][0]["type"]) == ("c", "input_image")


async def test_the_anthropic_sdks_own_objects_are_read(space):
    from anthropic.types import Message

    inputs = [PICTURE, {"text": "", "acts": ["fail"]}, {"text": ""}]
    uses = [{"type": "tool_use", "id": "t", "name": "u__say", "input": i} for i in inputs]
    async with space.open() as host:
        [reply] = await host.route(Message.construct(role="assistant", content=uses))
    picture, failure, empty = reply["content"]
    assert picture["content"][0]["source"]["media_type"] == "image/png"
    assert failure["is_error"] and "the tape is jammed" in failure["content"][0]["text"]
    assert empty["content"] == [{"type": "text", "text": "(no output)"}]


BARE = {"id": "c", "call_id": "c", "name": "u__inspect", "arguments": "", "input": {}}


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"finish_reason": "length", "message": {"tool_calls": [{"function": BARE}]}}]},
        {"status": "incomplete", "output": [BARE | {"type": "function_call"}]},
        {
            "role": "assistant",
            "stop_reason": "max_tokens",
            "content": [BARE | {"type": "tool_use"}],
        },
    ],
)
async def test_a_call_that_the_token_limit_cut_short_is_not_run(space, reply):
    async with space.open() as host:
        assert "INVALID_ARGUMENT" in json.dumps(await host.route(reply))
    assert not space.noted("call")


async def test_a_reply_without_calls_adds_nothing_and_other_json_is_refused(space):
    async with space.open() as host:
        assert await host.route({"role": "assistant", "content": "Hello."}) == []
        for other in ({"role": "user"}, {"error": {"message": "overloaded"}}, 7, [1]):
            with pytest.raises(UsageError):
                await host.route(other)


async def test_permissions_apply_when_listing_suggesting_and_calling(space):
    async with space.open(principals=INTERN) as host:
        names = {tool["name"] for tool in await host.tools(principal="intern")}
        assert "u__say" in names and not names & {"u__pay", "u__inspect"}
        for name in ("u__pay", "u__inspect"):
            assert code_of(await host.call(name, principal="intern")) == "PERMISSION_DENIED"
        typo = await host.call("u__pai", principal="intern")
        assert code_of(typo) == "UNKNOWN_TOOL" and "u__pay," not in typo.text
        assert "u__say" in (await host.call("say", principal="intern")).text
    assert not space.noted("call")


async def test_only_a_server_with_forward_principal_learns_the_caller(space):
    servers = {"u": space.stdio(), "v": space.stdio(forward_principal=True)}
    people = {"ops": {"scopes": ["*:read", "v:refund", "w:write"], "attributes": {"floor": 2}}}
    async with space.open(servers, principals=people) as host:
        u, v = [json.loads((await host.call(f"{s}__inspect", principal="ops")).text) for s in "uv"]
    assert "trunkline/principal" not in u["meta"]
    told = {"name": "ops", "attributes": {"floor": 2}, "scopes": ["read", "refund"]}
    assert v["meta"]["trunkline/principal"] == told


async def test_settings_that_match_no_tool_are_reported(space):
    server = space.stdio(tools={"pai": {"timeout": 1}})
    async with space.open({"u": server}, principals={"p": {"deny": ["u_pay"]}}) as host:
        glob, name = await host.warnings()
    assert "u_pay matches no tool" in glob and "Did you mean `pay`" in name


async def test_servers_that_others_wrote(space):
    subprocess.run(["git", "init", "-q", space.folder], check=True)
    servers = {"time": {"command": "mcp-server-time"}, "git": {"command": "mcp-server-git"}}
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"}
    calls = ("time__convert_time", noon), ("git__git_status", {"repo_path": str(space.folder)})
    async with space.open(servers) as host:
        time, git = await host.route(chat(*calls))
    assert "T20:00:00+08:00" in time["content"] and "registry.yaml" in git["content"]
