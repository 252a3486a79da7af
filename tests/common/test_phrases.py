import pytest

from trunkline_common.phrases import format_count, format_list


@pytest.mark.parametrize(
    ("count", "expected"), [(0, "0 files"), (1, "1 file"), (1200, "1,200 files")]
)
def test_a_count_has_its_noun_in_the_singular_or_the_plural(count, expected):
    assert format_count(count, "file") == expected


def test_an_irregular_plural_can_be_given():
    assert format_count(1, "entry", "entries") == "1 entry"
    assert format_count(2, "entry", "entries") == "2 entries"


def test_a_list_within_the_limit_is_shown_whole():
    assert format_list([], 2) == ""
    assert format_list(["a", "b"], 2, noun="documents") == "a, b"


def test_a_longer_list_counts_the_names_that_are_left_out():
    assert format_list(["a"] * 1202, 2) == "a, a and 1,200 more"
    assert format_list(["a", "b", "c"], 1, noun="documents") == "a and 2 more documents"
