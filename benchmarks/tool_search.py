"""The speed of the tool ranker: beside FastMCP's on one set, with lessons, on 20,000 tools.

    python benchmarks/tool_search.py SET [--fastmcp PYTHON]

SET is a folder as tool_search_quality.py describes it. PYTHON has FastMCP installed. The large
list repeats the set on further servers, so its vectors come from the cache.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean, median, quantiles

from tool_search_sets import cards, name_of, rows

from trunkline.catalog.lessons import Lesson
from trunkline.catalog.ranker import ToolRanker
from trunkline_common.search.settings import DEFAULT_MODEL


def timed(work, *arguments) -> tuple:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu, result


def index(label: str, finder: ToolRanker, listed: list) -> None:
    for step, run in ("keywords", timed(finder.update, listed)), ("vectors", timed(finder.embed)):
        print(f"{label}, {step}: {run[0]:.2f} s (CPU {run[1]:.2f} s)")


def search(finder: ToolRanker, listed: list, cases: list[dict]) -> list[tuple]:
    allowed = frozenset(card.name for card in listed)
    return [timed(lambda c: finder.search(c["query"], 5, allowed).names, case) for case in cases]


def report(label: str, runs: list, cases: list[dict] | None = None) -> None:
    wall, cpu = ([run[at] * 1000 for run in runs] for at in (0, 1))
    line = (
        f"{label}: median {median(wall):.1f} ms, p95 {quantiles(wall, n=20)[-1]:.1f} ms "
        f"(CPU {median(cpu):.1f} and {quantiles(cpu, n=20)[-1]:.1f} ms)"
    )
    if cases:
        wanted = [set(map(name_of, case["relevant"])) for case in cases]
        pairs = zip(wanted, runs, strict=True)
        line += f", Recall@5 {mean(len(w & set(run[2])) / len(w) for w, run in pairs if w):.3f}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--fastmcp", metavar="PYTHON")
    parser.add_argument("--tools", type=int, default=20_000)
    parser.add_argument("--lessons", type=int, default=5000)
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    options = parser.parse_args()
    tools = rows(options.set / "tools.jsonl")
    cases = rows(options.set / "dev.jsonl")[: options.queries]

    finder, listed = ToolRanker(options.embeddings), cards(tools)
    index(f"{len(listed):,} tools", finder, listed)
    report("Trunkline", search(finder, listed, cases), cases)
    if options.fastmcp:
        script = Path(__file__).with_name("tool_search_fastmcp.py")
        command = [options.fastmcp, script, options.set, str(options.queries)]
        theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        report(f"FastMCP {theirs['version']}", theirs["runs"], cases)

    examples = [Lesson(case["query"], tuple(map(name_of, case["relevant"]))) for case in cases]
    finder.teach(examples[at % len(examples)] for at in range(options.lessons))
    finder.embed()
    report(f"With {options.lessons:,} lessons", search(finder, listed, cases))
    finder.teach([])

    copies = [json.loads(json.dumps(tools[at % len(tools)])) for at in range(options.tools)]
    listed = cards([t | {"server": f"s{at // 200}"} for at, t in enumerate(copies)])
    index(f"{len(listed):,} tools", finder, listed)
    report("Trunkline", search(finder, listed, cases))
    listed[0] = replace(listed[0], description=f"Changed at {time.time()}")
    index("One tool changed", finder, listed)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory: {peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB")


if __name__ == "__main__":
    main()
