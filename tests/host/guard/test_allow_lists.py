"""A principal's `allow`, and `serve --only`: nothing outside the set is listed, found or run."""

import json
import re
from contextlib import AsyncExitStack

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bare_client import bare_client, gateway_of
from conformance.fixture_server import Fixture, text
from ide import ERAS, USES_OLD_FEATURES, connect
from loopback import serving
from trunkline.guard.refused_edits import is_no_wider
from trunkline.registry.globs import Globs
from trunkline.registry.schema import PrincipalSettings
from workspace import Workspace, chat, code_of, eventually, until

pytestmark = USES_OLD_FEATURES


def add_skill(space, name, *steps):
    (folder := space.folder / "skills" / name).mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A job.\n---\nDo it.")
    if steps:
        (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": list(steps)}))


def gateway_with(space, *globs):
    entry = gateway_of(space)
    return entry | {"args": [*entry["args"], *(f"--only={glob}" for glob in globs)]}


def error_of(answer):
    return json.loads(answer)["error"]


@pytest.fixture
def other(space):
    """A second server, with a diary of its own."""
    (space.folder / "other").mkdir()
    return Workspace(space.folder / "other")


async def test_allow_narrows_the_scopes_and_deny_wins(space):
    principals = {
        "some": {"scopes": ["u:read"], "allow": ["u__say", "u__pay*"], "deny": ["*status"]},
        "none": {"scopes": ["*"], "allow": []},
    }
    async with space.open(principals=principals) as host:
        assert [tool["name"] for tool in await host.tools(principal="some")] == ["u__say"]
        assert await host.tools(principal="none", format="openai") == []
        for principal, tool, why in (
            ("some", "u__inspect", "not on their allow list"),
            ("some", "u__pay", "needs u:write"),
            ("some", "u__payment_status", "on their deny list"),
            ("none", "u__say", "not on their allow list"),
        ):
            error = (await host.call(tool, {}, principal=principal)).error
            assert error.code == "PERMISSION_DENIED" and why in error.message
    assert space.noted("call") == []


async def test_built_in_tools_work_and_stay_inside_the_set(space):
    principals = {"ann": {"scopes": ["*"], "allow": ["u__say"]}}
    async with space.open(principals=principals, expose="search", embeddings="off") as host:

        async def call(tool, **arguments):
            return await host.call(tool, arguments, principal="ann")

        assert "u__pay" not in (await call("search_tools", query="pay")).text
        described = (await call("describe_tools", names=["u__say", "u__pay"])).data
        assert [len(described["tools"]), described["unknown"]] == [1, ["u__pay"]]
        assert "u__pay" not in (await call("u__pa")).error.message
        refused = await call("call_tool", name="u__pay", arguments={"amount": 1})
        assert code_of(refused) == "PERMISSION_DENIED"
        long = await call("call_tool", name="u__say", arguments={"text": "ab", "times": 50_000})
        assert (
            "abab" in (await call("read_result", handle=re.search(r"res_\w+", long.text)[0])).text
        )
    assert space.noted("effect") == []


async def test_a_workflow_needs_its_own_name_and_the_tools_of_its_steps(space):
    pay = {"id": "b", "tool": "u__pay", "arguments": {"amount": 1}}
    add_skill(space, "look", {"id": "a", "tool": "u__inspect"}, pay | {"optional": True})
    add_skill(space, "spend", pay)
    add_skill(space, "hidden", {"id": "a", "tool": "u__inspect"})
    add_skill(space, "guide")
    allow = ["u__inspect", "skills__look", "skills__spend", "skills__typo"]
    principals = {"ann": {"scopes": ["*"], "allow": allow}}
    async with space.open(principals=principals, skills=["skills"]) as host:
        names = [tool["name"] for tool in await host.tools(principal="ann")]
        assert names == ["u__inspect", "skills__look"]
        assert code_of(await host.call("skills__look", principal="ann")) is None
        for name in ("skills__spend", "skills__hidden"):
            assert code_of(await host.call(name, principal="ann")) == "PERMISSION_DENIED"
        assert code_of(await host.call("load_skill", {"name": "guide"}, principal="ann"))
        assert any("skills__typo matches no tool" in line for line in await host.warnings())
    assert space.noted("effect") == []


async def test_a_sign_in_tool_is_shown_only_for_a_server_in_the_set(space):
    servers = {name: space.stdio(env={"KEY": "${{ secrets.KEY }}"}) for name in ("a", "b", "c")}
    local = {"scopes": ["*"], "allow": ["a__say", "c__say"], "deny": ["c__trunkline_sign_in"]}
    async with space.open(servers, principals={"local": local}) as host:
        assert [tool["name"] for tool in await host.tools()] == ["a__trunkline_sign_in"]
        assert "allow list" in (await host.call("b__trunkline_sign_in")).error.message


async def test_a_status_tool_outside_the_set_leaves_the_outcome_unknown(space):
    settings = {"idempotency_key": "request_id", "status_tool": "payment_status"}
    servers = {"u": space.stdio(tools={"pay_once": settings})}
    principals = {"local": {"scopes": ["*"], "allow": ["u__pay_once"]}}
    async with space.open(servers, principals=principals, limits={"retries": 0}) as host:
        result = await host.call("u__pay_once", {"amount": 1, "acts": ["die"]})
    assert code_of(result) == "OUTCOME_UNKNOWN"
    assert [call["name"] for call in space.noted("call")] == ["pay_once"]


async def test_resources_prompts_and_completions_go_by_their_names(space):
    async def prompt(_):
        return {"messages": [{"role": "user", "content": text("hello")}]}

    fixture = Fixture("new")
    fixture.resource("doc://open", "open", text="open")
    fixture.prompt(prompt, "opening")
    fixture.prompt(prompt, "secret")
    read_listed = fixture.read
    fixture.read = lambda uri: read_listed(uri) if uri == "doc://open" else {"text": uri}
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(serving(fixture.server.streamable_http_app()))
        space.configure({name: {"url": f"{url}/mcp"} for name in ("a", "b")})
        client = await stack.enter_async_context(bare_client(gateway_with(space, "a__*open*"), {}))
        for kind, names in (("resources", ["a__open"]), ("prompts", ["a__opening"])):
            assert [one["name"] for one in (await client.request(f"{kind}/list"))[kind]] == names
        assert await client.read("doc://open") == "open"
        assert error_of(await client.read("doc://open/../secret"))["code"] == "NO_DATA"
        for name in ("a__secret", "b__opening"):
            ref, argument = {"type": "ref/prompt", "name": name}, {"name": "x", "value": ""}
            for answer in (
                await client.request("prompts/get", name=name),
                await client.request("completion/complete", ref=ref, argument=argument),
            ):
                assert error_of(answer["error"]["message"])["code"] == "PERMISSION_DENIED"


async def test_only_outlasts_edits_and_starts_no_other_server(space, other):
    add_skill(space, "elsewhere", {"id": "a", "tool": "other__inspect"})
    servers, keys = {"u": space.stdio(), "other": other.stdio()}, {"skills": ["skills"]}
    async with space.open(servers, **keys) as host:
        [long] = await host.route(chat(("other__say", {"text": "ab", "times": 50_000})))
    handle = re.search(r"res_\w+", long["content"])[0]
    other.diary.unlink()

    async def lists(*names):
        return set(await client.tools()) == set(names)

    async with bare_client(gateway_with(space, "u__say", "u__count", "skills__*"), {}) as client:
        assert await lists("u__say", "u__count")
        for answer in (
            await client.call("u__pay", amount=1),
            await client.call("other__pay", amount=1),
            await client.call("call_tool", name="other__pay", arguments={"amount": 1}),
            await client.call("read_result", handle=handle),
        ):
            assert "--only" in error_of(answer)["message"]
        assert "other" not in await client.call("search_tools", query="other say")
        assert (await client.request("resources/list"))["resources"]
        local = {"scopes": ["*"], "allow": ["u__say", "u__pay"]}
        space.configure(servers, principals={"local": local}, **keys)
        await until(lambda: lists("u__say"))
        space.configure(servers, principals={"local": local | {"allow": ["u__pay"]}}, typo=1)
        await until(lists)
    assert not other.diary.exists() and space.noted("effect") == []
    space.configure(servers)
    refused = space.json("calls", "list", "--json", "--client", "bare", "--tool", "*__pay")
    assert [row["status"] for row in refused] == ["PERMISSION_DENIED"] * 3


async def test_only_limits_http_callers_and_reports_a_glob_that_matches_nothing(space):
    space.configure()
    log, globs = space.folder / "log", ("u__say", "u__sya", "v__*")
    with log.open("w") as stderr:
        space.start("serve", "--http", 0, *(f"--only={glob}" for glob in globs), stderr=stderr)
    url = eventually(lambda: re.search(r"(http://\S+)\n", log.read_text()), 60)[1]
    assert "--only v__* matches no tool" in log.read_text()
    for era in ERAS:
        async with connect(url, era, headers={"Authorization": ""}) as ide:
            assert await ide.names("tools") == ["u__say"]
            assert await ide.code("u__pay", amount=1) == "PERMISSION_DENIED"
    assert re.findall(r"--only (\S+) matches no tool", log.read_text()) == ["v__*", "u__sya"]
    for words in (["--only", ""], ["--only", "u__*", "--http", "0", "--console"]):
        assert "--only" in space.run("serve", *words, status=2).stderr


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (["u__say"], ["u__*"], True),
        ([], ["u__say"], True),
        (["u__*"], None, True),
        (None, ["u__*"], False),
        (["u__sa*"], ["u__sa?"], False),
    ],
)
def test_an_ambiguous_jwt_gets_no_wider_allow_list(one, other, expected):
    assert is_no_wider(PrincipalSettings(allow=one), PrincipalSettings(allow=other)) is expected


@given(st.lists(st.sampled_from([*"ab_*?[]!", "__", "[ab]", "[!a]"]), max_size=6), st.data())
def test_what_a_glob_says_of_a_server_holds_for_each_tool(parts, data):
    globs, prefix = Globs(["".join(parts)]), data.draw(st.sampled_from(["", "a", "ab", "[a"]))
    name = (f"{prefix}__" if prefix else "") + data.draw(st.text("ab_", min_size=1, max_size=3))
    if globs.match(name):
        assert globs.could_match_under([prefix])
    elif prefix.isalpha():
        assert not globs.match_all_under([prefix])
