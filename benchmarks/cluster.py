"""Callers and detached runs, while a replica, a worker and PostgreSQL are killed and restarted.

    python benchmarks/cluster.py [--callers 200] [--seconds 600] [--pause 10] [--seed 1]

Linux only. It starts its own services with scripts/services. A caller reads, or writes under a key
and replays until it has an answer. Duplicates are counted from the servers' own data.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from cluster_parts import TOKEN, Cluster

from trunkline import Host, TrunklineError
from trunkline_tickets.store import TicketStore

REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
TICKET, ENTRY, READ = "tickets__create_ticket", "ledger__post", "tickets__get_ticket"


async def call(port, tool, arguments, key=None):
    """`ok`, an error code, or `lost`."""
    params = {
        "name": tool,
        "arguments": arguments,
        "_meta": META | ({"trunkline/key": key} if key else {}),
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    head = (
        f"POST /mcp HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {TOKEN}\r\n"
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        f"MCP-Protocol-Version: {REVISION}\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write((head + body).encode())
        reply = (await reader.read()).decode().partition("\r\n\r\n")[2]
        writer.close()
        result = json.loads(reply.rpartition("data: ")[2])["result"]
    except (OSError, ValueError, KeyError):
        return "lost"
    return (
        json.loads(result["content"][0]["text"])["error"]["code"] if result.get("isError") else "ok"
    )


class Load:
    def __init__(self, cluster, options):
        self.cluster, self.options = cluster, options
        self.ends = time.monotonic() + options.seconds
        self.fates, self.answers, self.times = {}, Counter(), defaultdict(list)
        self.memory, self.runs = defaultdict(list), {}

    async def caller(self, number):
        rng = random.Random(f"{self.options.seed}/{number}")
        for turn in range(10**9):
            await asyncio.sleep(rng.uniform(0, 2 * self.options.pause))
            if time.monotonic() > self.ends:
                return
            tool, title = rng.choices([READ, TICKET, ENTRY], [6, 2, 2])[0], f"w{number}-{turn}"
            arguments = {READ: {"key": "OPS-1"}, TICKET: {"project": "OPS", "title": title}}
            for _ in range(1 if tool == READ else 60):
                started = time.monotonic()
                status = await call(
                    self.cluster.front, tool, arguments.get(tool, {"title": title}), title
                )
                self.answers[status] += 1
                if status == "ok":
                    self.times[tool].append(time.monotonic() - started)
                if status == "ok" or (status == "OUTCOME_UNKNOWN" and tool == ENTRY):
                    break
                await asyncio.sleep(rng.uniform(1, 3))
            if tool != READ:
                self.fates[tool, title] = status

    async def detach(self, host):
        while time.monotonic() < self.ends:
            title = f"R-{len(self.runs)}"
            with suppress(TrunklineError):  # while the store is away
                self.runs[title] = (await host.detach(f"File the report {title}")).id
            await asyncio.sleep(3)

    async def havoc(self):
        cluster, quarter = self.cluster, self.options.seconds / 4
        for name in ("gateway0", "worker0"):
            await asyncio.sleep(quarter - 5)
            cluster.kill(name)
            await asyncio.sleep(5)
            cluster.start(name)
        await asyncio.sleep(quarter - 5)
        await asyncio.to_thread(cluster.services, "kill-postgres")
        await asyncio.sleep(5)
        await asyncio.to_thread(cluster.services, "start-postgres")

    async def watch_memory(self):
        while time.monotonic() < self.ends:
            await asyncio.sleep(self.options.seconds / 10)
            for name in ("gateway1", "gateway2", "worker1", "tickets0"):
                self.memory[name].append(self.cluster.use(name)[0])


async def costs(cluster):
    """CPU for each kind of call, 16 at a time through one gateway."""

    async def some(tool, lane):
        for n in range(25):
            given = {READ: {"key": "OPS-1"}, ENTRY: {"title": f"cost{lane}-{n}"}}[tool]
            assert await call(cluster.gateways[1], tool, given, "k") == "ok"

    for tool in (READ, ENTRY):
        before = [cluster.use(name)[1] for name in ("gateway1", "tickets0", "tickets1")]
        await asyncio.gather(*(some(tool, lane) for lane in range(16)))
        after = [cluster.use(name)[1] for name in ("gateway1", "tickets0", "tickets1")]
        gateway, *servers = ((b - a) * 1000 / 400 for a, b in zip(before, after, strict=True))
        print(f"CPU ms for {tool}: gateway {gateway:.1f}, tickets server {sum(servers):.1f}")


async def measure(cluster, options):
    for port in cluster.gateways:
        assert await call(port, TICKET, {"project": "OPS", "title": f"first{port}"}) == "ok"
        assert await call(port, ENTRY, {"title": f"first{port}"}) == "ok"
    await costs(cluster)
    async with Host.open(cluster.folder) as host:
        load = Load(cluster, options)
        callers = map(load.caller, range(options.callers))
        await asyncio.gather(load.detach(host), load.havoc(), load.watch_memory(), *callers)
        for _ in range(90):
            states = Counter([(await host.run_record(id_)).state for id_ in load.runs.values()])
            if set(states) <= {"FINISHED", "FAILED"}:
                break
            await asyncio.sleep(1)
        for id_ in load.runs.values():
            if (run := await host.run_record(id_)).state != "FINISHED":
                print(run.state, run.reason)
    return report(cluster, load, states)


def report(cluster, load, states):
    with TicketStore.open(cluster.store) as store:
        applied = Counter((TICKET, ticket.title) for ticket in store.dump())
    entries = map(json.loads, (cluster.folder / "ledger").read_text().splitlines())
    applied.update((ENTRY, entry["title"]) for entry in entries)
    duplicates = sum(applied.values()) - len(applied)
    lost = sum(fate == "ok" and not applied[write] for write, fate in load.fates.items())
    print(f"answers: {dict(load.answers)}\nwrites: {dict(Counter(load.fates.values()))}")
    for tool, times in load.times.items():
        cuts = statistics.quantiles(times, n=100)
        print(f"{tool}: median {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms")
    for name, megabytes in load.memory.items():
        print(f"{name} MB: {megabytes}")
    print(f"duplicates: {duplicates}; acknowledged and lost: {lost}; detached runs: {dict(states)}")
    return duplicates or lost or set(states) != {"FINISHED"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"callers": 200, "seconds": 600, "pause": 10, "seed": 1}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch, Cluster(Path(scratch)) as running:
        sys.exit(bool(asyncio.run(measure(running, parser.parse_args()))))
