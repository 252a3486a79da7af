"""Import made-up tickets with the real command, then time searches, counts and mentions.

    python benchmarks/tickets.py [COUNT]

Words follow Zipf's law over 50,000 of them. A query takes one to five words from a ticket's title,
so common words come up in queries as often as they do in text.
"""

import csv
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import accumulate, product
from pathlib import Path

from trunkline_common.server_kit.caller import LOCAL
from trunkline_tickets.filters import Filters
from trunkline_tickets.store import TicketStore

SYLLABLES = [a + b for a in "bdfgklmnprtvz" for b in "aiou"]
FILLER = ["the", "to", "a", "is", "in", "and", "of", "for", "it", "on", "with", "when", "this"]
WORDS = (FILLER + ["".join(parts) for parts in product(SYLLABLES, repeat=3)])[:50_000]
WEIGHTS = list(accumulate(1 / (rank + 2.7) for rank in range(1, len(WORDS) + 1)))
PROJECTS = ["OPS", "WEB", "PAY", "HR", "DATA"]
STATUSES = ["Open", "In Progress", "Resolved", "Closed"]
QUERIES = 200


def write_export(path, count, rng):
    """Returns the titles."""

    def text(length):
        return " ".join(rng.choices(WORDS, cum_weights=WEIGHTS, k=length))

    titles = [text(rng.randint(5, 12)) for _ in range(count)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Issue key", "Summary", "Description", "Status", "Created"])
        for number, title in enumerate(titles, 1):
            description = f"{text(rng.randint(20, 140))} ERR_CODE_{rng.randrange(2000)}"
            created = f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02} 09:{number % 60:02}"
            key = f"{rng.choice(PROJECTS)}-{number}"
            writer.writerow([key, title, description, rng.choice(STATUSES), created])
    return titles


def time_import(export, db):
    command = [Path(sys.executable).with_name("trunkline-tickets"), "import", export, "--db", db]
    started = time.perf_counter()
    subprocess.run(command, check=True)
    elapsed, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"import: {elapsed:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, "
        f"{peak:.0f} MB of memory, {db.stat().st_size / 2**20:.0f} MB on disk"
    )


def time_calls(name, call, texts):
    call(texts[0])
    elapsed, cpu = [], []
    for text in texts:
        started, used = time.perf_counter(), time.process_time()
        call(text)
        elapsed.append((time.perf_counter() - started) * 1000)
        cpu.append((time.process_time() - used) * 1000)
    figures = [
        f"{statistics.median(times):.0f} ms (p95 {statistics.quantiles(times, n=20)[-1]:.0f})"
        for times in (elapsed, cpu)
    ]
    print(f"{name}: median {figures[0]}, CPU {figures[1]}")


def main(count):
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        export, db = Path(folder, "export.csv"), Path(folder, "tickets.db")
        titles = write_export(export, count, rng)
        time_import(export, db)
        queries = [
            " ".join(rng.sample(title.split(), rng.randint(1, 5)))
            for title in rng.choices(titles, k=QUERIES)
        ]
        codes = [f"ERR_CODE_{rng.randrange(2000)}" for _ in range(QUERIES)]
        requests = [f"is OPS-{rng.randrange(count)} still open? {query}" for query in queries]
        with TicketStore.open(db, "off") as store:
            search = partial(store.search, LOCAL)
            time_calls("words", search, queries)
            time_calls("words in one project", partial(search, filters=Filters("OPS")), queries)
            time_calls("an error code", search, codes)
            time_calls("a count of words", partial(store.count, LOCAL, "status"), queries)
            time_calls("a count of all", partial(store.count, LOCAL), ["status", "month"] * 10)
            time_calls("mentions", partial(store.find_mentions, LOCAL), requests)
            similar = partial(store.similarity.find, LOCAL, limit=5)
            time_calls("similar tickets, by keywords", similar, rng.choices(titles, k=QUERIES))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
