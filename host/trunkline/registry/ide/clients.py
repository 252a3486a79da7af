"""The clients that Trunkline knows: where each keeps its servers, and how it spells them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from platformdirs import user_config_path

from trunkline.registry.document import suggestion
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object

Syntax = Literal["editor", "braces", "bare"]
"""Of variables: `${env:NAME}` and `${workspaceFolder}`; `${NAME:-default}`; `$NAME`."""


@dataclass(frozen=True)
class Client:
    name: str
    key: str = "mcpServers"
    syntax: tuple[Syntax, ...] = ()
    project_file: str | None = None

    @property
    def user_file(self) -> Path:
        home, apps = Path.home(), user_config_path(roaming=True)

        def folder(variable: str, usual: Path) -> Path:
            return Path(os.environ.get(variable) or usual)

        dot_config = apps if os.name == "nt" else folder("XDG_CONFIG_HOME", home / ".config")
        return {
            "claude-desktop": apps / "Claude/claude_desktop_config.json",
            "claude-code": folder("CLAUDE_CONFIG_DIR", home) / ".claude.json",
            "cursor": home / ".cursor/mcp.json",
            "vscode": apps / "Code/User/mcp.json",
            "windsurf": home / ".codeium/windsurf/mcp_config.json",
            "zed": dot_config / "zed/settings.json",
            "codex": folder("CODEX_HOME", home / ".codex") / "config.toml",
            "gemini": home / ".gemini/settings.json",
        }[self.name]

    def project_of(self, path: Path) -> Path | None:
        """The project that a config file belongs to. None for a user's own file."""
        if not (self.project_file and path.match(self.project_file)):
            return None
        project = path.parents[self.project_file.count("/")]
        return None if project == Path.home() else project


CLIENTS = {
    client.name: client
    for client in (
        Client("claude-desktop"),
        Client("claude-code", syntax=("braces",), project_file=".mcp.json"),
        Client("cursor", syntax=("editor",), project_file=".cursor/mcp.json"),
        Client("vscode", "servers", ("editor",), ".vscode/mcp.json"),
        Client("windsurf", syntax=("editor",)),
        Client("zed", "context_servers", project_file=".zed/settings.json"),
        Client("codex", "mcp_servers", project_file=".codex/config.toml"),
        Client("gemini", syntax=("braces", "bare"), project_file=".gemini/settings.json"),
    )
}
_UNKNOWN = Client("unknown", syntax=("editor", "braces"))
_ALIASES = {"vs-code": "vscode", "codex-cli": "codex", "gemini-cli": "gemini"}
_BY_PATH = {
    "claude_desktop_config.json": "claude-desktop",
    ".claude.json": "claude-code",
    ".mcp.json": "claude-code",
    ".cursor/mcp.json": "cursor",
    "mcp_config.json": "windsurf",
    ".gemini/settings.json": "gemini",
}


def client_named(name: str) -> Client:
    spelled = "-".join(name.lower().replace("_", " ").split())
    if client := CLIENTS.get(_ALIASES.get(spelled, spelled)):
        return client
    raise UsageError(f"There is no client {name!r}. {suggestion(name, CLIENTS)}")


def client_of(path: Path, data: Json) -> Client:
    """Whose file this is: by its key, and among those who share a key, by its name."""
    if _UNKNOWN.key not in data:
        for client in CLIENTS.values():
            if client.key in data:
                return client
        if "servers" in as_object(data.get("mcp")):  # VS Code's settings.json
            return CLIENTS["vscode"]
    return next((CLIENTS[name] for end, name in _BY_PATH.items() if path.match(end)), _UNKNOWN)


def config_files(project: Path) -> list[Path]:
    """The config files that exist, for a project and for this user."""
    paths = [project / c.project_file for c in CLIENTS.values() if c.project_file]
    paths += [client.user_file for client in CLIENTS.values()]
    return list(dict.fromkeys(filter(os.path.isfile, paths)))
