"""Importing watchlists and screening against them. All parties are made up."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

import trunkline_suppliers
from released_stores import writing_at_0002
from trunkline_common.database import Database
from trunkline_common.errors import Failure, TrunklineError
from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.cli import app
from trunkline_suppliers.period import Period
from trunkline_suppliers.screening import lists
from trunkline_suppliers.screening.screener import Screener

TODAY = date.today()
MIGRATIONS = Path(trunkline_suppliers.__path__[0], "migrations")
EMPTY = ",-0- " * 8
SDN = (
    f'1,"VELMORA SHIPPING CO., LTD.",-0- ,"ONE] [TWO"{EMPTY}\r\n'
    f'2,"TARNAWI, Karim","individual","ONE"{EMPTY}\r\n'
    f'3,"OSTREL","vessel","ONE"{EMPTY}\r\n\x1a'
)
ALT = '1,7,"aka","KELBIN FREIGHT",-0- \r\n\x1a'
UN = """<?xml version="1.0" encoding="UTF-8"?>
<CONSOLIDATED_LIST dateGenerated="2020-02-27T00:00:09.554Z"><INDIVIDUALS><INDIVIDUAL>
<FIRST_NAME>VIKTOR</FIRST_NAME><SECOND_NAME>VELMOROV</SECOND_NAME>
<REFERENCE_NUMBER>XXi.001</REFERENCE_NUMBER>
<INDIVIDUAL_ALIAS><QUALITY>Good</QUALITY><ALIAS_NAME>Anton Kelbin</ALIAS_NAME></INDIVIDUAL_ALIAS>
<INDIVIDUAL_ALIAS><QUALITY>Low</QUALITY><ALIAS_NAME>Old Uncle</ALIAS_NAME></INDIVIDUAL_ALIAS>
</INDIVIDUAL></INDIVIDUALS></CONSOLIDATED_LIST>"""


class Site:
    def __init__(self, folder, db):
        self.folder, self.screener = folder, Screener()
        self.db = Database.open(db, name="suppliers", migrations=MIGRATIONS)

    def load(self, files, mapping=None, saved_as="utf-8", **options):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_bytes(text.encode(saved_as))
        with self.db.write() as conn:
            paths = [self.folder / name for name in files]
            return "\n".join(lists.load(conn, paths, mapping or {}, **options))

    def screen(self, name, kind=None):
        with self.db.read() as conn:
            return self.screener.screen(conn, name, kind)

    def found(self, name, kind=None):
        return [(match.name, match.list) for match in self.screen(name, kind).matches]


@pytest.fixture
def site(tmp_path, db):
    site = Site(tmp_path, db)
    yield site
    site.db.close()


def test_with_no_list_a_name_is_not_screened(site):
    result = site.screen("Velmora")
    assert (result.status, result.matches, result.lists) == ("not_screened", [], [])
    assert "not screened" in result.summary


@pytest.mark.parametrize("separator", [",", "\t"])
def test_ofac_files_are_joined_in_any_order(site, separator):
    sdn, alt = (t.replace(",", separator).replace("\t ", ", ") for t in (SDN, ALT))
    assert "3 entries, 1 alias" in site.load({"alt.csv": alt, "sdn.csv": sdn})
    [match] = site.screen("Kelbin Freight", "company").matches
    assert (match.name, match.details) == ("VELMORA SHIPPING CO., LTD.", "entry 1; ONE, TWO")
    assert site.found("Karim Tarnawi", "person") == [("TARNAWI, Karim", "OFAC SDN")]
    assert site.found("Ostrel") and not site.found("Ostrel", "company")


def test_the_un_list_gives_its_own_date_and_which_aliases_are_weak(site):
    site.load({"un.xml": UN})
    assert site.found("Anton Kelbin", "person") == [("VIKTOR VELMOROV", "UN consolidated")]
    assert [match.weak_alias for match in site.screen("Old Uncle").matches] == [True]
    [edition] = site.screen("Velmora").lists
    assert (edition.date, edition.stale) == (date(2020, 2, 27), True)


@pytest.mark.parametrize(
    ("text", "saved_as", "name"),
    [
        (
            "source,type,programs,name,alt_names\nEL,Entity,X,Velmora,A; Kelbin\n",
            "utf-8",
            "US consolidated",
        ),
        (
            "id,schema,name,aliases,dataset\nx1,Company,Velmora,A;Kelbin,Tarn\n",
            "utf-8",
            "OpenSanctions Tarn",
        ),
        (
            "供应商黑名单\n\n供应商名称,类型,曾用名,原因\nVelmora,企业,Kelbin,质量不合格\n",
            "gb18030",
            "own",
        ),
        ("Vendor Name;Type;AKA\nVelmora;company;Kelbin\n;;\n", "utf-16", "own"),
    ],
)
def test_a_table_is_known_by_its_header(site, text, saved_as, name):
    site.load({"own.csv": text}, saved_as=saved_as)
    assert site.found("Kelbin", "company") == [("Velmora", name)]
    assert not site.found("Kelbin", "person")


def test_other_columns_can_be_mapped_and_a_skipped_row_is_named(site):
    said = site.load(
        {"own.csv": "Wer,Art\nVelmora,person\n,person\n"}, {"name": "Wer", "kind": "Art"}
    )
    assert "line 3: skipped" in said
    assert site.found("Velmora", "person") and not site.found("Velmora", "company")


def test_a_running_screener_follows_a_new_edition_and_a_removal(site):
    site.load({"blacklist-2025-01.csv": "name\nVelmora\n"})
    assert site.found("Velmora") == [("Velmora", "blacklist")]
    assert "1 name added, 1 removed" in site.load({"Blacklist 2025-02.csv": "name\nKelbin\n"})
    with ThreadPoolExecutor(4) as pool:
        assert list(map(len, pool.map(site.found, ["Velmora", "Kelbin"] * 4))) == [0, 1] * 4
    with site.db.write() as conn:
        lists.remove(conn, "blacklist")
    assert site.screen("Kelbin").lists == []


def test_importing_twice_or_as_a_dry_run_changes_nothing(site):
    site.load({"own.csv": "name\nVelmora\n"})
    before = site.screen("Velmora")
    site.load({"own.csv": "name\nVelmora\n"})
    site.load({"own.csv": "name\nKelbin\n"}, dry_run=True)
    assert site.screen("Velmora") == before


def test_a_published_list_goes_stale_sooner_than_ones_own(site):
    site.load({"sdn.csv": SDN, "own.csv": "name\nA\n"}, edition=date.today() - timedelta(60))
    assert {e.name: e.stale for e in site.screen("A").lists} == {"OFAC SDN": True, "own": False}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"alt.csv": ALT}, "Give sdn.csv"),
        ({"sdn.csv": SDN[:-20]}, "line 3.*cut off"),
        ({"sdn.csv": SDN, "alt.csv": ALT.replace("1,7", "9,7")}, "entry 9"),
        ({"sdn.csv": "x" + SDN}, "line 1.*edited"),
        ({"un.xml": UN[:-30]}, "cannot be read"),
        ({"un.xml": "<sdnList/>"}, "not the UN's"),
        ({"un.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a/>'}, "entities"),
        ({"own.csv": "name\n"}, "lists no names"),
        ({"own.csv": "name\nKelbin, Anton\n"}, "line 2.*more cells"),
        ({"own.csv": "name\n" + "x" * 1001}, "1,000 characters"),
        (
            {"own.csv": "Wer,Art\nKelbin,company\nOstrel,person\nTarn,company\n"},
            "is a kind, not a name",
        ),
        ({"own.csv": "Wer\nKelbin\n"}, "--map name="),
        ({"own.csv": "Name 6,Name 1\nKelbin,Anton\n"}, "neither Unique ID nor Group ID"),
    ],
)
def test_a_bad_file_is_refused_and_the_old_edition_stays(site, files, cause):
    site.load({"old.csv": "name\nVelmora\n"}, name="ours")
    with pytest.raises(TrunklineError, match=cause):
        site.load(files, name="ours")
    assert site.found("Velmora") == [("Velmora", "ours")]


def test_an_overlong_name_is_refused(site):
    with pytest.raises(Failure, match="1,000"):
        site.screen("x" * 1001)


def test_one_sheet_of_a_workbook_can_be_chosen(site, db):
    book = openpyxl.Workbook()
    for title, name in (("old", "Velmora"), ("new", "Kelbin")):
        sheet = book.create_sheet(title)
        sheet.append(["name"])
        sheet.append([name])
    book.save(site.folder / "own.xlsx")
    command = ["import", "watchlist", str(site.folder / "own.xlsx"), "--sheet", "new"]
    assert CliRunner().invoke(app, [*command, "--db", str(db)]).exit_code == 0
    assert site.found("Kelbin") and not site.found("Velmora")


def ofac(numbers, programme="ONE", end="\x1a"):
    return "".join(f'{n},"VELMORA {n}",-0- ,"{programme}"{EMPTY}\r\n' for n in numbers) + end


def aliases(numbers, end="\x1a"):
    return "".join(f'{n},{n},"aka","KELBIN {n}",-0- \r\n' for n in numbers) + end


@pytest.mark.parametrize(
    ("file", "text", "edition"),
    [
        ("sdn.csv", SDN, None),
        ("own.csv", "name\nVelmora\n", None),
        ("sdn_2024-03-02.csv", SDN, date(2024, 3, 2)),
        ("20240302-own.csv", "name\nVelmora\n", date(2024, 3, 2)),
        ("sdn_2099-03-02.csv", SDN, None),
        ("un.xml", UN.replace("2020", "2099"), None),
        ("un.xml", UN.replace("dateGenerated", "other"), None),
        ("own.csv", "Last updated: 2 March 2024\nname\nVelmora\n", date(2024, 3, 2)),
        ("own.csv", "黑名单（截至2024年3月2日）\n名称\n岚驰\n", date(2024, 3, 2)),
        ("own.csv", "Last updated,02/03/2024\nname,kind\nVelmora,\n", None),
        ("t.csv", "schema,name,aliases,dataset,last_seen\n,A,,T,2024-03-02", date(2024, 3, 2)),
    ],
)  # fmt: skip
def test_a_list_is_dated_by_what_it_states_and_is_stale_without(site, file, text, edition):
    site.load({file: text})
    result = site.screen("Quorvane Drilling")
    [found] = result.lists
    assert (found.date, found.age_known) == (edition or TODAY, edition is not None)
    assert result.status == "stale" and "stale" in result.summary


def test_the_time_of_a_file_neither_dates_nor_ages_a_list(site):
    (path := site.folder / "own.csv").write_text("Last updated: today\nname\nVelmora\n")
    os.utime(path, (0, 0))
    with site.db.write() as conn:
        lists.load(conn, [path], {})
    assert site.screen("Quorvane Drilling").status == "clear"


@pytest.mark.parametrize(
    "name",
    [
        "???",
        "12345",
        "Co., Ltd.",
        "有限公司",
        "N/A",
        "سالم كلبين",
        "岚峰铝业",
        "岚峰铝业 (CN)",
        "岚峰铝业（Shanghai）",
        "岚峰铝业 (blocked)",
        "岚峰铝业 (V1002)",
    ],
)
def test_a_name_that_cannot_be_compared_is_not_screened(site, name):
    site.load({"sdn.csv": SDN}, edition=TODAY)
    result = site.screen(name)
    assert result.status == "not_screened" and "not screened" in result.summary


@pytest.mark.parametrize("name", ["Кворван Дриллинг", "Çağrı Ltd", "岚峰铝业 (Lanfeng Aluminium)"])
def test_a_name_that_can_be_spelled_in_latin_letters_is_cleared(site, name):
    site.load({"sdn.csv": SDN}, edition=TODAY)
    assert site.screen(name).status == "clear"


def test_the_risk_is_low_only_if_every_list_is_current_and_can_be_compared(
    site, import_rows, store
):
    def finding(supplier):
        return store.risk(LOCAL, supplier, Period.between(), ["blacklist"]).evidence[0]

    def levels():
        return [finding(supplier).level for supplier in ("V1", "V2", "V3")]

    import_rows(
        "suppliers", "ID,Name,Alias\nV1,Quorvane,\nV2,岚峰铝业,\nV3,拓岩模具,Tuoyan Moulds\n"
    )
    assert levels() == ["unknown"] * 3 and "not screened" in finding("V1").summary
    site.load({"own.csv": "name\n墨岭回收\n"}, edition=TODAY)
    assert levels() == ["low"] * 3
    site.load({"sdn.csv": SDN}, edition=TODAY - timedelta(31))
    assert levels() == ["unknown"] * 3 and "stale" in finding("V1").summary
    site.load({"sdn.csv": SDN}, edition=TODAY)
    assert levels() == ["low", "unknown", "low"]


def test_a_risk_names_the_alias_and_a_weak_one_is_medium(site, import_rows, store):
    import_rows("suppliers", "ID,Name\nV1,Anton Kelbin\nV2,Old Uncle\n")
    site.load({"un.xml": UN})
    good, weak = (store.risk(LOCAL, v, Period.between(), ["blacklist"]) for v in ("V1", "V2"))
    assert (good.risk_level, weak.risk_level) == ("high", "medium")
    assert '"Anton Kelbin", an alias of "VIKTOR VELMOROV"' in good.evidence[0].summary
    assert 'weak alias of "VIKTOR VELMOROV"' in weak.evidence[0].summary


def test_lists_stored_before_dates_were_trusted_still_match_and_are_stale(tmp_path, db):
    with writing_at_0002(db, "suppliers", tmp_path) as conn:
        for name in ("OFAC SDN", "UN consolidated"):
            values = {"list": name.casefold(), "name": name, "day": str(TODAY)}
            for row in (
                "watchlists VALUES (:list, :name, :day, true, :name)",
                "watchlist_entries VALUES (:list, 0, 'JUND VELMOR (JV-O)', 'company', '[]', '')",
            ):
                conn.execute(sa.text(f"INSERT INTO suppliers_{row}"), values)
    site = Site(tmp_path, db)
    with closing(site.db):
        result = site.screen("Jund Velmor")
    assert len(result.matches) == 2
    assert [(each.date, each.stale) for each in result.lists] == [(TODAY, True), (TODAY, False)]


@pytest.mark.parametrize(
    ("file", "programme"),
    [
        ("2024-03-02_cons_prim.csv", "RUSSIA-EO14024"),
        ("CONS_PRIM (1).CSV", "RUSSIA-EO14024"),
        ("ofac non-sdn.csv", "RUSSIA-EO14024"),
        ("download.csv", "UKRAINE-EO13662"),
        ("sdn.csv", "CMIC-EO13959"),
    ],
)
def test_ofacs_other_list_is_known_by_its_name_or_its_programmes(site, file, programme):
    site.load({"sdn.csv": ofac([1])})
    site.load({file: ofac([2], programme)})
    assert site.found("Velmora 1") == [("VELMORA 1", "OFAC SDN")]
    assert site.found("Velmora 2") == [("VELMORA 2", "OFAC non-SDN")]


def test_ofacs_two_lists_in_one_command_each_get_their_own_aliases(site):
    names = {"sdn.csv": ofac([1, 2]), "cons_prim.csv": ofac([2, 3], "NS-PLC")}
    site.load({"b.csv": aliases([2, 3]), "a.csv": aliases([1]), **names})
    assert site.found("Kelbin 1") == [("VELMORA 1", "OFAC SDN")]
    assert site.found("Kelbin 2") == [("VELMORA 2", "OFAC non-SDN")]


def test_weak_aliases_are_read_from_remarks_and_across_their_overflow(site):
    remark = "a.k.a. 'EL TARN'; " + "x" * 2000
    remark = remark[:985] + "; a.k.a. 'ABU KELBIN'; f.k.a. 'OSTREL'S'."
    names = f'2,"TARNAWI, Karim","individual","ONE"{",-0- " * 7},"{remark[:1000]}"\r\n'
    site.load({"sdn.csv": names, "sdn_comments.csv": f'2,"{remark[1000:]}"\r\n'})
    found = [site.screen(name).matches[0] for name in ("El Tarn", "Abu Kelbin", "Ostrel's")]
    assert [match.alias for match in found] == ["EL TARN", "ABU KELBIN", "OSTREL'S"]
    assert all(match.weak_alias for match in found)


ALL = range(1, 61)


@pytest.mark.parametrize(
    ("files", "days_ago", "cause"),
    [
        ({"sdn.csv": ofac(ALL)}, 0, "60 aliases would be lost"),
        ({"sdn.csv": ofac(ALL), "alt.csv": aliases(ALL[:30])}, 0, "30 of its 60 aliases"),
        ({"sdn.csv": ofac([61, 62])}, 0, "file of changes"),
        ({"changes.csv": ofac([61])}, 0, "another list"),
        ({"OFAC SDN.csv": "name\nOstrel\n"}, 0, "not in the format"),
        ({"sdn.csv": ofac(ALL[:59], end=""), "alt.csv": aliases(ALL[:59])}, 0, "cut off"),
        ({"sdn.csv": ofac(ALL), "alt.csv": aliases(ALL)}, 9, "is later than"),
        ({"sdn.csv": ofac(ALL[:59]), "alt.csv": aliases(ALL[:59])}, None, "may be an older"),
    ],
)
def test_a_part_or_an_older_edition_replaces_a_list_only_on_demand(site, files, days_ago, cause):
    site.load({"sdn.csv": ofac(ALL), "alt.csv": aliases(ALL)}, edition=TODAY - timedelta(5))
    before = site.screen("Kelbin 60")
    edition = None if days_ago is None else TODAY - timedelta(days_ago)
    with pytest.raises(TrunklineError, match=cause):
        site.load({"own.csv": "name\nTarn\n", **files}, edition=edition)
    assert site.screen("Kelbin 60") == before
    assert "It replaces" in site.load(files, edition=edition, force=True)


def test_the_next_edition_may_drop_a_few_names_under_any_file_name(site):
    site.load({"sdn.csv": ofac(ALL), "alt.csv": aliases(ALL)}, edition=TODAY - timedelta(5))
    later = range(3, 70)
    site.load({"latest.csv": ofac(later), "alt (1).csv": aliases(later)}, edition=TODAY)
    assert site.found("Kelbin 69") and not site.found("Velmora 1")


def test_a_first_download_with_one_file_cut_off_is_refused(site):
    with pytest.raises(TrunklineError, match=r"alt\.csv lacks the end mark"):
        site.load({"sdn.csv": ofac(range(200)), "alt.csv": aliases(range(150), end="")})


def test_even_on_demand_a_file_without_rows_replaces_nothing(site):
    site.load({"own.csv": "name\nVelmora\n"})
    with pytest.raises(TrunklineError, match="lists no names"):
        site.load({"own.csv": "name\n"}, force=True)
    assert site.found("Velmora")


def test_own_lists_of_one_name_in_two_folders_do_not_replace_each_other(site):
    site.load({"buying/blacklist.csv": "name\nVelmora\n"})
    legal = {"legal/blacklist.csv": "name\nKelbin\n"}
    with pytest.raises(TrunklineError, match=r"another file, sheet or folder.*--list"):
        site.load(legal)
    site.load(legal, name="legal")
    assert site.found("Velmora") and site.found("Kelbin")
    site.load(legal, name="blacklist")
    assert not site.found("Velmora")


def test_the_part_of_one_un_committee_is_a_list_of_its_own(site):
    entity = "<ENTITY><FIRST_NAME>Tarn {}</FIRST_NAME><UN_LIST_TYPE>Ostrel</UN_LIST_TYPE></ENTITY>"
    part = f"<CONSOLIDATED_LIST>{''.join(map(entity.format, range(9)))}</CONSOLIDATED_LIST>"
    site.load({"un.xml": UN})
    site.load({"un.xml": part})
    assert site.found("Viktor Velmorov") and site.found("Tarn 1") == [("Tarn 1", "UN Ostrel")]


EU = """fileGenerationDate;Entity_LogicalId;Entity_EU_ReferenceNumber;Entity_SubjectType;\
Entity_Regulation_Programme;NameAlias_LastName;NameAlias_FirstName;NameAlias_WholeName;Address_City
02/03/2024;13;EU.1.1;P;TAR;;;Виктор Велморов;
02/03/2024;13;EU.1.1;P;TAR;Velmorov;Viktor;Viktor Velmorov;
02/03/2024;13;EU.1.1;P;TAR;Kelbin;Anton;;
02/03/2024;13;EU.1.1;P;TAR;;;;Ostrel
02/03/2024;14;EU.1.2;E;TAR;;;"Tarn; Wick LLC";
"""
UK_ROWS = """X1,Kelbin,Anton,,{alias},Good,,Individual
X1,Velmorov,Viktor,,Primary name,,Виктор Велморов,Individual
X1,Velmorov,Viktor,,Primary name,,,Individual
X1,Uncle,Old,,{alias},Low quality a.k.a,,Individual
X2,Tarn; Wick LLC,,,Primary name,,,Entity
"""
UK = """Report Date: 02-Mar-2024
Unique ID,Name 6,Name 1,Name 2,Name type,Alias strength,Name non-latin script,Designation Type
""" + UK_ROWS.format(alias="Alias")
OFSI = """Last Updated,02/03/2024
Group ID,Name 6,Name 1,Name 2,Alias Type,Alias Quality,Name Non-Latin Script,Group Type
""" + UK_ROWS.format(alias="AKA")


@pytest.mark.parametrize(
    ("text", "name"), [(EU, "EU consolidated"), (UK, "UK sanctions"), (OFSI, "UK OFSI")]
)
def test_the_rows_of_one_party_on_a_european_list_are_one_entry(site, text, name):
    assert f"{name}, 2024-03-02: 2 entries" in site.load({"download.csv": text})
    assert site.found("Anton Kelbin", "person") == [("Viktor Velmorov", name)]
    assert site.found("Tarn Wick", "company") == [("Tarn; Wick LLC", name)]
    if text != EU:
        assert [each.weak_alias for each in site.screen("Old Uncle").matches] == [True]
    with pytest.raises(TrunklineError, match="cut off"):
        site.load({"download.csv": text[:-24]})


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Last name,First name\nVelmorov,Viktor\n", "Viktor Velmorov"),
        ("Name,First name\nVelmorov,Viktor\n", "Viktor Velmorov"),
        ("Company,First name,Last name\nTarn Ltd,,\n,Viktor,Velmorov\n", "Viktor Velmorov"),
        ("Full name,First name,Last name\nViktor Velmorov,Viktor,Velmorov\n", "Viktor Velmorov"),
        ("Name\nViktor\xa0Velmorov\n", "Viktor Velmorov"),
        ("姓,名\n温,岚驰\n", "温岚驰"),
        ("姓,名\n𠮷田,太郎\n", "𠮷田太郎"),
    ],
)
def test_a_name_split_over_columns_is_joined(site, text, name):
    site.load({"own.csv": text})
    assert site.found(name, "person") == [(name, "own")]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("own.csv", "Name,Alias 1,Alias 2\nVelmora,Tarn,Kelbin\n"),
        ("us.csv", "source,programs,name,alt_names\nEL,,Velmora,Tarn; Ostrel; and Kelbin\n"),
        ("own.json", '[{"name": "Velmora", "aliases": ["Tarn", "Kelbin"]}]'),
    ],
)
def test_each_alias_of_a_series_is_read(site, file, text):
    site.load({file: text})
    assert [match.alias for match in site.screen("Kelbin").matches] == ["Kelbin"]


@pytest.mark.parametrize(
    ("file", "text"),
    [("un.xml", UN), ("sdn_2020-02-27.csv", SDN), ("own.csv", "As of 2020-02-27\nname\nVelmora\n")],
)
def test_a_given_date_makes_a_list_older_but_never_newer_than_it_says(site, file, text):
    assert "cannot make it newer" in site.load({file: text}, edition=TODAY)
    result = site.screen("Quorvane Drilling")
    assert (result.status, result.lists[0].date) == ("stale", date(2020, 2, 27))
    site.load({file: text}, edition=date(2019, 1, 1), force=True)
    assert site.screen("Quorvane Drilling").lists[0].date == date(2019, 1, 1)


def test_the_eus_older_layout_gives_names_that_are_only_in_parts(site):
    header = "Date_file;Entity_logical_id;Subject_type;Naal_lastname;Naal_firstname;Naal_wholename"
    rows = "02/03/2024;13;P;;;Viktor Velmorov;13\n02/03/2024;13;P;Kelbin;Anton;;\n"
    site.load({"eu.csv": f"{header};Entity_logical_id\n{rows}"})
    assert site.found("Anton Kelbin", "person") == [("Viktor Velmorov", "EU consolidated")]


@pytest.mark.parametrize(
    ("text", "asked", "listed"),
    [
        ("Vendor,Name 1,Name 2\n1001,Velmora,Castings\n", "Velmora", "Velmora Castings"),
        ("Name,中文名称\nVelmora,\n,岚驰阀门\n", "岚驰阀门", "岚驰阀门"),
        ('Name,Alias\nVelmora,"Ostrel Steel, Tarn Drilling"\n', "Tarn Drilling", "Velmora"),
    ],
)  # fmt: skip
def test_no_name_on_an_own_list_is_left_out(site, text, asked, listed):
    site.load({"own.csv": text})
    assert site.found(asked) == [(listed, "own")]


def test_the_uks_given_names_keep_their_order_in_any_order_of_columns(site):
    site.load({"uk.csv": "Name 2,Name 1,Name 6,Unique ID\nAnton,Viktor,Velmorov,X1\n"})
    assert site.found("Viktor Velmorov") == [("Viktor Anton Velmorov", "UK sanctions")]


def test_a_placeholder_is_no_alias(site):
    assert "2 entries, 0 aliases" in site.load({"own.csv": "Name,Alias\nVelmora,N/A\nTarn,-\n"})


def test_a_column_of_vendor_numbers_is_not_taken_for_names(site):
    text = "Vendor,Description\nV-1001,Velmora\n100234,Tarn\n"
    with pytest.raises(TrunklineError, match="'Vendor' holds codes such as 'V-1001'"):
        site.load({"own.csv": text})
    site.load({"own.csv": text}, {"name": "Description"})
    assert site.found("Velmora")
