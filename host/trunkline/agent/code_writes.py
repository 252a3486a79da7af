"""The writes of code that a model wrote. They get the run's keys, as the model's own calls do.

A model mends code that failed and sends it again. To the host that is other code, which would
repeat the writes of the first.
"""

from dataclasses import replace

from trunkline.agent import unfinished_work
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.messages import CallPart
from trunkline.agent.write_keys import assign_signature, make_key, record_write
from trunkline.calls.call import Call
from trunkline.sources.result import Result
from trunkline_common.errors import Code
from trunkline_common.json_values import compact_json


async def run_write_of_code(
    active: ActiveRun, code: CallPart, position_in_code: int, call: Call
) -> Result:
    """Make one write of the model's call `code`, under a key of the run."""
    part = CallPart(name=call.name, id=code.id, arguments=compact_json(call.arguments))
    await assign_signature(active, part, call.arguments)
    part.position = _count_in_other_calls(active, code, part.signature) + position_in_code
    part.key = key = await make_key(active, part)
    caller = replace(call.caller, key=key.text, batch=key.batch, write_slot=str(key.position))
    result = await active.deps.pipeline.run(replace(call, caller=caller))
    unfinished_work.note_result(active, part, result)
    if result.error is None:
        positions = active.run.writes.code_positions.setdefault(code.id, {})
        positions[part.signature] = position_in_code + 1
    if not (result.error and result.error.code is Code.APPROVAL_REQUIRED):
        record_write(active, call.name, part, result)
    if result.error and result.is_stored_for_key:  # its next key must be the same after a crash
        await active.save()
    return result


def _count_in_other_calls(active: ActiveRun, code: CallPart, signature: str) -> int:
    """Identical writes of one message are separate, whichever of its calls makes them."""
    run = active.run
    direct = [
        one.position + 1 for one in run.context.history[-1].calls if one.signature == signature
    ]
    others = (counts for id_, counts in run.writes.code_positions.items() if id_ != code.id)
    return max(direct, default=0) + sum(counts.get(signature, 0) for counts in others)
