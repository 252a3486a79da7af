"""What the gateway adds to a call, with a rule, a principal and the record on; and its start.

    python benchmarks/gateway.py [--fastmcp PYTHON] [--mcp-proxy PROGRAM]

PYTHON is an interpreter that has FastMCP, and PROGRAM is that of npm's mcp-proxy. Their proxies are
measured in alternate rounds. mcp-proxy serves only HTTP, and is measured with a 2025 client.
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
from functools import partial
from pathlib import Path

ECHO = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("echo_server.py"))]}
TOKEN = "made-up-for-the-benchmark"
REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}
# FastMCP is fastest with one client that stays connected, and with answers as plain JSON.
FASTMCP = """
import asyncio, json, sys, fastmcp, fastmcp.server
async def main():
    how = {}
    if sys.argv[2:]:
        how = {"transport": "http", "port": int(sys.argv[3]), "json_response": True}
    async with fastmcp.Client({"mcpServers": {"echo": json.loads(sys.argv[1])}}) as client:
        proxy = fastmcp.server.create_proxy(client)
        await proxy.run_async(show_banner=False, log_level="error", **how)
asyncio.run(main())
"""
ids = itertools.count(1)


def encode(method, params, is_stateless=True):
    id_, meta = next(ids), {"_meta": META} if is_stateless else {}
    message = {"jsonrpc": "2.0", "id": id_, "method": method, "params": params | meta}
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


async def read_response(reader):
    """Its headers, and its body."""
    lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()[1:]
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    if "content-length" in headers:
        return headers, await reader.readexactly(int(headers["content-length"]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return headers, body


@asynccontextmanager
async def on_http(*command, is_stateless):
    """The port takes the place of PORT in the command, or else is given with --http."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    idle = []
    fixed = {
        "Host": f"127.0.0.1:{port}",
        "Authorization": f"Bearer {TOKEN}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": REVISION if is_stateless else HELLO["protocolVersion"],
    }

    async def post(body, headers):
        while idle and time.monotonic() - idle[-1][2] > 2:
            idle.pop()[1].close()
        reader, writer, *_ = (
            idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        )
        headers = fixed | headers | {"Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        writer.write(f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body)
        headers, reply = await read_response(reader)
        idle.append((reader, writer, time.monotonic()))
        if "mcp-session-id" in headers:
            fixed["Mcp-Session-Id"] = headers["mcp-session-id"]
        return reply

    async def request(method, params):
        routing = {"Mcp-Method": method, "Mcp-Name": params["name"]} if is_stateless else {}
        reply = await post(encode(method, params, is_stateless)[1], routing)
        is_json = reply.startswith(b"{")
        return json.loads(reply if is_json else reply.rpartition(b"data:")[2])["result"]

    words = [port if word == "PORT" else word for word in command]
    async with process(*words, *([] if "PORT" in command else ["--http", port])):
        async with asyncio.timeout(60):
            while socket.socket().connect_ex(("127.0.0.1", port)):
                await asyncio.sleep(0.1)
        if not is_stateless:
            await request("initialize", HELLO)
            await post(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}', {})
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
            assert result["content"][0]["text"].startswith(text), result

    started = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return statistics.median(times) * 1000, len(times) / (time.perf_counter() - started)


def serve(folder, **settings):
    (folder / "registry.yaml").write_text(json.dumps(settings))
    return [sys.executable, "-m", "trunkline", "serve", "--registry", folder]


async def relay(folder, fastmcp, mcp_proxy):
    for client, connect, has_sessions in (
        ("stdio", on_stdio, False),
        ("HTTP, 2026", partial(on_http, is_stateless=True), False),
        ("HTTP, 2025", partial(on_http, is_stateless=False), True),
    ):
        echo = ECHO | {"args": [*ECHO["args"], "--sessions"]} if has_sessions else ECHO
        commands = {
            "Trunkline": serve(
                folder,
                servers={"echo": echo | {"prefix": ""}},
                principals={"local": {"token": TOKEN, "scopes": ["echo:*"]}},
                rules=[{"tools": "*", "require": "size(args.text) < 100"}],
            )
        }
        if fastmcp:
            commands["FastMCP"] = [fastmcp, "-c", FASTMCP, json.dumps(echo)]
        if mcp_proxy and has_sessions:
            options = ["--host", "127.0.0.1", "--port", "PORT", "--no-eventStore"]
            commands["mcp-proxy"] = [mcp_proxy, *options, "--", echo["command"], *echo["args"]]
        await compare(client, connect, commands)


async def compare(client, connect, commands):
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(connect(*c)) for c in commands.values()]
        for tool, callers in [("long", 1), *itertools.product(("read", "write"), (1, 64))]:
            rounds = [[await one_round(c, tool, callers, 256) for c in clients] for _ in range(8)]
            columns = zip(commands, zip(*rounds[1:], strict=True), strict=True)
            figures = [(n, *map(statistics.median, zip(*rs, strict=True))) for n, rs in columns]
            said = "; ".join(f"{name} {ms:.2f} ms, {rate:.0f}/s" for name, ms, rate in figures)
            print(f"{client}: {tool}, {callers} at once: {said}", flush=True)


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
    parser.add_argument("--fastmcp", metavar="PYTHON")
    parser.add_argument("--mcp-proxy", metavar="PROGRAM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(relay(Path(scratch), options.fastmcp, options.mcp_proxy))
        asyncio.run(start(Path(scratch)))
