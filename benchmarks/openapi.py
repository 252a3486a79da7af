"""Large OpenAPI documents: how many operations are usable and found, and the time and memory.

    python benchmarks/openapi.py DOCUMENT... [--runs 3]

All the documents go in one registry. Each figure is that of a whole `trunkline` process. Calls go
to a stand-in on loopback, with a token in a header, so that masking is measured too.
Vectors are cached for the user, so only the very first `search` of a document embeds its tools.

Each tool is searched for by its summary, twice. A query that is exactly a tool's title puts that
tool first, so the summary alone does not test ranking. With "I want to " before it, it does.
"""

import argparse
import asyncio
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
NEUTRAL_PREFIX = "I want to "


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def run(folder, *words):
    """The command's output, its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "trunkline", *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"trunkline {' '.join(words)} failed: {output[-500:]}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return output, time.perf_counter() - began, usage.ru_maxrss * bytes_per_unit / 1e6


def measure(folder, runs, *words):
    output, first_seconds, first_memory = run(folder, *words)
    later = [run(folder, *words)[1:] for _ in range(runs)]
    print(
        f"{words[0]:8} first run {first_seconds:5.1f} s, {first_memory:3.0f} MB; "
        f"then {statistics.median(seconds for seconds, _ in later):4.1f} s, "
        f"{max(memory for _, memory in later):3.0f} MB"
    )
    return output


def count_operations(path):
    from trunkline.sources.openapi.parser import parse_document

    paths = parse_document(path.read_bytes(), str(path))["paths"]
    return sum(method in METHODS for item in paths.values() for method in item)


async def count_found(host, tools, prefix):
    """Each tool is searched for by the first line of its description, mostly its summary."""
    in_five = in_ten = 0
    for tool in tools:
        hits = await host.search(prefix + tool["description"].splitlines()[0][:200], limit=10)
        names = [hit["name"] for hit in hits["tools"]]
        in_five += names[:5].count(tool["name"])
        in_ten += names.count(tool["name"])
    return in_five, in_ten


async def report_coverage(registry, documents):
    from trunkline import Host

    async with Host.open(registry) as host:
        tools = await host.tools()
        for server, path in documents.items():
            own = [tool for tool in tools if tool["name"].startswith(f"{server}__")]
            total = count_operations(path)
            print(
                f"{path.name}: {path.stat().st_size / 1e6:.1f} MB, {total} operations, "
                f"{len(own)} usable ({len(own) / total:.1%})"
            )
            for prefix in ("", NEUTRAL_PREFIX):
                in_five, in_ten = await count_found(host, own, prefix)
                print(
                    f'  "{prefix}<summary>": found in the first five {in_five / total:.1%}, '
                    f"in the first ten {in_ten / total:.1%}"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    documents = {f"api{n}": path.resolve() for n, path in enumerate(options.documents, 1)}
    stand_in = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=stand_in.serve_forever, daemon=True).start()
    entry = {
        "url": f"http://127.0.0.1:{stand_in.server_port}",
        "headers": {"Authorization": f"Bearer {secrets.token_urlsafe(24)}"},
    }
    servers = {name: entry | {"openapi": str(path)} for name, path in documents.items()}
    os.environ.pop("TRUNKLINE_REGISTRY", None)
    with tempfile.TemporaryDirectory() as folder:
        registry = Path(folder, "registry.yaml")
        registry.write_text(json.dumps({"servers": servers, "expose": "all"}))
        rows = json.loads(measure(folder, options.runs, "tools", "--json"))
        measure(folder, options.runs, "search", "list the open pull requests")
        tools = json.loads(run(folder, "tools", "--format", "mcp")[0])
        reads = {row["name"] for row in rows if row["effect"] == "read"}
        plain = (t for t in tools if t["name"] in reads and not t["inputSchema"].get("required"))
        measure(folder, options.runs, "call", next(plain)["name"])
        asyncio.run(report_coverage(registry, documents))


if __name__ == "__main__":
    main()
