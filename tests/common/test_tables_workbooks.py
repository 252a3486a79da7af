"""Workbooks as office programs and ERPs save them."""

import tracemalloc
import zipfile
from datetime import date, datetime
from decimal import Decimal
from email.message import EmailMessage

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import TrunklineError
from trunkline_common.tables import Amounts, DecimalMark, Field, read_table
from trunkline_common.tables.cells import number_cell
from trunkline_common.tables.grids import grids
from trunkline_common.tables.number_formats import number_format
from workbooks import lines, workbook

MERGED = [["Supplier", "Invoice", "Amount"], ["Orrin", "R-1", "1200.5"], ["Orrin", "R-2", "300"]]
ODS = """<d xmlns:t="urn:t" xmlns:o="urn:o" xmlns:x="urn:x">
<o:style o:name="gone"><o:table-properties t:display="false"/></o:style>
<t:table t:name="Old" t:style-name="gone"><t:table-row><t:table-cell><x:p>old</x:p></t:table-cell>
</t:table-row></t:table><t:table t:name="New">{}</t:table></d>"""


def xlsx(path, rows, merged=(), cells=None, formats=None):
    workbook(rows, merged, formats, cells).save(path)
    return path


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, change(text))


def ods(path, rows):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("content.xml", ODS.format(rows))


def as_xlsx(path):
    xlsx(path, [MERGED[0], ["Orrin", "R-1", 1200.5], [None, "R-2", 300]], merged=["A2:A3"])


def as_strict_xlsx_with_faulty_styles(path):
    as_xlsx(path)
    usual = "schemas.openxmlformats.org/spreadsheetml/2006"
    rewritten(path, lambda text: text.replace(usual, "purl.oclc.org/ooxml/spreadsheetml"))
    rewritten(path, lambda text: text.replace("<fill>", "<fill/><fill>"))


def as_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("New")
    for row, cells in enumerate([MERGED[0][1:], ["R-1", 1200.5], ["R-2", 300]]):
        for column, value in enumerate(cells, 1):
            sheet.write(row, column, value)
    sheet.write(0, 0, "Supplier")
    sheet.write_merge(1, 2, 0, 0, "Orrin")
    book.add_sheet("Old").visibility = 1
    book.save(str(path))


def as_ods(path):
    def cell(text, more=""):
        return f"<t:table-cell {more}><x:p>{text}</x:p></t:table-cell>"

    rows = [
        "".join(map(cell, MERGED[0])) + '<t:table-cell t:number-columns-repeated="16000"/>',
        cell("Orrin", 't:number-rows-spanned="2"')
        + cell("R-1")
        + cell("1,201", 'o:value="1200.5"'),
        "<t:covered-table-cell/>" + cell("R-2") + cell("300", 'o:value="300"'),
    ]
    empty = '<t:table-row t:number-rows-repeated="1048000"><t:table-cell/></t:table-row>'
    ods(path, "".join(f"<t:table-row>{row}</t:table-row>" for row in rows) + empty)


HTML = """<html><style>td {}</style><body><table><tr><td><table>
<tr><th>Supplier<th>Invoice<th>Amount
<tr><td rowspan=2><b>Orrin</b>&nbsp;<td>R-1<td>1200.5<tr><td>R-2<td>300</table></table>"""


def as_html(path):
    path.write_text(HTML, encoding="utf-16")


def as_mhtml(path):
    message = EmailMessage()
    message["MIME-Version"] = "1.0"
    message.add_related(HTML, subtype="html", cte="quoted-printable")
    path.write_bytes(bytes(message))


def as_xml_2003(path):
    def cell(text, kind="String", more=""):
        return f'<Cell {more}><Data s:Type="{kind}">{text}</Data></Cell>'

    rows = [
        "".join(map(cell, MERGED[0])),
        cell("Orrin", more='s:MergeDown="1"') + cell("R-1") + cell("1200.50", "Number"),
        cell("R-2", more='s:Index="2"') + cell("300", "Number"),
    ]
    table = "".join(f"<Row>{row}</Row>" for row in rows)
    path.write_text(
        '<?xml version="1.0"?>\n<?mso-application progid="Excel.Sheet"?>\n'
        f'<Workbook xmlns="urn:s" xmlns:s="urn:s"><Worksheet s:Name="New"><Table>{table}</Table>'
        "</Worksheet></Workbook>"
    )


@pytest.mark.parametrize(
    "save",
    [as_xlsx, as_strict_xlsx_with_faulty_styles, as_xls, as_ods, as_html, as_mhtml, as_xml_2003],
)
def test_every_kind_of_workbook_gives_the_same_rows_with_merged_cells_repeated(tmp_path, save):
    save(path := tmp_path / "export.xls")
    assert lines(path) == MERGED
    table = read_table(path, [Field("supplier", required=True)])
    assert [row.continues("supplier") for row in table] == [False, True]


ARCHIVE = "MIME-Version: 1.0\nContent-Type: text/html{}\nContent-Transfer-Encoding: 8bit\n\n"


@pytest.mark.parametrize(
    "start",
    [
        '<html><meta http-equiv="Content-Type" content="text/html; charset={}">',
        ARCHIVE.format("") + '<meta charset="{}">',
        ARCHIVE.format('; charset="{}"'),
    ],
    ids=["page", "archived page", "archive"],
)
@pytest.mark.parametrize(
    ("label", "codec", "name"),
    [
        ("big5", "big5", "台灣精密機械"),
        ("gb2312", "gbk", "镕达铸造"),
        ("ks_c_5601-1987", "cp949", "한빛전자"),
        ("windows-1250", "cp1250", "Łódzka Spółka"),
        ("gb2312", "utf-8", "镕达铸造"),
    ],
)
def test_a_page_is_read_in_the_character_set_that_it_declares(tmp_path, start, label, codec, name):
    path = tmp_path / "export.xls"
    path.write_bytes(f"{start.format(label)}<table><tr><td>{name}<td>3</table>".encode(codec))
    assert lines(path) == [[name, "3"]]


def test_bytes_that_do_not_fit_a_page_are_refused_until_the_encoding_is_named(tmp_path):
    path = tmp_path / "export.xls"
    path.write_bytes('<meta charset="big5"><table><tr><td>Café<td>3</table>'.encode("cp1252"))
    with pytest.raises(TrunklineError, match="--encoding"):
        lines(path)
    [grid] = grids(path, "cp1252", None)
    assert list(grid.lines()) == [(1, ["Café", "3"])]


@pytest.mark.parametrize("far", ["Z1048576", "XFD1", "XFD2", "XFD1048576"])
def test_a_far_cell_costs_no_memory_and_changes_no_row(tmp_path, far):
    path = xlsx(tmp_path / "a.xlsx", [["id", "name"], [1, "a"]], cells={far: "x"})
    lines(path)
    tracemalloc.start()
    rows = list(read_table(path, [Field("id", required=True), Field("name")]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (rows[0].get("name"), rows[0].overflows, peak < 2_000_000) == ("a", False, True)


def test_a_column_merged_to_the_last_row_fills_only_rows_that_exist(tmp_path):
    path = xlsx(tmp_path / "a.xlsx", [["a", 1], [None, 2]], merged=["A1:A2"])
    rewritten(path, lambda text: text.replace('ref="A1:A2"', 'ref="A1:A1048576"'))
    assert lines(path) == [["a", "1"], ["a", "2"]]


def test_a_cell_that_is_repeated_past_the_limit_is_refused_at_once(tmp_path):
    cell = '<t:table-cell t:number-columns-repeated="16000"><x:p>x</x:p></t:table-cell>'
    ods(tmp_path / "a.ods", f'<t:table-row t:number-rows-repeated="999999">{cell}</t:table-row>')
    with pytest.raises(TrunklineError, match="at most 20,000,000 filled cells"):
        lines(tmp_path / "a.ods")


def test_dates_codes_and_errors_keep_their_meaning(tmp_path):
    row = [
        date(2024, 3, 14),
        datetime(2024, 3, 14, 15, 5),
        45365,
        611,
        "#REF!",
        "a_x000D_b",
        -53688,
    ]
    formats = {"C1": 'yyyy"年"m"月"d"日"', "D1": '"INC"000000', "G1": "dd.mm.yyyy"}
    assert lines(xlsx(tmp_path / "a.xlsx", [row], formats=formats)) == [
        [
            *("2024-03-14", "2024-03-14T15:05:00", "2024-03-14"),
            *("INC000611", "#REF!", "a\rb", "1753-01-01"),
        ]
    ]


def test_an_xls_files_own_format_overrides_the_built_in_one_of_its_number(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("S").write(0, 0, 21333.5, xlwt.easyxf(num_format_str='#,##0.00 "€"'))
    book.save(str(path := tmp_path / "a.xls"))
    # Format 165 becomes 52, which is otherwise a Chinese date.
    path.write_bytes(path.read_bytes().replace(b"\xa5\x00", b"\x34\x00"))
    assert lines(path, as_shown=True) == [["21,333.50 €"]]


def test_a_workbook_that_counts_days_from_1904_gives_the_same_date(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = datetime(1904, 1, 1)
    book.active.append([date(2024, 3, 14)])
    book.save(tmp_path / "a.xlsx")
    assert lines(tmp_path / "a.xlsx") == [["2024-03-14"]]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.075, "0.0%", "7.5%"),
        (2.5, "0", "3"),
        (1234.5, "[$€-407] #,##0.00", "€ 1,234.50"),
        (-1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$(1,234.50)"),
        (-5, "0.0;[Red]0.0", "-5.0"),
        (865000, '0\\.0,"万"', "86.5万"),
        (2500000, '#,##0.0,,"M"', "2.5M"),
        (950, '[>=1000]0.0,"k";0', "950"),
        (30, '0 "days"', "30 days"),
        (5550123, "000-0000", "555-0123"),
        (1.333, "# ?/?", "1 1/3"),
        (-0.05, "▲0.0%;▼0.0%", "▼5.0%"),
        (45365, '[$-411]ggge"年"m"月"d"日"', "2024年3月14日"),
        (12345, "0.00E+00", "1.23E+04"),
        (0.1 + 0.2, "General", "0.3"),
        (1.5, "[h]:mm", "36:00"),
        (0.625, "h:mm AM/PM", "3:00 PM"),
        (45365, "mmm-yy", "Mar-24"),
        (45365, 'yyyy"年"m"月"d"日"', "2024年3月14日"),
        (45355, "dd/mm/yy", "2024-03-04"),
    ],
)
def test_a_cell_can_be_read_as_the_sheet_shows_it(tmp_path, value, code, shown):
    path = xlsx(tmp_path / "a.xlsx", [[value]], formats={"A1": code})
    assert lines(path, as_shown=True) == [[shown]]


@pytest.mark.parametrize(
    ("value", "code", "scale", "amount"),
    [
        (1.234, "General", 1, ("1.234", "")),
        (1234.567, "#,##0 [$€-407]", 1, ("1234.567", "EUR")),
        (86.5, '0.00"万元"', 1, ("865000", "CNY")),
        (86.5, '0.00"万元"', 10_000, ("865000", "CNY")),
        (86.5, "0.00", 10_000, ("865000", "")),
        (865000, '0\\.0,"万"', 10_000, ("865000", "")),
        (-200, '"£"#,##0;\\("£"#,##0\\)', 1, ("-200", "GBP")),
        (200, '0.00" Cr"', 1, ("-200", "")),
    ],
)
def test_a_stored_number_is_exact_and_takes_its_formats_unit(tmp_path, value, code, scale, amount):
    [[cell]] = lines(xlsx(tmp_path / "a.xlsx", [[value]], formats={"A1": code}))
    amounts = Amounts(tmp_path, list, DecimalMark.COMMA)
    assert amounts.read("Amount", cell.strip(), scale) == (Decimal(amount[0]), amount[1])


@pytest.mark.parametrize(
    ("value", "shown", "amount"),
    [(12, "12.00万元", 120_000), (123456, "123", 123456), (7, "7", 7000)],
)
def test_an_ods_cell_shows_its_unit_or_scale_by_its_text(tmp_path, value, shown, amount):
    cell = f'<t:table-cell o:value="{value}"><x:p>{shown}</x:p></t:table-cell>'
    ods(tmp_path / "a.ods", f"<t:table-row>{cell}</t:table-row>")
    [[cell]] = lines(tmp_path / "a.ods")
    assert Amounts(tmp_path, list).read("Amount", cell, 1000).value == amount


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.sampled_from([*'0#?.,%;"\\/[]E+@$_*ymdhs ', "[>5]", "AM/PM", "[h]"])).map("".join),
    st.floats(allow_nan=False, allow_infinity=False) | st.floats(-99_999, 99_999),
)
def test_any_format_shows_any_number(code, value):
    for as_shown in (True, False):
        assert isinstance(number_cell(value, number_format(code), as_shown=as_shown), str)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([as_xlsx, as_xls, as_ods, as_xml_2003]), st.integers(8, 6000), st.booleans())
def test_a_damaged_workbook_is_read_or_refused_clearly(tmp_path_factory, save, place, cut):
    save(path := tmp_path_factory.getbasetemp() / "damaged.xls")
    data = path.read_bytes()
    path.write_bytes(data[:place] if cut else data[:place] + b"\xff\x07" + data[place + 2 :])
    try:
        read = [cells for grid in grids(path, None, None) for _, cells in grid.lines()]
    except TrunklineError as error:
        assert "damaged.xls" in str(error)
    else:
        assert all(isinstance(cell, str) for cells in read for cell in cells)
