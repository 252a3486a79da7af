"""A second import corrects what is stored, or asks. It never sums or deletes by accident."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trunkline_common.errors import Failure, TrunklineError
from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.period import Period

INVOICES = "Supplier,Invoice,Invoice Date,Due Date,Paid Date,Amount\n"
DELIVERIES = "Supplier,PO,Due Date,Received,Amount\n"
APPROVALS = "Supplier,Reference,Decision,Date,Approver,Amount,Currency\n"
OTHERS = "Acme,R-8,2024-01-01,,,8\nAcme,R-9,2024-03-01,,,9\n"


def invoice(amount, day="2024-01-15", paid="", number="R-1", due=""):
    return f"Acme,{number},{day},{due},{paid},{amount}\n"


@pytest.fixture
def send(import_rows):
    return lambda *rows, **options: import_rows("invoices", INVOICES + "".join(rows), **options)


@pytest.fixture
def stored(store):
    def stored():
        rows = store.payments(LOCAL, None, None, Period.between(), limit=100).payments
        return [row for row in rows if row.invoice not in ("R-8", "R-9")]

    return stored


@pytest.fixture
def amounts(stored):
    return lambda: sorted(row.amount for row in stored())


@pytest.fixture
def unapproved(stored):
    return lambda: [a for row in stored() for a in row.anomalies if a.type == "no_approval"]


@pytest.fixture
def approve(store, acme):
    return lambda amount: store.approve(LOCAL, acme(), "R-1", Decimal(amount), None)


def test_a_corrected_amount_replaces_the_old_one_and_keeps_its_payment(send, stored):
    send(invoice(1000, paid="2024-02-01"))
    report = send(invoice(1200))
    assert [(row.amount, row.paid) for row in stored()] == [(1200, date(2024, 2, 1))]
    assert str(report) == "0 added, 1 updated, 0 unchanged, 0 skipped"
    assert (
        "R-1 of 2024-01-15 for 1,200.00 replaces R-1 of 2024-01-15 for 1,000.00" in report.notes[0]
    )


def test_an_older_export_does_not_undo_a_correction_unasked(send, amounts):
    send(invoice(1000))
    send(invoice(1200))
    with pytest.raises(TrunklineError, match=r"(?s)corrected or cancelled.*--changed-rows"):
        send(invoice(1000))
    assert send(invoice(1000), OTHERS, changed_rows="skip").counts.added == 2
    assert amounts() == [1200]
    send(invoice(1000), changed_rows="replace")
    assert send(invoice(1000)).counts.unchanged == 1
    assert amounts() == [1000]


@pytest.mark.parametrize(
    ("choice", "expected"), [("replace", [1200]), ("add", [1000, 1200]), ("skip", [1000])]
)
@pytest.mark.parametrize(
    "later", [invoice(1200, "2024-01-18"), invoice(1200, due="2024-03-15")], ids=["day", "due"]
)
def test_a_row_that_may_be_a_correction_is_asked_about(send, amounts, later, choice, expected):
    send(invoice(1000, due="2024-02-15"))
    with pytest.raises(
        TrunklineError, match=r"line 2: R-1 of .* against R-1 of 2024-01-15 for 1,000"
    ):
        send(later)
    assert amounts() == [1000]
    send(later, changed_rows=choice)
    assert amounts() == expected


def test_a_new_export_of_the_same_period_corrects_dates_and_drops_lines(send, stored):
    send(OTHERS, invoice(1000), invoice(5, number="R-2"), invoice(6, number="R-2"))
    report = send(OTHERS, invoice(1000, "2024-01-18"), invoice(5, number="R-2"))
    assert {(row.amount, row.issued.day) for row in stored()} == {(1000, 18), (5, 15)}
    assert str(report) == "0 added, 1 updated, 3 unchanged, 0 skipped, 1 removed"


@pytest.mark.parametrize(
    "later", [invoice(700, "2025-01-15"), invoice(-200), invoice(-1000, "2024-02-01")]
)
def test_another_years_invoice_or_a_credit_under_the_number_is_another_row(send, amounts, later):
    send(invoice(1000))
    assert send(later).counts.added == 1 and len(amounts()) == 2


def test_an_invoice_that_comes_again_after_it_was_paid_is_a_duplicate(send, stored):
    send(invoice(1000, paid="2024-02-01"))
    send(invoice(1000, "2024-02-15"))
    assert [anomaly.type for row in stored() for anomaly in row.anomalies] == ["duplicate"]


def test_an_export_of_open_items_keeps_the_paid_instalment(send, amounts):
    second = invoice(600, due="2024-03-15")
    send(OTHERS, invoice(400, due="2024-02-15", paid="2024-02-15"), second)
    send(OTHERS, second)
    assert amounts() == [400, 600]


def test_a_file_with_one_line_of_an_invoice_does_not_drop_the_other(send, amounts):
    send(invoice(100), invoice(200))
    with pytest.raises(TrunklineError, match="--changed-rows"):
        send(invoice(250))
    assert amounts() == [100, 200]


def test_two_files_of_one_command_that_disagree_are_refused(import_rows):
    with pytest.raises(
        TrunklineError, match=r"against R-1 of 2024-01-15 for 1,000.00 from invoices"
    ):
        import_rows("invoices", INVOICES + invoice(1000), INVOICES + invoice(1200))


def test_a_cancelled_invoice_is_removed(import_rows, send, amounts):
    send(invoice(1000), OTHERS)
    report = import_rows(
        "invoices", "Supplier,Invoice,Date,Amount,Status\nAcme,R-1,2024-01-15,0,Void\n"
    )
    assert (amounts(), report.counts.removed) == ([], 1)


def test_a_cancelled_version_or_line_takes_no_other_row_with_it(import_rows, send, amounts):
    send(invoice(1200), invoice(50))
    rows = "Acme,R-1,2024-01-15,1000,Void\nAcme,R-1,2024-01-15,50,Cancelled by buyer\n"
    import_rows("invoices", "Supplier,Invoice,Date,Amount,Status\n" + rows)
    assert amounts() == [1200]


def test_an_export_with_both_versions_of_an_invoice_is_asked_about(send, amounts):
    send(OTHERS, invoice(1000))
    with pytest.raises(TrunklineError, match=r"for 1,200.00, against R-1"):
        send(OTHERS, invoice(1000), invoice(1200))
    send(OTHERS, invoice(1000), invoice(1200), changed_rows="replace")
    assert amounts() == [1200]


def test_invoices_with_no_real_number_do_not_replace_each_other(send, amounts):
    for amount in (1000, 50):
        send(invoice(amount, number="N/A"))
    assert amounts() == [50, 1000]


def test_zeros_that_a_spreadsheet_dropped_make_no_second_invoice_or_supplier(import_rows, store):
    text = "Vendor ID,Vendor,Invoice,Date,Amount\n{0}71,Acme,{0}611,2024-01-15,5\n"
    for zeros in ("000", "", "000"):
        import_rows("invoices", text.format(zeros))
        assert store.payments(LOCAL, None, None, Period.between()).count == 1
    assert store.find(LOCAL, "").total == 1


def test_another_systems_supplier_ids_do_not_overwrite_ours(import_rows, store):
    import_rows("suppliers", "ID,Name\n1,Acme Tools\n2,Orrin Valves\n")
    with pytest.raises(TrunklineError, match=r"another system.*'1' was on file as 'Acme Tools'"):
        import_rows("suppliers", "ID,Name\n1,Zephyr Freight\n2,Kestrel Paper\n")
    [note] = import_rows("suppliers", "ID,Name\n1,Zephyr Freight\n2,Orrin Valves GmbH\n").notes
    assert note == "'1' was on file as 'Acme Tools', and is 'Zephyr Freight' in the file."


def test_a_rescheduled_or_repriced_order_is_corrected_or_asked_about(import_rows, store, acme):
    others = DELIVERIES + "Acme,P8,2024-01-01,2024-01-01,0\nAcme,P9,2024-06-01,2024-06-01,0\n"
    import_rows("deliveries", others + "Acme,P1,2024-03-01,,500\n")
    import_rows("deliveries", others + "Acme,P1,2024-04-01,2024-04-01,550\n")
    with pytest.raises(TrunklineError, match="--changed-rows"):
        import_rows("deliveries", DELIVERIES + "Acme,P1,2024-04-01,2024-04-01,560\n")
    import_rows("deliveries", DELIVERIES + "Acme,P1,2024-05-01,2024-05-01,550\n")
    listed = store.deliveries(LOCAL, acme(), Period.between())
    assert (listed.count, listed.late, listed.value) == (4, 0, 1100)


@pytest.mark.parametrize("shared", [0, 30])
def test_parts_of_one_export_keep_all_lines_of_their_orders(import_rows, store, acme, shared):
    def lines(numbers):
        days = {n: f"2024-{n % 12 + 1:02}-10" for n in numbers}
        return DELIVERIES + "".join(f"Acme,P{n % 96},{d},{d},{n}\n" for n, d in days.items())

    import_rows("deliveries", lines(range(60 + shared)))
    import_rows(
        "deliveries",
        lines(range(60, 100)) + lines(range(200, 230))[len(DELIVERIES) :].replace("P", "Q"),
    )
    assert store.deliveries(LOCAL, acme(), Period.between()).count == 130


def test_a_row_that_now_comes_with_its_number_is_the_same_row(import_rows, send, amounts):
    notes = import_rows(
        "invoices", "Supplier,Ref,Due Date,Amount\nAcme,R-1,2024-02-15,1000\n"
    ).notes
    assert "--map number=COLUMN" in notes[0]
    send(invoice(1000, due="2024-02-15"))
    assert amounts() == [1000]


def test_an_order_that_arrives_under_a_respelled_number_is_not_reported_as_corrected(import_rows):
    header = "Supplier,PO Number,Due Date,Delivered,Amount\n"
    import_rows("deliveries", header + "Acme,007,2024-03-01,,5\n")
    later = header + "Acme,7,2024-03-01,2024-03-02,5\n"
    report = import_rows("deliveries", later, changed_rows="replace")
    assert (report.counts.added, report.counts.updated, report.notes) == (0, 1, [])


def test_an_invoice_due_on_anothers_date_does_not_replace_it(send, amounts):
    send(invoice(1000, "2024-02-15", number=""))
    send(invoice(1000, number="", due="2024-02-15"))
    assert amounts() == [1000, 1000]


def test_a_corrected_expiry_replaces_the_later_one(import_rows, store, acme):
    for expires in ("2099-01-01", "2024-01-01"):
        text = f"Supplier,Certificate,Issue Date,Expiry\nAcme,ISO 9001,2021-01-01,{expires}\n"
        import_rows("qualifications", text)
    assert store.risk(LOCAL, acme(), Period.between(), ["qualification"]).risk_level == "high"


@pytest.mark.parametrize("rows", ["", "Total,,,,,0\n", "No data found\n"])
def test_replace_with_a_file_of_no_rows_removes_nothing(import_rows, send, amounts, rows):
    send(invoice(1000))
    for contents in ([INVOICES + rows], [INVOICES + OTHERS, INVOICES + rows]):
        with pytest.raises(TrunklineError, match="has no rows of invoices"):
            import_rows("invoices", *contents, replace=True)
    assert amounts() == [1000]


def test_an_approval_covers_only_the_amount_that_was_approved(send, approve, unapproved):
    send(invoice(1000))
    approve(1000)
    send(invoice(1200))
    for wrong in (1000, 2200):
        with pytest.raises(Failure, match=r"is for 1,200.00"):
            approve(wrong)
    send(invoice(1200, paid=date.today()))
    assert [each.numbers["approved"] for each in unapproved()] == ["1000.00"]
    assert "only 1,000.00" in unapproved()[0].summary


@pytest.mark.parametrize("corrected", [1200, 800])
def test_a_corrected_invoice_can_be_approved_once_more(send, approve, unapproved, corrected):
    send(invoice(1000))
    approve(1000)
    send(invoice(corrected))
    assert approve(corrected).amount == corrected
    with pytest.raises(Failure, match="already approved"):
        approve(corrected)
    send(invoice(corrected, paid=date.today()))
    assert unapproved() == []


def test_invoices_that_share_a_number_are_approved_one_by_one(send, approve):
    send(invoice(1000), invoice(700, "2025-01-15"))
    with pytest.raises(Failure, match=r"is for 1,000.00 or 700.00"):
        approve(1700)
    assert [approve(amount).amount for amount in (1000, 700)] == [1000, 700]


def test_an_invoices_lines_are_approved_together_less_its_credit(send, approve):
    send(invoice(100), invoice(200), invoice(-50, "2024-01-20"))
    assert approve(250).amount == 250


@pytest.mark.parametrize(
    ("rows", "flagged"),
    [
        ("Acme,R-1,approved,2024-01-16,a,1200,USD\n", 0),
        ("Acme,R-1,approved,2024-01-16,a,,\n", 0),
        ("Acme,R-1,approved,2024-01-16,a,1200,JPY\n", 1),
        ("Acme,R-1,approved,2024-01-16,a,600,\nAcme,R-1,approved,2024-01-17,b,600,\n", 1),
        ("Acme,R-1,approved,2024-01-16,a,600,\nAcme,R-1,approved,2024-01-17,b,,\n", 1),
    ],
)
def test_imported_approvals_cover_their_amount_and_are_not_added_up(
    import_rows, send, unapproved, rows, flagged
):
    send(invoice(1200, paid="2024-02-01"), currency="USD")
    import_rows("approvals", APPROVALS + rows)
    assert len(unapproved()) == flagged


@pytest.mark.parametrize("replace", [False, True])
def test_an_approval_with_no_amount_does_not_grow_with_its_invoice(
    import_rows, send, unapproved, replace
):
    send(invoice(1000))
    import_rows("approvals", APPROVALS + "Acme,R-1,approved,2024-01-16,a,,\n")
    send(invoice(1200, paid="2024-02-01"), replace=replace)
    assert len(unapproved()) == 1


@pytest.mark.parametrize("change", ["void", "currency", "approvals again"])
def test_an_approval_with_no_amount_keeps_what_it_was_for(import_rows, send, unapproved, change):
    approval = APPROVALS + "Acme,R-1,approved,2024-01-16,a,,\n"
    send(invoice(1000), currency="JPY")
    import_rows("approvals", approval)
    if change == "void":
        import_rows(
            "invoices", "Supplier,Invoice,Date,Amount,Status\nAcme,R-1,2024-01-15,1000,Void\n"
        )
    send(invoice("1000 USD" if change == "currency" else 9000, paid="2024-02-01"))
    if change == "approvals again":
        import_rows("approvals", approval, replace=True)
    assert len(unapproved()) == 1


def test_a_contract_raised_above_its_approval_is_not_approved(import_rows, store):
    import_rows("approvals", APPROVALS + "Acme,C-1,approved,2024-01-16,a,1000,\n")
    for value, approved in ((1000, True), (5000, False)):
        import_rows("contracts", f"Supplier,Contract,Value\nAcme,C-1,{value}\n")
        assert store.contract(LOCAL, "C-1", None, date.today()).approved is approved


EXPORT = st.dictionaries(st.sampled_from("ABC"), st.tuples(st.integers(1, 3), st.integers(10, 12)))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(EXPORT, max_size=4))
def test_after_any_imports_each_invoice_stands_once_as_last_accepted(send, stored, exports):
    send(OTHERS, replace=True)
    expected = {}
    for export in exports:
        rows = [invoice(a, f"2024-01-{day}", number=n) for n, (a, day) in export.items()]
        try:
            send(*rows)
        except TrunklineError:
            assert {row.invoice: (row.amount, row.issued.day) for row in stored()} == expected
            send(*rows, changed_rows="replace")
        expected |= export
        rows = [(row.invoice, (row.amount, row.issued.day)) for row in stored()]
        assert sorted(rows) == sorted(expected.items())


def test_another_cost_centres_share_of_an_invoice_does_not_replace_the_first(send, amounts):
    send(invoice(1000), OTHERS)
    share = (
        invoice(500),
        invoice(6, "2024-01-01", number="G-1"),
        invoice(7, "2024-03-01", "", "G-2"),
    )
    with pytest.raises(TrunklineError, match="--changed-rows"):
        send(*share)
    send(*share, changed_rows="add")
    assert amounts() == [6, 7, 500, 1000]


@pytest.mark.parametrize("word", ["Pending", "无票"])
def test_a_word_in_place_of_a_number_makes_no_two_invoices_one(send, word):
    send(invoice(1000, number=word))
    with pytest.raises(TrunklineError, match="--changed-rows"):
        send(invoice(500, number=word))


@pytest.mark.parametrize(
    "columns", ["Amount,Amount Approved", "申请金额,批准金额", "Budget,Invoice Amount"]
)
def test_an_imported_approval_covers_the_amount_that_was_granted(
    import_rows, send, unapproved, columns
):
    send(invoice(1000, paid="2024-02-01"))
    import_rows(
        "approvals", f"Reference,Decision,Date,{columns}\nR-1,Approved,2024-01-20,1000,600\n"
    )
    assert [each.numbers["approved"] for each in unapproved()] == ["600.00"]


@pytest.mark.parametrize(
    "log",
    [
        "R-1,Rejected,2024-01-20 15:00\nR-1,Approved,2024-01-20 09:00\n",
        "R-1,Rejected,2024-01-20\nR-1,Approved,2024-01-20\nR-1,Pending,2024-01-16\n",
        "R-1,Pending,2024-01-16\nR-1,Approved,2024-01-20\nR-1,Rejected,2024-01-20\n",
    ],
)
def test_the_last_decision_of_a_day_holds_in_a_log_of_either_order(
    import_rows, send, unapproved, log
):
    send(invoice(1000, paid="2024-02-01"))
    import_rows("approvals", "Reference,Decision,Date\n" + log)
    assert len(unapproved()) == 1
