"""Periods in a request, as people write them."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.agent.intents.dates import find_periods

TODAY = date(2026, 2, 10)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("last quarter", "2025-10-01", "2025-12-31"),
        ("last week", "2026-02-02", "2026-02-08"),
        ("since 3 March 2025", "2025-03-03", None),
        ("until Feb 2024", None, "2024-02-29"),
        ("before 2023", None, "2022-12-31"),
        ("after March 2022", "2022-04-01", None),
        ("tickets from 2023", "2023-01-01", "2023-12-31"),
        ("did we close last year", "2025-01-01", "2025-12-31"),
        ("between March and May 2022", "2022-03-01", "2022-05-31"),
        ("from November to February 2024", "2023-11-01", "2024-02-29"),
        ("in Feb '23", "2023-02-01", "2023-02-28"),
        ("2021-2022", "2021-01-01", "2022-12-31"),
        ("as of the end of Q2 2013", None, "2013-06-30"),
        ("in March last year", "2025-03-01", "2025-03-31"),
        ("2025年3月以来", "2025-03-01", None),
        ("2022年3月到5月", "2022-03-01", "2022-05-31"),
        ("2013年6月底", "2013-06-30", "2013-06-30"),
        ("2022年上半年", "2022-01-01", "2022-06-30"),
        ("去年", "2025-01-01", "2025-12-31"),
    ],
)
def test_a_period_is_read_as_people_write_it(text, first, last):
    [found] = find_periods(text, TODAY)
    assert [day and day.isoformat() for day in found.period] == [first, last]


@pytest.mark.parametrize("text", ["03/04/2013", "2013-02-30", "2013年2月30日"])
def test_a_day_that_is_ambiguous_or_impossible_has_no_value(text):
    [found] = find_periods(text, TODAY)
    assert found.period is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dates(date(1990, 1, 1), date(2060, 1, 1)).filter(lambda day: day.day > 12))
def test_every_spelling_of_a_day_gives_that_day(day):
    spellings = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]
    spellings += ["%d %B %Y", "%B %d, %Y", "%d-%b-%Y", f"%Y年{day.month}月%d日"]
    for spelling in spellings:
        [found] = find_periods(f"overdue on {day.strftime(spelling)}?", TODAY)
        assert found.period == (day, day), spelling
