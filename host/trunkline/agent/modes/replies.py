"""Handling a model's reply, for every mode that has a model."""

import re
import secrets

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.context_window import ask_main_model
from trunkline.agent.messages import ChatMessage
from trunkline.agent.model_requests import ModelReply
from trunkline.agent.outcome import Problem
from trunkline.agent.states import Move, State, StopRun
from trunkline.dialects.endings import Ending
from trunkline.dialects.reader import MAX_CALLS
from trunkline.guard.arguments import parse_arguments
from trunkline_common.errors import Failure
from trunkline_common.json_values import compact_json

_MAX_CALLS_RUN = 50
_VALID_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_WARNINGS = {
    Ending.OUT_OF_TOKENS: "The model ran out of tokens, so the answer is cut off.",
    Ending.REFUSED: "The reply ended in a refusal ({reason}), so the answer may be cut off.",
    Ending.UNKNOWN: "The model's reply ended with “{reason}”, so the answer may be cut off.",
}


def normalize_calls(reply: ModelReply, history: list[ChatMessage]) -> ChatMessage:
    """Make the message one that every provider accepts in a history, and return it.

    Ids become unique and short, names become plain ASCII, and arguments become a JSON object.
    """
    message, calls = reply.message, reply.message.calls
    if len(calls) > MAX_CALLS:
        raise StopRun(
            Problem("model_failed"),
            f"The model made over {MAX_CALLS:,} calls at once.",
            "Make the task smaller.",
        )
    for call in calls[_MAX_CALLS_RUN:]:
        call.refusal = f"Not run: a reply may have {_MAX_CALLS_RUN} calls. Make this one again."
    used_ids = {call.id for earlier in history for call in earlier.calls}
    for call in calls:
        if call.id in used_ids or not _VALID_CALL_ID.fullmatch(call.id):
            call.id = f"call_{secrets.token_hex(6)}"
        used_ids.add(call.id)
        call.name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
        # Empty arguments mean `{}`, unless the reply was cut just before them.
        if reply.ending is not Ending.WHOLE and not call.arguments.strip():
            call.cut_off = reply.ending is Ending.OUT_OF_TOKENS or call is calls[-1]
        try:
            call.arguments = compact_json(parse_arguments(call.arguments))
        except Failure:
            call.invalid_arguments, call.arguments = call.arguments, "{}"
    if reply.ending is Ending.OUT_OF_TOKENS and calls and message.parts[-1] is calls[-1]:
        calls[-1].cut_off = True
    return message


def accept_answer(active: ActiveRun, reply: ModelReply) -> Move:
    """Take the reply's text as the run's answer."""
    active.run.context.history.append(reply.message)
    active.run.output.answer = reply.message.text.strip()
    active.run.output.is_cut_off = reply.ending > Ending.UNKNOWN
    if warning := _WARNINGS.get(reply.ending):
        active.warn("cut_off", warning.format(reason=reply.finish_reason[:100]))
    return Move(State.VERIFYING, "the model answers")


def explain_empty_reply(reply: ModelReply) -> str:
    if reply.ending is Ending.OUT_OF_TOKENS:
        return "The model gave no answer within `max_tokens`, which its thinking counts against."
    return "The model gave no answer."


async def ask_for_answer(active: ActiveRun) -> Move:
    """Ask the model, with no tools, for the answer to work that is done."""
    reply = await ask_main_model(active, ())
    if not reply.message.text.strip():
        advice = f"`trunkline runs show {active.run.id}` shows the steps."
        raise StopRun(Problem("model_failed"), explain_empty_reply(reply), advice)
    reply.message.remove_calls()
    return accept_answer(active, reply)
