"""A write with an unknown outcome: what a model is told, and who can say what became of it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from trunkline.calls.call import Call, Caller, Cleared
from trunkline.calls.output import output_problem
from trunkline.calls.result import Result, text_block
from trunkline.catalog.names import hashed_name
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import check_may_decide
from trunkline.guard.permissions import Principal
from trunkline.store.rows import UNKNOWN, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

_ADVICE = "Do not send it again: check with a tool that reads, or tell the user."


def outcome_unknown(tool: Tool, call_id: str, reason: str) -> Failure:
    advice = _ADVICE
    if tool.idempotency_key:
        advice = "The very same call is safe to make again. Do not change its arguments."
    said = f"{tool.name} was sent, but {reason.rstrip('.')}. It may have happened. {advice}"
    return Failure(Code.OUTCOME_UNKNOWN, said, call_id=call_id)


def held(tool: Tool, call_id: str) -> Failure:
    said = f"Not sent: an identical call of {tool.name} got no answer, and may have happened."
    return Failure(Code.OUTCOME_UNKNOWN, f"{said} {_ADVICE}", call_id=call_id)


async def ask_status(
    write: Cleared, arguments: Json, run: Callable[[Call], Awaitable[Result]]
) -> Result | None:
    """A result for the write if its `status_tool` says "applied". Nothing else settles it."""
    tool, server = write.tool, write.tool.server
    status = tool.status_tool
    if status is None:
        return None
    taken = status.portable.schema["properties"]
    asked = {name: value for name, value in arguments.items() if name in taken}
    if not asked:  # its answer would not be about this write
        return None
    # The hashed name reaches the tool whether or not its plain one clashes.
    name = hashed_name(server.name, server.prefix, status.own_name)
    answer = await run(Call(Caller(write.caller.principal), name, asked))
    said = as_object(answer.data).get("status", answer.text.strip())
    if answer.error or said != "applied":
        return None
    text = f"{tool.name} was applied. Its answer was lost; {status.own_name} says: {answer.text}"
    raw: Json = {"content": [text_block(text)]}
    if tool.output_check and not await output_problem(tool, answer):
        raw["structuredContent"] = answer.data
    return Result(raw)


async def settle(store: Store, id_: str, who: Principal, *, applied: bool) -> None:
    """A person's word on an unknown outcome."""

    def job(t: "Transaction") -> None:
        t.journal.expire_leases()
        call = t.calls.get(storable(id_))
        if call is None:
            raise Failure(Code.NO_DATA, f"There is no call {id_}.")
        check_may_decide(who, call["principal"])
        if call["status"] != UNKNOWN or not t.journal.has(id_):
            state = call["note"] if call["status"] == UNKNOWN else call["status"]
            raise Failure(Code.CONFLICT, f"{id_} has no outcome to settle: it is {state}.")
        note = f"{who.name} settled it as {'applied' if applied else 'not applied'}"
        if applied:
            text = f"{call['tool']} was applied, as {who.name} confirmed. Its answer was lost."
            t.journal.confirm(id_, note, {"content": [text_block(text)]})
        else:
            for one in t.journal.tries_of(id_):
                t.journal.void(one, {"status": Code.UNAVAILABLE.value, "note": note})

    await store.write(job)
