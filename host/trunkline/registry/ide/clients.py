"""The MCP clients that Trunkline knows: their config files, and the syntax in them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from platformdirs import user_config_path

from trunkline.registry.document import format_suggestion
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object

VariableSyntax = Literal["editor", "braces", "bare"]
"""`editor` is `${env:NAME}` and the like, `braces` is `${NAME:-x}`, `bare` is `$NAME`."""


@dataclass(frozen=True)
class IdeClient:
    """An IDE or other MCP client whose config file Trunkline can read and edit."""

    name: str
    key: str = "mcpServers"
    """The key in its config file that holds the servers."""
    syntax: tuple[VariableSyntax, ...] = ()
    project_file: str | None = None
    """The path of its config file inside a project, if it has one."""

    @property
    def user_file(self) -> Path:
        home, apps = Path.home(), user_config_path(roaming=True)

        def folder(variable: str, default: Path) -> Path:
            return Path(os.environ.get(variable) or default)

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

    def find_project(self, path: Path) -> Path | None:
        """The project that a config file belongs to. None for a user's own file."""
        if not (self.project_file and path.match(self.project_file)):
            return None
        project = path.parents[self.project_file.count("/")]
        return None if project == Path.home() else project


CLIENTS = {
    client.name: client
    for client in (
        IdeClient("claude-desktop"),
        IdeClient("claude-code", syntax=("braces",), project_file=".mcp.json"),
        IdeClient("cursor", syntax=("editor",), project_file=".cursor/mcp.json"),
        IdeClient("vscode", "servers", ("editor",), ".vscode/mcp.json"),
        IdeClient("windsurf", syntax=("editor",)),
        IdeClient("zed", "context_servers", project_file=".zed/settings.json"),
        IdeClient("codex", "mcp_servers", project_file=".codex/config.toml"),
        IdeClient("gemini", syntax=("braces", "bare"), project_file=".gemini/settings.json"),
    )
}
_UNKNOWN_CLIENT = IdeClient("unknown", syntax=("editor", "braces"))
_ALIASES = {"vs-code": "vscode", "codex-cli": "codex", "gemini-cli": "gemini"}
_CLIENT_BY_PATH = {
    "claude_desktop_config.json": "claude-desktop",
    ".claude.json": "claude-code",
    ".mcp.json": "claude-code",
    ".cursor/mcp.json": "cursor",
    "mcp_config.json": "windsurf",
    ".gemini/settings.json": "gemini",
}


def find_client(name: str) -> IdeClient:
    normalized = "-".join(name.lower().replace("_", " ").split())
    if client := CLIENTS.get(_ALIASES.get(normalized, normalized)):
        return client
    raise UsageError(f"There is no client {name!r}. {format_suggestion(name, CLIENTS)}")


def detect_client(path: Path, data: Json) -> IdeClient:
    """The client that a config file belongs to: by its key for servers, or else by its path."""
    if _UNKNOWN_CLIENT.key not in data:
        for client in CLIENTS.values():
            if client.key in data:
                return client
        if "servers" in as_object(data.get("mcp")):  # VS Code's settings.json
            return CLIENTS["vscode"]
    return next(
        (CLIENTS[name] for end, name in _CLIENT_BY_PATH.items() if path.match(end)), _UNKNOWN_CLIENT
    )


def find_config_files(project: Path) -> list[Path]:
    """The config files that exist, for a project and for this user."""
    paths = [project / c.project_file for c in CLIENTS.values() if c.project_file]
    paths += [client.user_file for client in CLIENTS.values()]
    return list(dict.fromkeys(filter(os.path.isfile, paths)))
