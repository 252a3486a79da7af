"""Screening many names, clearing a match, and the `screen` command."""

import csv
import io
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from typer.testing import CliRunner

from trunkline_common.errors import Failure, TrunklineError
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.cli import app
from trunkline_suppliers.period import Period
from trunkline_suppliers.ranking.listing import RankingQuery
from trunkline_suppliers.screen_command.name_file import read_name_file
from trunkline_suppliers.screen_command.report import Report
from trunkline_suppliers.screening import lists
from trunkline_suppliers.screening.outcome import Evidence

LISTED = "name,reason\nVelmora Tarnwick Ltd,fraud\nOstrel Dunmarrow GmbH,bribes\n"
NAME = "Velmora Tarnwick"


@pytest.fixture
def import_list(store, tmp_path):
    def import_list(text=LISTED, edition=None):
        (path := tmp_path / "barred.csv").write_text(text, encoding="utf-8")
        with store.database.write() as conn:
            lists.load(conn, [path], {}, edition=edition or date.today(), force=True)

    import_list()
    return import_list


def officer(tenant):
    return Caller("officer", attributes={"tenant": tenant, "clear_matches": True})


def test_each_name_has_its_status_and_the_summary_says_what_was_left_open(store, import_list):
    result = store.screen_names(LOCAL, [NAME, "Orrin Valves", "听澜文具有限公司", "---"])
    assert [each.status for each in result.results] == ["match", "clear", *["not_screened"] * 2]
    assert "With a match to check: 1. Not screened in full" in result.summary
    assert result.results[2].summary.startswith("No match on: barred")
    assert "a translated name would be missed" in result.results[2].summary


def test_suppliers_are_screened_by_name_and_alias_within_the_tenant(
    store, import_list, import_rows
):
    rows = f"Supplier ID,Supplier Name,Other Name\nV1,维莫拉,{NAME}\nV2,Orrin Valves,\nV3,V3,\n"
    import_rows("suppliers", rows, tenant="east")
    import_rows("suppliers", "Supplier Name\nOstrel Dunmarrow\n", tenant="west")
    result = store.screen_suppliers(officer("east"))
    assert result.counts == {"match": 1, "clear": 1, "stale": 0, "not_screened": 1}
    [found] = result.results
    assert (result.total, found.id, found.matches[0].screened_name) == (3, "east/V1", NAME)
    assert store.screen_suppliers(LOCAL, limit=1).next_cursor == "1"


def test_with_no_list_nothing_is_called_clear(store):
    result = store.screen_names(LOCAL, [NAME])
    assert result.counts["not_screened"] == 1 and "no watchlist" in result.summary


def test_a_cleared_match_is_shown_raises_nothing_and_can_be_undone(store, import_list, import_rows):
    def levels():
        [listed] = store.ranking(LOCAL, RankingQuery(Period.between())).suppliers
        risk = store.risk(LOCAL, listed.id, Period.between(), ["blacklist"])
        return store.screen(NAME, None).status, risk.risk_level, listed.risk_level

    import_rows("suppliers", f"Supplier Name\n{NAME}\n")
    assert levels() == ("match", "high", "high")
    entry = store.screen(NAME, None).matches[0].entry
    done = store.clear_match(LOCAL, NAME.upper(), entry, "Another country", request_id="r1")
    assert store.clear_match(LOCAL, NAME.upper(), entry, "Another country", request_id="r1") == done
    assert store.request_status(LOCAL, "r1").status == "applied"
    assert levels() == ("clear", "low", "unknown")
    screened = store.screen(NAME, None)
    assert (screened.matches[0].cleared.by, "local cleared" in screened.summary) == ("local", True)
    assert store.screen(f"{NAME} Ltd", None).status == "match"
    with pytest.raises(Failure, match="already cleared"):
        store.clear_match(LOCAL, NAME, entry, "Again")
    store.clear_match(LOCAL, NAME, entry, "A mistake", undo=True)
    assert levels() == ("match", "high", "high")


def test_a_match_comes_back_only_if_its_own_entry_changes(store, import_list):
    entry = store.screen(NAME, None).matches[0].entry
    store.clear_match(LOCAL, NAME, entry, "Another country")
    import_list(LISTED.replace("bribes", "theft"))
    assert store.screen(NAME, None).status == "clear"
    import_list(LISTED.replace("fraud", "theft"))
    assert store.screen(NAME, None).status == "match"
    with pytest.raises(Failure, match="The list may have changed"):
        store.clear_match(LOCAL, NAME, entry, "Another country")


def test_a_cleared_match_hides_no_other(store, import_list):
    import_list(f"{LISTED}Velmora Tarnwick Ltd,another company\n")
    first = store.screen(NAME, None, limit=1).matches[0]
    store.clear_match(LOCAL, NAME, first.entry, "Another country")
    assert store.screen(NAME, None, limit=1).status == "match"


def test_clearing_needs_the_attribute_and_holds_only_for_the_callers_tenant(store, import_list):
    entry = store.screen(NAME, None).matches[0].entry
    for caller in (Caller("clerk", frozenset({"*"})), officer([])):
        with pytest.raises(Failure, match="may not clear"):
            store.clear_match(caller, NAME, entry, "Trust me")
    store.clear_match(officer("east"), NAME, entry, "Another country")
    callers = (officer("east"), officer("west"), officer(["east", "west"]), LOCAL)
    statuses = [store.screen(NAME, None, caller=each).status for each in callers]
    assert statuses == ["clear", "match", "match", "match"]
    with pytest.raises(Failure, match="No match"):
        store.clear_match(officer("west"), NAME, entry, "Not mine", undo=True)
    store.clear_match(LOCAL, NAME, entry, "For everyone")
    with pytest.raises(Failure, match="for all tenants"):
        store.clear_match(officer("east"), NAME, entry, "Not mine", undo=True)


@pytest.fixture
def screen(db, tmp_path):
    def screen(text=None, *options):
        report, file = tmp_path / "report.csv", tmp_path / "names.csv"
        file.write_text(text or "", encoding="utf-8")
        words = ["screen", *([file] if text else []), "--out", report, "--db", db, *options]
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert report.read_bytes().startswith(b"\xef\xbb\xbf")
        with report.open(encoding="utf-8-sig", newline="") as stream:
            return done.exit_code, list(csv.DictReader(stream))

    return screen


def test_the_report_has_every_row_and_each_list_with_its_date(screen, import_list):
    code, rows = screen(f"Vendor;City\n{NAME};Oslo\n;Bonn\n=1+1 Supplies;Rome\n听澜文具;杭州\n")
    assert code == 3 and rows[0]["listed_name"] == "Velmora Tarnwick Ltd"
    assert [(row["line"], row["name"], row["status"]) for row in rows] == [
        ("2", NAME, "match"),
        ("3", "", "not_screened"),
        ("4", "'=1+1 Supplies", "clear"),
        ("5", "听澜文具", "not_screened"),
    ]
    assert {row["lists"] for row in rows} == {f"barred ({date.today()})"}


def test_the_exit_code_is_zero_only_if_every_name_is_clear(screen, import_list, import_rows):
    import_rows("suppliers", "Supplier ID,Supplier Name\nV1,Orrin Valves\n")
    code, [row] = screen()
    assert (code, row["supplier_id"]) == (0, "V1")
    import_list(edition=date(2020, 1, 1))
    assert screen()[0] == 4


def test_a_failed_screening_leaves_no_report(store, screen, tmp_path):
    with pytest.raises(TrunklineError, match="No watchlist"):
        screen("Orrin Valves\n")
    assert not [*tmp_path.glob("report.csv"), *tmp_path.glob(".*.tmp")]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Velmora, Ltd\r\n\r\nOrrin Co.,Ltd\r\n", None),
        ('"Velmora, Ltd";;\n"Orrin Co.,Ltd";;\n', None),
        ('"Velmora,\r\nLtd"\r\n"Orrin Co.,Ltd"', None),
        ('Payee\nVelmora, Ltd\n"Orrin Co.,Ltd"\n', None),
        ("Our vendors\n\nNo\t供应商名称\n1\tVelmora, Ltd\n2\tOrrin Co.,Ltd\n", None),
        ("Name;Partner\nx;Velmora, Ltd\ny;Orrin Co.,Ltd\n", "partner"),
        ("1;Velmora, Ltd\n2;Orrin Co.,Ltd\n", "2"),
    ],
)
def test_names_are_read_as_people_save_them(tmp_path, text, column):
    (path := tmp_path / "names.txt").write_bytes(text.encode("utf-16"))
    parties = read_name_file(path, column, None, None).parties
    assert [each.names for each in parties] == [("Velmora, Ltd",), ("Orrin Co.,Ltd",)]


def test_a_workbook_gives_aliases_and_names_what_was_not_read(tmp_path):
    book = Workbook()
    for row in (["Vendors 2026"], ["Vendor", "DBA", "Parent"], ["Orrin", "Kestrel", "Velmora Ltd"]):
        book.active.append(row)
    book.create_sheet("More").append(["Ostrel"])
    book.save(path := tmp_path / "names.xlsx")
    found = read_name_file(path, None, None, None)
    assert [each.names for each in found.parties] == [("Orrin", "Kestrel")]
    assert all(word in " ".join(found.notes) for word in ("Vendors 2026", "'Parent'", "More"))


@pytest.mark.parametrize("text", ["Partner,Land\nOrrin,DE\n", "Vendor\nSUP-001\nSUP-002\n"])
def test_a_file_whose_names_are_in_doubt_is_refused(tmp_path, text):
    (path := tmp_path / "names.csv").write_text(text)
    with pytest.raises(TrunklineError, match="--column"):
        read_name_file(path, None, None, None)


@settings(derandomize=True, deadline=None)
@given(st.text('=+-@＝ \t\r\n;,"a1', max_size=8))
def test_no_cell_of_a_report_is_a_formula(name):
    Report(stream := io.StringIO(newline=""), "line", "en").add("1", name, Evidence([], [], True))
    for separator in ",;":
        rows = csv.reader(io.StringIO(stream.getvalue(), newline=""), delimiter=separator)
        assert not any(cell.startswith(tuple("=+-@＝")) for row in rows for cell in row)
