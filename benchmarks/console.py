"""How long the console's list pages take with many calls on record.

Usage: python benchmarks/console.py [CALLS]. The calls are made up, and all fall in the last day,
which is the chart's worst case. The console runs as its own process, on loopback.
"""

import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import httpx2
import yaml

import trunkline.store
from trunkline.store import tables
from trunkline.store.rows import now
from trunkline_common.database import Database

TRIES = 9
PRINCIPALS = {
    "auditor": {"token": "auditor", "scopes": ["*", "audit", "approve"]},
    "user0": {"token": "user0", "scopes": ["*"]},
}
PAGES = [
    "calls",
    "calls?status=TIMEOUT",
    "calls?tool=server3__tool3",
    "calls?tool=server3__*",
    "calls?tool=nothing__*",
    "calls?by=user0&status=CONFLICT",
    "calls?tool=server3__tool3&status=CONFLICT",
    "calls?tool=Tool 1",
    "calls?tool=server&by=USER",
    "calls?status=OUTCOME_UNKNOWN",
    "calls?to={middle:%Y-%m-%d}&to_time={middle:%H:%M}",
    "calls?older={call}",
    "calls?newer={call}&tool=server3",
    "calls/{call}",
    "runs",
    "runs?state=FAILED",
    "runs?by=USER",
    "runs?request=nothing",
    "inbox",
    "chat",
    "tools",
    "servers",
]


def fill(store: Path, count: int) -> None:
    migrations = Path(trunkline.store.__file__).with_name("migrations")
    database, dice = Database.open(store, name="host", migrations=migrations), random.Random(1)
    start, step = now() - timedelta(hours=23), timedelta(hours=23) / count
    for first in range(0, count, 20_000):
        numbers = range(first, min(first + 20_000, count))
        calls = [
            {
                "id": f"call_{n:012x}",
                "started": start + step * n,
                **dict.fromkeys(("principal", "person"), f"user{dice.randrange(10)}"),
                "tool": f"server{n % 10}__tool{dice.randrange(20)}",
                "status": "ok" if dice.random() < 0.95 else "TIMEOUT",
                "arguments": {"query": f"登录失败 ERR_{n}", "limit": 5},
                "answer": "x" * 200,
                "duration_ms": dice.lognormvariate(3, 1),
                "attempts": 1,
            }
            for n in numbers
        ]
        runs = [
            {key: call[key] for key in ("id", "started", "principal", "person")}
            | {"conversation": call["id"], "updated": call["started"], "data": "{}"}
            | {"goal": "Review a supplier", "state": "FINISHED" if n % 20 else "FAILED"}
            for n, call in enumerate(calls[::10])
        ]
        with database.write() as conn:
            conn.execute(tables.calls.insert(), calls)
            conn.execute(tables.runs.insert(), runs)
    database.close()


def cpu_ms(pid: int) -> int:
    """Linux counts in hundredths of a second."""
    return 10 * sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))


def measure(url: str, principal: str, pid: int) -> None:
    middle = now() - timedelta(hours=12)
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as web:
        [csrf] = re.findall(r'name="csrf" value="([^"]+)"', web.get("sign-in").text)
        web.post("sign-in", data={"csrf": csrf, "token": principal})
        print(f"\n{'as ' + principal:50} median ms  slowest  CPU ms")
        older = web.get(f"calls?to={middle:%Y-%m-%d}&to_time={middle:%H:%M}").text
        call = re.findall(r"/calls/(call_\w+)", older)[0]
        for page in PAGES:
            web.get(path := page.format(middle=middle, call=call)).raise_for_status()
            times, cpu = [], cpu_ms(pid)
            for _ in range(TRIES):
                began = time.perf_counter()
                web.get(path).raise_for_status()
                times.append(1000 * (time.perf_counter() - began))
            spent = (cpu_ms(pid) - cpu) / TRIES
            print(f"{page:50} {statistics.median(times):9.0f} {max(times):8.0f} {spent:7.0f}")


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        echo = {
            "command": sys.executable,
            "args": [str(Path(__file__).resolve().with_name("echo_server.py"))],
        }
        registry = {"store": "host.db", "servers": {"echo": echo}, "principals": PRINCIPALS}
        Path(folder, "registry.yaml").write_text(yaml.safe_dump(registry))
        fill(Path(folder, "host.db"), count)
        print(f"{count:,} calls and {count // 10:,} runs")
        command = [sys.executable, "-m", "trunkline", "console", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as console:
            try:
                url = console.stderr.readline().split()[-1]
                for principal in PRINCIPALS:
                    measure(url, principal, console.pid)
            finally:
                console.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
