from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.catalog.plain_arguments import PlainArguments
from trunkline.catalog.validation import SchemaValidator

NAMES = st.sampled_from("abc")
TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
CONSTRAINTS = [{"minimum": 1}, {"enum": ["x"]}, {"maxLength": 0}, {"not": {}}, {"$ref": "#"}]
RULES = st.booleans() | st.builds(
    lambda kind, more: {"type": kind, **more},
    TYPES | st.lists(TYPES, min_size=1, max_size=2, unique=True),
    st.sampled_from([{}, {}, {"description": "d"}, {"default": None}, *CONSTRAINTS]),
)
ROOTS = [
    *({}, {}, {"type": "object"}, {"type": "array"}, {"additionalProperties": False}),
    *({"maxProperties": 0}, {"dependentRequired": {"a": ["b"]}}, {"allOf": [False]}),
    {"$schema": "http://json-schema.org/draft-04/schema#"},
]
SCHEMAS = st.builds(
    lambda properties, required, more: {"properties": properties, "required": required, **more},
    st.dictionaries(NAMES, RULES),
    st.lists(NAMES, max_size=1),
    st.sampled_from(ROOTS),
)
VALUES = ["x", "y", 0, 1, 1.5, True, None, [], {}]


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(SCHEMAS)
def test_whatever_is_accepted_is_valid(schema):
    plain, validator = PlainArguments(schema), SchemaValidator(schema)
    singles = [{name: value} for name in "abc" for value in VALUES]
    for arguments in [{}, *singles, *({"a": value} | one for value in VALUES for one in singles)]:
        assert not plain.accepts(arguments) or validator.problems(arguments) == []


def test_names_and_types_are_enough_for_the_usual_schema():
    properties = {"key": {"type": "string", "title": "Key"}, "limit": {"type": ["integer", "null"]}}
    plain = PlainArguments({"type": "object", "properties": properties, "required": ["key"]})
    assert plain.accepts({"key": "OPS-1"}) and plain.accepts({"key": "", "limit": None})
    assert not any(map(plain.accepts, [{}, {"key": 1}, {"key": "", "limit": True}]))


def test_a_faulty_schema_accepts_nothing():
    for schema in ({"required": 3}, {"required": [[]]}, {"properties": {"a": {"type": [{}]}}}):
        assert not PlainArguments(schema).accepts({"a": "x"})
