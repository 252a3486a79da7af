"""How `doctor` and `add` show a server's tools and problems."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from trunkline.cli.output import print_message, print_rows, shorten

if TYPE_CHECKING:
    from trunkline.catalog.tool import Tool
    from trunkline.runtime.health import ServerRow

_MAX_NAMES = 10
_MAX_REASONS = 10
_MAX_REASON_CHARS = 300


def print_tools(tools: "Sequence[Tool]") -> None:
    rows = [
        {
            "name": tool.name,
            "effect": tool.stated_effect or f"{tool.effect} (assumed)",
            "description": tool.description.strip().partition("\n")[0],
        }
        for tool in tools
    ]
    print_rows(rows, ["name", "effect", "description"], as_json=False, empty="It has no tools.")


def print_problems(server: "ServerRow") -> None:
    name = server["name"]
    if server["status"] == "needs credentials":
        print_message(f"\n{server['error']}")
    elif server["error"]:
        print_message(f"\n{name} is down: {server['error']}")
    if lines := list(_describe_set_aside(name, server["set_aside"])):
        print_message("\n" + "\n".join(lines))
    if assumed := server["assumed_writes"]:
        print_message(
            f"\n{name}: these tools are assumed to write: {list_names(assumed)}. "
            "Set each tool's `effect`, or `trusted: true` if the server's annotations are right."
        )


def list_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more


def _describe_set_aside(server: str, set_aside: dict[str, str]) -> Iterator[str]:
    """Tools with the same reason share a line. The most frequent reasons come first."""
    by_reason: dict[str, list[str]] = {}
    for tool, reason in set_aside.items():
        by_reason.setdefault(shorten(reason, _MAX_REASON_CHARS), []).append(tool)
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    for reason, tools in groups[:_MAX_REASONS]:
        if len(tools) == 1:
            yield f"{server}: the tool {tools[0]} is not offered: {reason}."
        else:
            yield f"{server}: {len(tools)} tools are not offered ({list_names(tools)}): {reason}."
    if others := sum(len(tools) for _, tools in groups[_MAX_REASONS:]):
        yield f"{server}: and {others} more, for other reasons."
    if others or any(len(tools) > _MAX_NAMES for _, tools in groups):
        yield f"`trunkline doctor {shlex.quote(server)} --json` lists them all."
