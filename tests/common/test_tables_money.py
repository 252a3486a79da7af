from decimal import Decimal
from pathlib import Path

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import UsageError
from trunkline_common.tables import Amounts, DecimalMark, UnreadableAmount


def read(*cells, mark=None):
    amounts = Amounts(Path("x.csv"), lambda: [("Amount", cell) for cell in cells], mark)
    return amounts.read("Amount", cells[0])


@pytest.mark.parametrize(
    ("text", "value", "currency"),
    [
        ("1,234.50", "1234.5", ""),
        ("1.234,50 €", "1234.5", "EUR"),
        ("1\u202f234,5", "1234.5", ""),
        ("CHF 1'234.50", "1234.5", "CHF"),
        ("12,34,567.00", "1234567", ""),
        ("($1,200.00)", "-1200", "$"),
        ("250.00-", "-250", ""),
        ("−250", "-250", ""),
        ("250.00 CR", "-250", ""),
        ("US$5", "5", "USD"),
        ("￥８６，０００．００元", "86000", "CNY"),
        ("8.6万元", "86000", "CNY"),
        ("0.125", "0.125", ""),
        ("1.5E+06", "1500000", ""),
    ],
)
def test_an_amount_is_read_however_it_is_spelled(text, value, currency):
    assert read(text) == (Decimal(value), currency)


@pytest.mark.parametrize("text", ["1,23,4", "5%", "12 boxes", "5k", "€5 USD", "--5", "2024-01-02"])
def test_what_is_not_an_amount_is_refused(text):
    with pytest.raises(UnreadableAmount):
        read(text)


def test_the_rest_of_a_column_settles_its_decimal_mark():
    assert read("1.234", "12,50").value == 1234
    assert read("1.234", "12.50").value == Decimal("1.234")


def test_a_column_that_does_not_settle_it_names_the_flag():
    with pytest.raises(UsageError, match=r"'Amount' is ambiguous.*--decimal-mark"):
        read("1,234", "500")
    assert read("1,234", mark=DecimalMark.POINT).value == 1234


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(-(10**12), 10**12), st.sampled_from(["en", "de", "fr", "zh", "en_IN"]))
def test_money_formatted_for_any_locale_is_read_back(cents, locale):
    value = Decimal(cents) / 100
    assert read(format_currency(value, "EUR", locale=locale)) == (value, "EUR")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0123456789.,' -()+E$€万元٣\n", max_size=12))
def test_any_text_is_an_amount_or_a_clear_error(text):
    try:
        amount = read(text)
    except (UnreadableAmount, UsageError):
        return
    assert amount is None or amount.value.is_finite()
