"""A tool's definition for an MCP client: the server's, with the host's name and hints."""

from weakref import WeakKeyDictionary

from trunkline.catalog.tool import Tool
from trunkline.protocol.shapes import ToolShape, find_mismatch
from trunkline_common.json_values import Json, as_object


class ToolDefinitions:
    """A cache of the definitions for each kind of client, since validating thousands is slow."""

    def __init__(self) -> None:
        self._for_stateless, self._for_sessions = (
            WeakKeyDictionary[Tool, Json](),
            WeakKeyDictionary[Tool, Json](),
        )

    def get(self, tool: Tool, *, is_stateless: bool, alters_results: bool) -> Json:
        cache = self._for_stateless if is_stateless else self._for_sessions
        if tool not in cache:
            cache[tool] = _build_definition(tool, is_stateless=is_stateless)
        # A mask or a hook can break the schema, and a strict client raises on such a result.
        if alters_results and "outputSchema" in cache[tool]:
            return {key: value for key, value in cache[tool].items() if key != "outputSchema"}
        return cache[tool]


def _build_definition(tool: Tool, *, is_stateless: bool) -> Json:
    shown = {key: value for key, value in tool.definition.items() if key != "execution"}
    shown |= {"name": tool.name, "inputSchema": tool.shown_schema | {"type": "object"}}
    if tool.settings.description is not None:
        shown["description"] = tool.description
    hints = as_object(shown.get("annotations"))
    # An IDE may run what is marked read-only without asking, so the host decides that hint.
    if tool.is_write == (hints.get("readOnlyHint") is True):
        hints = shown["annotations"] = hints | {"readOnlyHint": not tool.is_write}
    if tool.effect == "destructive":
        shown["annotations"] = hints | {"destructiveHint": True}
    if not is_stateless and as_object(shown.get("outputSchema")).get("type") != "object":
        shown.pop("outputSchema", None)
    if find_mismatch(ToolShape, shown):  # a strict client would refuse the whole list for it
        plain = {"name": tool.name, "description": tool.description}
        return plain | {"inputSchema": tool.portable.schema}
    return {key: value for key, value in shown.items() if value is not None}
