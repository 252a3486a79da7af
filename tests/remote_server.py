"""A server at a URL that a test stops, starts, redeploys, and gives another token."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STATELESS, WITH_SESSIONS = "2026-07-28", "2025-11-25"


def read_tool(name, description):
    hints = {"readOnlyHint": True}
    schema = {"type": "object"}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


class RemoteServer:
    """It keeps its port. A session keeps the tools that were deployed when it began."""

    def __init__(self, tools, revision=STATELESS):
        self.tools, self.revision, self.token = tools, revision, "first-token-value"
        self.sessions, self.port, self._http = {}, 0, None
        self.statuses = {}
        """The HTTP error to answer with, by method or tool. "*" is for all, as from a proxy."""
        self.hangs, self._stopped = set(), threading.Event()
        """The same keys, for requests that get no answer."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def entry(self, **settings):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"http://127.0.0.1:{self.port}/internal-path"
        return {"url": url, "headers": headers, "trusted": True, **settings}

    def start(self):
        self._stopped.clear()
        self._http = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._http.remote, self.port = self, self._http.server_port
        self._http.handle_error = lambda *_: None  # a host that stops closes its connections
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._stopped.set()
        if self._http:
            self._http.shutdown()
            self._http.server_close()
        self._http, self.sessions = None, {}

    def redeploy(self, tools):
        self.stop()
        self.tools = tools
        self.start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        remote = self.server.remote
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, session = message.get("method"), self.headers.get("mcp-session-id")
        keys = [message.get("params", {}).get("name"), method, "*"]
        if remote.hangs.intersection(keys):
            return remote._stopped.wait(30)
        if status := next(filter(None, map(remote.statuses.get, keys)), None):
            return self._reply(status)
        if self.headers.get("authorization") != f"Bearer {remote.token}":
            return self._reply(401)
        if session and session not in remote.sessions:
            return self._reply(404)
        if "id" not in message:
            return self._reply(202)
        offer = {"capabilities": {"tools": {}}}
        if method == "server/discover" and remote.revision == STATELESS:
            answer = {"result": offer | {"supportedVersions": [STATELESS]}}
        elif method == "initialize" and remote.revision == WITH_SESSIONS:
            remote.sessions[session := secrets.token_hex()] = remote.tools
            answer = {"result": offer | {"protocolVersion": WITH_SESSIONS}}
        elif method == "tools/list":
            answer = {"result": {"tools": remote.sessions.get(session, remote.tools)}}
        elif method == "tools/call":
            answer = {"result": {"content": [{"type": "text", "text": "found"}]}}
        else:
            answer = {"error": {"code": -32601, "message": "No such method"}}
        return self._reply(200, {"jsonrpc": "2.0", "id": message["id"], **answer}, session)

    def do_GET(self):
        self._reply(405)

    do_DELETE = do_GET

    def _reply(self, status, message=None, session=None):
        body = json.dumps(message).encode() if message else b""
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if session:
            self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
