"""Child calls: the calls that another call makes as its caller, such as a workflow's steps."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace

from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.progress import Progress
from trunkline.guard.failures import FailureDetails
from trunkline.sources.result import Result
from trunkline.store.rows import now
from trunkline_common.errors import Code
from trunkline_common.json_values import Json


class ChildCalls:
    """The way for one authorized call to make others, so that a restart repeats no write.

    Each child takes the whole pipeline, and its row names the parent. Its key comes from the
    parent's stored `Progress` and the step's id. So when the parent is called again after a wait
    or a crash, the journal answers for each write that was already made.
    """

    def __init__(
        self, run: Callable[[Call], Awaitable[Result]], parent: AuthorizedCall, progress: Progress
    ) -> None:
        self._run, self._parent, self._progress = run, parent, progress

    def key(self, step_id: str) -> str:
        """The same until the step has failed and is tried anew."""
        return f"{self._progress.nonce}/{step_id}/{self._progress.tries.get(step_id, 0)}"

    async def run(self, step_id: str, tool: str, arguments: Json, *, is_write: bool) -> Result:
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
        )
        result = await self._run(
            Call(caller, tool, arguments, step_id, reads_only=not parent.tool.is_write)
        )
        if result.is_stored_for_key and result.error:
            progress.written.discard(step_id)
        elif is_write and may_have_written(result):
            progress.written.add(step_id)
        return result


def may_have_written(result: Result) -> bool:
    error = result.error
    if error is None or error.code is Code.OUTCOME_UNKNOWN:
        return True
    return FailureDetails.of(error).step_statuses is not None  # a workflow that stopped partway
