"""An export's statuses, types, balances and lines decide what is owed."""

from datetime import date
from decimal import Decimal

import pytest

from trunkline_common.errors import Failure
from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.period import Period


def export(more_headers, *rows):
    """Each row is a number, an amount and the further cells."""
    lines = "".join(f"Acme,2024-01-15,2024-02-15,{row}\n" for row in rows)
    return f"Supplier,Invoice Date,Due Date,Invoice No,Invoice Amount,{more_headers}\n{lines}"


@pytest.fixture
def listed(store):
    return lambda: store.payments(LOCAL, None, None, Period.between(), limit=100)


@pytest.fixture
def amounts(listed):
    return lambda: sorted(row.amount for row in listed().payments)


@pytest.fixture
def approve(store, acme):
    return lambda amount: store.approve(LOCAL, acme(), "R-1", Decimal(amount), None)


@pytest.mark.parametrize(
    "status",
    ["Rejected", "5 - Cancelled", "Cancel", "Invoice voided", "作废发票", "审批驳回", "已冲销"],
)
def test_an_invoice_that_ended_is_not_added_to_its_correction(
    import_rows, amounts, approve, status
):
    import_rows("invoices", export("Status", f"R-1,1000,{status}", "R-1,1200,Pending"))
    assert amounts() == [1200]
    assert approve(1200).amount == 1200


@pytest.mark.parametrize("status", ["Not cancelled", "Cancel requested", "未作废", "Draft"])
def test_any_other_status_counts_and_is_named(import_rows, amounts, status):
    report = import_rows("invoices", export("Status", f"R-1,10,{status}"))
    assert amounts() == [10]
    assert any(repr(status) in note for note in report.notes)


def test_every_column_that_can_cancel_an_invoice_is_read(import_rows, amounts):
    headers = "Status,Validation Status,Cancelled Date,Payment Status"
    rows = ("R-1,1,Open,Cancelled,,", "R-2,2,Open,,2024-01-20,", "R-3,3,Open,,1900-01-01,Cancelled")
    import_rows("invoices", export(headers, *rows))
    assert amounts() == [3]


def test_a_rejected_invoice_that_was_paid_stays(import_rows, amounts):
    import_rows("invoices", export("Status,Paid Date", "R-1,10,Rejected,2024-02-01"))
    assert amounts() == [10]


def test_a_reversed_invoice_goes_with_its_own_reversal_only(import_rows, amounts):
    rows = ("C-1,-900,Open", "R-1,900,Reversed", "R-2,70,Reversed", "C-2,-5,Open", "R-3,900,Open")
    import_rows("invoices", export("Status", *rows))
    assert amounts() == [-5, 900]


@pytest.mark.parametrize(
    ("header", "cell"), [("Status", "Paid"), ("付款状态", "已付款"), ("Remaining Amount", "0.00")]
)
def test_an_invoice_paid_on_no_stated_day_is_neither_overdue_nor_approved(
    import_rows, listed, approve, header, cell
):
    older = export("Paid Date", "R-1,1000,")
    for content in (older, export(header, f"R-1,1000,{cell}"), older):
        import_rows("invoices", content)
    assert (listed().overdue, "overdue" in listed().unchecked) == (0, True)
    with pytest.raises(Failure, match="is paid"):
        approve(1000)
    import_rows("invoices", export("Paid Date", "R-1,1000,2024-03-01"))
    assert "overdue" not in listed().unchecked


def test_a_part_payment_leaves_the_rest_overdue(import_rows, listed, approve):
    rows = (
        "R-1,1000,2024-02-01,900,",
        "R-2,50,2024-02-01,,Partially Paid",
        "R-3,7,2024-02-01,0,Paid",
        "R-4,3,,3,Unpaid",
    )
    import_rows("invoices", export("Paid Date,未付金额,Status", *rows))
    assert (listed().overdue, listed().overdue_value[0].amount) == (3, 953)
    with pytest.raises(Failure, match="paid in part"):
        approve(1000)


@pytest.mark.parametrize(
    ("header", "types", "expected"),
    [
        ("Voucher Type", ("Invoice", "Credit Note", "Payment"), [-100, 1000]),
        ("Trans Type", ("Standard", "Credit Memo", "Standard"), [-100, 900, 1000]),
        ("业务类型", ("采购发票", "采购退货", "付款单"), [-100, 1000]),
        ("红蓝字", ("蓝字", "红字", "蓝字"), [-100, 900, 1000]),
        ("Payment Type", ("Invoice", "Credit", "Invoice"), [100, 900, 1000]),
        ("Item", ("Invoice paper", "Credit report", "Toner"), [100, 900, 1000]),
    ],
)
def test_a_column_of_types_is_known_by_its_cells(import_rows, amounts, header, types, expected):
    rows = map("R-{0},{0},{1}".format, (1000, 100, 900), types)
    import_rows("invoices", export(header, *rows))
    assert amounts() == expected


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Distribution Amount", (100, 200), [300]),
        ("行金额", (150, 150), [300]),
        ("Net value", (100, 150), [300]),
        ("Net value", (250, 250), [300, 300]),
        ("Discount Amount", (10, 20), [300, 300]),
        ("VAT Amount", (50,) * 6, [300] * 6),
    ],
)
def test_a_total_beside_parts_that_add_up_to_it_counts_once(
    import_rows, amounts, header, cells, expected
):
    import_rows("invoices", export(header, *(f"R-1,300,{cell}" for cell in cells)))
    assert amounts() == expected


def test_an_invoice_with_a_row_for_each_payment_is_paid_with_the_last(import_rows, listed):
    rows = ("R-1,300,2024-02-01,100", "R-1,300,2024-03-01,150", "R-1,300,2024-02-10,50")
    import_rows("invoices", export("Payment Date,Payment Amount", *rows))
    assert [(row.amount, row.paid) for row in listed().payments] == [(300, date(2024, 3, 1))]


def test_a_digital_invoice_has_its_number_from_its_own_column(import_rows, listed):
    rows = "甲,--,24442000000012345678,2024-01-15,1\n甲,12345678,,2024-01-16,2\n"
    import_rows("invoices", "销方名称,发票号码,数电票号码,开票日期,价税合计\n" + rows)
    assert {row.invoice for row in listed().payments} == {"24442000000012345678", "12345678"}
