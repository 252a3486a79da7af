"""Writes with an unknown outcome: what a model is told, and how they are settled."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from trunkline.calls.call import AuthorizedCall, Call, Caller
from trunkline.calls.result_check import output_problem
from trunkline.catalog.tool import Tool
from trunkline.guard.failures import DO_NOT_RESEND, denied
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import Policy
from trunkline.sources.result import Result, text_block
from trunkline.store.rows import (
    OK,
    UNKNOWN,
    CallEvent,
    CallOutcome,
    CallRow,
    events_disagree,
    new_event,
)
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction


def outcome_unknown(tool: Tool, call_id: str, reason: str) -> Failure:
    advice = DO_NOT_RESEND
    if tool.idempotency_key:
        advice = "The very same call is safe to make again. Do not change its arguments."
    message = f"{tool.name} was sent, but {reason.rstrip('.')}. It may have happened. {advice}"
    return Failure(Code.OUTCOME_UNKNOWN, message, call_id=call_id)


def held(tool: Tool, call_id: str) -> Failure:
    message = f"Not sent: an identical call of {tool.name} got no answer, and may have happened."
    return Failure(Code.OUTCOME_UNKNOWN, f"{message} {DO_NOT_RESEND}", call_id=call_id)


async def ask_status_tool(
    write: AuthorizedCall, arguments: Json, run: Callable[[Call], Awaitable[Result]]
) -> Result | None:
    """A result for the write if its `status_tool` says "applied". No other answer settles it."""
    tool, status = write.tool, write.tool.status_tool
    if status is None:
        return None
    accepted = status.portable.schema["properties"]
    passed = {name: value for name, value in arguments.items() if name in accepted}
    if not passed:  # its answer would not be about this write
        return None
    answer = await run(
        Call(Caller(write.actor, parent_id=write.trace.id), status.hashed_name, passed)
    )
    if answer.error or as_object(answer.data).get("status", answer.text.strip()) != "applied":
        return None
    text = f"{tool.name} was applied. Its answer was lost; {status.own_name} says: {answer.text}"
    raw: Json = {"content": [text_block(text)]}
    if tool.output_validator and not await output_problem(tool, answer):
        raw["structuredContent"] = answer.data
    return Result(raw)


def describe_decision(event: CallEvent) -> str:
    """The note for what a person decided."""
    if event["kind"] == "run_again":
        return f"{event['by']} chose to run it again"
    return f"{event['by']} settled it as {'applied' if event['status'] == OK else 'not applied'}"


def describe_late_answer(history: list[CallEvent], answer: CallEvent) -> str | None:
    """The note for an answer that came after a person's decision. None if there was none."""
    decisions = [event for event in history if event["kind"] in ("settled", "run_again")]
    if not decisions:
        return None
    decision = decisions[-1]
    joint = "but" if events_disagree([decision, answer]) else "and"
    return f"{describe_decision(decision)}, {joint} its answer came late: {answer['status']}"


async def settle(store: Store, policy: Policy, actor: Actor, id_: str, *, applied: bool) -> None:
    """Store what a person says became of a write whose outcome is unknown."""

    def job(t: "Transaction") -> None:
        t.journal.expire_leases()
        call = t.calls.get(id_)
        if call is None:
            raise Failure(Code.NO_DATA, f"There is no call {id_}.")
        if reason := policy.why_not_decide(actor, call["person"], call["principal"]):
            raise denied(reason)
        if call["status"] != UNKNOWN or not t.journal.was_sent(id_):
            raise Failure(Code.CONFLICT, _why_nothing_to_settle(t, actor, call))
        status = OK if applied else Code.UNAVAILABLE.value
        event = new_event("settled", status, by=actor.person)
        note = describe_decision(event)
        if applied:
            text = f"{call['tool']} was applied, as {actor.person} confirmed. Its answer was lost."
            t.journal.mark_applied(id_, note, event, {"content": [text_block(text)]})
        else:
            answer = f"It got no answer, and {actor.person} confirmed that it was not applied."
            outcome = CallOutcome(status=status, note=note, answer=answer)
            for one in t.journal.tries_of(id_):
                t.journal.add_event(one, event)
                t.journal.mark_not_applied(one, outcome)

    await store.write(job)


def _why_nothing_to_settle(t: "Transaction", actor: Actor, call: CallRow) -> str:
    start = f"{call['id']} has no outcome to settle"
    if writes := t.calls.to_settle(call["id"]):
        return f"{start}: it waits for {', '.join(writes)}. Settle that instead."
    if call["history"]:
        return f"{start}: it is settled already."
    if call["status"] == UNKNOWN or not actor.may_see_records_of(call["person"]):
        return f"{start}."
    return f"{start}: it is {call['status']}."
