"""Approval, and "run it again?", as a question in the IDE."""

from collections.abc import Callable

from mcp import MCPError

from trunkline.guard.approvals import Asker, Question
from trunkline.upstream.channel import Channel
from trunkline_common.json_values import as_object


def approver(channel: Channel, check: Callable[[Question], None]) -> Asker:
    """`check` raises if the call is no longer allowed, after the time that the answer took."""

    async def ask(question: Question) -> bool | None:
        answer = await _confirm(channel, question.summary, "Approve this call")
        check(question)
        return answer

    return ask


def repeater(channel: Channel, check: Callable[[Question], None]) -> Asker:
    async def ask(question: Question) -> bool | None:
        doubt = "This was sent before, got no answer, and may have happened. Run it again?"
        answer = await _confirm(channel, f"{doubt} {question.summary}", "Run it again")
        check(question)
        return answer

    return ask


async def _confirm(channel: Channel, message: str, title: str) -> bool | None:
    # Some clients accept a form with no fields by themselves, so a yes takes a field.
    field = {"type": "boolean", "title": title}
    schema = {"type": "object", "properties": {"confirm": field}, "required": ["confirm"]}
    params = {"mode": "form", "message": message, "requestedSchema": schema}
    try:
        answers = await channel.ask({"confirm": {"method": "elicitation/create", "params": params}})
    except MCPError:
        return None
    answer = answers["confirm"]
    if answer.get("action") == "accept":
        said = as_object(answer.get("content")).get("confirm")
        return said if isinstance(said, bool) else None
    return False if answer.get("action") == "decline" else None
