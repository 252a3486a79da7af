"""What the gateway adds to a call, with a rule, a principal and the record on; and its start.

    python benchmarks/gateway.py [--peer PYTHON]

With --peer, an interpreter that has FastMCP, its proxy is measured in alternate rounds.
"""

import argparse
import asyncio
import itertools
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

ECHO = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("echo_server.py"))]}
TOKEN = "made-up-for-the-benchmark"
REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
PEER = """
import json, sys
from fastmcp.server import create_proxy
how = {"transport": "http", "port": int(sys.argv[3])} if sys.argv[2:] else {}
proxy = create_proxy({"mcpServers": {"echo": json.loads(sys.argv[1])}})
proxy.run(show_banner=False, log_level="error", **how)
"""
ids = itertools.count(1)


def encode(method, params):
    id_ = next(ids)
    message = {"jsonrpc": "2.0", "id": id_, "method": method, "params": params | {"_meta": META}}
    return id_, json.dumps(message).encode()


@asynccontextmanager
async def process(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    child = await asyncio.create_subprocess_exec(*map(str, command), **pipes, limit=1 << 24)
    try:
        yield child
    finally:
        child.stdin.close()
        child.terminate()
        await child.communicate()


@asynccontextmanager
async def on_stdio(*command):
    waiting = {}

    async def read():
        async for line in child.stdout:
            message = json.loads(line)
            if answer := waiting.pop(message.get("id"), None):
                answer.set_result(message)

    async def request(method, params):
        id_, body = encode(method, params)
        answer = waiting[id_] = asyncio.get_running_loop().create_future()
        child.stdin.write(body + b"\n")
        return (await answer)["result"]

    async with process(*command) as child:
        reading = asyncio.create_task(read())
        yield request
        reading.cancel()
        await asyncio.wait([reading])


@asynccontextmanager
async def on_http(*command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    idle = []

    async def request(method, params):
        _, body = encode(method, params)
        while idle and time.monotonic() - idle[-1][2] > 2:
            idle.pop()[1].close()
        reader, writer, *_ = (
            idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        )
        head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {TOKEN}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {REVISION}\r\nMcp-Method: {method}\r\n"
            f"Mcp-Name: {params['name']}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        writer.write(head.encode() + body)
        headers = (await reader.readuntil(b"\r\n\r\n")).lower()
        reply = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
        idle.append((reader, writer, time.monotonic()))
        return json.loads(reply)["result"]

    async with process(*command, "--http", port):
        async with asyncio.timeout(60):
            while socket.socket().connect_ex(("127.0.0.1", port)):
                await asyncio.sleep(0.1)
        yield request
        for _, writer, _ in idle:
            writer.close()


async def one_round(request, tool, callers, calls):
    """The median round trip in milliseconds, and calls a second."""
    times = []

    async def caller():
        for _ in range(calls // callers):
            text, started = str(next(ids)), time.perf_counter()
            result = await request("tools/call", {"name": tool, "arguments": {"text": text}})
            times.append(time.perf_counter() - started)
            assert result["content"][0]["text"] == text, result

    started = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return statistics.median(times) * 1000, len(times) / (time.perf_counter() - started)


def serve(folder, **settings):
    (folder / "registry.yaml").write_text(json.dumps(settings))
    return [sys.executable, "-m", "trunkline", "serve", "--registry", folder]


async def relay(folder, peer):
    ours = serve(
        folder,
        servers={"echo": ECHO | {"prefix": ""}},
        principals={"local": {"token": TOKEN, "scopes": ["echo:*"]}},
        rules=[{"tools": "*", "require": "size(args.text) < 100"}],
    )
    commands = {"trunkline": ours} | (
        {"FastMCP": [peer, "-c", PEER, json.dumps(ECHO)]} if peer else {}
    )
    for transport, connect in (("stdio", on_stdio), ("http", on_http)):
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connect(*c)) for c in commands.values()]
            for tool, callers in itertools.product(("read", "write"), (1, 64)):
                rounds = [
                    [await one_round(c, tool, callers, 256) for c in clients] for _ in range(6)
                ]
                columns = zip(commands, zip(*rounds[1:], strict=True), strict=True)
                figures = [(n, *map(statistics.median, zip(*rs, strict=True))) for n, rs in columns]
                said = "; ".join(f"{name} {ms:.2f} ms, {rate:.0f}/s" for name, ms, rate in figures)
                print(f"{transport} {tool}, {callers} at once: {said}", flush=True)


async def start(folder):
    command = serve(folder, servers={f"s{n}": ECHO for n in range(50)})
    pairs = []
    for _ in range(8):  # the first run starts the servers, and keeps their lists
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import mcp"], check=True)
        imported = time.perf_counter()
        async with on_stdio(*command) as request:
            assert (await request("tools/list", {}))["tools"]
            pairs.append((time.perf_counter() - imported, imported - started))
    listed, floor = map(statistics.median, zip(*pairs[1:], strict=True))
    print(f"first tools/list of 50 servers: {listed:.2f} s; import mcp: {floor:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(relay(Path(scratch), parser.parse_args().peer))
        asyncio.run(start(Path(scratch)))
