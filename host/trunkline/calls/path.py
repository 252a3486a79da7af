"""The one path. Every call takes it, whoever makes the call."""

import asyncio
from collections.abc import Sequence

from trunkline.calls.call import Call
from trunkline.calls.resolving import resolve
from trunkline.calls.result import Result
from trunkline.calls.sending import explain, send
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.arguments import read_arguments
from trunkline.guard.permissions import permit
from trunkline.upstream.faults import Fault
from trunkline_common.errors import Code, Failure

_CUT_OFF = "The reply ended in the middle of this call, so it was not run. Send it again, whole."


class CallPath:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def run(self, call: Call) -> Result:
        try:
            tool = await resolve(self._catalog, call)
            permit(call.principal, tool)
            if call.cut_off:
                raise Failure(Code.INVALID_ARGUMENT, _CUT_OFF)
            arguments = read_arguments(tool, call.arguments)
            try:
                return await send(call, tool, arguments)
            except Fault as fault:
                raise explain(fault, tool) from None
        except Failure as failure:
            return Result.failed(failure)

    async def run_all(self, calls: Sequence[Call]) -> list[Result]:
        """Side by side, except that a write keeps its place among the calls to its server."""

        async def run_after(earlier: list[asyncio.Task[Result]], call: Call) -> Result:
            if earlier:
                await asyncio.wait(earlier)
            return await self.run(call)

        tools = await asyncio.gather(*(self._catalog.find(call.name) for call in calls))
        tasks: list[asyncio.Task[Result]] = []
        async with asyncio.TaskGroup() as group:
            for call, tool in zip(calls, tools, strict=True):
                earlier = [t for t, other in zip(tasks, tools, strict=False) if _clash(tool, other)]
                tasks.append(group.create_task(run_after(earlier, call)))
        return [task.result() for task in tasks]


def _clash(one: Tool | None, other: Tool | None) -> bool:
    return bool(one and other and one.server is other.server and (one.writes or other.writes))
