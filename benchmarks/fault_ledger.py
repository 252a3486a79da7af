"""An MCP server with no idempotency: every `post` that arrives is a new line in its file.

python benchmarks/fault_ledger.py FILE --http PORT
"""

import json
import os
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

POST = {
    "name": "post",
    "description": "Add an entry to the ledger.",
    "inputSchema": {
        "type": "object",
        "properties": {"title": {"type": "string"}},
        "required": ["title"],
    },
}
DRAW = {
    "name": "draw",
    "description": "Give a number that was never given before.",
    "inputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True},
}


def result_of(message):
    match message["method"]:
        case "server/discover":
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        case "tools/list":
            return {"tools": [POST, POST | {"name": "post_large"}, DRAW]}
        case "tools/call" if message["params"]["name"] == "draw":
            return {"content": [{"type": "text", "text": uuid.uuid4().hex}]}
        case "tools/call":
            entry = json.dumps({"key": uuid.uuid4().hex, **message["params"]["arguments"]})
            os.write(ledger, f"{entry}\n".encode())  # one append, which a kill cannot cut in two
            return {"content": [{"type": "text", "text": entry}]}
    return {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = b""
        if "id" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": result_of(message)}
            body = json.dumps(reply).encode()
        self.send_response(200 if body else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    ledger = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    Server(("127.0.0.1", int(sys.argv[3])), Handler).serve_forever()
