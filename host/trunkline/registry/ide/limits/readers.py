"""All of a server's limits, from its entry and from its client's other settings."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trunkline.registry.ide.limits import (
    claude_code,
    claude_desktop,
    codex,
    cursor,
    gemini,
    vscode,
    windsurf,
    zed,
)
from trunkline.registry.ide.limits.entry import read_entry
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.settings import ServerContext, Setting
from trunkline_common.errors import TrunklineError

_READERS: dict[str, list[Callable[[ServerContext, ServerLimits], None]]] = {
    "claude-desktop": [claude_desktop.read],
    "claude-code": [claude_code.read],
    "cursor": [cursor.read],
    "vscode": [vscode.read],
    "windsurf": [windsurf.read],
    "zed": [zed.read],
    "codex": [codex.read],
    "gemini": [gemini.read],
    # Both keep limits beside `mcpServers`, and a copy of their file can have any name.
    "unknown": [claude_code.read, gemini.read],
}
_KNOWN_PROJECTS: dict[str, Callable[[ServerContext], list[Path]]] = {
    "claude-code": claude_code.known_projects,
    "cursor": cursor.known_projects,
    "vscode": vscode.known_projects,
    "codex": codex.known_projects,
    "gemini": gemini.known_projects,
}


def read_limits(
    client: str, server: ServerContext, entry: Setting, *, every_project: bool
) -> ServerLimits:
    """With `every_project`, a limit in any project that the client has opened counts."""
    limits = ServerLimits()
    try:
        read_entry(entry, limits)
        if every_project and client in _KNOWN_PROJECTS:
            projects = [*server.projects, *_KNOWN_PROJECTS[client](server)]
            server = replace(server, projects=tuple(dict.fromkeys(projects)))
        for read in _READERS[client]:
            read(server, limits)
    except TrunklineError as error:
        limits.mark_unsupported(f"its limits cannot be read. {error}")
    return limits
