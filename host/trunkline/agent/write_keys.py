"""The keys of a run's calls. The journal runs a write once for each key, so they prevent repeats.

Identical calls have the same signature. Identical writes that are all meant, such as two in one
message, have different positions. A key is made of the run's batch, the number of failed tries
and the position. Keys are stored in the journal, so their form must not change.
"""

from collections.abc import Sequence

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import RunWrites
from trunkline.agent.messages import CallKey, CallPart
from trunkline.agent.old_formats import move_old_try_count
from trunkline.agent.unfinished_work import choose_batch
from trunkline.calls.call import Call
from trunkline.calls.identity import request_digest
from trunkline.calls.resolver import unwrap
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.failures import FailureDetails
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure

_SIGNATURE_CHARS = 16


async def assign_signature(active: ActiveRun, part: CallPart, arguments: object) -> None:
    """For a write, the journal's fingerprint decides what is identical."""
    call = Call(active.caller(None), part.name, arguments)
    fingerprint = await active.deps.authorizer.fingerprint_of(call)
    call = unwrap(active.deps.catalog, call)
    try:
        parsed = parse_arguments(call.arguments)
    except Failure:
        parsed = str(call.arguments)
    if fingerprint is None:
        part.signature = "other:" + request_digest(call.name, parsed)[:_SIGNATURE_CHARS]
        return
    part.signature, part.has_fingerprint = fingerprint[:_SIGNATURE_CHARS], True
    tool = active.deps.catalog.find_known(call.name)
    part.makes_calls = tool is not None and tool.makes_calls
    move_old_try_count(active.run.writes, call.name, parsed, _write_id(part.signature, 0))


def find_position_in_message(writes: RunWrites, signature: str, taken: Sequence[int]) -> int:
    """A model that makes a call again most likely means the one that failed."""
    candidates = [*writes.failed_positions.get(signature, []), *range(len(taken) + 1)]
    return next(position for position in candidates if position not in taken)


async def assign_key(active: ActiveRun, call: CallPart) -> None:
    call.key = await make_key(active, call)
    active.run.writes.tool_call_ids.append(call.id)


async def make_key(active: ActiveRun, call: CallPart) -> CallKey:
    """An identical write gets the same key, unless it failed or the user has replied since."""
    run, position, batch = active.run, call.position, choose_batch(active.run)
    if active.parent_link.position_in_plan and call.has_fingerprint:
        position = await active.parent_link.position_in_plan(call.signature, position)
    tries = run.writes.failed_tries.get(_write_id(call.signature, call.position), 0)
    return CallKey(batch=batch, failed_tries=tries, position=position)


def record_write(active: ActiveRun, name: str, call: CallPart, result: Result) -> None:
    """A write that its server failed gets a new key. A refused tool is not called again."""
    assert call.key
    run, writes, error = active.run, active.run.writes, result.error
    signature_and_key = f"{call.signature}/{call.key.text}"
    failed = writes.failed_positions.setdefault(call.signature, [])
    failed[:] = [position for position in failed if position != call.position]
    if error is None:
        # A replay that the run has no record of is its own call, made again after a crash.
        if result.earlier_call and signature_and_key in writes.written:
            writes.skipped_repeats.append(result.earlier_call)
        writes.written.add(signature_and_key)
        active.add_evidence(call.arguments)
        return
    if error.code is Code.OUTCOME_UNKNOWN:
        writes.written.add(signature_and_key)
        id_ = str(FailureDetails.of(error).call_id)
        run.context.unknown_writes[id_] = describe_unknown_write(name, call.arguments, id_)
    elif result.is_stored_for_key:
        failed.append(call.position)
        write_id = _write_id(call.signature, call.position)
        writes.failed_tries[write_id] = writes.failed_tries.get(write_id, 0) + 1
    elif signature_and_key not in writes.written:
        failed.append(call.position)
    if error.code is Code.PERMISSION_DENIED:
        writes.refused_tools.setdefault(name, error.message[:300])


def describe_unknown_write(tool: str, arguments: str, call_id: str) -> str:
    """A line for the model."""
    return f"{tool}({arguments[:300]}), call {call_id}"


def _write_id(signature: str, position: int) -> str:
    return f"{signature}/{position}"
