"""How expressions are prepared for the CEL library, and what a replacement for it must keep."""

import json

import cel
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.guard.expressions import EvaluationError, Expression

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
GAPS = st.sampled_from(["", " ", "\n", " // size(a) 'a.x\n"])
FRAGMENTS = st.sampled_from(["size(", "a.size()", "//", "'", '"', "\\", "中", "😀", " "])
TEXTS = st.lists(FRAGMENTS, max_size=5).map("".join)
INTEGERS = st.recursive(
    st.sampled_from(["a . x", "a . size", "a [ 'y' ]", "a . b . x", "size ( a )", "b . x", "2"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "( {} + {} )",
                "( has ( a . y ) ? {} : {} )",
                "( 'z' in a ? {} : {} )",
                "[ {} ] . map ( n , n - {} ) [ 0 ]",
                "[ {} ] . filter ( n , n > {} ) . size ( )",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


def test_the_library_still_counts_bytes_and_ignores_a_registered_size():
    """When this fails, `_alias_size_calls` may no longer be needed."""
    assert cel.evaluate("size(a)", cel.Context({"a": "中"}, {"size": len})) == 3


@SEEDED
@given(TEXTS, GAPS)
def test_size_counts_characters_and_no_string_literal_is_changed(text, gap):
    literal = json.dumps(text, ensure_ascii=False)
    source = f"[size{gap}(a), a{gap}.size{gap}(), size({literal}), {literal}]"
    assert Expression(source).value({"a": text}) == [len(text), len(text), len(text), text]


@pytest.mark.parametrize("literal", ["'size('", "r'\\size('", "'''\n'size('''", 'R"""size(\\"""'])
def test_each_form_of_string_literal_keeps_its_value(literal):
    assert Expression(f"[{literal}, size('中')]").value({}) == [cel.evaluate(literal), 1]


@SEEDED
@given(INTEGERS, GAPS)
def test_passing_only_the_fields_that_are_read_changes_no_value(source, gap):
    variables = {"a": {"x": 1, "y": 20, "z": 0, "size": 300, "b": {"x": 4000}}, "b": {"x": 50000}}
    source = source.replace("in a", "in\ta").replace(" ", gap)
    assert Expression(source).value(variables) == cel.evaluate(source, variables)


def test_names_are_the_variables_outside_strings_comments_and_macros():
    assert Expression("a.all(x, x > b.c) && 'd.all(a' != '' // e.all(b").names == {"a", "b"}


def test_a_syntax_error_after_size_names_the_column_in_the_original_source():
    with pytest.raises(ValueError, match="column 9"):
        Expression("size(a) b")


@pytest.mark.parametrize(
    ("source", "a", "expected"),
    [
        ("a == 'ops'", "ops\0other", False),
        (r"a.matches('^\\w+$')", "中文", True),
        (r"a.matches('\\d')", "１２", True),
        ("string(a)", 1234567.891, "1234567.891"),
    ],
)
def test_results_on_which_cel_runtimes_differ_stay_the_same(source, a, expected):
    assert Expression(source).value({"a": a}) == expected


@pytest.mark.parametrize(
    ("source", "a"), [("double(a) < 9.0", " 5"), ("a.exists(x, x > 1)", ["s", 2])]
)
def test_errors_on_which_cel_runtimes_differ_stay_errors(source, a):
    with pytest.raises(EvaluationError):
        Expression(source).value({"a": a})
