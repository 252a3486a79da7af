"""The pipeline. Every call takes it, from any front end to any source."""

import asyncio
from collections.abc import Sequence

from trunkline.calls.after_hooks import run_after_hooks
from trunkline.calls.approval_step import ApprovalStep
from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.calls.cache import ReadCache
from trunkline.calls.call import AuthorizedCall, Call
from trunkline.calls.call_order import find_predecessors
from trunkline.calls.duplicates import DuplicateCheck
from trunkline.calls.internal_sources import InternalSource
from trunkline.calls.journal import Journal
from trunkline.calls.long_results import LongResults
from trunkline.calls.resolver import unwrap
from trunkline.calls.resource_links import ResourceLinks
from trunkline.calls.sender import Sender
from trunkline.calls.write_step import WriteStep
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.catalog.tool import Tool
from trunkline.guard.policy import CurrentPolicy
from trunkline.guard.reasons import hide_store_reason
from trunkline.sources.result import Result
from trunkline.store.store import Store
from trunkline_common.errors import Failure


class CallPipeline:
    """The only way to call a tool."""

    def __init__(
        self,
        policy: CurrentPolicy,
        catalogs: Catalogs,
        store: Store,
        authorizer: Authorizer,
        approval_step: ApprovalStep,
        audit_log: AuditLog,
        long_results: LongResults,
        links: ResourceLinks,
        *,
        owns_loop: bool = False,
    ) -> None:
        """`owns_loop` says that the event loop runs nothing but calls, as a gateway's does."""
        self._policy, self._catalogs = policy, catalogs
        self._authorizer, self._approval_step = authorizer, approval_step
        self._audit_log, self._long_results, self._links = audit_log, long_results, links
        self._cache = ReadCache(store)
        self._sender = Sender(audit_log.telemetry)
        self._journal = Journal(store, audit_log, self._sender, self.run, owns_loop=owns_loop)
        duplicates = DuplicateCheck(self._journal, store, audit_log)
        self._writes = WriteStep(
            catalogs.shared, store, duplicates, approval_step, self._journal, self._cache
        )

    async def run(self, call: Call, *, for_model: bool = False) -> Result:
        """Authorize, execute, record and shape. A failure is returned as a result too.

        `for_model` says that only the result's content is read, so that must hold all the data.
        """
        call = unwrap(self._catalogs.shared, call)
        with self._audit_log.recording(call) as trace:
            try:
                authorized = await self._authorizer.authorize(trace)
                trace.result = await self._execute(authorized)
                self._links.note_result(call.caller, authorized.tool, trace.result)
            except Failure as failure:
                trace.result = Result.failed(hide_store_reason(call.actor, failure))
        result = trace.result
        if call.caller.parent_id and trace.tool and not result.error:
            self._note_in_parent(call.caller.parent_id, {trace.tool.name, *trace.inner_tools})
        if for_model and result.data is not None:
            result = await asyncio.to_thread(result.with_data_in_content)
        result = self._policy().masks.of(call.actor.person).result_for_model(result)
        return await self._long_results.shorten(trace, result)

    async def _execute(self, call: AuthorizedCall) -> Result:
        if isinstance(call.tool.source, InternalSource):  # any call that it makes comes to `run`
            return await run_after_hooks(call, await call.tool.source.call(call))
        if call.tool.is_write:
            return await self._writes.run(call)
        await self._approval_step.obtain_and_spend(call)
        return await self._cache.read_through(call, self._sender.read)

    def _note_in_parent(self, parent_id: str, tools: set[str]) -> None:
        if parent := self._audit_log.running.get(parent_id):
            parent.inner_tools |= tools

    async def run_all(self, calls: Sequence[Call]) -> list[Result]:
        """Run a model's calls concurrently. A write keeps its order among its source's calls."""

        async def run_after(earlier: list[asyncio.Task[Result]], call: Call) -> Result:
            if earlier:
                await asyncio.wait(earlier)
            return await self.run(call, for_model=True)

        async def find(call: Call) -> Tool | None:
            return await (await self._catalogs.of(call.actor.person)).find(call.name)

        calls = [unwrap(self._catalogs.shared, call) for call in calls]
        tools = await asyncio.gather(*(find(call) for call in calls))
        tasks: list[asyncio.Task[Result]] = []
        async with asyncio.TaskGroup() as group:
            for call, predecessors in zip(calls, find_predecessors(tools), strict=True):
                earlier = [tasks[index] for index in predecessors]
                tasks.append(group.create_task(run_after(earlier, call)))
        return [task.result() for task in tasks]

    async def is_holding(self, call_id: str) -> bool:
        """Whether this write's unknown outcome still blocks identical writes."""
        return await self._journal.is_holding(call_id)

    def drop_cached_reads(self, source_name: str | None = None) -> None:
        """Those of one source, or of all."""
        self._cache.drop(source_name)

    def note_reload(self) -> None:
        """Cached reads and the limits on each source came from the settings before."""
        self._cache.drop(None)
        self._sender.reset_limits()

    async def close(self) -> None:
        await self._journal.close()
