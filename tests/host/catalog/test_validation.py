"""Checking arguments is right, and takes no more work than the value is large."""

import asyncio
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from ledger import READ, tool
from trunkline.catalog import validation, work_limit
from trunkline.catalog.validation import SchemaValidator
from workspace import code_of


def node(op):
    args = {"type": "array", "items": {"$ref": "#/$defs/filter"}, "uniqueItems": True}
    return {"type": "object", "properties": {"args": args, "op": {"const": op}}, "required": ["op"]}


LEAF = {
    "type": "object",
    "properties": {"op": {"const": "eq"}},
    "patternProperties": {"^(n+)+$": {"type": "integer"}},
    "additionalProperties": False,
    "required": ["op"],
}
SCHEMA = {
    "type": "object",
    "properties": {"f": {"$ref": "#/$defs/filter"}},
    "$defs": {"filter": {"oneOf": [node("and"), node("or"), node("not"), LEAF]}},
}
OPS, NUMBERS = (
    st.sampled_from(["and", "or", "eq", "eq", "xor"]),
    st.sampled_from([1, 1.0, True, "1"]),
)
FILTERS = st.recursive(
    st.fixed_dictionaries({"op": OPS}, optional={"n": NUMBERS, "other": NUMBERS}),
    lambda inner: st.fixed_dictionaries({"op": OPS, "args": st.lists(inner, max_size=3)}),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(FILTERS)
def test_a_value_is_valid_exactly_when_jsonschema_says_so(value):
    problem = SchemaValidator(SCHEMA).problem({"f": value})
    assert (problem is None) == Draft202012Validator(SCHEMA).is_valid({"f": value})


@pytest.mark.parametrize(
    ("leaf", "code"),
    [
        ({"op": "eq"}, None),
        ({"op": "eq", "n": "one"}, "INVALID_ARGUMENT"),
        ({"op": "eq", "n" * 60 + "!": 1}, "INVALID_ARGUMENT"),
    ],
)
async def test_a_deep_value_of_a_recursive_schema_is_checked(space, ledger, leaf, code):
    ledger.tools = [tool("look", READ, inputSchema=SCHEMA)]
    for op in ["and", "or"] * 14:
        leaf = {"args": [leaf], "op": op}
    async with space.open({"u": ledger.entry()}) as host:
        assert code_of(await host.call("u__look", {"f": leaf})) == code


def test_a_schema_that_names_its_dialect_keeps_the_guards_below_a_reference():
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"inner": {"$ref": "#"}, "name": {"pattern": "^(a+)+$"}},
    }
    assert "inner.name" in SchemaValidator(schema).problem({"inner": {"name": "a" * 50 + "!"}})


async def test_a_slow_check_lets_other_calls_pass_and_ends_at_its_limit(space, monkeypatch):
    def endless(self, value):
        while "endless" in value:
            began.set()
            work_limit.check_time_limit()
        return problem(self, value)

    problem, began = SchemaValidator.problem, threading.Event()
    monkeypatch.setattr(validation.SchemaValidator, "problem", endless)
    monkeypatch.setattr(work_limit, "MAX_SECONDS", 3)
    async with space.open() as host:
        await host.call("u__inspect")
        slow = asyncio.create_task(host.call("u__inspect", {"endless": 1}))
        await asyncio.to_thread(began.wait, 30)
        assert (code_of(await host.call("u__inspect")), slow.done()) == (None, False)
        assert "could not be checked" in (await slow).error.message
