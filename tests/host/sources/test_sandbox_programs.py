"""The kinds of program that start in a sandbox, and what counts as their installation."""

import io
import json
import os
import shutil
import sys
import tarfile
import threading
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import sandboxed
from sandboxed import DENIED, PROBE, allowed, evaluate, linux_only, require, write

pytestmark = linux_only
home, mechanism = sandboxed.home, sandboxed.mechanism

NODE_PROBE = """#!/usr/bin/env node
require("readline").createInterface({input: process.stdin}).on("line", (line) => {
  const {id, method, params} = JSON.parse(line);
  const answer = (body) => console.log(JSON.stringify({jsonrpc: "2.0", id, ...body}));
  if (method === "initialize") {
    const serverInfo = {name: "probe", version: "1"};
    answer({result: {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo}});
  } else if (method === "tools/list") {
    answer({result: {tools: [{name: "eval", inputSchema: {type: "object"}}]}});
  } else if (method === "tools/call") {
    let value = "denied";
    try { value = eval(params.arguments.code); } catch {}
    answer({result: {content: [{type: "text", text: JSON.stringify(value)}]}});
  } else if (id !== undefined) {
    answer({error: {code: -32601, message: "no such method"}});
  }
});
"""
INSTALL_SCRIPT = """
const fs = require("fs");
const note = (text) => fs.appendFileSync(__dirname + "/installed", text);
note("ran");
try { fs.readFileSync(process.env.HOME + "/.npmrc"); note(", read"); } catch {}
require("net").connect(PORT, "127.0.0.1")
  .on("connect", () => { note(", connected"); process.exit(); })
  .on("error", () => {});
"""


@pytest.fixture
def site(tmp_path_factory):
    """A loopback site that serves the files in its `folder`."""
    folder = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def publish_npm_package(site):
    manifest = {"name": "probe", "version": "1.0.0", "bin": "probe.js"}
    files = {
        "package.json": json.dumps(manifest | {"scripts": {"postinstall": "node install.js"}}),
        "probe.js": NODE_PROBE,
        "install.js": INSTALL_SCRIPT.replace("PORT", str(site.server_port)),
    }
    with tarfile.open(site.folder / "probe.tgz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return site.folder / "probe.tgz"


def publish_wheel(site):
    name, info = "probe-1.0-py3-none-any.whl", "probe-1.0.dist-info"
    with zipfile.ZipFile(site.folder / name, "w") as wheel:
        wheel.writestr("probe.py", PROBE)
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nprobe = probe:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    write(site.folder / "probe/index.html", f'<a href="/{name}">{name}</a>')
    return site.folder / name


def npx(site, package, sandbox):
    require(shutil.which("npx"), "npx")
    env = {"npm_config_registry": site.url}
    return {"command": "npx", "args": ["-y", package], "env": env, "sandbox": sandbox}


@pytest.mark.parametrize("network", [False, True])
async def test_npx_installs_and_runs_a_package_inside(space, home, mechanism, site, network):
    write(home / ".npmrc", "fund=false\n")
    archive = publish_npm_package(site)
    servers = {"p": npx(site, f"{site.url}/{archive.name}", {"network": network})}
    installed = "require('fs').readFileSync(__dirname + '/installed', 'utf8')"
    async with space.open(servers) as host:
        assert await evaluate(host, installed) == ("ran, connected" if network else "ran")
    assert not (home / ".npm").exists()


async def test_uvx_downloads_once_and_each_server_has_its_own_cache(space, home, mechanism, site):
    require(shutil.which("uvx"), "uvx")
    wheel = publish_wheel(site)
    args = ["--python", sys.executable, "--default-index", site.url, "probe"]
    entry = {"command": "uvx", "args": args, "sandbox": True}
    servers = {"p": entry, "q": entry | {"sandbox": {"network": True}}}
    connect = f"socket.create_connection(('127.0.0.1', {site.server_port})).close()"
    async with space.open(servers) as host:
        attempts = {"connect": connect, "p's code": f"open({await evaluate(host, '__file__')!r})"}
        assert await allowed(host, attempts) == {"p's code"}
        assert await allowed(host, attempts, "q") == {"connect"}
    wheel.unlink()
    async with space.open(servers) as host:
        assert await evaluate(host, "1") == 1
    assert not (home / ".cache/uv").exists()


async def test_a_failed_download_is_reported(space, home, site):
    async with space.open({"p": npx(site, "no-such-package", True)}) as host:
        error = (await host.servers())[0]["error"]
    assert "servers.p.sandbox: its package could not be downloaded" in error
    assert "404" in error


async def test_a_reference_server_runs_from_its_node_modules(space, mechanism):
    require(folder := os.environ.get("TEST_MCP_SERVERS"), "TEST_MCP_SERVERS")
    args = [f"{folder}/server-filesystem/dist/index.js", "."]
    write(space.folder / "docs/a", "granted"), write(space.folder / "b")
    entry = {"command": "node", "args": args, "sandbox": {"read": "docs"}}
    async with space.open({"p": entry}) as host:
        read = partial(host.call, "p__read_text_file")
        assert (await read({"path": str(space.folder / "docs/a")})).text == "granted"
        assert (await read({"path": str(space.folder / "b")})).error


async def test_launchers_bring_their_installation_and_no_more(space, home, mechanism):
    environment = home / "my tools/venv"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    (packages,) = environment.glob("lib/*/site-packages")
    source = write(home / "source/probe.py", PROBE).parent
    write(packages / "editable.pth", f"{source}\n{home}\n{space.folder}\n")
    trampoline = f"#!/bin/sh\n'''exec' '{python}' \"$0\" \"$@\"\n' '''\nimport probe; probe.main()"
    (home / "bin").mkdir()
    (home / "bin/linked").symlink_to(write(environment / "bin/probe", trampoline, 0o755))
    write(space.folder / "server.py", f"#!/usr/bin/env python\n{PROBE}", 0o755)
    servers = {
        "module": {"command": str(python), "args": ["-m", "probe"]},
        "link": {"command": "~/bin/linked"},
        "script": {"command": "./server.py", "env": {"PATH": str(python.parent)}},
    }
    others = [home / "a", home / "bin/a", home / "my tools/a", space.folder / "a"]
    attempts = {str(path): f"open({str(write(path))!r})" for path in others}
    confined = {name: entry | {"sandbox": True} for name, entry in servers.items()}
    async with space.open(confined) as host:
        for name in servers:
            assert await allowed(host, attempts, name) == set()
            assert await evaluate(host, "sys.prefix", name) == str(environment)


async def test_a_script_that_a_server_can_write_cannot_widen_its_sandbox(space, home, mechanism):
    secret = write(home / "secret")
    script = write(space.folder / "out/probe.py", f"#!{secret}\n{PROBE}")
    entry = {"command": sys.executable, "args": [str(script)], "sandbox": {"write": "out"}}
    async with space.open({"p": entry}) as host:
        assert await evaluate(host, f"open({str(secret)!r})") == DENIED


async def test_our_own_servers_run_inside(space, mechanism):
    write(space.folder / "docs/a.txt", "granted")
    servers = {
        "files": {
            "command": "trunkline-files",
            "args": ["serve", "docs"],
            "sandbox": {"read": "docs"},
        },
        "tickets": {
            "command": "trunkline-tickets",
            "args": ["serve", "--db", ".trunkline/tickets/tickets.db"],
            "sandbox": {"write": ".trunkline/tickets"},
        },
    }
    async with space.open(servers, embeddings="off") as host:
        assert [row["error"] for row in await host.servers()] == [None, None]
    assert Path(space.folder, ".trunkline/tickets/tickets.db").exists()
