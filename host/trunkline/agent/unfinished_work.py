"""A workflow or code that stopped after a write, and that a later turn may continue.

Each turn has a batch of keys of its own, so the same call would repeat the writes. Nothing shows
whether the user means "go on" or "do it again". So later turns take the batch of the turn that
stopped, until one has used it, and that turn's answer says so. The next one starts anew.
"""

from datetime import timedelta

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import RunData
from trunkline.agent.messages import CallPart, UnfinishedWork
from trunkline.agent.states import State
from trunkline.guard.failures import FailureDetails, must_wait
from trunkline.sources.result import Result
from trunkline.store.retries import KEPT_AFTER_WRITE
from trunkline.store.rows import now


def choose_batch(run: RunData) -> str:
    """The batch of this turn's keys. It is chosen once."""
    writes, work = run.writes, run.context.unfinished
    if run.batch not in writes.batches:
        writes.batches[run.batch] = run.batch
        if work and work.until > now():
            writes.batches[run.batch] = work.batch
            writes.failed_tries = work.failed_tries | writes.failed_tries
            writes.failed_positions |= {name: list(at) for name, at in work.positions.items()}
    return writes.batches[run.batch]


def note_result(active: ActiveRun, call: CallPart, result: Result) -> None:
    """For the result of any write of the run."""
    run, error = active.run, result.error
    if result.is_unfinished or (error and FailureDetails.of(error).has_written):
        waits = error is not None and must_wait(error)
        window = timedelta(seconds=active.deps.registry.settings.limits.approval_seconds)
        _add(run, call, KEPT_AFTER_WRITE if waits else window)
    elif error is None and (work := run.context.unfinished):
        _note_success(run, work, call, is_replay=result.earlier_call is not None)


def hand_over(last: RunData) -> None:
    """Before the next run of the conversation takes the context of `last`."""
    if last.state is State.CALLING_TOOL:  # it was cancelled, or its process died
        for call in last.context.open_calls:
            if call.makes_calls:
                _add(last, call, KEPT_AFTER_WRITE)
    if work := last.context.unfinished:
        work.failed_tries |= last.writes.failed_tries


def _add(run: RunData, call: CallPart, lifetime: timedelta) -> None:
    assert call.key
    work = run.context.unfinished
    if work is None or work.batch != call.key.batch:
        work = run.context.unfinished = UnfinishedWork(batch=call.key.batch, until=now())
    work.until = now() + lifetime
    work.positions[call.signature] = sorted(
        {*work.positions.get(call.signature, ()), call.position}
    )


def _note_success(run: RunData, work: UnfinishedWork, call: CallPart, *, is_replay: bool) -> None:
    assert call.key
    is_later_turn = call.key.batch != run.batch
    positions = work.positions.get(call.signature, [])
    is_same_call = call.position in positions
    if is_later_turn and (is_same_call or is_replay):
        run.writes.has_continued = True
    is_mended_code = not is_later_turn and call.id in run.writes.code_positions
    if is_same_call:
        positions.remove(call.position)
    if not any(work.positions.values()) or (not is_same_call and (is_replay or is_mended_code)):
        run.context.unfinished = None
