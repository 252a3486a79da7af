from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.calls.search_pairing import WINDOW, pair
from trunkline.store.search_rows import StoredSearch, ToolUse

START = datetime(2026, 1, 1, tzinfo=UTC)


def events(story, seconds=1):
    """`?ab` is a search that finds the tools a and b, and `a` is a call of a."""
    searches, uses = [], []
    for number, word in enumerate(story.split()):
        at = START + timedelta(seconds=number * seconds)
        if word.startswith("?"):
            found = tuple(word[1:])
            searches.append(
                StoredSearch(str(number), "ann", None, None, word, at, at, at + WINDOW, found)
            )
        else:
            uses.append(ToolUse(None, None, word, at))
    return searches, uses


def lessons(searches):
    return ["".join(search.tools) for search in searches]


@pytest.mark.parametrize(
    ("story", "taught"),
    [
        ("?ab b", ["b"]),
        ("a ?ab", [""]),
        ("?ab ?ba a b", ["a", "b"]),
        ("?ab ?cd d a", ["a", "d"]),
        ("?ab ?ab a", ["", "a"]),
        ("?ab ?ba a a", ["a", ""]),
        ("?ab a ?ba a", ["a", "a"]),
        ("?ab a ?cd b", ["a", "b"]),
        ("?abcde a b c d e", ["abc"]),
        ("?ab x y z", ["x"]),
        ("?ab x a", ["a"]),
        ("?ab a x b", ["a"]),
        ("?ab ?cd x", ["", "x"]),
        ("?ab a ?ab ?cd a", ["a", "", "a"]),
        ("?ab ?cd c ?ea a", ["", "c", "a"]),
    ],
)
def test_a_call_teaches_the_search_that_it_answers(story, taught):
    assert lessons(pair(*events(story))) == taught


def test_a_tool_that_was_not_found_must_be_called_sooner():
    assert lessons(pair(*events("?ab a", seconds=200))) == ["a"]
    assert lessons(pair(*events("?ab x", seconds=200))) == [""]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.from_regex(r"\?[a-e]{0,4}|[a-f]", fullmatch=True), max_size=12), st.integers(0, 12)
)
def test_it_does_not_matter_when_the_record_is_read(words, cut):
    searches, uses = events(" ".join(words))
    at_once = lessons(pair(searches, uses))
    assert lessons(pair(pair(searches, uses[:cut]), uses)) == at_once
    assert all(len(set(tools)) == len(tools) <= 3 for tools in at_once)
