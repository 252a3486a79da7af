"""Matching names. All parties are made up."""

import pytest
from anyascii import anyascii
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trunkline_suppliers.screening.entries import Entry
from trunkline_suppliers.screening.index import WatchlistIndex
from trunkline_suppliers.screening.names import is_name


def hits(asked, listed, kind):
    return WatchlistIndex([Entry(listed, kind)]).search(asked, kind, 10)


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
    index = WatchlistIndex([Entry("Ostrel SA", "company", ("Velmora Tarnwick Shipping",))])
    [hit] = index.search("Velmorra Tarnwick Ltd", "company", 10)
    assert hit.explanation == (
        "listed also as 'Velmora Tarnwick Shipping'; same: tarnwick; "
        "alike: velmorra ~ velmora (0.95); only on the list: shipping; legal form: ltd and none"
    )


def test_an_acronym_among_the_aliases_matches_only_itself():
    index = WatchlistIndex([Entry("Quorn Zeal Tribune", "company", ("QZT",))])
    assert index.search("QZT", "company", 10)
    assert not index.search("QZT Ltd", "company", 10)


def test_the_kind_narrows_the_search():
    index = WatchlistIndex(
        [Entry("Velmora", kind) for kind in ("person", "company", "other", None)]
    )
    assert {hit.entry.kind for hit in index.search("Velmora", "company", 10)} == {"company", None}
    assert len(index.search("Velmora", None, 10)) == 4


def test_the_exact_name_comes_first_among_hundreds_like_it():
    crowd = [Entry(f"Karim Tarnawi {a}{b}ul", "person") for a in "bcdfghjklm" for b in "aeioulrnst"]
    index = WatchlistIndex([*crowd, Entry("Karim Tarnawi", "person"), *crowd])
    found = index.search("Karim Tarnawi", "person", 3)
    assert [hit.score for hit in found] == [1, 0.96, 0.96]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.text(max_size=30) | st.text("abcelo .,12岚驰公司김بن", max_size=12),
    st.sampled_from(["person", "company"]),
)
@example("公司", "company")
def test_any_name_with_a_letter_finds_itself(name, kind):
    scores = [hit.score for hit in hits(name, name, kind)]
    has_letter = any(each.isalpha() for each in anyascii(name))
    # A Chinese legal form alone has no word to compare. Screening reports it as not screened.
    is_only_a_form = "公司" in name and not is_name(name)
    assert scores == [1] or not has_letter or is_only_a_form


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Tarn Lakes Business Co", "COMPAGNIE AERIENNE DU TARN (CAT) ; TARN LAKES BUSINESS (TLB)"),
        ("Compagnie Aerienne du Tarn", "COMPAGNIE AERIENNE DU TARN (CAT) ; TARN LAKES BUSINESS"),
        ("Jund al-Velmor in Ostrel", "JUND AL-VELMOR IN OSTREL (JAV-O, JAV-South East Ostrel)"),
        ("Kelbin Exchange", "KELBIN EXCHANGE (BRANCH LOCATED IN OSTREL, TARN REPUBLIC)"),
        ("Kelbin Commercial Impex", "KELBIN COMMERCIAL IMPEX (KCI) LTD"),
        ("Velmora Relief", "VELMORA RELIEF: OSTREL BRANCH"),
        ("Velmora Front", "جبهة فلمورا (the Tarn Front; Velmora Front (VF))"),
        ("Tarn Front", "جبهة فلمورا (the Tarn Front"),
        ("جبهة فلمورا", "جبهة فلمورا (the Tarn Front; Velmora Front)"),
        ("Harakat Velmora", "HARAKAT VELMORA / HUV"),
        ("Tarn Atomic Centre", "VELMORA FUEL CENTRE (VFC) AND TARN ATOMIC CENTRE (TAC)"),
        ("HUV", "HARAKAT VELMORA / HUV"),
        ("Lanchi Alloy Co", "Lanchi Alloy Co., Ltd., Guiyang, Guizhou"),
        ("Lanchi Alloy", "Lanchi Alloy, Xiyuan District, Gucheng County, Hebei, China 253800"),
        ("Velmora Steel (do not use)", "VELMORA STEEL"),
        ("Velmora Steel Ltd Ostrel Branch", "VELMORA STEEL"),
        ("Kelbin Ltd t/a Velmora Steel", "VELMORA STEEL"),
        ("岚驰阀门有限公司昆山分公司", "岚驰阀门有限公司"),
        ("岚驰阀门有限公司", "岚驰阀门（昆山）有限公司"),
    ],
)
def test_a_company_is_found_without_what_was_added_to_its_name(asked, listed):
    assert hits(asked, listed, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Karim Tarnawi", "Karim Tarnawi (false identity related to passport 434021161)"),
        ("Safia Tarnawi", "Safia Tarnawi, born 1 Jan. 1953 (Oman passport no. 038, expiry 2024)"),
        ("Akhtar Velmor", "Akhtar Velmor son of Noor Kelbin Tarn Ostrel Khan (اختر)"),
        ("温岚驰", "Wen Tiesan (温岚驰)"),
        ("Javad Kelbini", "Mohammad Ostrel b) Javad Kelbini"),
        ("Tarnawi", "Haji Tarnawi"),
        ("Mohd Tarnawi", "Mohammed Tarnawi"),
        ("Vktr Velmorov", "Viktor Velmorov"),
        ("Abdulkarim Salim al-Tar", "Abdulkarim Salim al-Tarnawi Kelbini"),
    ],
)
def test_a_person_is_found_without_a_note_or_with_a_word_shortened(asked, listed):
    assert hits(asked, listed, "person")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("TARNOIL OIL COMP", "Tarnoil Oil Company"),
        ("Velmora Comp", "Velmora Computers"),
        ("ZORVEX ENRGY TECH & SRVCES LTD", "Zorvex Energy Technology & Services Limited"),
        ("Zorvex Petrol Eqpt", "Zorvex Petroleum Equipment"),
        ("Zorvex Equip", "Zorvex Eqpt"),
        ("Zorvex Refin", "Zorvex Refineries"),
        ("VLMR SHPPNG", "Velmora Shipping"),
        ("Cmrcl Bk of Ostrel", "Commercial Bank of Ostrel"),
        ("Velmora Pvt Lmtd", "Velmora Private Limited"),
        ("VELMORA SHIPPING LIMITED LIAB", "Velmora Shipping LLC"),
        (
            "ZORVEX HEAVY MACHINERY & TURBI",
            "Zorvex Heavy Machinery and Turbine Blade Casting Works",
        ),
        ("ZORVEX KELBIN TARNWICK FOUNDRY", "JSC Zorvex Kelbin Tarnwick Foundry Ostrel Velmora"),
        ("岚驰阀门有限责任公", "岚驰阀门有限公司"),
        ("岚驰阀门股份有", "岚驰阀门股份有限公司"),
        ("TARN COMP LTD", "Tarn Company Limited"),
        ("UABVELMORA", "Velmora UAB"),
        ("JSCVELMORA", "JSC VELMORA"),
        ("OOOVELMORA STEEL", "Velmora Steel LLC"),
        ("VELMORALTD", "Velmora Limited"),
        ("VELMORACOLTD", "Velmora"),
        ("Tarn SteelGmbH", "Tarn Steel"),
        ("VELMORAS.A.", "Velmora S.A."),
        ("J.S.C.VELMORA", "Velmora JSC"),
        ("TARNANDKELBINFOUNDRYWORKSLTD", "Tarn and Kelbin Foundry Works Ltd"),
        ("TARNAG", "Tarn AG"),
        ("BANKOFVELMORALTD", "Bank of Velmora Ltd"),
        ("Velmora有限公司", "Velmora Ltd"),
        ("Lanchiyouxiangongsi", "岚驰有限公司"),
        ("岚驰投资合伙企业（有限合伙）", "岚驰投资"),
    ],
)
def test_a_shortened_word_or_joined_form_hides_nothing_on_either_side(one, other):
    assert hits(one, other, "company") and hits(other, one, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Sun Pharma", "Sunrise Pharma"),
        ("Velm", "Velmora"),
        ("Tesco", "Tes Ltd"),
        ("International Trading", "International Trading House of Velmora"),
        ("Velmora Bank (Kenya) Ltd", "Velmora Bank (Tanzania) Ltd"),
        ("Velmora Tarn Bank (Kenya) Ltd", "Velmora Tarn Bank Japan Ltd"),
        ("Kelbin Steel (Kenya)", "Velmora Relief (Kenya)"),
        ("Kenya Ltd", "Velmora Relief (Kenya)"),
        ("Kelbin J/V", "Velmora J/V"),
    ],
)
def test_a_shared_start_or_bracket_raises_no_alarm(asked, listed):
    assert not hits(asked, listed, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("AMSTELFARMA B.V.", "AMSTELFARMA, Boris Viktor"),
        ("AMSTELFARMA B.V.", "A., Boris V."),
        ("Velmora S.p.A.", "VELMORA, Sergio Pablo Antonio"),
        ("Velmora A/S", "VELMORA, Anna Sofia"),
        ("Velmora S.A. de C.V.", "VELMORA, Sergio Antonio"),
        ("Velmora S.A. (Spain)", "VELMORA, Sergio Antonio"),
    ],
)
def test_a_legal_form_is_not_taken_for_initials(asked, listed):
    assert not WatchlistIndex([Entry(listed, "person")]).search(asked, None, 10)
    assert not WatchlistIndex([Entry(asked, None)]).search(listed, None, 10)


@pytest.mark.parametrize(
    ("asked", "kind", "listed"),
    [
        ("Velmora S.A.", "person", "VELMORA, Sergio Antonio"),
        ("S.A. Velmora", None, "VELMORA, Sergio Antonio"),
        ("Velmorov S.A.", None, "VELMOROV, Sergei Antonovich"),
        ("Velmora, S.A.", None, "VELMORA, S.A."),
    ],
)
def test_initials_that_spell_a_legal_form_still_find_a_person(asked, kind, listed):
    assert WatchlistIndex([Entry(listed, "person")]).search(asked, kind, 10)


def test_a_weak_alias_must_match_closely_and_is_named_as_weak():
    index = WatchlistIndex([Entry("Karim Tarnawi", "person", weak_aliases=("Abu Kelbin", "Chato"))])
    [hit] = index.search("Abou Kelbin", None, 10)
    assert (hit.alias, hit.weak) == ("Abu Kelbin", True)
    assert not any(index.search(name, None, 10) for name in ("Abu Kelbin Ostrel", "Sato"))


def test_part_of_the_main_name_is_no_alias():
    [hit] = hits("Jund al-Velmor", "JUND AL-VELMOR (JAV-O)", "company")
    assert (hit.alias, hit.score) == (None, 0.99)
    assert "listed name read as 'JUND AL-VELMOR'" in hit.explanation


WORDS = st.lists(st.text("abdeiklmnorstuv", min_size=4, max_size=9), min_size=2, max_size=6)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(WORDS, st.sampled_from(["{} ({})", "{} ; {}", "{1}; {0}", "{} [{}", "{}（{}）"]), WORDS)
def test_no_addition_hides_a_name(words, layout, added):
    name = " ".join(words)
    listed = layout.format(name, " ".join(added))
    assert hits(name, listed, "company") and hits(listed, name, "company")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("ab ()[];/:,-.&岚公司", max_size=40), st.text("ab ()[];/:,-.&岚公司", max_size=40))
def test_any_punctuation_gives_scores_within_the_documented_range(asked, listed):
    found = WatchlistIndex([Entry(listed, None)]).search(asked, None, 10)
    assert all(0.8 <= hit.score <= 1 for hit in found)


@pytest.mark.parametrize(
    "written",
    [
        "100234 VELMORA",
        "V100234_VELMORA",
        "VELMORA #2",
        "Velmora 91310000MA1FL0XX2B",
        "***DO NOT USE*** VELMORA",
        "ZZ_VELMORA",
        "VELMORA USD BLOCKED",
        "Velmora in liquidation",
        "M/s. Velmora",
        "Messrs Velmora",
        "Velmora, Tehran, Iran",
        "Velmora Hamburg Branch",
        "Velmora Attn: Anna Kelbin",
        "Velmora Pty Ltd ATF Kelbin Family",
        "Velmora\n12 Harbour Road\nOstrel",
        "Velmora W.L.L.",
        "Velmora FZ LLC",
        "Velmora San. ve Tic. Ltd. Şti.",
        "Velmora S.A.P.I. de C.V.",
        "Joint Stock Co Velmora",
        "Velmora™",
        "VELM0RA",
        "Velm&oacute;ra",
        "VelmÃ³ra",
        "Velm?ra",
    ],
)
def test_what_a_vendor_file_does_to_a_name_hides_it_on_neither_side(written):
    assert hits(written, "VELMORA LLC", "company") and hits("Velmora", written, "company")


def test_letters_that_only_look_latin_hide_nothing():
    assert hits("\u0421\u041e\u0420\u041d\u0410N Steel", "COPHAN STEEL", "company")


def test_a_record_number_does_not_hide_a_name_that_lacks_a_word():
    assert hits("100234 Velmora", "Velmora Trading", "company")
    assert hits("100234 Viktor Velmorov", "VELMOROV, Viktor Petrovich", "person")


def test_a_listed_name_within_a_longer_one_matches_with_the_lowest_score():
    [hit] = hits("Ets Velmora Air Ostrel Kelbin", "VELMORA AIR", "company")
    assert (hit.score, hit.explanation) == (0.8, "the listed name is in the name given")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Kelbin Global Trading Services Ostrel", "Global Trading Services"),
        ("Blue Fox Kelbin Bakery", "Blue Fox"),
        ("Velmora Kelbin Ostrel Air", "Velmora Air"),
        ("Tarn 10001", "Tarn 10002"),
        ("Tarn 2020", "Tarn"),
        ("Eurotarn", "Tarn"),
        ("Kelbin Ltd DO NOT USE", "Velmora Ltd DO NOT USE"),
    ],
)
def test_common_words_numbers_and_marks_raise_no_alarm(asked, listed):
    assert not hits(asked, listed, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("Eng. Karim Tarnawi, PhD", "TARNAWI, Karim Salim"),
        ("ИП Велморов В.П.", "VELMOROV, Viktor Petrovich"),
        ("VELMOROV VA", "VELMOROV, Viktor Antonovich"),
        ("Velmora Ip Tarn", "IP, Velmora"),
        ("JP Velmora", "Jean-Paul Velmora"),
        ("Mohd Tarnawi", "Muhammad Tarnawi"),
        ("Abdelkarim Tarnawi", "TARNAWI, 'Abd al-Karim"),
        ("Abdurrahim Tarnawi", "Abd al-Rahim Tarnawi"),
        ("ViktorVelmorov", "VELMOROV, Viktor Petrovich"),
        ("VIKTORPETROVICHVELMOROV", "VELMOROV, Viktor Petrovich"),
    ],
)
def test_a_person_is_found_as_a_vendor_file_writes_the_name(asked, listed):
    assert hits(asked, listed, "person")


@pytest.mark.parametrize("asked", ["Velmora BV", "Velmora Li"])
def test_a_legal_form_or_short_name_is_not_split_into_initials(asked):
    listed = ("VELMORA, Boris Viktor", "VELMORA, Luis Ignacio")
    assert not WatchlistIndex([Entry(each, "person") for each in listed]).search(asked, None, 10)


def test_a_joined_arabic_name_is_found_among_hundreds_that_share_its_other_word():
    crowd = [Entry(f"Ahmad {a}{b}ul", "person") for a in "bcdfghjklm" for b in "aeioulrnst"]
    index = WatchlistIndex([*crowd, Entry("ABD AL-VELMOR, Ahmad", "person")])
    [hit] = index.search("Ahmad Abdelvelmor", "person", 10)
    assert hit.entry.name == "ABD AL-VELMOR, Ahmad"


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("Velmora Shipping HK Ltd", "VELMORA SHIPPING HONGKONG LTD"),
        ("Velmora Shipping (H.K.) Co., Ltd.", "Velmora Shipping (Hong Kong) Limited"),
        ("HK Electronics", "Hong Kong Electronics"),
        ("Lanchi (HK) Ltd", "岚驰（香港）有限公司"),
        ("Ningbo Lanchi I/E Co., Ltd.", "Ningbo Lanchi Import and Export Co"),
        ("China National Textile I&E Corp", "China National Textile Import-Export Corp"),
        ("Velmora M.E. Co", "Velmora Middle East Co."),
        ("Velmora ME", "Velmora Middle East FZE"),
        ("Royal Steel I/E", "Royal Steel Import and Export"),
        ("Lanchi S&T Co", "Lanchi Science and Technology Co"),
        ("HK Lanchi I/E Ltd", "Hong Kong Lanchi Import & Export Ltd"),
        ("Velmora HVAC", "Velmora Heating Ventilation and Air Conditioning"),
    ],
)
def test_adjacent_words_match_their_initials_in_either_direction(short, long):
    assert hits(short, long, "company") and hits(long, short, "company")


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("VT Trading", "Velmora Tarnwick Trading"),
        ("VT Medical Systems", "Velmora Tarnwick Medical Systems"),
        ("VT Ltd", "Velmora Tarnwick Ltd"),
        ("Ostrel ME", "Velmora Middle East"),
        ("Velmora EM Tools", "Velmora Middle East Tools"),
        ("Velmora HK Kelbin", "Velmora Hong Kong Ostrel"),
    ],
)
def test_initials_match_only_if_the_rest_is_distinctive_and_the_same(short, long):
    assert not hits(short, long, "company") and not hits(long, short, "company")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("广州墨岭五金厂", "广州岚峰五金有限公司（原广州墨岭五金厂）"),
        ("广州墨岭五金厂", "广州岚峰五金有限公司（原名称：广州墨岭五金厂）"),
        ("深圳市宝安区岚峰科技有限公司", "深圳市岚峰科技有限公司"),
        ("深圳宝安区岚峰科技有限公司", "深圳市岚峰科技有限公司"),
        ("浙江省金华市浦江县岚峰水晶厂", "浙江省金华市岚峰水晶厂"),
        ("东莞市长安镇岚峰模具厂", "东莞市岚峰模具厂"),
        ("宁波墨岭五金厂", "上海岚峰化工有限公司、宁波墨岭五金厂"),
        ("Kelbin SA", "Quorvane Ltd, Ostrel GmbH and Kelbin SA"),
    ],
)
def test_a_former_name_a_district_or_a_second_company_hides_no_name(one, other):
    assert hits(one, other, "company") and hits(other, one, "company")


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ("深圳市宝安区岚峰科技有限公司", "深圳市宝安区墨岭科技有限公司"),
        ("材料有限公司", "岚峰化工有限公司（原材料）"),
        ("野岚峰有限公司", "原野岚峰有限公司"),
    ],
)
def test_a_district_or_a_word_that_starts_like_formerly_makes_no_match(asked, listed):
    assert not hits(asked, listed, "company")
