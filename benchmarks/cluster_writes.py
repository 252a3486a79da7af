"""Journalled writes a second through several gateways that share one PostgreSQL store.

    python benchmarks/cluster_writes.py postgresql://USER@127.0.0.1:PORT/NAME
        [--gateways 3] [--callers 64] [--seconds 3] [--rounds 7] [--against CHECKOUT]

Linux only. Each caller keeps one HTTP connection to one gateway, and sends distinct writes with a
key, one after another, to a server that does no work. The callers are one person, and then a person
each. Each store is a new schema, which is dropped afterwards. With --against, the gateways of
another checkout are measured in alternate rounds.
"""

import argparse
import asyncio
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
import uvloop
from cluster_parts import ROOT, free_ports, new_schema

ECHO = {"command": sys.executable, "args": ["-S", str(ROOT / "benchmarks/echo_server.py")]}
REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
WARM_UP_SECONDS = 2
numbers = itertools.count()


def token_of(person):
    return f"made-up-for-the-benchmark-{person:04}"


def request(port, person):
    text = str(next(numbers))
    meta = META | {"trunkline/key": text}
    params = {"name": "echo__write", "arguments": {"text": text}, "_meta": meta}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
        f"Authorization: Bearer {token_of(person)}\r\nContent-Type: application/json\r\n"
        "Accept: application/json, text/event-stream\r\n"
        f"MCP-Protocol-Version: {REVISION}\r\nMcp-Method: tools/call\r\nMcp-Name: echo__write\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


class Gateways:
    """The gateways of one checkout, with a store of their own."""

    def __init__(self, stack, checkout, options):
        self._options, self.acknowledged, self._processes = options, 0, []
        self._store = stack.enter_context(new_schema(options.url))
        self._ports = free_ports(options.gateways)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        principals = {
            f"person{n}": {"token": token_of(n), "scopes": ["*"]} for n in range(options.callers)
        }
        registry = {"store": self._store, "servers": {"echo": ECHO}, "principals": principals}
        (folder / "registry.yaml").write_text(json.dumps(registry | {"embeddings": "off"}))
        paths = os.pathsep.join(str(checkout / part) for part in ("host", "common", "servers"))
        for port in self._ports:
            command = [sys.executable, "-m", "trunkline", "serve", "--http", str(port)]
            process = subprocess.Popen(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths})
            stack.enter_context(process)
            stack.callback(process.terminate)
            self._processes.append(process)
        for port in self._ports:
            wait_until_listening(port)

    async def load(self, persons, seconds):
        """Writes a second, the median and the 99th percentile in ms, and CPU ms for each write."""

        async def caller(number):
            port = self._ports[number % len(self._ports)]
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            while (sent := time.perf_counter()) < started + seconds:
                writer.write(request(port, number % persons))
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                reply = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                assert not json.loads(reply)["result"].get("isError"), reply
                times.append(time.perf_counter() - sent)
            writer.close()

        times, started, cpu = [], time.perf_counter(), self._cpu_seconds()
        await asyncio.gather(*map(caller, range(self._options.callers)))
        elapsed, cpu = time.perf_counter() - started, self._cpu_seconds() - cpu
        self.acknowledged += len(times)
        cuts = statistics.quantiles(times, n=100)
        return len(times) / elapsed, cuts[49] * 1000, cuts[98] * 1000, cpu * 1000 / len(times)

    def recorded(self):
        with psycopg.connect(self._store) as conn:
            return conn.execute("SELECT count(*) FROM host_calls WHERE status = 'ok'").fetchone()[0]

    def _cpu_seconds(self):
        stats = (Path(f"/proc/{one.pid}/stat").read_text() for one in self._processes)
        ticks = sum(int(n) for stat in stats for n in stat.rpartition(")")[2].split()[11:13])
        return ticks / os.sysconf("SC_CLK_TCK")


def wait_until_listening(port):
    deadline = time.monotonic() + 60
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert time.monotonic() < deadline, "a gateway did not start"
        time.sleep(0.1)


async def measure(clusters, options):
    for cluster in clusters.values():
        await cluster.load(options.callers, WARM_UP_SECONDS)
    for persons in (1, options.callers):
        rounds = {name: [] for name in clusters}
        for _, (name, cluster) in itertools.product(range(options.rounds), clusters.items()):
            rounds[name].append(await cluster.load(persons, options.seconds))
        for name, figures in rounds.items():
            rate, median, p99, cpu = map(statistics.median, zip(*figures, strict=True))
            rates = ", ".join(f"{one[0]:.0f}" for one in figures)
            print(
                f"{name}, persons: {persons}: {rate:.0f} writes/s ({rates}), "
                f"median {median:.0f} ms, p99 {p99:.0f} ms, gateways' CPU {cpu:.2f} ms a write"
            )
        if options.against:
            ratios = [ours[0] / theirs[0] for ours, theirs in zip(*rounds.values(), strict=True)]
            print(f"median of the rounds' ratios: {statistics.median(ratios):.2f}")
    for cluster in clusters.values():
        assert cluster.recorded() == cluster.acknowledged


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url", help="a PostgreSQL database on loopback")
    for flag, default in {"gateways": 3, "callers": 64, "seconds": 3, "rounds": 7}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    with psycopg.connect(options.url) as conn:
        print("fsync:", conn.execute("SHOW fsync").fetchone()[0])
    checkouts = {"this checkout": ROOT}
    if options.against:
        checkouts[str(options.against)] = options.against.resolve()
    with ExitStack() as stack:
        clusters = {name: Gateways(stack, path, options) for name, path in checkouts.items()}
        uvloop.run(measure(clusters, options))


if __name__ == "__main__":
    main()
