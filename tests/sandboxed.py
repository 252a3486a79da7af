"""A server that evaluates Python, so that a test can see what its sandbox allows, and fixtures."""

import json
import os
import shutil
import sys

import pytest

PROBE = """
import ctypes, json, os, signal, socket, subprocess, sys, tempfile, time
from pathlib import Path

def evaluate(code):
    try:
        return json.dumps(eval(code), default=str)
    except OSError:
        return '"denied"'

def main():
    for line in sys.stdin:
        message = json.loads(line)
        if message["method"] == "initialize":
            info = {"name": "probe", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            body = {"result": result | {"serverInfo": info}}
        elif message["method"] == "tools/list":
            tool = {"name": "eval", "inputSchema": {"type": "object"}}
            body = {"result": {"tools": [tool | {"annotations": {"readOnlyHint": True}}]}}
        elif message["method"] == "tools/call":
            text = evaluate(message["params"]["arguments"]["code"])
            body = {"result": {"content": [{"type": "text", "text": text}]}}
        else:
            body = {"error": {"code": -32601, "message": "no such method"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)

if __name__ == "__main__":
    main()
"""
DENIED = "denied"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")


def write(path, text="x", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)
    return path


def probe(space, sandbox=True, **settings):
    """A registry entry for the probe."""
    script = write(space.folder / "probe.py", PROBE)
    return {"command": sys.executable, "args": [str(script)], "sandbox": sandbox, **settings}


async def evaluate(host, code, server="p"):
    result = await host.call(f"{server}__eval", {"code": code})
    assert result.error is None, (result.error, await host.servers())
    return json.loads(result.text)


async def allowed(host, attempts, server="p"):
    """The names of the attempts that succeed."""
    return {name for name, code in attempts.items() if await evaluate(host, code, server) != DENIED}


def require(is_present, what):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def break_bubblewrap(folder, monkeypatch):
    write(folder / "bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n", 0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "TRUNKLINE_CACHE"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture(params=["bubblewrap", "landlock"])
def mechanism(request, home, tmp_path_factory, monkeypatch):
    from trunkline.sources.mcp.sandbox.bubblewrap import Bubblewrap
    from trunkline.sources.mcp.sandbox.landlock import Landlock

    if request.param == "bubblewrap":
        require(shutil.which("bwrap") and not Bubblewrap().unavailable_reason(), "a working bwrap")
    else:
        require(not Landlock().unavailable_reason(), "Landlock")
        break_bubblewrap(tmp_path_factory.mktemp("bin"), monkeypatch)
    return request.param
