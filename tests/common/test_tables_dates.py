from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from babel.dates import format_date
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


def test_one_date_decides_the_order_of_its_column():
    assert column("01/02/2024", "N/A", "13/02/2024")[:2] == ["2024-02-01T00:00:00+00:00", None]
    assert column("01/02/2024", "02/13/2024")[0] == "2024-01-02T00:00:00+00:00"


@pytest.mark.parametrize("texts", [["01/02/2024"], ["13/02/2024", "02/13/2024"], ["24-03-15"]])
def test_an_ambiguous_column_is_refused_by_name(texts):
    with pytest.raises(UsageError, match=r"'Due' is ambiguous.*--date-order dmy"):
        column(*texts)


def test_the_flag_decides_the_order():
    assert column("01/02/2024", order=DateOrder.DMY) == ["2024-02-01T00:00:00+00:00"]
    assert column("24/03/15", order=DateOrder.YMD) == ["2024-03-15T00:00:00+00:00"]


@pytest.mark.parametrize(
    "text",
    ["soon", "March 2024", "2024-02-30", "29:10.8", "7", "2024-01-02 10:00 CST", "2567-03-14"],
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


@pytest.mark.parametrize(
    "text",
    [
        *("01.01.1753", "1753-01-01 00:00:00.000", "1/1/1900", "1900-01-02", "30.12.1899"),
        *("00.00.0000", "0000-00-00 00:00:00", "00000000", "0", "1/0/1900", "00.01.1900"),
        *("0001-01-01T00:00:00Z", "1970-01-01", "31-DEC-4712", "9999-12-31", "99991231"),
        *("31.12.2154", "  .  .    ", "17530101", "01-Jan-1900"),
    ],
)
def test_what_an_erp_writes_for_no_date_is_empty(text):
    assert column(text) == [None]


@pytest.mark.parametrize(
    "text",
    [
        *("14/Mär/24 3:05 PM", "14/Mrz/24 15:05", "14. März 2024 um 15:05 Uhr"),
        *("14/mars/24 15:05", "14 de marzo de 2024, 3:05 p. m.", "14/mrt/24 15:05"),
        *("14 марта 2024 г., 15:05", "Donnerstag, 14. März 2024 15:05", "14/3월/24 오후 3:05"),
        *("2024. március 14. 15:05", "2024년 3월 14일 15:05", "14/三月/24 3:05 下午"),
        *("14MAR2024:15:05:00", "/Date(1710428700000)/", "Thu, 14 Mar 2024 15:05:00 +0000"),
    ],
)
def test_months_are_read_in_other_languages(text):
    assert column(text) == ["2024-03-14T15:05:00+00:00"]


@pytest.mark.parametrize(
    "locale", ["de", "fr", "es", "pt", "it", "nl", "pl", "hr", "ru", "tr", "zh"]
)
@pytest.mark.parametrize("pattern", ["dd/MMM/yy", "d MMMM y", "long"])
def test_a_year_of_dates_written_for_a_locale_is_read_back(locale, pattern):
    days = [date(2024, month, 14) for month in range(1, 13)]
    read = column(*(format_date(day, pattern, locale) for day in days))
    assert [moment[:10] for moment in read] == [str(day) for day in days]


def test_a_month_that_differs_by_language_is_decided_by_its_column_or_refused():
    assert column("14 lip 2024", "14 paź 2024")[0].startswith("2024-07")
    assert column("14 lip 2024", "14 ožu 2024")[0].startswith("2024-06")
    with pytest.raises(UsageError, match="2024-06-14 or 2024-07-14, by its language"):
        column("14 lip 2024")
