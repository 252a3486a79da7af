"""The host's own questions, "approve?" and "run it again?", as elicitation forms."""

from collections.abc import Callable

from trunkline.guard.questions import AN_HOUR, Answer, Approver, Question
from trunkline.sources.channel import ClientChannel
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import RpcError

FormBuilder = Callable[[Question], dict[str, Json]]

_ONCE, _FOR_AN_HOUR = "this call only", "this tool for an hour"


def approval_form(question: Question) -> dict[str, Json]:
    allow = {"type": "string", "title": "Allow", "enum": [_ONCE, _FOR_AN_HOUR], "default": _ONCE}
    return _form(question.summary, "Approve this call", allow=allow)


def repeat_form(question: Question) -> dict[str, Json]:
    warning = "This was sent before, got no answer, and may have happened. Run it again?"
    return _form(f"{warning} {question.summary}", "Run it again")


def make_approver(channel: ClientChannel, form: FormBuilder) -> Approver:
    async def ask(question: Question) -> Answer:
        try:
            return read_answer(await channel.ask(form(question)))
        except RpcError:
            return None

    return ask


def read_answer(answers: Json) -> Answer:
    answer = as_object(answers.get("confirm"))
    if answer.get("action") == "accept":
        content = as_object(answer.get("content"))
        if (confirmed := content.get("confirm")) is True and content.get("allow") == _FOR_AN_HOUR:
            return AN_HOUR
        return confirmed if isinstance(confirmed, bool) else None
    return False if answer.get("action") == "decline" else None


def _form(message: str, title: str, **optional: Json) -> dict[str, Json]:
    # Some clients accept a form with no fields without asking, so a yes needs a field.
    field = {"type": "boolean", "title": title}
    schema = {
        "type": "object",
        "properties": {"confirm": field, **optional},
        "required": ["confirm"],
    }
    params = {"mode": "form", "message": message, "requestedSchema": schema}
    return {"confirm": {"method": "elicitation/create", "params": params}}
