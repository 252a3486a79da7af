import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.registry import ide_installer
from trunkline.registry.ide import jsonc
from trunkline.registry.ide.clients import CLIENTS
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.loader import load_registry
from trunkline.registry.locations import install_records_path
from trunkline_common.errors import TrunklineError

SECRET = "very-secret-value"
JSONC = f"""// 我的设置
{{
\t"theme": "dark", /* stays */
\t"mcpServers": {{
\t\t// about one
\t\t"one": {{"command": "x", /* inside */ "env": {{"API_KEY": "{SECRET}"}}}}, // after one
\t\t"off": {{"command": "x", "disabled": true}},
\t\t"two b": {{"url": "http://127.0.0.1:9/mcp"}}
\t}},
}}"""
TOML = f'''# 我的设置
theme = "dark" # stays
prompt = """
[mcp_servers.one]
"""

[mcp_servers]
"two b" = {{ url = "http://127.0.0.1:9/mcp" }}

# about one
[mcp_servers.one]
command = "x" # inside
args = [
  "y",
]

# after one
[mcp_servers.off]
command = "x"
enabled = false

[mcp_servers.one.env]
API_KEY = "{SECRET}"'''
SAMPLES = [("cursor", JSONC), ("codex", TOML)]


@pytest.fixture(autouse=True)
def home(space, monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(space.folder / "home"))
    space.configure({"own": {"command": "elsewhere"}}, principals={"intern": {}})


def config(client, content):
    path = CLIENTS[client].user_file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def install(space, client, principal="local", move=False):
    return "\n".join(ide_installer.install(client, None, space.registry, principal, move=move))


def servers(client):
    return ConfigFile(CLIENTS[client].user_file).servers(CLIENTS[client].key)


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_absolute_paths_and_uninstall_leaves_nothing(space, client):
    install(space, client, "intern")
    entry = servers(client)["trunkline"]
    assert Path(entry["command"]).is_absolute() and os.access(entry["command"], os.X_OK)
    assert entry["args"][-5:] == ["serve", "--registry", str(space.registry), "--as", "intern"]
    assert entry["env"]["PATH"]
    ide_installer.uninstall(client, None, None)
    assert not CLIENTS[client].user_file.exists()


@pytest.mark.parametrize(("client", "text"), SAMPLES, ids=["json", "toml"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_install_only_inserts_and_can_be_repeated(space, client, text, encoding, newline):
    before = text.replace("\n", newline).encode(encoding)
    path = config(client, before)
    install(space, client)
    after = path.read_bytes()
    kept = next((n for n, byte in enumerate(before) if byte != after[n]), len(before))
    assert after.endswith(before[kept:]) and after.count(b"\n") == after.count(newline.encode())
    assert "already" in install(space, client) and path.read_bytes() == after
    assert [backup.read_bytes() for backup in path.parent.glob("*.bak")] == [before]
    install(space, client, "intern", move=True)
    ide_installer.uninstall(client, None, None)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("client", "text"), SAMPLES, ids=["json", "toml"])
def test_moved_servers_stay_private_and_uninstall_keeps_later_edits(space, client, text):
    path = config(client, text)
    path.chmod(0o644)
    before = servers(client)
    assert "Left off" in install(space, client, move=True)
    install(space, client, move=True)
    assert set(servers(client)) == {"trunkline", "off"} and path.stat().st_mode & 0o777 == 0o644
    registry = load_registry(space.registry)
    assert set(registry.settings.servers) == {"own", "one", "two b"} and not registry.disabled
    assert registry.settings.servers["one"].env["API_KEY"] == SECRET
    holders = [f for f in space.folder.rglob("*") if f.is_file() and SECRET in f.read_text()]
    assert {file.stat().st_mode & 0o777 for file in holders} == {0o600}
    path.write_text(path.read_text().replace("dark", "light"))
    ide_installer.uninstall(client, None, None)
    assert servers(client) == before
    for text_to_keep in ("light", "我的设置", "stays", "about one", "inside", "after one"):
        assert text_to_keep in path.read_text()
    assert list(load_registry(space.registry).settings.servers) == ["own"]


def test_a_server_that_would_not_work_the_same_is_not_moved(space):
    staying = {
        "own": {"command": "another"},
        "asks": {"command": "x", "args": ["${input:key}"]},
        "here": {"command": "x", "args": ["${workspaceFolder}"]},
        "sandboxed": {"command": "x", "sandboxEnabled": True},
    }
    config("cursor", json.dumps({"mcpServers": staying | {"shared": {"command": "x"}}}))
    config("gemini", json.dumps({"mcpServers": {"shared": {"command": "y"}}}))
    assert install(space, "cursor", move=True).count("Left ") == 4
    assert set(servers("cursor")) == {"trunkline", *staying}
    assert "another server of this name" in install(space, "gemini", move=True)


def test_moved_servers_are_not_lost_to_another_registry_or_a_newer_format(space):
    config("cursor", JSONC)
    install(space, "cursor", move=True)
    other = space.folder / "other.yaml"
    other.write_text("servers: {}")
    with pytest.raises(TrunklineError, match="uninstall cursor"):
        ide_installer.install("cursor", None, other, "local", move=False)
    install_records_path(space.registry).write_text('{"version": 2}')
    assert "Upgrade" in load_registry(space.registry).disabled["moved",]
    with pytest.raises(TrunklineError, match="Upgrade"):
        ide_installer.uninstall("cursor", None, None)


@pytest.mark.parametrize(
    ("client", "text", "message"),
    [
        ("cursor", '{\n"a": }', ":2: not JSON"),
        ("cursor", '{"mcpServers": []}', "must map names"),
        ("codex", "mcp_servers = { a = { command = 'x' } }", "inline table"),
    ],
)
def test_a_file_that_cannot_be_edited_is_left_alone(space, client, text, message):
    path = config(client, text)
    with pytest.raises(TrunklineError, match=message):
        install(space, client)
    assert path.read_text() == text and list(path.parent.iterdir()) == [path]


def test_the_commands_follow_a_link(space):
    real, link = space.folder / "dotfiles.json", space.folder / "mcp.json"
    real.write_text("// nothing yet")
    link.symlink_to(real)
    assert "Did you mean `cursor`" in space.run("install", "cursr", status=2).stderr
    assert "`intern`" in space.run("install", "zed", "--as", "intrn", status=2).stderr
    space.run("install", "cursor", "--config", "mcp.json")
    assert link.is_symlink() and "trunkline" in jsonc.parse(real.read_text())["mcpServers"]
    space.run("uninstall", "cursor", "--config", "mcp.json")
    assert link.is_symlink() and real.read_text() == "// nothing yet"


GAPS = st.sampled_from(["", " ", "\n", "\r\n  ", '// c,}"\n', '/* c,"{ */'])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.text('a"/*\\,}中', max_size=4), unique=True, max_size=4), st.data())
def test_a_json_entry_is_removed_from_any_layout_and_added_again(names, data):
    tokens = ["{", '"s"', ":", "{"]
    for name in names:
        tokens += [json.dumps(name), ":", json.dumps([name]), ","]
    if names and data.draw(st.booleans()):
        tokens.pop()
    text = "".join(data.draw(GAPS) + token for token in [*tokens, "}", "}"])
    whole = {name: [name] for name in names}
    for name in names:
        rest, written = jsonc.remove_entry(text, "s", name)
        assert jsonc.parse(rest)["s"] == {n: v for n, v in whole.items() if n != name}
        again = jsonc.add_entry(rest, "s", written)
        assert jsonc.parse(again)["s"] == whole and again.count("c,") == text.count("c,")
