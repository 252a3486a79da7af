"""How often a request reaches the right skill with the right inputs, with no language model.

python benchmarks/intents.py benchmarks/intents.txt [--embeddings off] [--misses]
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from trunkline import Host, Run
from trunkline.registry.starter import write_starter
from trunkline_common.search.settings import DEFAULT_MODEL

SEARCH = "answer-from-documents"


def read_cases(path: Path) -> list[tuple[str, str, list[str]]]:
    found: list[tuple[str, str, list[str]]] = []
    skill = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            skill = line.strip("[]")
        elif line and not line.startswith("#"):
            text, _, inputs = line.partition(" |")
            found.append((skill, text, [one.strip() for one in inputs.split(";") if one.strip()]))
    return found


def classify_outcome(run: Run, skill: str, inputs: list[str]) -> str:
    """`search` is the fallback skill or a refusal, which is right under [nothing]."""
    understood = run.understood
    if understood is None and run.question:
        return "asked which"
    if understood is None or understood["skill"] == SEARCH:
        return "right" if skill == "nothing" else "search"
    if understood["skill"] != skill:
        return "wrong skill"
    for one in inputs:
        name, _, part = one.partition("~")
        if part.casefold() not in str(understood["inputs"].get(name)).casefold():
            return "wrong inputs"
    return "right"


async def score(path: Path, embeddings: str, misses: bool) -> None:
    tallies = {"paraphrases": Counter[str](), "unrelated": Counter[str]()}
    with tempfile.TemporaryDirectory() as folder:
        registry = Path(folder, "registry.yaml")
        write_starter(registry)
        registry.write_text(f"{registry.read_text()}\nembeddings: {embeddings}\n")
        async with Host.open(registry) as host:
            for skill, text, inputs in read_cases(path):
                run = await host.ask(text)
                result = classify_outcome(run, skill, inputs)
                tallies["unrelated" if skill == "nothing" else "paraphrases"][result] += 1
                if misses and result != "right":
                    print(f"{result}: {text} -> {run.understood}")
    for name, tally in tallies.items():
        print(f"{tally.total()} {name}: {dict(tally.most_common())}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=Path)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()
    asyncio.run(score(options.requests, options.embeddings, options.misses))
