"""The order of a message's calls, against the rule for each pair of them."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from trunkline.calls.call_order import find_predecessors

TOOLS = st.none() | st.builds(
    SimpleNamespace,
    source=st.sampled_from("abc"),
    is_write=st.booleans(),
    runs_code=st.sampled_from([False, False, False, True]),
)


def must_keep_order(one, other):
    if one is None or other is None:
        return False
    if one.runs_code or other.runs_code:
        return True
    return one.source == other.source and (one.is_write or other.is_write)


@given(st.lists(TOOLS, max_size=30))
def test_a_call_waits_for_exactly_the_calls_that_it_must_follow(tools):
    predecessors, awaited, required = find_predecessors(tools), [], []
    for index, tool in enumerate(tools):
        direct = [at for at in range(index) if must_keep_order(tool, tools[at])]
        required.append(set(direct).union(*(required[at] for at in direct)))
        awaited.append(set(predecessors[index]).union(*(awaited[at] for at in predecessors[index])))
    assert awaited == required
    assert sum(map(len, predecessors)) <= 2 * len(tools)
