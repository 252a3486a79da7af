import json
import sqlite3
from contextlib import closing

import pytest

from trunkline import Host
from trunkline.registry import ide_installer
from trunkline.registry.ide.clients import CLIENTS
from trunkline.registry.ide.files import ConfigFile
from trunkline.registry.ide.limits import claude_code, codex, gemini
from trunkline.registry.loader import load_registry
from trunkline.registry.locations import install_records_path
from workspace import code_of

TOOLS = ("look", "pay", "drop_all", "drop.all")
PAYS, DROPS = {"pay": "asks"}, {"drop_all": "off", "drop.all": "off"}
NO_PAY = {"pay": "off"}
ASKS_ALL = dict.fromkeys(TOOLS, "asks")
ONLY_LOOK = NO_PAY | DROPS
CLAUDE = "home/.claude/settings.json"
POLICY = "home/.gemini/policies/mine.toml"


@pytest.fixture(autouse=True)
def home(space, monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_SANDBOX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(space.folder / "home"))
    for client in (claude_code, codex, gemini):
        monkeypatch.setattr(client, "system_folder", lambda **_: space.folder / "etc")
    space.configure({})


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".vscdb":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE ItemTable (key TEXT, value BLOB)")
            rows = [(key, json.dumps(value)) for key, value in content.items()]
            database.executemany("INSERT INTO ItemTable VALUES (?, ?)", rows)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def set_up(space, client, entry=None, other_settings=None, files=None):
    """The user's file with the server `db`. `entry` is lines of TOML for Codex."""
    path = CLIENTS[client].user_file
    for name, content in (files or {}).items():
        folder = path.parent if name.startswith("./") else space.folder
        if name.startswith("cursor:"):
            folder = CLIENTS["vscode"].user_file.parents[2] / "Cursor/User"
        write(folder / name.removeprefix("cursor:"), content)
    if client == "codex":
        return write(path, f'[mcp_servers.db]\ncommand = "x"\n{entry or ""}\n')
    servers = {"db": {"command": "x", **(entry or {})}}
    return write(path, {CLIENTS[client].key: servers, **(other_settings or {})})


def outcome(space):
    """`off`, `down`, or the tools of `db` that are limited."""
    registry = load_registry(space.registry)
    if (server := registry.settings.servers.get("db")) is None:
        return "off"
    if ("servers", "db") in registry.disabled:
        return "down"
    assert server.approve is not False
    found = {}
    for tool in TOOLS:
        own = server.tools[tool].approve if tool in server.tools else None
        assert own is not False
        if not server.offers(tool):
            found[tool] = "off"
        elif own or server.approve:
            found[tool] = "asks"
    return found


def move(space, client, config=None):
    return "\n".join(ide_installer.install(client, config, space.registry, "local", move=True))


def in_ide(client):
    return "db" in ConfigFile(CLIENTS[client].user_file).servers(CLIENTS[client].key)


def case(client, expected, entry=None, other_settings=None, files=None, moves=None):
    moves = isinstance(expected, dict) if moves is None else moves
    return pytest.param(client, entry, other_settings, files, expected, moves, id=client)


def claude(expected, moves=None, file=CLAUDE, **settings):
    return case("claude-code", expected, files={file: settings}, moves=moves)


def zed(expected, moves=None, **agent):
    return case("zed", expected, other_settings={"agent": agent}, moves=moves)


def profile(tools, **more):
    return {"context_servers": {"db": {"tools": tools}}, **more}


def policy(expected, rule):
    return case("gemini", expected, files={POLICY: f"[[rule]]\n{rule}"})


def hook(matcher):
    return {"PreToolUse": [{"matcher": matcher, "hooks": []}]}


STATE = "globalStorage/state.vscdb"
CASES = [
    case("gemini", ONLY_LOOK, {"includeTools": ["look(x)", "pay", "d*"], "excludeTools": ["pay"]}),
    case("gemini", dict.fromkeys(TOOLS, "off"), {"includeTools": []}),
    case("gemini", {}, {"trust": True, "alwaysAllow": ["pay"], "autoApprove": ["pay"]}),
    case(
        "gemini", NO_PAY, other_settings={"tools": {"exclude": ["pay", "mcp_other_look", "sh(rm)"]}}
    ),
    case("gemini", DROPS, other_settings={"tools": {"exclude": ["mcp_*_drop_all"]}}),
    case("gemini", NO_PAY, other_settings={"excludeTools": ["db__pay"]}),
    case("gemini", PAYS, other_settings={"tools": {"confirmationRequired": ["mcp_db_pay"]}}),
    case("gemini", ONLY_LOOK, other_settings={"tools": {"core": ["mcp_db_look"]}}, moves=False),
    case("gemini", "off", other_settings={"mcp": {"excluded": [" DB"]}}),
    case("gemini", "off", other_settings={"mcp": {"allowed": ["trunkline"]}}),
    case("gemini", {}, other_settings={"mcp": {"allowed": ["db"]}}, moves=False),
    case("gemini", "off", files={"./mcp-server-enablement.json": {"db": {"enabled": False}}}),
    case("gemini", "off", files={"etc/settings.json": {"mcp": {"excluded": ["db"]}}}),
    case("gemini", "down", other_settings={"tools": {"sandbox": "docker"}}),
    case("gemini", {}, other_settings={"tools": {"sandbox": False}}),
    case("gemini", "down", other_settings={"hooks": {"BeforeTool": [{"matcher": "mcp_db_.*"}]}}),
    policy(NO_PAY, 'mcpName = "db"\ntoolName = "pay"\ndecision = "deny"'),
    policy(ASKS_ALL, 'mcpName = "db"\ndecision = "ask_user"'),
    policy("down", 'toolName = "mcp_db_pay"\nargsPattern = "9"\ndecision = "deny"'),
    policy({}, 'commandPrefix = "rm"\ndecision = "deny"'),
    case("codex", ONLY_LOOK, 'enabled_tools = ["look", "pay"]\ndisabled_tools = ["pay"]'),
    case("codex", PAYS, 'tools.pay.approval_mode = "prompt"\ntools.look.approval_mode = "approve"'),
    case("codex", NO_PAY, "tools.pay.enabled = false"),
    case("codex", ASKS_ALL, 'default_tools_approval_mode = "prompt"'),
    case("codex", ASKS_ALL, 'default_tools_approval_mode = "writes"', moves=False),
    case("codex", {}, 'default_tools_approval_mode = "approve"'),
    case("codex", "down", 'environment_id = "remote"'),
    case("codex", "off", files={".codex/config.toml": "mcp_servers.db.enabled = false"}),
    case("codex", "off", files={"etc/requirements.toml": "mcp_servers.db.identity.command = 'y'"}),
    claude(DROPS | PAYS, permissions={"deny": ["mcp__db__drop_all"], "ask": ["mcp__*__pay"]}),
    claude({}, permissions={"deny": ["Bash(rm *)", "mcp__db2", "mcp__d__*"], "allow": ["*"]}),
    claude("off", permissions={"deny": ["mcp__db"]}, file=".claude/settings.local.json"),
    claude("off", permissions={"deny": ["mcp__*"]}, file="etc/managed-settings.d/a.json"),
    claude("down", permissions={"deny": ["mcp__db__drop*"]}),
    claude(ASKS_ALL, False, permissions={"ask": ["mcp__db__drop*"]}),
    claude("off", deniedMcpServers=[{"serverCommand": ["x"]}]),
    claude("off", allowedMcpServers=[{"serverName": "db"}, {"serverCommand": ["y"]}]),
    claude({}, False, allowedMcpServers=[{"serverName": "db"}]),
    claude("down", hooks=hook("Bash|mcp__db__pay")),
    claude("down", hooks=hook("mcp__(db|crm)__pay.*")),
    claude({}, False, hooks=hook("mcp__.*__pay")),
    claude({}, False, hooks=hook("*")),
    claude({}, hooks=hook("Edit|Write|mcp__crm__.*")),
    zed(NO_PAY, profiles={"write": profile({"pay": False})}),
    zed(NO_PAY, False, profiles={"careful": profile({"pay": False})}),
    zed(ONLY_LOOK, False, default_profile="mine", profiles={"mine": profile({"look": True})}),
    zed(PAYS, tool_permissions={"tools": {"mcp:db:pay": {"default": "confirm"}}}),
    zed(NO_PAY, tool_permissions={"tools": {"mcp:db:pay": {"default": "deny"}}}),
    case("zed", "off", {"enabled": False}),
    case("vscode", "down", {"sandboxEnabled": True}),
    case("vscode", {}, {"sandboxEnabled": False}, {"sandbox": {"network": {}}}),
    case("vscode", "off", files={"./settings.json": {"chat.mcp.access": "none"}}),
    case(
        "vscode",
        PAYS,
        files={"./settings.json": {"chat.tools.eligibleForAutoApproval": {"db/pay": False}}},
    ),
    case(
        "vscode",
        "off",
        files={f"./{STATE}": {"mcp.enablement": [["mcp.config.usrlocal.db", False]]}},
    ),
    case(
        "vscode",
        "down",
        files={
            f"./{STATE}": {
                "chat/selectedTools": {"toolSetEntries": [["mcp.config.usrlocal.db", False]]}
            }
        },
    ),
    case("cursor", NO_PAY, files={"./cli-config.json": {"permissions": {"deny": ["Mcp(*:pay)"]}}}),
    case("cursor", NO_PAY, files={f"cursor:{STATE}": {"a": {"mcpDisabledTools": ["user-db|pay"]}}}),
    case(
        "cursor", "off", files={f"cursor:{STATE}": {"cursor/disabledGlobalMcpServers": ["user-db"]}}
    ),
    case("windsurf", NO_PAY, {"disabledTools": ["pay"]}),
    case("windsurf", "off", {"disabledTools": ["*"]}),
    case("windsurf", ONLY_LOOK, {"tools": ["look"]}),
    case(
        "windsurf", {}, None, None, {"./hooks.json": {"hooks": {"pre_mcp_tool_use": [{}]}}}, False
    ),
    case("claude-desktop", PAYS, {"toolPolicy": {"pay": "ask", "look": "allow"}}),
    case(
        "claude-desktop",
        NO_PAY,
        files={"./mcp-user-tool-toggles.json": {"v": 3, "owners": {"me": ["local:db:pay"]}}},
    ),
    # A limit that cannot be read disables the server. It is never ignored.
    case("cursor", "down", {"disabled": "true"}),
    case("cursor", "down", {"disabledTools": "pay"}),
    case("gemini", "down", {"includeTools": [1]}),
    case("gemini", "down", other_settings={"mcp": {"excluded": "db"}}),
    case("gemini", "down", files={"./mcp-server-enablement.json": "{"}),
    case("codex", "down", 'tools.pay.approval_mode = "Prompt"'),
    case("codex", "down", "tools.pay = false"),
    claude("down", permissions={"deny": "mcp__db"}),
    claude("down", deniedMcpServers=["db"]),
]


@pytest.mark.parametrize(("client", "entry", "other_settings", "files", "expected", "moves"), CASES)
def test_a_limit_applies_when_included_and_when_moved(
    space, client, entry, other_settings, files, expected, moves
):
    path = set_up(space, client, entry, other_settings, files)
    space.configure({}, include=[str(path)])
    assert outcome(space) == expected
    space.configure({})
    output = move(space, client)
    assert in_ide(client) != moves, output
    assert outcome(space) == (expected if moves else "off")
    assert moves or "Left db" in output or "No server was moved" in output


async def test_limits_apply_to_calls_and_a_sandboxed_server_is_never_started(space):
    tools = {"pay": {"approval_mode": "prompt"}, "wipe": {"approval_mode": "approve"}}
    servers = {
        "db": space.stdio(disabledTools=["tally"], tools=tools),
        "boxed": space.stdio(sandboxEnabled=True),
    }
    write(space.folder / "a.json", {"servers": servers})
    space.configure({}, include=["a.json"], embeddings="off")
    async with Host.open(space.registry) as host:
        assert code_of(await host.call("db__say", {"text": "hi"})) is None
        assert code_of(await host.call("db__pay", {"amount": 1})) == "APPROVAL_REQUIRED"
        assert code_of(await host.call("db__wipe", {"table": "t"})) == "APPROVAL_REQUIRED"
        assert code_of(await host.call("db__tally", {}))
        assert code_of(await host.call("boxed__say", {"text": "hi"}))
        assert "`servers.boxed.sandboxEnabled`" in (await host.servers())[1]["error"]
    assert len(space.noted("start")) == 1 and not space.noted("effect")


def test_the_registry_can_add_limits_but_not_remove_them(space):
    entry = 'enabled_tools = ["look", "pay", "drop_all"]\ndisabled_tools = ["drop_all"]\n'
    path = set_up(space, "codex", entry + 'default_tools_approval_mode = "prompt"')
    tools = {"drop_all": {"enabled": True}, "pay": {"approve": False, "timeout": 5}}
    own = {"only": ["p*", "d*"], "approve": False, "tools": tools}
    space.configure({"db": own}, include=[str(path)])
    assert outcome(space) == {"look": "off"} | PAYS | DROPS
    assert load_registry(space.registry).settings.servers["db"].tools["pay"].timeout == 5


def test_signing_in_keeps_the_ides_scopes(space):
    text = '[mcp_servers.db]\nurl = "http://127.0.0.1:9/mcp"\nscopes = ["read"]'
    write(space.folder / "a.toml", text)
    for oauth in (True, {"port": 9}):
        space.configure({"db": {"oauth": oauth}}, include=["a.toml"])
        assert load_registry(space.registry).settings.servers["db"].oauth.scopes == ["read"]


def test_one_server_in_two_files_has_the_limits_of_both(space):
    first = set_up(space, "cursor", {"disabledTools": ["pay"]})
    second = set_up(space, "gemini", {"excludeTools": ["look"], "timeout": 5000})
    space.configure({}, include=[str(first), str(second)])
    assert outcome(space) == NO_PAY | {"look": "off"}


def test_a_server_that_the_registry_has_too_keeps_its_limits_when_moved(space):
    set_up(space, "gemini", {"excludeTools": ["pay"]})
    space.configure({"db": {"command": "x"}})
    assert "Moved db" in move(space, "gemini") and outcome(space) == NO_PAY


def test_a_projects_own_settings_limit_its_servers(space):
    config = write(space.folder / "app/.mcp.json", {"mcpServers": {"db": {"command": "x"}}})
    settings = space.folder / "app/.claude/settings.local.json"
    assert "Moved db" in move(space, "claude-code", config) and outcome(space) == {}
    assert settings in load_registry(space.registry).watched_files
    write(settings, {"permissions": {"ask": ["mcp__db__pay"]}})
    assert outcome(space) == PAYS
    section = {str(config.parent): {"disabledMcpjsonServers": ["db"]}}
    write(CLIENTS["claude-code"].user_file, {"projects": section})
    assert outcome(space) == "off"
    assert "disabledMcpjsonServers" in str(load_registry(space.registry).disabled)


@pytest.mark.parametrize("client", ["claude-code", "vscode"])
def test_the_gateway_does_not_bring_a_server_to_a_project_that_limits_it(space, client):
    other = space.folder / "other"
    files = {
        "other/.claude/settings.json": {"permissions": {"deny": ["mcp__db"]}},
        "./workspaceStorage/1/workspace.json": {"folder": other.as_uri()},
        "./workspaceStorage/1/state.vscdb": {"mcp.enablement": [["mcp.config.usrlocal.db", False]]},
    }
    path = set_up(space, client, other_settings={"projects": {str(other): {}}}, files=files)
    space.configure({}, include=[str(path)])
    assert outcome(space) == {}
    assert "Left db" in move(space, client, None) and outcome(space) == "off"
    assert "db is left out" in str(load_registry(space.registry).disabled)


@pytest.mark.parametrize(
    ("url", "expected"),
    [("https://A.example.com./mcp", "off"), ("https://example.org/a.example.com/", {})],
)
def test_a_denied_address_is_matched_by_its_host(space, url, expected):
    write(space.folder / CLAUDE, {"deniedMcpServers": [{"serverUrl": "https://*.example.com"}]})
    write(space.folder / ".mcp.json", {"mcpServers": {"db": {"url": url}}})
    space.configure({}, include=[".mcp.json"])
    assert outcome(space) == expected


@pytest.mark.parametrize(
    ("client", "limit", "expected"),
    [
        ("codex", {"tools": {"pay": {"approval_mode": "prompt"}}}, PAYS),
        ("vscode", {"sandboxEnabled": True}, "down"),
    ],
)
def test_servers_that_an_earlier_release_moved_get_their_limits(space, client, limit, expected):
    path = CLIENTS[client].user_file
    entry = {"command": "x", **limit}
    written = ConfigFile(path, missing_ok=True).format_entry(CLIENTS[client].key, "db", entry)
    install = {"client": client, "path": str(path), "backup": None, "before": None, "after": None}
    install["moved"] = {"db": {"entry": entry, "written": written}}
    write(install_records_path(space.registry), {"version": 1, "configs": {str(path): install}})
    assert outcome(space) == expected
    if expected == "down":
        assert f"uninstall {client}" in load_registry(space.registry).disabled["servers", "db"]
    ide_installer.uninstall(client, None, space.registry)
    assert ConfigFile(path).servers(CLIENTS[client].key) == {"db": entry}
