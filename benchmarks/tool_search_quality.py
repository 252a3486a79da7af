"""Recall of the tool ranker on labelled sets, and how well it tells that no tool fits.

    python benchmarks/tool_search_quality.py SET/dev.jsonl... [--embeddings off] [--fusion rrf]
                                             [--learning] [--steps]

A query is {"query", "relevant": [{"server", "name"}]}. SET/tools.jsonl has the tools, each
{"server", "name", "description", "inputSchema"}.
"""

import argparse
import random
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from tool_search_sets import cards, name_of, rows

from trunkline.catalog.lessons import Lesson
from trunkline.catalog.ranker import ToolRanker
from trunkline_common.search.settings import DEFAULT_MODEL

DEPTHS = (1, 5, 10)


@dataclass(frozen=True)
class Case:
    query: str
    wanted: frozenset[str]


def recalls(finder: ToolRanker, cases: list[Case]) -> dict[int, list[float]]:
    """For each k, the recall of each case."""
    found = [finder.search(case.query, 10).names for case in cases]
    return {
        k: [
            len(case.wanted.intersection(names[:k])) / len(case.wanted)
            for case, names in zip(cases, found, strict=True)
        ]
        for k in DEPTHS
    }


def show(scores: dict[int, list[float]]) -> str:
    return "  ".join(f"Recall@{k} {mean(values):.3f}" for k, values in scores.items())


def measure(finder: ToolRanker, cases: list[Case]) -> str:
    fitting = [case for case in cases if case.wanted]
    line = show(recalls(finder, fitting))
    line += f"  confident {mean(finder.search(case.query, 1).confident for case in fitting):.2f}"
    if unfit := [finder.search(case.query, 1).confident for case in cases if not case.wanted]:
        line += f"  confident though no tool fits {mean(unfit):.2f}"
    return line


def measure_learning(finder: ToolRanker, splits: list[tuple[list[Case], list[Case]]]) -> str:
    """Each half of each split is scored with the other half as its examples."""
    before: dict[int, list[float]] = {k: [] for k in DEPTHS}
    after: dict[int, list[float]] = {k: [] for k in DEPTHS}
    for asked, taught in [*splits, *(split[::-1] for split in splits)]:
        for totals, examples in ((after, taught), (before, [])):
            finder.teach(Lesson(case.query, tuple(sorted(case.wanted))) for case in examples)
            finder.embed()
            for k, values in recalls(finder, asked).items():
                totals[k] += values
    return "  ".join(f"Recall@{k} {mean(before[k]):.3f} -> {mean(after[k]):.3f}" for k in DEPTHS)


def split_by_tool(cases: list[Case], seed: int) -> tuple[list[Case], list[Case]]:
    """No tool is in both halves."""
    tools = sorted({name for case in cases for name in case.wanted})
    half = set(random.Random(seed).sample(tools, len(tools) // 2))
    return [c for c in cases if c.wanted <= half], [c for c in cases if c.wanted.isdisjoint(half)]


def join(cases: list[Case], size: int) -> list[Case]:
    """Requests of several steps, made of unrelated requests for one tool each."""
    single = [case for case in cases if len(case.wanted) == 1]
    random.Random(0).shuffle(single)
    groups = [single[at : at + size] for at in range(0, len(single) - size + 1, size)]
    return [
        Case(
            ", and then ".join(case.query.rstrip(".?!。？！") for case in group),
            frozenset(name for case in group for name in case.wanted),
        )
        for group in groups
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="+", type=Path)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    parser.add_argument("--fusion", default="score", choices=["score", "rrf"])
    parser.add_argument("--learning", action="store_true", help="also score with lessons")
    parser.add_argument("--steps", action="store_true", help="also score joined requests")
    options = parser.parse_args()
    finder = ToolRanker(options.embeddings, fusion=options.fusion)
    for queries in options.queries:
        finder.update(cards(rows(queries.with_name("tools.jsonl"))))
        finder.embed(progress=True)
        cases = [Case(c["query"], frozenset(map(name_of, c["relevant"]))) for c in rows(queries)]
        print(f"{queries.parent.name}/{queries.name}:  {measure(finder, cases)}", flush=True)
        fitting = [case for case in cases if case.wanted]
        if options.learning:
            by_tool = [split_by_tool(fitting, seed) for seed in range(3)]
            by_query = [(fitting[::2], fitting[1::2])]
            print("  other queries taught:", measure_learning(finder, by_query))
            print("  other tools taught:  ", measure_learning(finder, by_tool))
        for size in (2, 3) if options.steps else ():
            print(f"  {size} requests joined:   ", show(recalls(finder, join(fitting, size))))


if __name__ == "__main__":
    main()
