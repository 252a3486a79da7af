"""An MCP server on stdio that does no work, so that a benchmark measures only what is before it."""

import json
import sys


def tool(name, read_only):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    hints = {"readOnlyHint": read_only, "destructiveHint": False}
    return {"name": name, "description": f"A {name}.", "inputSchema": schema, "annotations": hints}


STATELESS = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
FIXED = {
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
    "tools/list": {"tools": [tool("read", True), tool("write", False)]},
}

for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    if message["method"] == "tools/call":
        content = [{"type": "text", "text": message["params"]["arguments"]["text"]}]
        reply = {"result": {"content": content, "resultType": "complete"}}
    elif message["method"] in FIXED:
        reply = {"result": FIXED[message["method"]] | STATELESS}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
