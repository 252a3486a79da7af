"""Files as ERPs and finance departments write them. The names and figures are made up."""

from datetime import date
from decimal import Decimal

import pytest

from trunkline_common.errors import TrunklineError
from trunkline_common.server_kit.caller import LOCAL
from trunkline_common.tables import Unit
from trunkline_suppliers.period import Period
from workbooks import workbook

HEADER = "Supplier,Invoice,Invoice Date,Amount\n"
LEDGER = "Vendor;Document Number;Document Date;{}\n"


@pytest.fixture
def invoices(store):
    return lambda: store.payments(LOCAL, None, None, Period.between(), limit=100).payments


@pytest.fixture
def amounts(invoices):
    return lambda: {each.invoice: each.amount for each in invoices()}


def ledger(header, *rows):
    numbered = (f"Acme;D{n};1{n + 3}.01.2024;{row}\n" for n, row in enumerate(rows))
    return LEDGER.format(header) + "".join(numbered)


@pytest.mark.parametrize(
    "text",
    [
        ledger("Debit/Credit ind;Amount", "H;1.200,00", "S;200,00"),
        ledger("SHKZG;WRBTR", "H;1.200,00-", "S;200,00"),
        ledger("Amount;S/H", "1200;H", "-200;S"),
        ledger("方向;金额", "贷;1200", "借;200"),
        ledger("借贷方向;金额", "贷;1200", "贷;-200"),
        ledger("借方金额;贷方金额", ";1200", "200;0"),
        ledger("Type;Debit;Credit", "Invoice;1200;", "Credit Memo;;200"),
        ledger("Type;D/C;Amount", "KR;C;1200", "KG;D;200", "KZ;D;1000"),
        ledger("摘要;借方;贷方", "采购;;1200", "退货;200;", "付款;1000;", "采购;;1"),
        ledger("Document Type;Amount", "Invoice;-1200", "Credit Memo;200", "Payment;1000"),
        ledger("Type;Amount", "Credit card invoice;1200", "Gutschrift;200"),
        ledger("Type;Amount", "Debit;1200", "Credit;200"),
        ledger("Memo;Debit;Credit", "Invoice 7;1200;", "Credit note;;200", "Paid, invoice 7;;900"),
        ledger("摘要;借方;贷方", "销售发货;1200;", "退货;;200", "收款;;900"),
        ledger("Posting Key;Amount", "31;1200", "21;200", "25;1000"),
        ledger("Type;Amount", "Bill;1200", "Return;200", "Purchase Order;9", "Purchase Payment;9"),
        ledger("Type;Amount", "Invoice;-1200", "Credit Memo;200", "Refund;-200", "Payment;9"),
        ledger("作废状态;金额", "未作废;1200", "未作废;-200", "已作废;9"),
        ledger("Type;Amount", "PC;1200", "Monitor;-200"),
        ledger("Type;Amount", "Purchase;1200", "Refund;200", "Payment;1000"),
        ledger("Amount;Debit;Credit", "1200;6000;2100", "-200;Stock;Payables"),
        ledger("Status;Amount", "Open;1200", "Open;-200", "Superseded;70"),
        ledger("Status;Amount", "Open;1200", "Open;-200", "Voided;70"),
    ],
)
def test_invoices_credits_and_payments_are_distinguished(import_rows, amounts, text):
    import_rows("invoices", text)
    assert {number: value for number, value in amounts().items() if value != 1} == {
        "D0": 1200,
        "D1": -200,
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ledger("Debit/Credit;Amount", "Debit;1200", "Credit;200"), "debit"),
        (ledger("Dr/Cr;Amount", "Cr;1200", "Dr;200"), "credit"),
        (ledger("Debit;Credit", "1200;", ";200"), "debit"),
        (ledger("Amount", "1.200,00-", "200,00", "1,00-"), "negative"),
        (ledger("Type;Amount", "H;1200", "S;-200"), "positive"),
        (ledger("S/H;Amount", "H;1200", "S;200", "H;1", "S;900"), "credit"),
        (ledger("Grade;Amount", "D;1200", "C;-200"), "positive"),
    ],
)
def test_a_file_that_does_not_show_which_side_is_an_invoice_is_refused(
    import_rows, amounts, text, said
):
    with pytest.raises(TrunklineError, match=f"debit/credit.*--invoices-are {said}"):
        import_rows("invoices", text)
    import_rows("invoices", text, invoices_are=said)
    assert (amounts()["D0"], amounts()["D1"]) == (1200, -200)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (ledger("S/H;Amount", "H;5", "X;5"), "'X', not a debit/credit mark"),
        (ledger("S/H;Amount", "H;5", ";5"), "whether it is a debit or a credit"),
        (ledger("Soll;Haben", ";5", "2;5"), "both a debit and a credit"),
        (ledger("D/C;Amount", "+;5", "-;5"), "not a debit/credit mark"),
        (ledger("Soll;Haben", ";5", ";#REF!"), "'#REF!', which is not an amount"),
        (f"{HEADER[:-1]},Item\nAcme,R-1,2024-01-14,5,Steel\n,,,2,Iron", "Invoice Date is empty"),
        (f"单位：元\n{HEADER}Acme,R-1,2024-01-14,5\n单位：万元", "several units"),
        (
            f"{HEADER}Acme,R-1,2024-01-14,5\n注：合同总额见附表（万元）",
            "may state a unit in line 3",
        ),
        (f"单位：某某万元\n{HEADER}Acme,R-1,2024-01-14,5", "may state a unit in line 1"),
        ("Supplier,Date,Tax,\n,,Rate,Amount\nAcme,2024-01-14,19%,19", "no column for amount"),
        (
            "|Supplier |Date      |Amount|\n|Orrin    |2024-01-14|5|\n|Valves   |||",
            "line 3: it may be the rest of the supplier's name",
        ),
        (ledger("Credit", "5"), "no column for amount"),
        (HEADER + "Acme,1.23457E+11,2024-01-14,5", "a spreadsheet has cut its digits"),
        (HEADER + "Acme,R-1,2024-01-14,5\nAcme;R-2;2024-01-15;6", "line 3"),
    ],
)
def test_a_row_whose_meaning_is_lost_is_named(import_rows, text, why):
    with pytest.raises(TrunklineError, match=why):
        import_rows("invoices", text)


@pytest.mark.parametrize(
    "text",
    [
        "台账\n编制单位：采购部,,单位：万元\n{}Acme,R-1,2024-01-14,86.5",
        "单位：万元人民币\n{}Acme,R-1,2024-01-14,86.5",
        "單位：人民幣仟元\n{}Acme,R-1,2024-01-14,865",
        "注册资本（万元）,500\nQuantities in thousands\n{}Acme,R-1,2024-01-14,865000元",
        "供应商,发票号,日期,金额,单位,币种\nAcme,R-1,2024-01-14,86.5,万,CNY",
        "单位：,万元\n{}Acme,R-1,2024-01-14,86.5",
        "{}Acme,R-1,2024-01-14,86.5\n注：金额单位为万元。",
        "单位：万元\n{}Acme,R-1,2024-01-14,86.5万元",
        "All amounts in CNY thousands\n{}Acme,R-1,2024-01-14,865",
        "100万元以上的发票\n{}Acme,R-1,2024-01-14,865000元",
        "供应商,发票号,日期,金额\n,,,（万元）\nAcme,R-1,2024-01-14,86.5",
        "供应商,发票号,日期,金额（万元）,\n,,,含税,税额\nAcme,R-1,2024-01-14,86.5,9",
        "供应商,发票号,日期,金额,单位\nAcme,R-1,2024-01-14,86.5,万元",
        "单位：万元\n供应商,发票号,日期,金额（元）\nAcme,R-1,2024-01-14,865000",
        "Supplier,Invoice,Date,Amount (CNY),Currency\nAcme,R-1,2024-01-14,865000,EUR",
        "Vendor,Invoice,Date,Amount in LC,Currency,LCurr\nAcme,R-1,2024-01-14,865000,EUR,CNY",
    ],
)
def test_the_unit_is_applied_once_wherever_it_is_stated(import_rows, invoices, text):
    import_rows("invoices", text.format(HEADER))
    assert [(each.amount, each.currency) for each in invoices()] == [(865_000, "CNY")]


def test_a_file_with_two_units_is_refused_until_one_is_named(import_rows, amounts):
    text = f"单位：万元\n{HEADER}Acme,R-1,2024-01-14,5\n单位：千元\n"
    with pytest.raises(TrunklineError, match=r"line 1: 10,000 CNY; line 4: 1,000 CNY.*--unit"):
        import_rows("invoices", text)
    assert "units of 1,000, as --unit says" in " ".join(
        import_rows("invoices", text, unit=Unit(1000)).notes
    )
    assert amounts() == {"R-1": 5000}


def test_a_printed_list_gives_its_rows_without_its_subtotals_and_page_headings(
    import_rows, amounts
):
    page = """Orrin Group | Vendor items | 31.01.2024 | Page {}
-------------------------------------------------------
|St| Vendor     | Document No | Document Date | Amount   |
|-----------------------------------------------------|
"""
    text = f"""{page.format(1)}|  | Total Tools | R-1 | 14.01.2024 | 1.200,00 |
|  | Total Tools | R-2 | 15.01.2024 |   300,00 |
|* | Total Tools |     | 15.01.2024 | 1.500,00 |
\f{page.format(2)}|  | Total       | R-3 | 16.01.2024 |    50,00 |
|**|             |     |            | 1.550,00 |
"""
    assert import_rows("invoices", text).counts.skipped == 3
    assert amounts() == {"R-1": 1200, "R-2": 300, "R-3": 50}


@pytest.mark.parametrize(
    "row",
    [
        *("Acme Total,,,1500", "Total for Acme,,,1500", "Total Acme,,2024-01-31,1500"),
        *("Acme,Subtotal,2024-01-31,1500", "Acme,,,1500", ",,,9999", "Acme 汇总,,,1500"),
        *("Acme,本期合计,2024-01-31,1500", "Acme,Opening balance,2024-01-01,70"),
        *("Total,2,,1500", ",,Jan 2024 Total,1500", "制表：甲,审核：乙,,", "(2 rows affected)"),
        *("合  计,,,壹仟伍佰元整", "Carried forward,,,1500", "合計,,2024-01-31,1500"),
    ],
)
def test_a_total_or_note_is_listed_and_not_summed(import_rows, amounts, row):
    report = import_rows(
        "invoices", f"{HEADER}Acme,R-1,2024-01-14,1200\nAcme,R-2,2024-01-15,300\n{row}"
    )
    assert amounts() == {"R-1": 1200, "R-2": 300}
    assert "line 4: skipped: it is a total or a note" in report.notes[0]


def test_a_row_that_only_looks_like_a_total_is_kept(import_rows, invoices):
    rows = "Total,2024-01-14,5,\nTotal Energy,2024-01-15,7,Balance\nAcme,2024-01-16,9,1月费用汇总"
    rows += "\nAcme,2024-01-17,3,合计 3 箱\nTotal Tools,2024-01-18,12,"
    import_rows("invoices", f"Supplier,Date,Amount,Text\n{rows}")
    assert sorted(each.amount for each in invoices()) == [3, 5, 7, 9, 12]


def test_totals_and_footers_become_no_contract_and_no_supplier(import_rows, store):
    rows = "HT-1,Acme,5\n小计,Acme,5\n合计,1份,5\n制表人：甲,审核人：乙,"
    assert import_rows("contracts", f"合同编号,供应商,合同金额\n{rows}").counts.added == 1
    import_rows(
        "suppliers", "Name,Country\nTotal,FR\nTotal Tools,\n-----\nTotal: 2\nPage 1 of 1\n共2家"
    )
    assert {each.name for each in store.find(LOCAL, "").matches} == {
        "Acme",
        "Total",
        "Total Tools",
    }


def test_open_items_that_are_all_invoices_below_zero_need_no_question(import_rows, amounts):
    import_rows("invoices", ledger("Belegart;Betrag in Hauswährung", "KR;1.200,00-", "RE;5,00-"))
    assert amounts() == {"D0": 1200, "D1": 5}


def test_a_total_that_each_line_repeats_counts_once(import_rows, amounts):
    rows = "Acme,R-1,2024-01-14,360,100\nAcme,R-1,2024-01-14,360,200\n"
    import_rows("invoices", f"Supplier,InvoiceNumber,InvoiceDate,Total,LineAmount\n{rows}")
    assert amounts() == {"R-1": 360}


@pytest.mark.parametrize(
    "block",
    [
        " Vendor    10{n}\n Name      {name}\n\n|Doc. No.|Date|Amount|\n|R-{n}|2024-01-14|5|\n",
        "供应商：{name}\n单据号,日期,金额\nR-{n},2024-01-14,5\n",
        ",Num,Date,Amount\n{name},,,\n,R-{n},2024-01-14,5\nTotal for {name},,,5\n",
    ],
)
def test_a_supplier_may_be_named_above_its_rows(import_rows, store, invoices, block):
    names = {1: "Acme", 2: "Orrin Valves"}
    text = "".join(block.format(n=n, name=name) for n, name in names.items())
    import_rows("invoices", f"Vendor: All\n{text}")
    named = {each.id: each.name for each in store.find(LOCAL, "").matches}
    read = {each.invoice: named[each.supplier_id] for each in invoices()}
    assert read == {"R-1": "Acme", "R-2": "Orrin Valves"}


def test_a_supplier_called_total_is_not_taken_for_a_count(import_rows):
    assert import_rows("suppliers", "Name,Code\nAcme,1002\nTotal,1001\nTotal,2").counts.added == 2


def test_many_skipped_lines_are_all_named_in_few_notes(import_rows):
    notes = import_rows("invoices", HEADER + "Acme,R,2024-01-14,5\n" + "Total,,,5\n" * 500).notes
    assert len(notes) < 25 and "lines 23-502." in notes[20]


def test_an_amount_merged_over_an_invoices_lines_counts_once(import_rows, amounts):
    rows = [["供应商", "发票", None, "价税合计", "品名"], [None, "发票号码", "开票日期"]]
    rows += [["Acme", "R-1", "2024-01-14", 1200, "阀门"], [None] * 4 + ["垫片"]]
    rows += [[None, "R-2", "2024-01-15", 300], [None, "小计", None, 1500]]
    merged = ["A1:A2", "B1:C1", "D1:D2", "E1:E2", "A3:A6", "B3:B4", "C3:C4", "D3:D4"]
    import_rows("invoices", workbook(rows, merged))
    assert amounts() == {"R-1": 1200, "R-2": 300}


def test_an_amount_merged_over_two_invoices_is_refused(import_rows):
    rows = [HEADER.split(","), ["Acme", "R-1", "2024-01-14", 1200], ["Acme", "R-2", "2024-01-15"]]
    with pytest.raises(TrunklineError, match="line 3: Amount is merged with the row above"):
        import_rows("invoices", workbook(rows, ["D2:D3"]))


def test_an_orders_value_merged_over_its_deliveries_counts_once(import_rows, store, acme):
    rows = [["Supplier", "PO", "Due Date", "Received", "Amount"]]
    rows += [
        ["Acme", "P1", "2024-01-14", "2024-01-14", 900],
        [None, None, "2024-02-14", "2024-02-20"],
    ]
    import_rows("deliveries", workbook(rows, ["A2:A3", "B2:B3", "E2:E3"]))
    listed = store.deliveries(LOCAL, acme(), Period.between())
    assert (listed.count, listed.late, listed.value) == (2, 1, 900)


def test_currencies_that_only_the_cells_formats_show_are_kept_apart(import_rows, invoices):
    rows = [HEADER.split(","), ["Acme", 611, "2024-01-14", 1.234], ["Acme", "R-2", "2024-01-15", 7]]
    formats = {"B2": "000000", "D2": "#,##0.00 [$€-407]", "D3": '"£"#,##0'}
    import_rows("invoices", workbook(rows, formats=formats))
    read = {each.invoice: (each.amount, each.currency) for each in invoices()}
    assert read == {"000611": (Decimal("1.234"), "EUR"), "R-2": (7, "GBP")}


@pytest.mark.parametrize("empty", ["01.01.1753", "00.00.0000", "01.01.00", "01-Jan-53", "30.12.99"])
def test_an_invoice_paid_on_an_empty_date_is_unpaid(import_rows, invoices, empty):
    text = "Supplier,Invoice Date,Due Date,Paid Date,Amount\nAcme,14.01.2024,13.02.2024,{},5\n"
    import_rows("invoices", text.format(empty))
    [invoice] = invoices()
    assert (invoice.paid, invoice.due) == (None, date(2024, 2, 13))
    assert [each.type for each in invoice.anomalies] == ["overdue"]
