"""A tool's Python signature says what its schemas say, and is valid whatever they hold."""

import ast
import re
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from company import configure_company
from trunkline import Host
from trunkline.catalog.portable import make_portable
from trunkline.catalog.signatures import is_function_name, python_signature
from trunkline.catalog.tool import Tool
from trunkline.registry.source_settings import SourceSettings
from trunkline_common.json_values import compact_json

TEXT, NUMBER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
KNOWN_NAMES = {"str", "int", "float", "bool", "list", "dict"}
KNOWN_NAMES |= {"Any", "Literal", "Never", "NotRequired", "TypedDict"}
MAX_CHARS = 50_000


def record(required=None, **optional):
    required = required or {}
    return {"type": "object", "properties": required | optional, "required": list(required)}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def make_tool(arguments=None, result=None, name="s__get"):
    definition = {"name": "get", "description": "Its own words.", "outputSchema": result}
    return Tool(name, None, SourceSettings(), definition, make_portable(arguments or {}))


def checked(tool):
    """It holds only types and one empty function, and defines once each name that it uses."""
    text = python_signature(tool)
    compile(text.encode(), "signature", "exec")
    *types, function = (tree := ast.parse(text)).body
    assert isinstance(function, ast.AsyncFunctionDef) and ast.unparse(function.body) == "..."
    defined = [one.name if isinstance(one, ast.ClassDef) else one.targets[0].id for one in types]
    assert len(set(defined)) == len(defined) and KNOWN_NAMES.isdisjoint(defined)
    names = [one for one in ast.walk(tree) if isinstance(one, ast.Name)]
    assert {one.id for one in names if isinstance(one.ctx, ast.Load)} <= KNOWN_NAMES | {*defined}
    assert len(text) < MAX_CHARS
    return text


def signature(*args, **options):
    return checked(make_tool(*args, **options))


@pytest.mark.parametrize("name", ["tickets__get_ticket", "_a__b", "a__b__c"])
def test_a_prefixed_identifier_is_a_function(name):
    assert is_function_name(name)


@pytest.mark.parametrize("name", ["call", "get_it", "a__b-c", "__a__b", "a__", "1a__b", "ﬁ__x", ""])
def test_another_name_is_not(name):
    assert not is_function_name(name)


def test_a_function_has_keyword_arguments_and_a_typed_result():
    arguments = record({"key": TEXT}, limit=NUMBER | {"default": 10}, after=TEXT)
    assert signature(arguments, record({"title": TEXT}, owner={"anyOf": [NULL, TEXT]})) == (
        "class GetResult(TypedDict):\n"
        "    title: str\n"
        "    owner: NotRequired[str | None]\n"
        "async def s__get(*, key: str, limit: int = 10, after: str = ...) -> GetResult: ..."
    )


def test_without_an_output_schema_a_tool_gives_text_and_a_workflow_a_dict():
    assert signature() == "async def s__get() -> str: ...  # or dict, if structured"
    assert "-> dict[str, Any]: ..." in checked(replace(make_tool(), required_tools=()))


@pytest.mark.parametrize("key", ["from", "a.b", "a-b", "__debug__", "None", "1st"])
def test_an_argument_that_is_no_keyword_needs_call(key):
    text = signature(record({key: TEXT}, n=NUMBER | {"default": 1}))
    assert f'    "{key}": str,\n    "n": NotRequired[int],  # default 1\n' in text
    assert 'async def call(name: Literal["s__get"], arguments: GetArguments)' in text


def test_a_name_that_is_no_function_needs_call():
    assert signature(record(n=NUMBER), name="x-y").startswith(
        "class GetArguments(TypedDict, total=False):\n    n: int\n"
        'async def call(name: Literal["x-y"], arguments: GetArguments) -> str: ...'
    )


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"enum": ["a", 1, True, None]}, 'Literal["a", 1, True] | None'),
        ({"const": "a"}, 'Literal["a"]'),
        (TEXT | {"default": None}, "str"),
        (TEXT | {"nullable": True}, "str | None"),
        (TEXT | {"anyOf": [TEXT, NULL]}, "str"),
        ({"type": ["string", "null"], "enum": ["a"]}, 'Literal["a"] | None'),
        ({"oneOf": [TEXT, {"type": "array", "items": NUMBER}]}, "str | list[int]"),
        ({"type": "object", "additionalProperties": NUMBER}, "dict[str, int]"),
        ({"allOf": [NUMBER, {"minimum": 0}]}, "int  # >= 0"),
        (NUMBER | {"minimum": 0, "exclusiveMinimum": True, "maximum": 5}, "int  # > 0, <= 5"),
        (TEXT | {"description": "Id.", "minLength": 2}, "str  # Id. (at least 2 chars)"),
        ({"type": "array", "items": NUMBER | {"maximum": 3}}, "list[int]  # each item: <= 3"),
        ({"anyOf": [TEXT, NUMBER | {"minimum": 1}]}, "str | int  # if int: >= 1"),
        ({"type": "array", "enum": ["a"]}, 'list[Any]  # values: Literal["a"]'),
        ({}, "Any"),
    ],
)
def test_a_field_reads_the_same_in_arguments_and_results(schema, expected):
    text = signature(record({"x": schema}), record({"x": schema}), name="x-y")
    assert text.count(f"    x: {expected}\n") == 2


def test_a_pattern_keeps_its_meaning():
    field = record({"x": TEXT | {"pattern": "^\\d  [^\n]$", "format": "code"}})
    text = signature(field, field)
    assert text.count(r"pattern ^\d  [^\n]$") == 2 and "format code" in text


def test_other_keys_and_keys_that_are_only_required_are_shown():
    arguments = record(others=TEXT) | {"required": ["id"], "additionalProperties": NUMBER}
    assert "(*, others: str = ..., id: Any, **others_: int)" in signature(arguments)


def test_alternatives_keep_the_keys_beside_them():
    either = record(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    assert "Give a, or b." in signature(either)
    assert 'x: X,  # needs all the keys of one of [["a"], ["b"]]' in signature(
        record({"x": either})
    )
    text = signature(None, record({"id": TEXT}) | {"oneOf": [record(a=TEXT), record(b=TEXT)]})
    assert text.count("id: str") == 2 and "-> GetResult | GetResult2" in text


def test_a_shared_object_is_written_once():
    schema = record({"a": ref("Place"), "b": ref("Place")}) | {"$defs": {"Place": record(n=TEXT)}}
    assert signature(schema).count("class ") == 1
    assert "    a: Place\n    b: Place\n" in signature(None, schema)


def test_recursive_results_name_themselves():
    value = {"anyOf": [TEXT, {"type": "array", "items": ref("Value")}]}
    child = {"allOf": [ref("Base"), record({"next": {"anyOf": [ref("Node"), NULL]}})]}
    definitions = {"Value": value, "Node": child, "Base": record({"v": ref("Value")})}
    result = record({"node": ref("Node"), "up": {"$ref": "#"}, "loop": ref("Loop")})
    text = signature(None, result | {"$defs": definitions | {"Loop": ref("Loop")}})
    assert "Value = str | list[Value]\n" in text
    assert "class Node(TypedDict):\n    next: Node | None\n    v: Value\n" in text
    assert "    up: GetResult\n    loop: Any\n" in text


def test_text_from_a_server_stays_text():
    odd = "a\"'\\\nimport os\r\0\ud800\u2028\u202e\x1b 工单"
    field = {"enum": [odd], "default": odd, "description": odd}
    text = signature(record(x=field), record({odd: ref("None")}) | {"$defs": {"None": field}})
    constants = [one.value for one in ast.walk(ast.parse(text)) if isinstance(one, ast.Constant)]
    assert constants.count(odd) == 4
    assert text.replace("\n", "").isprintable() and "工单" in text


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf", "prefixItems"])
def test_references_that_double_at_each_level_stay_small(keyword):
    def level(n):
        both = [ref(f"L{n + 1}"), {"type": "array", "items": ref(f"L{n + 1}")}]
        return record(a=both[0], b=both[1]) if keyword == "properties" else {keyword: both}

    schema = record(x=ref("L0")) | {"$defs": {f"L{n}": level(n) for n in range(200)}}
    signature(schema, schema)


def test_what_is_left_out_is_said_and_required_arguments_stay():
    wide = record(**{f"k{n}": TEXT for n in range(3000)}) | {"required": ["k2999"]}
    text = signature(wide)
    assert "k2999: str," in text and re.search(r"\d+ more keys left out", text)
    assert "4700 more values left out" in signature(record(x={"enum": list(range(5000))}))
    long = TEXT | {"description": "x" * 10**6, "pattern": "^a$", "default": "y" * 1000}
    assert re.search(r"characters left out.*\^a\$.*default left out", signature(record(x=long)))
    deep = TEXT
    for _ in range(2000):
        deep = record({"x": deep})
    assert "dict[str, Any]  # keys left out" in signature(None, deep)


WORDS = st.text(st.characters(), max_size=6) | st.sampled_from(
    ["from", "Any", "str", "a", "b", "\ud800", '"""', "\\", "\n", "\0", "# coding: x"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
KINDS = st.sampled_from(["string", "integer", "number", "array", "object", "null"])
RULES = {
    "type": KINDS | st.lists(KINDS, max_size=2),
    "$ref": st.sampled_from(["#", "#/$defs/a", "#/$defs/Any", "#/properties/a", "elsewhere"]),
    "required": st.lists(WORDS.filter(lambda key: "\ud800" not in key), max_size=2),
    **dict.fromkeys(["description", "enum", "default", "minimum", "pattern", "nullable"], VALUES),
}


def some_of(rules):
    pairs = st.one_of(*(st.tuples(st.just(key), value) for key, value in rules.items()))
    return st.lists(pairs, max_size=4).map(dict)


SCHEMAS = st.recursive(
    some_of(RULES),
    lambda inner: some_of(
        RULES
        | dict.fromkeys(["items", "additionalProperties"], inner)
        | dict.fromkeys(["anyOf", "allOf", "prefixItems"], st.lists(inner, max_size=3))
        | {"properties": st.dictionaries(WORDS, inner, max_size=3)}
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(SCHEMAS, SCHEMAS, WORDS, st.dictionaries(st.sampled_from([*RULES, "items"]), VALUES))
def test_any_schema_gives_valid_python(first, second, key, malformed):
    schema = record({key: first}, a=second) | {"$defs": {"a": first, "Any": second}}
    signature(schema, schema)
    signature(None, record(x=malformed), name=key)


async def test_the_shipped_tools_are_smaller_as_signatures(space):
    async with Host.open(configure_company(space)) as host:
        await host.tools()
        catalog = await host._runtime.catalogs.of("local")
        tools = [tool for tool in catalog.tools.values() if tool.is_external]
    schemas = [[tool.portable.schema, tool.definition["outputSchema"]] for tool in tools]
    texts = [checked(tool) for tool in tools]
    assert len(compact_json(texts)) < 0.7 * len(compact_json(schemas))
    assert not any(re.search(r"(keys|values|types?) left out", text) for text in texts)
