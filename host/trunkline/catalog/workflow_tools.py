"""The workflows of skills as tools. The effect of each depends on the tools of its steps."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.names import hashed_name, is_valid, plain_name
from trunkline.catalog.portable import MalformedSchema
from trunkline.catalog.tool import Tool, read_tool
from trunkline.registry.source_settings import Effect, SourceSettings, ToolSettings
from trunkline.sources.source import ToolSource
from trunkline_common.json_values import Json

SKILLS_SOURCE = "skills"
_EFFECTS_BY_STRENGTH: tuple[Effect, ...] = ("read", "write", "destructive")


@dataclass(frozen=True)
class WorkflowDefinition:
    """What the catalog needs to know about one workflow."""

    definition: Json
    """Its name, description and input schema, as MCP writes a tool."""
    required_tools: tuple[str, ...]
    optional_tools: tuple[str, ...]
    has_sub_agent: bool
    """A sub-agent may call any tool."""
    keywords: tuple[str, ...]


def workflow_tool_name(skill: str) -> str:
    """A skill's name may be longer than a tool's, or have letters that providers refuse."""
    name = plain_name(SKILLS_SOURCE, skill)
    return name if is_valid(name) else hashed_name(SKILLS_SOURCE, SKILLS_SOURCE, skill)


class WorkflowTools:
    """The workflows of one source, which the catalog turns into tools whenever its tools change."""

    def __init__(self, source: ToolSource, workflows: Sequence[WorkflowDefinition]) -> None:
        self._source = source
        self._by_name = {workflow_tool_name(one.definition["name"]): one for one in workflows}

    def tools_used_by(self, name: str) -> set[str]:
        """The tools that a workflow names, and those that its inner workflows name."""
        found, unread = set[str](), [name]
        while unread:
            if workflow := self._by_name.get(unread.pop()):
                new = {*workflow.required_tools, *workflow.optional_tools} - found
                found |= new
                unread += new
        return found

    def build(self, known: Mapping[str, Tool]) -> dict[str, Tool]:
        """Each gets the strongest effect among those of its steps whose tools are `known`."""
        return self._build([name for name in self._by_name if name not in known], known)

    def build_using(self, used: Collection[str], known: Mapping[str, Tool]) -> dict[str, Tool]:
        """Those with a step among `used`, built again. `known` has the workflows already."""
        workflows = {name for name in self._by_name if name in known and known[name].is_workflow}
        steps = {name: self.tools_used_by(name) - workflows for name in workflows}
        names = [name for name in self._by_name if not steps.get(name, set()).isdisjoint(used)]
        return self._build(names, {s: known[s] for n in names for s in steps[n] if s in known})

    def _build(self, names: list[str], known: Mapping[str, Tool]) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        for name in names:
            workflow = self._by_name[name]
            effect = max(self._effects(name, known, ()), key=_EFFECTS_BY_STRENGTH.index)
            settings = ToolSettings(effect=effect, keywords=list(workflow.keywords))
            with suppress(MalformedSchema):
                tool = read_tool(self._source, workflow.definition)
                tools[name] = replace(
                    tool,
                    name=name,
                    source_settings=SourceSettings(tools={tool.own_name: settings}),
                    required_tools=tuple(known[n] for n in workflow.required_tools if n in known),
                )
        return tools

    def _effects(
        self, name: str, known: Mapping[str, Tool], outer: tuple[str, ...]
    ) -> list[Effect]:
        if name in known:
            return [known[name].effect]
        if name == RUN_CODE:
            return ["write"]
        if name not in self._by_name or name in outer:
            return []
        workflow = self._by_name[name]
        effects: list[Effect] = ["write" if workflow.has_sub_agent else "read"]
        for step in workflow.required_tools + workflow.optional_tools:
            effects += self._effects(step, known, (*outer, name))
        return effects
