"""What a server says about a write before a person approves it."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cachetools import LRUCache

from trunkline.calls.call import Call, Caller
from trunkline.calls.companion_tools import arguments_for, find_companion
from trunkline.catalog.tool import Tool
from trunkline.guard.masks import holds_masked_value
from trunkline.guard.permissions import Actor
from trunkline.runtime.runtime import Runtime
from trunkline.runtime.waiting_forms import CLIENT
from trunkline.sources.result import Result
from trunkline.store.rows import Approval, now
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_object
from trunkline_common.tool_meta import PREVIEW_TOOL

_WAIT_SECONDS = 1.5
_MAX_AGE = timedelta(minutes=2)
_MAX_KEPT, _MAX_AT_ONCE = 2000, 4
_REFUSALS = (Code.INVALID_ARGUMENT, Code.NO_DATA, Code.CONFLICT, Code.PERMISSION_DENIED)


@dataclass(frozen=True)
class Preview:
    """Facts about a write, or the reason why its server would refuse it."""

    facts: Json
    refusal: Failure | None = None
    checked: datetime = field(default_factory=now)


class Previews:
    """Calls a write's preview tool as the person who asks for it, and keeps the answer."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_approval = LRUCache[str, asyncio.Future[Preview | None]](_MAX_KEPT)
        self._turns = asyncio.Semaphore(_MAX_AT_ONCE)

    async def of_call(
        self, actor: Actor, tool: Tool, arguments: Json, language: str
    ) -> Preview | None:
        """None if the tool has no preview that the actor may call, or its server did not say."""
        catalog = self._runtime.catalogs.known(actor.person)
        reader = find_companion(catalog, self._runtime.policy, actor, tool, PREVIEW_TOOL)
        if reader is None:
            return None
        passed = arguments_for(reader, {"language": language} | arguments)
        result = await self._runtime.pipeline.run(Call(Caller(actor), reader.name, passed))
        return _read_preview(result)

    def remember(self, approval_id: str, preview: Preview) -> None:
        known = self._by_approval[approval_id] = asyncio.get_running_loop().create_future()
        known.set_result(preview)

    async def of_approvals(
        self, approvals: list[Approval], reader: Actor, language: str
    ) -> dict[str, Preview]:
        """Those that are known after a short wait. Only a request that still waits gets one."""
        for one in approvals:
            if one.status == "pending" and not one.is_expired and self._is_due(one, reader):
                self._by_approval[one.id] = asyncio.create_task(self._of_request(one, language))
        known = {
            one.id: self._by_approval[one.id] for one in approvals if one.id in self._by_approval
        }
        if running := [one for one in known.values() if not one.done()]:
            await asyncio.wait(running, timeout=_WAIT_SECONDS)
        done = {id_: one.result() for id_, one in known.items() if one.done()}
        return {id_: preview for id_, preview in done.items() if preview}

    def close(self) -> None:
        for preview in self._by_approval.values():
            preview.cancel()

    def _is_due(self, approval: Approval, reader: Actor) -> bool:
        """Each preview is a call on record, so it is repeated only for someone who may decide."""
        if (known := self._by_approval.get(approval.id)) is None:
            return True
        preview = known.result() if known.done() else None
        is_old = preview is not None and now() - preview.checked > _MAX_AGE
        return is_old and self._runtime.approvals.why_not_decide(reader, approval) is None

    async def _of_request(self, approval: Approval, language: str) -> Preview | None:
        if holds_masked_value(approval.arguments):
            return None
        try:
            actor = self._runtime.actor(approval.principal, approval.person, CLIENT)
            tool = await self._runtime.authorizer.usable_tool(actor, approval.tool)
        except (Failure, UsageError):
            return None
        async with self._turns:
            return await self.of_call(actor, tool, approval.arguments, language)


def _read_preview(result: Result) -> Preview | None:
    if result.error is None:
        return Preview(as_object(result.data))
    return Preview({}, result.error) if result.error.code in _REFUSALS else None
