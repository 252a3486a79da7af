"""Equal lines of one order that came on different days are neither lost nor counted twice."""

import random

import pytest
import sqlalchemy as sa

from trunkline_common.errors import TrunklineError
from trunkline_suppliers.tables import deliveries

HEADER = "Supplier,PO,Due Date,Received,Amount\n"
FIRST, SECOND = "Acme,P1,2024-01-30,2024-01-29,5000\n", "Acme,P1,2024-01-30,2024-02-10,5000\n"
JANUARY = FIRST + "Acme,P2,2024-01-12,2024-01-12,70\n"
FEBRUARY = SECOND + "Acme,P3,2024-02-12,2024-02-12,80\n"


@pytest.fixture
def send(import_rows):
    return lambda rows, **options: str(import_rows("deliveries", HEADER + rows, **options))


@pytest.fixture
def days(store):
    def days():
        with store.database.read() as conn:
            query = sa.select(deliveries.c.delivered).filter_by(reference="P1")
            return sorted(f"{day:%m-%d}" for day in conn.scalars(query))

    return days


@pytest.mark.parametrize(
    ("choice", "expected", "counts"),
    [
        ("add", ["01-29", "02-10"], "2 added, 0 updated, 0 unchanged, 0 skipped"),
        ("replace", ["02-10"], "1 added, 1 updated, 0 unchanged, 0 skipped"),
        ("skip", ["01-29"], "1 added, 0 updated, 0 unchanged, 1 skipped"),
    ],
)
def test_the_next_months_file_asks_before_it_overwrites_a_day(send, days, choice, expected, counts):
    send(JANUARY)
    with pytest.raises(TrunklineError, match=r"(?s)P1, delivered on 2024-01-29.*--changed-rows"):
        send(FEBRUARY)
    assert days() == ["01-29"]
    assert send(FEBRUARY, changed_rows=choice) == counts
    assert days() == expected


def test_lines_that_were_kept_apart_stay_two_in_any_later_file(send, days):
    send(JANUARY)
    send(FEBRUARY, changed_rows="add")
    for rows in (JANUARY, FEBRUARY, FEBRUARY, JANUARY):
        assert send(rows) == "0 added, 0 updated, 2 unchanged, 0 skipped"
        assert days() == ["01-29", "02-10"]
    for rows in (JANUARY + FEBRUARY, FEBRUARY + JANUARY):
        assert send(rows) == "0 added, 0 updated, 4 unchanged, 0 skipped"
        assert days() == ["01-29", "02-10"]


@pytest.mark.parametrize("rows", [SECOND, JANUARY.replace(FIRST, "") + FEBRUARY])
def test_a_correction_or_a_full_export_replaces_the_day(send, days, rows):
    send(JANUARY)
    send(rows)
    assert days() == ["02-10"]


def test_a_further_line_may_come_before_the_stored_one(send, days):
    send(JANUARY)
    send(FEBRUARY + FIRST)
    assert days() == ["01-29", "02-10"]


@pytest.mark.parametrize("seed", range(12))
def test_files_that_add_lines_leave_each_day_once(send, days, seed):
    pick, seen = random.Random(seed), set()
    for _ in range(4):
        chosen = pick.sample(["02-01", "02-02", "02-03", "02-04", "02-05"], pick.randint(1, 4))
        send("".join(f"Acme,P1,2024-01-30,2024-{day},5\n" for day in chosen), changed_rows="add")
        seen.update(chosen)
        assert days() == sorted(seen)
