"""Child calls: the calls that another call makes as its caller, such as a workflow's steps."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import anyio

from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.progress import Progress
from trunkline.guard.failures import FailureDetails
from trunkline.guard.timeouts import has_timed_out
from trunkline.sources.result import Result
from trunkline.store.rows import now
from trunkline_common.errors import Code
from trunkline_common.json_values import Json

_CANCEL_WAIT_SECONDS = 2

RunCall = Callable[[Call], Awaitable[Result]]


class ChildCalls:
    """The way for one authorized call to make others, so that a restart repeats no write.

    Each child takes the whole pipeline, and its row names the parent. Its key comes from the
    parent's stored `Progress` and the step's id. So when the parent is called again after a wait
    or a crash, the journal answers for each write that was already made.
    """

    def __init__(self, run: RunCall, parent: AuthorizedCall, progress: Progress) -> None:
        self._run, self._parent, self._progress = run, parent, progress

    def key(self, step_id: str) -> str:
        """The same until the step has failed and is tried anew."""
        return f"{self._progress.nonce}/{step_id}/{self._progress.tries.get(step_id, 0)}"

    def make_call(self, step_id: str, tool: str, arguments: object) -> Call:
        parent, progress = self._parent, self._progress
        caller = replace(
            parent.caller,
            parent_id=parent.trace.id,
            approved_by=parent.trace.approved_by or parent.caller.approved_by,
            key=self.key(step_id),
            batch=progress.nonce,
            write_slot=f"{progress.nonce}/{step_id}",
            arrived=now(),
            shorten=False,
            identical_calls=Counter[str](),
            run_inner_write=None,
            on_send=None,
        )
        return Call(caller, tool, arguments, step_id, reads_only=not parent.tool.is_write)

    async def run(self, step_id: str, tool: str, arguments: Json, *, is_write: bool) -> Result:
        call = self.make_call(step_id, tool, arguments)
        return await (self.write(call) if is_write else self.read(call))

    async def read(self, call: Call) -> Result:
        return await self._run(call)

    async def write(self, call: Call, position: int | None = None) -> Result:
        """`position` is among the parent's identical writes. It is for `Caller.run_inner_write`."""
        run, step_id = self._run, call.tool_call_id or ""
        if position is not None and (run_inner_write := self._parent.caller.run_inner_write):
            run = partial(run_inner_write, position)
        result = await _run_past_cancellation(run, call)
        if result.is_stored_for_key and result.error:
            self._progress.written.discard(step_id)
        elif may_have_written(result):
            self._progress.written.add(step_id)
        return result


def may_have_written(result: Result) -> bool:
    error = result.error
    if error is None or error.code is Code.OUTCOME_UNKNOWN:
        return True
    return FailureDetails.of(error).stopped_partway


def is_known_not_written(result: Result) -> bool:
    """Whether a failure shows that no earlier try with the same key was applied either.

    The journal has stored it, or a person was asked, which comes after the look in the journal.
    """
    if result.error is None or may_have_written(result):
        return False
    details = FailureDetails.of(result.error)
    return result.is_stored_for_key or bool(details.approval_id or details.refused_approval)


async def _run_past_cancellation(run: RunCall, call: Call) -> Result:
    """A write that was sent gets a little time for its answer before it is cancelled too.

    In a loop of writes one is nearly always under way. If its outcome became unknown, the parent
    could not go on until a person had settled it.
    """
    sent = asyncio.Event()
    task = asyncio.ensure_future(run(replace(call, caller=replace(call.caller, on_send=sent.set))))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            try:
                if sent.is_set() and not has_timed_out():
                    await asyncio.wait([task], timeout=_CANCEL_WAIT_SECONDS)
            finally:
                task.cancel()
            await asyncio.wait([task])
        raise
