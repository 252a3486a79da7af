"""Import made-up deliveries with the real command, then time risk queries on them.

    python benchmarks/suppliers.py [COUNT]
    python benchmarks/suppliers.py invoices [COUNT]
    python benchmarks/suppliers.py tools STORE

They span ten years and 2,000 suppliers. The largest has half of them, as happens in real files.
`invoices` imports invoices instead, from one supplier for every four rows: once with unlike names,
once with names that differ only in their last letters, and then with every amount corrected.
`tools` times the first and the later calls of the tools that `ask` uses, on a store of your own.
"""

import csv
import random
import resource
import statistics
import string
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import get_args

from trunkline_common.server_kit.caller import LOCAL
from trunkline_suppliers.period import Period
from trunkline_suppliers.ranking.listing import RankingQuery
from trunkline_suppliers.results import SupplierSort
from trunkline_suppliers.store import SupplierStore

SUPPLIERS = 2000
QUERIES = 100


def write_export(path, count, rng):
    days = [(date(2016, 1, 1) + timedelta(n)).isoformat() for n in range(3700)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["PO Number", "Supplier ID", "Promised Date", "Received Date", "Amount"])
        for number in range(count):
            supplier = 0 if rng.random() < 0.5 else rng.randrange(SUPPLIERS)
            due = rng.randrange(3650)
            delivered = due + (rng.randint(1, 30) if rng.random() < 0.12 else 0)
            amount = f"{rng.randrange(100_000)}.{rng.randrange(100):02}"
            writer.writerow([f"PO-{number}", f"V{supplier}", days[due], days[delivered], amount])


def write_invoices(path, count, stem, correction=0):
    rng = random.Random(0)
    endings = ("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(count // 4))
    names = [f"{stem}{ending} Ltd" for ending in endings]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Supplier", "Invoice", "Invoice Date", "Due Date", "Paid Date", "Amount"])
        for number in range(count):
            day = date(2020, 1, 1) + timedelta(rng.randrange(1500))
            amount = rng.randrange(1, 100_000) + correction
            writer.writerow([rng.choice(names), f"R-{number}", day, day, day, amount])


def time_invoices(count):
    similar = "Orrin Industrial Valves and Fittings "
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "invoices.csv")
        for label, stem, correction in (
            ("Unlike names", "", 0),
            ("Similar names", similar, 0),
            ("Every amount corrected", similar, 1),
        ):
            write_invoices(export, count, stem, correction)
            run_import(label, export, Path(folder, f"{len(stem)}.db"), "invoices")


def run_import(label, export, db, kind="deliveries"):
    program = Path(sys.executable).with_name("trunkline-suppliers")
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [program, "import", kind, export, "--db", db]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    memory = after.ru_maxrss / 1024
    print(f"{label}: {seconds:.0f} s, CPU {cpu:.1f} s, peak {memory:.0f} MB; {done.stdout.strip()}")


def time_queries(label, store, ids):
    walls, start_cpu = [], time.process_time()
    for supplier_id in ids:
        start = time.perf_counter()
        store.risk(LOCAL, supplier_id, Period.between())
        walls.append((time.perf_counter() - start) * 1000)
    cpu = (time.process_time() - start_cpu) * 1000 / len(ids)
    median, p95 = statistics.median(walls), statistics.quantiles(walls, n=20)[-1]
    print(f"{label}: median {median:.1f} ms, p95 {p95:.1f} ms, mean CPU {cpu:.1f} ms")


def time_tools(db):
    """In one process and in this order, so a first call gains from the indexes built before it."""
    with SupplierStore.open(db) as store:
        text, period = "Can we still pay Orrin Valves for invoice 49331333?", Period.between()
        calls = {
            "find_mentions": partial(store.mentions, LOCAL, text),
            "find_supplier": partial(store.find, LOCAL, "Orrin Valves"),
            "list_overdue": partial(store.overdue, LOCAL, date.today()),
            "list_payments": partial(store.payments, LOCAL, None, None, period),
            "get_status": partial(store.status, LOCAL),
            "screen_names": partial(store.screen_names, LOCAL, ["Orrin Valves", "Velmora Ltd"]),
            "screen_suppliers": partial(store.screen_suppliers, LOCAL),
        }
        for sort in get_args(SupplierSort):
            query = RankingQuery(period, sort)
            calls[f"list_suppliers by {sort}"] = partial(store.ranking, LOCAL, query)
        for label, call in calls.items():
            first, *later = (cpu_milliseconds(call) for _ in range(21))
            print(
                f"{label}: CPU first {first:.0f} ms, then median {statistics.median(later):.1f} ms"
            )


def cpu_milliseconds(call):
    start = time.process_time()
    call()
    return (time.process_time() - start) * 1000


def main(count):
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        export, db = Path(folder, "deliveries.csv"), Path(folder, "suppliers.db")
        write_export(export, count, rng)
        run_import("Import", export, db)
        with SupplierStore.open(db) as store:
            ids = [each.id for each in store.find(LOCAL, "", QUERIES).matches]
            store.risk(LOCAL, "V0", Period.between())
            time_queries("Risk, a usual supplier", store, ids)
            time_queries("Risk, the largest supplier", store, ["V0"] * QUERIES)
        run_import("Import again", export, db)


if __name__ == "__main__":
    if sys.argv[1:2] == ["invoices"]:
        time_invoices(int(sys.argv[2]) if len(sys.argv) > 2 else 20_000)
    elif sys.argv[1:2] == ["tools"]:
        time_tools(sys.argv[2])
    else:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
