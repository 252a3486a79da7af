"""Import made-up deliveries with the real command, then time risk queries on them.

    python benchmarks/suppliers.py [COUNT]

They span ten years and 2,000 suppliers. The largest has half of them, as happens in real files.
"""

import csv
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from trunkline_common.serving.caller import LOCAL
from trunkline_suppliers.period import Period
from trunkline_suppliers.purchasing import Purchasing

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


def run_import(label, export, db):
    program = Path(sys.executable).with_name("trunkline-suppliers")
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [program, "import", "deliveries", export, "--db", db]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    memory = after.ru_maxrss / 1024
    print(f"{label}: {seconds:.0f} s, CPU {cpu:.0f} s, peak {memory:.0f} MB; {done.stdout.strip()}")


def time_queries(label, purchasing, ids):
    walls, start_cpu = [], time.process_time()
    for supplier_id in ids:
        start = time.perf_counter()
        purchasing.risk(LOCAL, supplier_id, Period.of())
        walls.append((time.perf_counter() - start) * 1000)
    cpu = (time.process_time() - start_cpu) * 1000 / len(ids)
    median, p95 = statistics.median(walls), statistics.quantiles(walls, n=20)[-1]
    print(f"{label}: median {median:.1f} ms, p95 {p95:.1f} ms, mean CPU {cpu:.1f} ms")


def main(count):
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        export, db = Path(folder, "deliveries.csv"), Path(folder, "suppliers.db")
        write_export(export, count, rng)
        run_import("Import", export, db)
        with Purchasing.open(db) as purchasing:
            ids = [each.id for each in purchasing.find(LOCAL, "", QUERIES).matches]
            purchasing.risk(LOCAL, "V0", Period.of())
            time_queries("Risk, a usual supplier", purchasing, ids)
            time_queries("Risk, the largest supplier", purchasing, ["V0"] * QUERIES)
        run_import("Import again", export, db)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
