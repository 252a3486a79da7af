"""A scripted REST API on loopback, and short ways to write its OpenAPI document."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

STRING = {"type": "string"}
HANG_UP = b""


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


def answer(status=200, body=None, headers=None):
    """A whole response. A body that is not bytes is sent as JSON."""
    fields = {"Connection": "close"}
    if body is not None and not isinstance(body, bytes):
        body, fields["Content-Type"] = json.dumps(body).encode(), "application/json"
    fields |= {"Content-Length": len(body or b""), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + (body or b"")


class RestApi:
    """It gives `answers` in turn and then repeats the last. `pages` answer by path instead."""

    def __init__(self):
        self.seen, self.answers, self.pages, self.url = [], [answer(200, {"ok": True})], {}, ""

    async def serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            self.seen.append(seen := Seen(*first.split(" ")[:2], headers, body))
            reply = self.pages.get(seen.target.partition("?")[0])
            if reply is None:
                reply = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
            writer.write(reply(seen) if callable(reply) else reply)
            await writer.drain()
        writer.close()


@asynccontextmanager
async def rest_api():
    api = RestApi()
    async with await asyncio.start_server(api.serve, "127.0.0.1", 0) as server:
        api.url, api.stop = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", server.close
        yield api


def document(paths, schemas=None, version="3.1.0", **more):
    return {"openapi": version, "paths": paths, "components": {"schemas": schemas or {}}, **more}


def operation(name, *parameters, **more):
    return {"operationId": name, "parameters": list(parameters), **more}


def parameter(name, place="query", schema=STRING, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def body(schema, media_type="application/json", required=True, **more):
    return {"required": required, "content": {media_type: {"schema": schema, **more}}}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}
