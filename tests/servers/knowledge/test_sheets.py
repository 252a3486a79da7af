"""A spreadsheet's rows are indexed as the sheet shows them, each readable alone."""

from datetime import date

import pytest
from openpyxl.styles import Font

from trunkline_knowledge import formats
from workbooks import workbook


def rows_of(tmp_path, rows, merged=(), codes=None):
    workbook(rows, merged, codes).save(tmp_path / "a.xlsx")
    return rows_in(tmp_path / "a.xlsx")


def rows_in(path):
    [document] = formats.read(path).documents
    return [row for section in document.sections for row in section.text.split("\n\n")]


def test_numbers_and_dates_are_indexed_as_shown(tmp_path):
    rows = [["Penalty", "Cap", "From"], [0.075, 1200, date(2024, 3, 1)]]
    codes = {"A2": "0.0%", "B2": '"€"#,##0.00', "C2": "mmm yyyy"}
    assert (
        rows_of(tmp_path, rows, codes=codes)[1] == "Penalty: 7.5% | Cap: €1,200.00 | From: Mar 2024"
    )


def test_merged_cells_apply_to_each_row_and_column(tmp_path):
    rows = [["Travel limits"], ["Region", "Grade", "Hotel", None], [None, None, "City", "Country"]]
    rows += [["Asia", "A", 260, 180], [None, "B", 150], ["Prices include tax"]]
    merged = ["A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A5", "C5:D5", "A6:D6"]
    assert rows_of(tmp_path, rows, merged)[3:] == [
        "Region: Asia | Grade: A | Hotel City: 260 | Hotel Country: 180",
        "Region: Asia | Grade: B | Hotel City, Hotel Country: 150",
        "Prices include tax",
    ]


def test_a_row_of_groups_above_the_names_is_part_of_them(tmp_path):
    rows = [[None, "2023", None, "2024"], ["Team", "Plan", "Spent", "Plan", "Spent"]]
    rows.append(["Desk", 1, 2, 3, 4])
    assert rows_of(tmp_path, rows, ["B1:C1", "D1:E1"])[2] == (
        "Team: Desk | 2023 Plan: 1 | 2023 Spent: 2 | 2024 Plan: 3 | 2024 Spent: 4"
    )


def test_each_table_of_a_sheet_has_its_own_names_also_with_an_empty_corner(tmp_path):
    rows = [[None, "Hotel", "Taxi"], ["A", 600, 40], ["B", 500, 30], [], ["Meals"]]
    rows += [["Grade", "Lunch"], ["A", 100]]
    read = rows_of(tmp_path, rows)
    assert (read[2], read[-1]) == ("B | Hotel: 500 | Taxi: 30", "Grade: A | Lunch: 100")


def test_an_empty_workbook_has_no_rows(tmp_path):
    assert rows_of(tmp_path, []) == []


def bold_rows_of(tmp_path, rows, *areas):
    book = workbook(rows)
    for cell in (cell for area in areas for row in book.active[area] for cell in row):
        cell.font = Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    return rows_in(tmp_path / "a.xlsx")


def split(text):
    return [[cell or None for cell in row.split(",")] for row in text.split(";")]


@pytest.mark.parametrize(
    "text",
    [
        "Printer,hp07;Address,10.1.0.9;Owner,Mia Holt;Floor,B2",
        "Owner,Mia Holt;Rack,C7;Address,10.1.0.9;Port,443",
        "Owner,Mia Holt;Site,Bergen;Team,Network",
        "设备,fw02,管理员,王芳;地址,10.1.0.9,分机,8021;位置,上海,审批人,陈杰",
        "Name,Mia,Team,Network;Site,Bergen,Role,Lead",
        "10.1.0.9,hp07,Mia;10.1.0.10,fw02,Tom",
        "Mia,Lead,Bergen;Tom,Agent,Bergen;Ida,Agent,Oslo",
        "Team,IT,Author,Mia;Asset,Model,User,Room;P-1,T14,Tom,101;P-2,T15,Ida,102;P-3,T16,Jo,103",
    ],
)
def test_values_are_not_taken_for_a_header(tmp_path, text):
    assert rows_of(tmp_path, split(text)) == text.replace(",", " | ").split(";")


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Team,Q1,Q2;Desk,5,6;Net,7,8", "Team: Net | Q1: 7 | Q2: 8"),
        ("Team,2023,2024;Desk,5,6", "Team: Desk | 2023: 5 | 2024: 6"),
        ("App,Owner,Deputy;Mail,Mia,Tom", "App: Mail | Owner: Mia | Deputy: Tom"),
        ("App,Owner,Deputy;;Mail,Mia,Tom;;Wiki,Jo,Ida", "App: Wiki | Owner: Jo | Deputy: Ida"),
        ("App,Owner,Deputy;;Mail,Mia,Tom;Wiki,Jo,Ida", "App: Wiki | Owner: Jo | Deputy: Ida"),
        ("Name,Ext;Mia,n/a;Tom,12;Ida,13;Jo,14", "Jo | 14"),
        ("单位：财务部,,填表：王芳;编号,名称,数量;P-1,椅子,3", "编号: P-1 | 名称: 椅子 | 数量: 3"),
        ("Team:,IT,By:,Mia;Id,Kind,User,Room;7,PC,Tom,A", "Id: 7 | Kind: PC | User: Tom | Room: A"),
        ("Team,IT;;Item,Cost;Chair,30", "Item: Chair | Cost: 30"),
    ],
)
def test_a_header_is_found_or_not_used(tmp_path, text, last):
    assert rows_of(tmp_path, split(text))[-1] == last


@pytest.mark.parametrize(
    ("after", "last"),
    [
        ("Ida,Lead,away;Jo,Agent,x14", "Name: Jo | Role: Agent | Phone: x14"),
        ("Night shift;Jo,Guard,x14", "Name: Jo | Role: Guard | Phone: x14"),
        ("Ida,Guard,away;Jo,Porter,x14", "Jo | Porter | x14"),
        ("Vendor,Contact,Deputy;Orrin,Eva,Max", "Orrin | Eva | Max"),
        ("Site,Desks,Rooms;Oslo,40,6", "Site: Oslo | Desks: 40 | Rooms: 6"),
        ("Budget,2023,2024;Desk,5,6", "Budget: Desk | 2023: 5 | 2024: 6"),
        ("Checked by,Eva", "Checked by | Eva"),
    ],
)
def test_after_an_empty_row_labels_need_evidence(tmp_path, after, last):
    rows = split(f"Name,Role,Phone;Mia,Lead,x11;Tom,Agent,x12;;{after}")
    assert rows_of(tmp_path, rows)[-1] == last


def test_bold_type_distinguishes_a_header_from_a_forms_labels(tmp_path):
    rows = split("App,Owner;Mail,Mia;;Vendor,Contact;Orrin,Eva")
    read = bold_rows_of(tmp_path, rows, "A1:B1", "A4:B4")
    assert (read[1], read[3]) == ("App: Mail | Owner: Mia", "Vendor: Orrin | Contact: Eva")
    assert bold_rows_of(tmp_path, split("Owner,Mia;Port,443"), "A1:A2")[1] == "Port | 443"


def test_a_cell_of_several_lines_ends_no_table(tmp_path):
    (tmp_path / "a.csv").write_text('App,Owner,Note\nMail,Mia,"a\nb"\nWiki,Tom,c\nVPN,Jo,d\n')
    assert rows_in(tmp_path / "a.csv")[-1] == "App: VPN | Owner: Jo | Note: d"


def test_what_is_hidden_is_left_out_and_ends_no_table(tmp_path):
    book = workbook(split("App,Key,Owner,Site;Mail,k,Mia,Oslo;Fax,k,Tom,Rome;Wiki,k,Ida,Bern"))
    book.active.row_dimensions[3].hidden = book.active.column_dimensions["B"].hidden = True
    book.active["C4"].font = Font(strike=True)
    book.save(tmp_path / "a.xlsx")
    assert rows_in(tmp_path / "a.xlsx")[1:] == [
        "App: Mail | Owner: Mia | Site: Oslo",
        "App: Wiki | Owner: ~~Ida~~ | Site: Bern",
    ]
