"""The entry that `install` writes: how a client starts the gateway, and waits for it."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from trunkline.registry.ide.clients import GATEWAY_NAME
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.files import is_valid_text
from trunkline.registry.ide.inheritance import CONFIG_VARIABLE, MODULE_ARGUMENTS
from trunkline.registry.ide.origin import EntryOrigin, real_path
from trunkline.registry.ide.timeouts import gateway_timeouts
from trunkline.registry.schema import AnySourceSettings
from trunkline.registry.source_settings import ServerSettings
from trunkline_common.json_values import Json, as_array, as_object, is_object
from trunkline_common.proxies import CERTIFICATE_VARIABLES, PROXY_VARIABLES

_NETWORK_VARIABLES = (*PROXY_VARIABLES, *CERTIFICATE_VARIABLES)


@dataclass(frozen=True)
class GatewayContents:
    """What is behind the gateway. Its entry must provide what these need."""

    servers: dict[str, AnySourceSettings]
    """Those that are switched on."""
    entries: list[tuple[str, IdeEntry]]
    """Their entries in clients' files, each with the name under which it is served."""
    variables: Collection[str]
    """The environment variables that the registry itself refers to."""

    @property
    def commands(self) -> dict[str, str]:
        """By the name of each server that has one."""
        return {
            name: server.command
            for name, server in self.servers.items()
            if isinstance(server, ServerSettings) and server.command
        }


def build_gateway_entry(
    origin: EntryOrigin, serve_args: list[str], contents: GatewayContents, existing: Json
) -> Json:
    """It keeps what the user added to the `existing` entry, such as `env`."""
    client = origin.client
    entry: Json = {"type": "stdio"} if client.name in ("vscode", "claude-code") else {}
    if "command" in existing:
        entry |= existing
    command, *args = _own_command()
    entry |= {"command": command, "args": [*args, "serve", *serve_args]}
    env = _build_env(origin, contents) | as_object(entry.get("env"))
    if any(name in contents.commands for name in _servers_of_file(origin, contents)):
        env[CONFIG_VARIABLE] = str(origin.path)
    if env:
        entry["env"] = env
    if client.name == "codex":
        entry.setdefault("required", True)  # otherwise its first turn starts without our tools
        if names := _add_names(as_array(entry.get("env_vars")), _needed_variables(contents)):
            entry["env_vars"] = names
    return entry | gateway_timeouts(client, list(contents.servers.values()), entry)


def _own_command() -> list[str]:
    script = _python_folder() / (f"{GATEWAY_NAME}.exe" if sys.platform == "win32" else GATEWAY_NAME)
    if script.is_file() and os.access(script, os.X_OK):
        return [str(script)]
    return [str(Path(sys.executable).absolute()), *MODULE_ARGUMENTS]


def _python_folder() -> Path:
    return Path(sys.executable).absolute().parent


def _build_env(origin: EntryOrigin, contents: GatewayContents) -> Json:
    env: Json = {}
    if origin.client.name == "gemini":  # it withholds what looks secret, unless `env` names it
        env |= {name: f"${name}" for name in _needed_variables(contents)}
    # A shell's PATH differs between projects, and a terminal client's own servers follow it.
    unaffected = _servers_of_file(origin, contents) if origin.client.runs_in_terminal else []
    commands = [command for name, command in contents.commands.items() if name not in unaffected]
    if any(map(_needs_path, commands)):
        # A desktop app starts with a minimal PATH, in which `npx` and its `node` are not found.
        env["PATH"] = _users_path()
    return env


def _servers_of_file(origin: EntryOrigin, contents: GatewayContents) -> list[str]:
    """The servers that are included from the client's file, or were moved out of it."""
    path = real_path(origin.path)
    return [name for name, one in contents.entries if real_path(one.origin.path) == path]


def _needs_path(command: str) -> bool:
    """False for a program that is installed with Trunkline, and that PATH has no other copy of."""
    if Path(command).name != command:
        return Path(command).parent != _python_folder()  # it may be a script that looks for `node`
    is_ours = shutil.which(command, path=_python_folder()) is not None
    if is_ours and command.startswith(GATEWAY_NAME):  # our own servers are looked up here first
        return False
    return not is_ours or shutil.which(command, path=_users_path()) is not None


def _users_path() -> str:
    """PATH without Trunkline's virtual environment, whose `python` has no server's packages."""
    folders = dict.fromkeys(filter(is_valid_text, filter(os.path.isabs, os.get_exec_path())))
    own = real_path(_python_folder()) if sys.prefix != sys.base_prefix else None
    return os.pathsep.join(folder for folder in folders if real_path(folder) != own)


def _needed_variables(contents: GatewayContents) -> list[str]:
    """The variables to ask for, from a client that does not pass on its whole environment."""
    names = set(contents.variables)
    for _, entry in contents.entries:
        names |= entry.references.variables
    if contents.servers.keys() - contents.commands:  # the gateway itself connects for these
        names.update(name for name in os.environ if name.upper() in _NETWORK_VARIABLES)
    return sorted(filter(str.isidentifier, names))


def _add_names(env_vars: Sequence[object], names: list[str]) -> list[object]:
    """An item of Codex's `env_vars` is a name, or a table that has one."""
    listed = [item.get("name") if is_object(item) else item for item in env_vars]
    return [*env_vars, *(name for name in names if name not in listed)]
