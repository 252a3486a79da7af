"""An argument that the server itself would take is neither refused nor dropped."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline import Failure
from trunkline.catalog.portable import make_portable
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import read_arguments
from trunkline.registry.source_settings import SourceSettings


def tool_with(field, **more):
    schema = {"type": "object", "properties": {"x": field}, "$defs": {"s": {"type": "string"}}}
    definition = {"name": "t", "inputSchema": schema | more}
    return Tool("t", None, SourceSettings(), definition, make_portable(schema | more))


def passes(field, value, **more):
    try:
        return read_arguments(tool_with(field, **more), {"x": value}) == {"x": value}
    except Failure:
        return False


@pytest.mark.parametrize(
    "field",
    [
        {"type": "string", "nullable": True},
        {"type": "string", "x-nullable": True},
        {"type": "string", "enum": ["a"], "nullable": True},
        {"type": ["string", "null"], "enum": ["a"]},
        {"type": "string", "enum": ["a", None]},
        {"oneOf": [{"type": kind, "nullable": True} for kind in ("string", "integer")]},
        {"allOf": [{"$ref": "#/$defs/s"}], "nullable": True},
        {"anyOf": [{"type": "string"}, {"type": "integer"}], "nullable": True},
    ],
)
def test_a_null_for_a_nullable_field_is_kept_and_a_model_is_told_so(field):
    assert passes(field, None) and passes(field, None, required=["x"])
    assert not passes(field, [1])
    shown = tool_with(field).portable.schema["properties"]["x"]
    assert "nullable" not in shown and passes(shown, None)


def test_a_null_for_a_field_that_is_not_nullable_is_dropped():
    assert read_arguments(tool_with({"type": "string", "nullable": False}), {"x": None}) == {}


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-(10**11), 10**11), st.sampled_from(["0.01", "0.05", "0.1", "0.001", "2.5"]))
def test_multiples_are_judged_in_decimal(count, step):
    field = {"type": "number", "multipleOf": float(step)}
    assert passes(field, float(count * Decimal(step)))
    assert not passes(field, float((count + Decimal("0.5")) * Decimal(step)))


@pytest.mark.parametrize("more", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
def test_an_exclusive_bound_may_be_a_flag(more):
    field = {"type": "number", "minimum": 0, "exclusiveMinimum": True}
    field |= {"maximum": 5, "exclusiveMaximum": False}
    assert [passes(field, n, **more) for n in (0, 0.5, 5, 6)] == [False, True, True, False]


def test_a_pattern_that_engines_read_differently_is_left_to_the_server():
    field = {"type": "string", "pattern": r"^\w+$"}
    assert [passes(field, name) for name in ("张三", "ann", "a b")] == [True, True, False]
