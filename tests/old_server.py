"""A server of the HTTP+SSE transport that can be told to misbehave."""

import asyncio
import json
from uuid import uuid4

from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

TOOLS = [
    {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "pay", "inputSchema": {"type": "object"}},
]


def result_for(message):
    hello = {
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "old", "version": "1"},
    }
    done = {"content": [{"type": "text", "text": "完成"}]}
    result = {"initialize": hello, "tools/list": {"tools": TOOLS}}.get(message["method"], done)
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


class OldServer:
    def __init__(self):
        self.endpoint = "/messages"
        self.sessions, self.methods, self.ran = {}, [], []
        self.next_calls = []
        """What meets each of the next calls: an HTTP status, or "hang up" after running it."""
        self.routes = [
            Route("/sse", self.stream),
            Route("/messages", self.message, methods=["POST"]),
            Route("/moved", self.moved, methods=["POST"]),
        ]

    def hang_up(self):
        for queue in self.sessions.values():
            queue.put_nowait(None)

    async def stream(self, request):
        queue = self.sessions[session := uuid4().hex] = asyncio.Queue()

        async def events():
            yield f": hello\n\nevent: endpoint\ndata: {self.endpoint}?session={session}\n\n"
            while message := await queue.get():
                lines = json.dumps(message, indent=1, ensure_ascii=False).splitlines()
                yield "data: junk\n\n" + "".join(f"data: {line}\n" for line in lines) + "\n"
            del self.sessions[session]

        return StreamingResponse(events(), media_type="text/event-stream")

    async def moved(self, request):
        return RedirectResponse(f"/messages?{request.url.query}")

    async def message(self, request):
        message = await request.json()
        if (queue := self.sessions.get(request.query_params["session"])) is None:
            return Response(status_code=404)
        self.methods.append(message["method"])
        fate = None
        if message["method"] == "tools/call":
            fate = self.next_calls.pop(0) if self.next_calls else None
            if isinstance(fate, int):
                return Response(status_code=fate)
            self.ran.append(message["params"]["name"])
        if "id" in message:
            queue.put_nowait(None if fate else result_for(message))
        return Response("Accepted", 202)
