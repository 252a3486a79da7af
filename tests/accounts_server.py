"""An MCP server on HTTP that knows each caller by their token, and answers with their own data."""

import asyncio
import json
from contextlib import asynccontextmanager
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from loopback import serving

HEADERS = {"Authorization": "Bearer ${{ secrets.api }}"}


def token_of(person, version=1):
    return f"Tk{version}x9Qz7Lm3-{person}-Vb8Wn2"


def define(name, description="", **hints):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


class AccountsServer:
    def __init__(self, *, has_sessions=False):
        self.has_sessions, self.sessions, self.requests, self.effects = has_sessions, {}, [], []
        self.revoked, self.broken, self.extra_tools = set(), set(), {}
        self.release = asyncio.Event()

    def entry(self, **settings):
        return {"url": f"{self.origin}/mcp", "headers": HEADERS, "trusted": True, **settings}

    def count(self, method):
        return sum(one == method for _, one in self.requests)

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            await (await self.respond(Request(scope, receive)))(scope, receive, send)

    async def respond(self, request):
        token = request.headers.get("authorization", "")[7:]
        if not token.startswith("Tk") or token in self.revoked:
            return Response(f"bad token {token}", 401)
        account, session = (
            token.split("-", 1)[1].rsplit("-", 1)[0],
            request.headers.get("mcp-session-id"),
        )
        assert request.cookies.get("account", account) == account
        assert session is None or self.sessions[session] == account
        if request.method != "POST":
            if request.method == "DELETE":
                del self.sessions[session]
            return Response(status_code=405 if request.method == "GET" else 200)
        message, headers = await request.json(), {"set-cookie": f"account={account}"}
        self.requests.append((account, message["method"]))
        if "id" not in message:
            return Response(status_code=202)
        if account in self.broken and message["method"] == "tools/call":
            return Response(status_code=500)
        if message["method"] == "initialize":
            self.sessions[headers.setdefault("mcp-session-id", uuid4().hex)] = account
        result = await self.result(message["method"], message.get("params", {}), account, token)
        body = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], **body}, headers=headers)

    async def result(self, method, params, account, token):
        capabilities = {"capabilities": {"tools": {}, "resources": {}}}
        match method:
            case "server/discover" if not self.has_sessions:
                return {"supportedVersions": ["2026-07-28"], **capabilities}
            case "initialize" if self.has_sessions:
                return {"protocolVersion": "2025-11-25", **capabilities}
            case "tools/list":
                tools = [define(name, readOnlyHint=True) for name in ("whoami", "leak", "wait")]
                tools += [define("save", readOnlyHint=False), define("wipe", destructiveHint=True)]
                return {"tools": tools + self.extra_tools.get(account, [])}
            case "resources/list":
                return {"resources": [{"name": f"notes of {account}", "uri": "notes://mine"}]}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": f"notes of {account}"}]}
            case "tools/call":
                return await self.call(params["name"], params["arguments"], account, token)
        return None

    async def call(self, name, arguments, account, token):
        text = arguments.get("text", "")
        if name in ("save", "wipe"):
            self.effects.append((account, name, text))
        elif name == "wait":
            await self.release.wait()
        elif name == "leak":
            content = [{"type": "text", "text": json.dumps({"token": token})}]
            return {"content": content, "isError": text == "fail"}
        return {"content": [{"type": "text", "text": f"{account}:{text}"}]}


@asynccontextmanager
async def accounts_server(**options):
    server = AccountsServer(**options)
    async with serving(server) as server.origin:
        yield server
        server.release.set()
