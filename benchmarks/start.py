"""How long each everyday command takes from a shell, in a new project that has been used once.

Usage: uv run python benchmarks/start.py [--rounds N] [COMMAND...]

Each run is paired with `python -c "import mcp"`, the least that a program built on the SDK takes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from statistics import median

PROGRAM = str(Path(sys.executable).with_name("trunkline"))
COMMANDS = (
    ("--version",),
    ("--help",),
    ("serve",),
    ("calls", "list"),
    ("approvals", "list"),
    ("runs", "list"),
    ("tools",),
    ("search", "pay an invoice"),
    ("call", "tickets__get_ticket", "key=OPS-1"),
    ("route", "examples/calls.json"),
    ("ask", "How was ERR_TOKEN_EXPIRED fixed before?"),
    ("doctor",),
)
LEFT_OUT_VARIABLES = ("PYTHONDONTWRITEBYTECODE", "TRUNKLINE_REGISTRY")
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


def time_to_exit(command: Sequence[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return time.perf_counter() - began


def time_to_first_list() -> float:
    began = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen([PROGRAM, "serve"], stdin=pipe, stdout=pipe, text=True) as gateway:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=gateway.stdin, flush=True)

        def answer() -> dict[str, object]:
            assert gateway.stdout
            return next(one["result"] for one in map(json.loads, gateway.stdout) if "id" in one)

        send(id=1, method="initialize", params=HELLO)
        answer()
        send(method="notifications/initialized")
        send(id=2, method="tools/list")
        assert answer()["tools"]
        seconds = time.perf_counter() - began
        gateway.communicate()
    return seconds


def measure(words: Sequence[str]) -> float:
    return time_to_first_list() if words[0] == "serve" else time_to_exit([PROGRAM, *words])


def report(words: Sequence[str], rounds: int) -> None:
    measure(words)
    reference = [sys.executable, "-c", "import mcp"]
    pairs = [(measure(words), time_to_exit(reference)) for _ in range(rounds)]
    ours, theirs = zip(*pairs, strict=True)
    print(
        f"{words[0]:10} median {median(ours):.3f} s, "
        f"ratio {median(one / other for one, other in pairs):.2f}; "
        f"fastest {min(ours):.3f} s, ratio {min(ours) / min(theirs):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("names", nargs="*", metavar="COMMAND", help="Default: all.")
    options = parser.parse_args()
    for name in LEFT_OUT_VARIABLES:
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        measure(["init"])
        measure(["doctor"])
        for words in COMMANDS:
            if not options.names or words[0] in options.names:
                report(words, options.rounds)


if __name__ == "__main__":
    main()
