"""Score the `match` and `quote` of knowledge hits on everyday questions.

    python benchmarks/knowledge_matches.py [--embeddings MODEL] [--also QUESTIONS PATH...]

It asks the questions of knowledge_cases.py, over its documents and over the sample's.
`--also` adds a store of your own, with a file of questions in the same form.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median, quantiles

from knowledge_cases import DOCUMENTS, QUESTIONS, SAMPLE_QUESTIONS

from trunkline_common.search.settings import DEFAULT_MODEL
from trunkline_common.server_kit.caller import LOCAL
from trunkline_knowledge.knowledge_base import KnowledgeBase

SAMPLE = Path(__file__).parents[1] / "examples/company/knowledge"


def has_any(text, phrases):
    return any(phrase in " ".join(text.split()) for phrase in phrases)


def outcomes(hits, phrases):
    shown = [hit for hit in hits if hit.match != "weak"]
    is_strong = bool(shown) and shown[0].match == "strong"
    is_right = bool(shown) and has_any(shown[0].text, phrases)
    return {
        "answerable": bool(phrases),
        "unanswerable": not phrases,
        "strong": is_strong,
        "strong and right": is_strong and is_right,
        "quoted": is_strong and has_any(shown[0].quote, phrases),
        "in the top two": any(has_any(hit.text, phrases) for hit in shown[:2]),
        "unanswerable and shown": bool(shown) and not phrases,
    }


def ask(db, paths, questions, embeddings):
    with KnowledgeBase.open(db, embeddings) as knowledge_base:
        knowledge_base.indexer.sync(knowledge_base.indexer.add(paths))
        knowledge_base.embed()
        part = "tuning"
        for line in questions.strip().split("\n"):
            if line == "---":
                part = "held out"
                continue
            query, *phrases = line.split(" | ")
            started = time.perf_counter()
            hits = knowledge_base.search(LOCAL, [query]).hits
            seconds = time.perf_counter() - started
            yield part, query, outcomes(hits, phrases), seconds


def report(part, counts):
    def share(name, whole):
        return f"{counts[name]} of {counts[whole]} ({counts[name] / (counts[whole] or 1):.0%})"

    print(f"{part}: a first strong hit is right: {share('strong and right', 'strong')}")
    print(f"  its quote has the answer: {share('quoted', 'strong and right')}")
    print(f"  answerable, first and strong: {share('strong and right', 'answerable')}")
    print(f"  answerable, in the top two: {share('in the top two', 'answerable')}")
    print(f"  unanswerable, not weak: {share('unanswerable and shown', 'unanswerable')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    parser.add_argument("--also", nargs="+", type=Path)
    options = parser.parse_args()
    counts, times = {"tuning": Counter(), "held out": Counter()}, []
    with tempfile.TemporaryDirectory() as folder:
        (documents := Path(folder, "documents")).mkdir()
        for name, text in DOCUMENTS.items():
            (documents / name).write_text(text)
        stores = [([documents], QUESTIONS), ([SAMPLE], SAMPLE_QUESTIONS)]
        if options.also:
            stores.append((options.also[1:], options.also[0].read_text()))
        for number, (paths, questions) in enumerate(stores):
            db = Path(folder, f"{number}.db")
            for part, query, outcome, seconds in ask(db, paths, questions, options.embeddings):
                counts[part].update(name for name, is_so in outcome.items() if is_so)
                times.append(seconds * 1000)
                if outcome["strong"] and not outcome["strong and right"]:
                    print(f"Strong but wrong ({part}): {query}")
    for part in counts:
        report(part, counts[part])
    print(f"A search: median {median(times):.0f} ms, p95 {quantiles(times, n=20)[-1]:.0f} ms")


if __name__ == "__main__":
    main()
