"""Switching off, renaming and describing tools, and fixing their arguments."""

import json

import pytest
import yaml

from bare_client import bare_client, gateway_of
from company import configure_company
from trunkline import Host, UsageError
from trunkline.runtime.runtime import Runtime
from workspace import code_of

TOKEN = "Zq8x7Kp2Lm9Hh41Ww0Tt5Yy6"


def curated(space, script=None, keys=None, **tools):
    return space.open({"u": space.stdio(script, tools=tools)}, embeddings="off", **keys or {})


def sent(space):
    return [one["arguments"] for one in space.noted("call")]


def one_tool(schema):
    return {"tools": [{"name": "t", "inputSchema": schema}]}


async def test_a_server_that_is_switched_off_is_not_started_and_causes_no_warning(space):
    servers = {"u": space.stdio(enabled=False), "v": {"command": "${UNSET}", "enabled": False}}
    async with space.open(servers, rules=[{"tools": "u__pay", "require": "true"}]) as host:
        assert (await host.tools(), await host.warnings()) == ([], [])
        assert code_of(await host.call("u__say", {"text": "a"})) == "UNKNOWN_TOOL"
    assert space.noted("start") == []


async def test_a_list_of_what_is_allowed_with_no_item_left_allows_nothing(space):
    servers = {"u": space.stdio(only=None), "v": space.stdio(only=["say"])}
    async with space.open(servers, principals={"ann": {"scopes": "*", "allow": None}}) as host:
        assert [row["name"] for row in await host.tools()] == ["v__say"]
        assert await host.tools(principal="ann") == []


async def test_doctor_warns_only_of_names_that_match_no_operation(space):
    document = {"openapi": "3.1.0", "paths": {"/a": {"get": {"operationId": "issues/list"}}}}
    (space.folder / "api.json").write_text(json.dumps(document))
    entry = {"openapi": "api.json", "url": "http://127.0.0.1:1", "tools": {"issues/list": {}}}
    async with space.open({"b": entry | {"only": ["issues/*", "pulls*"]}}) as host:
        [warning] = await host.warnings()
    assert warning.endswith("servers.b.only: pulls* matches none of the server's own names.")


async def test_a_tool_is_listed_found_and_called_by_its_new_name_and_description(space):
    async with curated(space, pay={"name": "remit", "description": "Settle a bill."}) as host:
        [row] = [row for row in await host.tools() if row["tool"] == "pay"]
        assert (row["name"], row["description"]) == ("u__remit", "Settle a bill.")
        for query in ("remit", "settle the bills"):
            assert (await host.search(query))["tools"][0]["name"] == "u__remit"
        assert (await host.call("u__remit", {"amount": 1})).text == "done"
        old = await host.call("u__pay", {"amount": 2})
        assert code_of(old) == "UNKNOWN_TOOL" and "nearest are: u__remit." in old.text
    assert [one["name"] for one in space.noted("call")] == ["pay"]


@pytest.mark.parametrize("name", ["u__pay", "u__remit"])
async def test_rules_deny_and_approve_match_both_names(space, name):
    keys = {
        "rules": [{"tools": name, "require": "args.amount < 5"}],
        "approve": [name],
        "principals": {"barred": {"scopes": "*", "deny": name}},
    }
    async with curated(space, keys=keys, pay={"name": "remit"}) as host:
        assert code_of(await host.call("u__remit", {"amount": 9})) == "PERMISSION_DENIED"
        assert code_of(await host.call("u__remit", {"amount": 1})) == "APPROVAL_REQUIRED"
        barred = await host.call("u__remit", {"amount": 1}, principal="barred")
        assert (code_of(barred), await host.warnings()) == ("PERMISSION_DENIED", [])


@pytest.mark.parametrize("name", ["u__pay", "u__pay_now"])
async def test_a_rule_that_tests_either_name_applies(space, name):
    keys = {"rules": [{"tools": "u__*", "require": f"tool.name != '{name}'"}]}
    async with curated(space, keys=keys, pay={"name": "pay_now"}) as host:
        assert code_of(await host.call("u__pay_now", {"amount": 1})) == "PERMISSION_DENIED"


async def test_curation_frees_no_hold_and_changes_no_pin(space):
    lost, keys = {"amount": 1, "acts": ["die"]}, {"pins": "enforce"}
    async with curated(space, keys=keys) as host:
        assert code_of(await host.call("u__pay", lost | {"to": "house"})) == "OUTCOME_UNKNOWN"
    pay = {"name": "remit", "description": "New.", "fixed": {"to": "house"}}
    async with curated(space, keys=keys, pay=pay) as host:
        assert code_of(await host.call("u__remit", lost)) == "OUTCOME_UNKNOWN"
        assert await host.pins() == []
    assert len(sent(space)) == 1


async def test_a_name_that_is_taken_reaches_neither_tool_and_is_reported(space):
    async with curated(space, pay={"name": "say"}) as host:
        assert code_of(await host.call("u__say", {"text": "a", "amount": 1})) == "UNKNOWN_TOOL"
        assert "tools.pay.name: with the prefix it is too long or is" in (await host.warnings())[0]
    async with curated(space, pay={"name": "say"}, say={"name": "pay"}) as host:
        assert (await host.call("u__pay", {"text": "a"})).text == "a"


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ({"pay": {"name": "付款"}}, "tools.pay.name: must be 1 to 64 letters"),
        ({"pay": {"name": "x"}, "say": {"name": "x"}}, "pay and say are both named x"),
        ({"pay": {"idempotency_key": "id", "fixed": {"id": "1"}}}, "would count as one"),
        ({"pay": {"fixed": {"to": "${{ secrets.me }}"}}}, "only in `env` and `headers`"),
    ],
)
async def test_a_mistake_names_its_line(space, tools, cause):
    with pytest.raises(UsageError, match=rf"registry.yaml:\d+: servers.u.*{cause}"):
        async with curated(space, **tools):
            pass


async def test_a_fixed_argument_is_always_sent_and_rules_see_it(space):
    keys = {"rules": [{"tools": "u__pay", "require": "args.to == 'house' && args.amount == 3"}]}
    async with curated(space, keys=keys, pay={"fixed": {"to": "house", "amount": "3"}}) as host:
        for same in ({}, {"to": "house", "amount": 3}, {"to": None}):
            assert (await host.call("u__pay", same)).text == "done"
        for other in ({"to": "mine"}, {"TO": "mine"}, {"amount": 4}):
            wrapped = {"name": "u__pay", "arguments": other}
            for result in (await host.call("u__pay", other), await host.call("call_tool", wrapped)):
                assert code_of(result) == "INVALID_ARGUMENT" and "house" not in result.text
    assert sent(space) == [{"to": "house", "amount": 3}] * 3


async def test_a_hook_cannot_change_a_fixed_argument(space):
    def before_call(call):
        return {"amount": 2} if call.arguments["amount"] == 1 else call.arguments | {"to": "mine"}

    space.configure({"u": space.stdio(tools={"pay": {"fixed": {"to": "house"}}})})
    async with Host.open(space.registry, hooks=[before_call]) as host:
        codes = [code_of(await host.call("u__pay", {"amount": n})) for n in (1, 5)]
    assert (codes, sent(space)) == ([None, "INVALID_ARGUMENT"], [{"amount": 2, "to": "house"}])


FIELDS = {"properties": {"账户": {"type": "string"}, "n": {}}, "required": ["账户", "n"]}


@pytest.mark.parametrize(
    "schema",
    [
        FIELDS,
        {"$ref": "#/$defs/a", "$defs": {"a": FIELDS}},
        {"allOf": [FIELDS]},
        {"oneOf": [FIELDS]},
    ],
)
async def test_no_form_of_the_schema_shows_a_fixed_argument(space, schema):
    tool = {"fixed": {"账户": "house"}, "description": "Ours."}
    async with curated(space, one_tool(schema), t=tool) as host:
        shown = [(await host.tools(format="mcp"))[0]]
        shown += (await host.call("describe_tools", {"names": ["u__t"]})).data["tools"]
        assert (await host.call("u__t", {"n": 1})).error is None
    async with bare_client(gateway_of(space)) as ide:
        shown.append((await ide.tools())["u__t"])
    for one in shown:
        assert list(one["inputSchema"]["properties"]) == one["inputSchema"]["required"] == ["n"]
        assert one["description"] == "Ours." and "账户" not in json.dumps(one, ensure_ascii=False)
    assert sent(space) == [{"n": 1, "账户": "house"}]


async def test_a_fixed_argument_that_the_tool_cannot_take_stops_the_tool(space):
    tools = {"pay": {"fixed": {"amuont": 1}}, "say": {"fixed": {"times": "often"}}}
    async with curated(space, **tools) as host:
        assert code_of(await host.call("u__pay", {"amount": 9})) == "UNKNOWN_TOOL"
        assert "Did you mean `amount`?" in (await host.servers())[0]["set_aside"]["pay"]
        wrong = await host.call("u__say", {"text": "a"})
        assert code_of(wrong) == "UNAVAILABLE" and "often" not in wrong.text
        assert "tools.say.fixed: times: 'often' is not of type" in (await host.warnings())[0]
    assert sent(space) == []


async def test_a_fixed_credential_is_masked_and_rotating_it_frees_no_hold(space):
    script = one_tool({"properties": {"api_key": {}, "key": {}, "acts": {}}})
    for token in (TOKEN, TOKEN[::-1]):
        fixed = {"api_key": token, "key": "OPS-1234"}
        async with curated(space, script, t={"fixed": fixed}) as host:
            assert code_of(await host.call("u__t", {"acts": ["die"]})) == "OUTCOME_UNKNOWN"
            echoed, record = (await host.call("u__t")).text, str(await host.calls())
        assert token not in echoed + record and "OPS-1234" in echoed and "OPS-1234" in record
    assert sum("acts" in one for one in sent(space)) == 1


async def test_a_call_that_waited_is_not_sent_with_an_old_fixed_value(space):
    def configure(table):
        space.configure({"u": space.stdio(tools={"wipe": {"fixed": {"table": table}}})})

    configure("old")
    async with Runtime.open(space.registry) as runtime:

        async def edit_and_approve(_):
            configure("new")
            await runtime.reload()
            return True

        assert (
            code_of(await Host(runtime).call("u__wipe", approve=edit_and_approve)) == "UNAVAILABLE"
        )
    assert sent(space) == []


async def test_the_shipped_skills_follow_renamed_tools(space):
    configure_company(space, "suppliers", "files", "knowledge")
    async with Host.open(space.registry) as host:
        before = (await host.ask("What is the status of OPS-3?")).answer
        names = [row["tool"] for row in await host.tools() if row["server"] == "tickets"]
    registry = yaml.safe_load(space.registry.read_text())
    tools = registry["servers"]["tickets"].setdefault("tools", {})
    for name in names:
        tools[name] = tools.get(name, {}) | {"name": f"desk_{name}"}
    space.registry.write_text(yaml.safe_dump(registry))
    async with Host.open(space.registry) as host:
        assert (await host.ask("What is the status of OPS-3?")).answer == before
        assert (await host.calls())[0]["tool"].startswith("tickets__desk_")
