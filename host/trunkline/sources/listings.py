"""What a source said about itself when it listed its tools."""

from dataclasses import dataclass, field
from typing import Any

from trunkline_common.json_values import Json

Unaccepted = dict[str, Json | None]
"""The pinned definition of each tool that differs from it, by name. None for a new tool."""


@dataclass(frozen=True)
class Listing:
    """A source's tool definitions, as MCP writes them, with what it negotiated."""

    tools: list[object]
    protocol: str = ""
    capabilities: Json = field(default_factory=dict[str, Any])
    instructions: str | None = None
    private: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """For a tool that it offers in some sessions only, the persons of those sessions."""
    set_aside: dict[str, str] = field(default_factory=dict[str, str])
    """Why each function or operation that is not among `tools` cannot be used, by its name."""
    shared_names: dict[str, str] = field(default_factory=dict[str, str])
    """For a tool that got a suffix because others have its name too, the name that they share."""
    unaccepted: Unaccepted = field(default_factory=Unaccepted)
