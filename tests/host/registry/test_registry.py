import json

import pytest

from trunkline import Host, UsageError
from trunkline.registry.loader import load_registry
from trunkline.registry.schema import Settings
from workspace import ROOT, code_of

SERVER = "servers:\n  a:\n    command: x\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SERVER + "    timout: 5",
            ":4: servers.a.timout: is not a key here. Did you mean `timeout`",
        ),
        (SERVER + "    tools:\n      t: {effect: wrte}", ":5: .*Did you mean `write`"),
        (SERVER + "    timeout: -1", ":4: servers.a.timeout: must be greater than 0"),
        (SERVER + "    url: http://x", ":2: servers.a: needs either"),
        (SERVER + "  a:\n    command: y", ":4: servers.a: is already set on line 2"),
        (SERVER + "principals:\n  p:\n    scopes: [*:read]", ":6: .*in quotes"),
        (SERVER + "version: 2", ":4: .*Upgrade"),
        ("server: {}", ":1: server: is not a key here. Did you mean `servers`"),
        ("servers:\n\ta: 1", ":2: "),
        ("- a", "must be a mapping"),
        ("", "servers: is missing"),
        ("servers: &a {b: *a}", "nested too deeply"),
    ],
)
def test_a_mistake_is_named_with_its_line(space, text, message):
    space.registry.write_text(text)
    with pytest.raises(UsageError, match=message):
        load_registry(space.registry)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_booleans_and_dates_in_args_are_text(space, encoding):
    text = "servers:\r\n  no:\r\n    command: x\r\n    args: [8080, true, 2026-01-02, 中]\r\n"
    space.registry.write_bytes(text.encode(encoding))
    server = load_registry(space.registry).settings.servers["no"]
    assert server.args == ["8080", "true", "2026-01-02", "中"]


def test_variables_come_from_the_environment_then_from_dotenv(space, monkeypatch):
    monkeypatch.setenv("ONE", "outer")
    (space.folder / ".env").write_text("ONE=file\nTWO=7\n")
    args = ["${ONE}", "${TWO}", "${THREE:-usual}", "$${ONE}", "${{ args.x }}"]
    space.configure({"a": {"command": "x", "args": args, "timeout": "${TWO}"}})
    server = load_registry(space.registry).settings.servers["a"]
    assert (server.args, server.timeout) == (["outer", "7", "usual", "${ONE}", "${{ args.x }}"], 7)


async def test_an_unset_variable_disables_only_what_needs_it(space):
    servers = {"u": space.stdio(), "crm": {"url": "${NO_URL}", "timeout": "${NO_TIME}"}}
    async with space.open(servers, principals={"p": {"token": "${NO_TOKEN}"}}) as host:
        assert (await host.call("u__say", {"text": "hi"})).text == "hi"
        down = await host.call("crm__find")
        assert code_of(down) == "UNAVAILABLE" and "NO_" in down.text
        with pytest.raises(UsageError, match="NO_TOKEN"):
            await host.tools(principal="p")


async def test_with_no_registry_the_error_says_how_to_get_one(space, monkeypatch):
    monkeypatch.chdir(space.folder)
    with pytest.raises(UsageError, match="trunkline init"):
        async with Host.open():
            pass


def test_the_schema_for_editors_is_current():
    """Write it again with `trunkline schema > registry.schema.json`."""
    assert json.loads((ROOT / "registry.schema.json").read_text()) == Settings.model_json_schema()
