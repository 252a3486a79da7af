"""Score the knowledge search on labelled questions.

    python benchmarks/knowledge_quality.py CORPUS QUESTIONS [--embeddings MODEL] [--unrelated FILE]

CORPUS is anything that `index` reads. QUESTIONS is JSON Lines of `query` and `relevant`, a list
of document ids. `--unrelated` gives questions on another subject, which should not be `confident`.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from statistics import mean

from trunkline_common.search.settings import DEFAULT_MODEL
from trunkline_common.server_kit.caller import LOCAL
from trunkline_knowledge.knowledge_base import KnowledgeBase


def ndcg(found, relevant):
    names = list(dict.fromkeys(hit.document for hit in found.hits))[:10]
    gain = sum(1 / math.log2(at + 2) for at, name in enumerate(names) if name in relevant)
    return gain / sum(1 / math.log2(at + 2) for at in range(min(10, len(relevant))))


def ask(knowledge_base, path):
    cases = map(json.loads, path.read_bytes().splitlines())
    return [(knowledge_base.search(LOCAL, [case["query"]], 20), case["relevant"]) for case in cases]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    parser.add_argument("--unrelated", type=Path)
    parser.add_argument("--db", help="An empty store. Default: a scratch SQLite file.")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        KnowledgeBase.open(
            options.db or Path(folder, "knowledge.db"), options.embeddings
        ) as knowledge_base,
    ):
        knowledge_base.indexer.sync(knowledge_base.indexer.add([options.corpus]))
        knowledge_base.embed()
        answers = ask(knowledge_base, options.questions)
        print(f"{len(answers)} questions: nDCG@10 {mean(ndcg(*each) for each in answers):.3f}")
        print(f"confident: {mean(found.confident for found, _ in answers):.0%}")
        if options.unrelated:
            answers = ask(knowledge_base, options.unrelated)
            print(f"confident on unrelated: {mean(found.confident for found, _ in answers):.0%}")


if __name__ == "__main__":
    main()
