"""Matching names. All parties are made up."""

import pytest
from anyascii import anyascii
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_suppliers.screening.entries import Entry
from trunkline_suppliers.screening.index import Index


def hits(asked, listed, kind):
    return Index([Entry(listed, kind)]).search(asked, kind, 10)


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Velmora Trading Limited", "VELMORA TRADING LTD."),
        ("OOO Velmora", "Velmora L.L.C."),
        ("Velmora Sp. z o.o.", "Velmora Gesellschaft mit beschränkter Haftung"),
        ("Общество с ограниченной ответственностью «Велмора»", "VELMORA LLC"),
        ("Velmorra Intl", "The Velmora International Company"),
        ("Velmora Technologes", "Velmora Technologies"),
        ("Velmora", "Velmora Technologies Co., Ltd."),
        ("Tarn Wick Shipping", "Tarnwick Shipping"),
        ("Ostrel Twenty-One", "Ostrel 21"),
        ("Kelbin Ltd (formerly Velmora Ltd)", "Velmora Ltd"),
        ("Velmora Steel Works (VSW)", "Velmora Steel Works"),
        ("QZT", "QZT Corporation"),
        ("QZT Corp.", "QZT Corporation"),
        ("Global Trading Ltd", "Global Trading Limited"),
        ("深圳市岚驰科技有限公司", "岚驰科技股份有限公司"),
        ("岚驰", "岚驰科技有限公司"),
        ("嵐馳貿易有限公司", "岚驰贸易有限公司"),
        ("Shenzhen Lanchi Technology Co., Ltd.", "深圳市岚驰科技有限公司"),
    ],
)
def test_a_company_is_found_under_another_spelling(asked, listed):
    assert hits(asked, listed, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("QZT Aviation", "QZR Aviation"),
        ("QZT GmbH", "QZT Ltd"),
        ("Global Ltd", "Global"),
        ("Global Trading", "Global Trading Services"),
        ("Velmora International Trading", "Ostrel International Trading"),
        ("Velmora Bank of Iran", "Velmora Bank of Iraq"),
        ("Ostrel 21", "Ostrel 22"),
        ("Ltd", "Velmora Ltd"),
        ("深圳市岚驰科技有限公司", "深圳市岚峰科技有限公司"),
        ("科技有限公司", "岚驰科技有限公司"),
    ],
)
def test_short_or_generic_company_names_raise_no_alarm(asked, listed):
    assert not hits(asked, listed, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Dr. Yuri Velmorov", "VELMOROV, Iouri"),
        ("Юрий Велморов", "Yuriy Petrovich Velmorov"),
        ("V. Velmorov", "Viktor Velmorov"),
        ("Abdul Karim Tarnawi", "Abdulkarim al-Tarnawi"),
        ("Osama Tarnawe", "Usama Tarnawi"),
        ("كريم ترناوي", "Karim Tarnawi"),
        ("كريم بن سالم الترناوي", "Karim bin Salim al-Tarnawi"),
        ("Lanchi Wen", "温岚驰"),
        ("Kim Sol-dong", "김설동"),
    ],
)
def test_a_person_is_found_under_another_spelling(asked, listed):
    assert hits(asked, listed, "person")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Anna Velmorov", "Viktor Velmorov"),
        ("Viktor", "Viktor Velmorov"),
        ("Kim Sol-dong", "Kim Tong"),
        ("V. V.", "Viktor Velmorov"),
        ("Viktor Petrovich Velmorov", "Viktor Ivanovich Velmorov"),
        ("温岚峰", "温岚驰"),
    ],
)
def test_sharing_part_of_a_name_does_not_make_one_person(asked, listed):
    assert not hits(asked, listed, "person")


def test_a_hit_explains_its_alias_and_each_word():
    index = Index([Entry("Ostrel SA", "company", ("Velmora Tarnwick Shipping",))])
    [hit] = index.search("Velmorra Tarnwick Ltd", "company", 10)
    assert hit.explanation == (
        "listed also as 'Velmora Tarnwick Shipping'; same: tarnwick; "
        "alike: velmorra ~ velmora (0.95); only on the list: shipping; legal form: ltd and none"
    )


def test_an_acronym_among_the_aliases_matches_only_itself():
    index = Index([Entry("Quorn Zeal Tribune", "company", ("QZT",))])
    assert index.search("QZT", "company", 10)
    assert not index.search("QZT Ltd", "company", 10)


def test_the_kind_narrows_the_search():
    index = Index([Entry("Velmora", kind) for kind in ("person", "company", "other", None)])
    assert {hit.entry.kind for hit in index.search("Velmora", "company", 10)} == {"company", None}
    assert len(index.search("Velmora", None, 10)) == 4


def test_the_exact_name_comes_first_among_hundreds_like_it():
    crowd = [Entry(f"Karim Tarnawi {a}{b}ul", "person") for a in "bcdfghjklm" for b in "aeioulrnst"]
    index = Index([*crowd, Entry("Karim Tarnawi", "person"), *crowd])
    found = index.search("Karim Tarnawi", "person", 3)
    assert [hit.score for hit in found] == [1, 0.96, 0.96]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.text(max_size=30) | st.text("abcelo .,12岚驰公司김بن", max_size=12),
    st.sampled_from(["person", "company"]),
)
def test_any_name_with_a_letter_finds_itself(name, kind):
    scores = [hit.score for hit in hits(name, name, kind)]
    assert scores == [1] or not any(each.isalpha() for each in anyascii(name))
