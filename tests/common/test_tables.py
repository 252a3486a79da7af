import csv
import json
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.progress import track
from trunkline_common.tables import Field, parse_map, read_records, read_table, records

FIELDS = (Field("id", ("order no", "编号"), required=True), Field("name", ("名称",), required=True))
QUICK = settings(derandomize=True, deadline=None, max_examples=60)


def read(tmp_path, content, mapping=None, **options):
    path = tmp_path / "table"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, FIELDS, mapping or {}, **options)
    return [(row.line, row.get("id"), row.get("name")) for row in table]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_separator_and_line_end_gives_the_same_rows(tmp_path, separator, end):
    text = f'id{separator}name{end}1{separator}"a,b;c|d"{end}'
    assert read(tmp_path, text) == [(2, "1", "a,b;c|d")]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [(each, "登录失败") for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030")]
    + [("cp1252", "Café Müller"), ("cp1252", "5 € – naïve"), ("gb18030", "张三")],
)
def test_the_encoding_is_detected(tmp_path, encoding, name):
    assert read(tmp_path, f"id,name\n1,{name}\n".encode(encoding)) == [(2, "1", name)]


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Café Müller"), ("gb18030", "登录失败")])
def test_an_encoding_may_show_only_far_into_the_file(tmp_path, encoding, name):
    text = "id,name\n" + "1,plain\n" * 40_000 + f"2,{name}\n"
    assert read(tmp_path, text.encode(encoding))[-1][2] == name


def test_titles_empty_rows_and_repeated_headers_are_skipped(tmp_path):
    text = 'sep=;\nOrders, March\n\nＯｒｄｅｒ_No ;名称\n;\n1;"a\nb"\nＯｒｄｅｒ_No;名称\n2;c\n'
    assert read(tmp_path, text) == [(6, "1", "a\nb"), (9, "2", "c")]


@pytest.mark.parametrize(
    "text",
    [
        "Orders\n-----------------\n| id | name     |\n|----+----------|\n| 7  | Oak door |\n===",
        "┌────┬──────────┐\n│ id │ name     │\n├────┼──────────┤\n│ 7  │ Oak door │\n└────┴─────┘",
        "| id | name |\n|:---|-----:|\n| 7 | Oak door |",
        "id  name\n--  ---------\n7   Oak  door\n    ---------",
        "note      id name\n-------- --- --------\n           7 Oak door",
        "List   Page 1\n===\n备注        id   name\n---------\n急件急件     7   Oak door",
    ],
)
def test_a_printed_list_gives_its_rows_without_its_rules(tmp_path, text):
    assert [row[1:] for row in read(tmp_path, text)] == [("7", "Oak door")]


@pytest.mark.parametrize(
    "header",
    [
        "Order,,name\nDate,No,",
        "x,编号,名称\ny,id,name",
        "Orders\nAbout,,名称\nDate,编号,",
        "About,,name\nOrder,,\nDate,No,(in full)",
    ],
)
def test_a_header_of_several_rows_is_one_header(tmp_path, header):
    assert [row[1:] for row in read(tmp_path, f"{header}\nx,7,a\n")] == [("7", "a")]


def test_a_first_row_of_words_is_not_taken_into_the_header(tmp_path):
    assert read(tmp_path, "id,name,note\n,,late\nA,name,\n") == [(2, "", ""), (3, "A", "name")]


@pytest.mark.parametrize("name", ["?", "(unknown)", "[removed]"])
def test_a_first_row_of_signs_or_brackets_is_not_taken_into_the_header(tmp_path, name):
    assert read(tmp_path, f"id,name\n,{name}\n") == [(2, "", name)]


def test_a_map_overrides_an_alias(tmp_path):
    mapping = parse_map(["Name=vendor name"], FIELDS)
    assert read(tmp_path, "id,name,Vendor Name\n1,a,b\n", mapping) == [(2, "1", "b")]


@pytest.mark.parametrize("pairs", [["colour=x"], ["name"], ["name=a", "name=b"]])
def test_a_wrong_map_is_refused(pairs):
    with pytest.raises(UsageError, match="--map"):
        parse_map(pairs, FIELDS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,vendor\n1,a\n", "--map name=COLUMN. Its columns are: id, vendor"),
        ('id,name\n1,"open\n2,b\n', "line 2: .* quote"),
        ('{"id": 1, "name": "a"}\n{"id": 2,, "name": "b"}\n', "line 2: the JSON"),
        ('[{"id": 1, "name": "a"}', "cut off"),
        ('{"a":' * 5000, "nested too deeply"),
        (b"PK\x03\x04 broken", "cannot be read as a workbook"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(TrunklineError, match=message):
        read(tmp_path, content)


def test_a_workbook_gives_the_sheet_that_fits_with_its_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    book.create_sheet("Empty")
    sheet = book.create_sheet("Orders")
    sheet["B3"], sheet["C3"], sheet["B4"], sheet["C4"] = "ID", "Name", 7, datetime(2024, 1, 2, 3)
    book.save(path := tmp_path / "book.xlsx")
    assert read(tmp_path, path.read_bytes()) == [(4, "7", "2024-01-02T03:00:00")]

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UsageError, match="--sheet"):
        read(tmp_path, path.read_bytes())
    assert len(read(tmp_path, path.read_bytes(), sheet="orders")) == 1


@pytest.mark.parametrize("shape", ["{}\n{}", "[{},{}]", "[{}][{}]", '{{"n":2,"rows":[{},{}]}}'])
def test_json_records_are_a_table_in_any_wrapping(tmp_path, shape):
    text = shape.format('{"id": 1}', '{"id": 2, "by": {"name": "b"}}')
    rows = read(tmp_path, text, {"name": "by.name"})
    assert [row[1:] for row in rows] == [("1", ""), ("2", "b")]


@QUICK
@given(st.lists(st.text() | st.integers() | st.booleans() | st.none()), st.integers(1, 9))
def test_json_reads_the_same_wherever_a_chunk_ends(tmp_path_factory, values, chunk):
    written = [{"id": value} for value in values]
    path = tmp_path_factory.getbasetemp() / "chunks.json"
    path.write_text(json.dumps(written, indent=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "CHUNK_CHARS", chunk)
        assert list(read_records(path)) == [(2 + 3 * n, each) for n, each in enumerate(written)]


@QUICK
@given(st.lists(st.text("ab,;\t|\"'\n é中"), max_size=5), st.sampled_from(",;\t|"))
def test_no_cell_misleads_the_choice_of_separator(tmp_path_factory, names, separator):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([("id", "name"), *enumerate(names)])
    assert [row.get("name") for row in read_table(path, FIELDS)] == [n.strip() for n in names]


def test_progress_goes_to_stderr_as_plain_lines(capsys):
    assert list(track("ab", "Reading\x1b", 2, every=0)) == ["a", "b"]
    assert capsys.readouterr() == ("", "Reading\\x1b: 1 of 2\nReading\\x1b: 2 of 2\n")
