"""Claude Code's limits: permission rules, lists of servers, and hooks."""

from pathlib import Path

from trunkline.registry.ide.limits.model import ServerLimits, possible_tool_names
from trunkline.registry.ide.limits.patterns import (
    find_tool_in_rule,
    read_hooks,
    read_server_lists,
    sanitize_name,
)
from trunkline.registry.ide.limits.settings import ServerContext, Setting, system_folder


def read(server: ServerContext, limits: ServerLimits) -> None:
    managed = _read_managed_settings(server, limits)
    layers = [
        *server.read(server.path),
        *_project_sections(server),
        *_read_settings_files(server),
        *managed,
    ]
    for layer in layers:
        _read_switches(server, layer, limits)
        _read_permissions(server, layer["permissions"], limits)
        for event in ("PreToolUse", "PermissionRequest"):
            read_hooks(layer["hooks"][event], sanitize_name(server.name), "__", limits)
    only_managed = any(layer["allowManagedMcpServersOnly"].flag() for layer in managed)
    allowing_layers = managed if only_managed else layers
    allowed = [layer["allowedMcpServers"] for layer in allowing_layers]
    read_server_lists(server, allowed, [layer["deniedMcpServers"] for layer in layers], limits)


def known_projects(server: ServerContext) -> list[Path]:
    return [
        Path(name) for state in _read_state_files(server) for name in state["projects"].members()
    ]


def _read_state_files(server: ServerContext) -> list[Setting]:
    return server.read(server.path, server.user_file or server.path)


def _project_sections(server: ServerContext) -> list[Setting]:
    """The sections of .claude.json for the projects, or for the nearest parent folder of each."""
    sections: list[Setting] = []
    for state in _read_state_files(server):
        known = state["projects"].members()
        for project in server.projects:
            folders = [folder.as_posix() for folder in (project, *project.parents)]
            sections += [known[folder] for folder in folders if folder in known][:1]
    return sections


def _read_settings_files(server: ServerContext) -> list[Setting]:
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


def _read_managed_settings(server: ServerContext, limits: ServerLimits) -> list[Setting]:
    if server.user_file is None:
        return []
    folder = system_folder(
        linux="/etc/claude-code",
        macos="/Library/Application Support/ClaudeCode",
        windows="%ProgramFiles%/ClaudeCode",
    )
    if server.files.exists(fixed_servers := folder / "managed-mcp.json"):
        limits.switch_off(fixed_servers)
    parts = server.files.list_folder(folder / "managed-settings.d", ".json")
    return server.read(folder / "managed-settings.json", *parts)


def _read_switches(server: ServerContext, layer: Setting, limits: ServerLimits) -> None:
    keys = ["disabledMcpServers"]
    if server.path.name != ".claude.json":
        keys.append("disabledMcpjsonServers")
    for key in keys:
        if sanitize_name(server.name) in map(sanitize_name, layer[key].names()):
            limits.switch_off(layer[key])


def _read_permissions(server: ServerContext, permissions: Setting, limits: ServerLimits) -> None:
    for key, add in (("deny", limits.deny), ("ask", limits.require_approval)):
        for rule in permissions[key].names():
            # A rule on some arguments, as in `tool(name:value)`, is kept for the whole tool.
            name = rule.partition("(")[0].strip()
            for server_name in {server.name, sanitize_name(server.name)}:
                if tool := find_tool_in_rule(name, server_name, "__"):
                    for tool_name in possible_tool_names(tool):
                        add(tool_name, permissions[key])
