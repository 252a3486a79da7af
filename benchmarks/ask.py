"""How long a warm request to `ask` takes with no model, on any registry's records.

python benchmarks/ask.py REGISTRY REQUESTS.jsonl [--rounds 3]

Each line of REQUESTS has a `text`, and may have earlier `turns`. The first round is not timed.
"""

import argparse
import asyncio
import json
import secrets
import statistics
import time
from collections import defaultdict
from pathlib import Path

from trunkline import Host


async def time_request(host: Host, turns: list[str]) -> tuple[str, float]:
    """The skill of the last turn, and its milliseconds."""
    conversation = secrets.token_hex(8)
    for text in turns[:-1]:
        await host.ask(text, conversation=conversation)
    started = time.perf_counter()
    run = await host.ask(turns[-1], conversation=conversation)
    skill = run.understood["skill"] if run.understood else "(no skill)"
    return skill, (time.perf_counter() - started) * 1000


async def measure(registry: Path, requests: Path, rounds: int) -> None:
    cases = [json.loads(line) for line in requests.read_text(encoding="utf-8").splitlines()]
    times = defaultdict[str, list[float]](list)
    async with Host.open(registry) as host:
        for number in range(rounds + 1):
            for case in cases:
                skill, ms = await time_request(host, [*case.get("turns", []), case["text"]])
                if number:
                    times[skill].append(ms)
                    times["all"].append(ms)
    print(f"{'skill':<24}{'requests':>9}{'median':>8}{'p95':>8}{'max':>8}")
    for skill, found in sorted(times.items()):
        p95 = sorted(found)[int(len(found) * 0.95)]
        print(
            f"{skill:<24}{len(found):>9}{statistics.median(found):>8.0f}{p95:>8.0f}{max(found):>8.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", type=Path)
    parser.add_argument("requests", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    asyncio.run(measure(options.registry, options.requests, options.rounds))
