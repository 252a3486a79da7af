"""What the rows above the amounts say about them. The names and figures are made up."""

import pytest

from trunkline_common.errors import UsageError
from trunkline_common.server_kit.caller import LOCAL
from trunkline_common.tables import Unit
from trunkline_suppliers.period import Period
from workbooks import workbook

TABLE = "Supplier,Invoice,Invoice Date,Amount\nAcme,R-1,2024-01-14,7\n"


@pytest.fixture
def stored(store):
    def stored():
        [invoice] = store.payments(LOCAL, None, None, Period.between(), limit=9).payments
        return invoice.amount

    return stored


def grouped(layout, group, names):
    rows = [
        ["供应商", "发票号", "开票日期", group, "", ""],
        ["", "", "", *names],
        ["Acme", "R-1", "2024-01-14", 6, 50, 56],
    ]
    if layout == "text":
        return "\n".join(",".join(map(str, row)) for row in rows)
    down = ["A1:A2", "B1:B2", "C1:C2"] if layout == "merged" else []
    return workbook(rows, merged=["D1:F1", *down])


@pytest.mark.parametrize("layout", ["merged", "merged across only", "text"])
@pytest.mark.parametrize(
    ("group", "names", "amount"),
    [
        ("发票金额", ["税额", "不含税", "小计"], 56),
        ("金额（万元）", ["税额", "不含税", "合计"], 560_000),
        ("金额/千元", ["税额", "小计", "总计"], 56_000),
        ("Invoice Amount", ["VAT", "Net", "Subtotal"], 56),
        ("Amount in kEUR", ["VAT", "Net", "Total"], 56_000),
    ],
)
def test_an_amount_split_over_columns_is_its_total(
    import_rows, stored, layout, group, names, amount
):
    import_rows("invoices", grouped(layout, group, names))
    assert stored() == amount


@pytest.mark.parametrize("layout", ["merged", "merged across only", "text"])
def test_a_split_amount_without_a_known_total_is_refused_until_mapped(import_rows, stored, layout):
    file = grouped(layout, "发票金额", ["税额", "不含税", "全部"])
    with pytest.raises(UsageError, match=r"spans several columns.*amount=发票金额 全部"):
        import_rows("invoices", file)
    import_rows("invoices", file, mapping={"amount": "发票金额 全部"})
    assert stored() == 56


@pytest.mark.parametrize(
    ("note", "scale"),
    [
        ("付款台账(单位/万元)", 10**4),
        ("单位；千元", 10**3),
        ("Unit: RMB ten thousand", 10**4),
        ("Unit: ten thousand yuan", 10**4),
        ("Unit: RMB 10K", 10**4),
        ("Unit: hundred thousand USD", 10**5),
        ("Unit: RMB 100 million", 10**8),
        ("Figures in Rs. Lakhs", 10**5),
        ("(Rs. Crore)", 10**7),
        ("Amount in Rs. '000", 10**3),
        ("Currency: EUR (K)", 10**3),
        ("Currency: USD US Dollar", 1),
        ("Currency: GBP Pound Sterling  Period: 2024-01", 1),
        ("Business Unit: Retail", 1),
        ("单位：万岭集团有限公司", 1),
        ("Amounts in EUR excl. VAT", 1),
        ("Amounts in local currency", 1),
        ("Invoices over $10,000", 1),
        ("Total: 1'000 CHF", 1),
        ("人民币叁万元整", 1),
    ],
)
def test_a_line_above_the_header_scales_the_amounts_if_it_is_a_unit(
    import_rows, stored, note, scale
):
    import_rows("invoices", f'"{note}"\n{TABLE}')
    assert stored() == 7 * scale


@pytest.mark.parametrize(
    "note",
    [
        "Unit: wan yuan",
        "Currency: CNY Wan Yuan",
        "Scale: 1000",
        "单位：百元",
        "Unit: USD (hundreds)",
        "in tens of millions of USD",
        "Amounts in Rp juta",
        "Currency: ZAR m",
        "Rounded to the nearest thousand",
        "Thousand Baht",
        "RMB ten thousand",
        "en milliers d'euros",
    ],
)
def test_a_unit_that_is_not_wholly_understood_stops_the_import(import_rows, stored, note):
    with pytest.raises(UsageError, match=r"may state a unit in line 1.*--unit"):
        import_rows("invoices", f"{note}\n{TABLE}")
    import_rows("invoices", f"{note}\n{TABLE}", unit=Unit(100))
    assert stored() == 700


def test_an_unclear_unit_in_a_mapped_header_stops_the_import(import_rows):
    header = "Amount (hundreds)"
    with pytest.raises(UsageError, match="may state a unit in the header"):
        import_rows("invoices", TABLE.replace("Amount", header), mapping={"amount": header})
