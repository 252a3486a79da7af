"""Approval, and "run it again?", as a question in the IDE."""

from collections.abc import Callable

from mcp import MCPError

from trunkline.guard.approvals import Approver, Question
from trunkline.sources.channel import ClientChannel
from trunkline_common.json_values import Json, as_object

Form = Callable[[Question], dict[str, Json]]


def approval(question: Question) -> dict[str, Json]:
    return _form(question.summary, "Approve this call")


def repetition(question: Question) -> dict[str, Json]:
    doubt = "This was sent before, got no answer, and may have happened. Run it again?"
    return _form(f"{doubt} {question.summary}", "Run it again")


def asker(channel: ClientChannel, form: Form) -> Approver:
    async def ask(question: Question) -> bool | None:
        try:
            return read_answer(await channel.ask(form(question)))
        except MCPError:
            return None

    return ask


def read_answer(answers: Json) -> bool | None:
    answer = as_object(answers.get("confirm"))
    if answer.get("action") == "accept":
        said = as_object(answer.get("content")).get("confirm")
        return said if isinstance(said, bool) else None
    return False if answer.get("action") == "decline" else None


def _form(message: str, title: str) -> dict[str, Json]:
    # Some clients accept a form with no fields by themselves, so a yes takes a field.
    field = {"type": "boolean", "title": title}
    schema = {"type": "object", "properties": {"confirm": field}, "required": ["confirm"]}
    params = {"mode": "form", "message": message, "requestedSchema": schema}
    return {"confirm": {"method": "elicitation/create", "params": params}}
