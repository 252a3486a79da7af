"""How often a request reaches the right skill with the right inputs, with no language model.

python benchmarks/intents.py benchmarks/intents_held_out.txt [--embeddings off] [--misses]
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from trunkline.agent.intents import Intent, recognise_without_model
from trunkline.registry.loader import load_registry
from trunkline.skills.skill_set import SkillSet
from trunkline_common.search.settings import DEFAULT_MODEL

SKILLS = Path(__file__).parents[1] / "skills"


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


def classify_outcome(intent: Intent, skill: str, inputs: list[str]) -> str:
    if intent.kind != "skill":
        return "asked which" if intent.kind == "unsure" else "no skill"
    if intent.skills[0].name != skill:
        return "wrong skill"
    given = {f"{name}={value}" for name, value in intent.inputs.items()}
    for one in inputs:
        name, is_partial, part = one.partition("~")
        if not (part in str(intent.inputs.get(name)) if is_partial else one in given):
            return "wrong inputs"
    return "right" if len(given) == len(inputs) else "wrong inputs"


async def score(path: Path, embeddings: str, misses: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "registry.yaml")
        settings.write_text(
            json.dumps({"servers": {}, "skills": [str(SKILLS)], "embeddings": embeddings})
        )
        registry = load_registry(settings)
    skill_set = SkillSet(registry)
    assert not skill_set.set_aside, skill_set.set_aside
    skills = [skill for skill in skill_set.skills.values() if skill.workflow]
    tallies = {"paraphrases": Counter[str](), "unrelated": Counter[str]()}
    cases, started = read_cases(path), time.process_time()
    for skill, text, inputs in cases:
        intent, _ = await recognise_without_model(registry, skills, text, {})
        result = classify_outcome(intent, skill, inputs)
        tallies["unrelated" if skill == "nothing" else "paraphrases"][result] += 1
        if misses and result != ("no skill" if skill == "nothing" else "right"):
            names = [one.name for one in intent.skills]
            print(f"{result}: {text} -> {names} {intent.confidence} {intent.inputs}")
    for name, tally in tallies.items():
        print(f"{tally.total()} {name}: {dict(tally.most_common())}")
    print(f"CPU for each request: {(time.process_time() - started) / len(cases) * 1000:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=Path)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL)
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()
    asyncio.run(score(options.requests, options.embeddings, options.misses))
