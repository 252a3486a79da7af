"""A store of schema 0002 opens whole, and what its imports got wrong is not relied on."""

from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy as sa

from released_stores import writing_at_0002
from trunkline_common.errors import Failure
from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.period import Period

DAY, EMPTY = date(2024, 1, 15), date(1753, 1, 1)
MONTHS = [date(year, month, 1) for year in (2022, 2023) for month in range(1, 13)]


def invoice(number, amount, file, line, paid=None):
    dates = {"day": DAY, "issued": DAY, "due": DAY, "paid": paid, "tracked": True}
    return {"number": number, "amount": amount * 10_000, "file": file, "line": line, **dates}


ROWS = {
    "invoices": [
        invoice("R-1", 1000, "a.csv", 2),
        invoice("R-2", 100, "a.csv", 3, EMPTY),
        invoice("R-2", 200, "a.csv", 4, EMPTY),
        invoice("R-1", 1200, "a.csv", 2),
    ],
    "deliveries": [
        {"day": day, "due": day, "delivered": came, "amount": 10_000, "file": "d.csv", "line": 2}
        for day, came in [*zip(MONTHS, MONTHS, strict=True), (DAY, EMPTY)]
    ],
}


@pytest.fixture
def db(db, tmp_path):
    acme = {"id": "V1", "folded_id": "v1", "tenant": "", "name": "Acme", "status": "active"}
    with writing_at_0002(db, "suppliers", tmp_path) as conn:
        (stored := sa.MetaData()).reflect(conn)
        conn.execute(stored.tables["suppliers_suppliers"].insert(), acme | {"coded": True})
        for kind, rows in ROWS.items():
            conn.execute(stored.tables[f"suppliers_{kind}"].insert().values(supplier=1), rows)
            covered = {"tenant": "", "kind": kind, "last_day": DAY}
            conn.execute(stored.tables["suppliers_coverage"].insert(), covered)
    return db


def test_empty_dates_become_unpaid_and_undelivered(store):
    assert store.payments(LOCAL, "V1", None, Period.between()).overdue == 4
    listed = store.deliveries(LOCAL, "V1", Period.between())
    assert (listed.count, listed.late, listed.value) == (25, 1, 25)


def test_a_row_whose_empty_date_was_cleared_is_not_added_again(store, import_rows):
    import_rows("deliveries", f"Supplier,Due Date,Received,Amount\nAcme,{DAY},{EMPTY},1\n")
    assert store.deliveries(LOCAL, "V1", Period.between()).count == 25


def test_spend_is_compared_without_a_new_import(store):
    [finding] = store.risk(LOCAL, "V1", Period.between(), ["spend_change"]).evidence
    assert (finding.numbers["end"], finding.numbers["change_percent"]) == ("2023-12-01", 0)


def test_a_correction_that_was_added_to_its_invoice_cannot_be_approved(store, import_rows):
    with pytest.raises(Failure, match="was imported more than once"):
        store.approve(LOCAL, "V1", "R-1", Decimal(2200), None)
    assert store.approve(LOCAL, "V1", "R-2", Decimal(300), None).amount == 300
    import_rows("invoices", f"Supplier,Invoice,Date,Amount\nAcme,R-1,{DAY},1200\n", replace=True)
    assert store.approve(LOCAL, "V1", "R-1", Decimal(1200), None).amount == 1200
