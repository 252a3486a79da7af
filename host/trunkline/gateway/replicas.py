"""The host's own questions, asked so that any replica can take the answer.

No call waits in memory between the rounds. The `requestState` names what waits in the store:
it is `ask.KIND.ID.DIGEST`, with the id of an approval or of a write whose outcome is unknown.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from trunkline.calls.call import Caller
from trunkline.calls.identity import request_digest
from trunkline.gateway import questions
from trunkline.gateway.results import input_required
from trunkline.guard.failures import FailureDetails
from trunkline.guard.permissions import Actor
from trunkline.guard.questions import Answer, Approver, Question
from trunkline.sources.result import Result
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import INVALID_PARAMS, RpcError

if TYPE_CHECKING:
    from trunkline.calls.pipeline import CallPipeline
    from trunkline.guard.approvals import Approvals

STATE_PREFIX = "ask."

_Kind = Literal["approve", "repeat"]
_Subject = tuple[_Kind, str | None]
"""What a question is about: its kind, and its id."""


class ReplicatedQuestions:
    """Runs a call on a replica, and turns the host's question into an `input_required` result."""

    def __init__(self, approvals: "Approvals", pipeline: "CallPipeline") -> None:
        self._approvals, self._pipeline = approvals, pipeline

    async def call(
        self, params: Json, caller: Caller, run: Callable[[Json, Caller], Awaitable[Result]]
    ) -> Result | Json:
        """The call's result, or the `input_required` result with a question."""
        arguments = params.get("arguments") or None
        digest = request_digest(params["name"], arguments, caller.actor.person)[:16]
        answers: dict[_Subject, Answer] = {}
        if "requestState" in params:
            answers = await self._read_answers(params, digest)
            params = {key: value for key, value in params.items() if key != "inputResponses"}
        unanswered: dict[_Subject, Question] = {}

        def make_approver(kind: _Kind) -> Approver:
            """A workflow or code may ask several questions. An answer is only for the one shown."""

            async def ask(question: Question) -> Answer:
                if (kind, question.id) in answers:
                    return answers.pop((kind, question.id))
                unanswered[kind, question.id] = question
                return None

            return ask

        caller = replace(caller, approve=make_approver("approve"), repeat=make_approver("repeat"))
        result = await run(params, caller)
        await self._store_unused(answers, caller.actor)
        if result.error is None:
            return result
        details = FailureDetails.of(result.error)
        for (kind, id_), question in unanswered.items():
            if kind == "approve":
                awaited, form = details.approval_id, questions.approval_form
            else:
                awaited, form = details.call_id, questions.repeat_form
            if id_ == awaited:
                return input_required(form(question), f"{STATE_PREFIX}{kind}.{id_}.{digest}")
        return result

    async def _store_unused(self, answers: dict[_Subject, Answer], actor: Actor) -> None:
        """Of two identical calls that wait, the other may have run. A yes is kept for its own."""
        for (kind, id_), answer in answers.items():
            if kind == "approve" and id_ and answer:
                with suppress(Failure):
                    await self._approvals.approve(actor, id_, None if answer is True else answer)

    async def _read_answers(self, params: Json, digest: str) -> dict[_Subject, Answer]:
        """An answer counts only while its subject still waits, so it cannot count twice."""
        _, kind, id_, state_digest, *_ = [*params["requestState"].split("."), "", ""]
        if kind not in ("approve", "repeat") or state_digest != digest:
            raise RpcError(INVALID_PARAMS, "The requestState belongs to another call.")
        if kind == "approve":
            is_waiting = await self._approvals.is_pending(id_)
        else:
            is_waiting = await self._pipeline.is_holding(id_)
        if not is_waiting:
            return {}
        return {(kind, id_): questions.read_answer(as_object(params.get("inputResponses")))}
