from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import UsageError
from trunkline_common.tables import DateOrder, Dates, UnreadableDate


def column(*texts, order=None):
    dates = Dates(Path("t.csv"), lambda: (("Due", text) for text in texts), order)
    return [moment and moment.isoformat() for moment in (dates.read("Due", t) for t in texts)]


@pytest.mark.parametrize(
    "text",
    [
        *("2021-09-30T17:20:00Z", "2021/9/30 17:20", "30/Sep/21 5:20 PM", "30-SEP-2021 17:20"),
        *("30.09.2021 17:20", "9/30/21 5:20 pm", "September 30, 2021 5:20 PM", "44469.722222"),
        *("2021年9月30日 17时20分", "2021/9/30 下午5:20", "30/九月/21 5:20 下午", "1633022400000"),
    ],
)
def test_each_spelling_gives_the_same_moment(text):
    assert column(text) == ["2021-09-30T17:20:00+00:00"]


@pytest.mark.parametrize("zone", ["+0800", " +08:00", " GMT+8"])
def test_an_offset_is_kept(zone):
    assert column(f"2021-09-30 17:20:00{zone}") == ["2021-09-30T17:20:00+08:00"]


def test_one_date_settles_its_whole_column():
    assert column("01/02/2024", "N/A", "13/02/2024")[:2] == ["2024-02-01T00:00:00+00:00", None]
    assert column("01/02/2024", "02/13/2024")[0] == "2024-01-02T00:00:00+00:00"


@pytest.mark.parametrize("texts", [["01/02/2024"], ["13/02/2024", "02/13/2024"], ["24-03-15"]])
def test_an_ambiguous_column_is_refused_by_name(texts):
    with pytest.raises(UsageError, match=r"'Due' is ambiguous.*--date-order dmy"):
        column(*texts)


def test_the_flag_settles_it():
    assert column("01/02/2024", order=DateOrder.DMY) == ["2024-02-01T00:00:00+00:00"]
    assert column("24/03/15", order=DateOrder.YMD) == ["2024-03-15T00:00:00+00:00"]


@pytest.mark.parametrize(
    "text",
    ["soon", "March 2024", "2024-02-30", "29:10.8", "7", "2024-01-02 10:00 CST", "0001-01-01"],
)
def test_what_is_not_a_whole_date_is_not_guessed(text):
    with pytest.raises(UnreadableDate):
        column(text)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"0129/-.:+ TZ年月", "2024", "12", "Mar", "pm"])).map("".join))
def test_any_text_is_a_date_or_a_clear_refusal(text):
    with suppress(UnreadableDate, UsageError):
        [moment] = column(text)
        assert moment is None or moment[-6] in "+-"
