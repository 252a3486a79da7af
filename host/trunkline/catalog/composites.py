"""Tools that are made of other tools: the workflows of skills."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trunkline.catalog.names import plain_name
from trunkline.catalog.portable import MalformedSchema
from trunkline.catalog.tool import Tool, read_tool
from trunkline.registry.schema import Effect, ServerSettings, ToolSettings
from trunkline.upstream.server import Server, Surroundings
from trunkline_common.json_values import Json

SERVER = "skills"
_STRENGTH: tuple[Effect, ...] = ("read", "write", "destructive")


@dataclass(frozen=True)
class Composite:
    definition: Json
    needed: tuple[str, ...]
    optional: tuple[str, ...]
    open_ended: bool
    """It has a sub-agent, which may call anything."""
    keywords: tuple[str, ...]


def composite_name(name: str) -> str:
    return plain_name(SERVER, name)


def steps_within(name: str, composites: Sequence[Composite]) -> set[str]:
    """The tools that a workflow names, and those that its inner workflows name."""
    steps_of = {composite_name(c.definition["name"]): c.needed + c.optional for c in composites}
    found, unread = set[str](), [name]
    while unread:
        new = set(steps_of.get(unread.pop(), ())) - found
        found |= new
        unread += new
    return found


def composite_tools(
    composites: Sequence[Composite], known: Mapping[str, Tool], around: Surroundings
) -> dict[str, Tool]:
    """Each has the strongest effect of those of its steps that are known."""
    by_name = {composite_name(one.definition["name"]): one for one in composites}

    def effects(name: str, above: tuple[str, ...]) -> list[Effect]:
        if name in known:
            return [known[name].effect]
        if name not in by_name or name in above:
            return []
        one = by_name[name]
        inner: list[Effect] = [
            e for step in one.needed + one.optional for e in effects(step, (*above, name))
        ]
        return [*inner, "write" if one.open_ended else "read"]

    settings = {
        one.definition["name"]: ToolSettings(
            effect=max(effects(name, ()), key=_STRENGTH.index), keywords=list(one.keywords)
        )
        for name, one in by_name.items()
    }
    home = Server(SERVER, ServerSettings(command="trunkline", tools=settings), Path(), None, around)
    home.identified = True  # its name is fixed
    tools: dict[str, Tool] = {}
    for name, one in by_name.items():
        try:
            tool = read_tool(home, one.definition)
        except MalformedSchema:
            continue
        if name not in known:
            tools[name] = replace(tool, parts=tuple(known[n] for n in one.needed if n in known))
    return tools
