"""A gateway whose persons each have their own token for one HTTP server: memory, and a read's cost.

    python benchmarks/persons.py [--persons 1000] [--tools 50] [--sessions]

Two gateways are measured in alternate rounds. One serves a single person, and the other serves all
of them in turn. With --sessions, the server speaks 2025-11-25 and keeps a stream open for each.
"""

import argparse
import asyncio
import itertools
import json
import os
import resource
import secrets
import socket
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from gateway import REVISION, encode, process

from trunkline import Host

KEY = ec.generate_private_key(ec.SECP256R1())
ROUNDS, CALLS_PER_ROUND = 300, 50


def define(number):
    fields = {f"field_{n}": {"type": "string", "description": "A made-up field."} for n in range(8)}
    return {
        "name": f"read_{number}",
        "description": "A made-up tool that says whose token it was called with. " * 4,
        "inputSchema": {"type": "object", "properties": fields},
        "annotations": {"readOnlyHint": True},
    }


class Upstream:
    """The MCP server and the issuer, on the bare wire so that they cost next to nothing."""

    def __init__(self, tools, has_sessions):
        self.tools, self.has_sessions = [define(n) for n in range(tools)], has_sessions
        self.persons_by_token = {}

    async def serve(self, reader, writer):
        try:
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                writer.write(self.respond(*first.split()[:2], headers, body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def respond(self, method, path, headers, body):
        status, reply, extra = 200, {}, ""
        if path == "/keys":
            reply = {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)]}
        elif path != "/mcp":
            reply = {"issuer": self.origin, "jwks_uri": f"{self.origin}/keys"}
        elif method == "GET":
            return b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
        elif "id" not in (message := json.loads(body or "{}")):
            status = 202
        else:
            person = self.persons_by_token[headers["authorization"].split()[1]]
            reply = {
                "jsonrpc": "2.0",
                "id": message["id"],
                **self.answer(message["method"], person),
            }
            extra = f"mcp-session-id: {person}\r\n" if message["method"] == "initialize" else ""
        text = json.dumps(reply)
        head = f"HTTP/1.1 {status} OK\r\ncontent-type: application/json\r\n{extra}"
        return f"{head}content-length: {len(text)}\r\n\r\n{text}".encode()

    def answer(self, method, person):
        offers = {"capabilities": {"tools": {"listChanged": True}}}
        results = {
            "tools/list": {"tools": self.tools},
            "tools/call": {"content": [{"type": "text", "text": person}]},
        }
        if self.has_sessions:
            results["initialize"] = {"protocolVersion": "2025-11-25", **offers}
        else:
            results["server/discover"] = {"supportedVersions": [REVISION], **offers}
        if method in results:
            return {"result": results[method]}
        return {"error": {"code": -32601, "message": "Method not found"}}


class Gateway:
    def __init__(self, pid, port, jwts):
        self.pid, self.port, self.jwts = pid, port, jwts
        self.turns = itertools.cycle(jwts)

    async def request(self, streams, person, method, params):
        reader, writer = streams
        _, body = encode(method, params)
        name = f"Mcp-Name: {params['name']}\r\n" if params else ""
        head = (
            "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {self.jwts[person]}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {REVISION}\r\nMcp-Method: {method}\r\n{name}"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        writer.write(head.encode() + body)
        headers = (await reader.readuntil(b"\r\n\r\n")).lower()
        reply = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
        return json.loads(reply)["result"]

    async def connect_everyone(self):
        streams = await asyncio.open_connection("127.0.0.1", self.port)
        for person in self.jwts:
            assert (await self.request(streams, person, "tools/list", {}))["tools"]
        streams[1].close()

    async def one_round(self):
        """The round trip of each read, in milliseconds."""
        streams, times = await asyncio.open_connection("127.0.0.1", self.port), []
        for person in itertools.islice(self.turns, CALLS_PER_ROUND):
            started = time.perf_counter()
            result = await self.request(streams, person, "tools/call", {"name": "up__read_0"})
            times.append((time.perf_counter() - started) * 1000)
            assert result["content"][0]["text"] == person, result
        streams[1].close()
        return times

    def peak_megabytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


@asynccontextmanager
async def running_gateway(upstream, count):
    server = {"url": f"{upstream.origin}/mcp", "trusted": True}
    settings = {
        "servers": {"up": server | {"headers": {"Authorization": "Bearer ${{ secrets.api }}"}}},
        "gateway": {"issuer": {"url": upstream.origin, "audience": "gateway"}},
        "principals": {"staff": {"claims": {"groups": "staff"}, "scopes": ["up:read"]}},
        "expose": "all",
    }
    claims = {
        "iss": upstream.origin,
        "aud": "gateway",
        "exp": time.time() + 3600,
        "groups": "staff",
    }
    jwts = {f"u-{n}": jwt.encode(claims | {"sub": f"u-{n}"}, KEY, "ES256") for n in range(count)}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "registry.yaml").write_text(json.dumps(settings))
        async with Host.open(folder) as host:
            for person in jwts:
                upstream.persons_by_token[token := secrets.token_urlsafe()] = person
                await host.set_secret("api", token, person=person)
        command = [sys.executable, "-m", "trunkline", "serve", "--registry", folder, "--http", port]
        async with process(*command) as child:
            async with asyncio.timeout(60):
                while socket.socket().connect_ex(("127.0.0.1", port)):
                    await asyncio.sleep(0.1)
            yield Gateway(child.pid, port, jwts)


async def main(persons, tools, sessions):
    os.environ["TRUNKLINE_KEY"] = secrets.token_urlsafe()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    upstream = Upstream(tools, sessions)
    listener = await asyncio.start_server(upstream.serve, "127.0.0.1", 0)
    upstream.origin = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    async with AsyncExitStack() as stack:
        gateways = [
            await stack.enter_async_context(running_gateway(upstream, n)) for n in (1, persons)
        ]
        for gateway in gateways:
            await gateway.connect_everyone()
            for _ in range(0, persons, CALLS_PER_ROUND):
                await gateway.one_round()
        rounds = [[await gateway.one_round() for gateway in gateways] for _ in range(ROUNDS)]
        costs = []
        for index, gateway in enumerate(gateways):
            times = [one for both in rounds for one in both[index]]
            costs.append((statistics.median(times), statistics.mean(times)))
            print(
                f"{len(gateway.jwts):,} persons: a read takes {costs[-1][0]:.2f} ms (mean "
                f"{costs[-1][1]:.2f}); peak memory {gateway.peak_megabytes():.0f} MB"
            )
        one, many = costs
        print(f"ratio {many[0] / one[0]:.2f} (of the means: {many[1] / one[1]:.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--persons", type=int, default=1000)
    parser.add_argument("--tools", type=int, default=50)
    parser.add_argument("--sessions", action="store_true")
    asyncio.run(main(**vars(parser.parse_args())))
