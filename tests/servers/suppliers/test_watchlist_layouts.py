"""Own watchlists with names in several columns or sheets. All parties are made up."""

import pytest
import sqlalchemy as sa
from openpyxl import Workbook

from trunkline_common.errors import UsageError
from trunkline_suppliers.screening import lists, store

COMPANIES = [["Name", "Reason"], ["Velmora Ltd", "fraud"]]
PEOPLE = [["Last Name", "First Name"], ["Kelbin", "Anton"]]


@pytest.fixture
def load(tmp_path):
    """Imports a text or some sheets, and gives the entries and what the import said."""

    def load(content, mapping=None, **options):
        path = tmp_path / "own.csv"
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            book = Workbook()
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        with engine.begin() as conn:
            said = lists.load(conn, [path], mapping or {}, **options)
            return store.read_entries(conn, "own"), "\n".join(said)

    store.metadata.create_all(engine := sa.create_engine("sqlite://"))
    yield load
    engine.dispose()


def names(entries):
    return {entry.name for entry in entries}


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        ("Name,Company\nAnton Kelbin,Velmora\n", {"Anton Kelbin", "Velmora"}),
        ("姓名,单位名称\n温岚驰,墨岭回收\n", {"温岚驰", "墨岭回收"}),
        ("Company Name,Full Name\nVelmora,\n,Anton Kelbin\n", {"Anton Kelbin", "Velmora"}),
        ("Supplier,Supplier 2\nVelmora,Tarn\nOstrel,N/A\n", {"Velmora", "Tarn", "Ostrel"}),
        ("Name,First,Middle,Last\nTarn,,,\n,Anton,V,Kelbin\n", {"Tarn", "Anton V Kelbin"}),
        ("LASTNAME,FIRSTNAME,BUSNAME\n,,Tarn\nKelbin,Anton,\n", {"Tarn", "Anton Kelbin"}),
        ("Surname,Given Name,Entity or Ship\n,,Tarn\nKelbin,Anton,\n", {"Tarn", "Anton Kelbin"}),
        ("姓,名,姓,名\n温,岚驰,墨,岭\n", {"温岚驰", "墨岭"}),
        ("单位,供应商全称\n西区采购部,墨岭回收\n", {"墨岭回收"}),
        ("Company,Debarred Vendor\nOur UK branch,Velmora\n", {"Velmora"}),
        ("Name,Vendor,Individual,Entity\nVelmora,V1001,No,Company\n", {"Velmora"}),
        ('Name,City\nVelmora,"Fort Tarn, CO"\n', {"Velmora"}),
    ],
)
def test_every_column_of_listed_parties_is_read_and_no_other(load, text, listed):
    assert names(load(text)[0]) == listed


def test_lists_side_by_side_keep_their_own_details(load):
    entries, _ = load("No,Name,Alias,Reason,No,Name,Alias,Reason\n1,Tarn,,late,2,Ostrel,Vel,fraud")
    found = [(each.name, each.aliases, each.details) for each in entries]
    assert found == [("Tarn", (), "late"), ("Ostrel", ("Vel",), "fraud")]


@pytest.mark.parametrize(
    "heading",
    ["DBA", "Previous Name", "Former Name(s)", "Name (Chinese)", "AKA 3", "原名称", "英文全称"],
)
def test_a_column_of_other_names_gives_aliases(load, heading):
    [entry], _ = load(f"Name,{heading}\nVelmora,Tarn\n")
    assert entry.spellings == ("Velmora", "Tarn")


def test_filled_columns_and_sheets_that_were_not_read_are_named(load):
    rows = [["Name", "Contact", "Empty"], ["Velmora", "Anton Kelbin", None, "checked"]]
    _, said = load({"List": rows, "Help": [["Ask the legal team"]]})
    assert "not read as names: 'Contact', 'column 4'." in said
    assert "sheets not read: Help." in said


@pytest.mark.parametrize(
    "text", ["Name,Parent\nVelmora,Tarn GmbH\n", "Name,Parent\nVelmora,\n,Tarn GmbH\n"]
)
def test_an_unknown_column_of_names_is_refused_until_the_user_decides(load, text):
    with pytest.raises(UsageError, match=r"'Parent' seems to hold names.*other_party=Parent"):
        load(text)
    assert names(load(text, {"name": "Name"})[0]) == {"Velmora"}
    assert names(load(text, {"other_party": "Parent"})[0]) == {"Velmora", "Tarn GmbH"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Name,Wer\nVelmora,\n,Anton Kelbin\n", "'Wer' seems to hold names"),
        ("Name,Reason,ID\nVelmora,,\nFirst name,Last name,\n", "line 3: a table with another"),
    ],
)
def test_names_that_would_be_lost_stop_the_import(load, text, cause):
    with pytest.raises(UsageError, match=cause):
        load(text)


def test_sheets_that_split_a_list_by_kind_are_one_list_with_one_date(load):
    entries, said = load({"Companies": [["As of 2024-03-02"], *COMPANIES], "Individuals": PEOPLE})
    assert names(entries) == {"Velmora Ltd", "Anton Kelbin"}
    assert "own, 2024-03-02: 2 entries" in said


@pytest.mark.parametrize(
    "other",
    [{"Cleared": PEOPLE}, {"Individuals": [["Wer"], ["Anton Kelbin"]]}, {"New": [["Tarn GmbH"]]}],
)
def test_any_other_sheet_of_names_is_left_to_the_user(load, other):
    sheets = {"Companies": COMPANIES, **other}
    with pytest.raises(UsageError, match=r"several sheets seem to hold names.*--sheet"):
        load(sheets)
    entries, said = load(sheets, sheet="companies")
    assert names(entries) == {"Velmora Ltd"} and f"sheets not read: {next(iter(other))}." in said
