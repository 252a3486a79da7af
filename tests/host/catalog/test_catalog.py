import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.catalog.names import could_own, hashed_name, is_valid
from trunkline.catalog.portable import make_portable
from workspace import code_of

quick = settings(derandomize=True, deadline=None, max_examples=150)


def tool(name, schema=None, **more):
    return {"name": name, "inputSchema": schema or {"type": "object"}, **more}


@quick
@given(st.text(max_size=80), st.text(min_size=1, max_size=100))
def test_any_name_gets_a_valid_form_under_its_prefix(prefix, name):
    hashed = hashed_name("server", prefix, name)
    assert is_valid(hashed) and could_own(prefix, hashed)
    assert hashed != hashed_name("server", prefix, name + ".")


async def test_names_that_clash_are_each_callable_in_any_order_of_servers(space):
    def entry(who):
        return space.stdio({"tools": [tool("find"), tool("a.b")]}, prefix="", env={"WHO": who})

    reached = []
    for order in ("ab", "ba"):
        async with space.open({who: entry(who) for who in order}) as host:
            rows = await host.tools()
            for row in rows:
                seen = json.loads((await host.call(row["name"])).text)
                assert (seen["env"]["WHO"], seen["name"]) == (row["server"], row["tool"])
            reached.append({row["name"]: row["server"] for row in rows})
    assert reached[0] == reached[1] and len(reached[0]) == 4


async def test_a_malformed_tool_is_set_aside_with_its_reason(space):
    bad = tool("bad", {"properties": {"x": {"type": "text"}}})
    async with space.open({"u": space.stdio({"tools": [bad, 7, tool("good")]})}) as host:
        [row] = await host.servers()
    assert row["tools"] == 1 and "'text'" in row["set_aside"]["bad"] and "#2" in row["set_aside"]


@pytest.mark.parametrize(
    ("hints", "entry", "effect"),
    [
        ({"readOnlyHint": True}, {}, "read"),
        ({"readOnlyHint": True}, {"trusted": False}, "write"),
        ({}, {}, "write"),
        ({"destructiveHint": True}, {"trusted": False}, "destructive"),
        ({"destructiveHint": True}, {"tools": {"t": {"effect": "read"}}}, "read"),
    ],
)
async def test_whose_word_decides_the_effect(space, hints, entry, effect):
    server = space.stdio({"tools": [tool("t", annotations=hints)]}, **entry)
    async with space.open({"u": server}) as host:
        assert (await host.tools())[0]["effect"] == effect


async def test_renamed_keys_are_mapped_back_at_any_depth(space):
    inner = {
        "type": "array",
        "items": {"type": "object", "properties": {"名字": {"type": "integer"}}},
    }
    schema = {"type": "object", "properties": {"$filter": inner}, "required": ["$filter"]}
    async with space.open({"u": space.stdio({"tools": [tool("t", schema)]})}) as host:
        offered, _read_result = await host.tools(format="anthropic")
        [(outer, field)] = offered["input_schema"]["properties"].items()
        [name] = field["items"]["properties"]
        result = await host.call("u__t", {outer: json.dumps([{name: 1}])})
    assert json.loads(result.text)["arguments"] == {"$filter": [{"名字": 1}]}


async def test_a_call_is_checked_against_the_original_and_nothing_is_fetched(space):
    remote = space.http()["url"]
    node = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}
    node["properties"] |= {"far": {"$ref": remote}, "id": {"pattern": "^(a+)+$"}}
    async with space.open({"u": space.stdio({"tools": [tool("t", node)]})}) as host:
        assert code_of(await host.call("u__t", {"far": 1, "next": {"next": {"n": 1}}})) is None
        wrong = await host.call("u__t", {"far": 1, "next": {"next": {"n": "x"}}})
        assert "next.next.n" in wrong.error.message
        assert code_of(await host.call("u__t", {"id": "a" * 5000 + "!"})) == "INVALID_ARGUMENT"
    assert not space.noted("http")


def test_alternatives_at_the_root_become_one_object():
    options = [
        {"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "url")
    ]
    copy = make_portable({"oneOf": options}).schema
    assert list(copy["properties"]) == ["id", "url"] and copy["description"] == "Give id, or url."


def test_shared_references_do_not_blow_up():
    def level(n):
        return {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcd"}}

    schema = level(-1) | {"$defs": {f"d{n}": level(n) for n in range(30)}}
    assert len(json.dumps(make_portable(schema).schema)) < 500_000


leaves = st.sampled_from(
    [True, {}, {"type": "array"}, {"type": ["array", "null"]}, {"$ref": "#"}, {"pattern": "a"}]
)
schemas = st.recursive(
    leaves,
    lambda inner: (
        st.fixed_dictionaries(
            {"properties": st.dictionaries(st.text(max_size=70), inner, max_size=3)}
        )
        | st.dictionaries(st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, max_size=3))
        | st.fixed_dictionaries({"type": st.just("array"), "items": inner})
    ),
    max_leaves=10,
)


def assert_portable(node):
    assert not node.keys() & {"$ref", "oneOf", "allOf", "pattern"}
    assert "array" not in node.get("type", "") or "items" in node
    assert all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in node.get("properties", {}))
    for child in [*node.get("properties", {}).values(), *node.get("anyOf", [])]:
        assert_portable(child)
    if "items" in node:
        assert_portable(node["items"])


@quick
@given(schemas)
def test_any_schema_has_a_copy_that_providers_take(schema):
    root = (schema if isinstance(schema, dict) else {}) | {"type": "object"}
    copy = make_portable(root).schema
    assert copy["type"] == "object" and "anyOf" not in copy
    assert_portable(copy)
