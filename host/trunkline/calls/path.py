"""The one path. Every call takes it, whoever makes the call."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Sequence
from contextlib import contextmanager

from trunkline.calls.cache import Cache
from trunkline.calls.call import Call, Caller, Cleared, Trail
from trunkline.calls.journal import Journal
from trunkline.calls.long_results import LongResults
from trunkline.calls.offer import Offer
from trunkline.calls.record import Record
from trunkline.calls.resolving import check_up, resolve, unwrap
from trunkline.calls.result import Result
from trunkline.calls.retries import Sender
from trunkline.catalog.builtin import DESCRIBE, READ_RESULT, SEARCH
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import Approvals, Question
from trunkline.guard.arguments import read_arguments
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import Principals, permit
from trunkline.guard.pins import Pins
from trunkline.guard.rates import limit_rate
from trunkline.guard.rules import Rules
from trunkline.registry.loading import Registry
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json


class CallPath:
    run_workflow: Callable[[Cleared], Awaitable[Result]]
    """Handed in from above."""

    def __init__(
        self,
        registry: Registry,
        principals: Principals,
        rules: Rules,
        catalog: Catalog,
        store: Store,
    ) -> None:
        settings, mask = registry.settings, Mask(registry)
        self._catalog, self._store = catalog, store
        self.record = Record(settings.record, store, mask)
        self.journal = Journal(settings.limits, store, self.record, self._question, self.run)
        self.sender = Sender(settings.limits.retries, self.record.telemetry)
        self.offer = Offer(catalog)
        self.configure(registry, principals, rules, mask)

    def configure(
        self, registry: Registry, principals: Principals, rules: Rules, mask: Mask
    ) -> None:
        """Take a registry's policy. Calls under way go on, and meet it at their next step."""
        settings, store = registry.settings, self._store
        self._principals, self.rules, self._cache = principals, rules, Cache()
        self.pins = Pins(settings.pins, store, self._catalog)
        self.approvals = Approvals(settings, store, mask)
        self.long_results = LongResults(settings.limits.result_chars, store)
        self.record.configure(settings.record, mask)
        self.journal.limits = settings.limits
        self.sender.configure(settings.limits.retries)
        self.offer.configure(registry, self.pins)
        self.sender.builtins |= {
            READ_RESULT: self.long_results.read,
            SEARCH: self.offer.search_tools,
            DESCRIBE: self.offer.describe_tools,
        }

    async def run(self, call: Call) -> Result:
        """Guard, send, record, shape. A failure is a result too."""
        call = unwrap(self._catalog, call)
        with self.record.keeping(call) as kept:
            try:
                kept.result = await self._steps(call, kept.trail)
            except Failure as failure:
                kept.result = Result.failed(failure)
        result = self.record.masked_for_model(call, kept.result)
        return await self.long_results.shorten(kept.trail, result)

    async def _steps(self, asked: Call, trail: Trail) -> Result:
        tool = trail.tool = asked.target or await resolve(self._catalog, asked)
        permit(asked.principal, tool)
        await self.pins.check(tool)
        arguments = trail.arguments = read_arguments(tool, asked.arguments, cut_off=asked.cut_off)
        self._check_rules(asked.caller, tool, arguments)
        await limit_rate(self._store, asked.principal)
        call = Cleared(trail, tool, arguments)
        if tool.parts is not None:  # a workflow: each of its steps comes down this path
            return await self.run_workflow(call)
        if not tool.writes:
            await self._spend_approval(call)
            return await self._cache.read_through(call, self.sender.read)
        write = self.journal.identify(
            call, look_first=self.approvals.needed(tool) or bool(tool.server.error)
        )
        while True:
            if earlier := await self.journal.replay_or_hold(write):
                return earlier
            check_up(tool)
            # Sending again under the same idempotency value is the write that was approved.
            approval_id = None if write.resumes else await self._approval(call)
            if await self.journal.begin(write, approval_id):  # else an identical one got in first
                with self._reads_dropped(tool):
                    return await self.journal.carry_out(write, self.sender.send)

    def hear(self, kind: str, subject: str) -> None:
        """News from the replicas that share the store."""
        if kind in ("wrote", "missed"):
            self._cache.drop(subject or None)

    @contextmanager
    def _reads_dropped(self, tool: Tool) -> Generator[None]:
        try:
            with self._cache.dropped(tool.server):
                yield
        finally:
            if self._store.shared and any(t.cache for t in tool.server.settings.tools.values()):
                self._store.announce("wrote", tool.server.name)

    def _check_rules(self, caller: Caller, tool: Tool, arguments: Json) -> None:
        if tool.served or tool.parts is not None:
            self.rules.check(caller.principal, tool, arguments)
            if objection := caller.objection and caller.objection(tool, arguments):
                raise Failure(Code.PERMISSION_DENIED, objection)

    async def _approval(self, call: Cleared) -> str | None:
        if not self.approvals.needed(call.tool):
            return None
        who, asker = call.caller.principal, call.caller.approve
        id_ = await self.approvals.obtain(who, self._question(call), call.fingerprint, asker)
        call.trail.approval_id = id_
        return id_

    async def _spend_approval(self, call: Cleared) -> None:
        while id_ := await self._approval(call):
            if await self.approvals.spend(id_, call.trail.id):
                return

    def _question(self, call: Cleared) -> Question:
        who, tool = call.caller.principal, call.tool
        summary = self.rules.summary(who, tool, self.record.mask.secrets_only(call.arguments))
        return Question(who.name, tool.name, call.arguments, summary)

    async def run_all(self, calls: Sequence[Call]) -> list[Result]:
        """Side by side, except that a write keeps its place among the calls to its server."""

        async def run_after(earlier: list[asyncio.Task[Result]], call: Call) -> Result:
            if earlier:
                await asyncio.wait(earlier)
            return await self.run(call)

        calls = [unwrap(self._catalog, call) for call in calls]
        tools = await asyncio.gather(*(self._catalog.find(call.name) for call in calls))
        tasks: list[asyncio.Task[Result]] = []
        async with asyncio.TaskGroup() as group:
            for call, tool in zip(calls, tools, strict=True):
                earlier = [t for t, other in zip(tasks, tools, strict=False) if _clash(tool, other)]
                tasks.append(group.create_task(run_after(earlier, call)))
        return [task.result() for task in tasks]

    async def close(self) -> None:
        await self.offer.close()
        await self.journal.close()
        await self.record.close()


def _clash(one: Tool | None, other: Tool | None) -> bool:
    return bool(one and other and one.server is other.server and (one.writes or other.writes))
