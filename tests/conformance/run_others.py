"""Have the MCP Inspector and the TypeScript SDK list and call tools, on each thing that we serve.

python tests/conformance/run_others.py NODE_MODULES
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from run_server import HERE, gateway

BIN = Path(sys.executable).parent
TEXT = "Printer jam 打印机卡纸"


def output(modules, folder, *command):
    env = os.environ | {"NODE_PATH": str(modules), "HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    if done.returncode:
        sys.exit(f"FAILED   {command}\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def inspector(modules, folder, server, tool, arguments):
    config = folder / "inspector.json"
    config.write_text(json.dumps({"mcpServers": {"it": server}}))
    start = [modules / ".bin" / "mcp-inspector", "--cli", "--config", config, "--server", "it"]
    pairs = [f"{key}={value}" for key, value in arguments.items()]
    call = ["tools/call", "--tool-name", tool, "--tool-arg", *pairs]
    return [output(modules, folder, *start, "--method", *ask) for ask in (["tools/list"], call)]


def sdk(modules, folder, server, tool, arguments):
    target = [server["url"]] if "url" in server else [server["command"], *server["args"]]
    script = HERE / "sdk_client.cjs"
    return output(modules, folder, "node", script, tool, json.dumps(arguments), *target)


def program(name, *args):
    return {"command": str(BIN / name), "args": ["serve", *map(str, args)]}


def main(modules, folder):
    (note := folder / "note.txt").write_text(TEXT, encoding="utf-8")
    (export := folder / "tickets.csv").write_text(f"Key,Title\nOPS-1,{TEXT}\n", encoding="utf-8")
    load = [BIN / "trunkline-tickets", "import", export, "--db", folder / "tickets.db"]
    subprocess.run(load, check=True, capture_output=True, timeout=120)
    tickets = program("trunkline-tickets", "--db", folder / "tickets.db")
    files = program("trunkline-files", folder)
    stdio = program("trunkline", "--registry", folder / "registry.yaml")
    ticket, path = {"key": "OPS-1"}, {"path": str(note)}
    with gateway(folder, {"tickets": tickets, "files": files}) as url:
        for what, server, tool, arguments in (
            ("the gateway over HTTP", {"type": "http", "url": url}, "tickets__get_ticket", ticket),
            ("the gateway on stdio", stdio, "files__read_text_file", path),
            ("trunkline-tickets", tickets, "get_ticket", ticket),
            ("trunkline-files", files, "read_text_file", path),
        ):
            for client in (inspector, sdk):
                listed, called = client(modules, folder, server, tool, arguments)
                names = [entry["name"] for entry in listed["tools"]]
                content = called["content"][0]["text"]
                if tool not in names or called.get("isError") or TEXT not in content:
                    sys.exit(f"FAILED   {client.__name__} on {what}\n{names}\n{called}")
                print(f"passed   {client.__name__} on {what} ({len(names)} tools)", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch).resolve())
