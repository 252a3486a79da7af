"""How a server's tools differ from those that were accepted."""

import difflib
import json
from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict

from trunkline.catalog.tool import Tool
from trunkline.sources.source import ToolSource
from trunkline_common.json_values import Json, digest


class PinChangeRow(TypedDict):
    """A tool whose definition differs from the accepted one."""

    server: str
    tool: str
    """The server's own name for it."""
    name: str
    diff: str


@dataclass(frozen=True)
class ToolChange:
    """One tool that was changed, added or removed."""

    kind: Literal["changed", "added", "removed"]
    name: str
    """The name that callers use."""
    definition: Json
    """As it is now, or as it was pinned if it was removed."""
    pinned: Json | None = None
    """The definition that it changed from."""
    tool: Tool | None = None
    """None if it is offered only in a session of another process, or cannot be read."""
    is_unaccepted: bool = False
    """True if it differs from its pin, or is new and held. `pins: enforce` then blocks it."""

    @property
    def diff(self) -> list[str]:
        """A unified diff from the accepted definition to the present one."""
        old, new = self.pinned, self.definition
        if self.kind == "removed":
            old, new = self.definition, None
        return list(difflib.unified_diff(_lines(old), _lines(new), "accepted", "now", lineterm=""))


@dataclass(frozen=True)
class ServerChanges:
    """All that differs in one server's list of tools."""

    source: ToolSource
    tools: list[ToolChange]
    listed_names: list[str] | None
    """The tools that it now offers to every client, if this process can tell."""

    @property
    def digest(self) -> str:
        """The same for as long as accepting would pin the same. Pins leave `_meta` out."""
        return digest(
            [
                [one.kind, _without_meta(one.definition), _without_meta(one.pinned or {})]
                for one in sorted(self.tools, key=lambda one: one.name)
            ]
        )

    def rows(self) -> list[PinChangeRow]:
        return [
            {
                "server": self.source.name,
                "tool": one.definition["name"],
                "name": one.name,
                "diff": "\n".join(one.diff),
            }
            for one in self.tools
            if one.is_unaccepted
        ]


def _without_meta(definition: Json) -> Json:
    return {key: value for key, value in definition.items() if key != "_meta"}


def _lines(definition: Json | None) -> list[str]:
    if not definition:
        return []
    return json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False).splitlines()
