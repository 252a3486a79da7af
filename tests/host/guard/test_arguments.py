import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline import Failure
from trunkline.catalog.portable import make_portable
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import read_arguments
from trunkline.registry.source_settings import SourceSettings

SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"type": "integer"},
        "on": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "word": {"type": "string"},
        "either": {"type": ["string", "integer"]},
        "level": {"enum": [1, 2]},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
    },
    "$defs": {
        "row": {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]}
    },
}
TOOL = Tool(
    "t", None, SourceSettings(), {"name": "t", "inputSchema": SCHEMA}, make_portable(SCHEMA)
)


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("", {}),
        (None, {}),
        ('"{\\"n\\": 1}"', {"n": 1}),
        ({"n": "3", "on": "false", "level": "2"}, {"n": 3, "on": False, "level": 2}),
        ({"n": "3", "word": "[1]", "either": "7"}, {"n": 3, "word": "[1]", "either": "7"}),
        ({"n": None, "on": None}, {"on": None}),
        ({"rows": '[{"x": "1.5"}]'}, {"rows": [{"x": 1.5}]}),
    ],
)
def test_common_mistakes_in_arguments_are_repaired(sent, read):
    assert read_arguments(TOOL, sent) == read


def test_a_number_in_text_keeps_its_value_or_is_refused():
    long = "1234567890123456.78"
    for sent in ({"rows": [{"x": long}]}, {"rows": f'[{{"x": {long}}}]'}, {"n": f"{2**53 + 1}.0"}):
        with pytest.raises(Failure, match="cannot carry a number that long"):
            read_arguments(TOOL, sent)
    sent = {"n": "1e23", "word": long, "rows": [{"x": "0.10"}, {"x": "0.10000000000000001"}]}
    assert read_arguments(TOOL, sent) == {"n": 10**23, "word": long, "rows": [{"x": 0.1}] * 2}


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ('{"n": 1', "cut off"),
        ("[1]", "one JSON object"),
        ({"n": "three"}, "n: 'three' is not of type 'integer'"),
        ({"n": "true"}, "n: "),
        ({"rows": [{"x": None}]}, r"rows\[0\]: 'x' is a required"),
        ('{"rows": [{"x": NaN}]}', "not JSON"),
        ({"rows": [{"x": "1e999"}]}, "cannot carry"),
        ({"word": "\ud83d"}, "cannot carry"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested"),
        ({"word": "x" * (17 << 20)}, "16 MB"),
    ],
    ids=range(10),
)
def test_arguments_that_cannot_be_repaired_are_refused(sent, message):
    with pytest.raises(Failure, match=message) as refusal:
        read_arguments(TOOL, sent)
    assert refusal.value.code == "INVALID_ARGUMENT"


@settings(derandomize=True, deadline=None)
@given(st.fixed_dictionaries({"n": st.integers(), "word": st.text()}), st.data())
def test_whole_arguments_pass_unchanged_and_no_part_of_them_does(arguments, data):
    text = json.dumps(arguments)
    assert read_arguments(TOOL, text) == arguments
    with pytest.raises(Failure):
        read_arguments(TOOL, text[: data.draw(st.integers(1, len(text) - 1))])


def test_a_refusal_has_a_problem_for_each_field():
    schema = SCHEMA | {"required": ["word", "on"]}
    definition = {"name": "t", "inputSchema": schema}
    tool = Tool("t", None, SourceSettings(), definition, make_portable(schema))
    with pytest.raises(Failure) as refusal:
        read_arguments(tool, {"n": "a; word: b", "on": True, "rows": [{}]})
    assert [(p.field, p.location, p.is_missing) for p in refusal.value.problems] == [
        ("n", "n", False),
        ("rows", "rows[0]", False),
        ("word", "", True),
    ]
    assert refusal.value.as_dict() == {
        "code": "INVALID_ARGUMENT",
        "message": "The arguments of t are wrong: n: 'a; word: b' is not of type 'integer'; "
        "rows[0]: 'x' is a required property; 'word' is a required property. "
        "Nothing was run. Correct them and call again.",
    }


@pytest.mark.parametrize(
    ("pattern", "fields"), [("hunter.", ["times"]), (r"times: \S+", ["times"]), ("wrong: .*", [])]
)
async def test_the_problems_are_masked_like_the_message(space, pattern, fields):
    async with space.open(record={"mask": [pattern], "mask_results": True}) as host:
        error = (await host.call("u__say", {"text": "a", "times": "hunter2"})).error
    problems = getattr(error, "problems", [])
    assert [problem.field for problem in problems] == fields
    assert "hunter2" not in f"{error.message} {problems}"
