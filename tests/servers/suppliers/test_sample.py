"""The made-up sample is recognised, reported and removed. A user's own rows never are."""

import json
import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from released_stores import writing_at_0002
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.cli import app
from trunkline_suppliers.importer.seed import seed_if_empty
from trunkline_suppliers.period import Period
from trunkline_suppliers.store import SupplierStore

SAMPLE = Path(__file__).parents[3] / "examples/company/purchasing"
MINE = "Supplier,Invoice,Invoice Date,Paid Date,Amount\nOrrin Valves,R-1,2025-03-14,2025-04-01,9\n"


@pytest.fixture
def run(db):
    def run(*words):
        done = CliRunner().invoke(app, [*map(str, words), "--db", str(db)], catch_exceptions=False)
        assert done.exit_code == 0
        return done.output

    return run


@pytest.fixture
def seeded(store):
    seed_if_empty(store.database, SAMPLE)
    return store


def own_parts(store):
    return {each.what: each.count for each in store.status(LOCAL).loaded if not each.sample}


def test_every_row_of_the_sample_is_listed_in_sample_rows_txt(seeded, run):
    status = json.loads(run("status", "--json"))
    assert (own_parts(seeded), status["sample"], status["problems"]) == ({}, True, [])
    assert "invoices: 76, from invoices.csv, loaded " in run("status")


def test_results_say_that_they_are_made_up(seeded, import_rows):
    import_rows("invoices", MINE)
    mine, period = seeded.find(LOCAL, "Orrin").meant.id, Period.between()
    for supplier, expected in (("SUP-001", True), (mine, False)):
        assert seeded.risk(LOCAL, supplier, period).sample is expected
        assert seeded.payments(LOCAL, supplier, None, period).sample is expected
        assert seeded.overdue(LOCAL, date.today(), supplier).sample is expected
    assert seeded.contract(LOCAL, "CT-2025-014", None, date.today()).sample
    risk, names = (
        seeded.risk(LOCAL, mine, period, ["blacklist"]),
        seeded.screen_names(LOCAL, ["Bo"]),
    )
    for each in (risk, *risk.evidence, names, *names.results, seeded.screen_suppliers(LOCAL)):
        assert "made-up" in each.summary


def test_a_mix_is_reported_and_the_way_out_keeps_what_is_yours(seeded, run, tmp_path):
    (path := tmp_path / "invoices.csv").write_text(MINE)
    assert "remove-sample" in run("import", "invoices", path)
    assert "Problem: Your own data is mixed" in run("status")
    assert "10 suppliers, 252 records, 1 watchlist" in run("remove-sample")
    status = seeded.status(LOCAL)
    assert (status.sample, status.problems) == (False, [])
    assert own_parts(seeded) == {"suppliers": 1, "invoices": 1}
    # The sample's approvals no longer make a paid invoice look unapproved.
    assert seeded.payments(LOCAL, None, None, Period.between()).flagged == 0
    assert "sample" not in run("import", "invoices", path)


def test_your_rows_under_the_samples_ids_are_kept(seeded, run, import_rows):
    import_rows("suppliers", "Supplier ID,Supplier Name\nSUP-001,Orrin Valves\n")
    import_rows("deliveries", "Supplier ID,Due Date,Received\nSUP-002,2025-01-01,2025-01-02\n")
    seeded.approve(LOCAL, "SUP-010", "INV-9490", Decimal(1850), "USD")
    seeded.set_status(LOCAL, "SUP-003", "on_hold", "A trial")
    printed = run("remove-sample")
    kept = seeded.find(LOCAL, "").matches
    assert sorted(each.id for each in kept) == ["SUP-001", "SUP-002", "SUP-010"]
    assert all(f"Kept {each.id}" in printed for each in kept)
    assert not any(each.alias or each.bank_account for each in kept)
    assert seeded.deliveries(LOCAL, "SUP-002", Period.between()).count == 1
    assert seeded.approvals(LOCAL, None, None).count == 1 and not seeded.status(LOCAL).sample


def test_a_removed_sample_is_not_seeded_again_but_your_folder_is(seeded, run, tmp_path):
    assert "now empty" in run("remove-sample")
    for folder in (SAMPLE, tmp_path / "deleted"):
        seed_if_empty(seeded.database, folder)
    assert seeded.status(LOCAL).loaded == []
    (tmp_path / "invoices.csv").write_text(MINE)
    seed_if_empty(seeded.database, tmp_path)
    assert own_parts(seeded)["invoices"] == 1 and not seeded.status(LOCAL).sample


def test_rows_added_to_a_copy_of_the_sample_are_yours(store, run, tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    with (folder / "invoices.csv").open("a") as file:
        file.write("R-1,V-9,,2025-03-14,2025-04-14,,9.00,USD\n")
    seed_if_empty(store.database, folder)
    run("remove-sample")
    assert own_parts(store) == {"suppliers": 1, "invoices": 1}


def test_a_sample_that_the_first_release_seeded_is_recognised(db, run, tmp_path):
    with SupplierStore.open(tmp_path / "new.db") as new:
        seed_if_empty(new.database, SAMPLE)
        with new.database.read() as source, writing_at_0002(db, "suppliers", tmp_path) as target:
            (old := sa.MetaData()).reflect(target)
            (current := sa.MetaData()).reflect(source)
            for table in old.sorted_tables:
                if table.name != "suppliers_version":
                    for row in source.execute(current.tables[table.name].select()).mappings():
                        target.execute(table.insert(), {k: row[k] for k in row if k in table.c})
    assert all(each["sample"] for each in json.loads(run("status", "--json"))["loaded"])
    assert "now empty" in run("remove-sample")


def test_status_names_a_stale_list_and_hides_other_tenants(store, run, import_rows, tmp_path):
    (path := tmp_path / "barred.csv").write_text("name\nVantorre Trading LLC\n")
    run("import", "watchlist", path, "--date", "2020-01-01")
    import_rows("invoices", MINE, tenant="east")
    assert own_parts(store)["invoices of east"] == 1
    status = store.status(Caller("clerk", attributes={"tenant": "west"}))
    assert [(each.source, each.count) for each in status.loaded] == [("barred.csv", 1)]
    assert not status.sample and "dated 2020-01-01" in status.problems[0]


def test_your_own_list_replaces_the_sample_list_of_the_same_name(seeded, run, tmp_path):
    (path := tmp_path / "watchlist.csv").write_text("name\nVelmora Tarnwick Ltd\n")
    run("import", "watchlist", path, "--date", "today")
    run("remove-sample")
    assert seeded.screen("Velmora Tarnwick", None).status == "match"
