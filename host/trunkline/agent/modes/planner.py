"""The request to the planner model."""

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.context_window import stop_for_failure
from trunkline.agent.data import RunData
from trunkline.agent.messages import ChatMessage
from trunkline.agent.model_requests import ModelError, ModelRequest, OfferedTool
from trunkline.agent.modes.replies import normalize_calls
from trunkline.agent.outcome import Problem
from trunkline.agent.states import State, StopRun
from trunkline.agent.tool_choice import ASK_USER, tools_that_fit
from trunkline.calls.exposure import MAX_QUERY_CHARS, describe, tokens_of
from trunkline.catalog.tool import Tool
from trunkline_common.json_values import compact_json

_TEXT = {"type": "string"}
_STEP = {
    "id": _TEXT,
    "tool": _TEXT,
    "arguments": {"type": "object"},
    "each": {"type": "string", "description": "A list. The tool is called for each item."},
    "goal": {"type": "string", "description": "In place of a tool: a task for a sub-agent."},
    "needs": {"type": "array", "items": _TEXT},
    "optional": {"type": "boolean"},
    "timeout": {"type": "number"},
}
_STEPS = {"type": "array", "items": {"type": "object", "properties": _STEP, "required": ["id"]}}
SUBMIT_PLAN = OfferedTool(
    "submit_plan",
    "Hand in the steps.",
    {"type": "object", "properties": {"steps": _STEPS}, "required": ["steps"]},
)
_INSTRUCTIONS = """\
Plan the user's task as the fewest steps, and call submit_plan. Code runs them, side by side \
unless one `needs` another. An argument may hold ${{ steps.ID.field }}, a field of an earlier \
result, or ${{ steps.ID.text }}. Where what to do depends on reading a result, give a `goal`.
To call a tool for every item of a list, give one step `each`, such as steps.ID.field or \
['a', 'b'], and put ${{ item }} or ${{ item.field }} in its arguments. It gives steps.ID.results.
The tools that a step may name:"""
_MAX_FOUND_TOOLS = 20
_MAX_EARLIER_MESSAGES = 6
_WINDOW_SHARE_FOR_TOOLS = 0.4


async def ask_planner(active: ActiveRun, messages_so_far: list[ChatMessage]) -> ChatMessage:
    run, models = active.run, active.deps.models
    if why := models.why_unavailable("planner"):
        raise StopRun(
            Problem("no_model"),
            "This request needs a planner model.",
            why,
            resume_at=State.PLANNING,
        )
    tools = [compact_json(describe(tool)) for tool in await _choose_tools(active)]
    instructions = "\n".join([run.instructions, _INSTRUCTIONS, *tools])
    messages = [ChatMessage.of("user", _describe_task(run)), *messages_so_far]
    request = ModelRequest(instructions, messages, [SUBMIT_PLAN, ASK_USER])
    try:
        return normalize_calls(await models.ask("planner", request, run.usage), messages)
    except ModelError as error:
        raise stop_for_failure(active, "The planner", error) from None


async def _choose_tools(active: ActiveRun) -> list[Tool]:
    catalog, exposure = active.deps.catalog, active.deps.exposure
    await catalog.discover(retry=False)
    tools = await exposure.permitted(active.actor)
    room = active.deps.models.context_window("planner") * _WINDOW_SHARE_FOR_TOOLS
    if exposure.uses_search(tools) or sum(map(tokens_of, tools)) > room:
        query = active.run.goal[:MAX_QUERY_CHARS]
        found = await exposure.search(
            active.actor, query, _MAX_FOUND_TOOLS, wait=True, learn=True, run_id=active.run.id
        )
        tools = [catalog.tools[one["name"]] for one in found["tools"]]
    return tools_that_fit(tools, room)


def _describe_task(run: RunData) -> str:
    """The request, after what the planner must know of the conversation before it."""
    context, request = run.context, run.goal
    earlier: list[ChatMessage] = []
    for message in context.history:
        if message.is_current_request:
            request = message.text
            break
        earlier.append(message)
    lines = [context.summary]
    for message in earlier[-_MAX_EARLIER_MESSAGES:]:
        if message.text:
            lines.append(f"{message.role}: {message.text[:1000]}")
    for write in context.unknown_writes.values():
        lines.append(f"OUTCOME_UNKNOWN, never to be repeated: {write}")
    return "\n".join(filter(None, [*lines, request]))
