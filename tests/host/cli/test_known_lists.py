"""`tools` and `search` start a server only if its cached list may be wrong."""

import json
import shutil
import sys
import time

import pytest

from bare_client import bare_client, gateway_of
from trunkline.sources.mcp.last_start import MAX_AGE_SECONDS
from workspace import UNRULY

# Its diary and its tools are named in no argument, so the host cannot see that they change.
SERVER = """
import json, os, runpy, sys
if os.path.exists("broken"):
    sys.exit("it is broken")
sys.argv = ["unruly", "diary", open("settings").read()]
runpy.run_path({unruly!r}, run_name="__main__")
"""


def serve(space, *names, description="", **settings):
    schema = {"type": "object"}
    tools = [{"name": one, "description": description, "inputSchema": schema} for one in names]
    (space.folder / "settings").write_text(json.dumps({"tools": tools, **settings}))


def configure(space, *args, entry=None, **keys):
    server = {"command": "./python", "args": ["-S", "server.py", *args], **(entry or {})}
    space.configure({"u": server}, **keys)


def listed(space, *flags):
    return [row["tool"] for row in space.json("tools", "--json", *flags)]


def append(space, name):
    with (space.folder / name).open("a") as file:
        file.write("\n")


@pytest.fixture
def known(space):
    """A server whose list is known as `old`, and that would now list `new`."""
    program = space.folder / "python"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    program.chmod(0o755)
    (space.folder / "server.py").write_text(SERVER.format(unruly=str(UNRULY)))
    for name in ("helper.py", "config.toml", "data.db"):
        (space.folder / name).touch()
    configure(space, "--config=config.toml", "data.db")
    serve(space, "old")
    assert listed(space) == ["old"]
    serve(space, "new")
    return space


def test_listing_and_searching_start_no_server_whose_list_is_known(known):
    append(known, "data.db")
    assert listed(known) == ["old"]
    assert [row["name"] for row in known.json("search", "old", "--json")] == ["u__old"]
    assert len(known.noted("start")) == 1


@pytest.mark.parametrize(
    "words",
    [
        ("tools", "--fresh"),
        ("search", "new", "--fresh"),
        ("doctor",),
        ("pins", "list"),
        ("call", "u__new"),
    ],
    ids=" ".join,
)
def test_a_command_that_meets_the_server_refreshes_what_is_known(known, words):
    known.run(*words)
    assert listed(known) == ["new"]
    assert len(known.noted("start")) == 2


@pytest.mark.parametrize("name", ["python", "server.py", "helper.py", "config.toml"])
def test_an_edit_of_a_file_of_the_server_has_it_listed_again(known, name):
    append(known, name)
    assert listed(known) == ["new"]


async def test_the_gateway_lists_a_server_again_only_after_its_code_changed(known):
    for edited, tool in (("data.db", "u__old"), ("server.py", "u__new")):
        append(known, edited)
        async with bare_client(gateway_of(known), {}) as client:
            assert tool in await client.tools()
    assert len(known.noted("start")) == 2


def test_an_edit_of_the_entry_has_it_listed_again(known):
    configure(known, "--config=config.toml", "data.db", entry={"env": {"MODE": "other"}})
    assert listed(known) == ["new"]


def test_a_change_of_an_inherited_variable_has_it_listed_again(known, monkeypatch):
    monkeypatch.setenv("PATH", "/opt/other", prepend=":")
    assert listed(known) == ["new"]


def test_a_missing_program_has_no_tools(known):
    (known.folder / "python").unlink()
    assert listed(known) == []


def test_a_server_that_last_failed_is_tried_again(known):
    (known.folder / "broken").touch()
    known.run("doctor", status=1)
    assert listed(known) == []
    (known.folder / "broken").unlink()
    assert listed(known) == ["new"]


def test_an_old_list_is_not_used(known):
    for path in (known.folder / ".trunkline/cache").iterdir():
        if "inputs" in (entry := json.loads(path.read_text())):
            path.write_text(json.dumps(entry | {"at": time.time() - MAX_AGE_SECONDS}))
    assert listed(known) == ["new"]


def test_a_list_past_its_own_lifetime_is_not_used(known):
    (known.folder / "tools").write_text(json.dumps([{"name": "brief", "inputSchema": {}}]))
    serve(known, **{"tools from": "tools", "ttlMs": 1})
    known.run("doctor")
    serve(known, "new")
    assert listed(known) == ["new"]


def test_the_cache_may_be_deleted(known):
    shutil.rmtree(known.folder / ".trunkline/cache")
    assert listed(known) == ["new"]


def test_permissions_and_pins_apply_to_a_known_list(known):
    principals = {"ann": {"scopes": ["*"], "deny": ["u__old"]}}
    configure(known, principals=principals, pins="enforce")
    assert listed(known) == []
    known.run("pins", "accept", "u")
    serve(known, "old", "new")
    known.run("doctor")
    starts = len(known.noted("start"))
    assert (listed(known), listed(known, "--as", "ann")) == (["old", "new"], ["new"])
    serve(known, "old", "new", description="changed")
    known.run("doctor")
    assert listed(known) == []
    assert len(known.noted("start")) == starts + 1


def test_a_server_at_a_url_is_always_asked(space):
    file = space.folder / "tools"
    space.configure({"u": space.http({"tools from": str(file)})})
    for name in ("old", "new"):
        file.write_text(json.dumps([{"name": name, "inputSchema": {"type": "object"}}]))
        assert listed(space) == [name]


def test_a_personal_server_is_always_asked(known):
    configure(known, entry={"env": {"TOKEN": "${{ secrets.TOKEN }}"}})
    known.run("secrets", "set", "TOKEN", stdin="a-long-enough-token")
    assert listed(known) == ["new"]
    serve(known, "newer")
    assert listed(known) == ["newer"]
