"""Index made-up Markdown with the real command, then time searches through a real server.

    python benchmarks/knowledge.py [PASSAGES]

Linux only. Words follow Zipf's law, and a query takes three to eight from one passage. A stand-in
endpoint gives random vectors of the default model's size: searching them costs the same, but
making them does not, and a query pays for an HTTP request in place of the model.
"""

import asyncio
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from mcp import Client, StdioServerParameters
from tickets import WEIGHTS, WORDS

from trunkline_common.server_kit.caller import PRINCIPAL_KEY

PROGRAM = str(Path(sys.executable).with_name("trunkline-knowledge"))
PASSAGES_PER_FILE, QUERIES, DIMENSIONS = 20, 200, 384


class Endpoint(BaseHTTPRequestHandler):
    """An embeddings endpoint that returns a repeatable random vector for each text."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        seeded = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        vectors = (rng.integers(-99, 100, DIMENSIONS).tolist() for rng in seeded)
        data = [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *_):
        pass


def write_files(folder, count, rng):
    """One file in ten is private. Returns a query from each file."""

    def text(length):
        return " ".join(rng.choices(WORDS, cum_weights=WEIGHTS, k=length))

    queries = []
    for number in range(count // PASSAGES_PER_FILE):
        bodies = [text(rng.randint(60, 160)) for _ in range(PASSAGES_PER_FILE)]
        path = folder / ("public" if number % 10 else "private") / f"{number}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"# {text(4)}\n" + "".join(f"## {text(3)}\n{body}\n" for body in bodies))
        queries.append(" ".join(rng.sample(bodies[0].split(), rng.randint(3, 8))))
    return queries


def time_index(name, *commands):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, used = time.perf_counter(), cpu()
    for arguments in commands:
        subprocess.run([PROGRAM, "index", *arguments], check=True)
    print(f"{name}: {time.perf_counter() - started:.1f} s, {cpu() - used:.1f} s of CPU", flush=True)


def server_process():
    tasks = Path("/proc/self/task").glob("*/children")
    return Path("/proc", next(pid for task in tasks for pid in task.read_text().split()))


def cpu_seconds(process):
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


async def time_searches(flags, queries):
    command = StdioServerParameters(command=PROGRAM, args=["serve", *flags], env=dict(os.environ))
    async with Client(command) as client:
        process, used = server_process(), -1.0
        # Wait until the server is nearly idle. By then it has loaded its vectors.
        while (now := cpu_seconds(process)) > used + 0.6:
            used = now
            await asyncio.sleep(2)
        print(f"start, with vectors: {now:.1f} s of CPU")
        for name, scopes in (("everything", ["*"]), ("nine tenths", ["read"])):
            meta = {PRINCIPAL_KEY: {"name": "reader", "scopes": scopes}}
            elapsed, used = [], cpu_seconds(process)
            for query in queries:
                started = time.perf_counter()
                result = await client.call_tool("search_knowledge", {"query": query}, meta=meta)
                elapsed.append((time.perf_counter() - started) * 1000)
                assert result.structured_content["hits"]
            print(
                f"search, may read {name}: median {statistics.median(elapsed):.0f} ms, "
                f"p95 {statistics.quantiles(elapsed, n=20)[-1]:.0f} ms, "
                f"mean CPU {(cpu_seconds(process) - used) * 1000 / len(queries):.0f} ms"
            )
        peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
        print(f"server's peak memory: {int(peak[1]) / 1024:.0f} MB")


def main(count):
    rng = random.Random(1)
    with (
        tempfile.TemporaryDirectory() as name,
        ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as endpoint,
    ):
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        folder = Path(name)
        os.environ["TRUNKLINE_CACHE"] = str(folder / "cache")
        queries = rng.choices(write_files(folder, count, rng), k=QUERIES)
        db = ["--db", str(folder / "knowledge.db")]
        plain = [*db, "--embeddings", "off"]
        url = f"http://127.0.0.1:{endpoint.server_port}"
        hybrid = [*db, "--embeddings", "random", "--embeddings-url", url]
        private = [folder / "private", "--collection", "private", "--scope", "private"]
        time_index("index, keywords", [folder / "public", *plain], [*private, *plain])
        time_index("index, stand-in vectors", hybrid)
        time_index("index again, unchanged", hybrid)
        asyncio.run(time_searches(hybrid, queries))
        endpoint.shutdown()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
