"""An MCP server with scripted faults, written on the bare wire so that it can break any rule.

Usage: unruly.py DIARY [SETTINGS_JSON]. Every start, request and effect goes to the diary.
"""

import json
import os
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DIARY = Path(sys.argv[1])
SETTINGS = json.loads(sys.argv[2]) if len(sys.argv) > 2 else {}
PNG = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}


def define(name, hints, fields, required=(), **more):
    properties = {key: {"type": kind} for key, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": name, "inputSchema": schema, "annotations": hints, **more}


LOOKS, CHANGES = {"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": False}
COUNTED = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
PAYMENT = {"to": "string", "amount": "number", "acts": "array"}
TOOLS = SETTINGS.get("tools") or [
    define("say", LOOKS, {"text": "string", "times": "integer", "acts": "array"}, ["text"]),
    define("inspect", LOOKS, {}),
    define("count", LOOKS, {"acts": "array"}, outputSchema=COUNTED),
    define("pay", CHANGES, PAYMENT, ["amount"]),
    define("pay_once", CHANGES, PAYMENT | {"request_id": "string"}, ["amount", "request_id"]),
    define("tally", CHANGES, {"acts": "array"}, outputSchema=COUNTED),
    define("payment_status", LOOKS, {"request_id": "string"}, ["request_id"]),
    define("wipe", {"destructiveHint": True}, {"table": "string", "acts": "array"}, ["table"]),
]
WRITES = ("pay", "pay_once", "tally", "wipe")
lock, meeting, sessions, statuses = threading.Lock(), threading.Barrier(3), set(), Counter()


def note(event, **facts):
    with DIARY.open("a") as diary:
        diary.write(json.dumps({"event": event, **facts}) + "\n")


def noted(event):
    entries = map(json.loads, DIARY.read_text().splitlines())
    return [entry for entry in entries if entry["event"] == event]


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def call(params, emit):
    """`acts` says what to do on the first, second, ... time that these arguments arrive."""
    name, arguments = params["name"], params.get("arguments", {})
    with lock:
        before = sum((e["name"], e["arguments"]) == (name, arguments) for e in noted("call"))
        note("call", name=name, arguments=arguments)
        act = [*arguments.get("acts", []), *[None] * (before + 1)][before]
        key = arguments.get("request_id")
        applied = key is not None and any(entry["key"] == key for entry in noted("effect"))
        if name in WRITES and not applied and act not in ("fail", "die early"):
            note("effect", name=name, arguments=arguments, key=key)
    match act:
        case "die" | "die early":
            print("fatal: out of cheese", file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            time.sleep(600)
        case "await release":
            while not DIARY.with_name("release").exists():
                time.sleep(0.02)
        case "meet":
            meeting.wait(20)
        case "report":
            for step in range(8):
                time.sleep(0.25)
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
                emit({"method": "notifications/progress", "params": progress})
        case "fail":
            return text("the tape is jammed") | {"isError": True}
        case "picture":
            return {"content": [PNG]}
        case "null":
            return None
        case "no number":
            data = {"n": 1, "mean": float("nan"), "ratios": [float("inf"), float("-inf")]}
            return {"content": [], "structuredContent": data}
        case "half a pair":
            return text("cut \ud83d")
        case "grow":
            TOOLS.append(define("grown", LOOKS, {}))
            emit({"method": "notifications/tools/list_changed"})
    if name in ("count", "tally"):
        data = {"n": "several" if act == "misshape" else 1}
        return text(json.dumps(data)) | {"structuredContent": data}
    if name == "payment_status":
        data = {"status": "applied" if applied else "not_found"}
        return text(json.dumps(data)) | {"structuredContent": data}
    if name == "say":
        return text(arguments["text"] * arguments.get("times", 1))
    if name in WRITES:
        return text("done")
    seen = {"name": name, "arguments": arguments, "meta": params.get("_meta")}
    return text(json.dumps(seen | {"env": dict(os.environ), "cwd": str(Path.cwd())}))


def respond(message, emit):
    method, params = message.get("method"), message.get("params", {})
    note("message", method=method, params=params if method != "tools/call" else None)
    if "id" not in message or not method:
        return None
    era = SETTINGS.get("era", "new")
    if method == "server/discover" and era.endswith("new"):
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    elif method == "server/discover" and era == "mute":
        return None
    elif method == {"fragile": "server/discover", "fragile new": "initialize"}.get(era):
        os._exit(1)
    elif method == "initialize" and era != "only new":
        result = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {"listChanged": True}}}
    elif method == "tools/list" and "tools from" in SETTINGS:
        tools = json.loads(Path(SETTINGS["tools from"]).read_text())
        result = {"tools": tools, "ttlMs": SETTINGS.get("ttlMs", 0)}
    elif method == "tools/list":
        at, size = int(params.get("cursor", 0)), SETTINGS.get("page", len(TOOLS))
        result = {"tools": TOOLS[at : at + size]}
        if at + size < len(TOOLS) or SETTINGS.get("loop"):
            result["nextCursor"] = str((at + size) % len(TOOLS))
    elif method == "tools/call":
        result = call(params, emit)
    else:
        return {"id": message["id"], "error": {"code": -32601, "message": "No such method"}}
    return {"id": message["id"], "result": result}


def encode(message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode()


def on_stdio():
    writing = threading.Lock()

    def emit(message):
        if message:
            with writing:
                if SETTINGS.get("chatty"):
                    sys.stdout.buffer.write(b'starting \xfe up\n{"level": "info"}\n[1]\n')
                    sys.stderr.write("x" * 200_000)
                sys.stdout.buffer.write(encode(message) + b"\n")
                sys.stdout.buffer.flush()

    def work(message):
        emit(respond(message, emit))

    for line in sys.stdin:
        message = json.loads(line)
        if message.get("method") == "server/discover":  # a handshake must not overtake it
            work(message)
        else:
            threading.Thread(target=work, args=[message], daemon=True).start()
    time.sleep(600 if SETTINGS.get("stubborn") else 0)


class OnHttp(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        note("http", method=message.get("method"), headers=dict(self.headers))
        session = self.headers.get("mcp-session-id")
        if SETTINGS.get("token") and self.headers["authorization"] != SETTINGS["token"]:
            return self.finish_with(401)
        if session and session not in sessions:
            return self.refuse(*SETTINGS.get("unknown session", (404, None)))
        extra = {}
        if message.get("method") == "initialize":
            sessions.add(session := os.urandom(8).hex())
            extra["mcp-session-id"] = session
        if message.get("method") == "tools/call":
            if SETTINGS.get("forgetful"):
                sessions.clear()
            statuses["calls"] += 1
            for status in SETTINGS.get("statuses", [])[statuses["calls"] - 1 :][:1]:
                if status == "drop":
                    return respond(message, print) and self.connection.close()
                return self.finish_with(status, None, {"retry-after": SETTINGS.get("wait", "0")})
        reply = respond(message, lambda _: None)
        if message.get("method") == "tools/call" and "after call" in SETTINGS:
            return self.refuse(*SETTINGS["after call"])
        return self.finish_with(200 if reply else 202, reply, extra)

    def do_GET(self):
        self.finish_with(405)

    do_DELETE = do_GET

    def refuse(self, status, reply):
        """An error that is only text is sent as it is, and not as a JSON-RPC message."""
        if reply and isinstance(reply["error"], str):
            return self.finish_with(status, json.dumps(reply).encode())
        return self.finish_with(status, reply and reply | {"id": None})

    def finish_with(self, status, reply=None, extra=None):
        body = encode(reply) if isinstance(reply, dict) else reply or b""
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(extra or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


note("start", pid=os.getpid())
time.sleep(SETTINGS.get("delay", 0))
if SETTINGS.get("http"):
    server = ThreadingHTTPServer(("127.0.0.1", 0), OnHttp)
    print(server.server_port, flush=True)
    server.serve_forever()
else:
    on_stdio()
