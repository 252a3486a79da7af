"""The tools that a model is given. They rarely change during a run."""

from dataclasses import dataclass
from typing import Any

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents.commands import find_actions, split_steps
from trunkline.agent.model_requests import OfferedTool
from trunkline.agent.resource_offer import should_offer_read_resource
from trunkline.calls.exposure import MAX_QUERY_CHARS, tokens_of
from trunkline.catalog.builtin import LOAD_SKILL, READ_RESOURCE, READ_RESULT
from trunkline.catalog.tool import Tool
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import is_array, is_object

ASK_USER = OfferedTool(
    "ask_user",
    "Ask the user one question, and wait. Only if a needed input cannot be inferred, the request "
    "could mean different actions, or an action cannot be undone.",
    {
        "type": "object",
        "properties": {
            "question": {"type": "string"},
            "choices": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["question"],
    },
)

_WINDOW_SHARE_FOR_TOOLS = 0.3
_MIN_ROOM_TO_SEARCH = 10_000
_MAX_CANDIDATES, _MAX_FOUND_TOOLS = 20, 6
_MAX_STEPS_SEARCHED = 3
_MIN_HIDDEN_LIMIT = 1000


@dataclass(frozen=True)
class ToolChoice:
    """The tools that a run is offered."""

    names: list[str] | None = None
    """None leaves the choice to the registry's `expose`."""
    hint: str = ""
    """Text for a model that must search for its tools."""


async def choose_tools(active: ActiveRun, preferred: list[str]) -> ToolChoice:
    exposure = active.deps.exposure
    await active.deps.catalog.discover(retry=False)
    tools = await exposure.permitted(active.actor)
    room = active.deps.models.context_window("main") * _WINDOW_SHARE_FOR_TOOLS
    uses_search = exposure.uses_search(tools)
    if not uses_search and not preferred and sum(map(tokens_of, tools)) <= room:
        return ToolChoice()
    query = active.run.goal[:MAX_QUERY_CHARS]
    can_search = uses_search and room > _MIN_ROOM_TO_SEARCH
    # A small model rarely searches again, so its ranking must not be by keywords alone.
    found = await exposure.search(
        active.actor, query, _MAX_CANDIDATES, wait=not can_search, learn=True, run_id=active.run.id
    )
    if can_search and not preferred:
        lines = ["These tools may fit. describe_tools gives their arguments."]
        lines += [
            f"- {tool['name']}: {tool['description']}" for tool in found["tools"][:_MAX_FOUND_TOOLS]
        ]
        return ToolChoice(hint="\n".join(lines))
    by_name = {tool.name: tool for tool in tools}
    ranked = [by_name[tool["name"]] for tool in found["tools"] if tool["name"] in by_name]
    by_step = await _best_for_each_step(active, query)
    names = dict.fromkeys(
        [*preferred, *by_step, *(tool.name for tool in _shortlist(ranked, query))]
    )
    chosen = tools_that_fit([by_name[name] for name in names if name in by_name], room)
    return ToolChoice([tool.name for tool in chosen])


async def _best_for_each_step(active: ActiveRun, request: str) -> list[str]:
    """In "read the notes and list their tickets", one step's words outweigh the other's."""
    steps = [step for step in split_steps(request) if step.strip()]
    if not 1 < len(steps) <= _MAX_STEPS_SEARCHED:
        return []
    search = active.deps.exposure.search
    found = [await search(active.actor, step, 1, wait=False) for step in steps]
    return [tool["name"] for one in found for tool in one["tools"]]


def _shortlist(ranked: list[Tool], request: str) -> list[Tool]:
    """A small model rarely searches, so a few tools must cover the request from several sides.

    After the two best come the best of each other source. Writes come last unless one is ordered.
    """
    if not find_actions(request):
        ranked = sorted(ranked, key=lambda tool: tool.is_write)
    best_of_source = {tool.source.name: tool for tool in reversed(ranked)}
    others = [tool for tool in ranked if best_of_source[tool.source.name] is tool]
    by_name = {tool.name: tool for tool in [*ranked[:2], *others[:4], *ranked]}
    return list(by_name.values())[:_MAX_FOUND_TOOLS]


def tools_that_fit(tools: list[Tool], tokens: float) -> list[Tool]:
    """The first ones, as many as fit."""
    for index, tool in enumerate(tools):
        tokens -= tokens_of(tool)
        if tokens <= 0:
            return tools[:index]
    return tools


async def list_offered_tools(active: ActiveRun, chosen: list[str] | None) -> list[OfferedTool]:
    catalog = active.deps.catalog
    await catalog.discover(retry=False)
    shown = await active.deps.exposure.shown(active.actor, shortens=True, chosen=chosen)
    if chosen is not None and not _has_handle(active):  # a small model takes it for a file reader
        shown = [tool for tool in shown if tool.name != READ_RESULT]
    offered = list(map(_as_offered, shown))
    if guides := active.deps.skills.guides(active.actor.principal):
        offered.append(_loader_of(guides, catalog.builtins[LOAD_SKILL]))
    if should_offer_read_resource(active, _user_texts(active)):
        offered.append(_as_offered(catalog.builtins[READ_RESOURCE]))
    if active.run.parent is None:
        offered.append(ASK_USER)
    return offered


def _loader_of(guides: list[Skill], load_skill: Tool) -> OfferedTool:
    """With any name allowed, a small model takes this tool for a file reader."""
    schema = load_skill.portable.schema
    name = {"type": "string", "enum": [guide.name for guide in guides]}
    schema = schema | {"properties": schema["properties"] | {"name": name}}
    return OfferedTool(load_skill.name, load_skill.description, schema)


def _user_texts(active: ActiveRun) -> list[str]:
    """The request, and the replies to the model's questions."""
    questions = (call for call in active.run.context.calls if call.name == ASK_USER.name)
    return [active.run.goal, *(call.answer.text for call in questions if call.answer)]


def _has_handle(active: ActiveRun) -> bool:
    context = active.run.context
    texts = [message.text for message in context.history]
    texts += [call.answer.text for call in context.calls if call.answer]
    is_compacted = context.summary or context.call_notes or context.user_notes
    return bool(is_compacted or active.run.options.file) or any("res_" in text for text in texts)


def _as_offered(tool: Tool) -> OfferedTool:
    return OfferedTool(tool.name, tool.description, _without_large_limits(tool.portable.schema))


def _without_large_limits(schema: Any) -> Any:
    """llama.cpp expands a length limit in its grammar, and fails if the limit is large.

    The guards still check each call against these limits.
    """
    if is_array(schema):
        return list(map(_without_large_limits, schema))
    if not is_object(schema):
        return schema
    return {
        key: _without_large_limits(value)
        for key, value in schema.items()
        if not (
            key in ("maxLength", "maxItems")
            and isinstance(value, int)
            and value >= _MIN_HIDDEN_LIMIT
        )
    }
