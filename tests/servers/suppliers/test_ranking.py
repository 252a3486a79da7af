"""Ranking suppliers, and listing what is overdue."""

import random
from datetime import date, timedelta
from decimal import Decimal
from typing import get_args

import pytest

from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.period import Period
from trunkline_suppliers.ranking.listing import RankingQuery
from trunkline_suppliers.results import SupplierSort

DELIVERIES = "Supplier,Due Date,Received,Amount,Currency\n"
INVOICES = "Supplier,Invoice,Invoice Date,Due Date,Paid Date,Amount,Currency\n"
DAY = date(2025, 6, 30)


def deliveries(name, late, count, money="10,USD"):
    days = (f"2025-01-{n + 1:02},2025-01-{n + 1 + (n < late):02}" for n in range(count))
    return "".join(f"{name},{each},{money}\n" for each in days)


@pytest.fixture
def rank(store, import_rows):
    rows = deliveries("Often", 4, 20) + deliveries("Worst", 3, 6) + deliveries("Once", 1, 1)
    import_rows("deliveries", DELIVERIES + rows + deliveries("Yuan", 0, 8, "900,CNY"))
    import_rows("suppliers", "Supplier Name\nBlank\n")

    def rank(sort, caller=LOCAL, period=None, **options):
        return store.ranking(caller, RankingQuery(period or Period.between(), sort, **options))

    return rank


def names(ranking):
    return " ".join(each.name for each in ranking.suppliers)


@pytest.mark.parametrize(
    ("sort", "worst_first", "best_first"),
    [
        ("name", "Blank Often Once Worst Yuan", "Yuan Worst Once Often Blank"),
        ("late", "Often Worst Once Yuan Blank", "Yuan Once Worst Often Blank"),
        ("late_rate", "Worst Often Yuan Once Blank", "Yuan Often Worst Once Blank"),
        ("risk", "Worst Once Often Blank Yuan", "Often Once Worst Blank Yuan"),
        ("spend", "Often Worst Once Yuan Blank", "Once Worst Often Yuan Blank"),
    ],
)
def test_suppliers_without_the_figure_are_last_either_way(rank, sort, worst_first, best_first):
    assert (names(rank(sort)), names(rank(sort, reverse=True))) == (worst_first, best_first)


def test_a_rate_comes_with_its_base_and_a_small_base_is_remarked(rank):
    ranking = rank("late_rate")
    worst, _, _, once, blank = ranking.suppliers
    assert (worst.summary, worst.late_rate) == ("3 of 6 deliveries late (50.0%).", 50)
    assert "too few" in once.summary and "fewer than 5" in ranking.note
    assert (blank.late, blank.ranked, ranking.total, ranking.ranked) == (None, False, 5, 4)


def test_currencies_are_ranked_apart_and_the_note_names_the_first_of_each(rank):
    assert "CNY (suppliers: 1; first is Yuan, 7,200.00 CNY)" in rank("spend").note


@pytest.mark.parametrize("sort", get_args(SupplierSort))
def test_every_sort_has_pages_and_chinese_and_hides_other_tenants(rank, sort):
    first = rank(sort, limit=3, language="zh")
    second = rank(sort, limit=3, cursor=first.next_cursor)
    assert f"{names(first)} {names(second)}" == names(rank(sort)) and not second.next_cursor
    assert all(each.summary.endswith("。") for each in first.suppliers)
    assert rank(sort, Caller("clerk", attributes={"tenant": "east"})).total == 0


def test_a_ranking_follows_its_period_imports_and_decisions(rank, store, import_rows):
    assert rank("late", period=Period.between(date(2025, 1, 4))).suppliers[0].late == 1
    assert names(rank("name", risk_level="high")) == "Once Worst"
    store.set_status(LOCAL, store.find(LOCAL, "Blank").meant.id, "blocked", "Fraud")
    assert names(rank("risk", risk_level="high")) == "Blank Worst Once"
    import_rows("invoices", f"{INVOICES}Yuan,1,2025-01-01,2025-02-01,,70,CNY\n")
    assert names(rank("name", risk_level="high")) == "Blank Once Worst Yuan"


def test_a_supplier_with_nothing_overdue_is_best_and_one_with_no_invoices_is_not(rank, import_rows):
    rows = "Once,1,2025-01-01,2025-02-01,,70,USD\nYuan,2,2025-01-01,2025-02-01,2025-01-20,9,CNY\n"
    import_rows("invoices", INVOICES + rows)
    assert names(rank("overdue", limit=3)) == "Once Yuan Blank"
    assert names(rank("overdue", limit=3, reverse=True)) == "Yuan Once Blank"


@pytest.mark.parametrize("seed", range(3))
def test_overdue_invoices_agree_with_the_list_of_payments(store, import_rows, seed):
    rng = random.Random(seed)

    def day(chance=1.0):
        return DAY + timedelta(rng.randint(-8, 3)) if rng.random() < chance else ""

    rows = (
        f"{rng.choice(['Acme', 'Orrin'])},R{n},{day()},{day(0.9)},{day(0.5)},"
        f"{rng.choice([100, 250, 400, -30])},{rng.choice(['USD', 'EUR'])},"
        f"{rng.choice(['', '', 20])}\n"
        for n in range(80)
    )
    import_rows("invoices", INVOICES.replace("\n", ",Outstanding\n") + "".join(rows))
    overdue = store.overdue(LOCAL, DAY, limit=100)
    payments = store.payments(LOCAL, None, None, Period(None, DAY, DAY), limit=100)
    flagged = {
        each.invoice: anomaly.numbers["days"]
        for each in payments.payments
        for anomaly in each.anomalies
        if anomaly.type == "overdue"
    }
    assert flagged and {each.invoice: each.days_overdue for each in overdue.invoices} == flagged
    assert (overdue.count, overdue.total) == (payments.overdue, payments.overdue_value)
    assert sum(each.amount for each in overdue.invoices) == sum(s.amount for s in overdue.total)
    assert store.overdue(LOCAL, DAY, min_days=4).count == sum(n >= 4 for n in flagged.values())


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (None, "no invoice is on file"),
        ("Supplier,Invoice Date,Paid Date,Amount\nAcme,2025-01-01,2025-01-09,5\n", "no due dates"),
        ("Supplier,Invoice Date,Due Date,Amount\nAcme,2025-01-01,2025-01-09,5\n", "no payment"),
        (f"{INVOICES}Acme,1,2025-08-01,2025-09-01,,5,USD\n", "start on 2025-08-01"),
    ],
)
def test_missing_data_is_not_reported_as_nothing_overdue(store, import_rows, text, why):
    if text:
        import_rows("invoices", text)
    result = store.overdue(LOCAL, DAY)
    assert result.checked == 0 and "unknown" in result.summary and why in result.summary


def test_an_old_invoice_and_a_serious_anomaly_are_not_lost_behind_newer_ones(store, import_rows):
    old = "Orrin,INV-07,2024-01-02,2024-02-01,2024-01-20,55,USD\nOrrin,INV7,2024-01-05,,,55,USD\n"
    new = (f"Acme,N{n},2025-06-01,2025-06-20,,{n + 1},USD\n" for n in range(30))
    import_rows("invoices", INVOICES + old + "".join(new))
    period = Period(None, DAY, DAY)
    listed = store.payments(LOCAL, None, None, period, limit=5)
    assert (listed.flagged, listed.payments[0].invoice) == (31, "INV7")
    [duplicate, one] = store.payments(LOCAL, None, None, period, invoice="inv 07").payments
    assert duplicate.invoice == "INV7"
    assert (one.invoice, one.supplier, one.amount) == ("INV-07", "Orrin", Decimal(55))
    assert store.payments(LOCAL, None, None, period, invoice="N99").count == 0
