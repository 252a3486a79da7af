"""Running the tool calls of one message. The react and skill modes share this."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from trunkline.agent import unfinished_work
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.choices import ask_for_model
from trunkline.agent.code_writes import run_write_of_code
from trunkline.agent.messages import CallAnswer, CallPart, ChatMessage
from trunkline.agent.states import Move, State
from trunkline.agent.tool_choice import ASK_USER
from trunkline.agent.write_keys import (
    assign_key,
    assign_signature,
    find_position_in_message,
    record_write,
)
from trunkline.calls.call import Call
from trunkline.calls.resolver import unwrap
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.failures import FailureDetails
from trunkline.sources.result import Result
from trunkline_common.errors import Code

_ALL_ANSWERED = Move(State.VALIDATING_RESULT, "every call has its result")


async def add_calls(active: ActiveRun, message: ChatMessage) -> None:
    """Add a message to the history with a key for each call. The next move stores the keys."""
    run, taken = active.run, defaultdict[str, list[int]](list)
    await _assign_missing_signatures(active, message.calls)
    unfinished_work.choose_batch(run)  # it may bring the positions of the calls that stopped
    for call in message.calls:
        call.position = find_position_in_message(run.writes, call.signature, taken[call.signature])
        taken[call.signature].append(call.position)
        await assign_key(active, call)
    run.usage.steps += 1
    run.writes.code_positions = {}
    run.context.history.append(message)


async def run_open_calls(
    active: ActiveRun, *, shorten: bool, on_result: Callable[[Result], None] = lambda _: None
) -> Move:
    """Reads run concurrently. With a write or a question among them, all run in order."""
    parts = active.run.context.open_calls
    await _assign_missing_signatures(active, parts)
    calls = [_make_call(active, part, shorten) for part in parts]
    tools = await asyncio.gather(*(active.deps.catalog.find(call.name) for call in calls))
    are_writes = [tool is not None and tool.is_write for tool in tools]
    jobs = list(zip(parts, calls, are_writes, strict=True))
    if not any(are_writes) and all(part.name != ASK_USER.name for part in parts):
        waits = await asyncio.gather(*(_run_call(active, *job, on_result) for job in jobs))
        return next(filter(None, waits), _ALL_ANSWERED)
    for part, call, is_write in jobs:
        if part.name == ASK_USER.name and not active.run.parent:
            wait = _ask_user(active, part)
        else:
            wait = await _run_call(active, part, call, is_write, on_result)
        if wait:
            return wait
        await active.save()
    return _ALL_ANSWERED


async def _assign_missing_signatures(active: ActiveRun, calls: list[CallPart]) -> None:
    unsigned = [call for call in calls if not call.signature]
    await asyncio.gather(*(assign_signature(active, one, one.given_arguments) for one in unsigned))


def _make_call(active: ActiveRun, part: CallPart, shorten: bool) -> Call:
    caller = active.caller(part.key, shorten=shorten)
    caller = replace(caller, run_inner_write=partial(run_write_of_code, active, part))
    call = Call(caller, part.name, part.given_arguments, part.id, part.cut_off, part.refusal)
    return unwrap(active.deps.catalog, call)


async def _run_call(
    active: ActiveRun,
    part: CallPart,
    call: Call,
    is_write: bool,
    on_result: Callable[[Result], None],
) -> Move | None:
    """Give the call its result, or return the move by which the run waits for approval."""
    result = await active.call(call)
    error = result.error
    if is_write:
        unfinished_work.note_result(active, part, result)
    needs_approval = error is not None and error.code is Code.APPROVAL_REQUIRED
    if error and needs_approval and (approval_id := FailureDetails.of(error).approval_id):
        active.run.wait.approval_ids.append(approval_id)
        return Move(State.WAITING_APPROVAL, f"{call.name} needs approval")
    part.answer = answer = active.record_result(call.name, result, is_write=is_write)
    on_result(result)
    if is_write and not call.reads_only:
        record_write(active, call.name, part, result)
        answer.is_replay = error is None and result.earlier_call is not None
    return None


def _ask_user(active: ActiveRun, part: CallPart) -> Move | None:
    """None if the call has no question. It then gets an error as its result."""
    arguments = parse_arguments(part.arguments)
    question = arguments.get("question")
    if not isinstance(question, str) or not question.strip():
        part.answer = CallAnswer(body="Give the `question`, as text.", status=Code.INVALID_ARGUMENT)
        return None
    ask_for_model(active.run, question, arguments)
    return Move(State.WAITING_INPUT, "the model asks the user")
