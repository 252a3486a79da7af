import json
import os
import pty
import subprocess
import sys

import pytest

from trunkline import UsageError
from trunkline.registry.loader import load_registry
from trunkline.registry.secrets import Secrets


@pytest.fixture(autouse=True)
def home(space, monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(space.folder / "home"))
    monkeypatch.setenv("TOKEN", "from-the-shell")


def write(space, name, content):
    path = space.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def load_with_include(space, name, content, servers=None, **keys):
    write(space, name, content)
    space.configure(servers or {}, **{"include": [name], **keys})
    return load_registry(space.registry)


URL = "http://127.0.0.1:9/mcp"
BEARER = {"Authorization": "Bearer from-the-shell"}
CODEX = f"""model = "x"
[mcp_servers."a b"]
url = "{URL}"
bearer_token_env_var = "TOKEN"
http_headers = {{ Region = "eu" }}
env_http_headers = {{ Absent = "NOT_SET" }}
tool_timeout_sec = 90
startup_timeout_ms = 20000
[mcp_servers.off]
command = "x"
enabled = false
"""


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "claude_desktop_config.json",
            {"mcpServers": {"a b": {"command": "x", "args": ["${NOT_SET}"]}}},
            {"args": ["${NOT_SET}"]},
        ),
        (
            ".mcp.json",
            {"mcpServers": {"a b": {"type": "sse", "url": f"${{NOT_SET:-{URL}}}"}}},
            {"url": URL, "transport": "sse"},
        ),
        (
            ".cursor/mcp.json",
            {"mcpServers": {"a b": {"command": "sh", "args": ["${env:TOKEN}", "${1}$X${Y}"]}}},
            {"args": ["from-the-shell", "${1}$X${Y}"]},
        ),
        (
            ".vscode/mcp.json",
            '\ufeff{ // "me\r\n"servers": {/* , */"a b": {"command": "a//b,]", "args": [1,],},},}',
            {"command": "a//b,]", "args": ["1"]},
        ),
        ("settings.json", {"mcp": {"servers": {"a b": {"command": "x"}}}}, {"command": "x"}),
        (
            "mcp_config.json",
            {
                "mcpServers": {
                    "a b": {"serverUrl": URL, "headers": {"Authorization": "Bearer ${env:TOKEN}"}},
                    "off": {"command": "x", "disabled": True},
                }
            },
            {"url": URL, "headers": BEARER},
        ),
        (
            "zed/settings.json",
            {
                "context_servers": {
                    "a b": {"command": {"path": "x", "args": ["y"], "env": None}},
                    "extension": {"source": "extension", "settings": {}},
                }
            },
            {"command": "x", "args": ["y"]},
        ),
        (
            "config.toml",
            CODEX,
            {"headers": {"Region": "eu", **BEARER}, "timeout": 90, "start_timeout": 20},
        ),
        (
            ".gemini/settings.json",
            {
                "mcp": {"excluded": ["off"]},
                "mcpServers": {
                    "a b": {"httpUrl": URL, "timeout": 5000, "headers": {"A": "$TOKEN pa$word"}},
                    "off": {"command": "x"},
                },
            },
            {"url": URL, "timeout": 5, "headers": {"A": "from-the-shell pa$word"}},
        ),
    ],
)
def test_each_clients_file_is_read_with_that_clients_syntax(space, name, content, expected):
    registry = load_with_include(space, name, content)
    assert list(registry.settings.servers) == ["a b"] and not registry.disabled
    assert registry.settings.servers["a b"].model_dump(include=set(expected)) == expected


def test_a_projects_file_runs_its_servers_in_that_project(space):
    env_file = write(space, "app/.env.local", "API_KEY=in-the-file\nLEVEL=low\n")
    entry = {"command": "x", "args": ["${workspaceFolder}"], "envFile": ".env.local"}
    servers = {"a": entry | {"env": {"LEVEL": "high"}}}
    registry = load_with_include(space, "app/.vscode/mcp.json", {"servers": servers})
    server = registry.settings.servers["a"]
    assert [server.cwd] == server.args == [str(env_file.parent)]
    assert (server.env["API_KEY"], server.env["LEVEL"]) == ("in-the-file", "high")
    assert (
        env_file in registry.watched_files
        and Secrets(registry).in_errors.text("in-the-file") == "***"
    )


def test_only_the_project_that_holds_the_registry_is_read_from_claude_json(space):
    here = {"mcpServers": {"a": {"command": "project"}}, "disabledMcpServers": ["b"]}
    projects = {str(space.folder): here, "/elsewhere": {"mcpServers": {"c": {"command": "x"}}}}
    servers = {"a": {"command": "user"}, "b": {"command": "x"}}
    registry = load_with_include(
        space, ".claude.json", {"mcpServers": servers, "projects": projects}
    )
    assert {n: s.command for n, s in registry.settings.servers.items()} == {"a": "project"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "x", "env": {"A": "${env:NOT_SET}"}}, "NOT_SET is not set"),
        ({"url": URL, "headers": {"A": "${input:key}"}}, "${input:key}"),
        ({"command": "x", "envFile": "gone.env"}, "gone.env"),
        ({"command": "x", "args": "one two"}, "args must be a valid list"),
        ({"command": "x", "env": ["A=1"]}, "env must"),
        ({"url": "ws://127.0.0.1"}, "http://"),
        ("x", "needs either"),
    ],
)
def test_a_server_that_cannot_be_used_does_not_disable_the_others(space, entry, message):
    registry = load_with_include(
        space, "a.json", {"servers": {"bad": entry, "good": {"command": "x"}}}
    )
    assert list(registry.settings.servers) == ["bad", "good"]
    assert list(registry.disabled) == [("servers", "bad")]
    assert message in registry.disabled["servers", "bad"]


@pytest.mark.parametrize(
    "content", ['{"servers": {', "[]", '{"servers": []}', "[" * 100_000], ids=range(4)
)
def test_a_broken_or_missing_file_is_only_a_warning(space, content):
    servers = {"own": {"command": "x"}, "theirs": {"timeout": 5}}
    paths = ["a.json", "gone.json", "${NOT_SET}/a.json"]
    registry = load_with_include(space, "a.json", content, servers, include=paths)
    assert set(registry.disabled) == {*(("include", n) for n in range(3)), ("servers", "theirs")}
    names = {path.name for path in registry.watched_files}
    assert {"registry.yaml", ".env", "a.json", "gone.json"} <= names


def test_the_registry_replaces_an_included_server_or_adds_settings_to_it(space):
    theirs = {
        "mine": {"command": "theirs"},
        "asks": {"command": "x", "env": {"KEY": "${input:key}", "KEPT": "1"}},
        "far": {"url": URL},
        "skipped": {"command": "x"},
    }
    own = {"mine": {"command": "mine"}, "asks": {"env": {"KEY": "${TOKEN}"}, "prefix": "p"}}
    include = [{"path": "a.json", "trust": "far", "skip": "skipped"}]
    registry = load_with_include(space, "a.json", {"servers": theirs}, own, include=include)
    mine, asks, far = registry.settings.servers.values()
    assert (mine.command, asks.prefix, far.is_trusted) == ("mine", "p", True)
    assert (asks.env["KEY"], asks.env["KEPT"], registry.disabled) == ("from-the-shell", "1", {})
    with pytest.raises(UsageError, match=r"registry.yaml:3: .*Did you mean `timeout`"):
        load_with_include(space, "a.json", {"servers": theirs}, {"far": {"timout": 5}})


def test_secrets_are_known_by_their_names_and_variables(space):
    env = {"GH_PAT": "value-1", "AUTHOR": "value-2", "DB": "pg://me:value-3@db", "A": "${TOKEN}"}
    servers = {
        "a": {"command": "x", "env": env, "args": ["--api-key", "value-4"]},
        "b": {"url": URL, "headers": {"Authorization": "Bearer value-5", "X-Api-Key": "value-6"}},
    }
    mask = Secrets(load_with_include(space, "a.json", {"mcpServers": servers})).in_errors
    message = mask.text("value-1 value-2 value-3 value-4 value-5 value-6 from-the-shell")
    assert message == "*** value-2 *** *** *** *** ${TOKEN}"


@pytest.mark.parametrize(
    ("command", "is_gateway"),
    [
        (["/opt/bin/trunkline", "serve"], True),
        (["C:\\Tools\\trunkline.exe", "serve"], True),
        (["python", "-m", "trunkline", "serve"], True),
        (["uvx", "trunkline@0.1.0", "serve"], True),
        (["sh", "-c", "cd /x && exec trunkline serve --as me"], True),
        (["uvx", "--from", "trunkline", "trunkline-files", "serve", "."], False),
    ],
)
def test_the_gateway_is_not_included_under_another_name(space, command, is_gateway):
    servers = {"hub": {"command": command[0], "args": command[1:]}, "team": {"url": URL + "/"}}
    registry = load_with_include(space, "a.json", {"mcpServers": servers}, gateway={"url": URL})
    assert list(registry.settings.servers) == ([] if is_gateway else ["hub"])


def test_included_servers_run_and_a_script_that_starts_the_gateway_is_refused(space):
    script = write(space, "hub.sh", f'exec "{sys.executable}" -m trunkline serve')
    servers = {"My Server": space.stdio(), "hub": {"command": "sh", "args": [str(script)]}}
    load_with_include(space, "a.json", {"mcpServers": servers}, include=["a.json", "gone.json"])
    done = space.run("doctor", "--json", status=1)
    mine, hub = json.loads(done.stdout)
    assert mine["status"] == "up" and "on it again" in hub["error"] and "gone.json" in done.stderr


def test_deep_nesting_in_the_registry_is_refused_without_a_crash(space):
    space.registry.write_text("servers: " + "[" * 200_000)
    with pytest.raises(UsageError, match="nested"):
        load_registry(space.registry)


def test_init_offers_the_configs_that_it_finds(space):
    servers = {"near": {"command": "x"}, "far": {"url": URL}, "other": {"url": URL}}
    write(space, "home/.cursor/mcp.json", {"mcpServers": servers})
    write(space, "home/.codex/config.toml", CODEX)
    assert "include:\n- ~/.cursor/mcp.json" in space.run("init", "quiet").stderr
    assert not load_registry(space.folder / "quiet").settings.include
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"y\ny\nn\nn\n")
        init = space.start("init", stdin=terminal, stderr=terminal, stdout=subprocess.DEVNULL)
        assert init.wait(60) == 0
    finally:
        os.close(keyboard)
        os.close(terminal)
    found = load_registry(space.registry).settings.servers
    assert found["far"].is_trusted and not found["other"].is_trusted and "a b" not in found
