"""An MCP server on stdio for many_writes.py. `post` answers at once, and `lose` never usably."""

import json
import sys

SCHEMA = {
    "type": "object",
    "properties": {"number": {"type": "integer"}, "request_id": {"type": "string"}},
}
TOOLS = [
    {"name": name, "inputSchema": SCHEMA, "annotations": {"destructiveHint": False}}
    for name in ("post", "lose")
]


def result_of(method, params):
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        return {"tools": TOOLS}
    if params["name"] == "lose":
        return {"resultType": "of no known type"}
    return {
        "content": [{"type": "text", "text": f"Posted as OPS-{params['arguments']['number']}."}]
    }


for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = result_of(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
