from decimal import Decimal
from pathlib import Path

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import UsageError
from trunkline_common.tables import Amounts, DecimalMark, UnreadableAmount
from trunkline_common.tables.unit_notes import units_in_note
from trunkline_common.tables.units import merge_units, split_unit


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
        ("1.200,- €", "1200", "EUR"),
        ("<250.00>", "-250", ""),
        ("250.00 Dr", "250", ""),
        ("EUR 2,5 Mio.", "2500000", "EUR"),
    ],
)
def test_an_amount_is_read_however_it_is_spelled(text, value, currency):
    assert read(text) == (Decimal(value), currency)


@pytest.mark.parametrize("text", ["1,23,4", "5%", "12 boxes", "5k", "€5 USD", "--5", "2024-01-02"])
def test_what_is_not_an_amount_is_refused(text):
    with pytest.raises(UnreadableAmount):
        read(text)


def test_the_rest_of_a_column_decides_its_decimal_mark():
    assert read("1.234", "12,50").value == 1234
    assert read("1.234", "12.50").value == Decimal("1.234")


def test_an_ambiguous_column_names_the_flag():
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


@pytest.mark.parametrize(("text", "value"), [("8.6", 86000), ("8.6万", 86000), ("500元", 500)])
def test_a_cells_own_unit_is_not_multiplied_by_its_columns(text, value):
    assert Amounts(Path("x.csv"), list).read("Amount", text, 10_000).value == value


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        *(("金额（万元）", (10**4, "CNY")), ("金额万元", (10**4, "CNY"))),
        *(("金额/千元", (1000, "CNY")), ("金额(单位:万美元)", (10**4, "USD"))),
        *(("金额（含税，万元）", (10**4, "CNY")), ("Amount in kEUR", (1000, "EUR"))),
        *(("Amount ('000)", (1000, "")), ("Amount [TEUR]", (1000, "EUR"))),
        *(("Amount (in thousands of USD)", (1000, "USD")), ("Amount ($m)", (10**6, "$"))),
        *(("AmountUSD", (1, "USD")), ("amount (gbp)", (1, "GBP"))),
        *(("Amount (all)", None), ("Amount", None), ("Net amount 2000", None)),
    ],
)
def test_a_header_may_give_the_unit(header, unit):
    assert split_unit(header)[1] == unit


@pytest.mark.parametrize(
    ("note", "unit"),
    [
        ("编制单位：采购部     单位：万元", (10**4, "CNY")),
        ("金额单位：人民币千元 2024年12月", (1000, "CNY")),
        ("采购合同台账（万元）", (10**4, "CNY")),
        ("注：本表金额单位为亿元。", (10**8, "CNY")),
        ("币种：美元，单位：万", (10**4, "USD")),
        ("All amounts in EUR thousands", (1000, "EUR")),
        ("(in millions of US dollars, unless stated)", (10**6, "USD")),
        ("Spend report EUR '000", (1000, "EUR")),
        ("Beträge in Tsd. €", (1000, "EUR")),
        ("Amounts in 1,000 CHF", (1000, "CHF")),
        ("Currency: GBP", (1, "GBP")),
        *(
            (note, (1, ""))
            for note in ("编制单位：万达采购部", "100万元以上的合同", "五十万元以上")
        ),
        *((note, (1, "")) for note in ("Contracts over 5 million EUR", "Orders in Thousand Oaks")),
        *((note, (1, "")) for note in ("Invoices over 1,000 EUR", "Invoices in ALL plants")),
        *((note, (1, "")) for note in ("Company code: 1000", "Suppliers (1,000)", "Unit: 1000")),
    ],
)
def test_a_note_may_give_the_unit_and_a_threshold_gives_none(note, unit):
    assert merge_units(list(units_in_note(note))) == unit
