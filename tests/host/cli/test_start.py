"""What each everyday command imports, and which servers it starts. Both decide how quick it is."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from workspace import Workspace

SDK = ("mcp", "mcp_types", "httpx2", "starlette", "uvicorn")
SLOW_LIBRARIES = (*SDK, "alembic", "apprise", "chardet", "huggingface_hub.file_download")
AGENT = ("trunkline.agent.executor", "trunkline.agent.intents", "trunkline.skills.runner")
CALLS = ("trunkline.calls.pipeline", "jsonschema", "cel")
SOURCES = ("trunkline.sources.mcp", "trunkline.skills", "numpy")
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
# Each of our servers is started through this, since the host passes on few variables.
WATCHED = '#!/bin/sh\nexec "{python}" -X importtime "{program}" "$@" 2>>"{name}.imports"\n'


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A new project whose servers have started once. Each notes its imports in a file."""
    space = Workspace(tmp_path_factory.mktemp("start"))
    space.run("init")
    text = space.registry.read_text() + "embeddings: off\n"
    for name in re.findall(r"command: (trunkline-\w+)", text):
        program, script = Path(sys.executable).with_name(name), space.folder / name
        script.write_text(WATCHED.format(python=sys.executable, program=program, name=name))
        script.chmod(0o755)
        env = "{TRUNKLINE_EMBEDDINGS: 'off'}"
        text = text.replace(f"command: {name}", f"command: ./{name}\n    env: {env}")
    space.registry.write_text(text)
    space.run("doctor")
    space.run("doctor")  # the stores are there now
    yield space
    space.close()


def start(space, *words):
    for file in space.folder.glob("*.imports"):
        file.unlink()
    with (space.folder / "stderr").open("w") as stderr:
        command = (sys.executable, "-X", "importtime", "-m", "trunkline", *words)
        pipe = subprocess.PIPE
        return space.spawn(*command, stdin=pipe, stdout=pipe, stderr=stderr, text=True)


def run(space, *words):
    process = start(space, *words)
    process.communicate(timeout=120)
    assert process.returncode == 0, (space.folder / "stderr").read_text()[-2000:]


def imported(file, *packages):
    """Those of the packages that the output of `-X importtime` names."""
    modules = re.findall(r"^import time:.*\| +(\S+)$", file.read_text(), re.MULTILINE)
    assert "typer" in modules
    return {one for one in packages if any(f"{name}.".startswith(f"{one}.") for name in modules)}


def started_servers(space):
    return {file.stem.removeprefix("trunkline-") for file in space.folder.glob("*.imports")}


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--version", ("trunkline.runtime", "asyncio", "yaml")),
        ("--help", ("trunkline.runtime", "asyncio", "yaml")),
        ("calls list", (*CALLS, *SOURCES)),
        ("approvals list", (*CALLS, *SOURCES)),
        ("runs list", (*CALLS, *SOURCES)),
        ("memory list", (*CALLS, *SOURCES)),
        ("secrets list", (*CALLS, *SOURCES)),
        ("skills list", (*CALLS, "sqlalchemy", "trunkline.sources.mcp")),
        ("tools", (*CALLS, "sqlalchemy", "numpy")),
        ("search invoice", (*CALLS, "sqlalchemy")),
    ],
)
def test_a_command_that_lists_starts_no_server_and_imports_little(used, command, unwanted):
    run(used, *command.split())
    assert imported(used.folder / "stderr", *SLOW_LIBRARIES, *AGENT, *unwanted) == set()
    assert started_servers(used) == set()


def test_a_write_to_the_store_of_our_server_leaves_its_list_known(space):
    space.configure({"t": {"command": "trunkline-tickets", "args": ["serve", "--db", "store"]}})
    space.run("call", "t__create_ticket", "project=OPS", "title=A new one")
    run(space, "tools")
    # A list from the server itself would be compared with the pins, which are in the store.
    assert imported(space.folder / "stderr", "sqlalchemy") == set()


def test_the_gateway_lists_its_tools_without_a_server_or_the_store(used):
    gateway = start(used, "serve")
    for id_, (method, params) in enumerate({"initialize": HELLO, "tools/list": {}}.items()):
        message = {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}
        print(json.dumps(message), file=gateway.stdin, flush=True)
        assert "result" in json.loads(gateway.stdout.readline())
    gateway.communicate(timeout=120)
    unwanted = (*SLOW_LIBRARIES, *AGENT, *CALLS, "sqlalchemy")
    assert imported(used.folder / "stderr", *unwanted) == set()
    assert started_servers(used) == set()


@pytest.mark.parametrize(
    ("words", "servers"),
    [
        (("call", "tickets__get_ticket", "key=OPS-1"), {"tickets"}),
        (("call", "suppliers__get_status"), {"suppliers"}),
        (("route", "examples/calls.json"), {"tickets", "files"}),
        (("ask", "How was ERR_TOKEN_EXPIRED fixed before?"), {"tickets", "knowledge"}),
    ],
)
def test_a_command_that_calls_starts_only_its_servers_and_none_imports_the_sdk(
    used, words, servers
):
    run(used, *words)
    assert started_servers(used) == servers
    assert imported(used.folder / "stderr", *SLOW_LIBRARIES) == set()
    for file in used.folder.glob("*.imports"):
        assert imported(file, *SDK, "alembic") == set(), file.name
