import json
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.sources.mcp import lines
from trunkline.sources.mcp.answers import with_finite_numbers

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)
LEAVES = st.sampled_from([1, 2.5, None, "NaN", "long " * 2000, math.nan, math.inf, -math.inf])
VALUES = st.recursive(LEAVES, lambda v: st.lists(v) | st.dictionaries(st.text("ab"), v))


@quick
@given(st.lists(st.text("ab\n").map(str.encode)))
def test_lines_are_the_same_however_the_bytes_arrive(reads):
    buffer = lines.LineBuffer()
    found = [line for data in reads for line in buffer.feed(data)]
    assert found == b"".join(reads).split(b"\n")[:-1]


def test_nothing_is_read_past_a_line_that_is_too_long(monkeypatch):
    monkeypatch.setattr(lines, "MAX_MESSAGE_BYTES", 3)
    buffer = lines.LineBuffer()
    assert (buffer.feed(b"abc\nab"), buffer.overflowed) == ([b"abc"], False)
    assert (buffer.feed(b"cd\na\n"), buffer.feed(b"a\n"), buffer.overflowed) == ([], [], True)


@quick
@given(VALUES)
def test_nan_and_infinity_become_null_beside_texts_of_any_length(value):
    message = {"value": value}
    expected = json.loads(json.dumps(message), parse_constant=lambda _: None)
    assert with_finite_numbers(message) == expected
