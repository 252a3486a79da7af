"""The one path. Every call takes it, whoever makes the call."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from trunkline.calls.cache import Cache
from trunkline.calls.call import Call, Caller, Cleared, Trail
from trunkline.calls.identity import fingerprint
from trunkline.calls.journal import Journal
from trunkline.calls.long_results import LongResults
from trunkline.calls.offer import Offer
from trunkline.calls.record import Record
from trunkline.calls.repeats import Repeats
from trunkline.calls.resolving import check_up, check_whole, resolve, unwrap
from trunkline.calls.result import Result
from trunkline.calls.retries import Sender
from trunkline.calls.sending import identity_meta
from trunkline.calls.settling import outcome_unknown
from trunkline.calls.writes import new_write
from trunkline.catalog.builtin import DESCRIBE, READ_RESULT, SEARCH
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import Approvals, Question
from trunkline.guard.arguments import check_arguments
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import Principal, Principals, permit
from trunkline.guard.pins import Pins
from trunkline.guard.rates import limit_rate
from trunkline.guard.rules import Rules
from trunkline.guard.server_ids import identify_server
from trunkline.registry.loader import Registry
from trunkline.registry.secrets import RESULT_LABEL
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, compact_json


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
        self.journal = Journal(store, self.record, self.run)
        self._repeats = Repeats(self.journal, store, self.record, self._question)
        self.sender = Sender(settings.limits.retries, self.record.telemetry)
        self.offer = Offer(catalog)
        self.configure(registry, principals, rules, mask)

    def configure(
        self, registry: Registry, principals: Principals, rules: Rules, mask: Mask
    ) -> None:
        """Take a registry's policy. A call under way meets it before it is sent."""
        settings, store = registry.settings, self._store
        self._principals, self.rules, self._cache = principals, rules, Cache()
        self.pins = Pins(settings.pins, store, self._catalog)
        self.approvals = Approvals(settings, store, mask)
        stored_mask = mask if settings.record.mask_results else None
        self.long_results = LongResults(
            settings.limits.result_chars, store, self._catalog, stored_mask
        )
        self.record.configure(settings.record, mask)
        self.limits = settings.limits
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
                kept.result = await self._steps(kept.trail)
            except Failure as failure:
                kept.result = Result.failed(failure)
        result = self.record.masked_for_model(kept.result)
        return await self.long_results.shorten(kept.trail, result)

    async def fingerprint_of(self, call: Call) -> str | None:
        """What the journal will know a write by. None for a read, or a call that cannot be read."""
        call = unwrap(self._catalog, call)
        try:
            tool = await self._catalog.find(call.name)
            if tool is None or not tool.writes or not call.principal.may_use(tool):
                return None
            arguments = await check_arguments(tool, call.arguments)
            await identify_server(tool.server, self._catalog, self._store)
        except Failure:
            return None
        return fingerprint(call.principal.name, tool, arguments)

    async def _steps(self, trail: Trail) -> Result:
        call = await self._clear(trail)
        if call.tool.parts is not None:  # a workflow: each of its steps comes down this path
            return await self.run_workflow(call)
        if not call.tool.writes:
            await self.spend_approval(call)
            return await self._cache.read_through(call, self.sender.read)
        return await self._write(call)

    async def _clear(self, trail: Trail) -> Cleared:
        """The guards that need no person."""
        self.record.batches.check_room()
        asked = trail.call
        tool = trail.tool = asked.target or await resolve(self._catalog, asked)
        if not self.pins.is_settled(tool):
            await tool.server.review()
            tool = trail.tool = await resolve(self._catalog, asked)
        principals, listing = self._principals, tool.server.listing
        needs_approval = self.approvals.needed(tool, asked.caller.is_agent)
        if (who := self._present(asked.principal)) is not asked.principal:
            asked = trail.call = replace(asked, caller=replace(asked.caller, principal=who))
        permit(who, tool)
        self.pins.check(tool)
        check_whole(asked)
        arguments = trail.arguments = await check_arguments(tool, asked.arguments)
        self._check_rules(asked.caller, tool, arguments)
        await limit_rate(self._store, who)

        def check_again() -> None:
            if (channel := asked.caller.channel) and channel.revoked:
                raise Failure(Code.PERMISSION_DENIED, "The caller's access has ended.")
            if self._principals is not principals or tool.server.listing is not listing:
                self._check_again(call, needs_approval)

        call = Cleared(trail, tool, arguments, check_again)
        return call

    async def _write(self, call: Cleared) -> Result:
        tool = call.tool
        if label := RESULT_LABEL.search(compact_json(call.arguments)):
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"Not run: {label[0]} stands for a secret that a result held, and writing it "
                "would destroy the true value. Leave that part out, or change only other parts.",
            )
        await identify_server(tool.server, self._catalog, self._store)
        look_first = self.approvals.needed(tool, call.caller.is_agent) or bool(tool.server.error)
        write = new_write(call, self.limits.hold_seconds, look_first=look_first)
        while True:
            if earlier := await self._repeats.replay_or_hold(write):
                return earlier
            if write.resumes and tool.server.error:
                why = f"no answer came, and now its server is down: {tool.server.error}"
                raise outcome_unknown(tool, write.resumes.id, why)
            check_up(tool)
            # Sending again under the same idempotency value is the write that was approved.
            approval_id = None if write.resumes else await self._approval(call)
            call.check_again()
            if await self.journal.begin(write, approval_id):  # else an identical one got in first
                with self._reads_dropped(tool):
                    result = await self.journal.carry_out(write, self.sender.send)
                if write.resumes and not result.error:
                    return result.not_run_again("resent", write.resumes.id)
                return result

    def _present(self, who: Principal) -> Principal:
        """The principal as the registry has them now. A run or a workflow may outlast an edit."""
        if present := self._principals.find(who.name):
            return present
        said = f"{who.name} no longer has access. Do not try again; tell the user."
        raise Failure(Code.PERMISSION_DENIED, said)

    def _check_again(self, call: Cleared, needed_approval: bool) -> None:
        """A call that waited for a person, a server or its turn meets the policy of today."""
        caller = replace(call.caller, principal=self._present(call.caller.principal))
        tool = self._catalog.present_form(call.tool)
        if tool is None:
            said = f"{call.tool.name} was withdrawn while this call waited. It was not run."
            raise Failure(Code.PERMISSION_DENIED, said)
        permit(caller.principal, tool)
        self.pins.check(tool)
        self._check_rules(caller, tool, call.arguments)
        server, before = call.tool.server, call.caller.principal
        is_outdated = (
            (self.approvals.needed(tool, caller.is_agent) and not needed_approval)
            or (tool.writes and not call.tool.writes)
            or (tool.parts is None and tool.server is not server)
            or identity_meta(caller.principal, server) != identity_meta(before, server)
        )
        if is_outdated:
            said = f"The settings for {tool.name} changed while this call waited. It was not run."
            raise Failure(Code.UNAVAILABLE, f"{said} Make the call again.")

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
        if not tool.builtin:
            self.rules.check(caller.principal, tool, arguments)
            if objection := caller.objection and caller.objection(tool, arguments):
                raise Failure(Code.PERMISSION_DENIED, objection)

    async def _approval(self, call: Cleared) -> str | None:
        if not self.approvals.needed(call.tool, call.caller.is_agent):
            return None
        await identify_server(call.tool.server, self._catalog, self._store)
        who, asker = call.caller.principal, call.checking_again(call.caller.approve)
        id_ = await self.approvals.obtain(who, self._question(call), call.fingerprint, asker)
        call.trail.approval_id = id_
        return id_

    async def spend_approval(self, call: Cleared) -> None:
        """For a call that the journal does not take. Raises if it needs one and has none."""
        while id_ := await self._approval(call):
            if await self.approvals.spend(id_, call.trail.id):
                return

    def _question(self, call: Cleared) -> Question:
        who, tool = call.caller.principal, call.tool
        summary = self.rules.summary(who, tool, self.record.mask.in_results.value(call.arguments))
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
