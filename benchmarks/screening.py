"""How well and how quickly names are screened.

    python benchmarks/screening.py --pairs PAIRS.jsonl --lists sdn.csv alt.csv --clean NAMES.txt
    python benchmarks/screening.py --own-names sdn.csv alt.csv consolidated.xml

A pair has `a`, `b`, `kind` and `match`. NAMES.txt has companies that are on no list, one a line.
--own-names screens every name and alias on the lists, and fails if one misses its own entry.
"""

import argparse
import csv
import json
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from trunkline_suppliers.screening import lists, store
from trunkline_suppliers.screening.screener import Screener


@contextmanager
def load_lists(paths):
    engine = sa.create_engine("sqlite://")
    store.metadata.create_all(engine)
    with engine.begin() as conn:
        lists.load(conn, paths, {})
        yield conn


def measure_quality(path, verbose):
    """Every `b` goes on one list. A pair is flagged if screening `a` returns its `b`."""
    pairs = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "list.csv")
        with table.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([("name", "kind"), *((p["b"], p["kind"]) for p in pairs)])
        with load_lists([table]) as conn:
            screener = Screener()
            for pair in pairs:
                matches = screener.screen(conn, pair["a"], pair["kind"]).matches
                pair["flagged"] = pair["b"].strip() in [match.name for match in matches]
                if verbose and pair["flagged"] != pair["match"]:
                    print("missed" if pair["match"] else "false ", pair["a"], "|", pair["b"])
    for kind in ("person", "company", None):
        some = [pair for pair in pairs if kind in (None, pair["kind"])]
        right = sum(1 for pair in some if pair["flagged"] and pair["match"])
        flagged = sum(1 for pair in some if pair["flagged"])
        true = sum(1 for pair in some if pair["match"])
        print(
            f"{kind or 'all'}: {len(some)} pairs, precision {right / flagged:.3f}, "
            f"recall {right / true:.3f}, F1 {2 * right / (flagged + true):.3f}"
        )


def drop_a_letter(name, rng):
    """With a letter left out of its longest word."""
    longest = max(name.split(), key=len)
    at = rng.randrange(len(longest))
    return name.replace(longest, longest[:at] + longest[at + 1 :], 1)


def measure_speed(conn, screener):
    started = time.process_time()
    screener.screen(conn, "first", None)
    print(f"first call, which builds the index: {time.process_time() - started:.2f} s of CPU")
    entries = [
        e for each in store.read_watchlists(conn) for e in store.read_entries(conn, each.name)
    ]
    rng = random.Random(0)
    sample = rng.sample([e for e in entries if e.kind != "other"], min(1000, len(entries) // 2))
    for label, change in (("as listed", lambda name, _: name), ("a letter missing", drop_a_letter)):
        wall, cpu, found = [], [], 0
        for entry in sample:
            name = change(entry.name, rng)
            clock, used = time.perf_counter(), time.process_time()
            matches = screener.screen(conn, name, entry.kind).matches
            wall.append(1000 * (time.perf_counter() - clock))
            cpu.append(1000 * (time.process_time() - used))
            if entry.name in [match.name for match in matches]:
                found += 1
        print(f"{label}: found {found} of {len(sample)} among {len(entries):,} entries")
        for clock, times in (("wall", wall), ("CPU", cpu)):
            cuts = statistics.quantiles(times, n=100)
            print(f"  {clock}: median {cuts[49]:.1f} ms, p95 {cuts[94]:.1f}, p99 {cuts[98]:.1f}")


def count_false_alarms(conn, screener, path):
    names = path.read_text(encoding="utf-8").splitlines()
    alarms = {name: m[0] for name in names if (m := screener.screen(conn, name, "company").matches)}
    print(f"false alarms: {len(alarms)} of {len(names)}")
    for name, match in alarms.items():
        print(f"  {name} | {match.name} | {match.score} | {match.explanation}")


BRACKETS = re.compile(r"\([^()]*\)")
LAST_BRACKETS = re.compile(r"\([^()]*\)\W*$")
NOTE = re.compile(r", born .*| son of .*")
TITLES = re.compile(
    r"^((al-?)?hajj?i?|mullah|maulavi|qari|sh[ae][iy]kh?|dr|doctor|general)\W+", re.I
)


def typed_forms(listed, kind):
    """The name as listed, and without each kind of addition. It shares no code with the server."""
    forms = {listed: "as listed"}
    bare = listed
    while BRACKETS.search(bare):
        bare = BRACKETS.sub(" ", bare)
    for part in bare.split(";"):
        forms.setdefault(" ".join(part.split()), "without brackets, or one part of several")
        forms.setdefault(" ".join(NOTE.sub("", part).split()), "without a note")
        if kind == "person":
            forms.setdefault(" ".join(TITLES.sub("", part).split()), "without a title")
    forms.setdefault(LAST_BRACKETS.sub("", listed).strip(), "without its last brackets")
    return {form: how for form, how in forms.items() if any(map(str.isalnum, form))}


def screen_own_names(conn, limit):
    """Returns how many searches missed their entry."""
    screener, tried, missed = Screener(), Counter(), Counter()
    for edition in store.read_watchlists(conn):
        for entry in store.read_entries(conn, edition.name):
            forms = {
                f: how
                for each in entry.spellings
                for f, how in typed_forms(each, entry.kind).items()
            }
            kinds = {None, entry.kind} - {"other"}
            for form, how, kind in ((*each, kind) for each in forms.items() for kind in kinds):
                matches = screener.screen(conn, form, kind, limit).matches
                tried[edition.name, how] += 1
                if (entry.name, entry.details) not in [(m.name, m.details) for m in matches]:
                    missed[edition.name, how] += 1
                    print(f"missed, with {len(matches)} others: {form} | {kind} | {entry.details}")
    for (name, how), count in sorted(tried.items()):
        print(f"{name}, {how}: {count - missed[name, how]:,} of {count:,} found")
    return missed.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=Path)
    parser.add_argument("--lists", type=Path, nargs="+")
    parser.add_argument("--clean", type=Path)
    parser.add_argument("--own-names", type=Path, nargs="+", metavar="LIST")
    parser.add_argument("--limit", type=int, default=10, help="matches returned, for --own-names")
    parser.add_argument("--verbose", action="store_true", help="print the pairs judged wrongly")
    args = parser.parse_args()
    if args.lists:
        with load_lists(args.lists) as conn:
            measure_speed(conn, screener := Screener())
            if args.clean:
                count_false_alarms(conn, screener, args.clean)
    if args.pairs:
        measure_quality(args.pairs, args.verbose)
    if args.own_names:
        with load_lists(args.own_names) as conn:
            raise SystemExit(1 if screen_own_names(conn, args.limit) else 0)


if __name__ == "__main__":
    main()
