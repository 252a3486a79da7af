import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from openpyxl import Workbook

from trunkline_common.errors import TrunklineError
from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.period import Period

HEADER = "Supplier,PO,Due Date,Received,Amount\n"
ROW = "Acme,P1,2024-03-01,2024-03-04,0.10\n"


@pytest.fixture
def delivered(store, acme):
    return lambda: store.deliveries(LOCAL, acme(), Period.between())


def test_a_second_import_changes_nothing_yet_equal_rows_stay_two(import_rows, delivered):
    assert import_rows("deliveries", HEADER + ROW * 3).counts.added == 3
    assert import_rows("deliveries", HEADER + ROW * 3).counts.unchanged == 3
    assert (delivered().count, delivered().late, delivered().value) == (3, 3, Decimal("0.30"))


def test_a_later_export_completes_a_row_and_an_older_one_does_not_undo_it(import_rows, delivered):
    still_open = HEADER + "Acme,P1,2024-03-01,,5\n"
    import_rows("deliveries", still_open)
    assert delivered().late == 1
    assert (
        import_rows("deliveries", HEADER + "Acme,P1,2024-03-01,2024-02-28,5\n").counts.updated == 1
    )
    import_rows("deliveries", still_open)
    assert (delivered().count, delivered().late) == (1, 0)


def test_replace_drops_rows_that_the_new_file_lacks(import_rows, delivered):
    import_rows("deliveries", HEADER + ROW)
    import_rows("deliveries", HEADER + ROW.replace("0.10", "7"), replace=True)
    assert (delivered().count, delivered().value) == (1, 7)


def test_a_chinese_export_with_a_title_a_unit_and_a_total_is_read(import_rows, delivered):
    text = "交货明细\n供应商名称;承诺交期;到货日期;金额（万元）\n"
    text += "Acme;2024年3月1日;2024/3/1;8.6\n合计;;;8.6\n"
    assert "line 4: skipped" in import_rows("deliveries", text).notes[0]
    assert [(each.amount, each.currency) for each in delivered().values] == [(86000, "CNY")]


def test_currencies_are_never_added_together(import_rows, delivered):
    import_rows("deliveries", HEADER + ROW.replace("0.10", "€5") + ROW.replace("0.10", "7 USD"))
    assert delivered().value is None
    assert {each.currency: each.amount for each in delivered().values} == {"EUR": 5, "USD": 7}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Acme,P2,soon,,5", r"(?s)line 3: Due Date is 'soon'.*--map due=COLUMN.*--skip-bad-rows"),
        ("Acme,P2,01/02/2024,,5", "'Due Date' is ambiguous.*--date-order"),
        ("Acme,P2,2024-03-01,,1,200.00", "more cells than the header"),
        ("Acme,P2,2024-03-01,,99999999999999999999", "must be below"),
        (",P2,2024-03-01,,5", "names no supplier"),
    ],
)
def test_one_bad_row_stops_the_whole_import(import_rows, store, row, message):
    with pytest.raises(TrunklineError, match=message):
        import_rows("deliveries", HEADER + ROW + row)
    assert store.find(LOCAL, "").total == 0


def test_bad_rows_can_be_skipped_and_each_is_listed(import_rows):
    account = import_rows("deliveries", HEADER + ROW + "Acme,P2,soon,,5\n" * 12, skip_bad_rows=True)
    assert (account.counts.added, len(account.notes)) == (1, 12)


def test_similar_names_are_reported_and_kept_apart(import_rows, store):
    names = "Acme Ltd", "ACME LTD", "Acme Limited", "青禾包装", "青禾包装有限公司", "Zephyr"
    notes = import_rows("deliveries", HEADER + "".join(ROW.replace("Acme", n) for n in names)).notes
    assert notes == [
        "'ACME LTD' was read as 'Acme Ltd'.",
        "Kept apart, but may be one supplier: 'Acme Limited' and 'Acme Ltd'.",
        "Kept apart, but may be one supplier: '青禾包装' and '青禾包装有限公司'.",
    ]
    assert store.find(LOCAL, "").total == 5


def test_a_name_is_stored_with_plain_spaces_and_whole_letters(import_rows, store):
    import_rows("deliveries", HEADER + ROW.replace("Acme", "Mu\u0308ller\xa0Ventile"))
    assert store.find(LOCAL, "").matches[0].name == "Müller Ventile"


def test_many_similar_names_are_summed_up(import_rows):
    names = (f"Orrin Industrial Valves {a}{b}" for a in "abcdefgh" for b in "abcdefgh")
    notes = import_rows("deliveries", HEADER + "".join(ROW.replace("Acme", n) for n in names)).notes
    assert len(notes) == 11 and "more pairs of names" in notes[-1]


def test_a_supplier_takes_its_erp_id_later_and_keeps_its_records(
    import_rows, acme, delivered, tmp_path
):
    import_rows("deliveries", HEADER + ROW)
    import_rows("suppliers", "Vendor ID,Name,IBAN\nV7,Acme,XX00 1234 5678 9012\n")
    assert (acme(), delivered().count) == ("V7", 1)
    assert import_rows("deliveries", HEADER + ROW).counts.unchanged == 1
    assert all(b"1234 5678" not in file.read_bytes() for file in tmp_path.glob("suppliers.db*"))


def test_a_name_that_two_suppliers_share_is_not_guessed(import_rows):
    import_rows("suppliers", "ID,Name\nV1,Acme\nV2,Acme\n")
    with pytest.raises(TrunklineError, match=r"several suppliers \(V1, V2\)"):
        import_rows("deliveries", HEADER + ROW)


def test_a_dry_run_of_a_workbook_shows_its_columns_and_stores_nothing(store, tmp_path):
    book = Workbook()
    book.active.append(["Who", "Invoice Date", "Amount"])
    book.active.append(["Acme", date(2024, 3, 1), 0.1 + 0.2])
    book.save(tmp_path / "a.xlsx")
    command = [Path(sys.executable).with_name("trunkline-suppliers"), "import", "invoices"]
    command += ["a.xlsx", "--db", "suppliers.db", "--map", "supplier=Who", "--dry-run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "supplier <- Who: Acme" in done.stdout and "amount <- Amount: 0.3\n" in done.stdout
    assert "1 added" in done.stdout and "no column for paid" in done.stderr
    assert store.find(LOCAL, "").total == 0
