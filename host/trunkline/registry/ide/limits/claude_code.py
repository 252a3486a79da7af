"""Claude Code's limits: permission rules, lists of servers, and hooks."""

from pathlib import Path

from trunkline.registry.ide.limits.model import Limits, own_names
from trunkline.registry.ide.limits.patterns import (
    plain_name,
    read_hooks,
    read_server_lists,
    tool_in_rule,
)
from trunkline.registry.ide.limits.settings import ClientServer, Setting, system_folder


def read(server: ClientServer, limits: Limits) -> None:
    managed = _managed_settings(server, limits)
    layers = [*server.read(server.path), *_project_sections(server), *_settings(server), *managed]
    for layer in layers:
        _read_switches(server, layer, limits)
        _read_permissions(server, layer["permissions"], limits)
        for event in ("PreToolUse", "PermissionRequest"):
            read_hooks(layer["hooks"][event], plain_name(server.name), "__", limits)
    only_managed = any(layer["allowManagedMcpServersOnly"].flag() for layer in managed)
    allowed = [layer["allowedMcpServers"] for layer in (managed if only_managed else layers)]
    read_server_lists(server, allowed, [layer["deniedMcpServers"] for layer in layers], limits)


def known_projects(server: ClientServer) -> list[Path]:
    return [Path(name) for state in _states(server) for name in state["projects"].members()]


def _states(server: ClientServer) -> list[Setting]:
    return server.read(server.path, server.user_file or server.path)


def _project_sections(server: ClientServer) -> list[Setting]:
    """The sections of .claude.json for the projects, or for the nearest folder around each."""
    sections: list[Setting] = []
    for state in _states(server):
        known = state["projects"].members()
        for project in server.projects:
            around = [folder.as_posix() for folder in (project, *project.parents)]
            sections += [known[folder] for folder in around if folder in known][:1]
    return sections


def _settings(server: ClientServer) -> list[Setting]:
    if server.user_file is None:
        return []
    user_folder = server.user_file.parent
    if user_folder == Path.home():  # else CLAUDE_CONFIG_DIR names the folder itself
        user_folder /= ".claude"
    roots = [server.path.parent, *server.projects]
    roots += [Path(section.keys[-1]) for section in _project_sections(server)]
    folders = [user_folder, *(root / ".claude" for root in roots)]
    names = ("settings.json", "settings.local.json")
    return server.read(*(folder / name for folder in folders for name in names))


def _managed_settings(server: ClientServer, limits: Limits) -> list[Setting]:
    if server.user_file is None:
        return []
    folder = system_folder(
        linux="/etc/claude-code",
        macos="/Library/Application Support/ClaudeCode",
        windows="%ProgramFiles%/ClaudeCode",
    )
    if server.files.exists(fixed_servers := folder / "managed-mcp.json"):
        limits.switch_off(fixed_servers)
    parts = server.files.inside(folder / "managed-settings.d", ".json")
    return server.read(folder / "managed-settings.json", *parts)


def _read_switches(server: ClientServer, layer: Setting, limits: Limits) -> None:
    keys = ["disabledMcpServers"]
    if server.path.name != ".claude.json":
        keys.append("disabledMcpjsonServers")
    for key in keys:
        if plain_name(server.name) in map(plain_name, layer[key].names()):
            limits.switch_off(layer[key])


def _read_permissions(server: ClientServer, permissions: Setting, limits: Limits) -> None:
    for key, add in (("deny", limits.deny), ("ask", limits.ask)):
        for rule in permissions[key].names():
            # A rule on some arguments, as in `tool(name:value)`, is kept for the whole tool.
            name = rule.partition("(")[0].strip()
            for spelling in {server.name, plain_name(server.name)}:
                if tool := tool_in_rule(name, spelling, "__"):
                    for own_name in own_names(tool):
                        add(own_name, permissions[key])
