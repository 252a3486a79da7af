"""VS Code's limits: its `chat` settings, and what is switched off in its views."""

import re
from pathlib import Path

from trunkline.registry.ide.limits.model import ServerLimits, possible_tool_names
from trunkline.registry.ide.limits.patterns import read_server_lists
from trunkline.registry.ide.limits.settings import ServerContext, Setting
from trunkline.registry.ide.limits.workspaces import project_databases, state_databases


def read(server: ServerContext, limits: ServerLimits) -> None:
    folders = dict.fromkeys([server.path.parent, _user_folder(server)])
    paths = [folder / "settings.json" for folder in folders]
    for layer in server.read(server.path, *paths, *server.project_paths(".vscode/settings.json")):
        _read_settings(server, layer, limits)
    for folder in folders:
        for database in state_databases(server, folder):
            _read_state(server, database, limits)


def known_projects(server: ServerContext) -> list[Path]:
    return list(project_databases(server, _user_folder(server)).values())


def _user_folder(server: ServerContext) -> Path:
    return (server.user_file or server.path).parent


def _read_settings(server: ServerContext, layer: Setting, limits: ServerLimits) -> None:
    if layer["chat.mcp.enabled"].flag() is False:
        limits.switch_off(layer["chat.mcp.enabled"])
    access = layer["chat.mcp.access"]
    if access.choice("all", "registry", "none") == "none":
        limits.switch_off(access)
    elif access.value == "registry":
        limits.mark_unsupported(
            f"{access} allows only a gallery's servers, which Trunkline cannot check."
        )
    allowed, denied = layer["chat.mcp.allowedServers"], layer["chat.mcp.deniedServers"]
    read_server_lists(server, [allowed], [denied], limits)
    for name, eligible in layer["chat.tools.eligibleForAutoApproval"].members().items():
        owner, slash, tool = name.rpartition("/")
        if _normalize_name(name) == _normalize_name(server.name):
            tool = "*"
        elif slash and _normalize_name(owner) != _normalize_name(server.name):
            continue
        if eligible.flag() is False:
            for tool_name in possible_tool_names(tool):
                limits.require_approval(tool_name, eligible)


def _normalize_name(name: str) -> str:
    return re.sub(r"\s+", "-", name.lower())


def _read_state(server: ServerContext, database: Path, limits: ServerLimits) -> None:
    enablement = server.files.read_state(database, "mcp.enablement")
    if _is_disabled_in(enablement, server):
        limits.switch_off(enablement)
    picker = server.files.read_state(database, "chat/selectedTools")
    older = picker["disabledToolSets"].names()
    # The picker names a tool by what its server calls itself, which is not known before it starts.
    if _is_disabled_in(picker["toolSetEntries"], server) or any(
        _is_server_id(i, server) for i in older
    ):
        limits.mark_unsupported("VS Code's tool picker switches off some or all of its tools.")


def _is_disabled_in(pairs: Setting, server: ServerContext) -> bool:
    for pair in pairs.elements():
        if len(pair.elements()) != 2:
            raise pairs.shape_error("a list of pairs")
        id_, enabled = pair.elements()
        if _is_server_id(id_.text(), server) and enabled.flag() is False:
            return True
    return False


def _is_server_id(id_: str, server: ServerContext) -> bool:
    scope = r"ws\d+|workspace" if server.project else r"usr\w+"
    return bool(re.fullmatch(rf"mcp\.config\.({scope})\.{re.escape(server.name)}", id_))
