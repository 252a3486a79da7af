"""Send writes while hosts and servers are killed and answers are lost, then count what ran.

    python benchmarks/faults.py [--writes 10000] [--seed 1] [--postgres URL]
    python benchmarks/faults.py --programs 1000 [--seed 1] [--postgres URL]

Half go to the real tickets server, which de-duplicates by request_id, and half to a ledger that
does not. Two hosts share one store. The seed fixes which write meets which fault; what else is
under way at a kill is up to the scheduler. Exit 1 if a promise was broken.

A caller sends the same key again when its host dies or says UNAVAILABLE. Told OUTCOME_UNKNOWN, it
replays the key, and then tries the same write under a new key, as a model would. Some callers send
a key to both hosts at once, and some replay a write that was acknowledged.

With --programs, the writes come from `run_code` instead. fault_code.py describes that case.
With --postgres, the hosts' store is a new schema in that database, which is dropped afterwards.
"""

import argparse
import asyncio
import json
import random
import re
import resource
import sqlite3
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import fault_code
from cluster_parts import new_schema
from fault_host import HostProcess
from fault_relay import RelayedServer

HOSTS, CALLERS = 2, 6
PATIENCE_SECONDS = 120
# Each fault meets one in so many of a server's writes, and at least one.
FAULTS = {
    "answer dropped": 125,
    "answer withheld": 1000,
    "answer turned into 502": 500,
    "request dropped": 500,
    "server killed": 500,
    "host killed": 400,
}
PROMISES = (
    "duplicates",
    "acknowledged but lost",
    "tickets missing",
    "applied but not on record",
    "unexpected answers",
)


@dataclass
class Write:
    title: str
    server: str
    rng: random.Random
    faults: list = field(default_factory=list)
    """What its first, second, ... request meets."""
    host: HostProcess | None = None
    receipts: set = field(default_factory=set)

    @property
    def message(self):
        name, arguments = "ledger__post", {"title": self.title}
        if self.server == "tickets":
            name, arguments = "tickets__create_ticket", arguments | {"project": "OPS"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"role": "assistant", "tool_calls": [{"id": "call_0", "function": function}]}


def plan(count, seed):
    rng = random.Random(seed)
    writes = [
        Write(f"write-{n}", ("tickets", "ledger")[n % 2], random.Random(rng.random()))
        for n in range(count)
    ]
    for own in (writes[::2], writes[1::2]):
        faults = [name for name, gap in FAULTS.items() for _ in range(max(1, len(own) // gap))]
        for write, fault in zip(rng.sample(own, len(faults)), faults, strict=True):
            # Four losses in a row outlast the host's own retries.
            write.faults = [fault] * (rng.choice([1, 4]) if "dropped" in fault else 1)
    return writes


class Run:
    def __init__(self, folder, log, store, writes, keyed):
        self.writes = {write.title: write for write in writes}
        self.faults, self.answers = Counter(), Counter()
        self._folder, self._keyed = folder, keyed
        self._registry = folder / "registry.yaml"
        tickets = Path(sys.executable).with_name("trunkline-tickets")
        ledger = Path(__file__).with_name("fault_ledger.py")
        commands = {
            "tickets": [tickets, "serve", "--db", folder / "tickets.db"],
            "ledger": [sys.executable, ledger, folder / "ledger.jsonl"],
        }
        self._servers = {n: RelayedServer(c, self._fate, log) for n, c in commands.items()}
        self._hosts = [HostProcess(self._registry, log) for _ in range(HOSTS)]
        settings = {
            name: {"url": server.url, "trusted": True, "timeout": 5, "breaker": {"seconds": 0.5}}
            for name, server in self._servers.items()
        }
        once = {"idempotency_key": "request_id", "status_tool": "get_request_status"}
        settings["tickets"]["tools"] = {"create_ticket": once}
        self._registry.write_text(json.dumps({"servers": settings, "store": store}))

    async def send_all(self):
        async def caller():
            for write in queue:
                await self._see_through(write)

        queue = iter(self.writes.values())
        async with asyncio.TaskGroup() as group:
            parts = [*self._servers.values(), *self._hosts]
            running = [group.create_task(part.keep_running()) for part in parts]
            await asyncio.wait([group.create_task(caller()) for _ in range(CALLERS)])
            for task in running:
                task.cancel()

    def _fate(self, body):
        title = re.search(rb"write-\d+", body)
        write = title and self.writes[title[0].decode()]
        if not write or not write.faults:
            return None
        fault = write.faults.pop()
        if victim := {"server killed": self._servers[write.server], "host killed": write.host}.get(
            fault
        ):
            # From before the server has read the request to after the host has its answer.
            delay = write.rng.uniform(0, 0.02)
            asyncio.get_running_loop().call_later(delay, self._kill, victim, fault)
        else:
            self.faults[fault] += 1
        return fault

    def _kill(self, victim, fault):
        self.faults[fault] += victim.kill()

    async def _see_through(self, write):
        key, habit = write.title, write.rng.random()
        if habit < 0.03:
            await asyncio.gather(*(self._ask(write, key, host) for host in self._hosts))
        code = await self._insist(write, key)
        if code == "OUTCOME_UNKNOWN" or habit > 0.95:
            code = await self._insist(write, key)
        # A ticket stays unknown while its server is down, so its caller outwaits a restart.
        for turn in range(15 if write.server == "tickets" else 1):
            if code == "OUTCOME_UNKNOWN":
                await asyncio.sleep(turn / 2)
                code = await self._insist(write, f"{key} again {turn}")

    async def _insist(self, write, key):
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.1
        while True:
            up = [host for host in self._hosts if host.ready.is_set()]
            code = await self._ask(write, key, write.rng.choice(up or self._hosts))
            if code not in ("UNAVAILABLE", "host died") or time.monotonic() > deadline:
                return code
            await asyncio.sleep(pause := min(pause * 2, 1))

    async def _ask(self, write, key, host):
        write.host = host
        async with asyncio.timeout(PATIENCE_SECONDS):
            text = await host.route(write.message, key if self._keyed else None)
        # A write that its status_tool confirmed has a sentence before the JSON.
        answer = json.loads(text[text.index("{") :]) if text else {"error": {"code": "host died"}}
        if "key" in answer:
            write.receipts.add(answer["key"])
        code = answer["error"]["code"] if "error" in answer else "ok"
        self.answers[code] += 1
        return code

    def applied(self):
        """The receipts of each title, from the servers' own files."""
        with closing(sqlite3.connect(self._folder / "tickets.db")) as db:
            rows = db.execute("SELECT title, key FROM tickets_tickets").fetchall()
        entries = map(json.loads, (self._folder / "ledger.jsonl").read_text().splitlines())
        found = defaultdict(list)
        for title, key in [*rows, *((entry["title"], entry["key"]) for entry in entries)]:
            found[title].append(key)
        return dict(found)

    async def recorded(self):
        """The titles that the host's record does not deny having sent."""
        from trunkline import Host

        async with Host.open(self._registry) as host:
            rows = await host.calls(limit=sum(self.answers.values()) * 10)
        sent = [row for row in rows if row["status"] in ("ok", "OUTCOME_UNKNOWN", "RUNNING")]
        return {row["arguments"].get("title") for row in sent}

    async def count(self):
        applied, writes = self.applied(), self.writes.values()
        ledger = [write for write in writes if write.server == "ledger"]
        unknown = [write for write in ledger if not write.receipts]
        expected = ("ok", "UNAVAILABLE", "OUTCOME_UNKNOWN", "host died")
        return {
            "writes": len(writes),
            **{fault: self.faults[fault] for fault in FAULTS},
            **{f"answers, {code}": count for code, count in self.answers.most_common()},
            "duplicates": sum(len(keys) - 1 for keys in applied.values()),
            "acknowledged but lost": sum(
                not write.receipts <= set(applied.get(write.title, ())) for write in writes
            ),
            "tickets missing": sum(
                write.server == "tickets" and write.title not in applied for write in writes
            ),
            "applied but not on record": len(applied.keys() - await self.recorded()),
            "unexpected answers": sum(n for c, n in self.answers.items() if c not in expected),
            "ledger writes left unknown": len(unknown),
            "of those, applied": sum(write.title in applied for write in unknown),
            "ledger writes acknowledged, %": round(100 - 100 * len(unknown) / len(ledger), 2),
        }


async def measure(options):
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w+") as log,
        new_schema(options.postgres) if options.postgres else nullcontext("host.db") as store,
    ):
        keyed = not options.no_keys
        if options.programs:
            run = fault_code.CodeRun(
                Path(folder), log, store, options.programs, options.seed, keyed
            )
        else:
            run = Run(Path(folder), log, store, plan(options.writes, options.seed), keyed)
        try:
            await run.send_all()
        except Exception:
            print(Path(log.name).read_text()[-5000:], file=sys.stderr)
            raise
        return await run.count()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--writes", type=int, default=10_000)
    parser.add_argument("--programs", type=int, help="how many programs to kill and run again")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", metavar="URL", help="a database on loopback for the store")
    parser.add_argument(
        "--no-keys", action="store_true", help="a control: replays without keys do write twice"
    )
    options = parser.parse_args()
    if options.writes < 2 * len(FAULTS):
        parser.error(f"--writes must be at least {2 * len(FAULTS)}, for one of each fault")
    started = time.perf_counter()
    figures = asyncio.run(measure(options))
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    figures["seconds"] = round(time.perf_counter() - started)
    figures["seconds of CPU"] = round(sum(one.ru_utime + one.ru_stime for one in used))
    for name, figure in figures.items():
        print(f"{name}: {figure}")
    if options.programs:
        return int(any(figures[name] for name in fault_code.PROMISES))
    broken = any(figures[name] for name in PROMISES)
    return int(broken or figures["ledger writes acknowledged, %"] < 95)


if __name__ == "__main__":
    sys.exit(main())
