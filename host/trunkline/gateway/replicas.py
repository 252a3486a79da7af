"""The host's own questions, asked so that any replica can take the answer.

No call waits in memory between the rounds. The `requestState` names what waits in the store.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from mcp import MCPError, types

from trunkline.calls.call import Caller
from trunkline.calls.identity import request_digest
from trunkline.gateway import questions
from trunkline.guard.approvals import Approver, Question
from trunkline.sources.result import Result
from trunkline.store.store import Store
from trunkline_common.json_values import Json, as_object

PREFIX = "ask."
_KINDS = {
    "approve": ("approval_id", questions.approval),
    "repeat": ("call_id", questions.repetition),
}


async def call_in_rounds(
    params: Json, caller: Caller, store: Store, run: Callable[[Json, Caller], Awaitable[Result]]
) -> Result | Json:
    """The result, or the `input_required` result that asks."""
    subject = request_digest(params["name"], params.get("arguments") or None, caller.actor.person)[
        :16
    ]
    answered, answer = await _answer_in(params, subject, store)
    asked: dict[str, Question] = {}

    def asker(kind: str) -> Approver:
        async def ask(question: Question) -> bool | None:
            nonlocal answered
            if answered == kind:
                answered = None
                return answer
            asked[kind] = question
            return None

        return ask

    if "requestState" in params:
        params = {key: value for key, value in params.items() if key != "inputResponses"}
    result = await run(params, replace(caller, approve=asker("approve"), repeat=asker("repeat")))
    for kind, question in asked.items():
        field, form = _KINDS[kind]
        if waiting := result.error and result.error.details.get(field):
            state = f"{PREFIX}{kind}.{waiting}.{subject}"
            return {
                "resultType": "input_required",
                "inputRequests": form(question),
                "requestState": state,
            }
    return result


async def _answer_in(params: Json, subject: str, store: Store) -> tuple[str | None, bool | None]:
    """An answer counts only while what it was about still waits, so it cannot count twice."""
    if "requestState" not in params:
        return None, None
    _, kind, id_, about, *_ = [*params["requestState"].split("."), "", ""]
    if kind not in _KINDS or about != subject:
        raise MCPError(types.INVALID_PARAMS, "The requestState is not of this call.")
    if kind == "approve":
        request = await store.read(lambda t: t.approvals.get(id_))
        waits = request is not None and request.status == "pending"
    else:
        waits = await store.read(lambda t: t.journal.is_holding(id_))
    answer = questions.read_answer(as_object(params.get("inputResponses")))
    return (kind, answer) if waits else (None, None)
