"""VS Code's limits: its `chat` settings, and what is switched off in its views."""

import re
from pathlib import Path

from trunkline.registry.ide.limits.model import Limits, own_names
from trunkline.registry.ide.limits.patterns import read_server_lists
from trunkline.registry.ide.limits.settings import ClientServer, Setting
from trunkline.registry.ide.limits.workspaces import project_databases, state_databases


def read(server: ClientServer, limits: Limits) -> None:
    folders = dict.fromkeys([server.path.parent, _user_folder(server)])
    paths = [folder / "settings.json" for folder in folders]
    for layer in server.read(server.path, *paths, *server.in_projects(".vscode/settings.json")):
        _read_settings(server, layer, limits)
    for folder in folders:
        for database in state_databases(server, folder):
            _read_state(server, database, limits)


def known_projects(server: ClientServer) -> list[Path]:
    return list(project_databases(server, _user_folder(server)).values())


def _user_folder(server: ClientServer) -> Path:
    return (server.user_file or server.path).parent


def _read_settings(server: ClientServer, layer: Setting, limits: Limits) -> None:
    if layer["chat.mcp.enabled"].flag() is False:
        limits.switch_off(layer["chat.mcp.enabled"])
    access = layer["chat.mcp.access"]
    if access.choice("all", "registry", "none") == "none":
        limits.switch_off(access)
    elif access.value == "registry":
        limits.refuse(f"{access} allows only a gallery's servers, which Trunkline cannot check.")
    allowed, denied = layer["chat.mcp.allowedServers"], layer["chat.mcp.deniedServers"]
    read_server_lists(server, [allowed], [denied], limits)
    for name, eligible in layer["chat.tools.eligibleForAutoApproval"].members().items():
        owner, slash, tool = name.rpartition("/")
        if _key(name) == _key(server.name):
            tool = "*"
        elif slash and _key(owner) != _key(server.name):
            continue
        if eligible.flag() is False:
            for own_name in own_names(tool):
                limits.ask(own_name, eligible)


def _key(name: str) -> str:
    return re.sub(r"\s+", "-", name.lower())


def _read_state(server: ClientServer, database: Path, limits: Limits) -> None:
    enablement = server.files.state(database, "mcp.enablement")
    if _is_false_in(enablement, server):
        limits.switch_off(enablement)
    picker = server.files.state(database, "chat/selectedTools")
    older = picker["disabledToolSets"].names()
    # The picker names a tool by what its server calls itself, which is not known before it starts.
    if _is_false_in(picker["toolSetEntries"], server) or any(_is_id(i, server) for i in older):
        limits.refuse("VS Code's tool picker switches off some or all of its tools.")


def _is_false_in(pairs: Setting, server: ClientServer) -> bool:
    for pair in pairs.elements():
        if len(pair.elements()) != 2:
            raise pairs.malformed("a list of pairs")
        id_, enabled = pair.elements()
        if _is_id(id_.text(), server) and enabled.flag() is False:
            return True
    return False


def _is_id(id_: str, server: ClientServer) -> bool:
    scope = r"ws\d+|workspace" if server.project else r"usr\w+"
    return bool(re.fullmatch(rf"mcp\.config\.({scope})\.{re.escape(server.name)}", id_))
