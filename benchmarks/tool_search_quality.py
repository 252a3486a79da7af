"""Recall of the tool ranker on labelled sets, and how well it tells that no tool fits.

    python benchmarks/tool_search_quality.py SET/dev.jsonl... [--embeddings off] [--fusion rrf]

A query is {"query", "relevant": [{"server", "name"}]}. SET/tools.jsonl has the tools, each
{"server", "name", "description", "inputSchema"}.
"""

import argparse
from pathlib import Path
from statistics import mean

from tool_search_sets import cards, name_of, rows

from trunkline.catalog.ranker import ToolRanker
from trunkline_common.search.settings import DEFAULT_MODEL


def measure(finder: ToolRanker, queries: Path) -> str:
    finder.update(cards(rows(queries.with_name("tools.jsonl"))))
    finder.embed(progress=True)
    cases = [
        (set(map(name_of, case["relevant"])), finder.search(case["query"], 10))
        for case in rows(queries)
    ]
    fitting = [(wanted, found) for wanted, found in cases if wanted]
    line = f"{queries.parent.name}/{queries.name}:"
    for k in (1, 5, 10):
        recall = mean(len(wanted & set(found.names[:k])) / len(wanted) for wanted, found in fitting)
        line += f"  Recall@{k} {recall:.3f}"
    line += f"  confident {mean(found.confident for _, found in fitting):.2f}"
    if unfit := [found.confident for wanted, found in cases if not wanted]:
        line += f"  confident though no tool fits {mean(unfit):.2f}"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="+", type=Path)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    parser.add_argument("--fusion", default="score", choices=["score", "rrf"])
    options = parser.parse_args()
    finder = ToolRanker(options.embeddings, fusion=options.fusion)
    for queries in options.queries:
        print(measure(finder, queries), flush=True)


if __name__ == "__main__":
    main()
