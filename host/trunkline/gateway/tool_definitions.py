"""A tool as an MCP client is shown it: the server's definition, with the host's word on it."""

from weakref import WeakKeyDictionary

from mcp import types
from pydantic import ValidationError

from trunkline.catalog.tool import Tool
from trunkline_common.json_values import Json, as_object


class ToolDefinitions:
    """A cache of each tool's definition for each era, since validating thousands is slow."""

    def __init__(self) -> None:
        self._modern, self._old = WeakKeyDictionary[Tool, Json](), WeakKeyDictionary[Tool, Json]()

    def of(self, tool: Tool, *, modern: bool) -> Json:
        known = self._modern if modern else self._old
        if tool not in known:
            known[tool] = _definition_of(tool, modern=modern)
        return known[tool]


def _definition_of(tool: Tool, *, modern: bool) -> Json:
    shown = {key: value for key, value in tool.definition.items() if key != "execution"}
    shown |= {"name": tool.name, "inputSchema": tool.input_schema | {"type": "object"}}
    hints = as_object(shown.get("annotations"))
    # An IDE may run what is marked read-only without asking, so that mark is ours to give.
    if tool.is_write == (hints.get("readOnlyHint") is True):
        hints = shown["annotations"] = hints | {"readOnlyHint": not tool.is_write}
    if tool.effect == "destructive":
        shown["annotations"] = hints | {"destructiveHint": True}
    if not modern and as_object(shown.get("outputSchema")).get("type") != "object":
        shown.pop("outputSchema", None)
    try:
        types.Tool.model_validate(shown, by_name=False)
    except ValidationError:  # a strict client would refuse the whole list for it
        plain = {"name": tool.name, "description": tool.description}
        return plain | {"inputSchema": tool.portable.schema}
    return {key: value for key, value in shown.items() if value is not None}
