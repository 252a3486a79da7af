"""Cursor's limits: what is switched off in its settings view, its CLI's rules, and hooks."""

import re
from pathlib import Path

from platformdirs import user_config_path

from trunkline.registry.ide.limits.model import Limits, own_names
from trunkline.registry.ide.limits.patterns import matches, note_general_hook
from trunkline.registry.ide.limits.settings import ClientServer, Setting
from trunkline.registry.ide.limits.workspaces import project_databases, state_databases

_RULE = re.compile(r"\s*mcp\(([^:]*)(?::(.*))?\)\s*", re.IGNORECASE)


def read(server: ClientServer, limits: Limits) -> None:
    user_folder = (server.user_file or server.path).parent
    folders = [user_folder, server.path.parent, *server.in_projects(".cursor")]
    for name in ("cli-config.json", "cli.json"):
        for file in server.read(*(folder / name for folder in folders)):
            _read_rules(server, file["permissions"]["deny"], limits)
    for file in server.read(*(folder / "hooks.json" for folder in folders)):
        if (hooks := file["hooks"]["beforeMCPExecution"]).elements():
            note_general_hook(hooks, limits)
    for project in server.projects:
        slug = "-".join(re.findall(r"[A-Za-z0-9]+", str(project)))
        disabled = server.files.read_list(user_folder / "projects" / slug / "mcp-disabled.json")
        _read_disabled(server, disabled, limits)
    for database in state_databases(server, _state_folder()):
        _read_state(server, database, limits)


def known_projects(server: ClientServer) -> list[Path]:
    return list(project_databases(server, _state_folder()).values())


def _state_folder() -> Path:
    return user_config_path(roaming=True) / "Cursor/User"


def _read_rules(server: ClientServer, denied: Setting, limits: Limits) -> None:
    for rule in denied.names():
        if (found := _RULE.fullmatch(rule)) and matches(found[1].lower(), server.name.lower()):
            limits.deny(found[2] or "*", denied)


def _read_state(server: ClientServer, database: Path, limits: Limits) -> None:
    for key in ("cursor/disabledGlobalMcpServers", "cursor/disabledMcpServers"):
        _read_disabled(server, server.files.state(database, key), limits)
    for disabled in server.files.state_members(database, "mcpDisabledTools"):
        for name in disabled.names():
            owner, _, tool = name.partition("|")
            if _is_id(owner, server):
                for own_name in own_names(tool):
                    limits.deny(own_name, disabled)


def _read_disabled(server: ClientServer, disabled: Setting, limits: Limits) -> None:
    if any(_is_id(id_, server) for id_ in disabled.names()):
        limits.switch_off(disabled)


def _is_id(id_: str, server: ClientServer) -> bool:
    scope = rf"project-\d+-{re.escape(server.project.name)}" if server.project else "user"
    return bool(re.fullmatch(rf"({scope}-)?{re.escape(server.name)}", id_))
