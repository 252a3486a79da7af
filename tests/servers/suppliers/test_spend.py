"""Spend is compared over equal periods that the records cover."""

import random
from datetime import date, timedelta

import pytest

from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.period import Period

INVOICES = "Supplier,Invoice Date,Amount\n"
HALVES = (("01-01", "06-30"), ("07-01", "12-31"))


def weekly(first, last, row="Acme,{0},100\n", step=7):
    """The same days of each year, so that equal periods hold equal sums."""
    first, last = date.fromisoformat(first), date.fromisoformat(last)
    days = (first + timedelta(n) for n in range((last - first).days + 1))
    return "".join(row.format(day) for day in days if day.day % step == 1 and day.day < 29)


@pytest.fixture
def spend(store, acme):
    def spend(start=None):
        [finding] = store.risk(LOCAL, acme(), Period.between(start), ["spend_change"]).evidence
        return [finding.numbers.get(name) for name in ("start", "end", "change_percent")]

    return spend


def test_an_order_that_came_early_does_not_stretch_the_records_to_its_due_date(import_rows, spend):
    rows = weekly("2023-01-01", "2024-09-15", "Acme,{0},{0},100\n")
    early = "".join(f"Orrin,2024-{day},2024-08-28,5\n" for day in ("09-30", "10-20", "11-10"))
    import_rows("deliveries", f"Supplier,Due Date,Received,Amount\n{rows}{early}")
    assert spend(date(2024, 1, 1)) == ["2024-01-01", "2024-09-15", 0]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (weekly("2023-01-01", "2024-06-30") + "Orrin,2024-12-20,5\n", ["2024-01-01", "2024-06-22"]),
        ("Acme,2022-02-01,5\n" + weekly("2023-07-01", "2024-12-31"), ["2024-07-01", "2024-12-22"]),
        (
            weekly("2023-01-01", "2023-06-30") + weekly("2024-01-01", "2024-12-31"),
            ["2024-01-01", "2024-06-22"],
        ),
        (
            weekly("2023-01-01", "2024-03-31") + weekly("2024-06-01", "2024-12-31"),
            ["2024-06-01", "2024-12-22"],
        ),
    ],
    ids=["a stray late row", "a stray early row", "half a year missing", "two months missing"],
)
def test_days_that_were_never_exported_are_not_compared(import_rows, spend, rows, expected):
    import_rows("invoices", INVOICES + rows)
    assert spend() == [*expected, 0]


@pytest.mark.parametrize("row", ["Acme,{0},100\n", "Acme,{0},100\nKestrel,{0},5\n"])
def test_another_systems_longer_file_says_nothing_of_this_supplier(import_rows, spend, row):
    import_rows("invoices", INVOICES + weekly("2023-01-01", "2024-06-30", row))
    import_rows(
        "invoices", INVOICES + weekly("2023-01-01", "2024-12-31", "Orrin,{0},5\nZephyr,{0},5\n")
    )
    assert spend() == ["2024-01-01", "2024-06-22", 0]


def test_a_later_file_without_the_supplier_shows_its_fall(import_rows, spend):
    import_rows("invoices", INVOICES + weekly("2023-01-01", "2024-06-30"))
    import_rows(
        "invoices", INVOICES + weekly("2024-07-01", "2024-12-31", "Orrin,{0},5\nZephyr,{0},5\n")
    )
    assert spend() == ["2024-01-01", "2024-12-22", -50]


def test_a_yearly_invoice_that_comes_a_few_days_earlier_is_no_fall(import_rows, spend):
    others = weekly("2023-01-01", "2024-12-31", "Orrin,{0},5\n")
    import_rows("invoices", f"{INVOICES}Acme,2023-06-20,100\nAcme,2024-06-15,100\n{others}")
    assert spend() == ["2024-01-01", "2024-12-22", 0]


def test_a_supplier_that_stops_while_others_go_on_has_fallen(import_rows, spend):
    others = weekly("2023-01-01", "2024-12-31", "Orrin,{0},5\n")
    import_rows("invoices", INVOICES + weekly("2023-01-01", "2024-06-30") + others)
    assert spend() == ["2024-01-01", "2024-12-22", -50]


def test_billing_more_often_is_a_rise_and_no_gap_in_the_year_before(import_rows, spend):
    quarterly = "".join(f"Acme,{y}-{m:02}-01,100\n" for y in (2022, 2023) for m in (1, 4, 7, 10))
    import_rows("invoices", INVOICES + quarterly + weekly("2024-01-01", "2024-12-31"))
    assert spend() == ["2023-12-23", "2024-12-22", 1100]


def test_last_years_open_items_do_not_cover_last_year(import_rows, spend):
    old = (date(2023, 1, 10) + timedelta(20 * n) for n in range(18))
    rows = "Acme,2023-01-30,100\n" + "".join(f"Orrin,{day},5\n" for day in old)
    rows += weekly("2024-01-01", "2024-12-31") + weekly(
        "2024-01-01", "2024-12-31", "Orrin,{0},5\n", 3
    )
    import_rows("invoices", INVOICES + rows)
    assert spend() == [None, None, None]


def test_a_year_whose_file_named_no_currency_is_no_fall_to_nothing(import_rows, spend):
    import_rows("invoices", INVOICES + weekly("2023-01-01", "2023-12-31"), name="old")
    import_rows("invoices", INVOICES + weekly("2024-01-01", "2024-12-31"), currency="USD")
    assert spend() == [None, None, None]


@pytest.mark.parametrize(
    ("currencies", "expected"),
    [
        (("¥", "¥", "人民币", "人民币"), 0),
        (("$", "USD", "USD", "$"), 0),
        (("USD", "USD", "USD", ""), None),
        (("USD", "USD", "EUR", "EUR"), None),
    ],
)
def test_another_currency_or_its_spelling_is_no_fall(import_rows, spend, currencies, expected):
    halves = [(f"{y}-{a}", f"{y}-{b}") for y in (2023, 2024) for a, b in HALVES]
    rows = (weekly(*h, f"Acme,{{0}},100,{c}\n") for h, c in zip(halves, currencies, strict=True))
    import_rows("invoices", "Supplier,Invoice Date,Amount,Currency\n" + "".join(rows))
    assert spend()[2] == expected


def test_one_small_invoice_in_another_currency_last_year_is_no_fall(import_rows, spend):
    rows = weekly("2023-01-01", "2024-12-31", "Acme,{0},100,USD\n") + "Acme,2023-05-05,5,EUR\n"
    import_rows("invoices", "Supplier,Invoice Date,Amount,Currency\n" + rows)
    assert spend()[2] == 0


def every(step, first, last, *suppliers):
    first, last = date.fromisoformat(first), date.fromisoformat(last)
    days = (first + timedelta(n) for n in range(0, (last - first).days + 1, step))
    return "".join(f"{name},{day},100\n" for day in days for name in suppliers)


@pytest.mark.parametrize("seed", range(12))
def test_steady_spend_never_changes_whatever_part_of_it_was_exported(import_rows, spend, seed):
    """A stretch is missing but for stray rows, and another system's file may cover it."""
    rng = random.Random(seed)
    first = date(2023, 1, 1) + timedelta(rng.choice([0, rng.randrange(650)]))
    last = first + timedelta(rng.randrange(70, 250))
    if first.year == 2024 and rng.random() < 0.5:
        last = date.max
    rows = every(1, "2023-01-01", "2024-12-31", "Acme", "Bolt").splitlines(keepends=True)
    kept = [r for r in rows if not str(first) <= r[5:15] <= str(last) or rng.random() < 0.04]
    import_rows("invoices", INVOICES + "".join(kept))
    if seed % 2:
        others = every(1, "2023-01-01", "2024-12-31", "Cog", "Dynamo")
        import_rows("invoices", INVOICES + others, name="other system")
    assert abs(spend()[2] or 0) < 15


def test_a_supplier_that_alone_bills_far_less_often_has_fallen(import_rows, spend):
    rows = every(1, "2023-01-01", "2023-12-31", "Acme") + every(
        20, "2024-01-01", "2024-12-31", "Acme"
    )
    import_rows("invoices", INVOICES + rows + every(10, "2023-01-01", "2024-12-31", "Bolt"))
    assert spend()[2] < -90
