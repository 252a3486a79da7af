"""An MCP server on stdio that does no work, so that a benchmark measures only what is before it.

With the argument `--sessions` it speaks only revision 2025-11-25.
"""

import json
import sys


def tool(name, read_only):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    hints = {"readOnlyHint": read_only, "destructiveHint": False}
    return {"name": name, "description": f"A {name}.", "inputSchema": schema, "annotations": hints}


LONG_TEXT = "".join(f"\nentry {n:05} is fine" for n in range(5000))
FIXED = {"tools/list": {"tools": [tool("read", True), tool("write", False), tool("long", True)]}}
if "--sessions" in sys.argv:
    CACHING = COMPLETE = {}
    FIXED["initialize"] = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    }
else:
    CACHING, COMPLETE = {"ttlMs": 0, "cacheScope": "private"}, {"resultType": "complete"}
    FIXED["server/discover"] = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}

for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    if message["method"] == "tools/call":
        text = message["params"]["arguments"]["text"]
        text += LONG_TEXT if message["params"]["name"] == "long" else ""
        reply = {"result": {"content": [{"type": "text", "text": text}]} | COMPLETE}
    elif message["method"] in FIXED:
        reply = {"result": FIXED[message["method"]] | CACHING | COMPLETE}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
