"""The fault run's case for code: hosts are killed at random times while they run programs.

Each program makes six writes to the ledger, which has no idempotency. Their arguments come from
reads that never give the same result twice, from the clock and from random numbers. Two are
identical, two are made side by side, and in one program of four, one needs approval.

A caller whose host dies makes the same call again, with the same key, on either host. Told of an
unknown outcome, it looks in the ledger and settles the write, as a person would. Programs are
started until the wanted number have been killed at least once.
"""

import asyncio
import itertools
import json
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

from fault_host import HostProcess
from fault_relay import RelayedServer

HOSTS, CALLERS, WRITES = 2, 30, 6
UPTIME_SECONDS = (0.3, 6)
PATIENCE_SECONDS = 150
PROMISES = ("duplicates", "lost", "applied but not on record", "unexpected answers")

PROGRAM = """
import asyncio, random, time
titles = []
async def post(text, tool="ledger__post"):
    title = f"program-{number} {{text}}"
    await call(tool, {{"title": title}})
    titles.append(title)
async def post_what_was_read():
    await post(await call("ledger__draw"))
await post_what_was_read()
await post("twice")
await asyncio.gather(post_what_was_read(), post_what_was_read())
await post(f"{{time.time()}} {{random.random()}}", "{tool}")
await post("twice")
titles
"""


class CodeRun:
    def __init__(self, folder, log, store, wanted, seed, keyed):
        self._wanted, self._keyed, self._rng = wanted, keyed, random.Random(seed)
        self._registry, self._ledger = folder / "registry.yaml", folder / "ledger.jsonl"
        command = [sys.executable, Path(__file__).with_name("fault_ledger.py"), self._ledger]
        self._server = RelayedServer(command, lambda _: None, log)
        self._hosts = [HostProcess(self._registry, log) for _ in range(HOSTS)]
        tools = {"post_large": {"approve": True}}
        servers = {"ledger": {"url": self._server.url, "trusted": True, "tools": tools}}
        settings = {"servers": servers, "store": store, "expose": "code", "embeddings": "off"}
        self._registry.write_text(json.dumps(settings))
        self._meant, self._killed_after = {}, {}
        self._answers, self._kills = Counter(), 0
        self._applied, self._read_to = defaultdict(list), 0

    async def send_all(self):
        from trunkline import Host

        async def caller():
            while len(self._killed_after) < self._wanted:
                await self._see_through(next(numbers), person)

        numbers = itertools.count()
        async with Host.open(self._registry) as person, asyncio.TaskGroup() as group:
            running = [group.create_task(self._server.keep_running())]
            await self._server.ready.wait()
            running += [group.create_task(host.keep_running()) for host in self._hosts]
            running += [group.create_task(self._keep_killing(host)) for host in self._hosts]
            await asyncio.wait([group.create_task(caller()) for _ in range(CALLERS)])
            for task in running:
                task.cancel()

    async def _keep_killing(self, host):
        while len(self._killed_after) < self._wanted:
            await host.ready.wait()
            await asyncio.sleep(self._rng.uniform(*UPTIME_SECONDS))
            self._kills += host.kill()

    async def _see_through(self, number, person):
        tool = "ledger__post" if number % 4 else "ledger__post_large"
        arguments = json.dumps({"code": PROGRAM.format(number=number, tool=tool)})
        call = {"id": "call_0", "function": {"name": "run_code", "arguments": arguments}}
        message, key = {"role": "assistant", "tool_calls": [call]}, f"program-{number}"
        async with asyncio.timeout(PATIENCE_SECONDS):
            while number not in self._meant:
                up = [host for host in self._hosts if host.ready.is_set()]
                host = self._rng.choice(up or self._hosts)
                text = await host.route(message, key if self._keyed else None)
                await self._act_on(text, number, person)

    async def _act_on(self, text, number, person):
        if text is None:
            self._killed_after.setdefault(number, len(self._applied_by(number)))
            self._answers["host died"] += 1
            return
        answer = json.loads(text.splitlines()[-1])  # notes may come before the value
        if isinstance(answer, list):
            self._meant[number] = answer
            self._answers["ok"] += 1
            return
        error = answer["error"]
        self._answers[error["code"]] += 1
        if error["code"] == "APPROVAL_REQUIRED":
            await person.approve(error["approval_id"])
        elif error["code"] == "OUTCOME_UNKNOWN":
            applied = len(self._applied_by(number)) > error["written"]
            await person.settle(error["call_id"], applied=applied)
        else:
            print(text, file=sys.stderr)

    def _applied_by(self, number):
        """The titles of a program's entries, from the ledger's own file."""
        with self._ledger.open("rb") as ledger:
            ledger.seek(self._read_to)
            for line in ledger:
                title = json.loads(line)["title"]
                self._applied[int(title.split()[0].removeprefix("program-"))].append(title)
                self._read_to += len(line)
        return self._applied[number]

    async def count(self):
        from trunkline import Host

        applied = Counter(title for number in self._meant for title in self._applied_by(number))
        meant = Counter(title for titles in self._meant.values() for title in titles)
        assert meant.total() == WRITES * len(self._meant)
        async with Host.open(self._registry) as host:
            rows = await host.calls(tool="ledger__post*", status="ok", limit=10 * meant.total())
        recorded = Counter(row["arguments"]["title"] for row in rows if not row["earlier_call"])
        points = Counter(self._killed_after.values())
        expected = ("ok", "host died", "APPROVAL_REQUIRED", "OUTCOME_UNKNOWN")
        return {
            "programs": len(self._meant),
            "programs killed": len(self._killed_after),
            **{f"first killed after {n} writes": points[n] for n in range(WRITES + 1)},
            "host killed": self._kills,
            **{f"answers, {code}": count for code, count in self._answers.most_common()},
            "writes": meant.total(),
            "duplicates": (applied - meant).total(),
            "lost": (meant - applied).total(),
            "applied but not on record": (applied - recorded).total(),
            "unexpected answers": sum(n for c, n in self._answers.items() if c not in expected),
        }
