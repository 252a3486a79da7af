"""What a text names, and which supplier a name means."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.importer.kinds import KINDS
from trunkline_suppliers.importer.loader import load
from trunkline_suppliers.importer.options import ImportOptions
from trunkline_suppliers.importer.report import ImportReport
from trunkline_suppliers.mentions.tokens import Tokens, split_words
from trunkline_suppliers.screening import lists
from trunkline_suppliers.store import SupplierStore

SUPPLIERS = """Supplier ID,Supplier Name,Other Name
V-1,Northwind Components,北风电子
V-2,"Velmora, Ltd",
V-3,Harbor Lane Freight,
V-4,Tarnwick Labs Limited,
V-5,Tarnwick Logistics B.V.,
V-6,宁波栖禾包装材料有限公司,
V-7,昆山市澄岚精密机械有限公司,
V-8,"SHANGHAI QUILLON BIOENGINEERING CO.,LTD. (QLB)",
V-9,Ostrel & Dunmarrow A/S,
V-10,Pharma Kestrelle (formerly Østervik Trading GmbH),
V-11,Twin Valves,
V-12,Twin Valves,
77,Access Orrin,
"""
LISTED = """name,kind,aliases
National Bank of Zembla,company,Banco Zembla
Bank of Zembla,company,
Zembla Shipping S.R.O.,company,
Greymarsh Ltd,company,ISA
"TARNAWI, Karim",person,
墨岭回收有限公司,company,
"""
INVOICES = """Supplier ID,Invoice,Invoice Date,Amount
V-1,INV-8812,2025-01-02,5
V-1,0049331,2025-01-03,5
V-1,2025,2025-01-04,5
V-1,20250314,2025-01-05,5
"""


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mentions")
    contracts = "Supplier ID,Contract Number\nV-1,CT/2025/014\n"
    files = {"suppliers": SUPPLIERS, "invoices": INVOICES, "contracts": contracts, "list": LISTED}
    with SupplierStore.open(folder / "s.db") as store:
        with store.database.write() as conn:
            for kind, text in files.items():
                (path := folder / f"{kind}.csv").write_text(text, encoding="utf-8")
                if kind in KINDS:
                    load(conn, KINDS[kind], [path], ImportOptions(), ImportReport())
                else:
                    lists.load(conn, [path], {})
        yield store


def found(store, text, kind="supplier", caller=LOCAL):
    mentions = store.mentions(caller, text).mentions
    return [(text[m.start : m.end], m.match, m.value) for m in mentions if m.kind == kind]


@pytest.mark.parametrize(
    ("text", "span", "match", "start_of_name"),
    [
        ("is v-1 late?", "v-1", "whole", "Northwind"),
        ("Northwind's deliveries", "Northwind", "part", "Northwind"),
        (
            "😀查一下ＮＯＲＴＨＷＩＮＤ components的风险",
            "ＮＯＲＴＨＷＩＮＤ components",
            "whole",
            "North",
        ),
        ("北风电子怎么样", "北风电子", "whole", "Northwind"),
        ("is Ve\u0301lmora OK?", "Ve\u0301lmora", "whole", "Velmora"),
        ("and Velmora too?", "Velmora", "whole", "Velmora"),
        ("pay Velmora Limited now", "Velmora Limited", "whole", "Velmora"),
        ("pay Velmora GmbH now", "Velmora GmbH", "similar", "Velmora"),
        ("Harbor Lane again", "Harbor Lane", "part", "Harbor"),
        ("Harbour Lane Freight", "Harbour Lane Freight", "similar", "Harbor"),
        ("栖禾包装最近怎样", "栖禾包装", "part", "宁波"),
        ("栖禾包括在内吗", "栖禾", "part", "宁波"),
        ("昆山澄岚公司呢", "昆山澄岚公司", "part", "昆山"),
        ("澄蓝精密呢", "澄蓝精密", "similar", "昆山"),
        ("quillon", "quillon", "part", "SHANGHAI"),
        ("ask QLB", "QLB", "part", "SHANGHAI"),
        ("Ostrel and Dunmarrow as of May", "Ostrel and Dunmarrow", "whole", "Ostrel"),
        ("Ostervik Trading", "Ostervik Trading", "part", "Pharma"),
        ("I have no access", "access", "part", "Access"),
        ("the top 77 suppliers", "77", "part", "Access"),
    ],
)
def test_a_supplier_is_found_as_people_write_it(named, text, span, match, start_of_name):
    [(written, how, value)] = found(named, text)
    assert (written, how) == (span, match) and value.startswith(start_of_name)


@pytest.mark.parametrize(
    "text",
    [
        "宁波的包装和精密机械",
        "昆山市",
        "Labs, Pharma, Shanghai, Ltd",
        "Northwest",
        "V-100",
        "OPS-77",
        "",
    ],
)
def test_a_place_a_trade_or_a_piece_of_a_code_is_no_supplier(named, text):
    assert found(named, text) == []


def test_a_part_of_several_names_gives_each_and_twins_are_given_by_id(named):
    assert [value for *_, value in found(named, "tarnwick")] == [
        "Tarnwick Labs Limited",
        "Tarnwick Logistics B.V.",
    ]
    assert [value for *_, value in found(named, "Twin Valves")] == ["V-11", "V-12"]


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("Screen national bank of ZEMBLA.", ["national bank of ZEMBLA"]),
        ("National Bank of Zembla Shipping", ["National Bank of Zembla", "Zembla Shipping"]),
        ("查Zembla Shipping, SRO和Karim Tarnawi", ["Zembla Shipping, SRO", "Karim Tarnawi"]),
        ("墨岭回收在名单上吗", ["墨岭回收"]),
        ("Greymarsh is a National Bank", []),
    ],
)
def test_a_listed_name_is_found_whole_and_longest(named, text, spans):
    assert found(named, text, "listed") == [(span, "whole", span) for span in spans]


def test_numbers_are_found_but_not_in_dates_and_amounts(named):
    assert found(named, "inv 8812,49331 or 2025, not 2025-03-14 or 49331.50", "invoice") == [
        ("inv 8812", "whole", "INV-8812"),
        ("49331", "whole", "0049331"),
        ("2025", "part", "2025"),
    ]
    assert found(named, "合同ct-2025-014呢", "contract") == [
        ("ct-2025-014", "whole", "CT/2025/014")
    ]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *[(name, "V-1") for name in ("v-1", "northwind", "Northwind Components Inc.", "北风")],
        ("Tarnwick Labs", "V-4"),
        ("栖禾有限公司", "V-6"),
        *[(name, None) for name in ("Northwest Components", "Northwind Trading", "Northwnd")],
        *[(name, None) for name in ("Tarnwick", "Twin Valves", "Velmora GmbH", "包装", "")],
    ],
)
def test_a_name_means_a_supplier_only_if_all_of_it_fits_just_one(named, name, meant):
    result = named.find(LOCAL, name).meant
    assert (result and result.id) == meant


def test_mentions_follow_imports_and_tenants(store, import_rows):
    text, east = "Orrin R-100", Caller("clerk", attributes={"tenant": "east"})
    assert store.mentions(LOCAL, text).mentions == []
    invoice = "Supplier,Invoice,Invoice Date,Amount\nOrrin Valves,R-100,2025-01-02,5\n"
    import_rows("invoices", invoice, tenant="west")
    assert [m.kind for m in store.mentions(LOCAL, text).mentions] == ["supplier", "invoice"]
    assert store.mentions(east, text).mentions == []
    import_rows("invoices", invoice, tenant="east")
    assert found(store, text, caller=east) == [("Orrin", "part", "Orrin Valves")]
    assert store.find(east, "Orrin").meant and not store.find(LOCAL, "Orrin").meant


PIECES = st.sampled_from([*SUPPLIERS.replace(",", " ").split(), *LISTED.split(), " ", "(", "'s"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(PIECES | st.text(max_size=4), max_size=12).map("".join))
def test_any_text_gives_ordered_spans_whose_values_other_tools_take(named, text):
    mentions = named.mentions(LOCAL, text).mentions
    assert [m.start for m in mentions] == sorted(m.start for m in mentions)
    assert split_words(text) == Tokens(text).words
    for each in mentions:
        assert 0 <= each.start < each.end <= len(text)
        if each.kind == "supplier":
            assert named.find(LOCAL, each.value).meant


@settings(derandomize=True, deadline=None)
@given(st.text(max_size=20), st.text(max_size=20))
def test_a_name_is_found_whatever_surrounds_it(named, before, after):
    spans = found(named, f"{before} ; Harbor Lane Freight ; {after}")
    assert ("Harbor Lane Freight", "whole", "Harbor Lane Freight") in spans
