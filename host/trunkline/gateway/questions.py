"""The host's own questions, "approve?" and "run it again?", as elicitation forms."""

from collections.abc import Callable

from mcp import MCPError

from trunkline.guard.approvals import Approver, Question
from trunkline.sources.channel import ClientChannel
from trunkline_common.json_values import Json, as_object

FormBuilder = Callable[[Question], dict[str, Json]]


def approval_form(question: Question) -> dict[str, Json]:
    return _form(question.summary, "Approve this call")


def repeat_form(question: Question) -> dict[str, Json]:
    warning = "This was sent before, got no answer, and may have happened. Run it again?"
    return _form(f"{warning} {question.summary}", "Run it again")


def make_approver(channel: ClientChannel, form: FormBuilder) -> Approver:
    async def ask(question: Question) -> bool | None:
        try:
            return read_answer(await channel.ask(form(question)))
        except MCPError:
            return None

    return ask


def read_answer(answers: Json) -> bool | None:
    answer = as_object(answers.get("confirm"))
    if answer.get("action") == "accept":
        confirmed = as_object(answer.get("content")).get("confirm")
        return confirmed if isinstance(confirmed, bool) else None
    return False if answer.get("action") == "decline" else None


def _form(message: str, title: str) -> dict[str, Json]:
    # Some clients accept a form with no fields without asking, so a yes needs a field.
    field = {"type": "boolean", "title": title}
    schema = {"type": "object", "properties": {"confirm": field}, "required": ["confirm"]}
    params = {"mode": "form", "message": message, "requestedSchema": schema}
    return {"confirm": {"method": "elicitation/create", "params": params}}
